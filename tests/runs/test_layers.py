"""The sensitivity map and the export to TT-NN, from Python and the command line."""

import ast
import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from support.checkpoints import tiny_decoder
from support.layered_models import WIDTH, layered_model
from support.ttnn import run_script

import tilescope as ts
from tilescope.analysis.sensitivity import pattern_of_cell, pattern_of_kind
from tilescope.numerics.convert import from_host, packed
from tilescope.runs.sensitivity import SensitivityMap

X = np.random.default_rng(1).standard_normal((32, WIDTH), np.float32)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    bench = ts.Workbench(layered_model(folder, 2), inputs={"x": X}, home=folder / "store", min_pcc=0.5)
    bench.override("*.mlp.*", "Bfp4_b", "LoFi")
    bench.override("*", "Bfp8_b")
    bench.override("head", "Bfp2_b", "HiFi4", fp32_dest=True)
    made = bench.run()
    bench.close()
    return made


def tilescope(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "tilescope", *map(str, arguments)], capture_output=True, text=True
    )


def by_hand(run, module=None, weights=lambda array: array, outputs=lambda array: array):
    """The model in NumPy, with the weights or the outputs of one module changed."""
    held = {
        each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(run.request.model).graph.initializer
    }

    def linear(name, x, then=lambda y: y):
        weight = held[f"{name}.weight"]
        return outputs(then(x @ weights(weight))) if name == module else then(x @ weight)

    x = X
    for at in ("model.layers.0", "model.layers.1"):
        hidden = linear(f"{at}.mlp.up", linear(f"{at}.attn.v", x), lambda y: np.maximum(y, 0))
        x = x + linear(f"{at}.mlp.down", hidden)
    return linear("head", x)


@pytest.mark.parametrize(("of", "rounding"), [("weights", from_host), ("outputs", packed)])
def test_each_cell_is_the_error_that_its_module_alone_leaves_in_the_output(run, of, rounding):
    told = []
    table = ts.sensitivity(run, "Bfp4_b", of=of, progress=lambda *counts: told.append(counts))

    linears = table[table["kind"] != "add"]
    layers = [(f"model.layers.{n}", kind) for n in (0, 1) for kind in ("attn.v", "mlp.up", "mlp.down")]
    assert list(zip(linears["layer"], linears["kind"], strict=True)) == [*layers, ("head", "matmul")]
    exact = by_hand(run)
    for cell in linears.itertuples():
        rounded = by_hand(run, cell.module, **{of: lambda array: rounding(array, "Bfp4_b")})
        assert cell.rel_rms == pytest.approx(
            np.linalg.norm(rounded - exact) / np.linalg.norm(exact), rel=1e-2
        )
    # A tile is 2,048 bytes in Float16_b and 576 in Bfp4_b. A weight has four, and an output two.
    assert set(table["saved_bytes"]) == {(4 if of == "weights" else 2) * (2048 - 576)}
    assert told == [(done, len(table)) for done in range(len(table) + 1)]


def test_the_first_op_to_diverge_is_named_with_its_module(run):
    bench = ts.Workbench(run.request.model)
    bench.override("model.layers.1.mlp.up", "Bfp2_b")

    assert ", in model.layers.1.mlp.up: PCC" in bench.run().report.findings[1]
    bench.close()


def test_a_decoders_map_leaves_padding_out_and_counts_its_answers(tmp_path):
    (text := tmp_path / "sample.txt").write_text("the cat sat on the mat , and the dog ran .")
    tables = []
    for length in (32, 64):
        shapes = {"input_ids": (1, length), "attention_mask": (1, length)}
        bench = ts.Workbench(tiny_decoder(), text=str(text), shapes=shapes)
        tables.append(ts.sensitivity(bench.run(PYBUDA_COMPILE_DEPTH="generate_netlist"), "Bfp4_b"))
        bench.close()
    short, padded = tables

    assert {"self_attn.v_proj", "mlp.down_proj"} < set(short.loc[short["layer"] == "model.layers.1", "kind"])
    assert list(padded["rel_rms"]) == pytest.approx(list(short["rel_rms"]), rel=1e-2, abs=1e-5)
    assert short["kl"].max() > 0 and short["agreement"].between(0, 1).all()


def test_a_map_can_be_cancelled_and_refuses_what_it_cannot_do(run):
    found = SensitivityMap(run, "bfloat8_b", "weights")
    found.cancel()
    found.compute()

    assert (found.data_format, found.has_ended, found.counts) == ("Bfp8_b", True, (0, 0))
    assert found.table.empty
    with pytest.raises(ts.InputError, match="There is no map at Int8"):
        ts.sensitivity(run, "Int8")
    with pytest.raises(ts.InputError, match="not of biases"):
        ts.sensitivity(run, of="biases")
    with pytest.raises(ts.InputError, match="cannot make a sensitivity map"):
        ts.sensitivity(ts.Workbench(command="true").run())


def test_the_commands_speak_of_modules(run, tmp_path):
    rules = "--override", "*.mlp.*=Bfp4_b", "--override", "*=Bfp8_b"
    compiled = tilescope("compile", run.request.model, *rules, "--min-pcc", 0.5)
    listed = tilescope("ops", "last", "--module", "*.mlp.*", "--json")
    mapped = tilescope("sensitivity", "--format", "Bfp8_b", "--csv", tmp_path / "map.csv")
    missed = tilescope("ops", "last", "--module", "*.ffn.*")

    assert ".mlp." in compiled.stdout.partition("Largest errors of an op alone")[2].splitlines()[1]
    assert [op["weight_format"] for op in json.loads(listed.stdout)["ops"]] == ["Bfp4_b"] * 4
    [line] = [line for line in mapped.stdout.splitlines() if line.startswith("model.layers.1 ")]
    assert line.count("%") == 3 and "Outside the layers" in mapped.stdout
    assert len((tmp_path / "map.csv").read_text().splitlines()) == 8
    assert missed.returncode == 2 and "No module matches *.ffn.*" in missed.stderr


def test_a_format_that_ttnn_lacks_is_replaced_and_reported(run):
    done = tilescope("handoff", run.folder, "--ttnn")

    ast.parse(done.stdout, feature_version=(3, 10))
    assert done.returncode == 1
    assert "TT-NN has no Bfp2_b, so ttnn.bfloat4_b stands for it in head." in done.stderr


def test_the_export_gives_a_norm_the_format_of_its_gains():
    bench = ts.Workbench("example:encoder")
    bench.override("layer.0.output_norm", "Bfp8_b")
    made = bench.run(TILESCOPE_NUMERICS="preview", TILESCOPE_OP_ALONE=0)
    bench.close()

    config = ts.ttnn_config(made)

    weights = config.table.set_index("module")["weight_format"]
    assert (weights["layer.0.output_norm"], weights["layer.1.output_norm"]) == ("Bfp8_b", "Float16_b")
    assert pd.isna(weights["layer.0.scores"])  # Its softmax sums by a matmul with ones.
    assert "'layer.0.output_norm': ModulePrecision(ttnn.bfloat8_b," in config.text


def test_the_pattern_of_a_cell_or_a_column_reaches_no_other():
    kinds = ["attention", "attention.output.dense", "output.dense"]
    rows = [(f"bert.layer.{at}.{kind}", kind, "op") for at in (0, 1) for kind in kinds]
    table = pd.DataFrame(
        [*rows, ("bert", "add", "add_2"), (None, "add", "add_9")], columns=["module", "kind", "op"]
    )

    assert [pattern_of_kind(table, kind) for kind in kinds] == [
        "*.attention.",
        "*.attention.output.dense",
        "*[0-9].output.dense",
    ]
    assert [pattern_of_cell(table, row) for row in (0, 2, 6, 7)] == [
        "bert.layer.0.attention.",
        "bert.layer.0.output.dense",
        "bert.",
        "add_9",
    ]


def test_a_comparison_names_each_ops_module(run):
    bench = ts.Workbench(run.request.model, inputs={"x": X}, min_pcc=0.5)
    plain = bench.run()
    bench.close()

    ops = ts.compare(plain, run).ops

    assert "Bfp2_b" in ops[ops["type"] == "matmul"].set_index("module").at["head", "settings"]
    assert "model.layers.1.mlp.down" in tilescope("diff", plain.folder, run.folder).stdout


def test_torch_tensors_are_inputs_as_they_come_and_ragged_samples_are_refused(run):
    torch = pytest.importorskip("torch")
    bench, tensor = ts.Workbench(run.request.model), torch.full((32, WIDTH), 1.5, requires_grad=True)

    for given in (tensor.bfloat16(), [tensor, tensor]):
        assert set(np.load(bench.store.keep_arrays({"x": given}))["x"].ravel()) == {1.5}
    with pytest.raises(ts.InputError, match="Give all its samples one shape"):
        bench.use_inputs({"x": [X, X[:5]]})


_USE_IT = """
import json
device = ttnn.open_device(device_id=0)
found = {}
for module, chosen in MODULES.items():
    if chosen.weights is not None:
        x, weight = (
            ttnn.empty([64, 64], dtype, ttnn.TILE_LAYOUT, device, ttnn.DRAM_MEMORY_CONFIG)
            for dtype in (ttnn.bfloat16, chosen.weights)
        )
        config = compute_kernel_config(module, device)
        y = ttnn.linear(x, weight, dtype=chosen.output, compute_kernel_config=config)
        found[module] = weight.dtype.name, y.dtype.name, config.math_fidelity.name, config.fp32_dest_acc_en
print("FOUND", json.dumps(found), flush=True)
ttnn.close_device(device)
"""


def test_the_real_ttnn_takes_the_export(run, tmp_path):
    printed = run_script(ts.ttnn_config(run).text + _USE_IT, tmp_path)

    found = json.loads(printed.partition("FOUND ")[2].splitlines()[0])
    assert len(found) == 7
    assert found["model.layers.1.mlp.down"] == ["BFLOAT4_B", "BFLOAT16", "LoFi", False]
    assert found["model.layers.0.attn.v"] == ["BFLOAT8_B", "BFLOAT16", "HiFi3", False]
    assert found["head"] == ["BFLOAT4_B", "BFLOAT16", "HiFi4", True]
