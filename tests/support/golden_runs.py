"""Golden compiles in the test's own process, which spares each the imports of a child."""

import json

import numpy as np
import onnx

from tilescope.golden.driver import GoldenDevice
from tilescope.golden.frontend import Models
from tilescope.golden.ir.evaluate import evaluate
from tilescope.knobs import KnobValues, pybuda


def knob_values(**changes):
    return KnobValues(pybuda.GOLDEN_PRESET.changed(changes), pybuda.catalogue())


def saved(model, folder, name="model.onnx", **options):
    onnx.save(model, folder / name, **options)
    return str(folder / name)


def opened(model):
    return Models().open(model, {}, None, knob_values())


def in_float32(model, arrays, folder, **changes):
    """The outputs of the fused graph by name, and the lowered graph, for these inputs."""
    np.savez(folder / "inputs.npz", **arrays)
    knobs = knob_values(**changes)
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    frontend, sample = Models().open(model, shapes, str(folder / "inputs.npz"), knobs)
    lowered, fused = frontend.lowered(knobs), frontend.fused(knobs)
    wanted = {node: name for name, node in fused.outputs.items()}
    outputs = {
        wanted[node.name]: lowered.tensors[wanted[node.name]].layout.apply(array)
        for node, array in evaluate(fused, lowered.feed(sample.arrays))
        if node.name in wanted
    }
    return outputs, lowered.graph


def checked_graphs(model):
    """Every graph that it returns has been checked against onnxruntime."""
    frontend, sample = opened(model)

    def graph_for(arch="wormhole_b0", **changes):
        knobs = knob_values(**changes)
        graph = frontend.formatted(knobs, arch)
        check = frontend.check(graph, frontend.lowered(knobs), sample, lambda: None)
        assert check.tensors
        assert check.mismatch is None
        return graph

    return graph_for


def write_request(folder, model, knobs=None, **request):
    (folder / "files").mkdir(parents=True)
    knobs = dict(pybuda.GOLDEN_PRESET.changed(knobs or {}))
    record = {"format": 1, "request": {"toolchain": "golden", "model": model, "knobs": knobs, **request}}
    (folder / "run.json").write_text(json.dumps(record))
    return folder


def summary_of(folder):
    return json.loads((folder / "files" / "golden.json").read_text())


class Compiler:
    """Calling it gives golden.json, with the exit status and the folder of files added."""

    def __init__(self, root):
        self.root, self.device, self.runs = root, GoldenDevice(), 0

    def __call__(self, model, knobs=None, **request):
        self.runs += 1
        folder = write_request(self.root / f"run{self.runs}", model, knobs, **request)
        code = self.device.compile(folder)
        return summary_of(folder) | {"exit": code, "files": folder / "files"}
