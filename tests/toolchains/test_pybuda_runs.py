"""Commands that compile more than once, and scripts that the preset overrides."""

import shutil
import sys
from pathlib import Path

import pytest
import support
from support import in_process

import tilescope as ts
from tilescope.knobs import Settings
from tilescope.runs import Request, launch
from tilescope.runs.job import complete
from tilescope.toolchains.pybuda.cautions import cautions

TESTS = """\
import pybuda

def test_narrow(test_device):
    config.default_df_override = pybuda.DataFormat.Bfp8_b

def test_as_the_preset():
    pybuda.set_configuration_options(default_df_override=pybuda.DataFormat.Float16_b)
    VerifyConfig(golden_ignore_df_precision=False)

def test_exact():
    VerifyConfig(golden_ignore_df_precision=True)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    shutil.copy(Path(support.__file__).with_name("pybuda_stand_in.py"), tmp_path / "work/model.py")
    (tmp_path / "work/test_net.py").write_text(TESTS)
    monkeypatch.setenv("HOME", str(tmp_path / "work"))
    return tmp_path / "work"


@pytest.mark.parametrize("folders", [("aaa", "bbb"), ("aaa", "aaa")])
def test_an_earlier_compiles_files_are_kept_from_the_next(project, folders):
    text = (project / "model.py").read_text().replace('"0123456789ab"', 'os.environ["FOLDER"]')
    text = text.replace(
        'log(f"Pybuda output', 'log("Running compile stage init_compile")\nlog(f"Pybuda output'
    )
    (project / "model.py").write_text(text)
    kept = 'until [ -e "$PYBUDA_BUILD_DIR"/../../.compiles/0/op_perf.csv ]; do sleep 0.05; done'
    script = f"FOLDER={folders[0]} python model.py 100; {kept}; FOLDER={folders[1]} python model.py 200"
    request = Request(command=("sh", "-c", script), python=sys.executable, cwd=str(project), timeout_s=60)
    run = launch(request).result()
    assert (run.status, run.ops["cycles"].item()) == ("passed", 200)
    first = ts.open(run.folder, compile=1)
    assert (first.ops["cycles"].item(), len(first.tables["Compiles"]), first.warnings) == (100, 2, [])
    assert not (run.folder / ".compiles").exists()


@pytest.mark.parametrize(
    ("words", "knobs", "expected"),
    [
        ("test_net.py::test_narrow[a] --no-silicon", {}, ["DataFormat.Bfp8_b (test_net.py:4)", "Dumps only"]),
        ("test_net.py::test_as_the_preset", {}, []),
        (
            "test_net.py::test_exact",
            {},
            ["golden_ignore_df_precision to True (test_net.py:11)", "Dumps only"],
        ),
        (".", {"PYBUDA_DEFAULT_DF": None, "TT_BACKEND_GOLDEN_QUANTIZE": None}, ["--no-silicon"]),
    ],
)
def test_a_script_that_asks_for_something_else_is_told_of(project, words, knobs, expected):
    request = Request(command=("pytest", *words.split()), cwd=str(project), knobs=Settings(knobs))
    found = cautions(complete(request))
    assert all(part in text for part, text in zip(expected, found, strict=True))


def test_the_result_says_so_and_the_dumps_preset_leaves_the_script_alone(project, monkeypatch):
    with (project / "model.py").open("a") as script:
        script.write("dict(default_df_override='Bfp8_b')\n")
    options = "run", "--json", "--cwd", project, "--python", sys.executable
    _, told = in_process.tilescope_json(*options, "--", "python", "model.py", 1)
    assert "PYBUDA_DEFAULT_DF=Float16_b overrides the script" in told["message"]

    monkeypatch.setenv("PYBUDA_DEVMODE", "1")
    check = (
        "assert not {'PYBUDA_DEFAULT_DF', 'TT_BACKEND_GOLDEN_QUANTIZE', 'GOLDEN_WORMHOLE_B0'} & {*os.environ}"
    )
    _, told = in_process.tilescope_json(
        *options, "--preset", "Dumps only", "--", "python", "model.py", 1, check
    )
    assert (told["status"], told["message"]) == ("passed", None)
    assert told["knobs"]["PYBUDA_OP_PERF"] == told["knobs"]["PYBUDA_DEVMODE"] == "1"

    done = in_process.tilescope(*options, "--preset", "nothing", "--", "python", "model.py")
    assert done.returncode == 2 and "Dumps only" in done.stderr


def test_a_mismatch_names_the_knobs_that_the_script_did_not_ask_for(project):
    command = "python", "model.py", "1", "log('Tensor mismatch on a', 'ERROR'); sys.exit(1)"
    run = launch(Request(command=command, python=sys.executable, cwd=str(project))).result()
    assert "PYBUDA_DEFAULT_DF=Float16_b and TT_BACKEND_GOLDEN_QUANTIZE=1" in run.message
