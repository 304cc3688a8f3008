import shlex
import sys

import pytest
from support.browser import serving
from support.profiles import matmul, op, signpost, write_capture

pytestmark = pytest.mark.browser


def record(level, source, message):
    return f"2024-07-01 10:00:00.000 | {level:8} | {source:15} - {message}\n"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """One server, opened on a long log. Each page that visits it has a workbench of its own."""
    folder = tmp_path_factory.mktemp("logs")
    lines = [record("DEBUG", "Placer", f"Placing op_{number}") for number in range(1, 50_001)]
    lines[20_000] = record("ERROR", "Balancer", "Compile error: <b>no grid</b> for op_7")
    lines[20_003] = record("WARNING", "pybuda.compile:run:12", "Falling back")
    (folder / "compile.log").write_text("".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILESCOPE_HOME", str(folder / "store"))
        with serving(folder / "serve.log", folder / "compile.log") as url:
            yield url
    assert "Traceback" not in (folder / "serve.log").read_text()


def test_a_long_log_is_paged_searched_and_filtered(visit, address):
    screen = visit(address)
    screen.sees("49,801–50,000 of 50,000 lines")
    assert screen.page.locator(".log .line").count() == 200

    screen.press("Next error")
    screen.sees("<b>no grid</b>", within=".line.here")
    screen.shot("log")
    screen.page.emulate_media(color_scheme="dark")
    screen.shot("log-dark")
    screen.page.get_by_label("Search the log").fill("OP_4999")
    screen.sees("1–11 of 11 that match")
    screen.press("4999")
    screen.sees("4,991–5,190 of 50,000 lines")
    screen.page.get_by_label("Source", exact=True).select_option("Balancer")
    screen.sees("1–1 of 1 that match")


def test_the_log_follows_a_running_command(visit, address, tmp_path):
    script = f"import os, time\nprint('begun')\nwhile not os.path.exists(r'{tmp_path}/go'): time.sleep(0.1)\n"
    (tmp_path / "job.py").write_text(script + "print('went on')\ntime.sleep(600)\n")
    screen = visit(address)
    screen.sees("Placing op_50000")
    screen.press("Show the sidebar")
    screen.page.get_by_label("Toolchain", exact=True).select_option("plain")
    screen.page.get_by_label("Command", exact=True).fill(
        shlex.join([sys.executable, str(tmp_path / "job.py")])
    )
    screen.press("Run")
    screen.sees("begun", within=".log")
    (tmp_path / "go").touch()
    screen.sees("went on", within=".log")
    screen.sees("Following")
    screen.press("Cancel")
    screen.finished(1, "CANCELLED")


def test_a_profile_is_read_again_as_its_controls_change(visit, address, tmp_path):
    rows = [op("<i>Warm</i>", 6000, device=chip) for chip in (0, 1)] + [signpost("steady")]
    rows += [matmul(32, 64, 64, 1000 + 2000 * chip, device=chip) for chip in (0, 1)]
    rows += [op("Exp", 1000, device=chip) for chip in (0, 1)]
    screen = visit(address)
    screen.page.get_by_label("Path to open").fill(str(write_capture(tmp_path / "capture.csv", rows)))
    screen.page.get_by_label("Path to open").press("Enter")
    screen.sees("<i>Warm</i> 60%")
    screen.page.get_by_label("Start signpost").select_option("steady")
    screen.sees("Matmul 75%")
    screen.page.get_by_label("Merge 2 chips").click()
    screen.sees("Matmul_1@1")
    screen.sees("Matmul 67%")
    screen.shot("profile")
    screen.page.get_by_label("Group by").select_option("category")
    screen.sees("Compute 67%")
