import pytest
from support.netlists import fork_join

from tilescope.errors import InputError
from tilescope.netlist import Simulation, netlist_text, simulate
from tilescope.readers import simulation
from tilescope.readers.opening import read_paths
from tilescope.readers.pybuda.reader import READER
from tilescope.readers.simulation_file import simulation_text


@pytest.mark.parametrize(("blocks", "verdict"), [(2, None), (8, "hung")])
def test_a_saved_simulation_joins_its_netlist(tmp_path, blocks, verdict):
    netlist = fork_join(blocks)
    result = simulate(netlist)
    (tmp_path / "netlist.yaml").write_text(netlist_text(netlist))
    (tmp_path / "simulation.json").write_text(simulation_text(result))

    report = read_paths([tmp_path], [READER, simulation.READER])

    assert report.part(Simulation) == result
    assert (report.verdict, report.warnings, report.basis["busy_pct"]) == (verdict, [], "simulated")
    assert bool(report.findings) == (verdict == "hung") != ("cycles_per_input" in report.figures)
    assert list(report.cores.x) == [0, 1, 2]
    assert list(report.cores.blocked_pct > 0) == [verdict == "hung", False, False]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (": 1,", ": 2,", r"newer Tilescope \(format 2"),
        ('"states": "', '"states": "?', "do not match the snapshots. Simulate the netlist again"),
        ('"ops"', '"o"', r"missing required field `ops` - at `\$\.epochs\[0\]`"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(tmp_path, old, new, message):
    (tmp_path / "s.json").write_text(simulation_text(simulate(fork_join())).replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        read_paths([tmp_path / "s.json"], [simulation.READER])
