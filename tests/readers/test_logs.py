import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tilescope.model.report import ReadOptions
from tilescope.readers.log_pages import LogQuery, Pager
from tilescope.readers.pybuda_log import READER, CompileLog


def record(message, level="INFO", source="pybuda.compile:run:12"):
    return f"\x1b[32m2024-07-01 10:00:00.000\x1b[0m | \x1b[1m{level:8}\x1b[0m | {source:15} - {message}\n"


MIXED = "".join(
    [
        "collecting 10%\rcollecting 100%\n",
        record("Placing MATMUL_1", "DEBUG", "Placer"),
        record("It failed", "FATAL", "Balancer"),
        " --- tt::balancer::run()\n",
        record("Slow path", "WARNING"),
        "Traceback (most recent call last):\n",
        '  File "a.py", line 1\n',
        "RuntimeError: matmul_1\n",
        "2025-06-01 10:00:00.000 | info     |           Metal | Closing (device.cpp:1)\n",
        "                 Always | FATAL    | Out of memory",
    ]
)


def read(folder, *messages):
    (folder / "a.log").write_text("".join(map(record, messages)))
    return READER.read([folder / "a.log"], ReadOptions())


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_lines_get_a_level_and_a_source(tmp_path, save):
    (tmp_path / "a.log").write_bytes(save(MIXED))
    page = Pager(tmp_path / "a.log").page(LogQuery())
    assert page.lines.level.tolist() == [
        "info",
        "debug",
        "error",
        "error",
        "warning",
        *["error"] * 3,
        "info",
        "error",
    ]
    assert page.sources == ["Always", "Balancer", "Metal", "Placer", "pybuda.compile"]
    assert page.lines.text[0] == "collecting 100%"
    assert "\x1b" not in "".join(page.lines.text)


@pytest.mark.parametrize(
    ("stage", "ending", "verdict", "told"),
    [
        (
            "balancer_pass",
            "RuntimeError: TT_ASSERT @ a.cpp:1\n",
            "failed",
            "TT_ASSERT @ a.cpp:1 (log line 2)",
        ),
        ("balancer_pass", record("Too big", "FATAL", "Balancer"), "failed", "Too big (log line 2)"),
        ("balancer_pass", "", None, "only as far as stage balancer_pass"),
        ("autograd", "KeyError: 1\n" + record("Running compile stage balancer_pass"), None, "only as far"),
        (
            "full",
            "Traceback (most recent call last):\nOSError: timed out\n",
            None,
            "a.log: OSError: timed out",
        ),
    ],
)
def test_a_compile_that_breaks_off_says_why(tmp_path, stage, ending, verdict, told):
    text = "2024-07-01T10:00:01.1234567Z " + record(f"Running compile stage {stage}") + ending
    (tmp_path / "a.log").write_text(text)
    report = READER.read([tmp_path / "a.log"], ReadOptions())
    assert report.verdict == verdict and told in " ".join(report.findings + report.notes)
    assert READER.recognises(text.splitlines()[0], tmp_path / "a.log")
    assert Pager(tmp_path / "a.log").page(LogQuery(source="pybuda.compile")).lines.line[0] == 1


def test_filters_and_jumps(tmp_path):
    (tmp_path / "a.log").write_text(MIXED)
    pager = Pager(tmp_path / "a.log")
    assert pager.page(LogQuery("matmul_1")).lines.line.tolist() == [2, 8]
    assert pager.page(LogQuery("matmul_1", level="warning")).lines.line.tolist() == [8]
    assert pager.page(LogQuery(source="Balancer")).lines.line.tolist() == [3, 4]
    assert pager.page(LogQuery(".*")).matches == 0
    pages = [pager.page(LogQuery(around=line)) for line in (None, 3, 6, 10)]
    assert [(page.previous_error, page.next_error) for page in pages] == [
        (10, 3),
        (None, 6),
        (3, 10),
        (6, None),
    ]


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(cuts=st.lists(st.integers(0, len(MIXED)), max_size=5))
def test_following_gives_what_one_read_does(tmp_path, cuts):
    path, query = tmp_path / "a.log", LogQuery("a", level="warning")
    pager = Pager(path)
    for cut in sorted(cuts):
        path.write_text(MIXED[:cut])
        pager.page(query, final=False)
    path.write_text(MIXED)
    page = pager.page(query)
    assert (page.lines.line.tolist(), page.errors) == ([3, 4, 5, 6, 7, 8, 10], 3)


def test_a_retry_forgives_an_error_and_goes_back(tmp_path):
    report = read(
        tmp_path,
        "Running compile stage balancer_pass",
        "3 Nodes have no valid grids, exiting",
        "Compile failed, retrying compilation with different parameters. Retry count: 1",
        "Setting PYBUDA_FORK_JOIN_EXPAND to 1",
        "Running compile stage buda_graph_pre_placer",
        "Running Balancer with Policy: PolicyType::NLP",
        "Balancer perf score : 1.5e+03",
    )
    assert (report.verdict, report.part(CompileLog).fraction) == (None, 9 / 14)
    assert "PYBUDA_FORK_JOIN_EXPAND=1" in report.warnings[0]
    assert report.notes[0] == "From the log: balancer policy: NLP."
    assert report.figures["balancer_score"].value == 1500


def test_an_error_is_the_finding(tmp_path):
    report = read(tmp_path, "13 Nodes have no valid grids, exiting", 'logger.error("Compile error: {}")')
    assert (report.verdict, report.findings) == (
        "failed",
        ["13 Nodes have no valid grids, exiting (log line 1)"],
    )


def test_pcc_lines_are_paired_with_their_tensors(tmp_path):
    report = read(
        tmp_path,
        "Verifying stage post_autograd",
        "PCC (correct) got=0.9999, required=0.99",
        "Tensors match on softmax_0",
        "Running golden backend verify",
        "PCC is correct but allclose failed on add_1",
        "PCC (correct) got=0.998, required=0.99",
        "Tensors match on add_1",
        "Tensor mismatch on matmul_2",
        "Max ATOL Delta: 1.000e+00, atol=0.1",
        "PCC got=0.91, required=0.99",
        "PCC (correct) got=0.995, required=0.99",
        "Tensors match on net.output_add_3",
        "Verify Golden: Data mismatch detected",
    )
    assert report.tables["Tensor checks"].pcc.tolist() == [0.9999, 0.998, 0.91, 0.995]
    assert report.ops[["name", "pcc"]].to_numpy().tolist() == [["add_1", 0.998], ["matmul_2", 0.91]]
    assert (report.verdict, report.figures["pcc"].value) == ("mismatch", 0.91)
    assert report.findings[0] == "Tensor mismatch on matmul_2: PCC 0.91, required 0.99 (log line 8)"
