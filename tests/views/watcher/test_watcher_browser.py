import pytest
from support.watcher_logs import chip, dump, log, record

from tilescope.netlist import Simulation
from tilescope.workbench import Workbench

STALLED = "CWFW,CRBW,UPMW,MWDD,K"


@pytest.mark.browser
def test_a_recorded_hang_and_then_a_simulated_one(served, tmp_path, home):
    screen = served("example:wormhole-hang")

    read_a_log_a_paste_and_a_growing_log(screen, tmp_path)
    go_from_the_toggle_to_the_stuck_core_and_its_op(screen, home)


def read_a_log_a_paste_and_a_growing_log(screen, tmp_path):
    screen.sees("Tenstorrent's simulator")
    screen.press("Copy as Markdown")
    assert screen.page.evaluate("navigator.clipboard.readText()").startswith("### Watcher: probably hung")
    screen.shot("watcher")

    screen.click_core(3, 0, "watcher")
    screen.sees("Core (3,0)")
    screen.sees("0x0000a003")
    screen.press("Previous dump")
    screen.sees("Dump 13 at 12.5 s")
    screen.press("Play")
    screen.sees("Dump 14 at 13.5 s")

    screen.page.locator(".finding").get_by_role("button", name="Paste").click()
    hostile = "<img src=x onerror=alert(1)>"
    screen.page.get_by_label("Text to explain").locator("visible=true").fill(
        record(1, 1, STALLED) + f"k_id[3]: {hostile}"
    )
    screen.press("Explain it")
    screen.sees(hostile)
    assert screen.page.locator("img[src=x]").count() == 0

    path, busy = tmp_path / "watcher.log", chip({(2, 2): STALLED})
    path.write_text(log(busy))
    screen.page.get_by_label("Path to open").fill(str(path))
    screen.page.get_by_label("Path to open").press("Enter")
    screen.sees("Look at core (2,2)")
    with path.open("a") as stream:
        stream.write(dump(2, busy) + dump(3, busy) + "Dump #4 at 20.000s\nDevice 0 wor")
    screen.sees("has not moved for 10 s")
    path.write_text(log(chip()))
    screen.sees("No core is running a kernel")


def go_from_the_toggle_to_the_stuck_core_and_its_op(screen, home):
    page = screen.page
    screen.press("Show the sidebar")
    page.get_by_label("Model", exact=True).fill("example:fork-join")
    screen.press("Run")
    screen.finished(1)

    page.get_by_placeholder("Search").first.fill("DISABLE_FORK_JOIN_BUF")
    page.get_by_label("PYBUDA_DISABLE_FORK_JOIN_BUF", exact=True).first.check()
    screen.press("Run")
    screen.finished(2, "HUNG")
    screen.tab("Watcher")
    screen.sees("SIMULATED")
    screen.sees("The cycle of waits")

    bench = Workbench(home=home)
    simulation = bench.store.get(2).report.part(Simulation)
    fork = simulation.deadlock.cycle[0]
    y, x = simulation.epochs[-1].ops[fork.op].cores[-1]
    screen.click_core(x, y, "simulated")
    screen.sees(f"{fork.op} is stuck, blocked by {fork.peer}")
    screen.shot("simulated-hang")
    screen.tab("Op perf")
    screen.sees(f"Core (x {x}, y {y})")
    screen.sees(fork.op, within=".details")
