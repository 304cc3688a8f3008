import csv
import re

import pytest

from tilescope.errors import InputError
from tilescope.knobs import KnobValues, Settings, check, combine, find_knob, pybuda, ttmetal
from tilescope.knobs.table import DATA

BOTH = [pybuda.catalogue(), ttmetal.catalogue()]


def values(**settings):
    return KnobValues(Settings(settings), pybuda.catalogue())


def test_pybuda_has_297_knobs_and_a_front_page_of_40():
    theirs = [knob for knob in pybuda.catalogue().values() if knob.toolchain == "pybuda"]
    assert (len(theirs), sum(knob.front_page for knob in theirs)) == (297, 40)


def test_the_catalogue_agrees_with_the_survey_of_pybudas_source(corpus):
    with (corpus / "pybuda" / "pybuda-knobs.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == 297
    for row in rows:
        knob = pybuda.catalogue()[row["name"]]
        ours = knob.type, knob.default, "|".join(knob.choices), knob.parse.name, knob.effect
        assert ours == tuple(row[column] for column in ("type", "default", "choices", "parse", "effect"))
        assert ";".join(knob.conflicts + knob.aborts_with) == row["conflicts"]
        assert ";".join(need.split("|")[0] for need in knob.requires) == row["requires"]
        if not row["notes"]:
            assert all(place in knob.help for place in row["read_in"].split(";"))


@pytest.mark.parametrize("catalogue", BOTH, ids=lambda catalogue: catalogue.name)
def test_every_help_stands_alone_and_every_name_mentioned_exists(catalogue):
    for knob in catalogue.values():
        assert knob.help.endswith("."), knob.name
        assert not re.search(r"README|\?\?\?|^The same|(next|previous) knob|other two", knob.help), knob.name
        for condition in knob.requires + knob.conflicts + knob.aborts_with:
            assert condition.partition("=")[0] in catalogue, (knob.name, condition)


def test_golden_marks_name_live_knobs():
    for name in (DATA / "golden.txt").read_text().split():
        knob = pybuda.catalogue()[name]
        assert knob.golden and knob.effect in ("live", "debug_build_only"), name


@pytest.mark.parametrize("preset", [p for each in BOTH for p in each.presets], ids=lambda preset: preset.name)
def test_presets_hold_no_trap(preset):
    assert all(find_knob(name, BOTH) for name in preset.settings)
    assert check(combine(pybuda.GOLDEN_PRESET, preset.settings, BOTH), BOTH) == []


def test_a_family_takes_any_epoch_number():
    knob = pybuda.catalogue()["PYBUDA_RIBBON2_RIBBON_FOR_EPOCH12"]
    assert (knob.name, knob.type) == ("PYBUDA_RIBBON2_RIBBON_FOR_EPOCH12", "int")
    assert "PYBUDA_RIBBON2_RIBBON_FOR_EPOCH" not in pybuda.catalogue()
    assert "PYBUDA_AMP_LEVEL2" not in pybuda.catalogue()


@pytest.mark.parametrize(
    ("name", "text", "on"),
    [
        ("PYBUDA_DISABLE_OP_FUSING", "0", True),
        ("PYBUDA_DISABLE_OP_FUSING", "", True),
        ("PYBUDA_DISABLE_OP_FUSING", None, False),
        ("PYBUDA_OP_PERF", "true", False),
        ("PYBUDA_OP_PERF", " 2x", True),
        ("PYBUDA_FORCE_VERIFY_ALL", "2", False),
        ("SHOW_MATCHING", "false", True),
        ("PYBUDA_DISABLE_COMPILE_CACHE", "", False),
        ("PYBUDA_PADDING_PASS_MATMUL", None, True),
        ("GOLDEN_WORMHOLE_B0", "0", True),
        ("TILESCOPE_FP32_DEST", "True", True),
    ],
)
def test_a_switch_is_read_as_the_compiler_reads_it(name, text, on):
    assert values(**{name: text}).flag(name) is on


def test_numbers_texts_and_lists_and_the_record_of_what_was_read():
    knobs = values(PYBUDA_NLP_MANUAL_TARGET="1e5", PYBUDA_DISABLE_FUSE_TAGS="a, b", TILESCOPE_FIDELITY="lofi")
    assert knobs.number("PYBUDA_NLP_MANUAL_TARGET") == 1
    assert knobs.number("PYBUDA_RIBBON_TARGET_CYCLES") == 95000
    assert knobs.number("PYBUDA_FUSE_OP_LAST_IND") is None
    assert knobs.items("PYBUDA_DISABLE_FUSE_TAGS") == ["a", " b"]
    assert knobs.text("TILESCOPE_FIDELITY") == "LoFi"
    assert knobs.is_set("PYBUDA_NLP_MANUAL_TARGET") and not knobs.is_set("PYBUDA_RIBBON_TARGET_CYCLES")
    assert len(knobs.read) == 5 and "PYBUDA_FUSE_OP_LAST_IND" in knobs.read


@pytest.mark.parametrize("setting", ["PYBUDA_AMP_LIGHT=4", "PYBUDA_AMP_LEVEL=two", "TILESCOPE_MICROBATCH=0"])
def test_a_value_that_stops_the_compiler_is_bad_input(setting):
    name, text = setting.split("=")
    with pytest.raises(InputError, match=setting):
        values(**{name: text}).number(name)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("DEVICE_PROFILER=1", "STREAMING_PROFILER=1"),
        ("DPRINT_CORES=0,0", "NOC_DEBUG_DUMP=1"),
        ("DPRINT_CORES=0,0", "PROFILE_PERF_COUNTERS=4"),
        ("DPRINT_ETH_CORES=all", "STREAMING_PROFILER=1"),
    ],
)
def test_pairs_that_stop_tt_metal_are_errors_unless_one_is_off(one, other):
    settings = dict(f"TT_METAL_{each}".split("=") for each in (one, other))

    assert [problem.level for problem in check(Settings(settings), BOTH)] == ["error"]
    assert check(Settings(settings | {list(settings)[1]: "0"}), BOTH) == []


def test_a_variable_of_the_pinned_ttnn_is_known():
    assert check(Settings({"TT_METAL_DISABLE_SFPLOADMACRO": "1"}), BOTH) == []
