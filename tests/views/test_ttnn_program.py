"""From a TT-NN test that fails to the code that mends it, in the app."""

import pytest
from playwright.sync_api import expect
from support import lab
from support.journals import Journal
from support.ttnn import ttnn_with_torch

import tilescope as ts

GUILTY = "linear@test_mlp.py:19"
CLASH = """\
import torch, ttnn
device = ttnn.open_device(device_id=0)
tiled = {"dtype": ttnn.bfloat16, "layout": ttnn.TILE_LAYOUT, "device": device}
table = ttnn.empty([8192, 4608], **tiled, memory_config=ttnn.L1_MEMORY_CONFIG)
x = ttnn.from_torch(torch.ones(512, 512), **tiled)
for _ in range(2):
    x = ttnn.relu(x, memory_config=ttnn.L1_MEMORY_CONFIG)
config = ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
    compute_with_storage_grid_size=(2, 2), in0_block_w=4, per_core_M=8, per_core_N=8,
    out_subblock_h=1, out_subblock_w=1, transpose_mcast=False,
)
y = ttnn.matmul(x, x, program_config=config)
"""

pytestmark = pytest.mark.browser


def mend_it(screen, name, first):
    page = screen.page
    screen.finished(first, "MISMATCH")
    expect(page.get_by_role("tab", name="Precision")).to_have_attribute("aria-selected", "true")
    expect(page.get_by_role("alert")).to_contain_text("ttnn.linear at test_mlp.py:19")
    expect(page.get_by_role("alert")).to_contain_text("Passing core_grid=")
    details = page.locator(".details")
    expect(details.locator(".source .call")).to_contain_text(
        "return ttnn.linear(hidden, down, core_grid=grid)"
    )
    screen.shot(f"{name}-failing")
    details.get_by_label("Fidelity").select_option("HiFi4")
    expect(page.get_by_label("Override Fidelity")).to_contain_text("LoFi → HiFi4")
    screen.press("Run")
    screen.finished(first + 1)
    screen.press("Copy as TT-NN code")
    screen.sees("✓ Copied")
    copied = screen.window.evaluate("navigator.clipboard.readText()")
    assert "return ttnn.linear(" in copied and "math_fidelity=ttnn.MathFidelity.HiFi4" in copied
    screen.shot(f"{name}-mended")


def test_served_from_the_failing_test_to_the_fix_and_then_a_clash(served, tmp_path):
    ttnn_with_torch()
    screen = served(size=(1280, 800))
    page = screen.page
    screen.finished(1)
    page.get_by_label("Toolchain").select_option("ttnn-golden")
    expect(page.get_by_label("Command", exact=True)).to_have_value("pytest example:test_mlp.py")
    screen.press("Run")
    mend_it(screen, "ttnn-served", first=2)

    screen.press("Open in Constraints")
    screen.sees(f"Shapes of {GUILTY}")
    screen.shot("ttnn-constraints")

    (tmp_path / "clash.py").write_text(CLASH)
    page.get_by_label("Command", exact=True).fill(f"python {tmp_path / 'clash.py'}")
    screen.press("Run")
    screen.finished(4, "FAILED")
    screen.tab("Memory")
    row = page.locator(".addresses tr").filter(has_text="clash.py:4")
    expect(row).to_contain_text("never used again")
    expect(page.locator(".addresses tr").first).to_contain_text("in the way")
    screen.shot("ttnn-clash")
    screen.click_core(5, 5)
    screen.sees("of core (5, 5)")
    expect(page.locator(".addresses")).to_contain_text("matmul@clash.py:12")
    screen.press("DRAM")
    screen.sees("of each bank")


def test_in_a_notebook_cell(visit, tmp_path):
    ttnn_with_torch()
    notebook = tmp_path / "program.ipynb"
    bench = "ts.Workbench(command='pytest example:test_mlp.py', toolchain='ttnn-golden')"
    lab.write_notebook(notebook, f"import tilescope as ts\nbench = {bench}\nbench.run()\nts.show(bench)")
    with lab.jupyterlab(tmp_path) as url:
        window = visit(lab.notebook_url(url, notebook.name), size=(1440, 1000))
        lab.run_all(window)
        mend_it(window.cell(), "ttnn-cell", first=1)
        assert lab.printed_errors(window) == []
        window.window.close()


def test_repeated_calls_of_a_line_are_grouped_and_source_stays_text(served, tmp_path):
    journal = Journal()
    journal.add("source", file="/repo/model.py", text="x = ttnn.relu(x)  # <b>bold</b>\n")
    for error in (0.1, 0.3, 0.2):
        journal.call("relu", 1, error=error)
    screen = served(journal.write(tmp_path), size=(950, 800))
    rows = screen.page.locator(".precision tbody tr")
    expect(rows).to_have_count(3)
    screen.page.get_by_label("By line").check()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("relu@model.py:1#2")
    rows.click()
    screen.sees("# <b>bold</b>", ".details")


def test_a_tune_shows_its_table_by_line(served, tmp_path):
    ttnn_with_torch()
    run = ts.Workbench(command="pytest example:test_mlp.py", toolchain="ttnn-golden").run()
    screen = served(run.folder, size=(1100, 800))
    screen.finished(1, "MISMATCH")
    screen.tab("Search")
    screen.press("Tune")
    screen.page.get_by_label("PCC at least").fill("0.9999")
    screen.page.get_by_label("Placements to try").fill("0")
    screen.press("Start tuning")
    screen.sees("stopped lowering after 0 trials")
    expect(screen.page.locator(".by-line tr").filter(has_text="test_mlp.py:19")).to_contain_text(
        "LoFi → HiFi4"
    )
    expect(screen.page.get_by_role("button", name="Copy as TT-NN code")).to_be_visible()
    screen.shot("ttnn-tune")
