import pytest
from support.watcher_logs import EXAMPLE, IDLE, chip, dispatcher, dump, log, record

from tilescope import watcher
from tilescope.watcher import Thresholds

AT_SEMAPHORE, STALLED = "NTW,NSW,K,MWDD,K", "CWFW,CRBW,UPMW,MWDD,K"


def judge(text, *arguments, **options):
    return watcher.diagnose(watcher.parse(text), *arguments, **options)


def named(group):
    return [(each.core.device, each.core.logical, each.processor, each.waypoint) for each in group]


def test_the_recorded_hang_names_exactly_its_six_cores():
    finding = judge(EXAMPLE)

    assert (finding.verdict, finding.since_s, finding.unchanged_s) == ("probably-hung", 4.483, 9.039)
    assert named(finding.suspects) == [
        *((0, (x, 1), "ncrisc", "CRBW") for x in range(2)),
        *((0, (x, 0), "ncrisc", "NSW") for x in range(4)),
    ]
    assert judge(EXAMPLE, Thresholds(hung_seconds=9)).verdict == "hung"
    assert judge(EXAMPLE, Thresholds(probable_dumps=11)).verdict == "waiting"


@pytest.mark.parametrize(
    ("dumps", "every_s", "verdict"),
    [(1, 5, "waiting"), (2, 60, "probably-hung"), (3, 4, "probably-hung"), (3, 5, "hung")],
)
def test_equal_dumps_make_a_hang(dumps, every_s, verdict):
    assert judge(log(*[chip({(0, 0): STALLED})] * dumps, every_s=every_s)).verdict == verdict


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (chip({(0, 0): AT_SEMAPHORE}, op=5), chip({(0, 0): AT_SEMAPHORE}, op=6)),
        (chip({(0, 0): AT_SEMAPHORE, (1, 0): STALLED}), chip({(0, 0): AT_SEMAPHORE, (1, 0): AT_SEMAPHORE})),
        (chip({(0, 0): AT_SEMAPHORE, (1, 0): STALLED}), chip({(0, 0): AT_SEMAPHORE})),
        [chip({(0, 0): record(0, 0, STALLED) + f"\tdebug_ring_buffer=\n\t[0x{n:08x}]\n"}) for n in (1, 2)],
    ],
    ids=["op id", "another core of the op", "another core finished", "ring buffer"],
)
def test_any_change_in_the_op_is_life(before, after):
    finding = judge(log(before, before, before, after))

    assert (finding.verdict, finding.suspects) == ("running", [])


def test_an_op_that_others_overtake_is_still_hung():
    bodies = [chip({(0, 0): record(0, 0, AT_SEMAPHORE, op=5), (1, 0): STALLED}, op=op) for op in (6, 7, 8)]

    finding = judge(log(*bodies))

    assert (finding.verdict, named(finding.suspects)) == ("hung", [(0, (0, 0), "ncrisc", "NSW")])
    assert named(finding.victims) == [(0, (1, 0), "trisc0", "UPMW")]


def test_a_chip_that_stands_still_beside_a_moving_one_is_reported():
    moving = [chip({(0, 0): code}, generation=4) for code in (STALLED, AT_SEMAPHORE, STALLED)]

    finding = judge(log(*(body + chip({(2, 2): STALLED}, device=1, generation=4) for body in moving)))

    assert (finding.verdict, named(finding.suspects)) == ("probably-hung", [(1, (2, 2), "trisc0", "UPMW")])


def test_a_cut_dump_never_adds_to_a_hang():
    busy = chip({(0, 0): AT_SEMAPHORE, (7, 7): STALLED})
    text = log(chip(), busy, busy)

    assert judge(text).verdict == "probably-hung"
    for end in range(text.index("Dump #3 at"), text.rindex("k_ids:") + 8, 97):
        assert not judge(text[:end]).failed, end


def test_a_log_that_stops_inside_a_dump_asks_for_the_console():
    text = log(chip(), chip()) + "Dump #3 at 15.000s\n" + record(0, 0) + record(1, 0)

    finding = judge(text)

    assert finding.verdict == "unknown"
    assert "just before core (2,0)" in finding.headline
    assert "console output" in finding.next_steps[0]
    assert judge(text, live=True).verdict == "idle"


def test_a_detach_is_a_clean_end_unless_it_cuts_a_line():
    text = log(*[chip({(0, 0): STALLED})] * 3)
    cut = "Dump #4 at 20.000s\n" + record(0, 0, STALLED).partition("rmsg")[0]

    assert judge(text + "At 21.000s detach device 0\n").verdict == "finished"
    assert [(f.kind, f.core.logical) for f in judge(text + cut + "At 21.000s detach device 0\n").faults] == [
        ("unreported", (0, 0))
    ]


def test_the_same_line_pasted_again_is_no_evidence():
    assert judge(record(0, 0, AT_SEMAPHORE) * 5).verdict == "waiting"


@pytest.mark.parametrize(
    ("waypoints", "processor", "words"),
    [
        ("CWFW,W,W,W,W", "brisc", "too few pages were produced"),
        ("CWFW,W,UPAD,MWDD,K", "brisc", "wants more input"),
        ("NTW,CRBW,W,W,W", "ncrisc", "more pages were pushed than popped"),
        ("CWFW,CRBW,K,MWDD,K", "trisc0", "compute is the block"),
        ("CRBW,CRBW,UPMD,MWDD,K", "trisc0", "Both inputs are full"),
        ("CWFW,NSW,K,MWDD,K", "ncrisc", "exact value"),
        ("CWFW,CRBW,UABW,MWDW,K", "trisc1", "destination registers"),
        ("NWBW,NSW,K,MWDD,K", "brisc", "num_dests"),
        ("CWFW,NARW,K,MWDD,K", "ncrisc", "an earlier op may have jammed the NoC"),
        ("K,CRBW,W,W,W", "brisc", "sets no waypoint"),
        ("FWSW,CRBW,W,W,W", "ncrisc", "BRISC is at `FWSW`"),
        ("PASW,W,W,W,W", "brisc", "Press Enter"),
    ],
)
def test_patterns_within_a_core(waypoints, processor, words):
    finding = judge(log(chip({(3, 2): waypoints})))

    assert finding.suspects[0].processor == processor
    assert words in finding.to_markdown()


def test_the_odd_core_is_the_suspect_and_the_crowd_and_dispatch_its_victims():
    busy = {(x, y): AT_SEMAPHORE for x in range(4) for y in range(3)} | {(2, 1): "NTW,CRBW,K,MWDD,K"}
    busy |= {(0, 7): dispatcher(0, 7, "PSW", 8), (1, 7): dispatcher(1, 7, "PWW", 9)}

    finding = judge(log(chip(busy)))

    assert named(finding.suspects) == [(0, (2, 1), "ncrisc", "CRBW")]
    assert finding.table()["role"].value_counts().to_dict() == {"victim": 13, "suspect": 1}


@pytest.mark.parametrize(("waypoint", "verdict"), [("UAPW", "idle"), ("QRBW", "idle"), ("PWW", "hung")])
def test_what_dispatch_says_when_no_worker_runs(waypoint, verdict):
    body = chip({(0, 7): dispatcher(0, 7, "HQW", 8), (1, 7): dispatcher(1, 7, waypoint, 9)})

    finding = judge(log(body, body, body))

    assert finding.verdict == verdict
    assert named(finding.suspects) == ([(0, (1, 7), "ncrisc", "PWW")] if verdict == "hung" else [])


def test_classes_without_a_kernel_table():
    lines = record(0, 0, STALLED) + record(1, 0, "R,R,R,R,R", rmsg="D0D|BNT", op=6) + record(2, 0, IDLE)
    lines += record(3, 0, rmsg="H0D|bnt", ids=(0, 0, 0)) + record(4, 0, "K,W,W,W,W", rmsg="H0G|Bnt")
    slow_dispatch = lines.replace("rmsg:D", "rmsg:H")

    assert watcher.parse(lines).table()["status"].tolist() == [
        "active",
        "preloaded",
        "finished",
        "unused",
        "infrastructure",
    ]
    assert watcher.parse(slow_dispatch).table()["status"].iloc[-1] == "active"


def test_waypoints_mean_what_they_meant_in_that_generation():
    tile, barrier = "noc_async_write_tile", "noc_async_write_barrier_with_trid"

    found = {
        g: (tile in watcher.explain("NWTW", g), barrier in watcher.explain("NWTW", g)) for g in (4, 5, 8)
    }

    assert found == {4: (True, False), 5: (True, True), 8: (False, True)}
    assert "after `cb_wait_front`" in watcher.explain("CWFD")
    assert "custom" in watcher.explain("MYW")


def test_a_signature_ignores_where_and_when():
    one, other = (judge(log(*[chip({at: STALLED}, op=n)] * n)) for at, n in (((0, 0), 2), ((5, 5), 9)))

    assert one.signature == other.signature == "UPMW on trisc0 in compute.cpp"


def test_op_names_and_html_kernel_names_stay_text():
    text = log(chip({(0, 0): STALLED}, kernels={3: "<b>`x`</b>"}))

    markdown = judge(text, op_names={5: "Matmul_12"}).to_markdown()

    assert "op 5 (`Matmul_12`)" in markdown
    assert "in `<b>'x'</b>`" in markdown


CORE = "Device 1 worker core(x= 2,y= 1) virtual(x=20,y=19): "
ON = "On core (x=3,y=2): "


@pytest.mark.parametrize(
    ("message", "kind", "noc", "processor", "details"),
    [
        (
            f"{ON}noc1:ncrisc{{(01,01)-(04,04) 0x00001000, 64}}",
            "noc",
            (3, 2),
            "ncrisc",
            {"noc": 1, "target_end": (4, 4), "length": 64},
        ),
        (
            f"{ON}brisc using noc0 tried to accesss core (03,04) L1[addr=0x00001000,len=0]",
            "noc",
            (3, 2),
            "brisc",
            {"target": (3, 4), "length": 0},
        ),
        (
            "Core (x=3,y=2):    NWTW,W,W,W,W noc0:brisc{(03,04) 0x00001000, 64}",
            "noc",
            (3, 2),
            "brisc",
            {"address": "0x00001000"},
        ),
        (
            f"{CORE}brisc using noc0 tried to access DRAM core w/ physical coords (x=0,y=1) "
            "DRAM[addr=0x00001000,len=64], misaligned with local L1[addr=0x00020004]",
            "noc",
            (20, 19),
            "brisc",
            {"reason": "misaligned", "local_address": "0x00020004"},
        ),
        (
            f"{CORE}BRISC using noc1 tried to multicast write 64 bytes from local L1[0x020000] to "
            "Tensix core "
            "range w/ virtual coords 18-18-21-21 L1[addr=0x00001000] (multicast invalid range).",
            "noc",
            (20, 19),
            "brisc",
            {"target": (18, 18), "target_end": (21, 21), "reason": "multicast invalid range"},
        ),
        (
            f"{CORE}brisc core overflowed L1 with access to 0x180000 of length 4 (read or write "
            "past the end).",
            "l1_overflow",
            (20, 19),
            "brisc",
            {"address": "0x180000"},
        ),
        (
            f"{CORE}BRISC used invalid NoC transaction id 17 (exceeds max 15).",
            "transaction_id",
            (20, 19),
            "brisc",
            {"transaction_id": 17},
        ),
        (
            f"{CORE} trisc1 tripped an assert on line 12. Current kernel: k.cpp. Note that",
            "assert",
            (20, 19),
            "trisc1",
            {"line": 12},
        ),
        (
            "Watcher detected an assert: core (x=3,y=2), riscv brisc, line 12. Current kernel: k.cpp.",
            "assert",
            (3, 2),
            "brisc",
            {"line": 12},
        ),
        (
            f"{CORE}BRISC detected an inter-kernel data race due to x (missing NOC reads flushed barrier).",
            "missing_barrier",
            (20, 19),
            "brisc",
            {"barrier": "reads flushed"},
        ),
        (
            f"{CORE}NCRISC accessed common runtime arg index out of bounds.",
            "runtime_args",
            (20, 19),
            "ncrisc",
            {"arguments": "common"},
        ),
        (
            f"{CORE}BRISC detected invalid NOC command buffer state before starting the next kernel (x).",
            "command_buffer",
            (20, 19),
            "brisc",
            {},
        ),
        (
            f"{CORE}DM3 hardware fault occurred at PC 0x1a4. Cause: illegal instruction",
            "hardware",
            (20, 19),
            "dm3",
            {"pc": "0x1a4"},
        ),
        ("Watcher found corruption at L1[0] on core 20-19: read 1", "corruption", (20, 19), None, {}),
        (
            "Watcher data corruption, unexpected run state on core(x=3,y=2): 7 (expected 64)",
            "corruption",
            (3, 2),
            None,
            {},
        ),
        ("Core (x=3,y=2): L1[0]=bad value 0x00000001 GW,W,W,W,W rmb:D", "corruption", (3, 2), None, {}),
        (
            "Watcher detected that active eth link on virtual core (x=25,y=17) (noc0 core: "
            "(x=9,y=6)) went down",
            "link_down",
            (9, 6),
            None,
            {},
        ),
        ("Host watcher: bad write L1 address (x=1,y=1)", "host_address", None, None, {}),
        (
            "Watcher detected stack overflow on Device 0 Core 20-19: trisc1! Kernel k.cpp uses (at "
            "least) all of the stack.",
            "stack_overflow",
            (20, 19),
            "trisc1",
            {},
        ),
        ("TIMEOUT: device timeout, potential hang detected", "timeout", None, None, {}),
        (
            "Watcher stopped the device due to tripped assert, see watcher log for more details",
            "assert",
            None,
            None,
            {},
        ),
        (record(2, 1, "NTW,!CMD,W,W,W"), "dispatch", (20, 19), "ncrisc", {}),
    ],
)
def test_every_kind_of_fault(message, kind, noc, processor, details):
    finding = judge(f"   Always | WARNING  | {message}\n")

    [fault] = finding.faults

    assert finding.verdict == ("probably-hung" if kind == "timeout" else "fault")
    assert (fault.kind, fault.core.noc, fault.processor) == (kind, noc, processor)
    assert {name: fault.details[name] for name in details} == details
    assert finding.next_steps


def test_a_fault_outranks_the_dumps_and_borrows_from_them():
    console = (
        "Watcher detected stack overflow on Device 0 Core (x=6,y=1): brisc! Kernel w.cpp uses 8/8 of "
        "the stack.\n"
    )

    finding = judge(log(*[chip({(0, 0): STALLED}, generation=4)] * 3) + console * 3)

    assert (finding.verdict, [fault.core.logical for fault in finding.faults]) == ("fault", [(4, 0)])
    assert named(finding.suspects) == [(0, (0, 0), "trisc0", "UPMW")]


def test_warnings_and_time_outs_leave_the_verdict_to_the_dumps():
    near = (
        "Watcher detected stack had fewer than 64 bytes free on Device 0 Core 18-18: brisc! Kernel "
        "w.cpp uses x\n"
    )

    assert judge(log(chip()) + near).verdict == "idle"
    assert judge(dump(1, chip({(0, 0): STALLED})) + "TIMEOUT: device timeout\n").verdict == "probably-hung"


def test_closing_the_device_after_a_time_out_does_not_clear_the_suspect():
    finding = judge(log(chip({(3, 0): STALLED})) + "At 9s detach device 0\nTIMEOUT: device timeout\n")

    assert (finding.verdict, finding.suspects[0].core.logical) == ("probably-hung", (3, 0))


@pytest.mark.parametrize("state", ["rmb:R", "rmsg:DU(7)|BNT smsg:DDDD"])
def test_the_waypoint_decides_where_the_state_letter_is_not_known(state):
    assert judge(f"Core (x=1,y=1): CWFW,W,W,W,W {state}\n").verdict == "waiting"


def test_op_ids_under_the_profiler_hold_the_chip_as_well():
    body = chip({(0, 0): "NSMW,W,W,W,W"}, op=7 * 1024) + chip({(2, 0): STALLED}, device=1, op=7 * 1024 + 1)

    finding = watcher.diagnose(watcher.parse(log(body, body)), op_names={7: "Matmul_7"})

    assert [(s.core.device, s.core.logical) for s in finding.suspects] == [(1, (2, 0))]
    assert "Matmul_7" in finding.headline


def test_a_reset_is_advised_only_after_what_needs_the_hung_chip():
    *_, triage, reset = judge(chip({(0, 0): "NAWW,W,W,W,W"})).next_steps

    assert "tt-triage" in triage
    assert reset.startswith("Reset the board")
