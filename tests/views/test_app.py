"""The main loop, as a newcomer meets it in a browser."""

import json

import pandas as pd
import pytest
from playwright.sync_api import expect

import tilescope as ts

pytestmark = pytest.mark.browser

MINILM = "hf:Xenova/all-MiniLM-L6-v2"


def figure(screen, key):
    return screen.page.locator(f"[data-figure={key}]")


def selected_row(screen, table):
    return screen.page.locator(f".{table} tr[aria-selected]")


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
    page.locator(".precision th [data-value=pcc]").click()
    lowest = ts.Store().get(3).ops.nsmallest(1, "pcc")["name"].iloc[0]
    expect(page.locator(".precision").get_by_text(lowest, exact=True)).to_be_in_viewport()

    screen.tab("Compare")
    screen.sees("Before: run 2")
    screen.sees("PYBUDA_AMP_LIGHT", ".comparison")
    screen.shot("compare")

    page.reload()
    screen.finished(3, "MISMATCH")
    screen.sees("Before: run 2")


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
    page.locator(".op-perf th [data-value=cycles]").click()
    quickest = page.locator(".op-perf tbody tr").first
    expect(quickest).to_contain_text(f"{matmuls['cycles'].min():,.0f}")
    with page.expect_download() as download:
        screen.press("Export CSV")
    exported = pd.read_csv(download.value.path())
    assert exported["cycles"].is_monotonic_increasing and set(matmuls["name"]) <= set(exported["name"])

    screen.tab("Precision")
    name = matmuls["name"].iloc[0]
    row = page.locator(".precision tbody tr").filter(has=page.get_by_text(name, exact=True))
    row.locator("[data-action='pick:fidelity']").click()
    row.get_by_label("Override Fidelity").select_option("LoFi")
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

    screen.press("Show the sidebar")
    page.get_by_label("Toolchain").select_option("plain")
    page.get_by_label("Command", exact=True).fill("sh -c 'echo still $((6 * 7)); sleep 600'")
    screen.press("Run")
    screen.tab("Log")
    screen.sees("still 42")
    screen.press("Cancel")
    screen.finished(3, "CANCELLED")
