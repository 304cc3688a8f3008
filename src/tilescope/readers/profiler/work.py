"""How much arithmetic and DRAM traffic an op stands for."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilescope.readers.profiler.categories import streams_its_tensors
from tilescope.readers.profiler.programs import ProfiledTensor, Program


@dataclass(frozen=True)
class OpWork:
    label: str
    """The op code with the sizes that matter."""
    flop: float = math.nan
    """With padding, which the cores multiply like any other value."""
    useful_flop: float = math.nan
    dram_bytes: float = math.nan
    """Each tensor counted once, so the least that the op can move."""
    sizes: str | None = None
    """M x K x N, as the label has them."""


def work_of(program: Program, *, corrected: bool) -> OpWork:
    """Unless `corrected`, by tt-perf-report's rules."""
    if program.is_matmul:
        return _matmul(program, corrected)
    if program.is_conv:
        return _conv(program)
    if "Halo" in program.code:
        return OpWork(_halo_label(program))
    if corrected and streams_its_tensors(program.code):
        # A later input may be the op's own output, allocated in advance.
        tensors = [program.input(0), program.output]
        return OpWork(program.code, dram_bytes=_dram_bytes(_whole(tensors), exponents=True))
    return OpWork(program.code)


def _whole(tensors: list[ProfiledTensor]) -> list[tuple[ProfiledTensor, float]]:
    return [(tensor, math.prod(tensor.padded)) for tensor in tensors]


def _dram_bytes(elements: list[tuple[ProfiledTensor, float]], *, exponents: bool) -> float:
    return sum(count * t.element_bytes(exponents=exponents) for t, count in elements if t.in_dram)


def _matmul(program: Program, corrected: bool) -> OpWork:
    left, right = program.input(0), program.input(1)
    flip_left, flip_right = (corrected and program.flag(f"transpose_{side}") for side in "ab")

    def sizes(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float, float, float]:
        m, k = (a[3], a[2]) if flip_left else a[2:]
        batch = (
            (program.number("nnz") or math.nan) if program.is_sparse else max(a[0], b[0]) * max(a[1], b[1])
        )
        return batch, m, k, b[2] if flip_right else b[3]

    if math.isnan(sum(left.padded + right.padded)):
        return OpWork(program.code)
    batch, m, k, n = sizes(left.padded, right.padded)
    if program.is_sparse:
        elements = [(left, batch * m * k), (right, batch * k * n), (program.output, batch * m * n)]
    else:
        # A third input one row high is the bias.
        bias = [tensor for tensor in program.inputs[2:3] if corrected and tensor.logical[2] <= 32]
        elements = _whole([left, right, *bias, program.output])
    batches = f"b={{{batch:.0f}}} x " if batch > 1 else ""
    written = f"{batches}{m:.0f} x {k:.0f} x {n:.0f}"
    return OpWork(
        f"{program.code} {written}",
        2 * batch * m * k * n,
        2 * math.prod(sizes(left.logical, right.logical)),
        _dram_bytes(elements, exponents=corrected),
        written,
    )


def _conv(program: Program) -> OpWork:
    window = math.prod(program.pair("window_hw") or [math.nan])
    m, k, n = program.output.padded[2], program.input(0).padded[3] * window, program.input(1).padded[3]
    if math.isnan(m * k * n):
        return OpWork(program.code)
    heights = (program.number(name) for name in ("per_core_out_matrix_height_ntile", "act_block_h_ntiles"))
    marks = ["ABH=" + "|".join("x" if height is None else str(height) for height in heights)]
    switches = {"ADB": "enable_act_double_buffer", "SR": "enable_split_reader"}
    marks += [mark for mark, name in switches.items() if program.flag(name) is not False]

    # The tensors' own logical sizes already include channel padding; the attributes hold the model's.
    shape = program.attribute("input_tensor_shape", r"\{(?:\d+[;,] ?){3}\d{1,9}\}")
    channels_in = float(shape.replace(",", ";").split(";")[-1][:-1]) if shape else program.input(0).logical[3]
    channels_out = program.number("output_channels") or program.output.logical[3]
    useful = (
        2 * program.output.logical[2] * window * channels_in * channels_out / (program.number("groups") or 1)
    )
    sizes = f"{m:.0f} x {k:.0f} x {n:.0f}"
    return OpWork(f"{program.code} {sizes} [{' '.join(marks)}]", 2 * m * k * n, useful, sizes=sizes)


def _halo_label(program: Program) -> str:
    window, stride, dilation = (
        "({},{})".format(*pair) if (pair := program.pair(f"{name}_hw")) else "x"
        for name in ("window", "stride", "dilation")
    )
    padding = (program.attribute("padding", r"\(\([^()]*\)[;,] ?\([^()]*\)\)") or "x").replace(";", ",")
    layout = program.attribute("memory_layout", r"[\w:]+") or "x"
    return f"{program.code} w={window} s={stride} p={padding} d={dilation} | {layout.split(':')[-1]}"
