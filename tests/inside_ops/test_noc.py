import json
import random

import pytest
from support.device_logs import call, dram_reads, write_log, write_trace
from support.in_process import tilescope, tilescope_json

import tilescope as ts
from tilescope.analysis.epoch_traffic import epoch_traffic
from tilescope.errors import InputError
from tilescope.inside_ops.noc.routes import STEPS, NocLink, route
from tilescope.inside_ops.noc.trace import read_trace
from tilescope.netlist.types import HOST, Block, Graph, Netlist, Op, Operand, Queue


@pytest.fixture
def path(tmp_path):
    return tmp_path / "noc_trace_dev0_ID0.json"


def loads(table):
    return {f"{row.noc} {row.x},{row.y} {row.direction}": row.bytes for row in table.itertuples()}


def test_every_real_trace_gives_the_facts_of_its_index(corpus):
    folder = corpus / "evidence/data"
    files = [
        each
        for each in json.loads((folder / "index.json").read_text())["files"]
        if each["kind"] == "noc trace"
    ]
    assert len(files) >= 6
    for each in files:
        traffic, facts = read_trace(folder / each["file"]), each["computed"]
        assert (list(traffic.plan.noc_size), traffic.span_cycles) == (facts["torus"], facts["span_cycles"])
        moved = traffic.transfers.groupby(["type", "noc"])["bytes"].sum()
        on_chip = {name: size for name, size in facts["bytes"].items() if "FABRIC" not in name}
        assert {" ".join(key): size for key, size in moved.items()} == on_chip
        waits = traffic.waits.groupby("barrier")["cycles"].sum()
        assert {f"{name.upper()}_BARRIER": cycles for name, cycles in waits.items()} == facts[
            "barrier_wait_cycles"
        ]
        assert traffic.floors["floor_cycles"].max() < traffic.span_cycles
        if "links_used" in facts:
            links = loads(traffic.links)
            assert (len(links), sum(links.values())) == (facts["links_used"], facts["byte_hops"])
            assert (
                sorted(name for name, size in links.items() if size == facts["busiest_link_bytes"])
                == facts["busiest_links"]
            )


@pytest.mark.parametrize("seed", range(10))
def test_a_route_is_unbroken_and_as_long_as_the_torus_makes_it(seed):
    chance = random.Random(seed)
    for _ in range(50):
        size, (noc, sign) = chance.choice([(10, 12), (17, 12)]), chance.choice([("NOC_0", 1), ("NOC_1", -1)])
        source, target = ((chance.randrange(size[0]), chance.randrange(size[1])) for _ in range(2))
        links, at = route(noc, source, target, size), source
        for link in links:
            assert (link.x, link.y) == at
            at = tuple((at[axis] + STEPS[link.direction][axis]) % size[axis] for axis in (0, 1))
        assert at == target
        assert len(links) == sum(sign * (target[axis] - source[axis]) % size[axis] for axis in (0, 1))


def test_links_users_waits_and_floors(path):
    _, result = tilescope_json("noc", dram_reads(path), "--json")
    first = {
        "noc": "NOC_0",
        "x": 0,
        "y": 1,
        "direction": "east",
        "bytes": 9000,
        "transfers": 2,
        "busy_cycles": 300,
    }
    assert result["links"][0] == first and result["links"] == ts.noc(path).to_dict("records")
    assert [round(row["floor_cycles"]) for row in result["floors"]] == [300, round(9000 / 46.4)]
    assert (
        result["conclusions"][-1] == "The trace spans 1,999 cycles (measured), and the floor is 15% of that."
    )

    traffic = read_trace(path)
    users = traffic.users(NocLink("NOC_0", 0, 1, "east"))
    assert users[["user", "bytes"]].to_numpy().tolist() == [["3-2 BRISC", 6000], ["1-1 BRISC", 3000]]
    assert traffic.tile_figures[1, 1] == {
        "kind": "worker",
        "sent_bytes": 0,
        "received_bytes": 3000,
        "read_wait_cycles": 250,
        "write_wait_cycles": 0,
    }
    assert loads(traffic.between(0, 100).links) == {"NOC_0 0,1 east": 3000}
    assert traffic.between(100, 200).links.empty and traffic.between(100, 200).tiles.empty
    for by in ("link", "tile", "transfer", "floor"):
        assert "Wormhole" in tilescope("noc", path, "--by", by).stdout


@pytest.mark.parametrize(
    ("noc", "source", "corners", "expected"),
    [
        (0, (1, 1), (2, 1, 3, 2), ["1,1 east", "2,1 east", "2,1 south", "3,1 south"]),
        (1, (4, 2), (3, 2, 2, 1), ["3,1 west", "3,2 west", "4,1 west", "4,2 north", "4,2 west"]),
    ],
)
def test_a_multicast_uses_each_link_once(path, noc, source, corners, expected):
    rectangle = dict(
        zip(("mcast_start_x", "mcast_start_y", "mcast_end_x", "mcast_end_y"), corners, strict=True)
    )
    write_trace(path, call("WRITE_MULTICAST", 0, source, size=64, noc=noc, **rectangle))
    assert loads(ts.noc(path)) == {f"NOC_{noc} {name}": 64 for name in expected}
    assert ts.noc(path, "tile")["received_bytes"].tolist().count(64) == 4


def test_state_is_kept_for_each_processor_with_reads_and_writes_apart(path):
    write_trace(
        path,
        call("READ_SET_STATE", 0, far=(0, 1), size=128),
        call("WRITE_SET_STATE", 1, far=(2, 1)),
        call("READ_WITH_STATE", 2),
        call("WRITE_WITH_STATE", 3, size=32),
        call("READ_WITH_STATE", 4, processor="NCRISC"),
        call("FABRIC_UNICAST_WRITE", 5, far=(9, 9), size=32),
    )
    traffic = read_trace(path, "wormhole_b0")
    assert loads(traffic.links) == {"NOC_0 0,1 east": 128, "NOC_0 1,1 east": 32}
    assert traffic.warnings == [
        "Transfers that use a state that the trace does not set are not routed: 1.",
        "Transfers that go to another chip through the fabric are not routed: 1.",
    ]


def test_the_chip_is_never_guessed_in_silence(path):
    write_trace(path, call("WRITE_", 0, (2, 2), (1, 2), 32))
    assert "does not say which chip" in tilescope("noc", path).stderr
    assert (len(ts.noc(path)), len(ts.noc(path, arch="blackhole"))) == (9, 16)
    write_log(path.with_name("profile_log_device.csv"))
    assert read_trace(path).warnings == []


def test_one_of_several_traces_is_chosen_by_name(path):
    dram_reads(path)
    write_trace(path.with_name("noc_trace_dev0_Add_ID1024.json"), call("WRITE_", 0, far=(2, 1), size=32))
    with pytest.raises(ts.InputError, match="There are 2 traces"):
        ts.noc(path.parent)
    assert ts.noc(path.parent, trace="Add")["bytes"].tolist() == [32]


def test_a_broken_event_is_named(path):
    write_trace(path, call("READ", 0, far=(0, 1), size=32), {"proc": "BRISC", "sx": "one"})
    with pytest.raises(ts.InputError, match=r"not a whole NoC trace.*\$\[1\]\.sx"):
        ts.open(path)


def test_an_epochs_loads_follow_its_placement():
    """A bf16 tile is 2,080 bytes with its header. Each core of the matmul needs 2 x 4 tiles of its input."""
    tile = 2080

    def placed_at(loc):
        first = Op("first", "nop", [Operand("input", "Float16_b")], (1, 1), Block(1, 2, 4, 1, 1), loc=(0, 0))
        operands = [Operand("first", "Float16_b"), Operand("weights", "Float16_b")]
        product = Op("product", "matmul", operands, (1, 2), Block(1, 2, 1, 1, 1), loc=loc, m_k=4, u_kt=1)
        queues = [
            Queue("input", HOST, (1, 1), first.block, "Float16_b", addresses=((0, 0),)),
            Queue("weights", HOST, (1, 2), Block(1, 4, 1, 1, 1), "Float16_b"),
        ]
        graph = Graph("epoch", 0, [first, product], preloaded={"weights"})
        netlist = Netlist("wormhole_b0", {queue.name: queue for queue in queues}, [graph])
        report = ts.Report(parts=[netlist])
        with pytest.raises(InputError, match="Epoch 0 is not on chip 5, only on 0"):
            ts.noc(report, device=5)
        return epoch_traffic(report)

    beside, below = placed_at((0, 1)), placed_at((2, 0))
    assert loads(beside.links) == {f"NOC_0 {x},1 east": 8 * tile for x in (0, 1, 2)}
    assert loads(below.links) == {
        f"NOC_0 {name}": 8 * tile for name in ("0,1 east", "1,1 south", "1,2 south", "1,3 east")
    }
    assert beside.basis == "estimated" and beside.ops == {
        (1, 1): "first",
        (2, 1): "product",
        (3, 1): "product",
    }


def test_the_epochs_of_real_netlists_are_routed(corpus):
    paths = sorted((corpus / "pybuda/data").glob("netlists/*.yaml*"))[::3]
    assert paths
    for path in paths:
        report = ts.open(path)
        for epoch in list(report.part(Netlist).epochs())[:2]:
            traffic = epoch_traffic(report, epoch)
            assert traffic.tiles["received_bytes"].sum() >= traffic.tiles["sent_bytes"].sum() * 0.999 > 0


def write_of(size, chip=0, core=(1, 1)):
    return call("WRITE_", 0, core, (core[0] + 1, core[1]), size, src_device_id=chip)


def test_a_trace_is_chosen_by_its_chip_and_its_whole_id(tmp_path):
    for chip, number, size in ((0, 1, 32), (0, 11, 64), (1, 1, 96)):
        write_trace(tmp_path / f"noc_trace_dev{chip}_ID{number}.json", write_of(size, chip))

    assert ts.noc(tmp_path, trace="ID1", device=0)["bytes"].tolist() == [32]
    assert ts.noc(tmp_path, device=1)["bytes"].tolist() == [96]
    with pytest.raises(InputError, match="no trace of chip 2, only of 0 and 1"):
        ts.noc(tmp_path, device=2)
    with pytest.raises(InputError, match="no epochs"):
        ts.noc(tmp_path, epoch=0)


def test_each_chip_of_one_file_can_be_shown(tmp_path):
    path = write_trace(tmp_path / "merged.json", write_of(32), write_of(64, chip=3))

    assert "chips 0 and 3, and only chip 0" in read_trace(path).warnings[0]
    assert ts.noc(path, device=3)["bytes"].tolist() == [64]


def test_a_trace_with_nothing_to_route_says_why(path):
    assert "translated" in read_trace(write_trace(path, write_of(32, core=(18, 18)))).warnings[-1]
    (warning,) = ts.open(write_trace(path)).warnings
    assert "holds no event" in warning


def test_a_device_log_is_sent_to_the_command_that_reads_it(tmp_path):
    with pytest.raises(InputError, match="tilescope zones"):
        ts.noc(write_log(tmp_path / "profile_log_device.csv"))


def test_a_trace_is_sent_to_the_command_that_reads_it(path):
    with pytest.raises(InputError, match="tilescope noc"):
        ts.zones(write_trace(path, write_of(32)))


def test_a_chip_that_comes_too_late_for_a_report_is_not_passed_over(path):
    with pytest.raises(InputError, match="Give arch when you open it"):
        ts.noc(ts.open(write_trace(path, write_of(32))), arch="blackhole")
