import copy
import gzip
import random
import re

import pytest
from support.golden_runs import Compiler
from support.recorded import RECORDED, model_file

import tilescope as ts
from tilescope.analysis.aligning import same_op
from tilescope.analysis.mapping.ops import OpMapping, named_alike
from tilescope.analysis.mapping.weights import pair_weights
from tilescope.netlist import Netlist, read_netlist

BERT = RECORDED / "bert_tiny_netlist.yaml.gz"


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    """The report of the golden device's placement of a packed model."""
    folder, reports = tmp_path_factory.mktemp("golden"), {}
    compiler = Compiler(folder)

    def report(packed):
        if packed.name not in reports:
            done = compiler(model_file(packed, folder), {"PYBUDA_COMPILE_DEPTH": "generate_netlist"})
            reports[packed.name] = ts.open(done["files"])
        return reports[packed.name]

    return report


def edited(tmp_path, *replacements, source=BERT):
    text = gzip.decompress(source.read_bytes()).decode()
    for pattern, replacement in replacements:
        text, count = re.subn(pattern, replacement, text)
        assert count
    (tmp_path / "edited_netlist.yaml").write_text(text)
    return read_netlist(tmp_path / "edited_netlist.yaml")


def anonymous(netlist, chance, *, weights_too):
    """The same netlist with its ops shuffled under meaningless names, and the new name of each op."""
    netlist = copy.deepcopy(netlist)
    old = [op.name for op in netlist.ops()] + [
        n for n, q in netlist.queues.items() if q.type == "ram" and weights_too
    ]
    names = {
        name: f"matmul_{n}" for name, n in zip(old, chance.sample(range(len(old)), len(old)), strict=True)
    }
    for op in netlist.ops():
        op.name = names[op.name]
        for operand in op.inputs:
            operand.source = names.get(operand.source, operand.source)
        if op.type in ("add", "multiply"):
            chance.shuffle(op.inputs)
    for queue in netlist.queues.values():
        queue.name, queue.source = (names.get(name, name) for name in (queue.name, queue.source))
    netlist.queues = {queue.name: queue for queue in netlist.queues.values()}
    for graph in netlist.graphs:
        chance.shuffle(graph.ops)
    return netlist, names


def assert_agrees_with_onnx_names(ours, theirs):
    """The recordings name ops after ONNX nodes, and a golden op lists its nodes. The mapping sees neither."""
    table = OpMapping(ours.part(Netlist), theirs).table().merge(ours.ops[["name", "origin"]].dropna())
    # An op that only moves data may be named after the node at either end of its edge.
    moves = "sparse_matmul|nop|buffer|brcst"
    is_moving = table["name"].str.contains(moves)
    assert all(re.search(moves, name) for names in table.loc[is_moving, "counterparts"] for name in names)
    arithmetic, checked = table[~is_moving], 0
    for op in arithmetic.itertuples():
        nodes = tuple(re.sub(r"\W", "_", node).strip("_") for node in op.origin)
        if named := [name for name in op.counterparts if not re.match("_fused_op|buffer", name)]:
            assert any(name.startswith(nodes) for name in named), op
            checked += 1
    assert checked > len(arithmetic) / 2
    return arithmetic


def test_every_op_of_an_encoder_is_found_in_pybudas_compile(golden):
    table = assert_agrees_with_onnx_names(golden(RECORDED / "bert_tiny.onnx.gz"), read_netlist(BERT))
    assert table["why_not"].isna().all()
    assert table.set_index("name").loc["matmul_8", ["counterparts", "by"]].tolist() == [
        ("layer_0_scores_MatMul",),
        "structure",
    ]


@pytest.mark.parametrize(
    "case",
    [
        *("bert_tiny-nofuse", "bert_tiny-train", "bert_tiny-chips2", "llama_2-ribbon", "vit_small_2-default"),
        *("mlp-train", "mobile_block-default", "resnet18-fracture"),
    ],
)
def test_recorded_compiles_map_as_their_onnx_names_say(golden, corpus, case):
    folder = corpus / "pybuda/recorded"
    ours = golden(folder / "models" / f"{case.split('-')[0]}.onnx.gz")
    table = assert_agrees_with_onnx_names(ours, read_netlist(folder / case / "netlist.yaml.gz"))
    assert table["by"].notna().mean() >= 0.9


def test_a_netlist_from_tvm_has_other_numbers_weight_names_and_softmax(golden, corpus):
    theirs = read_netlist(corpus / "pybuda/data/netlists/bert_tiny_2chip_wh.yaml")
    table = OpMapping(golden(RECORDED / "bert_tiny.onnx.gz").part(Netlist), theirs).table().set_index("name")
    # Read off both netlists: the query, key, scores, value, context and the last layer's down projection.
    expected = {"matmul_0": "matmul_2", "matmul_4": "matmul_8", "matmul_8": "matmul_14"}
    expected |= {"matmul_12": "matmul_22", "matmul_16": "matmul_29", "matmul_56": "matmul_100"}
    assert {name: table.at[name, "counterparts"] for name in expected} == {
        k: (v,) for k, v in expected.items()
    }
    assert table.at["softmax_11.dc.reduce_max.0", "why_not"].startswith("no single op there")


def test_two_layers_are_found_among_twelve_that_are_fused_more(corpus):
    ours = read_netlist(corpus / "pybuda/recorded/bert_base_2-default/netlist.yaml.gz")
    mapping = OpMapping(ours, read_netlist(corpus / "pybuda/data/netlists/bert_base_lofi_gs.yaml"))
    assert mapping.ours.counterparts("layer_1_down_MatMul") == ["matmul_100"]
    assert mapping.ours.counterparts("layer_1_attention_Residual") == ["_fused_op_6"]
    assert mapping.theirs.counterparts("matmul_108") == []


def test_the_pieces_of_a_convolution_are_paired_by_kernel_row(golden, corpus):
    folder = corpus / "pybuda/recorded"
    ours = golden(folder / "models/resnet18.onnx.gz").part(Netlist)
    pairs = OpMapping(ours, read_netlist(folder / "resnet18-default/netlist.yaml.gz")).ours.pairs
    rows = {
        name[-1]: other for name, other in pairs.items() if name.startswith("conv2d_0") and "sparse" in name
    }
    assert {row: other.split(".")[6] for row, other in rows.items()} == {
        "0": "1",
        "1": "3",
        "2": "5",
        "3": "7",
    }


def test_a_split_convolution_stands_for_the_whole_one(corpus):
    whole, split = (
        read_netlist(corpus / f"pybuda/recorded/resnet18-{case}/netlist.yaml.gz")
        for case in ("default", "fracture")
    )
    side = OpMapping(whole, split).ours
    assert side.counterparts("stage_0_0_conv1.dc.matmul.11") == [
        f"stage_0_0_conv1.dc.conv2d.{piece}.dc.matmul.11" for piece in (1, 3, 5)
    ]
    stem = [op.name for op in whole.ops() if op.name.startswith("stem")]
    assert [side.pairs[name] for name in stem] == stem and any("sparse" in name for name in stem)


@pytest.mark.parametrize("seed", range(6))
def test_names_and_order_count_for_nothing(seed):
    netlist = read_netlist(BERT)
    other, names = anonymous(netlist, random.Random(seed), weights_too=seed % 2)
    mapping = OpMapping(netlist, other)
    assert mapping.ours.pairs == {op.name: names[op.name] for op in netlist.ops()}
    assert any("structure and size alone" in text for text in mapping.warnings) == bool(seed % 2)
    assert not named_alike(netlist, other)


@pytest.mark.parametrize("seed", range(20))
def test_a_cut_edge_never_makes_a_wrong_pair(seed):
    """As when the golden device leaves an op to the host."""
    netlist, chance = read_netlist(BERT), random.Random(seed)
    other, names = anonymous(netlist, chance, weights_too=False)
    source = next(name for name, queue in other.queues.items() if queue.loc == "host")
    for op in chance.sample(list(other.ops()), 4):
        chance.choice(op.inputs).source = source
    pairs = OpMapping(netlist, other).ours.pairs
    assert len(pairs) > 25
    assert pairs == {name: names[name] for name in pairs}


def test_biases_find_unnamed_weights_where_only_one_side_has_the_first_layer(tmp_path):
    """torch's exporter keeps the names of biases, and PyBuda may leave the start of a model to the host."""
    other = edited(tmp_path, (r"layer\.(\d)\.(query|key|value|attention|up|down)\.weight", r"onnx_\2\1_7"))
    for op in other.ops():
        for operand in op.inputs:
            if operand.source == "_fused_op_6":
                operand.source = "input_1_layer_0_attention_Residual"
    pairs = OpMapping(read_netlist(BERT), other).ours.pairs
    assert all(pairs[name] == name for name in ("layer_1_query_MatMul", "layer_1_attention_Residual"))


def test_weights_whose_names_contradict_the_edges_are_reported(tmp_path):
    swapped = edited(
        tmp_path, (r"layer\.0\.(query|key)", lambda m: f"layer.0.{'key' if m[1] == 'query' else 'query'}")
    )
    mapping = OpMapping(read_netlist(BERT), swapped)
    assert "layer_0_scores_MatMul" in mapping.warnings[0]
    assert "disagree" in mapping.table().set_index("name").at["layer_0_scores_MatMul", "why_not"]
    assert mapping.ours.pairs["layer_1_scores_MatMul"] == "layer_1_scores_MatMul"


def test_another_model_is_not_mapped(tmp_path):
    mlp = read_netlist(RECORDED / "mlp_netlist.yaml.gz")
    wider = edited(tmp_path, (r"(weight: .*) t: 1", r"\1 t: 4"), source=RECORDED / "mlp_netlist.yaml.gz")
    for other, reason in ((read_netlist(BERT), "no weight has a name in common"), (wider, "differ in size")):
        mapping = OpMapping(mlp, other)
        assert mapping.table()["by"].isna().all()
        assert reason in mapping.warnings[0]


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("layer.0.fc.weight", ["layer_0_fc_weight"], "layer_0_fc_weight"),
        ("bert.encoder.layer.1.fc.bias", ["layer.0.fc.bias", "layer.1.fc.bias"], "layer.1.fc.bias"),
        ("layer.0.key.weight", ["layer.0.attention.self.key.weight"], "layer.0.attention.self.key.weight"),
        ("layer.0.fc.bias", ["encoder.layer.0.fc.bias", "decoder.layer.0.fc.bias"], None),
        ("fc.weight", ["block.3.fc.weight"], None),
        ("encoder.0.fc.weight", ["decoder.0.fc.weight"], None),
    ],
)
def test_weights_names(ours, theirs, expected):
    assert pair_weights({ours: 16}, dict.fromkeys(theirs, 16)).get(ours) == expected


def test_compare_pairs_a_golden_run_with_pybudas(golden):
    ours, theirs = golden(RECORDED / "bert_tiny.onnx.gz"), ts.open(BERT)
    found = ts.compare(theirs, ours)
    row = found.ops.set_index("name").loc["matmul_8"]
    assert (row["name_before"], row["note"]) == ("layer_0_scores_MatMul", "was layer_0_scores_MatMul")
    assert row["cycles_before"] == theirs.ops.set_index("name").at["layer_0_scores_MatMul", "cycles"]
    alone = found.ops[found.ops["state"].isin(["added", "removed"])]
    assert set(alone["type"]) <= {"nop"} and alone["note"].str.startswith("no counterpart").all()
    assert same_op("matmul_4", ours, theirs) == "layer_0_key_MatMul"


def test_compare_does_not_go_by_a_name_that_both_have(golden, tmp_path):
    edited(tmp_path, ("layer_0_key_MatMul", "matmul_8"))
    ours = golden(RECORDED / "bert_tiny.onnx.gz")
    before = ts.compare(tmp_path / "edited_netlist.yaml", ours).ops.set_index("name")["name_before"]
    assert (before["matmul_4"], before["matmul_8"]) == ("matmul_8", "layer_0_scores_MatMul")

    rows = "name, type, epoch, grid, tiles, cycles, limiter_cycles\n"
    (tmp_path / "op_perf.csv").write_text(
        rows + "matmul_8, matmul, 0,1x1, 1, 9, 9\nmatmul_14, matmul, 0,1x1, 1, 9, 9\n"
    )
    assert any(
        "paired by name, which is wrong" in text
        for text in ts.compare(tmp_path / "op_perf.csv", ours).warnings
    )
