"""Every choice that the tables offer for an op compiles, takes hold and earns no warning."""

import pytest
from support.golden_runs import Compiler, saved

from tilescope.analysis import overrides
from tilescope.golden.importer.examples import Sketch
from tilescope.runs.opening import open_paths

PLACEMENT_ONLY = {"PYBUDA_COMPILE_DEPTH": "generate_netlist"}


def mixed():
    """A matmul, a fused op, a lone ReLU, and a splice of two ops and a weight that goes to the host."""
    net = Sketch()
    x = net.dense("dense", net.input("x", (32, 32)), 32, 64)
    gate = net.op("Sigmoid", "gate", net.op("Mul", "scale", x, net.weight("gain", (64,), 1.0)))
    return net.model(
        net.op("Concat", "y", gate, net.op("Relu", "relu", x), net.weight("w", (32, 32), 1.0), axis=1)
    )


def wide():
    """The splice cannot be split along its 130 tiles, which fit L1 at 16 bits but not at 32."""
    net = Sketch()
    x = net.op("Abs", "abs", net.input("x", (32, 65 * 32)))
    return net.model(net.op("Concat", "y", x, x, axis=1))


def table(run):
    assert run["error"] is None
    return {row["name"]: row for row in open_paths(run["files"]).ops.to_dict("records")}


@pytest.mark.parametrize("build", [mixed, wide])
def test_every_offered_choice_takes_hold(tmp_path, build):
    compile_, model = Compiler(tmp_path), saved(build(), tmp_path)
    plain = compile_(model, PLACEMENT_ONLY)
    values = {"16-bit": False, "32-bit": True}
    offers = [
        (name, field, choice)
        for name, op in table(plain).items()
        for field in ("out_format", "weight_format", "fp32_dest", "grid")
        for choice in overrides.choices(op, field)[1:]
        if choice != overrides.write(field, op[field])
    ]

    assert len(offers) > 5
    for name, field, choice in offers:
        override = {"TILESCOPE_OP_OVERRIDES": {name: {field: values.get(choice, choice)}}}
        run = compile_(model, PLACEMENT_ONLY | override)
        assert overrides.write(field, table(run)[name][field]) == choice, override
        assert run["warnings"] == plain["warnings"], override


def test_a_buffer_nop_is_offered_nothing(tmp_path):
    knobs = PLACEMENT_ONLY | {"PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS": 1}
    ops = table(Compiler(tmp_path)("example:fork-join", knobs))
    [nop] = [op for name, op in ops.items() if name.startswith("buffer_")]

    assert not any(overrides.choices(nop, field) for field in overrides.FIELDS)
