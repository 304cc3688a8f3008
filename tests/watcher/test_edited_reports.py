"""Bug reports in which people have cut, reworded or put together what the watcher wrote."""

import pytest
from support.watcher_logs import chip, dump, record

from tilescope import watcher

STALLED = "CWFW,CRBW,UPMW,MWDD,K"
CORE = "Device 0 worker core(x= 1,y= 0) virtual(x=19,y=18): "
READ = "ncrisc using noc0 tried to unicast read {length} bytes to local L1[{local}] from DRAM core w/ virtual coords (x=0,y=11) DRAM[addr={address}] (invalid address alignment in NOC transaction)."  # noqa: E501


def judge(text):
    return watcher.diagnose(watcher.parse(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("BRISC tripped an assert on line 12. Current kernel: a/k.cpp.", {"kind": "assert", "line": 12}),
        ("brisc tripped assert at line 12 in k.cpp", {"kind": "assert", "line": 12}),
        (
            "Watcher: BRISC ended with pending NOC transactions\n(missing NOC reads flushed barrier)\n"
            "  kernel: a/k.cpp\n-> TT_THROW: Watcher detected tripped assert and stopped device",
            {"kind": "missing_barrier", "barrier": "reads flushed"},
        ),
        (
            "On BRISC it tried to multicast write 64 bytes ...\n(Local L1 address overflow)\nkernel: k.cpp",
            {"kind": "noc", "length": 64, "reason": "Local L1 address overflow"},
        ),
        ("BRISC accessed unique runtime arg index out of bounds. Kernel: k.cpp", {"kind": "runtime_args"}),
    ],
)
def test_a_fault_without_its_core_is_read_and_not_called_certain(text, expected):
    found = judge(text)
    (fault,) = found.to_json()["faults"]

    assert fault.items() >= (expected | {"processor": "brisc", "logical": None}).items()
    assert fault["kernel"].endswith("k.cpp")
    assert "Certain" not in found.confidence


def test_two_faults_without_their_cores_stay_two():
    found = judge("brisc tripped an assert on line 12\nncrisc tripped an assert on line 40")

    assert [(fault.processor, fault.details["line"]) for fault in found.faults] == [
        ("brisc", 12),
        ("ncrisc", 40),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Watcher detected tripped assert and stopped device.",
        "Watcher detected NOC error",
        "Watcher stopped the device",
    ],
)
def test_the_closing_line_alone_says_only_that_the_watcher_stopped(text):
    found = judge(text)

    assert (found.verdict, "Certain" in found.confidence) == ("fault", False)
    assert [step[:24] for step in found.next_steps] == ["Give the console's lines"]


@pytest.mark.parametrize(
    ("changed", "is_unset"),
    [
        ({"address": "0xbeef2667"}, True),
        ({"local": "0xBEEF0010"}, True),
        ({"length": 0xBEEF0001}, True),
        ({"address": "0xdeadbeef"}, False),
        ({"address": "0x0000beef"}, False),
    ],
)
def test_the_filler_of_unset_arguments_outranks_the_watchers_reason(changed, is_unset):
    found = judge(CORE + READ.format(**{"length": 128, "local": "0x019100", "address": "0x1001"} | changed))

    assert ("a runtime argument that was never set" in found.next_steps[0]) == is_unset
    assert any("Align" in step for step in found.next_steps) != is_unset


@pytest.mark.parametrize("is_whole", [True, False])
def test_dumps_that_may_be_of_two_runs_prove_no_progress(is_whole):
    first = dump(6, chip({(0, 0): STALLED}, op=708))
    later = chip({(0, 0): STALLED}, op=31) if is_whole else record(0, 0, STALLED, op=31)

    apart = judge(f"{first}\nOn another try I got:\n\nDump #27 at 135.000s\n{later}")

    assert (apart.verdict, [each.op_id for each in apart.suspects]) == ("waiting", [31])
    assert "may be of different runs" in apart.warnings[0]
    assert judge(first + dump(7, later)).verdict == "running"


@pytest.mark.parametrize("stray", [" 83 ℃, 53 µm", " 2", "\t17 times", "\n83", " <- 3 of these"])
@pytest.mark.parametrize("copies", [1, 64])
def test_text_after_the_kernel_ids_is_no_part_of_them(stray, copies):
    lines = [record(n % 8, n // 8, STALLED, ids=(160, 159, 165), generation=6) for n in range(copies)]
    lines[0] = lines[0].rstrip() + stray + "\n"

    assert set(watcher.parse(dump(1, "".join(lines))).table()["kernel_ids"]) == {(160, 159, 165)}


@pytest.mark.parametrize(
    ("name", "verdict", "expected"),
    [
        ("01_beef_runtime_arg", "fault", {"processor": "ncrisc", "logical": [1, 0], "address": "0xbeef2667"}),
        (
            "02_barrier_read_as_assert",
            "fault",
            {"kind": "missing_barrier", "processor": "ncrisc", "barrier": "non-posted atomics flushed"}
            | {
                "kernel": "ttnn/cpp/ttnn/operations/ccl/all_gather_async/"
                "device/kernels/minimal_default_reader.cpp"
            },
        ),
        (
            "03_cb_overflow_reason_lost",
            "fault",
            {"kind": "noc", "processor": "ncrisc", "length": 4096, "kernel": "embedding_ind_tilized.cpp"}
            | {"reason": "NOC transaction overflows a circular buffer"},
        ),
        (
            "05_timeout_vllm_prefix",
            "probably-hung",
            {
                "kind": "timeout",
                "message": "TIMEOUT: device timeout in fetch queue wait, potential hang detected",
            },
        ),
    ],
)
def test_real_reports_get_their_right_reading(corpus, name, verdict, expected):
    found = watcher.diagnose(watcher.read(corpus / f"faults/{name}.log")).to_json()
    (fault,) = found["faults"]

    assert (found["verdict"], {key: fault.get(key) for key in expected}) == (verdict, expected)
    assert "pid" not in str(fault)


def test_a_real_paste_with_a_trailing_number(corpus):
    parsed = watcher.read(corpus / "faults/paste-trailing-number.log")

    assert parsed.table()["kernel_ids"][0] == (160, 159, 165)
