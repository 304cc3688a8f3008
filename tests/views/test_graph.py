"""The Graph and Layers tabs."""

import ast
import itertools
import random
import re
import tarfile

import pytest
from playwright.sync_api import expect
from support import lab
from support.layered_models import layered_model, random_graph

import tilescope as ts
from tilescope.views.kit.layered import Item, lay_out
from tilescope.views.shell.colouring import Colouring
from tilescope.views.tabs.graph.drawing import draw
from tilescope.views.tabs.graph.scene import RESULT, Graphs


def box(screen, name):
    return screen.page.locator(".graph").get_by_role("button", name=name, exact=True)


def click_in_sight(screen, name):
    """The focus brings a box into the window."""
    box(screen, name).focus()
    box(screen, name).click()


def test_a_layout_runs_downwards_with_no_overlap_and_groups_hold_their_boxes():
    ops = random_graph(random.Random(3), 40)
    groups = {epoch: [Item(op.key, 90, 30) for op in ops if op.epoch == epoch] for epoch in (None, 0, 1, 2)}
    items = [*groups.pop(None), *(Item(epoch, 60, children=boxes) for epoch, boxes in groups.items())]
    arrows = [(source, op.key) for op in ops for source in op.inputs]

    layout = lay_out(items, arrows)

    at = layout.rects
    assert layout.arrows.keys() == set(arrows)
    assert all(at[tail].y + 30 < at[head].y for tail, head in arrows)
    for one, other in itertools.combinations((at[op.key] for op in ops), 2):
        assert abs(one.x - other.x) >= 90 or abs(one.y - other.y) >= 30
    for epoch, boxes in groups.items():
        left, top, width, height = at[epoch]
        for each in (at[item.key] for item in boxes):
            assert left < each.x < left + width - 90 and top + 20 < each.y < top + height - 30


def test_an_op_has_the_colour_of_its_cores_and_its_name_stays_text(corpus):
    report = ts.open(corpus / "pybuda/data/netlists/bert_tiny_2chip_wh.yaml")
    first = report.ops.at[0, "name"]
    for table, column in ((report.ops, "name"), (report.cores, "op")):
        table[column] = table[column].replace(first, '"><script>{;')
    grid, scene = Colouring(report), Graphs(report).scene(RESULT, "")

    for mode in ("op", "cycles", "L1"):
        svg = draw(scene, {each.name for each in scene.root.folds()}, mode).svg
        fills = dict(
            re.findall(r'--fill: (#\w+);[^>]* aria-label="([^"]*)"', svg)[at][::-1]
            for at in range(len(scene.ops))
        )
        assert "<script" not in svg
        for core, op in report.cores["op"].items():
            assert fills[op.replace('"><script>', "&#34;&gt;&lt;script&gt;")] == grid.colour(mode, core)


@pytest.mark.browser
def test_a_golden_run_is_folded_selected_moved_and_stepped_through(served):
    screen = served(size=(950, 800))
    screen.finished(1)
    screen.press("Fold the sidebar away")
    screen.tab("Graph")
    graph, sheet = screen.page.locator(".graph"), screen.page.locator(".graph .sheet")
    expect(box(screen, "layer.0")).to_have_attribute("aria-expanded", "true")
    screen.shot("graph-first")

    before = box(screen, "layer.0").bounding_box()["y"]
    box(screen, "layer.0").click()
    expect(box(screen, "layer.0")).to_have_attribute("aria-expanded", "false")
    assert box(screen, "layer.0").bounding_box()["y"] == pytest.approx(before, abs=2)
    click_in_sight(screen, "layer.1")
    click_in_sight(screen, "layer.1.scores")
    softmax = graph.get_by_role("button", name=re.compile("reduce_max"))
    softmax.focus()
    softmax.click()
    name = softmax.get_attribute("aria-label")
    expect(softmax).to_have_class(re.compile("marked"))
    screen.sees("layer.1.scores", ".details")
    screen.press("own error")
    screen.sees("up to", ".graph")
    screen.shot("graph-selected")

    screen.tab("Precision")
    expect(screen.page.locator(".precision tr[aria-selected]")).to_contain_text(name)
    screen.shot("graph-precision")
    screen.page.get_by_label("filter").locator("visible=true").fill("layer.2.up*")
    expect(screen.page.locator(".precision tr[aria-selected]")).to_have_count(0)
    screen.page.locator(".precision tr[data-action] td").first.click()
    screen.sees("layer.2.up", ".details")
    screen.tab("Graph")
    expect(box(screen, "layer.2")).to_have_attribute("aria-expanded", "true")
    expect(graph.locator(".box.marked")).to_be_in_viewport()

    window, whole = graph.bounding_box(), sheet.bounding_box()
    screen.window.mouse.move(window["x"] + 8, window["y"] + 100)
    screen.window.mouse.down()
    screen.window.mouse.move(window["x"] + 48, window["y"] + 130, steps=2)
    screen.window.mouse.up()
    assert sheet.bounding_box()["x"] == pytest.approx(whole["x"] + 40, abs=1)
    screen.press("Zoom in")
    assert sheet.bounding_box()["height"] > whole["height"] > window["height"]
    screen.press("Fit")
    assert 0.9 * window["height"] < sheet.bounding_box()["height"] < window["height"]

    screen.page.get_by_label("Stage", exact=True).select_option("generate_initial_graph")
    expect(box(screen, "layer.2.up/MatMul")).to_have_class(re.compile("marked"))
    screen.press("Next stage")
    screen.sees("post_initial_graph_pass", ".changes")
    screen.press("Next stage")
    screen.sees("epilogue none → bias", ".changes")
    screen.press("Next stage")
    screen.sees("given formats and a fidelity", ".changes")
    screen.page.locator(".changes").get_by_role("button", name="_fused_op_1", exact=True).click()
    expect(box(screen, "_fused_op_1")).to_have_class(re.compile("marked"))
    for _ in range(4):
        screen.press("Zoom in")
    screen.shot("graph-stage")
    screen.window.reload()
    screen.sees("buda_graph_pre_placer", ".changes")


@pytest.mark.browser
def test_other_compilers_files_are_drawn(served, corpus, tmp_path):
    with tarfile.open(corpus / "pybuda/recorded/whole/bert_tiny-reportify.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    screen = served(tmp_path / "testify", size=(950, 800), dark=True)
    screen.tab("Graph")
    expect(box(screen, "epoch 1")).to_be_attached()
    screen.shot("graph-netlist")
    screen.page.get_by_label("Stage", exact=True).select_option("post_autograd_passes")
    screen.sees("110 ops", ".changes")
    screen.shot("graph-dumps")

    for path in (
        "ttnn/graph/graph-mlp-no-dispatch.json",
        "other-compilers/data/ttmlir/mnist_sharded_2026.mlir",
    ):
        screen.open(corpus / path)
        expect(screen.page.get_by_role("tab", name="Memory")).to_have_attribute("aria-selected", "true")
        screen.tab("Graph")
        expect(screen.page.locator(".graph .box")).to_have_count(len(ts.graph(corpus / path)))
        screen.shot(f"graph-{path.rpartition('.')[2]}")


@pytest.mark.browser
def test_in_notebook_cells_the_map_leads_to_a_rule_and_the_graph_follows(visit, tmp_path):
    lab.write_notebook(
        tmp_path / "layers.ipynb",
        f"import tilescope as ts\nbench = ts.Workbench({layered_model(tmp_path, 6)!r}, min_pcc=0.5)\n"
        "bench.run()\nts.show(bench, view='Layers', height=520)",
        "ts.show(bench, view='Graph', height=560)",
    )
    with lab.jupyterlab(tmp_path) as url:
        window = visit(lab.notebook_url(url, "layers.ipynb"), size=(1400, 1500))
        lab.run_all(window)
        layers, graph = window.cell(0), window.cell(1)
        layers.press("Make the map")
        layers.sees("Export CSV")
        layers.page.locator("table.map").get_by_label("model.layers.4.mlp.up").click()
        expect(layers.page.get_by_label("Pattern")).to_have_value("model.layers.4.mlp.up")
        expect(graph.page.locator(".graph .box.marked title")).to_contain_text("model.layers.4.mlp.up")

        layers.page.get_by_label("Pattern").fill("*.ffn.*")
        layers.sees("matches no op")
        for pattern, data_format, ops in (("*.mlp.*", "Bfp4_b", "12"), ("*", "Bfp8_b", r"\d+")):
            layers.page.get_by_label("Pattern").fill(pattern)
            layers.page.get_by_label("Weights of the rule").select_option(data_format)
            expect(layers.page.locator(".reach")).to_have_text(re.compile(f"matches {ops} ops"))
            layers.press("Add rule")
            layers.sees(f"Weights {data_format}", ".rules")
        layers.press("Run with these")
        layers.finished(2)
        counts = lab.in_kernel(window, "bench.ops.weight_format.value_counts().to_dict()")
        assert ast.literal_eval(counts) == {"Bfp4_b": 12, "Bfp8_b": 7}
        expect(layers.page.locator("table.map button.cell")).to_have_count(18)
        with window.window.expect_download() as download:
            layers.press("Export for TT-NN")
        assert (
            "'model.layers.5.mlp.down': ModulePrecision(ttnn.bfloat4_b" in download.value.path().read_text()
        )

        click_in_sight(graph, "matmul_20")
        expect(layers.page.locator("table.map [aria-pressed=true]")).to_have_attribute(
            "aria-label", "model.layers.4.attn.v"
        )
        assert lab.in_kernel(window, "bench.op") == "'matmul_20'"
        window.shot("graph-cells")
        assert lab.printed_errors(window) == []
        window.window.close()
