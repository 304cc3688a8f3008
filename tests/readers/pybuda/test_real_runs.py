"""What `tilescope run` gathered from PyBuda itself. Expected figures are read off its logs and files."""

import csv
import json
import tarfile

import pytest
from support import in_process
from support.recorded import RECORDED, unpacked

import tilescope as ts
from tilescope.knobs import Settings
from tilescope.readers.pybuda.compiles import Compiles


@pytest.fixture
def three(tmp_path):
    return unpacked(RECORDED / "pytest-three-compiles.tar.gz", tmp_path)


def rewrite(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.mark.parametrize(
    ("choice", "width", "score", "pcc"),
    [
        (1, 64, 455580.88, 0.99843793),
        ("[256]", 256, 37674.715, 0.99519629),
        (None, 512, 12684.078, 0.99118480),
    ],
)
def test_each_compile_has_its_own_netlist_throughput_and_pcc(three, choice, width, score, pcc):
    report = ts.open(three, compile=choice)
    assert report.ops.set_index("name").at["mm", "tiles"] == 4 * width // 32
    assert report.figures["inputs_per_s"].value == pytest.approx(score)
    assert report.figures["balancer_score"].value == pytest.approx(score)
    assert (report.figures["pcc"].value, report.figures["pcc"].basis) == (pytest.approx(pcc), "simulated")
    assert report.tables["Compiles"]["title"].tolist() == [
        f"test_two.py::test_net[{n}]" for n in (64, 256, 512)
    ]
    assert ("op_perf.csv" in [path.name for path in report.sources]) == (width == 512)
    assert not [text for text in report.warnings if "another compile" in text]
    assert any("hold 3 compiles" in text for text in report.warnings) == (choice is None)


def test_without_the_log_op_perf_still_goes_with_its_netlist(three):
    (three / "output.log").unlink()
    report = ts.open(three)
    assert report.ops.set_index("name").loc["mm", ["tiles", "cycles"]].tolist() == [64, 78839]
    assert ts.open(three, compile="[64]").figures["inputs_per_s"].value == pytest.approx(455580.88)


def test_the_compile_that_went_wrong_is_shown_first(three):
    rewrite(
        three / "output.log", "PCC (correct) got=0.9951962918062257, required=0.99", "Tensor mismatch on y"
    )
    report = ts.open(three)
    assert (report.verdict, report.part(Compiles).shown) == ("mismatch", 2)
    assert ts.open(three, compile=3).verdict == "passed"


def test_a_compile_that_broke_off_takes_nothing_from_the_others(three):
    lines = (three / "output.log").read_text().splitlines(keepends=True)
    start = next(at for at, line in enumerate(lines) if "init_compile" in line)
    stop = next(at for at, line in enumerate(lines) if "Running Balancer" in line)
    failed = "".join(lines[start:stop]).replace("11a99fa45bd4", "0000") + "RuntimeError: no room\n"
    (three / "output.log").write_text("".join(lines) + failed)
    report = ts.open(three)
    assert (report.verdict, len(report.ops), report.part(Compiles).shown) == ("failed", 0, 4)
    assert "op_perf.csv" in [path.name for path in ts.open(three, compile=3).sources]


def test_another_commands_failure_is_a_compile_of_its_own(three):
    lines = (three / "output.log").read_text().splitlines(keepends=True)
    (three / "other.log").write_text("".join(lines[:20]).replace("11a99fa45bd4", "0000") + "KeyError: 'x'\n")
    report = ts.open(three, compile="[512]")
    assert (report.verdict, report.part(Compiles).verdicts) == ("passed", ("failed", *["passed"] * 3))


def test_a_retry_is_no_new_compile(three):
    retry = "Compile failed, retrying compilation with different parameters. Retry count: 1\n"
    rewrite(
        three / "output.log", "Balancing 100% completed!", f"\n{retry}Running compile stage init_compile\n"
    )
    assert len(ts.open(three).part(Compiles).titles) == 3


def test_the_command_line_chooses_a_compile(three):
    _, told = in_process.tilescope_json("ops", three, "--compile", "[64]", "--json")
    assert [row["shown"] for row in told["compiles"]] == [True, False, False]
    _, told = in_process.tilescope_json(
        "diff", three, three, "--before-compile", 1, "--after-compile", 2, "--json"
    )
    rate = next(row for row in told["figures"] if row["figure"] == "inputs_per_s")
    assert (rate["before"], rate["after"]) == pytest.approx((455580.88, 37674.715))
    for wrong, message in (("9", "There is no compile 9"), ("test_net", "More than one compile matches")):
        done = in_process.tilescope("ops", three, "--compile", wrong)
        assert done.returncode == 2 and message in done.stderr


def test_a_number_is_no_part_of_a_title_and_the_output_names_its_compile(three):
    for number in (4, "64", 0):
        with pytest.raises(ts.InputError, match=rf"no compile {number}\..*1: .*\[64\].*3: .*\[512\]"):
            ts.open(three, compile=number)
    first = in_process.tilescope("ops", three, "--compile", 2).stdout.splitlines()[0]
    assert first.startswith("Compile 2: ") and "[256]" in first


@pytest.mark.parametrize("packing", ["", "gz", "bz2", "xz"])
def test_a_tar_archive_is_to_be_unpacked(three, tmp_path, packing):
    archive = tmp_path / "sent" / "results"
    archive.parent.mkdir()
    with tarfile.open(archive, f"w:{packing}") as opened:
        opened.add(next(three.rglob("*_netlist.yaml")), "netlist.yaml")
    with pytest.raises(ts.InputError, match="is a tar archive: unpack it, and open the folder"):
        ts.open(archive)


def test_a_comparison_says_where_a_folders_variables_are(three):
    known = ts.open(three, compile=1)
    known.parts.append(Settings({"PYBUDA_AMP_LEVEL": 1}))
    (warning,) = (each for each in ts.compare(known, three).warnings if "knobs" in each)
    assert "Variables in force" in warning and "does not record" not in warning


def test_a_mismatch_and_where_its_pcc_came_from(tmp_path):
    folder = unpacked(RECORDED / "mlp-mismatch.tar.gz", tmp_path)
    report = ts.open(folder)
    assert (report.verdict, report.figures["pcc"].basis, report.warnings) == ("mismatch", "simulated", [])
    assert "PCC 0.989205, required 0.999" in report.findings[0]
    assert any("balancer policy: NLP" in note for note in report.notes)
    with pytest.raises(ts.InputError, match="no more than one"):
        ts.open(folder, compile=2)

    rewrite(folder / "output.log", "Running DRAM allocator for device 0", "Running tt_runtime on host: 'lab'")
    assert ts.open(folder).figures["pcc"].basis == "measured"


def test_a_waived_mismatch_and_a_pcc_that_was_not_computed_fail_nothing(tmp_path):
    def line(level, message):
        return f"2024-07-01 10:00:00.000 | {level:8} | pybuda.op.eval.common:compare:1 - {message}\n"

    (tmp_path / "a.log").write_text(
        line("WARNING", "Tensor mismatch on Gradient for key.bias")
        + line("INFO", "PCC got=0.2, required=0.99")
        + line("DEBUG", "PCC (correct) got=0, required=0.99")
        + line("DEBUG", "Tensors match on Output 0")
        + line("DEBUG", "PCC (correct) got=0.995, required=0.99")
        + line("DEBUG", "Tensors match on Output 1")
    )
    report = ts.open(tmp_path / "a.log")
    assert (report.verdict, report.findings, report.figures["pcc"].value) == ("passed", [], 0.995)
    assert "fail no test: Gradient for key.bias: PCC 0.2" in report.warnings[0]
    assert report.tables["Tensor checks"]["pcc"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("name", "checks"), [("mlp-passes", 1), ("bert_tiny-verify-all", 399), ("mlp-training", None)]
)
def test_whole_runs_that_passed(corpus, tmp_path, name, checks):
    folder = unpacked(corpus / f"pybuda/recorded/whole/{name}.tar.gz", tmp_path)
    report = ts.open(folder)
    with (folder / "op_perf.csv").open() as stream:
        stated = {
            row["name"]: int(row["limiter_cycles"]) for row in csv.DictReader(stream, skipinitialspace=True)
        }
    assert (report.verdict, report.warnings, report.part(Compiles)) == ("passed", [], None)
    assert report.ops.set_index("name")["limiter_cycles"].to_dict() == stated
    assert len(report.tables["Tensor checks"]) == (
        checks or (folder / "output.log").read_text().count("Tensors match")
    )
    assert report.figures["pcc"].basis == "simulated"
    assert report.fills("pcc") == ("verify-all" in name)


def test_a_whole_report_folder(corpus, tmp_path):
    report = ts.open(unpacked(corpus / "pybuda/recorded/whole/bert_tiny-reportify.tar.gz", tmp_path))
    assert (len(report.ops), report.figures["epochs"].value, report.warnings) == (56, 2, [])


@pytest.mark.parametrize(
    ("case", "policy"),
    [
        ("mlp-cnn", "CNN"),
        ("resnet18-ribbon", "Ribbon"),
        ("bert_tiny-minimize", "MinimizeGrid"),
        ("mlp-train", "NLP"),
    ],
)
def test_recorded_compiles_read_as_their_index_says(corpus, case, policy):
    stated = json.loads((corpus / "pybuda/recorded/index.json").read_text())[case]
    report = ts.open(corpus / "pybuda/recorded" / case)
    assert (len(report.ops), report.figures["epochs"].value) == (stated["ops"], stated["epochs"])
    assert report.figures["inputs_per_s"].value == pytest.approx(1e9 / stated["cycles"])
    assert any(f"balancer policy: {policy}" in note for note in report.notes)
    assert not [text for text in report.warnings if "L1" not in text]
