"""PyBuda's CSV files: op_perf.csv, balancer_score.csv and the perf analyzer's reports from silicon."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.io.tables import Sheet, read_sheet
from tilescope.readers.pybuda.kinds import HEADERS
from tilescope.readers.pybuda.writers import INPUT_BANDWIDTHS, OUTPUT_BANDWIDTH

Row = dict[str, Any]
Rows = dict[str, Row]
"""Cells of the op table by op name and column. What is unknown is left out."""

_GRID = re.compile(r"(\d{1,3})\s*[x×X,]\s*(\d{1,3})")
_PIPES = {f"in{index}": (f"required_input_bw_{index}", f"input_pipe_bw_{index}") for index in range(16)} | {
    "output": ("required_output_pipe_bw_0", "output_pipe_bw_0")
}
_SILICON_NUMBERS = (
    "kernel_runtime_per_input",
    "kernel_math_utilization",
    "bw_bound_runtime_per_input",
    *(column for pair in _PIPES.values() for column in pair),
)


def _records(sheet: Sheet, path: Path, warnings: list[str]) -> list[tuple[int, Row]]:
    warnings += sheet.warnings
    if sheet.frame.empty:
        raise InputError("has a header and no whole row. It may be half-written; open it again.", path=path)
    return [
        (line, {key: cell for key, cell in record.items() if isinstance(cell, str) or math.isfinite(cell)})
        for line, record in zip(sheet.frame.index, sheet.frame.to_dict("records"), strict=True)
    ]


def _grid(text: str) -> Row:
    if not (found := _GRID.search(text)):
        return {}
    rows, cols = map(int, found.groups())
    return {"grid": f"{rows}x{cols}", "grid_shape": (rows, cols), "cores": rows * cols}


def read_op_perf(path: Path, warnings: list[str]) -> Rows:
    counts = ("epoch", "tiles", "cycles", "limiter_cycles")
    bandwidths = (*INPUT_BANDWIDTHS, OUTPUT_BANDWIDTH)
    sheet = read_sheet(
        path, HEADERS["op_perf"], texts=("name", "type", "grid"), wholes=counts, decimals=bandwidths
    )
    rows: Rows = {}
    for line, cells in _records(sheet, path, warnings):
        name, grid = cells.get("name"), _grid(cells.get("grid", ""))
        if name is None or not grid:
            warnings.append(f"{path.name}, line {line}: left out, for want of a name and a grid such as 3x1.")
            continue
        if name in rows:
            warnings.append(f"{path.name}, line {line}: {name} is listed again, and this row is used.")
        row = rows[name] = {key: round(cells[key]) for key in counts if 0 <= cells.get(key, -1) < 2**53}
        row |= {"name": name, "type": cells.get("type"), **grid}
        if "cycles" in row and "limiter_cycles" in row:
            if row["limiter_cycles"] < row["cycles"] and line == sheet.frame.index[-1]:
                del row["limiter_cycles"]
                warnings.append(f"{path.name} is half-written: line {line} stops inside limiter_cycles.")
            else:
                row["bound"] = "data movement" if row["limiter_cycles"] > row["cycles"] else "compute"
        if cells.get(OUTPUT_BANDWIDTH, 0) > 0:
            row["bandwidths"] = tuple(cells.get(key, 0.0) for key in bandwidths)
    if not rows:
        raise InputError("has no row with an op's name and grid. Check the file.", path=path)
    return rows


def read_scores(path: Path, warnings: list[str]) -> tuple[dict[int, float], float | None]:
    """Inputs per second at 1 GHz: for each epoch, and in total."""
    sheet = read_sheet(path, HEADERS["score"], texts=("epoch",), decimals=("score",))
    scores: dict[int, float] = {}
    total = None
    for line, cells in _records(sheet, path, warnings):
        epoch, score = cells.get("epoch", "").lower(), cells.get("score", -1)
        # A policy that keeps no score, such as CNN, writes a total of 0 and no epochs.
        if epoch == "total" and (score > 0 or (score == 0 and not scores)):
            total = score
        elif (number := re.fullmatch(r"(\d{1,9})([.,]0+)?", epoch)) and score > 0:
            scores[int(number[1])] = score
        else:
            warnings.append(f"{path.name}, line {line}: left out. Expected an epoch or `total`, and a score.")
    if total is None:
        warnings.append(f"{path.name} has no `total` row, so it may be half-written.")
    elif scores and not math.isclose(total * sum(1 / score for score in scores.values()), 1, rel_tol=0.01):
        warnings.append(f"{path.name}: its total does not follow from its epochs. It may be half-written.")
    return scores, total


def read_silicon(path: Path, warnings: list[str]) -> Rows:
    """A report with a row for each core gives each op its slowest."""
    texts = ("op_name", "graph_name", "global_epoch_ids", "first_to_last_input", "grid_size")
    sheet = read_sheet(
        path,
        HEADERS["silicon"],
        texts=(*texts, "slowest_operand", "warnings"),
        wholes=("kernel_total_runtime", "bw_bound_total_runtime"),
        decimals=_SILICON_NUMBERS,
    )
    rows: Rows = {}
    for line, cells in _records(sheet, path, warnings):
        if (name := cells.get("op_name")) is None:
            warnings.append(f"{path.name}, line {line}: left out, for want of an op_name.")
            continue
        row = _measured(cells) | {"name": name}
        if name not in rows or row.get("limiter_cycles", 0) > rows[name].get("limiter_cycles", 0):
            rows[name] = row
    return rows


def _measured(cells: Row) -> Row:
    row = _grid(cells.get("grid_size", ""))
    span = re.fullmatch(r"(\d{1,9})\s*->\s*(\d{1,9})", cells.get("first_to_last_input", ""))
    inputs = int(span[2]) - int(span[1]) + 1 if span else 0
    for column, kind in (("cycles", "kernel"), ("limiter_cycles", "bw_bound")):
        if inputs > 0 and f"{kind}_total_runtime" in cells:
            row[column] = round(cells[f"{kind}_total_runtime"] / inputs)
        elif f"{kind}_runtime_per_input" in cells:
            row[column] = round(cells[f"{kind}_runtime_per_input"])
    if "cycles" in row and "limiter_cycles" in row:
        row["bound"] = _slowest_pipe(cells) if row["limiter_cycles"] > row["cycles"] else "compute"
    elif "cycles" in row:
        row["limiter_cycles"] = row["cycles"]
    if epoch := re.search(r"\d{1,9}", cells.get("global_epoch_ids", "")):
        row["epoch"] = int(epoch[0])
    for column, key in (
        ("graph", "graph_name"),
        ("flops_pct", "kernel_math_utilization"),
        ("advice", "warnings"),
    ):
        if cells.get(key, "N/A") != "N/A":
            row[column] = cells[key]
    return row


def _slowest_pipe(cells: Row) -> str:
    ratios = {
        pipe: cells[required] / cells[actual]
        for pipe, (required, actual) in _PIPES.items()
        if required in cells and cells.get(actual, 0) > 0
    }
    pipe = max(ratios, key=ratios.__getitem__) if ratios else cells.get("slowest_operand", "")
    pipe = pipe.replace("input-", "in")
    return "write" if pipe == "output" else f"read {pipe}" if pipe in _PIPES else "data movement"
