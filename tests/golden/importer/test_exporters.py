"""Models as various exporters write them: odd shapes, batches, old opsets, narrow weights."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper, parser
from support.golden_runs import Compiler, saved


def model(opset, text, dtype="f4", **weights):
    """A weight is an array, or the shape of a random one."""
    built, random = (
        parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> net {text}'),
        np.random.default_rng(0),
    )
    for name, value in weights.items():
        array = (random.standard_normal(value) / 6).astype(dtype) if isinstance(value, tuple) else value
        built.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return built


MODELS = {
    "layernorm spelt out at opset 11": model(
        11,
        """(float[3, 17, 50] x) => (float[] y, float[] mean) {
            a = MatMul(x, w)  mean = ReduceMean<axes = [-1]>(a)  d = Sub(a, mean)  p = Mul(d, d)
            v = ReduceMean<axes = [-1]>(p)  s = Sqrt(v)  n = Div(d, s)  y = Softmax<axis = 1>(n) }""",
        w=(50, 70),
    ),
    "an opset that onnxruntime no longer runs": model(
        6, "(float[2, 8] x) => (float[] y) { y = Gemm<broadcast = 1>(x, w, b) }", w=(8, 10), b=(10,)
    ),
    "a detector's head, joined along more than a core holds": model(
        17, "(float[1, 4, 4224] x) => (float[] y) { a = Tanh(x)  b = Abs(x)  y = Concat<axis = 2>(a, b) }"
    ),
    "channels last, depthwise": model(
        13,
        """(float[3, 15, 15, 3] x) => (float[] y) {
            t = Transpose<perm = [0, 3, 1, 2]>(x)  c = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(t, w)
            d = Conv<group = 8, pads = [1, 1, 1, 1]>(c, depthwise)
            y = Transpose<perm = [0, 2, 3, 1]>(d) }""",
        w=(8, 3, 3, 3),
        depthwise=(8, 1, 3, 3),
    ),
    "a causal mask of minus infinity": model(
        18,
        """(float[2, 37, 37] x) => (float[] y, float[] p) {
            a = MatMul(x, w)  s = Where(past, a, never)  p = Softmax(s)  y = MatMul(p, x) }""",
        w=(37, 37),
        past=np.tri(37, dtype=bool),
        never=np.float32("-inf"),
    ),
    "4-bit weights": model(
        21,
        """(float[4, 64] x) => (float[] y) {
            wide = DequantizeLinear<axis = 0, block_size = 32>(w, scale)  y = MatMul(x, wide) }""",
        w=np.resize(np.arange(-6, 7), (64, 20)).astype(ml_dtypes.int4),
        scale=(2, 20),
    ),
}
HALF = model(
    17, "(float16[2, 33, 48] x) => (float16[] y) { a = MatMul(x, w)  y = Softmax(a) }", "f2", w=(48, 40)
)
STORED_HALF = model(
    17, "(float[5, 48] x) => (float[] y) { c = Cast<to = 1>(w)  y = MatMul(x, c) }", "f2", w=(48, 40)
)


@pytest.fixture(scope="module")
def compile_(tmp_path_factory):
    return Compiler(tmp_path_factory.mktemp("runs"))


@pytest.mark.parametrize("name", MODELS)
def test_it_matches_onnxruntime_and_passes(compile_, tmp_path, name):
    run = compile_(saved(MODELS[name], tmp_path), min_pcc=0.999)

    assert (run["status"], run["error"]) == ("passed", None)
    assert all(check["tensors"] and check["worst_rel_rms"] < 1e-5 for check in run["checks"].values())


@pytest.mark.parametrize(
    ("built", "default", "expected"),
    [
        (HALF, None, "Float16"),
        (HALF, "Float32", "Float16_b"),
        (HALF, "Bfp8_b", "Bfp8_b"),
        (STORED_HALF, None, "Float32"),
    ],
    ids=["its own type", "never widened", "narrowed", "only stored so"],
)
def test_the_format_that_a_float16_model_starts_in(compile_, tmp_path, built, default, expected):
    run = compile_(saved(built, tmp_path), {"PYBUDA_DEFAULT_DF": default})

    assert (run["status"], run["ops"][0]["weight_format"]) == ("passed", expected)


def test_a_bfloat16_activation_is_refused_by_name(compile_, tmp_path):
    text = (
        "(float[4, 4] x) => (float[] y) { a = Abs(x)  narrow = Cast<to = 16>(a)  y = Cast<to = 1>(narrow) }"
    )
    run = compile_(saved(model(21, text), tmp_path))

    assert run["exit"] == 2
    assert "Cast at narrow (its output is bfloat16" in run["error"]
