"""The main loop, as a newcomer meets it in a browser."""

import json

import pandas as pd
import pytest
from playwright.sync_api import expect
from support import lab

import tilescope as ts

pytestmark = pytest.mark.browser

MINILM = "hf:Xenova/all-MiniLM-L6-v2"


def figure(screen, key):
    return screen.page.locator(f"[data-figure={key}]")


def selected_row(screen, table):
    return screen.page.locator(f".{table} .tabulator-selected")


def set_amp_light(screen):
    group = screen.page.get_by_role("group", name="Precision", exact=True)
    group.get_by_label("PYBUDA_AMP_LIGHT", exact=True).select_option("3")
    screen.sees("Changed")


def test_from_the_example_to_the_worst_core_of_a_real_model(served):
    screen = served()
    page = screen.page
    screen.finished(1)
    screen.sees("untrained", ".details")
    screen.shot("first-screen")

    page.get_by_label("Model", exact=True).fill(MINILM)
    screen.press("Run")
    screen.finished(2)
    set_amp_light(screen)
    screen.press("Run")
    screen.finished(3, "MISMATCH")
    expect(figure(screen, "pcc")).to_contain_text("▼")
    expect(figure(screen, "inputs_per_s")).to_contain_text("▲")

    cores = ts.Store().get(3).cores
    worst = cores.loc[cores["rel_rms"].idxmax()]
    screen.press("error")
    page.get_by_title(f"Epoch {worst['epoch']}:").click()
    expect(page.get_by_title(f"Epoch {worst['epoch']}:")).to_have_attribute("aria-pressed", "true")
    screen.click_core(int(worst["x"]), int(worst["y"]))
    expect(page.locator(".details h2")).to_have_text(worst["op"])
    expect(selected_row(screen, "op-perf")).to_contain_text(worst["op"])
    expect(selected_row(screen, "op-perf")).to_be_in_viewport()
    screen.tab("Precision")
    expect(selected_row(screen, "precision")).to_contain_text(worst["op"])
    expect(selected_row(screen, "precision")).to_be_in_viewport()
    screen.sees("By tile")
    screen.shot("workbench")
    page.locator(".precision .tabulator-col[tabulator-field=pcc]").click()
    lowest = ts.Store().get(3).ops.nsmallest(1, "pcc")["name"].iloc[0]
    expect(page.locator(".precision").get_by_text(lowest, exact=True)).to_be_in_viewport()

    screen.tab("Compare")
    screen.sees("Before: run 2")
    screen.sees("PYBUDA_AMP_LIGHT", ".comparison")
    screen.shot("compare")

    page.reload()
    screen.finished(3, "MISMATCH")
    expect(figure(screen, "pcc")).to_contain_text("▼")


def test_a_served_run_brings_its_knobs_and_every_tab_opens(served):
    bench = ts.Workbench("example:mlp", knobs={"PYBUDA_AMP_LIGHT": 1})
    bench.run()
    bench.run(PYBUDA_AMP_LIGHT=2)
    bench.close()
    screen = served("1")
    screen.finished(1)
    expect(screen.page.get_by_label("Model", exact=True)).to_have_value("example:mlp")
    knob = screen.page.get_by_label("PYBUDA_AMP_LIGHT", exact=True).first
    expect(knob).to_have_value("1")
    knob.select_option("3")
    screen.press("Use its knobs")
    expect(knob).to_have_value("1")
    expect(screen.page.get_by_role("button", name="Use its knobs")).to_have_count(0)

    # Faster than they are built. An update that arrives before its figure is an error in the console.
    for title in ("Precision", "Memory", "Watcher", "Compare", "Search", "Constraints", "Log", "Share"):
        screen.tab(title)
        screen.page.wait_for_timeout(300)
    screen.sees("Save bundle")


def test_sorting_exporting_and_overriding_in_the_tables(served):
    screen = served(size=(1920, 1080), dark=True)
    page = screen.page
    screen.finished(1)
    ops = ts.Store().get(1).ops
    matmuls = ops[ops["type"] == "matmul"]

    page.get_by_label("filter").fill("matmul cycles>0")
    screen.sees(f"of {len(ops)} rows")
    page.locator(".op-perf .tabulator-col[tabulator-field=cycles]").click()
    quickest = page.locator(".op-perf .tabulator-row [tabulator-field=cycles]").first
    expect(quickest).to_have_text(f"{matmuls['cycles'].min():,.0f}")
    with page.expect_download() as download:
        screen.press("Export CSV")
    exported = pd.read_csv(download.value.path())
    assert exported["cycles"].is_monotonic_increasing and set(matmuls["name"]) <= set(exported["name"])

    screen.tab("Precision")
    name = matmuls["name"].iloc[0]
    row = page.locator(".precision .tabulator-row").filter(has=page.get_by_text(name, exact=True))
    row.locator("[tabulator-field=fidelity]").click()
    page.locator(".tabulator-edit-list-item").get_by_text("LoFi").click()
    expect(row).to_contain_text("HiFi3 → LoFi")
    page.locator(".details").get_by_label("Weights").select_option("Bfp8_b")
    expect(row).to_contain_text("→ Bfp8_b")
    screen.press("Run")
    screen.finished(2)
    screen.shot("overrides-dark")

    run = ts.Store().get(2)
    wanted = {"fidelity": "LoFi", "weight_format": "Bfp8_b"}
    assert json.loads(run.knobs["TILESCOPE_OP_OVERRIDES"]) == {name: wanted}
    assert run.ops.set_index("name").loc[name, list(wanted)].to_dict() == wanted


def test_bad_input_an_upload_and_cancelling_a_command(served):
    netlist = next(ts.Workbench("example:mlp").run().folder.glob("files/*_netlist.yaml"))
    screen = served()
    page = screen.page
    screen.finished(1)

    page.get_by_label("Model", exact=True).fill("<b>missing</b>.onnx")
    screen.press("Run")
    expect(page.get_by_role("alert")).to_contain_text("<b>missing</b>.onnx")
    screen.finished(1)

    page.locator(".opener input[type=file]").set_input_files(netlist)
    expect(page.get_by_label("Run on show").locator("option[selected]")).to_have_text(netlist.name)

    page.get_by_label("Toolchain").select_option("plain")
    page.get_by_label("Command", exact=True).fill("sh -c 'echo still $((6 * 7)); sleep 600'")
    screen.press("Run")
    screen.tab("Log")
    screen.sees("still 42")
    screen.press("Cancel")
    screen.finished(3, "CANCELLED")


def test_the_same_loop_in_jupyterlab_with_a_linked_ipywidget(visit, tmp_path):
    lab.write_notebook(
        tmp_path / "loop.ipynb",
        "import tilescope as ts\nbench = ts.Workbench('example:encoder')\nbench.run()\nts.show(bench)",
        "ts.widgets(bench, 'PYBUDA_AMP_LIGHT')",
    )
    with lab.jupyterlab(tmp_path, "--ServerApp.base_url=/user/x/") as url:
        screen = visit(lab.notebook_url(url, "loop.ipynb"), size=(1500, 1200))
        page = screen.page
        lab.run_all(screen)
        screen.finished(1)
        set_amp_light(screen)
        expect(page.locator(".jupyter-widgets select").first).to_have_value("3")
        screen.press("Run")
        screen.finished(2, "PASSED|MISMATCH")
        expect(figure(screen, "pcc")).to_contain_text("▼")

        core = ts.Store().get(2).cores.query("epoch == 0").iloc[-1]
        screen.click_core(int(core["x"]), int(core["y"]))
        expect(page.locator(".details h2")).to_have_text(core["op"])
        assert lab.in_kernel(screen, "bench.op") == repr(core["op"])
        expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
        screen.shot("jupyterlab")

        screen.tab("Precision")
        page.evaluate("jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})")
        expect(selected_row(screen, "precision")).to_be_in_viewport()
        screen.tab("Op perf")
        expect(selected_row(screen, "op-perf")).to_be_in_viewport()
        page.close()


def test_changes_made_while_jupyterlab_draws_the_cell_arrive(visit, tmp_path):
    # The diagnosis comes from a thread, and the next cell runs, before the browser has drawn anything.
    lab.write_notebook(
        tmp_path / "early.ipynb",
        "import tilescope as ts\nbench = ts.Workbench.showing(ts.open('example:wormhole-hang'))",
        "ts.show(bench)",
        "for number in range(20):\n    bench.error = f'Change {number}.'",
    )
    with lab.jupyterlab(tmp_path) as url:
        screen = visit(lab.notebook_url(url, "early.ipynb"))
        lab.run_all(screen)
        screen.sees("cb_reserve_back", within=".finding")
        screen.sees("recorded on Tenstorrent's simulator", within=".finding")
        screen.sees("Change 19.", within=".headline")
        expect(screen.page.get_by_label("Run on show")).to_have_text("watcher.log.gz")
        screen.shot("jupyterlab-watcher")
        screen.page.close()
