"""DaCe itself, with g++. A build takes many seconds, so two serve all the tests.

TILESCOPE_DACE_PYTHON names another interpreter whose DaCe is to be tested.
"""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
from support import lacking
from support.in_process import tilescope

import tilescope as ts
from tilescope.errors import SetupError
from tilescope.runs import toolchains
from tilescope.toolchains.dace.install import find_install

PYTHON = os.environ.get("TILESCOPE_DACE_PYTHON", sys.executable)

PROGRAM = """
import dace, numpy as np
N = dace.symbol("N")
dace.Config.set("treps", value=3)

@dace.program
def kahan(x: dace.float32[N], out: dace.float32[1]):
    y = x * np.float32(0.5) + x * np.float32(0.5)
    total = np.float32(0)
    lost = np.float32(0)
    for i in range(N):
        step = y[i] - lost
        t = total + step
        lost = (t - total) - step
        total = t
    out[0] = total

x, out = np.full(3_000_000, 0.1, np.float32), np.zeros(1, np.float32)
run = kahan.compile()
for _ in range(5):
    run(x=x, out=out, N=len(x))
print("tilescope figure: error =", abs(float(out[0]) / x.sum(dtype=np.float64) - 1))
"""

PRODUCT = """
import dace

@dace.program
def product(a: dace.float64[8, 8]):
    return a @ a

product.compile()
"""


@pytest.fixture(scope="module", autouse=True)
def install():
    if not shutil.which("g++"):
        lacking("g++ is missing. Install a C++ compiler.")
    try:
        return find_install(PYTHON)
    except SetupError as error:
        lacking(str(error))


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dace")
    (folder / "kahan.py").write_text(PROGRAM)
    (folder / ".dace.conf").write_text("compiler:\n  indentation_spaces: 2\n")
    knobs = {"OMP_NUM_THREADS": 1, "DACE_BUILD_CACHE_DIR": folder}
    if "DACE_compiler_precompiled_header" in toolchains.get("dace").catalogues(PYTHON)[0]:
        knobs["DACE_compiler_precompiled_header"] = False
    return ts.Workbench(
        command="python kahan.py", python=PYTHON, cwd=folder, home=folder / "store", knobs=knobs
    )


@pytest.fixture(scope="module")
def plain(bench):
    return bench.run(DACE_treps=9, DACE_CONFIG="other.conf", DACE_compiler_cpu_args="-fPIC -O2")


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    """Its code is generated, and the build stops at once."""
    folder = tmp_path_factory.mktemp("refused")
    (folder / "product.py").write_text(PRODUCT)
    other = ts.Workbench(command=[PYTHON, "product.py"], cwd=folder, home=folder / "store")
    return other.run(DACE_compiler_cpu_args="-fno-such-flag", DACE_BUILD_CACHE_DIR=folder)


def test_an_unchanged_program_is_timed_and_its_code_kept(bench, plain):
    assert (plain.status, plain.request.toolchain) == ("passed", "dace"), plain.message
    ops = plain.ops
    assert ops["type"].value_counts().to_dict() == {"map": 3, "whole call": 1, "not in a timed part": 1}
    assert set(ops["calls"]) == {5}
    assert ops["spread_us"].notna().all()
    assert ops["total_us"].sum() == plain.figures["total_time_us"] > plain.figures["call_time_us"] > 1000
    code = plain.report.texts["kahan.cpp"]
    assert "#pragma omp parallel for" in code
    assert "chrono" not in code and str(plain.folder) not in code
    assert "Building CXX object" in plain.log_path.read_text()
    assert list(plain.folder.glob(".dacecache/kahan/build/libkahan.*"))
    assert not (plain.folder.parents[2] / ".dacecache").exists()


def test_what_wins_over_the_knobs_is_told(plain, install):
    # In DaCe 1 the environment beats Config.set.
    assert plain.ignored_knobs == ([] if install.version.startswith("1.") else ["DACE_treps"])
    beaten, hidden = plain.report.warnings
    assert ".dace.conf wins over DACE_CONFIG=other.conf" in beaten
    assert "DACE_compiler_indentation_spaces=2" in hidden


def test_fast_math_breaks_the_sum_and_optimising_changes_the_code(bench, plain):
    fast = bench.run(DACE_compiler_cpu_args="-fPIC -O2 -ffast-math", DACE_optimizer_autooptimize=True)
    assert plain.figures["error"] < 1e-6 < 1e-4 < fast.figures["error"]
    diff = ts.compare(plain, fast).texts["kahan.cpp"].splitlines()
    assert any(line.startswith("-") and "#pragma omp parallel for" in line for line in diff)
    assert (fast.ops["type"] == "map").sum() < 3


def test_the_map_within_a_matmul_gets_a_timer(refused):
    assert '"Map gemm_map"' in (refused.folder / "files" / "code" / "product.cpp").read_text()


def test_a_cached_library_is_found_out(bench, plain):
    folder = str(plain.folder / ".dacecache")
    cached = bench.run(
        DACE_compiler_use_cache=1, DACE_default_build_folder=folder, DACE_compiler_cpu_args="-x"
    )
    assert cached.status == "passed"
    assert "DACE_compiler_cpu_args" in cached.ignored_knobs
    assert any("built nothing" in warning for warning in cached.report.warnings)


def test_the_compilers_own_error_is_the_message(refused):
    assert refused.status == "failed"
    assert "error: unrecognized command-line option" in refused.message
    assert "-fno-such-flag" in refused.message


def test_a_missing_compiler_says_what_to_install(tmp_path):
    program = "import dace; empty = dace.SDFG('empty'); empty.add_state(); empty.compile()"
    bench = ts.Workbench(command=[PYTHON, "-c", program], cwd=tmp_path)
    with pytest.raises(ts.InputError, match="apt-get install g"):
        bench.run(PATH=tmp_path, CXX=None, DACE_BUILD_CACHE_DIR=tmp_path)


def test_a_missing_dace_says_what_to_install(tmp_path):
    venv.create(tmp_path / "bare")
    done = tilescope("run", "--", tmp_path / "bare" / "bin" / "python", "-c", "import dace")
    assert done.returncode == 2
    assert "pip install dace==2.0.0b2" in " ".join(done.stderr.split())


def test_listing_knobs_never_imports_dace():
    code = (
        "import sys; from tilescope.runs import toolchains as t; t.catalogues(); "
        "print(t.get('dace').catalogues(sys.argv[1]), 'dace' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code, PYTHON], text=True)
    assert "Catalogue dace" in said and said.endswith(" False\n")


def test_the_catalogue_has_every_key_that_dace_lists(corpus, install):
    listed = json.loads((corpus / f"other-compilers/data/dace/{install.version}/knobs.json").read_text())
    (knobs,) = toolchains.get("dace").catalogues(PYTHON)
    assert {row["env"]: row["type"] for row in listed} == {
        name: knob.type.replace("enum", "str") for name, knob in knobs.items() if "Its key is" in knob.help
    }


def test_a_config_file_serves_as_a_knobs_file(tmp_path):
    (tmp_path / ".dace.conf").write_text("compiler:\n  cpu:\n    args: -O3 -march=native\nprofiling: true\n")
    done = tilescope(
        "knobs",
        "check",
        "--toolchain",
        "dace",
        "--python",
        PYTHON,
        "--knobs",
        tmp_path / ".dace.conf",
        "--json",
    )
    assert [problem["knob"] for problem in json.loads(done.stdout)["problems"]] == ["DACE_profiling"]
