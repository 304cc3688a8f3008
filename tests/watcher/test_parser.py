import dataclasses
import gzip
import io
import json
import re
import textwrap
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.watcher_logs import EXAMPLE, chip, dump, log, record

from tilescope import watcher
from tilescope.errors import InputError
from tilescope.watcher.diagnose.classify import generation_of
from tilescope.watcher.diagnose.picture import Picture
from tilescope.watcher.parse import blocks
from tilescope.watcher.parse.blocks import BlockFinder
from tilescope.watcher.parse.parser import Parser
from tilescope.watcher.repair.paste import PasteRepair

STUCK = "CWFW,W,UPAW,MWDD,K"
FAULT = (
    "Device 0 worker core(x= 2,y= 1) virtual(x=20,y=19): NCRISC using noc1 tried to unicast read "
    "4096 bytes to "
    "local L1[0x019dc0] from DRAM core w/ virtual coords 0-11 DRAM[addr=0x01c7b680] (NOC target "
    "address overflow)."
)


def contents(parsed):
    return [
        (
            d.number,
            d.completed,
            [(parsed.cores[c], parsed.states[s]) for c, s in zip(d.cores, d.states, strict=True)],
        )
        for run in parsed.runs
        for d in run.dumps
    ]


@pytest.mark.parametrize("generation", range(9))
def test_every_generation_gives_the_same_reading(generation):
    parsed = watcher.parse(log(*[chip({(4, 5): STUCK}, generation=generation)] * 3))

    finding = watcher.diagnose(parsed).to_json()

    assert generation_of(parsed, parsed.runs[0]) == generation
    assert (finding["verdict"], finding["dumps"], finding["records"], finding["warnings"]) == (
        "hung",
        3,
        192,
        [],
    )
    [suspect] = finding["suspects"]
    assert suspect["logical"] == ([4, 5] if generation >= 3 else None)
    assert suspect["noc"] == ([22, 23] if generation >= 5 else [6, 7])
    assert (suspect["processor"], suspect["waypoint"]) == ("trisc0", "UPAW")
    assert suspect["kernel"] == ("ops/compute.cpp" if generation else None)


ETH = "Device 0 {} core(x= 0,y= 3) virtual(x=19,y=16):   {}"
QUASAR = "Device 0 worker core(x= 0,y= 0) virtual(x= 2,y= 2): " + ",".join(["NTW", "CWFW", *"W" * 22])


@pytest.mark.parametrize(
    ("line", "kind", "status", "fields"),
    [
        ("Core (x=2,y=3): \tGW,W,W,W,W rmb:D", "worker", "unused", {"state": "D"}),
        ("Core (x=2,y=3): \tL1[0]=ok CWFW,W,R,R,R rmsg:GNT smsg:DGGG", "worker", "active", {"enables": "NT"}),
        ("Core (x=2,y=3): R,R,R,R,R rmsg:DG|BNT smsg:GU(7)GG", "worker", "active", {"smsg": "GU(7)GG"}),
        (
            "Device 0, Core (x=1,y=6):  NSW,X,X,X,X k_id:5(unsupported in fast dispatch)",
            "ethernet",
            "active",
            {},
        ),
        (
            ETH.format("ethnet", "GW,   X,   X,   X,   X  rmsg:D h_id:0 k_id:5"),
            "ethernet",
            "finished",
            {"mode": None},
        ),
        (
            ETH.format("idle ethnet", "GW,   X,   X,   X,   X  rmsg:H0D|e h_id:0 k_id:0"),
            "ethernet",
            "unused",
            {},
        ),
        (
            ETH.format("acteth", "SEW, NSW,   X,   X,   X  rmsg:H0G|EE h_id:3 smsg:G k_id:5|6"),
            "ethernet",
            "active",
            {"kernel_ids": (5, 6)},
        ),
        (
            ETH.format("dram", "NRBW  rmsg:H0G|D h_id:  3 \nk_ids:  4"),
            "dram",
            "active",
            {"waypoints": ("NRBW",)},
        ),
        (
            ETH.format("dispatch", "FGW,   W  rmsg:H0G|DM:1 h_id:  0 smsg:D \nk_ids: 4| 0"),
            "dispatch",
            "infrastructure",
            {},
        ),
        (
            f"{QUASAR} rmsg:H0G|DM:3 NEO:1  h_id:  7 smsg:G{'D' * 22} \n"
            f"  remapper:N/A NEO_0 tc_id:2 tiles_to_consume:4\nk_ids:{'|'.join('1' * 24)}",
            "worker",
            "active",
            {"op_id": 7, "enables": "DM:3NEO:1", "kernel_ids": (1,) * 24},
        ),
        (
            record(0, 0, STUCK, more="cb[0](rcv 2!=ack 65535) cb[16](rcv 4!=ack 0) ").rstrip()
            + " text_start:0x1a0|0x2b0\n\tdebug_ring_buffer=\n\t[[BRISC]0x00000003,\n\t [NCRISC]0x00000002]",
            "worker",
            "active",
            {"buffers": ((0, 2, 65535), (16, 4, 0)), "ring": ("[BRISC]0x00000003", "[NCRISC]0x00000002")},
        ),
        (
            record(0, 0, STUCK, generation=2).rstrip()
            + " debug_ring_buffer(latest_written_idx=1)=[0x01,0x02]",
            "worker",
            "active",
            {"ring": ("0x01", "0x02")},
        ),
        (record(0, 0).replace("):", ") phys(x= 1,y= 2):"), "worker", "finished", {"noc_x": 1, "noc_y": 2}),
    ],
)
def test_core_kinds_and_optional_fields(line, kind, status, fields):
    parsed = watcher.parse(line)

    [row] = parsed.table().to_dict("records")

    assert parsed.unread == []
    assert (row["core_type"], row["status"]) == (kind, status)
    assert {name: row[name] for name in fields} == fields


def test_tables_of_what_surrounds_the_records():
    body = record(0, 0, "PASW,W,W,W,W", more="cb[1](rcv 2!=ack 65535) ") + (
        "k_id[  1]: a.cpp\nStack usage summary:\n"
        "\tbrisc highest stack usage:  700/ 752, on core (x=18,y=18), running kernel a.cpp\n"
        "\tNCRISC highest stack usage: 40 bytes free, on core 18-18, running kernel b.cpp (Close "
        "to overflow)\n"
        "Paused cores: (x=18,y=18):brisc, 19-18:NCRISC, \n"
    )
    parsed = watcher.parse(log(body) + "\tDevice 0 Ethernet Core (x=25,y=17) retraining events: 2\n")

    assert parsed.table("stacks")[["processor", "free_bytes", "remark", "kernel"]].values.tolist() == [
        ["brisc", 52, "", "a.cpp"],
        ["ncrisc", 40, "near overflow", "b.cpp"],
    ]
    assert parsed.table("pauses")[["noc", "processor"]].values.tolist() == [
        [(18, 18), "brisc"],
        [(19, 18), "ncrisc"],
    ]
    assert parsed.table("links").values.tolist() == [[0, (25, 17), 2, False]]
    assert parsed.table("buffers")["pages"].tolist() == [3]
    assert parsed.table("kernels")["path"].tolist() == ["a.cpp"]
    assert parsed.table("faults")["kind"].tolist() == ["stack_near", "retraining"]
    assert parsed.table("dumps").values.tolist() == [[1, 1, 5.0, True, 1]]
    assert len(watcher.parse(EXAMPLE).table("rings").query("dump == 14")) == 12


def each_line(template):
    return lambda text: "".join(
        template.format(n, line) + "\n" for n, line in enumerate(text.splitlines(), 95)
    )


def wrapped(width):
    return lambda text: "".join(
        f"{line[at : at + width]}\n" for line in text.splitlines() for at in range(0, len(line), width)
    )


PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "lost padding": lambda text: "\n".join(" ".join(line.split()) for line in text.splitlines()),
    "tabs for padding": lambda text: re.sub(" {2,}", "\t", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "fenced": lambda text: f"It hangs:\n```\n{text}```\nAny idea?\n",
    "colours": each_line("\x1b[38;2;000;128;000m{1}\x1b[0m"),
    "ci": each_line("2025-09-01T10:00:00.1234567Z {1}"),
    "gh run view": each_line("tests (N300)\tRun tests\t2025-09-01T10:00:00.1234567Z {1}"),
    "line numbers": each_line("{0:5} {1}"),
    "cat -n": each_line("{0:6}\t{1}"),
    "grep -n": each_line("watcher.log:{0}:{1}"),
    "mpi": each_line("[1,2]<stdout>:{1}"),
    "pytest": each_line("E       {1}"),
    "quoted": each_line("> {1}"),
    "docker compose": each_line("tt-dev-1  | {1}"),
    "system log": each_line("Jan 12 10:00:{0:02} host python[12]: {1}"),
    "numbers on lines of their own": each_line("{0}\n{1}"),
    "tmux pane": each_line("{1:230}│"),
    "escaped for Markdown": lambda text: re.sub(r"[_|\[\]]", r"\\\g<0>", text),
    "inside JSON": lambda text: json.dumps({"output": text}),
    "wrapped at 80": wrapped(80),
    "wrapped at 100": wrapped(100),
    "wrapped, then numbered": lambda text: each_line("{0} {1}")(wrapped(60)(text)),
    "wrapped, then tabbed": lambda text: each_line("{0}\t {1}")(wrapped(60)(text)),
    "wrapped at words": lambda text: "\n".join(textwrap.fill(line, 72) for line in text.splitlines()),
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("generation", [4, 8])
def test_pasted_logs_read_like_clean_ones(paste, generation):
    path = (
        "ttnn/cpp/ttnn/operations/matmul/device/kernels/compute/bmm_large_block_zm_fused_bias_activation.cpp"
    )
    ring = record(1, 0, STUCK, generation=generation) + "\tdebug_ring_buffer=\n\t[0x00000002,0x00000001]\n"
    clean = log(
        *[chip({(1, 0): ring}, rows=1, kernels={3: path}, generation=generation, ids=(112, 113, 114))] * 2
    )

    pasted = watcher.parse(PASTES[paste](clean))

    assert contents(pasted) == contents(watcher.parse(clean))
    assert (pasted.runs[0].kernels[3], pasted.unread) == (path, [])


@pytest.mark.parametrize("paste", PASTES)
def test_pasted_faults_read_like_clean_ones(paste):
    clean = (
        f"{FAULT}\nLast waypoint:  NTW,NARW,   W,   W,   W\nWhile running kernels:\n NCRISC: ops/reader.cpp\n"
    )

    [fault] = watcher.diagnose(watcher.parse(PASTES[paste](clean))).faults

    assert (fault.core.logical, fault.processor, fault.waypoint, fault.kernel) == (
        (2, 1),
        "ncrisc",
        "NARW",
        "ops/reader.cpp",
    )
    assert fault.details == watcher.diagnose(watcher.parse(clean)).faults[0].details
    assert (fault.details["length"], fault.details["target"], fault.details["noc"]) == (4096, (0, 11), 1)


@pytest.mark.parametrize("before", ["\n", "It hangs here:\n", "Paused cores: (x=1,y=1):brisc, \n"])
def test_records_with_no_dump_line_may_follow_other_text(before):
    assert watcher.parse(before + chip(rows=1)).record_count == 8


@pytest.mark.parametrize("generation", [1, 3, 8])
def test_a_paste_that_lost_its_line_ends_is_read_whole(generation):
    clean = log(*[chip({(4, 7): STUCK}, generation=generation)] * 2)

    pasted = watcher.parse(" ".join(clean.split()))

    assert contents(pasted) == contents(watcher.parse(clean))
    assert pasted.runs[0].kernels[3] == "ops/compute.cpp"


@pytest.mark.parametrize("generation", range(9))
def test_fields_that_change_their_width_keep_the_fast_path(generation):
    busy = [({(n, 0): STUCK, (7, 1): "NSW,W,W,W,W"}, 9 * 10**n) for n in range(5)]
    text = log(*(chip(cores, rows=2, op=n, ids=(n, 2, 3), generation=generation) for cores, n in busy))
    with mock.patch.object(BlockFinder, "split", lambda _, data: [data]):
        line_by_line = watcher.parse(text)

    with mock.patch.object(Parser, "_add_record", side_effect=AssertionError):
        assert contents(watcher.parse(text)) == contents(line_by_line)


@pytest.mark.parametrize("generation", [4, 8])
def test_many_chips_with_no_table_between_them_keep_the_fast_path(generation):
    def body(op):
        chips = (chip(device=device, op=op, generation=generation) for device in range(32))
        return re.sub(r"(?m)^k_id\[.*\n", "", "".join(chips))

    split_anew = mock.patch.object(
        blocks._ChipRecords, "split_anew", autospec=True, side_effect=blocks._ChipRecords.split_anew
    )
    with mock.patch.object(Parser, "_add_record", side_effect=AssertionError), split_anew as splitting:
        parsed = watcher.parse(log(*map(body, range(1, 6))))

    assert ([len(each.cores) for each in parsed.runs[0].dumps], splitting.call_count) == ([2048] * 5, 32)


def test_repair_gives_the_lines_that_were_written_and_where_they_start():
    pasted = (
        "It hangs:\n"
        "> \x1b[32mDump #3 at\x1b[0m\n> 15.000s\n"
        "> Device 0 worker core(x= 1,y= 2) virt\n> ual(x=19,y=20): CWFW,W,R,R,R rmsg:D0G|BNT h_id:71\n8\n"
        "> k\\_id\\[3\\]: ops/com\n> pute.cpp\n"
    )

    assert [(line.number, line.text) for line in PasteRepair().repaired(pasted.encode(), 1)] == [
        (2, "Dump #3 at 15.000s"),
        (4, "Device 0 worker core(x= 1,y= 2) virtual(x=19,y=20): CWFW,W,R,R,R rmsg:D0G|BNT h_id:71\n8"),
        (7, "k_id[3]: ops/compute.cpp"),
    ]


def test_the_parser_alone_reads_a_clean_log():
    parser = Parser(watcher.WatcherLog(), "clean")

    for number, line in enumerate(EXAMPLE.splitlines(), 1):
        parser.take_line(number, line.strip())

    assert (contents(parser.log), parser.log.unread) == (contents(watcher.parse(EXAMPLE)), [])


def test_a_line_that_lost_its_core_is_not_given_the_one_that_stood_there():
    body = chip(rows=1, generation=5)
    headless = body.replace("Device 0 worker core(x= 3,y= 0) virtual(x=21,y=18):", "")

    parsed = watcher.parse(log(body, headless))

    assert (parsed.record_count, parsed.unread_count) == (15, 1)


def test_a_prefix_on_every_line_keeps_the_fast_path():
    text = PASTES["ci"](log(*[chip()] * 3))

    with mock.patch.object(Parser, "_add_record", side_effect=AssertionError):
        assert watcher.parse(text).record_count == 192


@pytest.mark.parametrize("paste", ["wrapped at words", "wrapped at 100", "one line"])
def test_logged_messages_may_be_wrapped_or_run_together(paste):
    listing = ("Last waypoint:  NTW,NARW,   W,   W,   W", "While running kernels:", " NCRISC: ops/reader.cpp")
    clean = "".join(
        f"2026-01-20 12:59:58.640 | warning  |           Metal | {text} (watcher_device_reader.cpp:800)\n"
        for text in (FAULT, *listing, f"TT_THROW: {FAULT}")
    )

    [fault] = watcher.diagnose(watcher.parse(PASTES.get(paste, lambda t: " ".join(t.split()))(clean))).faults

    assert (fault.core.device, fault.core.logical) == (0, (2, 1))
    assert (fault.waypoint, fault.kernel) == ("NARW", "ops/reader.cpp")


LONG_PATH = "ttnn/cpp/ttnn/operations/matmul/device/kernels/dataflow/reader_bmm_tile_layout_in0_sender.cpp"
LISTING = ("Last waypoint:  NTW,NARW,   W,   W,   W", "While running kernels:", f" NCRISC: {LONG_PATH}")
CONSOLES = {
    "thrown again": "".join(
        f"2026-01-20 12:59:58.640 | warning  |           Metal | {text} (watcher_device_reader.cpp:800)\n"
        for text in ("Watcher detected NOC error and stopped device:", FAULT, *LISTING, f"TT_THROW: {FAULT}")
    )
    + f"terminate called after throwing an instance of 'std::runtime_error'\ninfo:\n{FAULT}\n",
    "older logger": "".join(
        f"                 Always | WARNING  | Watcher detected stack {what} on Device 0 Core (x=2,y=3): "
        f"{who}! Kernel {LONG_PATH} uses {used}/256 of the stack.\n"
        for what, who, used in (("usage within 10% of max", "trisc0", 240), ("overflow", "ncrisc", 256))
    ),
}


@pytest.mark.parametrize("console", CONSOLES)
@pytest.mark.parametrize("at_words", [False, True])
@pytest.mark.parametrize("margin", ["", "{0:6}\t", "{0} ", "{0}:", "{0:4} | ", "{0}-", "{0:6}→"])
def test_console_text_wrapped_at_any_width_gives_the_same_faults(console, at_words, margin):
    def read(text):
        finding = watcher.diagnose(watcher.parse(each_line(margin + "{1}")(text)))
        assert finding.warnings == []
        return [dataclasses.replace(fault, message="") for fault in finding.faults]

    lines, clean = CONSOLES[console].splitlines(), read(CONSOLES[console])

    assert {fault.kernel for fault in clean} == {LONG_PATH}
    for width in range(64, 121, 2):
        by_editor = "\n".join(textwrap.fill(line, width) for line in lines)
        assert read(by_editor if at_words else wrapped(width)(CONSOLES[console])) == clean, width


def test_a_record_wrapped_inside_a_number_keeps_its_digits():
    line = record(0, 0, STUCK, op=718, generation=5)

    assert watcher.parse(line.replace("h_id:71", "h_id:71\n")).table()["op_id"].tolist() == [718]


def test_output_after_a_message_is_not_taken_for_the_rest_of_it():
    tripped = FAULT.partition("using")[0] + "tripped an assert on line 7. Current kernel: ops/reader.cpp."

    [fault] = watcher.diagnose(watcher.parse(f"{tripped}\nFatal Python error: Aborted\n")).faults

    assert (fault.kernel, fault.message) == ("ops/reader.cpp", tripped)


def test_two_faults_of_one_processor_are_both_kept():
    text = "\n".join([FAULT, FAULT[:120], FAULT.replace("4096", "64"), FAULT.replace("4096", "64")])

    assert [f.details["length"] for f in watcher.diagnose(watcher.parse(text)).faults] == [4096, 64]


def test_a_record_without_its_core_is_refused_but_explained():
    with pytest.raises(InputError, match=r"names no core.*BRISC at CWFW waits for pages"):
        watcher.parse("CWFW, W, W, W, W rmsg:D0G|BNT")


def test_lines_not_understood_are_counted_and_shown():
    text = (
        log(chip(rows=1))
        + "Device 0 worker core(x=? rmsg:zz\nunrelated chatter\n"
        + record(0, 0).replace("smsg", "novel:1 smsg")
    )

    parsed = watcher.parse(text)

    assert parsed.table("unread")["line"].tolist()[:2] == [28, 30]
    assert (
        "not fully understood. Line 28: `Device 0 worker core(x=? rmsg:zz`"
        in watcher.diagnose(parsed).warnings[0]
    )


def test_a_message_not_understood_is_counted_with_the_lines():
    finding = watcher.diagnose(watcher.parse(f"{FAULT}\nWatcher detected a thing of a later release.\n"))

    assert (finding.to_json()["unread_lines"], len(finding.warnings)) == (1, 1)


def test_console_output_beside_several_logs_is_not_matched_in_silence():
    a, b, console = ((name, text.encode()) for name, text in (("a", chip()), ("b", chip()), ("c", FAULT)))

    def warnings(*files):
        return watcher.diagnose(watcher.read(*((name, io.BytesIO(data)) for name, data in files))).warnings

    assert warnings(a, console) == warnings(a, b) == []
    assert "nothing says which the console output belongs to" in warnings(a, b, console)[0]


def test_appended_runs_keep_their_own_kernel_ids():
    parsed = watcher.parse(
        log(*[chip({(0, 0): STUCK})] * 3) + log(chip({(1, 1): STUCK}, kernels={3: "other.cpp"}))
    )

    last, first = watcher.diagnose(parsed), watcher.diagnose(parsed, run=1)

    assert (last.verdict, last.suspects[0].kernel) == ("waiting", "other.cpp")
    assert (first.verdict, first.suspects[0].kernel) == ("hung", "ops/compute.cpp")


def test_chips_that_old_logs_do_not_name_are_told_apart():
    body = chip(rows=1, generation=1) + chip({(0, 0): STUCK}, rows=1, generation=1)
    text = log(body, body).replace("device 0\n", "device 0\nAt 0s attach device 1\n")

    assert [s.core.device for s in watcher.diagnose(watcher.parse(text)).suspects] == [1]


def test_a_folder_joins_log_names_and_gzip(tmp_path):
    folder = tmp_path / "generated/watcher"
    folder.mkdir(parents=True)
    (folder / "watcher.log.gz").write_bytes(gzip.compress(record(0, 0, STUCK).encode()))
    (folder / "kernel_names.txt").write_text("0: blank\n3: named/elsewhere.cpp\n")
    (folder / "kernel_elf_paths.txt").write_text("0: blank\n3: a.elf:b.elf\n")
    seen = []

    parsed = watcher.read(tmp_path, progress=seen.append)

    assert parsed.table("kernels").values.tolist() == [[1, 3, "named/elsewhere.cpp", "a.elf:b.elf"]]
    assert seen[-1] == 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_windows_encodings(encoding):
    stream = io.BytesIO(EXAMPLE.replace("\n", "\r\n").encode(encoding))

    assert contents(watcher.read(("saved", stream))) == contents(watcher.parse(EXAMPLE))


def test_a_cut_gzip_gives_what_it_holds_and_says_so():
    packed = gzip.compress(EXAMPLE.encode())

    parsed = watcher.read(("cut.gz", io.BytesIO(packed[: len(packed) * 3 // 4])))

    assert 0 < parsed.dump_count < 14
    assert "cut-off gzip" in parsed.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (bytes(range(256)), "binary"),
        (b"a,b\n1,2\n", "no watcher output"),
        (b"0: blank\n", "only lists kernels"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, message):
    (tmp_path / "x.log").write_bytes(content)

    with pytest.raises(InputError, match=f"x.log.*{message}"):
        watcher.read(tmp_path / "x.log")


SEED = (
    log(*(chip({(x, 0): STUCK}, rows=1, device=1, op=10**x, generation=5) for x in range(3)))
    + log(chip({(0, 0): STUCK}, rows=1), *[chip({(1, 0): "NSW,W,W,W,W"}, rows=1)] * 2)
    + dump(4, EXAMPLE[-1900:])
    + FAULT
)
SPLICES = [
    "\n",
    " ",
    "9" * 30,
    "|",
    ",",
    "):",
    "\x00",
    "é",
    "²",
    "<b>",
    "k_ids:",
    "rmsg:",
    "\nDevice ",
    "At 1s detach device 0",
]
EDITS = st.tuples(
    st.integers(0, len(SEED)), st.sampled_from([0, 1, 3, 40, 900]), st.sampled_from(["", *SPLICES])
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(EDITS, min_size=1, max_size=8))
def test_mangled_logs_are_read_and_both_paths_agree(edits):
    text = SEED
    for at, length, splice in edits:
        text = text[:at] + splice + text[at + length :]
    text = f"{record(7, 7)}{text}" if edits[0][1] else f"It hangs:\n{record(7, 7)}{text}"

    parsed = watcher.parse(text)
    finding = watcher.diagnose(parsed)

    with mock.patch.object(BlockFinder, "split", lambda _, data: [data]):
        assert contents(parsed) == contents(watcher.parse(text))
    assert finding.headline in finding.to_markdown()
    assert len(parsed.table()) == finding.to_json()["records"]
    picture = Picture(finding)
    for device, cores in picture.chips.items():
        assert {tile.core for tile in picture.layout(device).tiles("NoC")} >= set(cores)


@pytest.mark.parametrize("filler", ["1 ", ", ", "remapper", "core(x= ", "[0;", "\t", "Kernel ", "0x0,"])
def test_very_long_lines_do_not_hold_the_parser(filler):
    lines = [filler * 100_000, FAULT + filler * 100_000, record(0, 0).rstrip() + filler * 100_000]

    assert watcher.diagnose(watcher.parse("\n".join(lines * 3))).verdict == "fault"
