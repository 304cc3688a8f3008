"""The op and core tables of a profile. Each distinct program is analysed once, however often it ran."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tilescope.readers.profiler.advice import HEADROOM_PCT, advise
from tilescope.readers.profiler.categories import category
from tilescope.readers.profiler.peaks import Peaks
from tilescope.readers.profiler.programs import Program
from tilescope.readers.profiler.work import work_of

BOUND_PCT = 65
"""An op that reaches this share of a peak is bound by it."""

_INTERMEDIATE_COLUMNS = ["flop", "dram_bytes", "peak_tflops", "is_matmul"]
_GRID = ("grid", "grid_shape", "grid_x", "grid_y", "grid_rows", "grid_cols")


def op_table(
    rows: pd.DataFrame, programs: Sequence[Program], peaks: Peaks, *, corrected: bool
) -> pd.DataFrame:
    described = pd.DataFrame([_describe(program, peaks, corrected) for program in programs])
    numbers = dict.fromkeys(["cores", "available_cores", *_GRID[2:]], "Int64")
    facts = described.astype(numbers | {"fp32_dest": "boolean"}).take(rows.program).reset_index(drop=True)

    time_us = rows.duration_us.where(rows.duration_us > 0)
    tflops = facts.flop / time_us / 1e6
    flops_pct = 100 * tflops / facts.peak_tflops
    dram_gb_per_s = facts.dram_bytes.where(facts.dram_bytes > 0) / time_us / 1e3
    dram_pct = 100 * dram_gb_per_s / peaks.dram_gb_per_s

    host = (facts.category == "Host") | (corrected & rows.kind.isin(["python_fallback", "tt_dnn_cpu"]))
    knows_dram = dram_pct.notna() | (corrected & (facts.dram_bytes == 0))
    judged = facts.is_matmul & flops_pct.notna() & knows_dram
    at_flop_peak, at_dram_peak = flops_pct >= BOUND_PCT, dram_pct >= BOUND_PCT
    # The first case that holds names the bound. tt-perf-report names none for an op that is no matmul.
    bounds = [
        (host, "HOST"),
        (~(judged | corrected), None),
        (at_flop_peak & at_dram_peak, "BOTH"),
        (at_dram_peak, "DRAM"),
        (at_flop_peak, "FLOP"),
        (judged, "SLOW"),
        (~judged, None),
    ]
    first_case = np.column_stack([holds for holds, _ in bounds]).argmax(axis=1)
    bound = np.array([name for _, name in bounds], dtype=object)[first_case]

    cases = pd.DataFrame({"program": rows.program, "bound": bound, "headroom": flops_pct < HEADROOM_PCT})
    cases = cases[judged]
    grouped = cases.groupby(list(cases))
    distinct = (
        tuple(advise(programs[at], limit, peaks, headroom=headroom, corrected=corrected)) or None
        for at, limit, headroom in grouped.size().index
    )
    advice = pd.DataFrame({"items": pd.Series(distinct, dtype=object)})
    advice["text"] = advice["items"].map(" • ".join, na_action="ignore")
    advice = advice.take(grouped.ngroup().to_numpy(int)).set_axis(cases.index)
    spent_us = rows.duration_us if corrected else rows.duration_us.add(rows.gap_us, fill_value=0)
    ops = facts.drop(columns=_INTERMEDIATE_COLUMNS).assign(
        name=_names(rows, facts["type"]),
        id=rows.id,
        device=rows.device.astype("Int64"),
        duration_us=rows.duration_us,
        gap_us=rows.gap_us,
        share_pct=100 * spent_us / spent_us.sum(),
        tflops=tflops,
        flops_pct=flops_pct,
        dram_gb_per_s=dram_gb_per_s,
        dram_pct=dram_pct,
        bound=bound,
        advice=advice["text"],
        advice_items=advice["items"],
        host=host,
        op_id=rows.op_id.astype("Int64"),
        call_count=rows.call_count.astype("Int64"),
        section=rows.section.astype(object),
        sub_device=rows.sub_device.astype(object),
        **{name: rows[name] for name in ("spread_us", "imbalance_pct") if name in rows},
    )
    if rows.signpost.any():
        ops["label"] = ops.label.mask(rows.signpost, ops["type"] + " (signpost)")
        ops["type"] = ops["type"].mask(rows.signpost, "signpost")
        ops["category"] = ops.category.mask(rows.signpost)
    for name in ("section", "sub_device"):
        if ops[name].isna().all():
            del ops[name]
    return ops


def core_table(ops: pd.DataFrame, rows: pd.DataFrame, programs: Sequence[Program]) -> pd.DataFrame:
    """Millions of rows for a long capture, hence the small types."""
    counts = np.array([len(program.stated_cores) for program in programs], dtype=np.int32)
    places = np.array([core for p in programs for core in p.stated_cores], dtype=np.int16).reshape(-1, 2)
    per_op = counts[rows.program]
    op = np.repeat(np.arange(len(ops), dtype=np.int32), per_op)
    offsets = (np.cumsum(counts) - counts)[rows.program] - (np.cumsum(per_op) - per_op)
    at = offsets.astype(np.int32)[op] + np.arange(len(op), dtype=np.int32)
    columns = {
        "device": rows.device.fillna(0).to_numpy(np.int16)[op],
        "epoch": pd.arrays.IntegerArray(np.zeros(len(op), np.int8), np.ones(len(op), bool)),
        "x": places[at, 0],
        "y": places[at, 1],
        "op": pd.Categorical.from_codes(op, ops["name"]),
    }
    return pd.DataFrame(columns, copy=False)


def _names(rows: pd.DataFrame, codes: pd.Series) -> pd.Series:
    """`Matmul_3` is the third on its chip, so a name outlasts a change of window and another run."""
    names = codes.astype("str").str.removesuffix("DeviceOperation") + "_" + rows.call.astype("str")
    for suffix in (rows.device.fillna(0).astype(int), rows.id):
        clash = names.duplicated(keep=False)
        if not clash.any():
            break
        names = names.mask(clash, names + "@" + suffix.astype("str"))
    return names


def _describe(program: Program, peaks: Peaks, corrected: bool) -> dict[str, Any]:
    work = work_of(program, corrected=corrected)
    # Such a matmul is launched on the whole grid, and computes on one core for each DRAM bank.
    cores = peaks.dram_sharded_cores if program.is_dram_sharded else program.cores
    dtypes = tuple(tensor.dtype for tensor in program.inputs)
    shapes = tuple(tensor.shape for tensor in program.inputs)
    return {
        "type": program.code,
        "label": work.label,
        "sizes": work.sizes,
        "category": category(program.code),
        "cores": program.cores if corrected else cores,
        "available_cores": program.available_cores,
        "useful_pct": min(100 * work.useful_flop / work.flop, 100),
        "fidelity": program.fidelity,
        "fp32_dest": program.flag("fp32_dest_acc_en"),
        "in_formats": ", ".join(filter(None, dtypes)) or None,
        "weight_format": program.input(1).dtype if program.is_matmul or program.is_conv else None,
        "out_format": program.output.dtype,
        "in_shapes": shapes if shapes and None not in shapes else None,
        "in_dtypes": dtypes or None,
        "in_layouts": tuple(tensor.layout for tensor in program.inputs) or None,
        "in_memory": tuple(tensor.placement for tensor in program.inputs) or None,
        "out_shape": program.output.shape,
        "out_layout": program.output.layout,
        "out_memory": program.output.placement,
        **dict(zip(_GRID, _rectangle(program.stated_cores), strict=True)),
        "flop": work.flop,
        "dram_bytes": work.dram_bytes,
        "peak_tflops": peaks.core_tflops.get(program.fidelity or "", math.nan) * cores,
        "is_matmul": program.is_matmul,
    }


def _rectangle(cores: Sequence[tuple[int, int]]) -> tuple[Any, ...]:
    if cores:
        xs, ys = zip(*cores, strict=True)
        rows, cols = max(ys) - min(ys) + 1, max(xs) - min(xs) + 1
        if rows * cols == len(cores):
            return f"{rows}x{cols}", (rows, cols), min(xs), min(ys), rows, cols
    return (None,) * len(_GRID)
