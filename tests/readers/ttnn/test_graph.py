"""The captures were made by ttnn 0.81.1 on a mock Wormhole.

`graph-sharded` is relu(x), a move to interleaved L1, then an add of b into DRAM. x (256x512, in 128x128
shards) and b (256x512, interleaved in L1) are bfloat16, and were allocated before the capture began.
"""

import gzip
import json
from pathlib import Path

import pytest

import tilescope
from tilescope.readers.l1 import L1Timeline, holdings

DATA = Path(__file__).with_name("data")


def loaded(name):
    return json.loads(gzip.decompress((DATA / f"{name}.json.gz").read_bytes()))


def opened(tmp_path, document):
    (path := tmp_path / "capture.json").write_text(
        document if isinstance(document, str) else json.dumps(document)
    )
    return tilescope.open(path)


def test_peaks_agree_with_ttnns_own_accounting():
    report = tilescope.open(DATA / "graph-mlp-no-dispatch.json.gz")
    held = holdings(report)
    is_buffer = held["role"] == "circular buffers"
    # extract_resource_usage_per_core gives peak_dataflow_buffer 237568 and peak_l1 16384 for this capture.
    assert held[is_buffer].groupby("op")["bytes_per_core"].sum().max() == 237_568
    assert held[~is_buffer].groupby("op")["bytes_per_core"].sum().max() == 16_384
    timeline = report.part(L1Timeline)
    assert (timeline.peak_op, timeline.peak.sizes()) == (
        "LayerNorm_1",
        {"circular buffers": 237_568, "output": 4096},
    )
    assert list(report.ops["cores"]) == [8, 32, 64, 64, 64, 8]
    assert report.ops["in_shapes"][1] == ((256, 512), (512, 1024))
    assert report.ops["inputs"][5] == ("BinaryNg_5",), "through a reshape that is only a view"
    assert report.warnings == []


def test_tensors_from_before_the_capture_count_and_aliased_buffers_do_not():
    report = tilescope.open(DATA / "graph-sharded.json.gz")
    shard, spread = 128 * 128 * 2, 256 * 512 * 2 // 64
    assert list(report.ops["l1_bytes"]) == [
        2 * shard + spread,
        2 * shard + 2 * spread,
        shard + 2 * spread + 3 * 4096,
    ]
    relu = report.part(L1Timeline).maps["Unary_1"]
    assert [sum(h.bytes_per_core for h in relu.on_core(*core)) for core in ((3, 1), (4, 1))] == [
        2 * shard + spread,
        spread,
    ]
    assert report.ops["cores"][0] == 8
    add = report.cores[report.cores["op"] == "BinaryNg_3"]["l1_bytes"]
    assert add.value_counts().to_dict() == {2 * spread + 3 * 4096: 56, shard + 2 * spread + 3 * 4096: 8}


def test_a_report_matches_its_allocator_snapshots_and_says_that_buffers_are_missing(tmp_path):
    document = loaded("graph-mlp-report")
    for snapshot in document["per_operation_buffers"].values():
        snapshot.append({"address": 1_400_000, "buffer_type": 1, "max_size_per_bank": 1000})
    report = opened(tmp_path, document)
    expected = [
        sum(
            entry["max_size_per_bank"]
            for entry in document["per_operation_buffers"][str(node["counter"])]
            if entry["buffer_type"] == 1
        )
        for node in document["graph"]
        if node["node_type"] == "function_start" and node["params"]["name"].endswith("DeviceOperation")
    ]
    assert [
        sum(sizes.values()) - sizes.get("circular buffers", 0) for sizes in report.ops["l1_buffers"]
    ] == expected
    assert report.basis["l1_bytes"] == "lower bound"
    assert "NO_DISPATCH" in report.warnings[0]
    assert report.chip.usable_l1_bytes == 1_393_312
    assert (report.cores["op"] == "Matmul_2").sum() == 64, "its interleaved tensors are on every core"


def test_an_older_capture_with_texts_for_numbers_and_buffers_on_separate_cores(tmp_path):
    def scratch(size, cores):
        return (
            "circular_buffer_allocate",
            {"size": size, "core_range_set": cores, "globally_allocated": "false"},
            [],
        )

    nodes = [
        ("capture_start", {}, []),
        ("function_start", {"name": "ttnn::exp"}, []),
        ("tensor", {"shape": "ttnn.Shape([1, 30[32], 32])"}, [1]),
        ("buffer", {"type": "L1", "size": "6400"}, []),
        ("buffer_allocate", {"type": "L1", "size": "6400", "address": "0"}, [3]),
        scratch("1000", "{[(x=0,y=0) - (x=0,y=1)]}"),
        scratch("3000", "{[(x=1,y=0) - (x=1,y=0)]}"),
        ("error", {"error_operation": "ttnn::exp", "error_message": "Out of Memory"}, []),
    ]
    report = opened(tmp_path, [{"node_type": t, "params": p, "connections": c} for t, p, c in nodes])
    assert report.ops[["name", "l1_bytes", "cores", "in_shapes"]].values.tolist() == [
        ["exp_1", 3100, 3, ((1, 30, 32),)]
    ]
    assert report.findings == ["ttnn::exp failed: Out of Memory"]
    assert "never returned" in report.warnings[0]


def test_damaged_captures_are_refused_in_words(tmp_path):
    text = json.dumps(loaded("graph-sharded"), indent=1)
    with pytest.raises(tilescope.InputError, match=r"line \d+: is not valid JSON"):
        opened(tmp_path, text[:5000])
    with pytest.raises(tilescope.InputError, match="lacks 'size'"):
        opened(tmp_path, text.replace('"size"', '"bytes"'))
    assert "'L2' are not counted" in opened(tmp_path, text.replace('"L1"', '"L2"')).warnings[0]
    with pytest.raises(tilescope.InputError, match="records no op"):
        opened(tmp_path, [{"node_type": "capture_start"}])


def test_several_captures_keep_their_ops_apart():
    report = tilescope.open(DATA / "graph-sharded.json.gz", DATA / "graph-mlp-report.json.gz")
    assert report.ops["name"].is_unique and len(report.ops) == 9
    assert report.part(L1Timeline).peak_op == "graph-sharded.json.gz: ShardedToInterleaved_2"
