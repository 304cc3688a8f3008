import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilescope
from tilescope import numerics
from tilescope.errors import InputError

X = np.ones((4, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: numerics.quantize(X, "bf16"), "'bf16' is not a floating-point data format.*Float16_b"),
        (lambda: numerics.quantize(["a"], "Bfp8_b"), "x holds .* Give real numbers"),
        (lambda: numerics.quantize([[1], [1, 2]], "Bfp8_b"), "x is not an array of numbers"),
        (lambda: numerics.matmul(X * 1j, X), "in0 holds complex64"),
        (lambda: numerics.matmul(X, X[:3]), r"\(4, 4\) and in1 \(3, 4\).*transposed"),
        (lambda: numerics.matmul(np.ones((2, 4, 4)), np.ones((3, 4, 4))), "do not broadcast"),
        (lambda: numerics.matmul(2, 3), "not single numbers"),
        (lambda: numerics.matmul(X, X, "HiFi5"), "LoFi, HiFi2, HiFi3, HiFi4"),
        (lambda: numerics.matmul(X, X, arch="wormhole"), "wormhole_b0"),
        (lambda: numerics.matmul(X, X, fp32_dest=True, arch="grayskull"), "Grayskull has no Float32 dest"),
        (lambda: numerics.matmul(X, X, l1_accumulate=True), "Give block_tiles"),
        (lambda: numerics.matmul(X, X, block_tiles=0), "from 1 up"),
        (
            lambda: numerics.matmul(X, X, block_tiles=1, l1_accumulate=True, spill_format="Bfp8_b"),
            "accumulate",
        ),
        (lambda: numerics.matmul(X, X, stochastic_seed=-1), "stochastic_seed is -1"),
        (lambda: numerics.matmul(X, X, block_tiles=1, preview=True), "preview cannot show"),
        (lambda: numerics.elementwise("divide", X, X), "add, subtract, multiply"),
        (lambda: numerics.compare(X, X[0]), "must be equal"),
    ],
)
def test_bad_arguments_are_explained(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_a_bad_thread_count_is_explained(monkeypatch):
    monkeypatch.setenv("TILESCOPE_THREADS", "many")
    with pytest.raises(InputError, match="TILESCOPE_THREADS is 'many'"):
        numerics.matmul(np.ones((256, 256)), np.ones((256, 256)))


def python(script, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment = kept | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_install_that_cannot_be_written_to_still_caches_its_kernels(tmp_path):
    package = tmp_path / "site" / "tilescope"
    shutil.copytree(Path(tilescope.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "numerics" / "__pycache__").touch()  # A file in the folder's place stops even root.
    script = "from tilescope.numerics import quantize; print(quantize(1.003, 'Float16_b'))"
    variables = {"PYTHONPATH": package.parent, "NUMBA_DEBUG_CACHE": 1}

    first, second = (python(script, HOME=tmp_path, XDG_CACHE_HOME=tmp_path, **variables) for _ in range(2))
    nowhere = package / "py.typed"
    homeless = python(script, HOME=nowhere, XDG_CACHE_HOME=nowhere, **variables)

    assert "data saved" in first and "data loaded" in second and "data saved" not in second
    assert first.endswith("1.0\n") and second.endswith("1.0\n") and homeless == "1.0\n"


def test_a_cpu_with_no_wide_vectors_or_fused_multiply_add_gives_the_same_bits():
    script = (
        "from support.truth import assert_same_bits, truth; from tilescope.numerics import matmul\n"
        "a = truth('matmul')\n"
        "assert_same_bits(matmul(a['bf16_in0'], a['bf16_in1'][:, :21]), a['bf16_k1024_dest16'][3, :, :21])\n"
        "print('same')"
    )
    assert python(script, NUMBA_CPU_NAME="generic", PYTHONPATH=Path(__file__).parents[1]) == "same\n"
