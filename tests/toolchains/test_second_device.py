"""A device that needs no card and takes a command gets all that the golden device does, as a plug-in."""

import ast
import functools
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import wait_for

import tilescope as ts
from tilescope.runs import Request, toolchains

FOLDER = Path(__file__).with_name("second_device")
COMMAND = (sys.executable, str(FOLDER / "rounding_program.py"))
SOURCE = Path(ts.__file__).parent


@pytest.fixture
def bench(tmp_path, monkeypatch):
    (metadata := tmp_path / "site/rounding-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: rounding\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[tilescope.toolchains]\nit = rounding_toolchain:TOOLCHAIN\n")
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setenv("PYTHONPATH", f"{FOLDER}:{metadata.parent}", prepend=":")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    # A cache of its own, which no thread that outlives an earlier test can fill.
    monkeypatch.setattr(toolchains, "registered", functools.cache(toolchains.registered.__wrapped__))
    bench = ts.Workbench(command=COMMAND, cwd=tmp_path)
    yield bench
    bench.close()


def test_it_runs_and_gives_accuracy_and_tensors(bench):
    exact, rounded = bench.run(), bench.run(ROUND_FIDELITY="LoFi")
    assert (exact.request.toolchain, exact.status_word, rounded.status) == ("rounding", "passed", "mismatch")
    # Rounding to whole numbers adds noise of variance 1/12 to a signal of variance 1.
    assert rounded.pcc == pytest.approx((1 + 1 / 12) ** -0.5, abs=0.01)
    device, reference = bench.tensors("coarse")
    assert (device == device.round()).all() and abs(device - reference).max() <= 0.505


def test_it_sweeps_and_bisects_down_to_one_override(bench):
    sweep = ts.sweep(bench, {"ROUND_FIDELITY": ["LoFi", "HiFi4"], "ROUND_SEED": [1, 2]})
    assert list(sweep.table.status) == ["mismatch", "mismatch", "passed", "passed"]
    assert sweep.warnings == []
    overrides = {name: {"fidelity": "LoFi"} for name in ("first", "coarse", "last")}
    found = ts.bisect(bench, {}, {"ROUND_SEED": 3, "TILESCOPE_OP_OVERRIDES": overrides}, min_pcc=0.99)
    assert list(map(str, found.changes)) == ["fidelity of coarse: unset → LoFi"]


def test_advice_names_the_op_and_adds_the_toolchains_own_remedy(bench):
    bench.run(ROUND_FIDELITY="LoFi")
    first, *_, last = ts.advise(bench).try_it().suggestions
    assert json.loads(first.changes["TILESCOPE_OP_OVERRIDES"]) == {"coarse": {"fidelity": "HiFi4"}}
    assert re.match(r"Fixed: PCC .* \(simulated\)", first.verdict)
    assert (last.title, last.helped) == ("Round less everywhere", True)


def test_it_is_tuned_and_the_printed_command_repeats_the_result(bench, tmp_path):
    request = Request(command=(*COMMAND, "--timed"), toolchain="rounding", cwd=str(tmp_path))
    tuned = ts.tune(request, samples=10)
    assert dict(zip(tuned.run.ops.name, tuned.run.ops.fidelity, strict=True)) == {
        "first": "LoFi",
        "coarse": "HiFi4",
        "last": "LoFi",
    }
    assert "2.00x the best preset" in tuned.summary and len(tuned.unseen) == 3
    assert tuned.snippet_file.name == "tuned_rounder.py" and "LoFi" in tuned.snippet_file.read_text()
    words = tuned.command.replace(" -- ", " --json -- ").split()
    again = subprocess.run(words, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(again.stdout)["pcc"] == tuned.pcc


def test_a_change_supersedes_the_run_in_progress(bench):
    bench.run_on_change = True
    bench.set(ROUND_PAUSE_S=600)
    slow = bench.job
    bench.set(ROUND_PAUSE_S=None, ROUND_FIDELITY="LoFi")
    wait_for(lambda: bench.job is None)
    assert (slow.result().status, bench.current.status) == ("cancelled", "mismatch")


def test_someone_elses_run_is_not_repeated_on_a_change_until_it_is_approved(bench, tmp_path):
    theirs = ts.Workbench(command=COMMAND, home=tmp_path / "theirs").run()
    bench.run_on_change = True
    bench.adopt(theirs)
    bench.set(ROUND_SEED=1)
    assert (bench.job, bench.runs) == (None, [])
    bench.approve()
    bench.set(ROUND_SEED=2)
    wait_for(lambda: bench.current and bench.job is None)
    assert bench.current.knobs["ROUND_SEED"] == "2"


def test_its_run_opens_where_the_plug_in_is_not_installed(bench, monkeypatch):
    folder = bench.run().folder
    monkeypatch.setattr(toolchains, "entry_points", lambda group: ())
    toolchains.registered.cache_clear()
    run = ts.Run(folder)
    assert (run.status, run.pcc) == ("passed", pytest.approx(1))
    with pytest.raises(ts.InputError, match="rounding, which cannot give an op's tensors"):
        run.tensors("first")


NOTE_ORDERS = """nav => {
  nav.orders = new Set([nav.textContent]);
  const everything = {subtree: true, childList: true, characterData: true};
  new MutationObserver(() => nav.orders.add(nav.textContent)).observe(nav, everything);
}"""


@pytest.mark.browser
def test_the_app_offers_the_controls_that_fit_it(bench, served):
    screen = served(bench.run(ROUND_FIDELITY="LoFi").folder)
    page = screen.page
    screen.finished(1, "MISMATCH")
    expect(page.get_by_label("Command", exact=True)).to_have_value(" ".join(COMMAND))
    for name, count in {"python": 1, "cwd": 1, "min_pcc": 1, "shapes": 0, "inputs": 0}.items():
        expect(page.locator(f"input[name={name}]")).to_have_count(count)

    page.get_by_label("Run on change").check()
    screen.tab("Precision")
    page.locator(".precision").get_by_text("coarse", exact=True).click()
    screen.shot("second-device")
    tabs = page.locator("nav")
    tabs.evaluate(NOTE_ORDERS)
    page.get_by_label("Override Fidelity").select_option("HiFi4")
    screen.finished(2)
    expect(tabs).to_contain_text("PrecisionCompare")
    assert tabs.evaluate("nav => nav.orders.size") == 2, "Tabs move once, when the run has ended."

    screen.tab("Search")
    screen.press("Bisect")
    expect(page.get_by_label("Good", exact=True)).to_contain_text("the preset alone")
    expect(page.get_by_label("Good", exact=True)).not_to_contain_text("fusing")
    expect(page.get_by_label("Dask")).to_have_count(1)
    expect(page.get_by_label("Between trials")).to_have_count(0)
    screen.press("Tune")
    expect(page.get_by_role("button", name="Start tuning")).to_be_enabled()
    page.get_by_label("Toolchain").select_option("plain")
    expect(page.get_by_role("button", name="Start tuning")).to_be_disabled()
    expect(page.get_by_label("Between trials")).to_have_count(1)
    expect(page.get_by_label("Run on change")).to_have_count(0)


def test_general_code_does_not_name_the_golden_toolchain():
    """`golden` is also a mark on knobs, a key of which is all that the knob editor has."""
    naming = []
    for path in SOURCE.rglob("*.py"):
        place = path.relative_to(SOURCE)
        if place.parts[0] in ("runs", "search", "sharing", "workbench", "views", "cli", "analysis", "knobs"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            keys = {id(key) for node in nodes if isinstance(node, ast.Dict) for key in node.keys}
            words = [node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in keys]
            words += [node.id for node in nodes if isinstance(node, ast.Name) and node.id.isupper()]
            naming += [
                f"{place}: {word}" for word in words if word in ("golden", "GOLDEN", "tilescope.golden")
            ]
    assert naming == []
