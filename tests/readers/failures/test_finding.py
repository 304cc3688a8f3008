"""Finding, folding and ordering errors, whatever was done to the text on its way."""

import gzip
import json
import random
import textwrap
import tracemalloc

import pytest
from support.failures import CLASH, TIMEOUT, TOO_LARGE, logged, out_of_memory, overlay, problems, raised

import tilescope as ts
from tilescope.readers.failures import folding, scanning
from tilescope.readers.failures.catalogue import ANYTHING, messages, remedies

SHORT_BY = {CLASH: 100_032, TOO_LARGE: 100_864, out_of_memory(50_000, 100_000, 40_000, 45_000): 5000}
PREFIXES = [
    "E       ",
    "[1,3]<stderr>: ",
    "(EngineCore_DP0 pid=288) ERROR 04-24 09:02:54 [core.py:1106] ",
    "2026-03-01T10:00:00.1234567Z ",
    "\x1b[31m",
    "> ",
    "[rank2]: ",
    "server-1  | ",
]
QUIET = logged("Compiling kernel reader_unary", "info")


def only(*lines):
    (problem,) = problems(*lines)
    return problem


def test_stacked_prefixes_and_wrapping_at_any_width_change_nothing():
    chance = random.Random(1)
    for _ in range(60):
        message, short_by = chance.choice(list(SHORT_BY.items()))
        width = chance.randrange(30, 130)
        in_words = textwrap.wrap(message, width)
        anywhere = [message[at : at + width] for at in range(0, len(message), width)]
        prefix = "".join(chance.sample(PREFIXES, chance.randrange(4)))
        lines = [prefix + line for line in chance.choice([in_words, anywhere])]

        assert only(*lines)["short_by_bytes"] == short_by, lines


@pytest.mark.parametrize("message", [TOO_LARGE, out_of_memory(50_000, 100_000, 40_000, 45_000), CLASH])
def test_a_cut_tail_gives_the_right_figure_or_none(message):
    found = [problems(message[:length]) for length in range(len(message) - 90, len(message), 2)]

    assert {row["short_by_bytes"] for rows in found for row in rows} <= {None, SHORT_BY[message]}
    assert len(found[-1]) == 1


def test_an_escaped_exception_in_json_is_read():
    assert only(json.dumps({"error": raised(CLASH)}))["short_by_bytes"] == 100_032


def test_ranks_that_interleave_are_kept_apart():
    first, second = textwrap.wrap(CLASH, 100), textwrap.wrap(TOO_LARGE, 80)
    lines = [f"[1,{rank}]<stdout>: {each[at]}" for at in (0, 1) for rank, each in enumerate([first, second])]

    assert [(row["short_by_bytes"], row["facts"]["ranks"]) for row in problems(*lines)] == [
        (100_032, [0]),
        (100_864, [1]),
    ]


def test_ranks_retries_and_echoes_are_one_problem():
    message = out_of_memory()
    problem = only(
        *(f"[1,{rank}]<stdout>: {logged(message)}" for rank in range(4)),
        textwrap.indent(raised(message), "E   "),
        "FAILED test_a.py::test_x - RuntimeError: TT_THROW @ /tt_metal/program.cpp:900: tt::exception",
        "FAILED test_a.py::test_y - RuntimeError: TT_TH...",
        "RuntimeError: Bad StatusOr access: INTERNAL: Error code: 13",
        "Aborted (core dumped)",
    )

    assert (problem["count"], problem["line"], problem["facts"]["ranks"]) == (5, 1, [0, 1, 2, 3])


def test_a_cut_copy_is_folded_into_the_whole_one_whichever_comes_first():
    assert (
        only(CLASH[:110], "", CLASH)["short_by_bytes"]
        == only(CLASH, CLASH[:110])["short_by_bytes"]
        == 100_032
    )


def test_a_cause_comes_before_its_effects_and_a_summary_above_it():
    closing = "Device 1: Timeout (5000 ms) waiting for physical cores to finish: 14-3, 14-2."
    first, second = problems("We only see Error code: 13 in Python.", logged(TIMEOUT), logged(closing))

    assert (first["kind"], first["role"], first["line"]) == ("timeout", "cause", 2)
    assert (second["cause"], second["role"], second["remedies"]) == ("shutdown", "effect", [])
    assert second["facts"]["cores"] == [[14, 3], [14, 2]]


def test_the_op_and_its_line_come_from_the_traceback():
    plain = [
        '  File "/repo/model.py", line 31, in forward',
        "    y = ttnn.conv2d(x)",
        '  File "/venv/ttnn/decorators.py", line 377, in __call__',
        "    result = self.function(*args)",
    ]
    of_pytest = [
        ">       y = ttnn.conv2d(x)",
        "",
        "model.py:31: ",
        "_ _ _ _",
        "ttnn/ttnn/decorators.py:377: in __call__",
    ]
    for frames in (plain, of_pytest):
        problem = only(*frames, raised(CLASH))

        assert (problem["op"], problem["facts"]["call_site"]) == ("ttnn.conv2d", "model.py:31")
        assert "deallocate_activation" in str(problem["remedies"])
        assert "in0_block_w" not in str(problem["remedies"])


def test_an_unknown_fatal_error_is_quoted_once():
    text = "Rank of a gather must be 4"
    problem = only(
        logged(f"TT_FATAL: {text}"), raised(text, "/ttnn/cpp/ttnn/operations/gather.cpp:12", "TT_FATAL")
    )

    assert (problem["kind"], problem["count"]) == ("validation", 2)
    assert problem["message"].endswith(text)


@pytest.mark.parametrize(
    "text",
    [
        "all 12 tests passed",
        f'    with pytest.raises(RuntimeError, match="{CLASH}"):',
        f"test_a.py::test_x XFAIL ({TOO_LARGE})",
        "PCC of output 0: 0.9991, threshold: 0.99",
        "Max ATOL Delta: 0.1, Max RTOL Delta: 2.0, PCC: 0.9999",
        logged("No timeout detected; nothing FATAL or critical", "info"),
    ],
)
def test_healthy_words_give_no_problem_and_are_not_called_healthy(text):
    explanation = ts.explain(text + "\n")

    assert (explanation.verdict, len(explanation.problems)) == ("unknown", 0)
    assert "does not show that the run was healthy" in explanation.headline


SESSION, PASSED = "===== test session starts =====", "===== 3 passed, 1 warning in 2.51s ====="


@pytest.mark.parametrize(
    ("lines", "role"),
    [
        ([SESSION, logged(CLASH), PASSED], "survived"),
        ([logged(CLASH, "warning")], "survived"),
        ([overlay(70_000), "Compile failed, retrying compilation with different parameters"], "survived"),
        (
            [SESSION, logged(CLASH), "===== 1 failed, 2 passed in 2.51s =====", "It used to say", PASSED],
            "cause",
        ),
        ([SESSION, logged(CLASH), "===== 2 passed, 1 error in 2.51s ====="], "cause"),
        ([logged(CLASH), "Last week:", PASSED], "cause"),
        ([logged(CLASH), SESSION, PASSED], "cause"),
    ],
)
def test_an_error_that_the_run_outlived_is_no_failure(lines, role):
    explanation = ts.explain("\n".join(lines) + "\n")

    assert list(explanation.problems["role"]) == [role]
    assert explanation.failed == (role == "cause")


def test_an_error_is_found_once_wherever_a_block_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "BLOCK_BYTES", 60_000)
    traceback = [
        '  File "model.py", line 31, in f',
        "    ttnn.linear(x)",
        '  File "ttnn/decorators.py", line 3, in g',
    ]
    at_the_end = 60_000 // (len(QUIET) + 1)
    for before in (*range(at_the_end - 52, at_the_end - 36), *range(at_the_end - 10, at_the_end + 2)):
        path = tmp_path / f"{before}.log"
        path.write_text(
            "\n".join([*[QUIET] * before, *traceback, raised(textwrap.fill(CLASH, 90)), *[QUIET] * 900])
        )

        (failure,) = scanning.scan(path).tally.failures

        assert (failure.line, failure.count) == (before + 6, 1)
        assert (failure.facts["cb_end"], failure.facts["op"]) == (1_000_032, "ttnn.linear")


def test_memory_does_not_grow_with_the_log_or_its_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(folding, "MOST_OF_A_MESSAGE", 20)
    peaks = []
    for blocks in (3, 9):
        path = tmp_path / f"{blocks}.log"
        lines = (logged(out_of_memory(need=600 + at)) + f"\n{QUIET}" * 100 for at in range(blocks * 10))
        path.write_text("\n".join(lines))
        tracemalloc.start()
        found = scanning.scan(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    assert peaks[1] < 1.3 * peaks[0]
    assert "The first are listed, and 70 further lines are not" in found.warnings[0]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("allocated", "allo\0cated").encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").replace(" ", "\xa0").encode("utf-8-sig"),
    ],
)
def test_any_encoding_is_read(tmp_path, encode):
    (tmp_path / "run.log").write_bytes(encode(f"{QUIET}\n{logged(CLASH)}\n"))

    assert ts.explain(tmp_path / "run.log").problems[["short_by_bytes", "line"]].to_numpy().tolist() == [
        [100_032, 2]
    ]


def test_the_data_refers_only_to_what_exists():
    known = messages()
    names = {ANYTHING, *known, *(message.kind for message in known.values())}

    assert {name for remedy in remedies() for name in remedy.mends} <= known.keys()
    for message in known.values():
        assert {*message.follows, *message.restates} <= names
        assert all(template.pattern for template in (*message.heads, *message.tails))
        assert all(len(head.mark) >= len("Killed") for head in message.heads), message.name


@pytest.mark.parametrize("padding", [0, 3000])
@pytest.mark.parametrize(
    ("lines", "role"),
    [
        (["test_a.py::test_x", logged(CLASH), "PASSED"], "survived"),
        (["test_a.py::test_x[a b] " + logged(CLASH), "\x1b[32mPASSED\x1b[0m" + QUIET], "survived"),
        (["test_a.py::test_x", logged(CLASH), "XFAIL (too large)"], "survived"),
        (["[ RUN      ] L1.Throws", logged(CLASH), "[       OK ] L1.Throws (3 ms)"], "survived"),
        (["[ RUN      ] L1.Fits", logged(CLASH), "[  FAILED  ] L1.Fits", "[       OK ] L1.Next"], "cause"),
        (["test_a.py::test_x", logged(CLASH), "FAILED", "test_a.py::test_y", "PASSED"], "cause"),
        (["test_a.py::test_x", logged(CLASH), "PASSED test_a.py::test_y"], "cause"),
        (["test_a.py::test_x PASSED", logged(CLASH), "PASSED"], "cause"),
        (["test_a.py::test_x", logged(CLASH), "PASSED", "test_a.py::test_y", logged(CLASH)], "cause"),
        (["$ pytest test_a.py::test_x", logged(CLASH), "With the patch:", "PASSED"], "cause"),
        (["[1,0]<stdout>: t.py::x", "[1,0]<stdout>: " + logged(CLASH), "[1,1]<stdout>: PASSED"], "cause"),
    ],
)
def test_an_error_is_judged_by_the_test_that_printed_it(lines, role, padding):
    assert only(*[QUIET] * padding, *lines)["role"] == role


def test_the_failing_tests_error_comes_before_a_passing_ones():
    found = problems("t.py::a", logged(TOO_LARGE), "PASSED", "t.py::b", logged(CLASH), "FAILED")

    assert [(row["kind"], row["role"]) for row in found] == [
        ("cb-clash", "cause"),
        ("cb-too-large", "survived"),
    ]


@pytest.mark.parametrize("dots", ["...", "…"])
def test_a_figure_that_runs_into_dots_is_not_trusted(dots):
    cut = CLASH.replace("900000", "110000").replace("1000032", "136467") + dots

    assert only(cut)["short_by_bytes"] is None


@pytest.mark.parametrize(
    ("text", "words", "role"),
    [
        (
            "RuntimeError: Read 0xffffffff over PCIe ID 2: the board should be reset.",
            "tenstorrent/2",
            "cause",
        ),
        ("Exception: Failed to allocate the TLB with size 2097152", "another process", "cause"),
        (
            "Waiting for lock 'CHIP_IN_USE_1_PCIe' held by thread TID: 7, PID: 4321",
            "Process 4321",
            "survived",
        ),
        ("Loading weights\nKilled", "killed from outside", "cause"),
        ("##[error]Process completed with exit code 137.", "killed from outside", "cause"),
        ("libc++abi: terminating due to uncaught exception of type std::bad_alloc: full", "full", "cause"),
        ('C++ exception with description "No chips" thrown in SetUp().', "No chips", "cause"),
    ],
)
def test_failures_of_the_driver_and_the_host_are_found(text, words, role):
    problem = only(text)

    assert words in problem["message"]
    assert problem["role"] == role


def test_prose_about_killing_is_no_problem():
    assert problems("Killed the server and ran it again.") == []


@pytest.mark.parametrize("level", ["error", "fatal error"])
def test_a_kernel_that_does_not_build_is_told_with_the_compilers_words(level):
    includes = ["    from /" + "folder/" * 20 + "header.h:9,"] * 6
    problem = only(logged("ncrisc build failed. Log:"), *includes, f"/k/reader.cpp:14:5: {level}: no tile.h")

    assert problem["message"].endswith("At /k/reader.cpp:14:5 the compiler says: no tile.h")


@pytest.mark.parametrize(
    ("before", "names"), [("AssertionError: ", None), ("AssertionError: [fc1] ", ["fc1"])]
)
def test_only_what_is_in_brackets_names_a_tensor(before, names):
    problem = only(f"{before}PCC comparison failed. Calculated: pcc=0.5. Required: pcc=0.99.")

    assert problem["facts"].get("names") == names


def test_a_time_out_comes_with_each_processors_last_print():
    prints = ["0:2-1:NC: block 3", "0:2-1:NC: block 4", "0:3-1:NC: done"]
    notes = " ".join(ts.explain("\n".join([*prints, logged(TIMEOUT)])).notes)

    assert ("block 3" in notes, "block 4" in notes, "done" in notes) == (False, True, True)


def test_one_dump_is_not_called_an_error():
    text = ts.explain(
        "Device 0 worker core(x= 0,y= 0) virtual(x=18,y=18): CWFW,W,UPAW,MWDD,K "
        "rmsg:D0G|BNT h_id:7 smsg:DGGG k_ids:1|2|3\n"
    ).to_markdown()

    assert "**1. Waiting cores**" in text
    assert text.count("Look at core") == 1


def test_a_title_gives_way_to_a_printed_error_and_counts_without_one():
    title = "# ResNet: circular buffers clash with L1 buffers"

    found = ts.explain(f"{title}\n\n{logged(out_of_memory())}\n", ask_ttnn=False).to_json()

    assert [problem["kind"] for problem in found["problems"]] == ["out-of-memory"]
    assert "taken for a title" in found["warnings"][0]
    assert only(title)["kind"] == "cb-clash"
    assert len(problems(logged("TT_THROW: buffers clash with L1 buffers"), logged(out_of_memory()))) == 2


def test_an_effect_that_each_chip_prints_is_told_once():
    closing = "Device {}: Timeout (5000 ms) waiting for physical cores to finish: 14-3, 14-2."
    lines = [logged(TIMEOUT), *(logged(closing.format(chip)) for chip in range(3))]

    found = ts.explain("\n".join(lines), ask_ttnn=False)

    assert list(found.problems["device"])[1:] == [0, 1, 2]
    assert found.to_markdown().count("Closing the device timed out") == 1
    assert "The same happened on devices 1 and 2." in found.to_markdown()
