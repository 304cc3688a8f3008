"""Will it fit? Placing a model without its weights, and choosing a microbatch."""

import json
import re
import runpy
import tracemalloc
from pathlib import Path

import pytest
from support import tilescope_json
from support.checkpoints import need_torch, tiny_decoder
from support.golden_runs import Compiler, saved

import tilescope
from tilescope.errors import InputError
from tilescope.golden.importer import sources
from tilescope.golden.importer.examples import Sketch, mlp
from tilescope.runs.bundle import Bundle, export_bundle, import_bundle
from tilescope.torch_export import export_module

PLACING = {"PYBUDA_COMPILE_DEPTH": "generate_netlist"}


def netlist(run):
    (file,) = run["files"].glob("*_netlist.yaml")
    return file.read_text()


def test_a_config_alone_is_placed_as_the_whole_checkpoint_is(tmp_path):
    compiler, config = Compiler(tmp_path), f"{tiny_decoder()}/config.json"

    whole, alone = compiler(tiny_decoder(), PLACING), compiler(config, {"PYBUDA_FORCE_VERIFY_ALL": 1})

    assert alone["ops"] == whole["ops"]
    for figure in ("inputs_per_s", "epochs", "peak_l1_pct", "dram_used_pct"):
        assert alone[figure] == whole[figure]
    assert (alone["status"], alone["pcc"], alone["checks"]) == ("passed", None, {})
    assert "from its config alone" in alone["warnings"][0]
    assert "accuracy was not checked" in alone["warnings"][0]
    with pytest.raises(InputError, match="placed but cannot be run"):
        compiler.device.save_tensors(alone["files"].parent, "matmul_8", tmp_path / "tensors.npz")


def test_a_config_is_a_model_for_the_command_line_and_for_python():
    config = f"{tiny_decoder()}/config.json"

    code, result = tilescope_json("compile", config, "--json")
    run = tilescope.Workbench(config).run()

    assert (code, result["verified"], result["pcc"]) == (0, False, None)
    assert (run.status_word, run.inputs_per_s) == ("unverified", result["inputs_per_s"])


def test_a_checkpoint_goes_into_a_bundle_and_runs_from_there(tmp_path):
    run = tilescope.Workbench(tiny_decoder(), knobs=PLACING).run()
    export_bundle(Bundle([run, run]), tmp_path / "runs.zip", with_model=True)

    first, second = import_bundle(tmp_path / "runs.zip", tilescope.Store(tmp_path / "other")).runs

    assert first.request.model == second.request.model != tiny_decoder()
    assert {"config.json", "model.safetensors", "tokenizer.json"} <= {
        file.name for file in first.request.target.file.iterdir()
    }


def test_an_onnx_file_over_the_limit_is_placed_without_reading_its_weights(tmp_path, monkeypatch):
    model = saved(mlp(), tmp_path, save_as_external_data=True, location="weights")
    whole = Compiler(tmp_path / "whole")(model, PLACING)
    monkeypatch.setattr(sources, "MAX_MODEL_BYTES", (tmp_path / "weights").stat().st_size)

    large = Compiler(tmp_path / "large")(model)

    assert netlist(large) == netlist(whole)
    assert large["pcc"] is None
    assert re.search("over 2 GiB.*accuracy was not checked", large["warnings"][0])


def test_a_module_on_the_meta_device_takes_no_memory_for_its_weights(tmp_path):
    need_torch()
    import torch

    module = torch.nn.Sequential(*(torch.nn.Linear(8192, 8192, device="meta") for _ in range(3))).eval()
    model, inputs = export_module(module, torch.zeros(2, 32, 8192), tmp_path)

    tracemalloc.start()
    run = Compiler(tmp_path)(str(model), inputs=str(inputs))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (run["status"], run["pcc"]) == ("passed", None)
    assert peak_bytes < 8192 * 8192
    # 3 x 256 x 256 tiles of 2,080 bytes are 3.17% of 12 GiB.
    assert 3.17 < run["dram_used_pct"] < 5


def wide_between_epochs(folder):
    """The queue between its two epochs takes 256 x 512 tiles of 2,080 bytes, 260 MiB, for each input."""
    net = Sketch()
    rows = net.op("Tanh", "rows", net.input("x", (256, 32, 32)))
    wide = net.op("MatMul", "wide", rows, net.weight("up", (32, 512 * 32), 0.1))
    return saved(net.model(net.op("MatMul", "y", wide, net.weight("down", (512 * 32, 32), 0.1))), folder)


def test_the_microbatch_is_halved_until_it_fits_unless_the_user_set_it(tmp_path):
    compiler, model = Compiler(tmp_path), wide_between_epochs(tmp_path)
    knobs = PLACING | {"TILESCOPE_OP_OVERRIDES": json.dumps({"matmul_2": {"epoch_break": True}})}

    chosen, forced = compiler(model, knobs), compiler(model, knobs | {"TILESCOPE_MICROBATCH": 64})

    assert chosen["status"] == "passed"
    assert 1 < (microbatch := chosen["microbatch"]) <= 32
    assert any(
        f"The microbatch is {microbatch}, since the queues of the usual 64" in n for n in chosen["notes"]
    )
    assert compiler(model, knobs | {"TILESCOPE_MICROBATCH": 2 * microbatch})["status"] == "failed"
    assert (forced["status"], forced["exit"]) == ("failed", 1)
    assert f"Lower TILESCOPE_MICROBATCH (now 64) to {microbatch}," in forced["error"]


@pytest.mark.big
def test_a_decoder_of_8_billion_parameters_needs_8_bit_weights_on_one_chip(tmp_path):
    need_torch()
    settings = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "fitting.py"))["CONFIG"]
    (config := tmp_path / "config.json").write_text(json.dumps(settings))
    compiler = Compiler(tmp_path)

    wide, narrow = compiler(str(config)), compiler(str(config), {"PYBUDA_AMP_LIGHT": 1})

    assert re.match("The weights alone take 14,.* No microbatch is small enough", wide["error"])
    # The 7.5 billion weights of its matmuls, at 1,120 bytes a tile, are 63.7% of 12 GiB.
    assert narrow["status"] == "passed"
    assert 63.7 < narrow["dram_used_pct"] < 100
