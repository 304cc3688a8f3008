import csv
import sys

import pytest
import support
from support.in_process import tilescope, tilescope_json
from support.profiles import matmul, op, signpost, write_capture

from tilescope.cli import common
from tilescope.model.report import OP_COLUMNS


@pytest.fixture
def capture(tmp_path):
    rows = [op("=cmd()", 1000), signpost("warm"), matmul(32, 64, 64, 3000), *[op("Exp\x1b[2J", 10)] * 50]
    return write_capture(tmp_path / "capture.csv", rows)


def test_ops_as_json_and_csv(capture, tmp_path):
    code, result = tilescope_json("ops", capture, "--json", "--csv", tmp_path / "out.csv")
    assert (code, len(result["ops"]), result["warnings"]) == (0, 52, [])
    assert set(OP_COLUMNS) <= set(result["ops"][0])
    assert [result["ops"][1][key] for key in ("duration_us", "cores", "pcc", "out_shape")] == [
        3,
        64,
        None,
        [1, 1, 32, 64],
    ]
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert (len(rows), rows[0]["type"], rows[1]["duration_us"]) == (52, "'=cmd()", "3")


def test_ops_takes_the_peers_options(capture):
    result = tilescope_json("ops", capture, "--json", "--like-tt-perf-report", "--arch", "p100")[1]
    assert result["ops"][0]["dram_pct"] == pytest.approx(100 * 16384 / 3000 / 448)


@pytest.mark.parametrize("width", [80, 160])
def test_the_table_fits_the_terminal(capture, width, monkeypatch):
    monkeypatch.setattr(common.out, "width", width)
    text = tilescope("ops", capture).stdout
    assert max(map(len, text.splitlines())) <= width
    assert "The 40 slowest of 52 ops" in text
    assert text.index("Matmul_1") < text.index("=cmd()_1")
    assert ("32 x 64 x 64" in text, "PCC" in text, "\x1b" in text) == (width == 160, False, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--sort", "pcc"], "cannot be sorted by 'pcc'"), (["--csv", "capture.csv"], "being read")],
)
def test_ops_refuses_bad_usage(capture, arguments, message, monkeypatch):
    monkeypatch.chdir(capture.parent)
    done = tilescope("ops", capture, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_plain_command_runs_in_place_with_its_output_on_stderr(tmp_path):
    script = 'echo "$GREETING from $(pwd -P)"; exit 3'
    done = support.tilescope("run", "--set", "GREETING=hello", "--cwd", tmp_path, "--", "sh", "-c", script)
    assert f"hello from {tmp_path.resolve()}" in done.stderr
    assert (done.returncode, done.stdout.split()[0]) == (1, "FAILED")
    assert "exited with status 3" in done.stdout


def test_run_reports_json():
    code, result = tilescope_json(
        "run", "--json", "--timeout", "0.2", "--", sys.executable, "-c", "while 1: 0"
    )
    assert (code, result["status"], result["run"], result["toolchain"]) == (1, "timeout", "1", "plain")


def test_a_missing_program_is_bad_input():
    done = tilescope("run", "--", "no-such-program")
    assert done.returncode == 2
    assert "Cannot start 'no-such-program'" in done.stderr


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["PYBUDA_AMP_LEVEL=1", "pytest"], "--set PYBUDA_AMP_LEVEL=VALUE"),
        (["python demo.py"], "words one by one"),
        (["cd", "tests", "&&", "pytest"], "--cwd"),
    ],
)
def test_a_pasted_shell_line_is_told_what_to_change(words, remedy):
    done = tilescope("run", "--toolchain", "plain", "--", *words)
    assert (done.returncode, remedy in done.stderr) == (2, True)


def test_a_failure_names_its_exception_and_ops_takes_the_runs_number():
    script = "print('tilescope figure: error = 7'); raise OSError('no card')"
    result = tilescope_json("run", "--json", "--", sys.executable, "-S", "-c", script)[1]
    assert result["message"] == "The command exited with status 1. Its last exception: OSError: no card"
    assert tilescope_json("ops", "1", "--json")[1]["figures"]["error"]["value"] == 7
    assert "no op to list" in tilescope("ops", "last").stdout
