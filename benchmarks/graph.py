"""The Graph tab at 2,000 ops, and what keeping the stages costs. Run: python benchmarks/graph.py

It needs Chromium. Times are CPU times, Graphviz's and the browser's own processes included.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import onnx
import psutil
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.browser import Screen, serving
from support.golden_runs import Compiler

import tilescope as ts
from tilescope.analysis.graph import folding
from tilescope.golden.importer.examples import encoder
from tilescope.golden.stage_log import StageLog
from tilescope.views.tabs.graph.drawing import draw
from tilescope.views.tabs.graph.scene import RESULT, Graphs

LAYERS, FRAMES = 77, 90
PLACE_ONLY = {"PYBUDA_COMPILE_DEPTH": "generate_netlist"}
MOVE = """async ([frames, zooms]) => {
  const views = [...Bokeh.index.all_views()];
  const [frame] = views.flatMap((view) => view.el?.shadowRoot?.querySelector(".window") ?? []);
  const gaps = [], {left, top} = frame.getBoundingClientRect();
  for (let step = 0, last = await new Promise(requestAnimationFrame); step < frames; step++) {
    const deltaY = zooms ? (step < frames / 2 ? -4 : 4) : (step < frames / 2 ? 12 : -12);
    const at = {clientX: left + 300, clientY: top + 200};
    frame.dispatchEvent(new WheelEvent("wheel", {deltaY, ctrlKey: zooms, ...at}));
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""


def timed(work):
    start = sum(os.times()[2:4]) + time.process_time()
    result = work()
    return result, sum(os.times()[2:4]) + time.process_time() - start


def compile_twice(folder):
    """Cold, and then with a toggle that changes every op's formats."""
    spent = []

    def counted(method):
        return lambda *arguments, **options: spent.append(timed(lambda: method(*arguments, **options))[1])

    StageLog.add, StageLog.write = counted(StageLog.add), counted(StageLog.write)
    onnx.save(encoder(LAYERS, width=64, tokens=32), model := folder / "deep.onnx")
    compiler = Compiler(folder)
    for title, knobs in (("a cold compile", {}), ("a toggle", {"PYBUDA_AMP_LIGHT": 3})):
        spent.clear()
        done, seconds = timed(lambda knobs=knobs: compiler(str(model), PLACE_ONLY | knobs))
        yield f"Stages, of {title} with no scoring: {sum(spent):.3f} s of {seconds:.2f} s", done["files"]


def drawing(files):
    report, read_s = timed(lambda: ts.open(files))
    print(f"{len(report.ops):,} ops. Reading the run: {read_s:.2f} s")
    scene, seconds = timed(lambda: Graphs(report).scene(RESULT, ""))
    first, every = folding.first_opened(scene.root), {each.name for each in scene.root.folds()}
    stage = "buda_graph_pre_placer"
    print(f"First drawing: {seconds + timed(lambda: draw(scene, first, 'op'))[1]:.2f} s")
    for title, work in {
        "Opening a layer": lambda: draw(scene, first | {"layer.3"}, "op"),
        "Another colouring": lambda: draw(scene, first | {"layer.3"}, "cycles"),
        "Another stage": lambda: draw(scene.graphs.scene(stage, ""), first, "op"),
        "Opening all": lambda: draw(scene, every, "op"),
    }.items():
        print(f"{title}: {timed(work)[1]:.2f} s")
    return len(report.ops)


def moving(files, ops):
    def browser_s():
        own = (each for each in psutil.Process().children(recursive=True) if "chrom" in each.name())
        return sum(sum(each.cpu_times()[:2]) for each in own)

    def measure(title):
        for verb, zooms in (("panning", False), ("zooming", True)):
            start, gaps = browser_s(), screen.page.evaluate(MOVE, [FRAMES, zooms])
            each_ms = 1000 * (browser_s() - start) / FRAMES
            print(f"{title}, {verb}: {each_ms:.1f} ms a frame, one every {statistics.median(gaps):.0f} ms")

    with serving(files.parent / "serve.log", files) as url, sync_playwright() as playwright:
        path = os.environ.get("TILESCOPE_CHROMIUM", "/usr/bin/chromium")
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        screen = Screen(browser.new_page(viewport={"width": 1280, "height": 800}))
        screen.page.goto(url)
        screen.connected()
        screen.tab("Graph")
        screen.page.locator(".graph .box").first.wait_for()
        measure("Folded")
        screen.press("Open all")
        screen.page.locator(".graph .box").nth(ops - 1).wait_for(state="attached")
        measure("All open")
        screen.press("Fit")
        measure("All open and all in sight")
        assert not screen.problems, json.dumps(screen.problems)
        browser.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TILESCOPE_HOME"] = str(Path(scratch, "store"))
        lines, folders = zip(*compile_twice(Path(scratch)), strict=True)
        print(*lines, sep="\n")
        moving(folders[0], drawing(folders[0]))
