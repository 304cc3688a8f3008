import gzip
import json
import random
from collections import Counter, defaultdict

import pytest
from support import profiles
from support.device_logs import HEADER, kernel, mark, three_launches, write_log, zone
from support.in_process import tilescope, tilescope_json

import tilescope as ts
from tilescope.analysis.launches import launch_names
from tilescope.errors import InputError
from tilescope.inside_ops.zones import cores, timeline
from tilescope.inside_ops.zones.log import ZoneFile, read_log


@pytest.fixture
def path(tmp_path):
    return tmp_path / "profile_log_device.csv"


def test_every_real_log_gives_the_facts_of_its_index(corpus):
    folder = corpus / "evidence/data"
    files = [
        each
        for each in json.loads((folder / "index.json").read_text())["files"]
        if each["kind"] == "device log"
    ]
    assert len(files) >= 8
    for each in files:
        log, facts = read_log(folder / each["file"]), each["computed"]
        found = {
            f"{row.processor} {row.zone}": (
                row.count,
                row.total_cycles,
                row.min_cycles,
                row.max_cycles,
                row.max_core,
            )
            for row in log.zone_table().itertuples()
        }
        assert found == {
            name: (
                zone["count"],
                zone["total_cycles"],
                zone["min"],
                zone["max"],
                "{}-{}".format(*zone["max_on"][0]),
            )
            for name, zone in facts.get("zones", {}).items()
        }
        assert (log.arch, log.clock_mhz) == (facts["arch"], facts["mhz"])
        assert log.launch_table["cycles"].tolist() == facts.get("kernel_span_cycles_by_launch", [])
        assert (log.unpaired_starts, log.unpaired_ends) == (
            facts.get("unpaired_starts", 0),
            facts.get("unpaired_ends", 0),
        )
        # Each processor's firmware zone belongs to one launch.
        assert (
            not log.zones[log.zones["zone"] != "TEST-FULL"]
            .duplicated(["x", "y", "processor", "zone", "launch"])
            .any()
        )


def test_it_says_what_bounds_the_op_and_which_core_straggles(path):
    _, result = tilescope_json("zones", three_launches(path), "--json")

    assert result["conclusions"] == [
        "TRISC_1 bounds it: it runs for 8.1 µs, which is 6.1 µs longer than NCRISC.",
        "1 of 4 cores straggles: 2-2. The last ends 3 µs after the median core, which is 37% of the launch.",
        "The 3 launches take 8 µs to 8.2 µs, with a median of 8.1 µs.",
        "The figures of processors and cores are medians over the launches.",
    ]
    assert result["zones"] == ts.zones(path).to_dict("records")
    pack = next(row for row in result["zones"] if row["zone"] == "pack")
    assert (pack["processor"], pack["count"], pack["total_cycles"], pack["max_cycles"]) == (
        "TRISC_1",
        12,
        6000,
        500,
    )
    assert "2-2" in tilescope("zones", path).stdout


def test_a_narrow_terminal_breaks_no_number_or_name(path):
    name = "a_zone_with_a_name_as_long_as_people_give_them"
    write_log(path, kernel(0, 123_456_789, (1, 1), "BRISC"), zone(name, 10, 98_765_442, (1, 1), "BRISC"))

    rows = [line.split() for line in tilescope("zones", path).stdout.splitlines()]

    assert ["BRISC", name, "1", *["98,765,432"] * 4, "1-1"] in rows


def test_a_zone_has_a_duration_a_start_and_a_share_on_each_core(path):
    table = ts.zones(three_launches(path), "core", launch=1, zone="pack")
    assert table[["cycles", "start_cycles", "share_pct"]].drop_duplicates().to_numpy().tolist() == [
        [500, 1000, 6.25]
    ]
    with pytest.raises(ts.InputError, match="The log has launches 1 to 3"):
        ts.zones(path, launch=4)
    with pytest.raises(ts.InputError, match=r"no zone 'unpack'.*TRISC_1 pack"):
        ts.zones(path, "core", zone="unpack")


@pytest.mark.parametrize("seed", range(20))
def test_marks_pair_as_a_stack_would_in_any_order(path, seed):
    chance = random.Random(seed)
    marks = [
        (
            cycle,
            chance.choice("ab"),
            chance.choice(["ZONE_START", "ZONE_END"]),
            (1, chance.randint(1, 2)),
            1 + cycle // 40,
        )
        for cycle in range(120)
    ]
    stacks, expected, lone_ends = defaultdict(list), Counter(), 0
    for cycle, name, kind, core, run in marks:
        if kind == "ZONE_START":
            stacks[name, core, run].append(cycle)
        elif stacks[name, core, run]:
            expected[name, core[1], cycle - stacks[name, core, run].pop()] += 1
        else:
            lone_ends += 1
    chance.shuffle(marks)

    log = read_log(
        write_log(path, *(mark(name, kind, cycle, core, run=run) for cycle, name, kind, core, run in marks))
    )

    assert Counter(log.zones[["zone", "y", "cycles"]].itertuples(index=False, name=None)) == expected
    assert (log.unpaired_starts, log.unpaired_ends) == (sum(map(len, stacks.values())), lone_ends)


def test_a_kernel_that_never_ended_does_not_shift_later_launches(path):
    rows = [kernel(100, 200), mark("BRISC-KERNEL", "ZONE_START", 100, (2, 1))]
    log = read_log(write_log(path, *rows, kernel(1000, 1300), kernel(1000, 1500, (2, 1))))
    assert log.launch_table[["cycles", "unended_kernels"]].to_numpy().tolist() == [[100, 1], [500, 0]]
    assert "Left out: 1 start with no end. " in log.warnings[0]


def test_a_zone_is_not_made_of_marks_from_two_launches(path):
    halves = mark("own", "ZONE_START", 150), mark("own", "ZONE_END", 1100)
    log = read_log(write_log(path, kernel(100, 200), *halves, kernel(1000, 1300)))
    assert "own" not in set(log.zones["zone"])
    assert (log.unpaired_starts, log.unpaired_ends) == (1, 1)


def test_launches_on_different_cores_are_told_apart_by_time(path):
    log = read_log(write_log(path, kernel(100, 200), kernel(1000, 1300), kernel(1100, 1500, (2, 1))))
    assert log.launch_table["cycles"].tolist() == [100, 500]
    assert "wherever no kernel is running" in log.warnings[0]


def test_replays_and_chips_are_launches_of_their_own(path):
    rows = [
        kernel(start, start + length, run=1024 + chip, chip=chip, trace=f"0,{replay}")
        for chip, replay, start, length in ((0, 1, 100, 50), (0, 2, 900, 60), (1, 1, 120, 70))
    ]
    table = ts.zones(write_log(path, *rows), "launch")
    assert table[["chip", "call_count", "replay", "cycles"]].to_numpy().tolist() == [
        [0, 1024, 1, 50],
        [0, 1024, 2, 60],
        [1, 1025, 1, 70],
    ]


def test_a_sum_is_in_the_tables_and_other_rows_are_counted(path):
    counter = mark("", "TS_DATA", 160, data=2**63 + 5).replace(",\n", ',{"counter type":"FPU";"value":24}\n')
    log = read_log(write_log(path, kernel(100, 200), mark("waits", "ZONE_TOTAL", 150, data=40), counter))
    assert log.zone_table().set_index("zone")["total_cycles"].to_dict() == {
        "BRISC-FW": 130,
        "BRISC-KERNEL": 100,
        "waits": 40,
    }
    assert any("1 TS_DATA" in note for note in log.notes)


@pytest.mark.parametrize(
    "text",
    [
        "Chip clock is at 1.2 GHz\n"
        "PCIe slot, core_x, core_y, RISC processor type, timer_id, time[cycles since reset]\n"
        + "".join(
            f"0, 0, 0, BRISC, {timer}, {cycle}\n"
            for timer, cycle in ((1, 10), (2, 30), (5, 40), (3, 630), (4, 700))
        ),
        "ARCH: grayskull, CHIP_FREQ[MHz]: 1200\nPCIe slot, core_x, core_y, RISC processor type, timer_id, "
        "time[cycles since reset], stat value, Run ID, zone name, zone phase, source line, source file\n"
        "0,1,1,BRISC,7    ,30 ,0,0,BRISC-KERNEL ,begin,40 ,a.cc\n"
        "0,1,1,BRISC,65543,630,0,0,BRISC-KERNEL ,end  ,40 ,a.cc\n",
    ],
    ids=["oldest", "2024"],
)
def test_older_generations(path, text):
    path.write_text(text)
    assert ts.zones(path, "launch")["duration_us"].tolist() == [0.5]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", ";").encode("utf-16"),
        lambda text: (text + "\n\n0,1,1,BRI").encode(),
    ],
    ids=["gzip", "windows", "spreadsheet", "cut"],
)
def test_a_log_reads_the_same_however_it_was_saved(path, save):
    expected = ts.zones(three_launches(path), "launch")
    path.write_bytes(save(path.read_text()))
    assert ts.zones(path, "launch").equals(expected)


def test_rounded_times_are_refused_and_an_empty_log_is_explained(path):
    path.write_text(HEADER + "0,1,1,BRISC,7,1.53102E+13,0,0,,,BRISC-FW,ZONE_START,77,a.cc,\n")
    with pytest.raises(ts.InputError, match="lost the last digits"):
        ts.open(path)
    result = tilescope("zones", write_log(path))
    assert "nothing was recorded" in result.stderr
    assert tilescope_json("zones", path, "--json")[1]["zones"] == []


def test_an_op_of_the_same_run_finds_its_launch(path):
    three_launches(path, runs=(1024, 2048, 3072))
    times = {1024: 8000, 2048: 8100, 3072: 9999}
    ops = [profiles.op("Matmul", ns, GLOBAL_CALL_COUNT=run) for run, ns in times.items()]
    profiles.write_capture(path.with_name("ops_perf_results.csv"), ops)
    report = ts.open(path.parent)
    assert launch_names(report, report.part(ZoneFile).read()) == {1: "Matmul_1", 2: "Matmul_2"}


def test_two_captures_are_compared_zone_by_zone(tmp_path):
    before, after = three_launches(tmp_path / "a.csv"), three_launches(tmp_path / "b.csv", late=0)
    _, result = tilescope_json("diff", before, after, "--json")
    math = next(row for row in result["zones"] if row["zone"] == "TRISC-KERNEL")
    assert (math["max_cycles_before"], math["max_cycles_after"]) == (8200, 5200)
    assert {row["figure"]: row["change"] for row in result["figures"]}["launch_time_us"] == pytest.approx(-3)
    assert "TRISC-KERNEL" in tilescope("diff", before, after).stdout


def test_the_timeline_holds_only_what_is_in_view(path, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_BARS", 50)
    log = read_log(
        write_log(path, kernel(0, 10_000), *(zone("step", 10 * n, 10 * n + 5) for n in range(1000)))
    )
    lanes = timeline.lanes(log, cores.chosen(log.zones, "step"), ["processor", "zone"], log.zones)
    whole, part = lanes.within(*lanes.extent), lanes.within(100, 196)
    assert len(whole) <= 50 and (whole["count"].sum(), whole["cycles"].sum()) == (1000, 5000)
    assert part["left"].tolist() == list(range(100, 200, 10))


def test_a_comma_in_a_zones_name_is_warned_of(path):
    log = read_log(write_log(path, kernel(100, 200), zone("load a, b", 110, 120)))

    assert "A comma in a zone's name" in log.warnings[0]


def test_the_launches_of_several_chips_are_not_summed_up_as_one_chips(path):
    log = read_log(write_log(path, kernel(100, 200), kernel(100, 900, chip=1)))

    assert cores.conclusions(log, log.zones)[0].startswith("These launches are on 2 chips.")


def test_a_zone_that_would_be_ignored_is_refused(path):
    with pytest.raises(InputError, match="only for the list by core"):
        ts.zones(three_launches(path), zone="pack")
