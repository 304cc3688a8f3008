import json
import random

import pytest
from support.triage import BOXES, core, multicast_hang, op, printed, stack, write_database
from support.watcher_logs import chip, log

import tilescope as ts
from tilescope import watcher
from tilescope.errors import InputError
from tilescope.watcher.diagnose.picture import Picture

SENDER = {
    "device": 0,
    "core_type": "worker",
    "logical": [2, 1],
    "noc": [3, 3],
    "processor": "ncrisc",
    "waypoint": None,
    "kernel": "./ops/in0_sender.cpp",
    "op_id": 5,
    "kernel_line": "in0_sender.cpp:267",
    "waits_in": "noc_semaphore_wait_min",
    "at": "in0_sender.cpp:267",
}
HANG = printed(multicast_hang())
SKIPPED = "  pass\n    Device 0: Skipping: noc_read(): incompatible function arguments."


def judge(text):
    return watcher.diagnose(watcher.parse(text))


def judge_rows(*rows, ops=(), **scripts):
    sections = {"dump_callstacks": list(rows), "dump_running_operations": list(ops), **scripts}
    return judge(printed({script: rows for script, rows in sections.items() if rows}))


def suspects(finding):
    return [(each.core.logical, each.processor) for each in finding.suspects]


@pytest.mark.parametrize("form", ["csv", *BOXES])
@pytest.mark.parametrize(
    "margin",
    [
        "",
        "2026-03-01T10:00:{n:02}.1234567Z ",
        "[1,0]<stdout>: ",
        "> ",
        "{n:6}\t",
        "(Core pid=28) INFO [a.py:{n}] ",
    ],
)
def test_every_form_gives_the_same_suspect_behind_any_margin_and_among_other_text(form, margin):
    lines = printed(multicast_hang(), form).splitlines()
    lines.insert(9, "2026-03-01 10:00:00.000 | info     |  Metal | still waiting (a.cpp:1)")
    text = "".join(f"{margin.format(n=n % 60)}{line}\n" for n, line in enumerate(lines))

    found = judge(f"It hangs, see below.\n```\n{text}```\nAny idea, please?\n").to_json()

    assert (found["verdict"], found["suspects"], len(found["victims"])) == ("hung", [SENDER], 19)
    assert found["running_ops"][0]["tensors"] == ["1×64×32 BFLOAT16 L1"]
    assert found["warnings"] == []


def test_the_database_form_opens_and_is_left_as_it_was(tmp_path):
    path = write_database(tmp_path / "out.db", multicast_hang())
    before = path.read_bytes()

    report = ts.open(path)

    assert report.part(watcher.Finding).to_json()["suspects"] == [SENDER]
    assert report.problems[["kind", "op"]].to_numpy().tolist() == [["hang", "MatmulDeviceOperation"]]
    assert (path.read_bytes(), [each.name for each in tmp_path.iterdir()]) == (before, ["out.db"])


@pytest.mark.parametrize("width", [110, 140])
def test_a_narrow_terminal_wraps_cells_and_headers(width):
    found = judge(printed(multicast_hang(), "heavy", width))

    assert suspects(found) == [((2, 1), "ncrisc")]


@pytest.mark.parametrize("form", ["csv", "heavy", "ascii"])
def test_rows_pasted_without_heading_or_header_are_known_by_their_cells(form):
    lines = printed({"dump_callstacks": multicast_hang()["dump_callstacks"]}, form).splitlines()

    found = judge("\n".join(lines[3 if form == "csv" else 5 :]))

    assert found.to_json()["suspects"] == [SENDER | {"op_id": None}]


def test_the_columns_of_2025_and_a_stack_with_no_row():
    frames = stack(0, 0, "ncrisc", "reader", "noc_async_read_barrier", 12)["Kernel Callstack"]
    row = {"Loc": "4,3", "Proc": "NCRISC", "Kernel ID:Name": "164:reader", "Kernel Callstack": frames}

    old, bare = judge(printed({"x": [row]}, "rounded")), judge(frames)

    assert suspects(old) == [((4, 3), "ncrisc")]
    assert (bare.verdict, bare.suspects[0].stack.kernel_line) == ("probably-hung", "reader.cpp:12")


def test_a_core_that_waits_for_the_noc_explains_all_that_wait_for_semaphores():
    rows = multicast_hang()["dump_callstacks"] + core(5, 5, "reader", "noc_async_read_barrier", 9)

    assert suspects(judge_rows(*rows)) == [((5, 5), "ncrisc")]


def test_compute_that_waits_for_data_from_a_finished_reader_is_the_suspect():
    assert suspects(judge_rows(*core(1, 1, "reader", None, 0))) == [((1, 1), "trisc0")]


def test_one_spin_loop_is_one_group_whatever_its_innermost_frame():
    rows = [*core(0, 0, "reader", "noc_semaphore_wait", 8), *core(1, 0, "reader", "noc_semaphore_wait", 8)]
    rows[-1]["Kernel Callstack"] = (
        "\n#0 0x1 in reg_read () at ./hw/inc/a.h 1:1" + rows[-1]["Kernel Callstack"]
    )

    assert judge_rows(*rows).paragraphs[0].where == "(0,0) and (1,0) on chip 0"


def test_chips_that_are_ahead_wait_for_the_oldest_op():
    ahead = core(0, 0, "reader", "noc_async_read_barrier", 9, device=0)
    behind = core(0, 0, "reader", "noc_semaphore_wait", 9, device=1)

    found = judge_rows(*ahead, *behind, ops=[op(9, 1, devices="0"), op(8, 1, devices="1")])

    assert [(each.core.device, each.op_id) for each in found.suspects] == [(1, 8)]


def test_a_wait_that_leads_out_of_an_excerpt_names_no_suspect():
    found = judge_rows(stack(0, 0, "ncrisc", "reader", "cb_reserve_back", 7), ops=[op(5, 64)])

    assert (found.verdict, found.suspects) == ("hung", [])
    assert "too few" in found.headline


def test_aggregated_rows_are_spread_over_the_cores_that_they_name():
    frames = stack(0, 0, "ncrisc", "reader", "noc_semaphore_wait", 12)["Kernel Callstack"]
    row = {"Kernel Name": "reader", "Op Id": "5", "Kernel Callstack": frames, "# of Cores": "12"}
    row |= {"RISC Name": "ncrisc", "Devices": "0", "Locations": "0:1-2 (0,0), 0:2-2 (1,0), ..."}

    found = judge_rows(dump_aggregated_callstacks=[row])

    assert suspects(found) == [((0, 0), "ncrisc"), ((1, 0), "ncrisc")]
    assert "10 more processors" in found.warnings[0]


@pytest.mark.parametrize("form", ["csv", "ascii"])
def test_an_assert_comes_before_the_hang_that_it_looks_like(form):
    row = stack(0, 1, "trisc1", "compute", "llk_math_matmul", 35)
    halted = {name: row[name] for name in ("Dev", "Loc", "RiscV", "Kernel Name")}
    halted["Assert line with callstack"] = f"\nASSERT(n < 2 || wide);\n{row['Kernel Callstack']}"
    halted["Arguments and Locals"] = "\nLocals:\n- n = 3"

    found = judge(printed(multicast_hang() | {"dump_lightweight_asserts": [halted]}, form))

    assert (found.verdict, suspects(found)) == ("fault", [((0, 1), "trisc1")])
    assert (found.faults[0].kind, found.faults[0].message) == ("assert", "ASSERT(n < 2 || wide);")


@pytest.mark.parametrize(
    ("script", "message", "verdict", "kinds"),
    [
        (
            "check_binary_integrity",
            "brisc: Data mismatch in section .text at address 0x10",
            "fault",
            ["corruption"],
        ),
        ("check_eth_status", "Eth link is down", "fault", ["link_down"]),
        ("check_noc_status", "brisc: Mismatched state: \n    NIU_MST 4 5", "hung", []),
        ("check_binary_integrity", "brisc: Kernel ELF file a.elf does not exist.", "hung", []),
    ],
)
def test_only_some_failed_checks_are_faults(script, message, verdict, kinds):
    found = judge(printed({script: f"  fail\n    Device 0: tensix [4-4 (3,2)]: {message}"}) + HANG)

    assert (found.verdict, [fault.kind for fault in found.faults]) == (verdict, kinds)
    assert suspects(found) == [((2, 1), "ncrisc")]


@pytest.mark.parametrize(("place", "verdict"), [("3-3 (2,1)", "fault"), ("7-7 (6,5)", "hung")])
def test_a_kernels_changed_code_is_a_fault_only_while_it_runs(place, verdict):
    said = f"    Device 0: functional_workers [{place}]: brisc: Data mismatch in section of a/kernels/b"

    assert judge(printed({"check_binary_integrity": f"  fail\n{said}"}) + HANG).verdict == verdict


def test_the_summarys_pass_does_not_mean_that_no_op_runs():
    assert judge("dump_callstacks.py: pass\ndump_running_operations.py: pass").verdict == "unknown"


def test_a_pass_that_read_nothing_is_no_evidence(tmp_path):
    skipped = [("dump_running_operations.py", "warning", 0, None, None, "Skipping: no driver")]
    database = watcher.read(write_database(tmp_path / "a.sqlite", {}, skipped))

    assert judge_rows(dump_running_operations="  pass").verdict == "idle"
    for found in (judge_rows(dump_running_operations=SKIPPED), watcher.diagnose(database)):
        assert found.verdict == "unknown"
        assert "is no evidence" in found.warnings[1]


def test_the_summary_form_gives_its_failures():
    found = judge(
        "check_arc.py: pass\ndump_callstacks.py: FAIL - Cannot run script due to failed dependencies."
    )

    assert (found.verdict, "could not read" in found.headline) == ("unknown", True)


def test_a_watcher_log_console_and_triage_of_one_hang_make_one_finding(tmp_path):
    busy = chip({(x, 1): "CWFW,NSMW,UPAW,MWDD,K" for x in range(4)})
    (tmp_path / "watcher.log").write_text(log(busy, busy, busy))
    (tmp_path / "console.txt").write_text("0:2-1:NC: block 3\n0:2-1:NC: block 4\nTIMEOUT: device timeout\n")
    (tmp_path / "triage.csv").write_text(HANG)

    found = ts.open(tmp_path).part(watcher.Finding)
    picture = Picture(found)

    assert found.to_json()["suspects"] == [SENDER | {"waypoint": "NSMW"}]
    assert (found.verdict, found.unchanged_s, found.confidence[:4]) == ("hung", 10, "High")
    assert "last printed `block 4`" in found.notes[-1]
    assert len(picture.chips[0]) == 64
    states = picture.states(picture.opening_dump)
    assert [core.logical for core, state in states.items() if state == "suspect"] == [(2, 1)]
    assert len(picture.readings(picture.opening_dump)[picture.focus].stacks) == 5


def test_a_watcher_log_of_another_op_is_not_taken_as_support():
    busy = chip({(0, 0): "CWFW,NSMW,UPAW,MWDD,K"}, op=77)

    found = judge(log(busy, busy, busy) + HANG)

    assert found.unchanged_s is None
    assert "may not be of one run" in found.warnings[0]


def test_two_captures_are_compared():
    moved = HANG.replace("267:45", "300:45")

    assert "nothing has moved" in judge(HANG + HANG).confidence
    assert judge(HANG + moved).verdict == "probably-hung"


@pytest.mark.parametrize("form", ["csv", "heavy", "ascii"])
def test_text_cut_anywhere_never_crashes_and_a_growing_file_ends_as_the_whole(form, tmp_path):
    text, chance = printed(multicast_hang(), form), random.Random(1)
    path = tmp_path / "out.log"
    follower = watcher.Follower(path)
    for end in sorted(chance.sample(range(len(text)), 25)):
        path.write_text(text[:end])
        follower.poll()
        try:
            found = judge(text[chance.randrange(end + 1) : end])
        except InputError:
            continue
        json.dumps(found.to_json())
        Picture(found).states(0)
    path.write_text(text)
    follower.poll()

    assert watcher.diagnose(follower.log).to_json()["suspects"] == [SENDER]


@pytest.mark.parametrize(
    "text",
    [
        "check_types.py:\n  pass\n",
        "┏━━━┳━━━┳━━━┓\n┃ a ┃ b ┃ c ┃\n┡━━━╇━━━╇━━━┩\n",
        "run dump_callstacks.py: it helps",
    ],
)
def test_other_programs_output_is_not_taken_for_triage(text):
    with pytest.raises(InputError, match="no watcher output"):
        watcher.parse(text)


def test_real_output_gives_the_facts_of_its_index(corpus):
    folder = corpus / "evidence/data"
    entries = [e for e in json.loads((folder / "index.json").read_text())["files"] if "triage" in e["kind"]]
    verdicts = {"idle": "idle", "verb": "idle", "tool": "unknown", "sing": "unknown"}
    assert len(entries) == 11
    for entry in entries:
        found, facts = ts.open(folder / entry["file"]).part(watcher.Finding), entry["computed"]
        name, stacks = entry["file"].removeprefix("triage/"), found.capture.stacks
        assert found.verdict == verdicts.get(name[:4], "hung"), name
        assert len(stacks) == facts.get("callstack_rows", 25 if "same_rows_as" in facts else 0), name
        for group in facts.get("groups_by_kernel_main_line", ()):
            alike = [s for s in stacks if (s.processor, s.kernel) == (group["risc"], group["kernel"])]
            assert ["{}-{} ({},{})".format(*s.core.noc, *s.core.logical) for s in alike] == group["cores"]
            assert group["at"] is None or {s.kernel_line for s in alike} == {group["at"]}
        if "running_ops" in facts:
            ops = [(o.id, o.name, o.previous_id, len(o.devices), o.core_count) for o in found.capture.ops]
            assert ops == [tuple(each.values()) for each in facts["running_ops"]]
        if "frames" in facts:
            assert sum(len(s.frames) for s in stacks) == facts["frames"]
        named = [(s.core.noc, s.processor, s.stack.call, s.op_id) for s in found.suspects]
        is_solved = "same_rows_as" in facts or name == "hang_semaphore.csv.txt"
        assert named == ([((3, 2), "ncrisc", "noc_semaphore_wait_min", 1375)] if is_solved else []), name
        if is_solved and "narrow" not in name:
            assert found.suspects[0].stack.waits_at == "worker_sync_utils.hpp:253"


def test_nothing_is_lost_in_the_stretches_of_a_long_log_that_are_skimmed():
    ordinary = "2026-03-01 10:00:00.000 | info | Metal | Watcher checking device 0 (a.cpp:1)\n" * 11_000
    parts = [
        "0:2-1:NC: a\n",
        HANG,
        "TIMEOUT: device timeout\n",
        "brisc tripped an assert on line 4\n",
        "k_ids:zz\n",
    ]

    parsed = watcher.parse("".join(ordinary + part for part in parts) + ordinary)
    found = watcher.diagnose(parsed)

    assert (parsed.prints.count, len(found.capture.stacks)) == (1, 20)
    assert [fault.kind for fault in found.faults] == ["timeout", "assert"]
    assert parsed.unread[0].line == 5 * 11_000 + "".join(parts).count("\n")


def test_remarks_beside_rows_and_a_spreadsheets_changes_do_no_harm():
    remarked = printed(multicast_hang(), "heavy").replace("│\n", "│ <-- here\n")
    rows = multicast_hang()["dump_callstacks"]
    edited = [dict(reversed((row | {"Dev": "0.0"}).items())) for row in rows]

    assert judge(remarked).to_json()["suspects"] == [SENDER]
    assert judge_rows(*edited, ops=[op(5, 4)]).to_json()["suspects"] == [SENDER]
    assert "1 line of tt-triage's tables" in judge_rows(rows[0] | {"Dev": "#REF!"}, *rows[1:]).warnings[0]
