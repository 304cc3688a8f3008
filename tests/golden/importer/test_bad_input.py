"""Models, shapes and inputs as people really give them: each works, or says what is wrong and what to do."""

import gzip
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.golden_runs import Compiler, saved

from tilescope.golden.importer.examples import Sketch, mlp


@pytest.fixture
def compile_(tmp_path):
    """Placement is all that most of these need."""
    compiler = Compiler(tmp_path)
    return lambda model, **request: compiler(model, {"TT_BACKEND_GOLDEN_QUANTIZE": None}, **request)


def refusal(run):
    assert (run["status"], run["bad_input"], run["exit"]) == ("failed", True, 2)
    return run["error"]


def tagger(axes=("batch", "tokens")):
    net = Sketch()
    ids, mask = net.input("ids", axes, TensorProto.INT64), net.input("mask", axes)
    words = net.op("Gather", "lookup", net.weight("table", (50, 32), 1.0), ids)
    return net.model(
        net.op("Mul", "y", net.dense("out", words, 32, 32), net.op("Unsqueeze", "wide", mask, [2]))
    )


WHOLE = tagger((1, 8)).SerializeToString()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist. MODEL is an ONNX file"),
        (b"", "is empty"),
        (WHOLE[: len(WHOLE) // 2], "truncated or damaged ONNX model. Export or download it again"),
        (WHOLE[:-6], "truncated or damaged"),
        (WHOLE.replace(b"Gather", b"Gat\xb9er"), "truncated or damaged"),
        (b"name,cycles\nmatmul,3\n", "is not an ONNX model"),
        (b"PK\x03\x04" + bytes(40), "checkpoint of weights, not an ONNX model. Export"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (gzip.compress(WHOLE), "Unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model(compile_, tmp_path, content, message):
    path = tmp_path / "my model.onnx"
    if content is not None:
        path.write_bytes(content)

    assert re.search(f"my model.onnx: .*{message}", refusal(compile_(str(path))))


def test_names_that_are_no_model(compile_, tmp_path):
    assert "Choose from: encoder, mlp" in refusal(compile_("example:bert"))
    assert "hf:OWNER/REPO" in refusal(compile_("hf:bert"))
    assert "is a folder" in refusal(compile_(str(tmp_path)))


def test_external_weights(compile_, tmp_path):
    path = saved(mlp(), tmp_path, save_as_external_data=True, location="weights.bin")
    weights = tmp_path / "weights.bin"
    weights.rename(tmp_path / "blob")
    assert "weights.bin, which is missing" in refusal(compile_(path))

    weights.symlink_to(tmp_path / "blob")
    assert compile_(path)["checks"] == compile_("example:mlp")["checks"] != {}

    weights.write_bytes(weights.read_bytes()[:1000])
    assert "weights.bin: ends before the weights of first.weight" in refusal(compile_(path))

    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "outside its folder" in refusal(compile_(path))


def test_a_dynamic_axis_needs_a_size_unless_its_name_gives_one(compile_, tmp_path):
    path = saved(tagger(), tmp_path)
    assert (
        "Input ids has a dynamic shape with no value for axis 1 (tokens). Give Shapes (shapes=): ids=1xN"
        in refusal(compile_(path))
    )
    assert compile_(path, shapes={"ids": [2, 40]})["ops"][-1]["out_shape"] == [2, 40, 32]

    run = compile_(saved(tagger(("batch_size", "seq_len")), tmp_path))
    assert run["notes"][0].startswith("Dynamic axes were taken as batch_size = 1, seq_len = 128.")
    assert "ids (1x128) is random integers below 50; mask (1x128) is all ones" in run["notes"][1]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"id": [1, 8]}, "Shapes (shapes=) names id, which is no input of the model. It has: ids, mask."),
        ({"ids": [8]}, "Shapes (shapes=) gives ids as 8, but the model takes batch x tokens"),
        ({"ids": [1, 8], "mask": [1, 9]}, "Check Shapes (shapes=)"),
        ({"ids": [10**6, 10**6]}, "Give a smaller size in Shapes (shapes=)"),
    ],
)
def test_wrong_shapes(compile_, tmp_path, shapes, message):
    assert message in refusal(compile_(saved(tagger(), tmp_path), shapes=shapes))


IDS, MASK = np.arange(8).reshape(1, 8), np.ones((1, 8))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"ids": IDS}, "holds ids, but the model's inputs are ids, mask"),
        ({"ids": IDS, "mask": MASK, "more": MASK}, "holds ids, mask, more, but"),
        ({"ids": IDS[:, :5], "mask": MASK}, "Inputs (inputs=) gives ids as 1x5, but the model takes 1x8"),
        ({"ids": IDS + 0.5, "mask": MASK}, "ids holds float64 values that are not int64"),
        ({"ids": IDS.astype(str), "mask": MASK}, "Save it as int64"),
        ({"ids": IDS.astype(object), "mask": MASK}, "not a whole .npz file of plain arrays"),
        ({"ids": IDS, "mask": MASK * np.nan}, "mask holds NaN"),
        ({"ids": IDS + 45, "mask": MASK}, "ids holds 50, but lookup looks it up in a table of 50 rows"),
    ],
)
def test_wrong_inputs(compile_, tmp_path, arrays, message):
    np.savez(tmp_path / "in.npz", **arrays)

    assert message in refusal(compile_(saved(tagger((1, 8)), tmp_path), inputs=str(tmp_path / "in.npz")))


def test_inputs_that_are_empty_or_overflow_the_models_type(compile_, tmp_path):
    model = saved(tagger(), tmp_path)
    np.savez(tmp_path / "big.npz", ids=np.zeros((1, 4), int), mask=np.full((1, 4), 1e300))

    assert "mask holds values too large for float32" in refusal(
        compile_(model, inputs=str(tmp_path / "big.npz"))
    )
    assert "Input ids is empty" in refusal(compile_(model, shapes={"ids": [0, 4]}))


def test_an_override_in_a_format_that_the_device_lacks(tmp_path):
    run = Compiler(tmp_path)("example:mlp", {"TILESCOPE_OP_OVERRIDES": {"*": {"out_format": "Lf8"}}})

    assert 'out_format of * is "Lf8". Use Float32' in refusal(run)


def test_inputs_set_the_shapes_and_may_be_of_any_type_that_converts(compile_, tmp_path):
    model, inputs = saved(tagger(), tmp_path), tmp_path / "in.npz"
    assert "in.npz: cannot be read" in refusal(compile_(model, inputs=str(inputs)))

    np.savez_compressed(inputs, ids=IDS.astype(">i4"), mask=MASK.astype(bool))
    run = compile_(model, inputs=str(inputs))
    assert (run["status"], run["notes"][0]) == ("passed", "Inputs are from in.npz.")
    assert "but Shapes (shapes=) asks for 1x9" in refusal(
        compile_(model, inputs=str(inputs), shapes={"ids": [1, 9]})
    )

    inputs.write_bytes(inputs.read_bytes()[:-30])
    assert "not a whole .npz" in refusal(compile_(model, inputs=str(inputs)))


def test_unsupported_ops_are_all_named_at_once(compile_, tmp_path):
    net = Sketch()
    x = net.input("x", (4, 4))
    outputs = [
        net.op("RandomNormalLike", "noise", x),
        net.op("Unique", "distinct", net.op("Relu", "relu", x)),
    ]
    message = refusal(compile_(saved(net.model(*outputs), tmp_path)))
    assert re.match(r"Unsupported ops: RandomNormalLike at noise \(random.*; Unique at distinct", message)

    outputs += [net.op("Warp", name, x, domain="acme") for name in ("warp", "again")]
    assert re.search(
        r"noise.*distinct.*acme.Warp at warp and 1 more",
        refusal(compile_(saved(net.model(*outputs), tmp_path))),
    )


def test_onnxruntimes_own_ops_point_to_the_model_from_before(compile_, tmp_path):
    net = Sketch()
    model = net.model(net.op("FastGelu", "y", net.input("x", (4, 4)), domain="com.microsoft"))

    assert "give the model from before" in refusal(compile_(saved(model, tmp_path)))


def test_a_shape_that_follows_from_the_data_is_unsupported(compile_, tmp_path):
    net = Sketch()
    x = net.op("Reshape", "any", net.input("x", (4, 4)), net.input("sizes", (2,), TensorProto.INT64))
    message = refusal(compile_(saved(net.model(net.op("Relu", "y", x)), tmp_path)))

    assert message.startswith("Unsupported ops: Reshape at any (its output is not a tensor of known shape).")


def test_a_model_with_nothing_for_the_device(compile_, tmp_path):
    net = Sketch()
    path = saved(net.model(net.op("Floor", "y", net.input("x", (4, 4)))), tmp_path)

    assert "No op of this model has a form on the device (its ops: Floor)" in refusal(compile_(path))


def test_a_model_made_with_onnxs_defaults_and_hostile_names(compile_, tmp_path):
    """The defaults are versions that onnxruntime may not read yet."""
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, (4, 4)) for name in ("=a, b: {c}", "y: [0]")
    )
    model = helper.make_model(
        helper.make_graph([helper.make_node("Tanh", [x.name], [y.name])], "g", [x], [y])
    )

    assert compile_(saved(model, tmp_path, "größe #1.onnx"))["status"] == "passed"


def test_an_op_that_fits_no_grid_is_a_failed_compile(tmp_path):
    run = Compiler(tmp_path)("example:mlp", {"PYBUDA_EXTRA_L1_MARGIN": -1_025_000})

    assert (run["status"], run["exit"]) == ("failed", 1)
    assert "matmul_0" in run["error"]
