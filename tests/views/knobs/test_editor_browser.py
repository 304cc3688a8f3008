import os
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import TIMEOUT_MS, running

pytestmark = pytest.mark.browser

PRESET = [
    "export GOLDEN_WORMHOLE_B0=1",
    "export PYBUDA_DEFAULT_DF=Float16_b",
    "export TT_BACKEND_GOLDEN_QUANTIZE=1",
]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editor")
    shell = {**os.environ, "TILESCOPE_HOME": str(folder), "TT_METAL_WATCHER": "0"}
    command = [sys.executable, Path(__file__).with_name("sidebar_app.py")]
    with running(command, folder / "log", r"http://127\.0\.0\.1:\d+/\?", env=shell) as url:
        yield url
    assert "Traceback" not in (folder / "log").read_text()


def group(page, name):
    return page.get_by_role("group", name=name, exact=True)


def knob(within, name):
    return within.get_by_label(name, exact=True)


def copied(screen, kind="shell"):
    screen.page.evaluate("navigator.clipboard.writeText('')")
    screen.press(f"Copy as {kind}")
    for _ in range(TIMEOUT_MS // 100):
        if text := screen.page.evaluate("navigator.clipboard.readText()"):
            break
        screen.page.wait_for_timeout(100)
    return text.splitlines()


def load(page, name, text):
    page.locator("input[type=file]").set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    )


def test_choose_a_knob_meet_its_trap_and_mend_it(visit, address):
    screen = visit(address)
    page = screen.page
    expect(knob(group(page, "Starting preset"), "PYBUDA_DEFAULT_DF")).to_have_value("Float16_b")
    assert page.locator(".knob").count() < 20
    screen.shot("knobs-first")

    knob(page, "PYBUDA_AMP_LEVEL").select_option("2")
    expect(group(page, "Precision").get_by_role("note").filter(has_text="acts as level 1")).to_be_visible()
    screen.shot("knobs-trap")
    screen.press("Unset DEFAULT_DF")
    expect(group(page, "Changed").locator(".name")).to_have_text(["DEFAULT_DF", "AMP_LEVEL"])
    assert copied(screen) == [PRESET[0], "unset PYBUDA_DEFAULT_DF", PRESET[2], "export PYBUDA_AMP_LEVEL=2"]

    screen.press("Reset all")
    expect(group(page, "Changed")).to_have_count(0)
    page.get_by_label("Apply a preset").select_option("Blackhole")
    expect(knob(group(page, "Changed"), "GOLDEN_WORMHOLE_B0")).not_to_be_checked()
    screen.press("Reset PYBUDA_GOLDEN_BLACKHOLE")
    expect(group(page, "Changed")).to_have_count(0)
    assert copied(screen) == PRESET


def test_a_switch_stays_under_the_pointer_as_the_changed_list_grows(visit, address):
    page = visit(address).page
    switch = knob(group(page, "Precision"), "PYBUDA_EXP_APPROX")
    before = switch.bounding_box()
    switch.click()
    expect(knob(group(page, "Changed"), "PYBUDA_EXP_APPROX")).to_be_checked()
    assert switch.bounding_box() == pytest.approx(before, abs=1)


def test_search_and_edit_with_the_keyboard_alone(visit, address):
    screen = visit(address, dark=True)
    page, search = screen.page, screen.page.get_by_label("Search knobs")
    search.fill("op fusing")
    search.press("Enter")
    switch = knob(page, "PYBUDA_DISABLE_OP_FUSING")
    page.keyboard.press("Space")
    expect(page.get_by_label("Reset PYBUDA_DISABLE_OP_FUSING")).to_be_visible()
    screen.shot("knobs-search")
    expect(switch).to_be_focused()
    page.keyboard.press("Space")
    expect(page.get_by_label("Reset PYBUDA_DISABLE_OP_FUSING")).to_have_count(0)

    page.keyboard.press("Escape")
    page.keyboard.type("ribbon_for_epoch\n")
    page.keyboard.type("3\n")
    knob(page, "PYBUDA_RIBBON2_RIBBON_FOR_EPOCH3").fill("1e1")
    page.keyboard.press("Enter")
    screen.press("Set RIBBON2_RIBBON_FOR_EPOCH3=10")
    expect(knob(page, "PYBUDA_RIBBON2_RIBBON_FOR_EPOCH3")).to_have_value("10")
    assert copied(screen)[3:] == [
        "unset PYBUDA_DISABLE_OP_FUSING",
        "export PYBUDA_RIBBON2_RIBBON_FOR_EPOCH3=10",
    ]


def test_paste_save_and_load(visit, address):
    screen = visit(address, dark=True)
    page = screen.page
    screen.press("Paste")
    page.get_by_label("Text to read knobs from").fill(
        "PYBUDA_AMP_LIGTH=3 \\\n NOTE='<img src=x> and more' python demo.py"
    )
    screen.shot("knobs-paste")
    screen.press("Apply")
    screen.sees("skipped `python demo.py`")
    screen.shot("knobs-pasted")
    screen.press("Set AMP_LIGHT=3")
    expect(group(page, "Changed").locator(".name")).to_have_text(["NOTE", "AMP_LIGHT"])
    with page.expect_download() as download:
        screen.press("Save")
    saved = Path(download.value.path()).read_text()
    assert saved.splitlines()[1:] == [
        *PRESET,
        "export NOTE='<img src=x> and more'",
        "export PYBUDA_AMP_LIGHT=3",
    ]

    screen.press("Reset all")
    load(page, "model.onnx", "\0\0")
    screen.sees("model.onnx: is not a text file")
    load(page, "knobs.env", saved)
    expect(knob(page, "NOTE")).to_have_value("<img src=x> and more")


def test_an_inherited_knob_is_switched_off_and_a_strangers_file_is_asked_about(visit, address):
    screen = visit(f"{address}toolchain=metal")
    page = screen.page
    expect(group(page, "From your shell").get_by_role("note")).to_contain_text("turns the watcher on")
    load(page, "theirs.env", "LD_PRELOAD=theirs.so\nTT_METAL_CLEAR_L1=1")
    screen.sees("LD_PRELOAD=theirs.so is in no catalogue")
    screen.shot("knobs-inherited")
    expect(group(page, "Changed")).to_have_count(0)
    screen.press("Load without these")
    screen.sees("Read 1 knob from theirs.env")
    knob(page, "Unset TT_METAL_WATCHER").click()
    expect(group(page, "From your shell")).to_have_count(0)
    assert copied(screen) == ["unset TT_METAL_WATCHER", "export TT_METAL_CLEAR_L1=1"]


def test_a_tick_list_and_a_toolchains_own_text_and_file(visit, address):
    screen = visit(f"{address}toolchain=toy")
    page, dumps = screen.page, group(screen.page, "Dumps")
    knob(dumps, "TOY_DUMP").click()
    knob(dumps, "passes").check()
    knob(dumps, "Arguments of passes").fill("a,b")
    # The click both commits the arguments and ticks the box.
    knob(dumps, "ir").click()
    expect(knob(dumps, "TOY_DUMP")).to_have_text("2 of 2 ticked")
    screen.shot("knobs-ticks")
    assert copied(screen, "toy") == ["toy --dump=passes(a,b),ir"]
    load(page, "my.conf", "newer(1)")
    expect(knob(dumps, "Arguments of newer")).to_have_value("1")
