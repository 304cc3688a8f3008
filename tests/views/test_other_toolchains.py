import importlib.util
import sys
import venv
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect
from support import lacking

pytestmark = pytest.mark.browser

SHARDINGS = Path(__file__).parents[1] / "readers" / "data" / "nvfuser" / "CONSTRUCTED_shardings.log"


def saved(screen, name):
    with screen.page.expect_download() as download:
        screen.press(f"Save {name}")
    return Path(download.value.path()).read_text()


def test_nvfuser_and_dace_in_the_app(served, tmp_path):
    """One test, since a server and a browser cost more than all that is done with them."""
    screen = served(SHARDINGS)
    nvfusers_steps_graph_and_tick_lists(screen)
    daces_knobs_follow_the_interpreter(screen, tmp_path)


def nvfusers_steps_graph_and_tick_lists(screen):
    page = screen.page
    expect(page.locator("g.tensor")).to_have_count(9, timeout=120_000)
    page.locator("g.tensor[data-value=T2]").click()
    screen.sees("T2 got its deviceIdx.x from T0, through T1.")
    expect(page.locator("g.arrow.on")).to_have_count(2)
    screen.shot("propagation")
    page.locator(".propagation tbody tr").filter(has_text="may give").click()
    screen.sees("T4 may have got its deviceIdx.y from T3.")
    screen.sees("T4_l___bfloat[iS14{i0}, rS15{i1}]", ".propagation-answer")

    screen.press("Show the sidebar")
    page.get_by_label("Toolchain").select_option("nvfuser")
    page.get_by_label("NVFUSER_DUMP", exact=True).click()
    page.get_by_label("ca_map", exact=True).check()
    screen.sees("1 of 51 ticked")
    page.get_by_label("expr_simplify", exact=True).check()
    page.get_by_label("Arguments of expr_simplify").fill("a,b")
    page.keyboard.press("Enter")
    screen.sees("NVFUSER_DUMP=ca_map,expr_simplify(a,b)")
    page.emulate_media(color_scheme="dark")
    screen.shot("propagation-dark")


def daces_knobs_follow_the_interpreter(screen, tmp_path):
    if importlib.util.find_spec("dace") is None:
        lacking("DaCe is missing. Install the `dace` extra.")
    venv.create(tmp_path / "bare")
    page = screen.page
    page.get_by_label("Toolchain").select_option("dace")
    cpu = page.get_by_role("group", name="Compiler / CPU", exact=True)
    cpu.wait_for()

    page.locator(".launcher summary").click()
    interpreter = page.locator(".launcher input[name=python]")
    interpreter.fill(str(tmp_path / "bare" / "bin" / "python"))
    interpreter.press("Tab")
    screen.sees("DaCe is not installed for", ".headline")
    cpu.wait_for(state="detached")
    screen.shot("dace-missing")
    interpreter.fill(sys.executable)
    interpreter.press("Tab")
    cpu.wait_for()
    page.get_by_text("DaCe is not installed for").wait_for(state="detached")
    page.locator(".launcher summary").click()

    config = b"optimizer:\n  autooptimize: true\nprofiling: true\n"
    page.locator("input[type=file]:not([data-upload])").set_input_files(
        {"name": ".dace.conf", "mimeType": "text/plain", "buffer": config}
    )
    screen.sees("repeats each call")
    screen.shot("dace-knobs")
    assert yaml.safe_load(saved(screen, ".dace.conf")) == {**yaml.safe_load(config), "debugprint": True}
