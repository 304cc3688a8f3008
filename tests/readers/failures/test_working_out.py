"""Figures and remedies, against worked calculations."""

import pytest
from support.failures import CLASH, TOO_LARGE, out_of_memory, overlay, problems

import tilescope as ts
from tilescope.analysis.memory_maps import cores_of


def advice(*lines):
    return " ".join(problems(*lines)[0]["remedies"])


@pytest.mark.parametrize(
    ("message", "cause", "short_by"),
    [
        (out_of_memory(16, 0, 0, 0, "L1_SMALL"), "not-reserved", 16),
        (out_of_memory(1001, 1000, 0, 1000), "never-fits", 1),
        (out_of_memory(301, 1000, 700, 300), "shortage", 1),
        (out_of_memory(300, 1000, 700, 299), "fragmentation", 1),
        (out_of_memory().partition(" (")[0].replace("is 1000", "is only 1000"), "unknown", None),
    ],
)
def test_the_cause_of_running_out_of_memory(message, cause, short_by):
    (problem,) = problems(message)

    assert (problem["kind"], problem["cause"], problem["short_by_bytes"]) == (
        "out-of-memory",
        cause,
        short_by,
    )
    assert all("[Basis: " in remedy for remedy in problem["remedies"])


@pytest.mark.parametrize(
    ("message", "fitting", "useless"),
    [
        (TOO_LARGE, "save 50 bf16 tiles", "allocate"),
        (out_of_memory(1500, 1000, 700), "in DRAM", "allocate"),
        (out_of_memory(500, 1000, 700), "gain 200 B", "reallocate"),
        (out_of_memory(250, 1000, 700), "reallocate", "l1_small_size"),
        (out_of_memory(64, 32768, 32768, 0, "L1_SMALL"), "l1_small_size=65536", "DRAM"),
        (
            "Program size (71000) too large for kernel config buffer (70656) on TENSIX",
            "Lower `worker_l1_size` by at least 344 B",
            "aise",
        ),
        (
            "Program size (25700) too large for kernel config buffer (25600) on ACTIVE_ETH",
            "debug",
            "worker_l1_size",
        ),
        (
            "Timed out while waiting for active ethernet core 24-25. Minimum tt-firmware version is 18.10.0",
            "tt-smi -r",
            "firmware",
        ),
        ("Calculated: pcc=0.12. Required: pcc=0.99.", "bisect", "threshold"),
        ("Calculated: pcc=0.97. Required: pcc=0.99.", "threshold", "HiFi"),
        (
            "Creating trace buffers of size 5000B on MeshDevice 1, but only 4000B is allocated",
            "trace_region_size=5000",
            "4000",
        ),
    ],
)
def test_remedies_fit_the_figures(message, fitting, useless):
    assert fitting in advice(message)
    assert useless not in advice(message)


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        ([overlay(65_409)], "128"),
        ([overlay(66_000), overlay(70_000, epoch=4)], "4608"),
        ([overlay(140_000, limit=65_408 + 65_536)], "74624"),
    ],
)
def test_the_overlay_knob_covers_the_largest_blob_and_what_was_already_set(lines, value):
    assert problems(*lines)[0]["knobs"] == {"TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE": value}


@pytest.mark.parametrize(
    ("message", "kind", "knob"),
    [
        ("RuntimeError: 2 Nodes have no valid grids, exiting", "legalize", "PYBUDA_DISABLE_PADDING_PASS"),
        (
            "Could not satisfy all constraints for edge: a.1 -> b.2",
            "legalize",
            "PYBUDA_GRAPHSOLVER_SELF_CUT_TYPE",
        ),
        ("Error: We failed to balance/place after 30 attempts", "legalize", "PYBUDA_BALANCER_POLICY_TYPE"),
        (
            "Device runtime exceeded timeout of 500 seconds, a possible hang is detected.",
            "timeout",
            "TT_BACKEND_TIMEOUT",
        ),
        ("Illegal grid shape chosen for op 'matmul_2' override, grid_shape: 3x3", "legalize", None),
        (
            "Out of Memory: Cannot allocate at an address below 4000. Allocation at 3000",
            "out-of-memory",
            None,
        ),
        (
            "Not enough space after considering dependencies to allocate 64 B L1 across 2 banks",
            "out-of-memory",
            None,
        ),
        ("Trace buffer at address 4096 overlaps with DRAM activity", "trace-region", None),
        (
            "400 unique+common runtime args targeting kernel reader on 0-0 are too large",
            "program-size",
            None,
        ),
        ("ETH training timed out after 900 ms", "link", None),
        ("Timed out after waiting 1000 ms for ARC to respond", "timeout", None),
        ("Atol comparison failed. Calculated: atol=0.5. Required: atol=0.16.", "pcc", None),
        ("Tensor mismatch on output_0\nPCC got=0.5, required=0.99", "pcc", None),
        ("AssertionError: PCC 0.91 below threshold 0.99", "pcc", None),
        ("TT_FATAL @ ../ttnn/matmul_op.cpp:12: Kt % in0_block_w == 0", "validation", None),
    ],
)
def test_other_wordings(message, kind, knob):
    (problem,) = problems(message)

    assert (problem["kind"], next(iter(problem["knobs"] or ()), None)) == (kind, knob)
    assert problem["message"] and problem["remedies"]


def test_a_clash_is_drawn_by_address_with_its_cores():
    explanation = ts.explain(CLASH)
    cores = cores_of(explanation.to_json()["problems"][0])

    assert explanation.memory_map()[["lane", "role", "start", "end"]].to_numpy().tolist() == [
        ["held", "reserved", 0, 105_824],
        ["held", "free", 105_824, 900_000],
        ["wanted", "request", 105_824, 1_000_032],
        ["wanted", "missing", 900_000, 1_000_032],
        ["held", "tensors", 900_000, 1_499_136],
    ]
    assert (len(cores), cores["affected"].sum()) == (64, 32)


@pytest.mark.parametrize(("need", "missing"), [(250, 50), (500, 200), (1500, 500)])
def test_the_part_of_a_bank_that_is_drawn_as_missing_is_the_shortfall(need, missing):
    drawn = ts.explain(out_of_memory(need, 1000, 700, 200)).memory_map().set_index("role")

    assert drawn.loc["missing", "end"] - drawn.loc["missing", "start"] == missing
