import gzip
import random
import tarfile
from collections import Counter

import onnx
import pytest
from support.golden_runs import Compiler
from support.layered_models import layered_model, random_graph

import tilescope as ts
from tilescope.analysis.graph import folding
from tilescope.analysis.graph.changes import changes, summary
from tilescope.analysis.graph.ops import graph_ops, stages_of
from tilescope.model.graph import GraphOp
from tilescope.readers.stages import module_of_layer


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return ts.open(Compiler(tmp_path_factory.mktemp("encoder"))("example:encoder")["files"])


@pytest.fixture
def dumps(corpus, tmp_path):
    with tarfile.open(corpus / "pybuda/recorded/whole/bert_tiny-reportify.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "testify/ll-sw/bert_tiny"


def test_a_model_is_folded_by_its_modules(tmp_path):
    report = ts.open(Compiler(tmp_path)(layered_model(tmp_path))["files"])

    table = ts.graph(report, opened="model.layers.1", stage="generate_initial_graph")

    at = "model.layers.1"
    assert list(table.itertuples(index=False, name=None)) == [
        ("model.layers.0", "fold", 5, ()),
        (f"{at}.attn.v/MatMul", "op", 1, ("model.layers.0",)),
        (f"{at}.mlp.up/MatMul", "op", 1, (f"{at}.attn.v/MatMul",)),
        (f"{at}.mlp/Relu", "op", 1, (f"{at}.mlp.up/MatMul",)),
        (f"{at}.mlp.down/MatMul", "op", 1, (f"{at}.mlp/Relu",)),
        (f"{at}/Add", "op", 1, ("model.layers.0", f"{at}.mlp.down/MatMul")),
        ("model.layers.2", "fold", 5, (f"{at}/Add",)),
        ("head/MatMul", "op", 1, ("model.layers.2",)),
    ]
    with pytest.raises(ts.InputError, match="No fold matches decoder"):
        ts.graph(report, opened="decoder")
    with pytest.raises(ts.InputError, match="cannot be folded by source"):
        ts.graph(report, fold_by="source")
    with pytest.raises(ts.InputError, match="There is no stage lowering"):
        ts.graph(report, stage="lowering")


def test_a_fold_has_the_worst_figure_of_its_ops(encoder):
    table = ts.graph(encoder, opened=[]).set_index("name")

    inside = encoder.ops[encoder.ops["module"].fillna("").str.startswith("layer.")]
    assert table.loc["layer", ["ops", "rel_rms"]].tolist() == [len(inside), inside["rel_rms"].max()]


@pytest.mark.parametrize("seed", range(12))
def test_any_folding_shows_every_op_and_edge_once(seed):
    rng = random.Random(seed)
    ops = random_graph(rng, rng.choice([1, 30, 200, 1100]))
    for way in folding.ways_to_fold(ops):
        root = folding.fold(ops, way)
        folds = list(root.folds())
        assert len({each.name for each in folds}) == len(folds)
        assert all(2 <= len(each.children) <= 48 for each in folds)
        for opened in (folding.first_opened(root), {each.name for each in folds if rng.random() < 0.7}):
            boxes = folding.in_sight(root, opened)
            box_of = {op.key: box for box in boxes for op in box.ops}
            assert Counter(op for box in boxes for op in box.ops) == Counter(ops)
            crossing = {(box_of[source], box_of[op.key]) for op in ops for source in op.inputs}
            assert Counter(folding.links(boxes)) == Counter(
                pair for pair in crossing if pair[0] is not pair[1]
            )
        around = folding.folds_around(root, [ops[-1].key])
        assert [ops[-1]] in [box.ops for box in folding.in_sight(root, around)]


def test_a_program_is_folded_by_its_files_and_lines():
    lines = ["net.py:3", "net.py:3", "net.py:4", "main.py:9"]
    ops = [GraphOp(f"op{at}", "add", source=line) for at, line in enumerate(lines)]

    boxes = folding.in_sight(folding.fold(ops), {"net.py"})

    assert [(box.label, len(box.ops)) for box in boxes] == [
        ("net.py:3", 2),
        ("net.py:4", 1),
        ("main.py:9", 1),
    ]


@pytest.mark.parametrize(
    "name",
    [
        "pybuda/data/netlists/bert_tiny_2chip_wh.yaml",
        "ttnn/graph/graph-mlp-no-dispatch.json",
        "other-compilers/data/ttmlir/mnist_sharded_2026.mlir",
    ],
)
def test_real_files_give_a_graph_with_producers_first(corpus, name):
    report = ts.open(corpus / name)

    position = {op.key: at for at, op in enumerate(graph_ops(report))}
    table = ts.graph(report, opened="*")

    assert sorted(table["name"]) == sorted(report.ops["op_key"])
    edges = [(source, row.name) for row in table.itertuples() for source in row.reads]
    assert len(edges) >= len(table) // 2
    assert all(position[source] < position[target] for source, target in edges)


def test_a_profile_has_no_graph(corpus):
    with pytest.raises(ts.InputError, match="does not say which op reads which"):
        ts.graph(corpus / "ttnn-perf/data/bh_p100_dlv3.csv.gz")


def test_a_stage_tells_what_was_merged_fused_and_rewired():
    before = [
        GraphOp("matmul", "matmul", origin=("M",), epilogue=""),
        GraphOp("bias", "add", ("matmul",), origin=("B",)),
        GraphOp("exp", "exp", ("bias",)),
        GraphOp("scale", "multiply", ("exp",)),
        GraphOp("same", "gelu", ("scale",), (1, 1, 32, 64)),
        GraphOp("moved", "gelu", ("same",)),
    ]
    after = [
        GraphOp("matmul", "matmul", origin=("M", "B"), epilogue="bias", fidelity="LoFi"),
        GraphOp("fused", "fused_op", ("matmul",), parts=("exp", "scale")),
        GraphOp("same", "gelu", ("fused",), (32, 64)),
        GraphOp("moved", "gelu", ("matmul",)),
    ]

    rows = changes(before, after)

    assert [(row.op.key, row.change, row.detail) for row in rows] == [
        ("matmul", "changed", "epilogue none → bias; took in bias"),
        ("fused", "added", "from exp, scale"),
        ("moved", "changed", "now reads matmul"),
        ("bias", "removed", "into matmul"),
        ("exp", "removed", "into fused"),
        ("scale", "removed", "into fused"),
    ]
    assert (
        summary(before, after, rows)
        == "6 → 4 ops: 1 added, 2 changed, 3 removed, 1 given formats and a fidelity"
    )


def test_a_golden_run_steps_from_onnx_to_the_netlist(encoder):
    table = ts.stage_changes(encoder)
    by_stage = {stage: rows.set_index("op") for stage, rows in table.groupby("stage", sort=False)}
    lowering, merging, fusing, placing = by_stage.values()

    assert list(stages_of(encoder)) == ["generate_initial_graph", *by_stage]
    steps = lowering.loc[list(lowering.at["layer.0.scores/Softmax", "related"]), "type"]
    assert {"exp", "reciprocal", "multiply"} <= set(steps)
    # Six dense layers in each of three layers have a bias.
    assert merging["detail"].str.contains("epilogue none → bias").sum() == 18
    fused = encoder.ops[encoder.ops["type"] == "fused_op"]
    for name, parts in zip(fused["name"], fused["fused_parts"], strict=True):
        assert set(fusing.at[name, "related"]) == set(parts)
    assert set(placing["change"]) == {"added"}
    assert sorted(placing.index) == sorted(encoder.ops.loc[encoder.ops["type"] == "nop", "name"])


def test_a_compile_that_stops_early_keeps_its_stages_even_with_repeated_names(tmp_path):
    model = onnx.load(path := layered_model(tmp_path))
    model.graph.node[0].name, model.graph.node[1].name = model.graph.node[1].output[0], ""
    onnx.save(model, path)

    report = ts.open(Compiler(tmp_path)(path, {"PYBUDA_COMPILE_DEPTH": "post_initial_graph_pass"})["files"])

    assert list(stages_of(report)) == ["generate_initial_graph", "post_initial_graph_pass"]
    assert len(ts.graph(report, stage="generate_initial_graph", opened="*")) == 16


def test_pybudas_dumps_are_put_in_order_and_compared(dumps):
    report = ts.open(dumps)
    stages, table = stages_of(report), ts.stage_changes(report).set_index(["stage", "op"])

    assert len(stages) == len(list(dumps.glob("buda_reports/Passes/*")))
    sizes = [(name, len(ops)) for name, ops in stages.items()]
    known = [("initial_graph", 62), ("post_autograd_passes", 110), ("pre_placer", 53), ("post_placer", 56)]
    assert [each for each in sizes if each in known] == known
    assert (
        "layer_0_scores_Softmax.dc.exp.2"
        in table.at[("post_autograd_passes", "layer_0_scores_Softmax"), "related"]
    )
    assert table.at[("pre_placer", "_fused_op_0"), "related"] == ("layer_0_scores_Mul", "layer_0_scores_Add")
    # The last dump has the netlist's ops and edges, across the queues between its epochs too.
    assert {op.key: set(op.inputs) for op in stages["pre_netlist"]} == {
        op.key: set(op.inputs) for op in graph_ops(report)
    }


def test_one_zipped_dump_opens_alone_and_a_cut_one_is_named(dumps, tmp_path):
    text = (dumps / "buda_reports/Passes/post_placer.buda").read_bytes()
    (tmp_path / "post_placer.buda.gz").write_bytes(gzip.compress(text))
    (tmp_path / "cut.buda").write_bytes(text[:5000])

    assert ts.graph(tmp_path / "post_placer.buda.gz")["ops"].sum() == 56
    with pytest.raises(ts.InputError, match=r"cut\.buda, line \d+: is not a whole dump"):
        ts.graph(tmp_path / "cut.buda")


def test_pybudas_layer_tag_gives_a_module():
    assert (
        module_of_layer("a.Bert::/a.Encoder::encoder/a.Layer::layer.0/nn.Linear::query")
        == "encoder.layer.0.query"
    )
