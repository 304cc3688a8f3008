import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tilescope import numerics
from tilescope.errors import InputError
from tilescope.io.files import file_stamp

X = np.ones((4, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: numerics.quantize(X, "int32"), "'int32' is not a floating-point data format.*Float16_b"),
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
        (lambda: numerics.matmul(X, X, bias=[1, 2]), "bias has 2 values. Give 4"),
        (lambda: numerics.matmul(X, X, bias=X[0], preview=True), "A bias cannot go with"),
        (lambda: numerics.elementwise("add", X, X, unit="scalar"), "matrix, vector"),
        (lambda: numerics.softmax(3.0), "at least one axis"),
        (lambda: numerics.softmax(X, mask=np.ones((2, 4, 4))), "larger than the scores"),
        (lambda: numerics.rms_norm(X, [1, 2]), "Give 4 values"),
        (lambda: numerics.scaled_dot_product_attention(X, X, X), "batch, heads, positions, head size"),
        (lambda: numerics.scaled_dot_product_attention(*[X[None, None]] * 2, X[None, None, :2]), "k and v"),
        (lambda: numerics.scaled_dot_product_attention(*[X[None, None]] * 3, key_chunk=0), "from 1 up"),
        (lambda: numerics.conv2d(np.ones((1, 3, 8, 8)), np.ones((4, 3, 3, 3))), "channels last"),
        (lambda: numerics.conv2d(np.ones((1, 2, 2, 3)), np.ones((4, 3, 3, 3))), "window spans"),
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
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_kernel_is_compiled_once_and_works_with_nowhere_to_keep_it(tmp_path):
    script = "from tilescope.numerics import quantize; print(quantize(1.003, 'Float16_b'))"
    first = python(script, XDG_CACHE_HOME=tmp_path)
    (kept,) = tmp_path.glob("tilescope/kernels/*/*.o")
    stamp = file_stamp(kept)

    second = python(script, XDG_CACHE_HOME=tmp_path)
    homeless = python(script, XDG_CACHE_HOME=kept)  # A file in the folder's place stops even root.

    assert first == second == homeless == "1.0\n"
    assert file_stamp(kept) == stamp


def test_a_cpu_with_no_wide_vectors_or_fused_multiply_add_gives_the_same_bits():
    script = (
        "from llvmlite import binding\n"
        "binding.get_host_cpu_name, binding.get_host_cpu_features = lambda: 'generic', binding.FeatureMap\n"
        "from support.truth import assert_same_bits, truth; from tilescope.numerics import matmul\n"
        "a = truth('matmul')\n"
        "assert_same_bits(matmul(a['bf16_in0'], a['bf16_in1'][:, :21]), a['bf16_k1024_dest16'][3, :, :21])\n"
        "print('same')"
    )
    assert python(script, PYTHONPATH=Path(__file__).parents[1]) == "same\n"
