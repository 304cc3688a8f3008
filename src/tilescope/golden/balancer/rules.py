"""Everything that decides which op models are legal, in one hashable value that caches can key on."""

from __future__ import annotations

from dataclasses import dataclass

from tilescope.chips.devices import Device
from tilescope.golden.balancer.target import Target, count
from tilescope.knobs import KnobValues
from tilescope.netlist import CycleModel, Route
from tilescope.netlist.cycle_model import SparseCounts


@dataclass(frozen=True)
class Rules:
    device: Device
    microbatch: int
    input_route: Route
    output_route: Route
    """How an op reads from the host, and writes to it."""
    preload_parameters: bool
    single_buffer_fallback: bool
    legacy_ublock: bool
    kernel_broadcast: bool
    min_matmul_buffer: bool
    min_buffer_in1: bool
    min_depthwise_buffer: bool
    stream_outputs: bool
    max_matmul_stream: int
    """0 is no limit."""
    smaller_u_kt: bool
    """Whether the divisors of the largest `u_kt` that fits are offered too."""
    extra_overlay_bytes: int
    rough_pipes: bool
    """Pipes are judged by their grids alone, and not tile by tile."""
    cycle_model: CycleModel


def read_rules(target: Target, knobs: KnobValues) -> Rules:
    inputs_on_host = target.arch != "grayskull" and knobs.flag("PYBUDA_ENABLE_INPUT_QUEUES_ON_HOST")
    min_matmul_buffer = not knobs.flag("PYBUDA_DISABLE_MIN_MATMUL_BUFFER")
    return Rules(
        device=target.device,
        microbatch=target.microbatch,
        input_route="host" if inputs_on_host else "dram",
        output_route="host" if knobs.flag("PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST") else "dram",
        # PyBuda streams them by default only when verification is off, and this device always verifies.
        preload_parameters=not knobs.flag("PYBUDA_DEFAULT_DRAM_PARAMETERS"),
        single_buffer_fallback=knobs.flag("PYBUDA_ENABLE_SINGLE_BUFFER_FALLBACK"),
        legacy_ublock=knobs.flag("PYBUDA_LEGACY_UBLOCK_SHAPE"),
        kernel_broadcast=not knobs.flag("PYBUDA_DISABLE_KERNEL_BROADCAST"),
        min_matmul_buffer=min_matmul_buffer,
        min_buffer_in1=min_matmul_buffer and knobs.flag("PYBUDA_MIN_MATMUL_BUFFER_ALLOW_IN1"),
        min_depthwise_buffer=not knobs.flag("PYBUDA_DISABLE_MIN_DEPTHWISE_BUFFER"),
        stream_outputs=not knobs.flag("PYBUDA_DISABLE_STREAM_OUTPUT"),
        max_matmul_stream=count(knobs, "PYBUDA_SUPRESS_T_FACTOR_MM"),
        smaller_u_kt=not knobs.flag("PYBUDA_DISABLE_ENUMERATE_U_KT"),
        extra_overlay_bytes=count(knobs, "TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE"),
        rough_pipes=knobs.flag("PYBUDA_RESOURCE_USAGE_FALLBACK_MODE"),
        cycle_model=read_cycle_model(knobs),
    )


def read_cycle_model(knobs: KnobValues) -> CycleModel:
    counts: SparseCounts = "total"
    if knobs.flag("PYBUDA_TEMP_SCALE_SPARSE_ESTIMATE_ARGS"):
        counts = "slowest" if knobs.flag("PYBUDA_TEMP_SPARSE_ESTIMATE_ARGS_PER_CORE") else "mean"
    is_new = knobs.flag("PYBUDA_TEMP_ENABLE_NEW_FUSED_ESTIMATES")
    return CycleModel(
        first_sparse_formula=not knobs.flag("PYBUDA_TEMP_ENABLE_NEW_SPARSE_ESTIMATES"),
        sparse_counts=counts,
        sparse_waiting=knobs.flag("PYBUDA_TEMP_ENABLE_SPARSE_MM_SERIALIZATION_FACTOR"),
        unary_by_tile=knobs.flag("PYBUDA_TEMP_ELT_UNARY_ESTIMATES_LEGACY"),
        fused_by_tile=0 if is_new else max(count(knobs, "PYBUDA_FUSED_OP_MULTIPLIER"), 1),
        pcie_as_dram=not knobs.flag("PYBUDA_TEMP_BALANCER_MODEL_PCIE_BW"),
        preloads_as_noc=knobs.flag("PYBUDA_TEMP_DISABLE_MODEL_KB_PROLOGUE_BW"),
    )
