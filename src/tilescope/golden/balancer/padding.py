"""Padding: a repair for an op whose size in tiles has a prime factor too large for a grid or for L1.

The extra tiles exist only in the netlist. Consumers drop them, so no value changes.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from tilescope.errors import InputError
from tilescope.golden.balancer.blocks import Pair, is_smooth
from tilescope.golden.balancer.fused_parts import SubOp
from tilescope.golden.balancer.target import count
from tilescope.golden.balancer.work import Input, Work
from tilescope.knobs import KnobValues
from tilescope.netlist import Shape, Tm

MAX_TRIES = 10
_SPARSE_TRIES = 2


def forbidding_knob(work: Work, knobs: KnobValues) -> str:
    """The setting that keeps this op from being padded, or an empty string."""
    for name in ("PYBUDA_DISABLE_PADDING_PASS", "PYBUDA_PADDING_PASS_DISABLE_BUDA_OP"):
        if knobs.flag(name):
            return name
    name = "PYBUDA_PADDING_PASS_MATMUL" if work.is_product else "PYBUDA_PADDING_PASS_ELEMENT_WISE"
    name = "PYBUDA_PADDING_PASS_SPARSE_MATMUL" if work.is_sparse else name
    return "" if knobs.flag(name) else name


def paddings(work: Work) -> Iterator[Work]:
    """The op with its awkward axes raised to each of the next sizes that divide well."""
    rows, cols = (
        _smooth_from(size) if splits and not is_smooth(size) else itertools.repeat(size)
        for size, splits in zip(work.shape[1:], work.splits, strict=True)
    )
    # Trying a sparse matmul takes long, and if the first sizes do not fit, a larger one hardly ever does.
    for size in itertools.islice(
        zip(rows, cols, strict=False), _SPARSE_TRIES if work.is_sparse else MAX_TRIES
    ):
        if size != work.shape[1:]:
            yield _padded(work, size)


def as_requested(work: Work, knobs: KnobValues, *, gives_output: bool) -> Work:
    """Padding that the user asks for, whether or not the op needs it."""
    if (
        work.is_product
        and work.inputs[1].kind != "constant"
        and (rows := _row_table(knobs).get(work.shape.rows))
    ):
        return _padded(work, (rows, work.shape.cols))
    if (
        gives_output
        and knobs.flag("PYBUDA_PAD_OUTPUT_BUFFER")
        and work.shape.tiles >= count(knobs, "PYBUDA_PAD_OUTPUT_BUFFER_THRESHOLD_TILES")
    ):
        return next(paddings(work), work)
    return work


def _row_table(knobs: KnobValues) -> dict[int, int]:
    text = knobs.text("PYBUDA_PAD_MM") or "{}"
    try:
        table = ast.literal_eval(text) if text != "{}" else {}
    except (ValueError, SyntaxError, TypeError, RecursionError):
        table = None
    if isinstance(table, dict) and all(type(rows) is int for rows in table.values()):
        # A mapping given from Python arrives as JSON, whose keys are text.
        sizes = {int(key): rows for key, rows in table.items() if str(key).isdecimal()}
        if len(sizes) == len(table) and all(0 < key <= rows < 2**20 for key, rows in sizes.items()):
            return sizes
    raise InputError(f"PYBUDA_PAD_MM is {text!r}. Map rows of tiles to larger counts, as in {{7: 8}}.")


def _smooth_from(size: int) -> Iterator[int]:
    return filter(is_smooth, itertools.count(size))


def _padded(work: Work, size: Pair) -> Work:
    extra = size[0] - work.shape.rows, size[1] - work.shape.cols

    def along(rows: bool, cols: bool) -> Pair:
        return extra[0] * rows, extra[1] * cols

    def padded_part(part: SubOp) -> SubOp:
        full_size = part.shape.rows == work.shape.rows, part.shape.cols == work.shape.cols
        return part._replace(shape=_grown(part.shape, along(*full_size)))

    return work._replace(
        shape=_grown(work.shape, extra),
        inputs=tuple(_padded_input(source, along(*source.follows)) for source in work.inputs),
        parts=tuple(map(padded_part, work.parts)),
        padding=(work.padding[0] + extra[0], work.padding[1] + extra[1]),
    )


def _padded_input(source: Input, extra: Pair) -> Input:
    """A broadcast just goes further, and a parameter is stored padded. The rest is padded as it is read."""
    seen = _grown(source.seen, extra)
    sizes = {"r": seen.rows, "c": seen.cols}
    tms = tuple(
        tm._replace(factor=sizes[tm.axis]) if tm.kind == "broadcast" and tm.axis in sizes else tm
        for tm in source.tms
    )
    rest = extra[0] * (not source.broadcasts("r")), extra[1] * (not source.broadcasts("c"))
    if source.is_fixed and all(tm.axis for tm in tms):
        return source._replace(stored=_grown(source.stored, rest), tms=tms, seen=seen)
    return source._replace(tms=(*tms, Tm("pad", tiles=rest)) if any(rest) else tms, seen=seen)


def _grown(shape: Shape, extra: Pair) -> Shape:
    return Shape(shape.z, shape.rows + extra[0], shape.cols + extra[1])
