"""Unchanged TT-NN programs against what Tenstorrent's simulator computed for them."""

from pathlib import Path

import numpy as np
import pytest
from support.shadow import run_program
from support.truth import FOLDER, assert_same_bits

from tilescope import numerics

RECORDED = Path(__file__).parents[1] / "recorded"
PROGRAMS = sorted(path.stem for path in RECORDED.glob("*.npz"))
RUN_ALL = """
import pathlib, runpy, sys
for program in sorted(pathlib.Path(sys.argv[1]).glob("*.py")):
    sys.argv = [program, program.stem]
    runpy.run_path(str(program), run_name="__main__")
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    finished = run_program(["-c", RUN_ALL, RECORDED], tmp_path_factory.mktemp("recorded"))
    assert finished.status == 0, finished.output
    return finished


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_output_is_the_simulators(run, program):
    ours, theirs = np.load(run.folder.parent / f"{program}.npz"), np.load(RECORDED / f"{program}.npz")
    assert {f"device/{name}" for name in ours} == {name for name in theirs if name.startswith("device/")}
    for name in ours:
        device, reference = theirs[f"device/{name}"], theirs[f"reference/{name}"]
        if (program, name) == ("llama_block", "y"):  # It follows a silu, which is a last bit off at times.
            model, simulator = numerics.compare(ours[name], reference), numerics.compare(device, reference)
            assert model.rel_rms == pytest.approx(simulator.rel_rms, rel=0.02)
            assert model.gain == pytest.approx(simulator.gain, abs=0.0003)
        else:
            assert_same_bits(ours[name], device)


@pytest.mark.parametrize("program", sorted(set(PROGRAMS) - {"embedding"}))
def test_the_error_of_each_result_is_that_against_the_programs_own_reference(run, program):
    arrays = np.load(RECORDED / f"{program}.npz")
    names = [name.removeprefix("device/") for name in arrays if name.startswith("device/")]
    wanted = [
        numerics.compare(arrays[f"device/{name}"], arrays[f"reference/{name}"]).rel_rms for name in names
    ]
    results = [each for each in run.ops(op="ttnn.to_torch") if Path(each["file"]).stem == program]
    assert sorted(each["error"]["rel_rms"] for each in results) == pytest.approx(sorted(wanted), rel=0.02)


def test_single_ops_have_the_same_bits_in_ttnns_python(run):
    ours, theirs = np.load(run.folder.parent / "single_ops.npz"), np.load(FOLDER / "ttnn_ops.npz")
    assert set(ours) == set(theirs)
    inexact = {name for name in theirs if not np.array_equal(ours[name], theirs[name])}
    assert inexact == {"unary/exp", "unary/gelu", "unary/silu", "sdpa/causal_precise"}

    # Where the simulator is no judge, that Python and NumPy must still agree with these.
    x = (theirs["unary/x"].astype(np.uint32) << 16).view(np.float32)
    for name in ("exp", "gelu", "silu"):
        here = numerics.vector_unit(name, x).view(np.uint32) >> 16
        np.testing.assert_array_equal(ours[f"unary/{name}"], here)


def test_only_what_was_recorded_is_called_bit_exact(run):
    exact = {each["op"] for each in run.ops() if each["label"] == "bit-exact"}
    assert exact >= {
        "ttnn.matmul",
        "ttnn.linear",
        "ttnn.conv2d",
        "ttnn.add",
        "ttnn.typecast",
        "ttnn.embedding",
    }
    assert exact.isdisjoint({"ttnn.silu", "ttnn.softmax", "ttnn.transformer.scaled_dot_product_attention"})
