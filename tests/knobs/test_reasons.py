import tomllib

from support import in_process

from tilescope.knobs import Settings, check, pybuda
from tilescope.knobs.table import DATA


def test_every_knob_either_acts_on_the_golden_device_or_says_why_not():
    assert [
        name for name, knob in pybuda.catalogue().items() if knob.golden == bool(knob.why_not_golden)
    ] == []


def test_each_reason_is_a_clause_about_a_few_known_knobs():
    reasons = tomllib.loads((DATA / "not_golden.toml").read_text())["reasons"]
    names = [name for reason in reasons for name in reason["knobs"]]
    assert len(names) == len(set(names)) and set(names) <= set(pybuda.catalogue())
    assert [each for each in reasons if len(each["knobs"]) > 5 or each["why"].endswith(".")] == []


def test_a_knob_that_acts_wins_over_its_reason(monkeypatch):
    monkeypatch.setattr(pybuda, "_reasons", lambda: {"PYBUDA_AMP_LIGHT": "it once did not"})
    knob = pybuda.catalogue.__wrapped__()["PYBUDA_AMP_LIGHT"]
    assert (knob.golden, knob.why_not_golden) == (True, "")


def test_the_list_and_the_check_give_the_reason():
    assert (
        "Not modelled: it measures kernels on a card."
        in in_process.tilescope("knobs", "list", "PERF_ANALYZER").stdout
    )
    [problem] = check(Settings({"PYBUDA_ENABLE_TINY_TILE": "1"}), [pybuda.catalogue()], golden=True)
    assert problem.message.endswith("always 32x32.")
