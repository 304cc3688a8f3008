"""Device arithmetic on whole graphs: the knobs that act on it, and its caches."""

import json
from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto
from support.golden_runs import Compiler, knob_values, opened, saved
from support.truth import assert_same_bits, truth

from tilescope import numerics
from tilescope.accuracy import scorecard
from tilescope.accuracy.file import read_accuracy
from tilescope.errors import InputError
from tilescope.golden.execution.accuracy import Execution
from tilescope.golden.execution.arithmetic import OpRunner
from tilescope.golden.execution.cache import ENTRY_BYTES, Caches, RunCache
from tilescope.golden.importer import examples
from tilescope.golden.ir.graph import Edge, Node, OpGraph
from tilescope.netlist import Tm

BF16 = dict.fromkeys(("out_format", "intermed_format", "acc_format"), "Float16_b")


@pytest.fixture(scope="module")
def compile_model(tmp_path_factory):
    return Compiler(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def one_layer(tmp_path_factory):
    return saved(examples.encoder(layers=1), tmp_path_factory.mktemp("one_layer"))


def accuracy(run):
    return read_accuracy(run["files"] / "accuracy.json")


def accumulated(run):
    return {op.name: op.accumulated["1"] for op in accuracy(run).ops}


def alone(run):
    return {op.name: op.alone["1"] for op in accuracy(run).ops if op.alone}


def output_error(run):
    return accuracy(run).outputs["1"].rel_rms


def execution(graph, arch="wormhole_b0"):
    return Execution(Caches(), graph, {}, "", arch, knob_values())


def one_op(op_type, shape, *operands, **fields):
    """A graph of one op on bf16 parameters."""
    nodes = [
        Node(f"in{i}", "parameter", (1, *data.shape), out_format="Float16_b", token=str(i), data=data[None])
        for i, data in enumerate(operands)
    ]
    edges = tuple(Edge(node.name, node.shape if i < 2 else shape) for i, node in enumerate(nodes))
    nodes.append(Node("op", "op", shape, op_type, edges, **BF16 | fields))
    return OpGraph("one", {node.name: node for node in nodes}, {"y": "op"})


def on_device(graph, arch="wormhole_b0"):
    return execution(graph, arch).tensors("op")[0][0]


@pytest.mark.parametrize(
    ("key", "l1_acc", "intermed_format", "out_format"),
    [
        ("spill_bf16", False, "Float16_b", "Float16_b"),
        ("spill_bfp8_b", False, "Bfp8_b", "Bfp8_b"),
        ("l1acc_bf16", True, "Float16_b", "Float16_b"),
        ("l1acc_bfp8_b", True, "Float16_b", "Bfp8_b"),
    ],
)
def test_a_matmul_op_equals_a_whole_simulated_matmul(key, l1_acc, intermed_format, out_format):
    arrays = truth("matmul_blocks")
    formats = {"intermed_format": intermed_format, "out_format": out_format, "fidelity": "HiFi2"}
    attrs = {"m_k": 4, "u_kt": 2, "l1_acc": l1_acc}
    graph = one_op("matmul", (1, 32, 32), arrays["in0"], arrays["in1"], attrs=attrs, **formats)
    assert_same_bits(on_device(graph), arrays[key])


def test_a_bias_and_a_relu_follow_the_product():
    arrays = truth("matmul_blocks")
    bias, attrs = arrays["in1"][:1], {"bias": True, "relu_en": True}
    graph = one_op("matmul", (1, 32, 32), arrays["in0"], arrays["in1"], bias, attrs=attrs, fidelity="HiFi2")
    assert_same_bits(
        on_device(graph), np.maximum(numerics.elementwise("add", arrays["one_block_bf16"], bias), 0)
    )


def test_a_fused_op_runs_its_parts_through_the_intermediate_format():
    arrays, shape = truth("eltwise"), (1, 32, 32)
    turned = Edge("input1", shape, (Tm("transpose"),))
    parts = (
        Node("product", "op", shape, "multiply", (Edge("input0", shape), Edge("input1", shape))),
        Node("total", "op", shape, "subtract", (Edge("product", shape), turned)),
    )
    operands = arrays["in0"], arrays["in1"]
    graph = one_op("fused_op", shape, *operands, parts=parts, fidelity="LoFi", intermed_format="Bfp4_b")
    product = numerics.pack(arrays["mul_dest16"][0], "Bfp4_b")
    assert_same_bits(on_device(graph), numerics.elementwise("subtract", product, arrays["in1"].T))


def test_a_format_with_no_model_is_refused():
    with pytest.raises(InputError, match="op uses Lf8"):
        on_device(one_op("exp", (1, 2, 2), np.ones((2, 2), np.float32), out_format="Lf8"))


def test_without_quantize_formats_move_nothing(compile_model):
    run = compile_model("example:mlp", {"TT_BACKEND_GOLDEN_QUANTIZE": None, "PYBUDA_AMP_LIGHT": 3})
    assert output_error(run) == 0
    assert "ran in float32" in accuracy(run).notes[0]
    assert output_error(compile_model("example:mlp", {"PYBUDA_AMP_LIGHT": 3})) > 0.05


def test_the_preview_is_labelled_and_sees_formats_but_not_the_dest(compile_model):
    def both(**knobs):
        return [
            compile_model("example:mlp", {"TILESCOPE_NUMERICS": mode, **knobs})
            for mode in ("exact", "preview")
        ]

    exact, preview = both()
    assert output_error(preview) < output_error(exact) / 2
    assert accuracy(preview).notes[0].startswith("Preview arithmetic")
    exact, preview = both(PYBUDA_AMP_LIGHT=3)
    assert output_error(preview) == pytest.approx(output_error(exact), rel=0.1)


def test_op_alone_error_tells_the_cause_from_the_ops_after_it(compile_model):
    first, *_, last = accumulated(compile_model("example:mlp"))
    knobs = {"TILESCOPE_OP_OVERRIDES": json.dumps({first: {"weight_format": "Bfp2_b"}})}
    run = compile_model("example:mlp", knobs)

    assert accuracy(run).progress.first_divergence == first
    assert alone(run)[first].rel_rms == accumulated(run)[first].rel_rms > 0.3
    assert accumulated(run)[last].rel_rms > 5 * alone(run)[last].rel_rms
    assert alone(compile_model("example:mlp", {"TILESCOPE_OP_ALONE": 0})) == {}


def test_show_all_fails_and_show_matching(compile_model, capsys):
    def log(min_pcc, **knobs):
        run = compile_model("example:mlp", knobs, min_pcc=min_pcc)
        text = capsys.readouterr().out
        return text.count("Mismatch at "), text.count("Match at "), len(accuracy(run).findings)

    ops = accuracy(compile_model("example:mlp")).progress.total
    assert ops > 2
    assert log(1.0) == (1, 0, 2)
    assert log(1.0, SHOW_ALL_FAILS=1) == (ops, 0, ops + 1)
    assert log(0.9) == (0, 0, 0)
    assert log(0.9, SHOW_MATCHING=1) == (0, ops, 0)


def test_approximate_exp_costs_accuracy_in_softmax(compile_model, one_layer):
    def worst_alone(**knobs):
        run = compile_model(one_layer, {"PYBUDA_DISABLE_OP_FUSING": 1, **knobs})
        return max(figures.rel_rms for name, figures in alone(run).items() if ".exp" in name)

    assert worst_alone() < 0.01
    assert worst_alone(PYBUDA_EXP_APPROX=1) == pytest.approx(0.018, abs=0.006)


def test_l1_accumulation_and_stochastic_rounding_each_curb_the_growth_of_a_long_sum(compile_model, one_layer):
    def growth(**knobs):
        run = compile_model(one_layer, {"PYBUDA_DISABLE_OP_FUSING": 1, **knobs})
        rows = [figures for name, figures in alone(run).items() if name.startswith("matmul")]
        return np.mean([row.gain - 1 for row in rows]), accuracy(run).notes

    plain, _ = growth(PYBUDA_DISABLE_L1_ACCUMULATE=1)
    stochastic, notes = growth(PYBUDA_DISABLE_L1_ACCUMULATE=1, PYBUDA_ENABLE_STOCHASTIC_ROUNDING=1)
    assert growth()[0] < plain
    assert abs(stochastic) < plain / 2
    assert any("seeded idealisation" in note for note in notes)


@pytest.mark.parametrize("numerics_mode", ["exact", "preview"])
def test_padded_input_with_a_mask_of_the_lowest_float(compile_model, tmp_path, numerics_mode):
    model = examples.encoder(layers=1, width=64)
    (factor,) = (each for each in model.graph.initializer if each.name == "mask/Mul.1")
    factor.raw_data = np.finfo(np.float32).min.tobytes()
    np.savez(
        tmp_path / "in.npz", input_ids=np.arange(128)[None], attention_mask=np.arange(128)[None] // 88 ^ 1
    )
    knobs = {"PYBUDA_DISABLE_OP_FUSING": 1, "TILESCOPE_NUMERICS": numerics_mode}

    run = compile_model(saved(model, tmp_path), knobs, inputs=str(tmp_path / "in.npz"))

    document = accuracy(run)
    assert run["status"] == "passed" and document.progress.first_divergence is None
    # In the scores of attention those places are padding. Only the mask itself is left to count.
    assert max(figures.masked for figures in accumulated(run).values()) == 40


def test_a_nearly_constant_row_statistic_diverges_only_as_an_output(tmp_path):
    """Between 64 and 65, bf16 has three values: a poor PCC, but an error of 0.2%."""
    column = np.linspace(64, 65, 32, dtype=np.float32)[:, None]
    direct = one_op("nop", (1, 32, 1), column)
    reader = replace(direct.nodes["op"], name="next", inputs=(Edge("op", (1, 32, 1)),))
    inner = OpGraph("two", {**direct.nodes, "next": reader}, {"y": "next"})
    for graph, first in ((direct, "op"), (inner, "next")):
        assert execution(graph, "blackhole").score(tmp_path, 0.99, {}).findings
        assert accuracy({"files": tmp_path}).progress.first_divergence == first


@pytest.mark.parametrize(
    ("rows", "ties", "status", "words"),
    [
        (100, 0, "passed", "Output y passes with 0 of 100 labels wrong, PCC 1.000000 as one-hot vectors."),
        (100, 50, "mismatch", "Output y does not match float32: 50 of 100 labels wrong, PCC 0.4"),
        (1, 1, "mismatch", "1 of 1 label wrong. It needs at most 1% of them wrong."),
    ],
)
def test_an_argmax_that_is_out_by_one_is_wrong(compile_model, tmp_path, rows, ties, status, words):
    """Each row's winner is at 101 or later. In a tie, the place before it is as large once rounded."""
    net, scores = examples.Sketch(), np.eye(rows, 256, 101, np.float32)
    scores += 0.9999 * np.eye(rows, 256, 100) * (np.arange(rows) < ties)[:, None]
    np.savez(tmp_path / "in.npz", x=scores)
    best = net.op("ArgMax", "best", net.op("Abs", "abs", net.input("x", scores.shape)), axis=1)
    model = net.model(net.op("Cast", "y", best, to=TensorProto.INT32))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT32

    run = compile_model(saved(model, tmp_path), inputs=str(tmp_path / "in.npz"))

    assert run["status"] == status
    assert words in " ".join(run["findings"] + accuracy(run).notes)


def test_a_single_value_that_fails_is_told_the_bound_that_it_missed(tmp_path):
    graph = one_op("nop", (1, 1, 1), np.full((1, 1), 1.9, np.float32), out_format="Bfp2_b")

    verdict = execution(graph, "blackhole").score(tmp_path, 0.99, {})

    assert verdict.findings[0].endswith("It needs a relative RMS error of at most 14.1% and finite values.")


class Session:
    """One set of caches, and the ops that each of its runs executes."""

    def __init__(self, folder, monkeypatch, **options):
        self.caches, self.folder, self.executed = Caches(**options), folder, []
        (frontend, sample), knobs = opened("example:mlp"), knob_values(PYBUDA_DISABLE_OP_FUSING=1)
        self.graph = frontend.formatted(knobs, "wormhole_b0")
        self.inputs = frontend.lowered(knobs).feed(sample.arrays)
        run = OpRunner.run

        def recorded(runner, node, values, *, alone=False):
            self.executed.append((node.name, alone))
            return run(runner, node, values, alone=alone)

        monkeypatch.setattr(OpRunner, "run", recorded)

    def changed(self, name, **fields):
        return self.graph.with_nodes(
            {**self.graph.nodes, name: replace(self.graph.nodes[name], **fields)}.values()
        )

    def execution(self, graph, caches=None, **options):
        return Execution(
            caches or self.caches, graph, self.inputs, "seed 0", "wormhole_b0", knob_values(), **options
        )

    def verify(self, graph, caches=None, **options):
        self.executed.clear()
        self.execution(graph, caches, **options).score(self.folder, 0.99, {})
        return (self.folder / "accuracy.json").read_text()


@pytest.fixture
def session(tmp_path, monkeypatch):
    return Session(tmp_path, monkeypatch)


def test_a_warm_run_starts_at_the_op_that_changed_and_equals_a_cold_one(session):
    names = [op.name for op in session.graph.ops]
    middle = [op.name for op in session.graph.ops if op.type == "matmul"][1]
    before = session.verify(session.graph)

    warm = session.verify(session.changed(middle, fidelity="LoFi"))

    assert session.executed == [*((name, False) for name in names[names.index(middle) :]), (middle, True)]
    assert warm == session.verify(session.changed(middle, fidelity="LoFi"), Caches()) != before
    assert session.verify(session.graph) == before and session.executed == []


def test_k_blocks_that_lose_nothing_recompute_nothing(session):
    op = session.graph.ops[0]
    session.verify(session.graph)
    session.verify(session.changed(op.name, attrs={**op.attrs, "m_k": 4, "u_kt": 2}))
    assert session.executed == []
    session.verify(session.changed(op.name, attrs={**op.attrs, "m_k": 4, "u_kt": 2, "l1_acc": True}))
    assert session.executed[0] == (op.name, False)


def test_an_abandoned_run_leaves_the_caches_sound(session):
    def stop_after_two():
        if len(session.executed) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session.verify(session.graph, checkpoint=stop_after_two)
    resumed = session.verify(session.graph)
    assert session.executed[0] == (session.graph.ops[2].name, False)
    assert resumed == session.verify(session.graph, Caches())


def test_caches_keep_to_their_budget_and_any_budget_gives_the_same_results(session):
    small = Caches(budget_bytes=2**21)
    for op in session.graph.ops:
        for data_format in ("Bfp8_b", "Bfp4_b"):
            graph = session.changed(op.name, out_format=data_format)
            assert session.verify(graph, small) == session.verify(graph)
    caches = small.references, small.weights, small.results, small.scores
    assert all(0 < cache.used_bytes <= cache.budget_bytes for cache in caches)


def test_a_model_larger_than_the_cache_keeps_the_part_that_fits():
    cache, hits = RunCache(3 * ENTRY_BYTES), []
    for keys in ("abcde", "abcde", "xy", "cxy"):
        cache.start_run()
        hits.append("".join(key for key in keys if cache.get(key) or cache.put(key, key, 0)))
    assert hits == ["", "abc", "", "cxy"]


def test_a_cache_stops_growing_long_before_its_budget_and_idle_runs_age_nothing():
    cache = RunCache(2**30, runs_kept=3)
    for run in range(100):
        cache.start_run()
        cache.get("shared") or cache.put("shared", True, 0)
        cache.put(run, True, 0)
    for _ in range(10):
        cache.start_run()
    assert [key for key in ("shared", *range(100)) if cache.get(key)] == ["shared", 97, 98, 99]


def test_scores_are_saved_as_they_arrive(session, monkeypatch):
    monkeypatch.setattr(scorecard, "SAVE_INTERVAL_S", 0)
    monkeypatch.setenv("TILESCOPE_THREADS", "1")
    seen = {}

    def look():
        if (path := session.folder / "accuracy.json").exists():
            document = read_accuracy(path)
            seen[len(document.ops)] = document.progress.complete, bool(document.outputs)

    session.verify(session.graph, checkpoint=look)
    total = len(session.graph.ops)
    assert seen == {count: (False, count == total) for count in range(1, total + 1)}


def test_tensors_on_demand_are_those_that_were_scored(session):
    op = session.execution(session.graph).score(session.folder, 0.99, {}).ops[2]
    device, reference = session.execution(session.graph, Caches()).tensors(op.name)
    pcc = np.corrcoef(device.ravel(), reference.ravel())[0, 1]
    assert pcc == pytest.approx(op.accumulated["1"].pcc, abs=1e-9)
    with pytest.raises(InputError, match=f"Did you mean {op.name}"):
        session.execution(session.graph).tensors(op.name + "x")
