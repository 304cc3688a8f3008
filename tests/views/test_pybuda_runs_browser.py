import json

import pytest
from support.recorded import RECORDED, model_file, placed, unpacked
from support.searching import warm_bench

pytestmark = pytest.mark.browser


def test_a_compile_is_chosen_and_compared_with_another(served, tmp_path):
    folder = unpacked(RECORDED / "pytest-three-compiles.tar.gz", tmp_path)
    screen = served(folder)
    screen.sees("12,684 inputs/s", within=".headline")
    screen.shot("three-compiles")
    screen.page.get_by_label("Compile", exact=True).select_option("1")
    screen.sees("455,581 inputs/s", within=".headline")
    screen.tab("Compare")
    box = screen.page.get_by_label("Compare against")
    box.fill(str(folder))
    box.press("Enter")
    screen.page.get_by_label("Compile before").select_option("2")
    screen.sees("Throughput: 37,675 inputs/s → 455,581 inputs/s")
    screen.shot("three-compiles-compared")


def test_a_golden_run_is_compared_with_pybudas(served, tmp_path):
    screen = served(placed(model_file(RECORDED / "bert_tiny.onnx.gz", tmp_path)).folder, size=(1440, 900))
    screen.tab("Compare")
    box = screen.page.get_by_label("Compare against")
    box.fill(str(RECORDED / "bert_tiny_netlist.yaml.gz"))
    box.press("Enter")
    screen.sees("Before: bert_tiny_netlist")
    screen.page.get_by_label("filter").locator("visible=true").fill("layer_0_scores_MatMul")
    screen.sees("1 of ")
    screen.page.locator(".changes").get_by_text("matmul_8", exact=True).click()
    screen.shot("compare-with-pybuda")


def test_a_tunes_snippet_takes_its_names_from_a_netlist(served, tmp_path):
    overrides = json.dumps({"matmul_0": {"fidelity": "HiFi4"}})
    run = warm_bench(model_file(RECORDED / "mlp.onnx.gz", tmp_path)).run(TILESCOPE_OP_OVERRIDES=overrides)
    screen = served(run.folder)
    screen.tab("Search")
    screen.press("Tune")
    screen.page.get_by_label("Placements to try").fill("0")
    screen.press("Start tuning")
    screen.sees("On inputs that the search did not see")
    screen.sees("need PyBuda's own netlist", within=".hand-off")
    screen.shot("hand-off-without")
    screen.page.locator(".hand-off input[type=file]").set_input_files(RECORDED / "mlp_netlist.yaml.gz")
    screen.sees("For mlp_netlist.yaml.gz", within=".hand-off")
    screen.shot("hand-off")
    with screen.page.expect_download() as download:
        screen.press("Save PyBuda snippet")
    assert 'name_regex="dense_0_MatMul"' in download.value.path().read_text()


def test_the_editor_says_why_a_knob_cannot_act(served):
    screen = served(placed("example:mlp").folder)
    screen.page.get_by_placeholder("knobs, or type NAME=value").fill("TINY_TILE")
    screen.page.locator(".knob button.name", has_text="ENABLE_TINY_TILE").first.click()
    screen.sees("Cannot act here: the golden device's tiles and arithmetic are always 32x32.")
    screen.shot("knob-reason")
