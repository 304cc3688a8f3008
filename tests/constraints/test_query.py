import ast
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilescope import InputError
from tilescope.constraints import Query, ops, snippet
from tilescope.constraints.query_file import read_query_file

SHARD = {"sharding": "block", "grid_xy": [2, 2], "shard_shape": [32, 32]}
CONFIG = {"type": ops.MATMUL_BATCHED, ops.GRID: [2, 2], "in0_block_w": 1, "out_subblock_h": 1}
CONFIG |= {"out_subblock_w": 1, "per_core_M": 1, "per_core_N": 1}
MATMUL = {
    "op": "matmul",
    "inputs": [{"shape": [64, 64], "memory": SHARD}, {"shape": [64, 64]}],
    "program_config": CONFIG,
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"op": "matmull"}, "op: expected one of matmul"),
        ({"arch": "grayskull"}, "arch: expected one of wormhole_b0, blackhole"),
        ({"inputs": [{"shape": [32, 32]}]}, "inputs: expected a list of 2 tensors"),
        ({"inputs": [{"shape": [32]}, {"shape": [32, 0]}]}, "inputs[1].shape: expected"),
        ({"inputs": [{"shape": [32], "dtype": "fp64"}] * 2}, "inputs[0].dtype: expected"),
        (
            {"inputs": [{"shape": [32], "memory": {"sharding": "width"}}] * 2},
            "inputs[0].memory.grid_xy: missing",
        ),
        ({"output_memroy": "l1"}, "output_memroy: unknown field. Did you mean output_memory?"),
        ({"program_config": CONFIG | {"per_core_M": 1.5}}, "program_config.per_core_M: expected a whole"),
        ({"program_config": CONFIG | {"type": "open_device"}}, "program_config.type: expected one of"),
        ({"compute_config": {"fp32_dest_acc_en": "no"}}, "compute_config.fp32_dest_acc_en: expected true"),
        (
            {"program_config": CONFIG | {ops.GRID: [9999, 9999]}},
            f"program_config.{ops.GRID}: expected at most",
        ),
        ({"inputs": [{"shape": [10**9] * 2}] * 2}, "inputs[0].shape: expected at most"),
        ({"op": "add"}, "program_config: ttnn.add takes none"),
    ],
)
def test_a_malformed_query_names_its_field(change, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}"):
        Query.parse(MATMUL | change)


def test_names_may_be_written_as_in_ttnn_code():
    written = Query.parse({"op": "ttnn.relu", "inputs": [{"shape": [32], "dtype": "ttnn.bfloat8_b"}]})
    assert (written.op, written.inputs[0].dtype) == ("relu", "bfp8_b")


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["l1", "bf16", "x'\n", "block"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([*SHARD, "shape"]), inner),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from([*MATMUL, *CONFIG, "output_memory", "output_dtype", "attrs", "arch"]), anything)
def test_any_value_is_refused_in_words_or_survives_json_and_becomes_python(key, value):
    row = MATMUL | ({"program_config": CONFIG | {key: value}} if key in CONFIG else {key: value})
    try:
        query = Query.parse(row)
    except InputError as error:
        assert key in str(error)
    else:
        assert Query.parse(query.to_json()) == query
        ast.parse(snippet(query))


@pytest.mark.parametrize(
    "text", ['[{"op": 1}, {"op": 2}]', '{"rows": [{"op": 1}, {"op": 2}]}', '{"op": 1}\r\n{"op": 2}']
)
def test_a_file_is_a_list_recorded_rows_or_one_query_a_line(tmp_path, text):
    (path := tmp_path / "queries.json").write_text(text, encoding="utf-8-sig")
    assert read_query_file(path) == [{"op": 1}, {"op": 2}]
