import threading

from support.netlists import TWO_EPOCHS, fork_join

from tilescope.netlist import Simulation, netlist_text
from tilescope.views.tabs.watcher.simulated_panels import PALETTE
from tilescope.views.tabs.watcher.tab import Watcher
from tilescope.workbench import Workbench


def simulated(tmp_path, text):
    """The Watcher tab after opening a netlist and pressing Simulate."""
    (tmp_path / "netlist.yaml").write_text(text)
    bench = Workbench()
    tab = Watcher(bench)
    assert not tab.simulated.offer.visible
    bench.open(tmp_path / "netlist.yaml")
    assert tab.simulated.offer.visible and tab.invitation.visible
    posted, arrived = [], threading.Event()
    bench.dispatch = lambda change: (posted.append(change), arrived.set())
    tab.simulated.offer.act("simulate")
    assert arrived.wait(60)
    posted[0]()
    assert not bench.error and bench.report.part(Simulation)
    return bench, tab


def test_a_hang_is_drawn_and_its_cores_select_their_ops(tmp_path):
    bench, tab = simulated(tmp_path, netlist_text(fork_join()).replace("gather", '"<b>gather"'))
    view, grid = tab.simulated, tab.simulated.heatmap.grid
    assert bench.report.verdict == "hung" and not tab.invitation.visible
    assert grid.cells.data["colour"][:3] == [PALETTE["blocked"], PALETTE["starved"], PALETTE["starved"]]
    ends = zip(grid.links.data["x_start"], grid.links.data["x_end"], strict=True)
    assert [(int(start), int(end)) for start, end in ends] == [(0, 2), (2, 1), (1, 0)]
    assert "SIMULATED" in view.above.html and "<b>gather" not in view.side.html
    assert "4 unused rows hidden" in view.above.html and len(grid.cells.data["left"]) == 6 * 8

    grid.click(2, 0)
    assert (bench.op, bench.core) == ("join", (2, 0))
    assert "is stuck, starved by &lt;b&gt;gather" in view.side.html

    view.timeline.grid.click(0, 0)
    assert (bench.op, bench.dump) == ("fork", 0)
    assert grid.cells.data["colour"][0] == PALETTE["busy"] and not grid.links.data["x_start"]

    view.side.act("put away")
    assert tab.invitation.visible and not view.body.visible


def test_the_view_follows_an_op_to_its_epoch(tmp_path):
    bench, tab = simulated(tmp_path, TWO_EPOCHS)
    assert "Epoch 0 finishes" in tab.simulated.side.html
    bench.select("tail")
    assert "Epoch 1 finishes" in tab.simulated.side.html
    assert tab.simulated.heatmap.grid.labels.data["text"][0].endswith(" tail")
