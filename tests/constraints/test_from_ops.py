from pathlib import Path

import pandas as pd
import pytest
from support.profiles import op, tensor, write_capture
from support.ttnn import real_ttnn

import tilescope as ts
from tilescope.constraints import Query, ops, printed, query_for_op
from tilescope.constraints.query import Shard
from tilescope.model.report import Chip

DATA = Path(__file__).parents[1] / "readers/ttnn/data"
ROWS = "DEV_0_L1_HEIGHT_SHARDED"
BLOCKS = {"in0_block_w": 2, "out_subblock_h": 1, "out_subblock_w": 4, "per_core_M": 3, "per_core_N": 4}


def shard_spec(width):
    cores = "{[(x=0;y=0) - (x=3;y=0)]; [(x=0;y=1) - (x=1;y=1)]}"
    return f"ShardSpec(grid={cores};shape={{96; {width}}};orientation=ShardOrientation::ROW_MAJOR)"


def profiled(tmp_path, code, attributes, tensors):
    report = ts.open(
        write_capture(tmp_path / "ops.csv", [op(code, cores=6, attributes=attributes, tensors=tensors)])
    )
    return query_for_op(report, report.ops["name"][0])


def test_a_profiled_matmul_keeps_its_shards_and_its_program_config(tmp_path):
    blocks = ";".join(f"{key}={value}" for key, value in BLOCKS.items())
    config = f"{ops.MATMUL_1D}({ops.GRID}=(x=4;y=2);{blocks};"
    config += "fused_activation=UnaryWithParam(op_type=UnaryOpType::GELU;param={1});mcast_in0=0)"
    tensors = [tensor(512, 64, memory=ROWS), tensor(64, 128, "BFLOAT8_B"), tensor(512, 128, memory=ROWS)]
    attributes = f"{{'output_mem_config': '{shard_spec(128)}'; 'program_config': '{config}'}}"
    query, notes = profiled(tmp_path, "MatmulDeviceOperation", attributes, tensors)
    shard = {"sharding": "height", "grid_xy": [4, 2]}
    expected = {
        "op": "matmul",
        "inputs": [
            {"shape": [1, 1, 512, 64], "memory": shard | {"shard_shape": [96, 64]}},
            {"shape": [1, 1, 64, 128], "dtype": "bfp8_b"},
        ],
        "output_memory": shard | {"shard_shape": [96, 128]},
        "program_config": {"type": ops.MATMUL_1D, ops.GRID: [4, 2], **BLOCKS}
        | {"mcast_in0": False, "fused_activation": "gelu"},
        "compute_config": {"math_fidelity": "HiFi2"},
    }
    assert query == Query.parse(expected) and "no shard shapes" in notes[0]
    assert real_ttnn().ask(query).reason is None


def test_a_profile_names_the_member_of_a_family(tmp_path):
    attributes = f"{{'binary_op_type': 'BinaryOpType::MUL'; 'memory_config': '{shard_spec(64)}'}}"
    query, _ = profiled(tmp_path, "BinaryNgDeviceOperation", attributes, [tensor(512, 64, memory=ROWS)] * 3)
    assert query.op == "multiply"
    assert {each.memory for each in query.inputs} == {Shard("height", (4, 2), (96, 64))}


@pytest.mark.parametrize(
    ("file", "name", "memory"),
    [
        ("attention.mlir", "matmul_2", Shard("height", (8, 2), (32, 256))),
        ("graph-sharded.json.gz", "ShardedToInterleaved_2", Shard("block", (4, 2), (128, 128))),
    ],
)
def test_mlir_and_captures_state_their_shards(file, name, memory):
    query, notes = query_for_op(ts.open(DATA / file), name)
    assert (query.inputs[0].memory, notes) == (memory, [])


def test_tt_mlir_writes_a_program_config_in_snake_case():
    blocks = ", ".join(f"{key.lower()} = {value}" for key, value in BLOCKS.items())
    text = f"#ttnn.matmul_multi_core_reuse_program_config<{ops.GRID} = #ttnn.core_coord<8, 4>, {blocks}>"
    found = printed.program_config(text, ops.OPS["matmul"].program_configs)
    assert found == {"type": ops.MATMUL_BATCHED, ops.GRID: [8, 4], **BLOCKS}


def test_every_stand_in_is_named():
    row = {"name": "fused", "type": "fused_op", "in_shapes": ((64, 32),), "in_formats": "Bfp2_b"}
    query, notes = query_for_op(ts.Report(ops=pd.DataFrame([row]), chip=Chip("grayskull", 10, 12)), "fused")
    assert query == Query.parse({"op": "relu", "inputs": [{"shape": [64, 32]}]})
    assert all(word in note for word, note in zip(("fused_op", "grayskull", "Bfp2_b"), notes, strict=True))


def test_sharded_matmuls_that_ran_on_a_card_are_legal(corpus):
    report = ts.open(corpus / "ttnn-perf/data/bh_p100_dlv3.csv.gz")
    matmuls = report.ops[report.ops["type"] == "Matmul"].drop_duplicates("in_shapes")
    queries = [query_for_op(report, name)[0] for name in matmuls["name"]]
    sharded = [query for query in queries if isinstance(query.inputs[0].memory, Shard)]
    assert sharded and all(query.program_config for query in sharded)
    assert {answer.reason for answer in real_ttnn().ask_all(sharded)} == {None}
