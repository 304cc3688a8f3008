"""Every column of a report's tables, and every headline figure, declared once. docs/columns.md lists them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from types import UnionType
from typing import Any, Literal

from tilescope import wording
from tilescope.model.status import ProblemKind

Better = Literal["higher", "lower"]

BASIS_SUFFIX = "_basis"
"""Where a column's basis is mixed, a column of its name with this ending gives each row's."""

_WRITERS: dict[str, Callable[[Any], str]] = {
    "B": wording.size,
    "%": wording.percent_points,
    "fraction": wording.percent,
    "µs": wording.duration,
}


@dataclass(frozen=True)
class Field:
    """A column or a headline figure."""

    name: str
    type: type | UnionType
    """Of a cell that is not null. Whole numbers may be held as floats, as pandas does beside a null."""
    title: str
    help: str = ""
    unit: str = ""
    better: Better | None = None
    format: Callable[[Any], str] | None = None
    """How a value is written, where that does not follow from the unit."""
    short_title: str = ""
    """For the terminal, where the title is too wide."""

    def write(self, value: Any) -> str:
        """A value with its unit."""
        return (self.format or _WRITERS.get(self.unit, wording.plain))(value)

    @property
    def heading(self) -> str:
        """In a table, times are all in one unit, which then stands in the heading."""
        return f"{self.title}, µs" if self.unit == "µs" else self.title

    def write_cell(self, value: Any) -> str:
        """A value under `heading`."""
        return wording.number(value) if self.unit == "µs" else self.write(value)


def _by_name(*fields: Field) -> dict[str, Field]:
    return {each.name: each for each in fields}


def _alone(metric: Field) -> Field:
    help_text = f"{metric.title} of this op alone, run on the reference's inputs"
    return replace(metric, name=f"{metric.name}_alone", title=f"{metric.title} alone", help=help_text)


def _slowest(is_slowest: bool) -> str:
    return "▲ slowest" if is_slowest else ""


def _dest_width(is_fp32: bool) -> str:
    return "32-bit" if is_fp32 else "16-bit"


def _on_or_off(is_on: bool) -> str:
    return "on" if is_on else "off"


_METRICS = (
    Field(
        "pcc", float, "PCC", "Against float32, with earlier ops' error included", "", "higher", wording.pcc
    ),
    Field("rel_rms", float, "Error", "Relative RMS error, with earlier ops' included", "fraction", "lower"),
    Field("gain", float, "Gain", "Slope against the reference. PCC cannot see it", format="{:.3f}".format),
    Field("non_finite", int, "Inf, NaN", "Values not finite where the reference's are", better="lower"),
)

OPS = _by_name(
    # What the op is.
    Field("name", str, "Op", "What the op is called in tables and on the grid"),
    Field(
        "op_key", str, "Key", "The op's identity, unique in the report. Its name unless a reader knows better"
    ),
    Field("type", str, "Type", "Netlist op type, TT-NN op code, or kind of element", format=wording.op_type),
    Field("label", str, "Label", "The op code with the sizes that matter"),
    Field("sizes", str, "M x K x N", "Of a matmul or convolution, with padding"),
    Field("category", str, "Category", "Compute, DM, TM, CCL, Host or Other, as tt-perf-report groups ops"),
    Field("id", int, "ID", "Its row in the profile", format=wording.whole),
    Field("op_id", int, "Op id", "A watcher log's `h_id`", format=wording.whole),
    Field("call_count", int, "Call count", "The profiler's GLOBAL CALL COUNT", format=wording.whole),
    Field("section", str, "Section", "The signpost before it, or the test that it is part of"),
    Field("program", str, "Program", "The DaCe program that it is part of"),
    Field("graph", str, "Graph", "The netlist's graph that it is in"),
    Field("origin", tuple | str, "Origin", "The ONNX nodes that it came from, or its MLIR location"),
    Field("module", str, "Module", "The path of the model's own module that it came from"),
    Field("original_op_type", str, "Original type", "Its type before PyBuda decomposed it"),
    Field("layer", str, "Layer", "The framework's layer that it came from"),
    Field("source", str, "Source", "The line of a TT-NN program that called it, as `file.py:line`"),
    Field("callers", tuple, "Called from", "The program's lines that led to that one, the nearest first"),
    Field("host", bool, "On the host", "Whether it runs on the host"),
    Field("sparse", bool, "Sparse", "Whether it is a sparse matmul"),
    Field("gradient", bool, "Gradient", "Whether it accumulates a gradient"),
    Field("fused_parts", tuple, "Fused", "A fused op's parts, to read. A netlist's are `name (type)`"),
    Field("part_names", tuple, "Part names", "The name of each part of a fused op"),
    Field("part_types", tuple, "Part types", "The type of each part of a fused op"),
    Field("part_modules", tuple, "Part modules", "The module of each part of a fused op"),
    # Where it runs.
    Field("device", int, "Chip", "Chip number", format=wording.whole),
    Field("sub_device", str, "Sub-device", "The profiler's SUB DEVICE ID"),
    Field("epoch", int, "Epoch", "Temporal epoch", format=wording.whole),
    Field("cores", int, "Cores", "Number of cores"),
    Field("available_cores", int, "Available cores", "Worker cores that it could have used"),
    Field("shards", str, "Shards", "How many cores hold a shard of its output or input, and of what shape"),
    Field("grid", str, "Grid", "Rows × columns of cores"),
    Field("grid_shape", tuple, "Grid shape", "The same as two numbers", format=wording.shape),
    Field("transposed", bool, "Transposed", "Whether its grid lies transposed on the chip"),
    Field("grid_x", int, "First column", "Logical column of its first core"),
    Field("grid_y", int, "First row", "Logical row of its first core"),
    Field("grid_rows", int, "Rows", "Rows of the chip that it covers"),
    Field("grid_cols", int, "Columns", "Columns of the chip that it covers"),
    Field("tiles", int, "Tiles", "Tiles of its output"),
    Field("padded_tiles", tuple, "Padded tiles", "Rows and columns of tiles, where the balancer padded it"),
    Field("t", int, "t", "Slices in which its output is made"),
    Field("t_stream", tuple, "Streaming", "By how much its rows and columns are streamed"),
    Field("mblock", str, "mblock", "Rows × columns of ublocks on each core"),
    Field("ublock", str, "ublock", "Rows × columns of tiles in a ublock"),
    Field("u_kt", int, "u_kt", "Tiles of a matmul's inner dimension in a ublock"),
    # How long it takes.
    Field("cycles", int, "Cycles", "Kernel cycles for one core and one input", better="lower"),
    Field(
        "limiter_cycles",
        int,
        "Limiter cycles",
        "Of the kernel or its slowest transfer",
        "",
        "lower",
        None,
        "Limiter",
    ),
    Field("estimated_cycles", int, "Estimated cycles", "The estimate, where `cycles` is measured"),
    Field("estimated_limiter_cycles", int, "Estimated limiter", "The same for `limiter_cycles`"),
    Field(
        "bottleneck", bool, "Bottleneck", "The slowest of its epoch", format=_slowest, short_title="Slowest"
    ),
    Field("bound", str, "Bound by", "What limits the op", short_title="Bound"),
    Field("duration_us", float, "Time", "Time on the device. Of many calls, the median", "µs", "lower"),
    Field(
        "spread_us", float, "Spread", "Slowest chip minus fastest, or its calls' interquartile range", "µs"
    ),
    Field("host_us", float, "Host time", "Of the call on the host, with any compiling", "µs", "lower"),
    Field("calls", int, "Calls", "How often it ran"),
    Field("total_us", float, "Total time", "Of all its calls, unless it holds other rows", "µs", "lower"),
    Field("share_pct", float, "Share", "Its share of all ops' time", "%"),
    Field("gap_us", float, "Gap", "Idle time on the device before this op", "µs", "lower"),
    Field("imbalance_pct", float, "Imbalance", "How far the slowest chip lags", "%", short_title="Uneven"),
    Field("tflops", float, "TFLOP/s", "Rate of arithmetic, with padding", "TFLOP/s"),
    Field("flops_pct", float, "Math use", "Share of its cores' peak FLOP rate", "%", "higher", None, "FLOPs"),
    Field("useful_pct", float, "Useful", "The part of its FLOPs that is not padding", "%", "higher"),
    Field("dram_gb_per_s", float, "DRAM rate", "With each DRAM tensor counted once", "GB/s"),
    Field("dram_pct", float, "DRAM use", "Share of the peak DRAM bandwidth", "%", short_title="DRAM"),
    Field("busy_pct", float, "Time busy", "Share of its epoch in which it computes", "%"),
    Field("starved_pct", float, "Time starved", "Share in which it waits for an input", "%"),
    Field("blocked_pct", float, "Time blocked", "Share in which it waits for room for its output", "%"),
    Field(
        "math_phases", int, "Math phases", "Products of two tiles, times the fidelity's phases", "", "lower"
    ),
    Field("advice", str, "Advice", "What to try, as one text"),
    Field("advice_items", tuple, "Advice items", "The same, one thing at a time"),
    # Its memory.
    Field("l1_bytes", int, "L1", "L1 use of each core", "B", "lower"),
    Field("l1_pct", float, "L1 share", "The same as a share of usable L1", "%", "lower"),
    Field("l1_tensor_bytes", int, "L1 tensors", "Of each bank, alive after the op", "B", "lower"),
    Field("l1_lowest_address", int, "Lowest tensor", "Its address, below which circular buffers must end"),
    Field("l1_buffers", dict, "L1 buffers", "Bytes by what holds them"),
    Field("cb_bytes", int, "Circular buffers", "Their part of L1, on the core that has most", "B", "lower"),
    Field("dram_bytes", int, "DRAM", "All that is allocated in one chip's DRAM after it", "B", "lower"),
    Field("weight_bytes", int, "Weight bytes", "Of its weight, unless an earlier op read that", "B", "lower"),
    # Its tensors and formats.
    Field("inputs", tuple, "Reads", "What it reads from. The edge table has more"),
    Field("in_shapes", tuple, "Input shapes", "The shape of each input", format=wording.shape),
    Field("in_formats", str, "Inputs", "The inputs' data formats, as one text"),
    Field("in_dtypes", tuple, "Input formats", "Each input's data format, as the file spells it"),
    Field("in_layouts", tuple, "Input layouts", "TILE or ROW_MAJOR for each input"),
    Field("in_memory", tuple, "Input memory", "Where each input lies, such as L1_HEIGHT_SHARDED"),
    Field("out_shape", tuple, "Output shape", "The shape of its output", format=wording.shape),
    Field("out_layout", str, "Output layout", "TILE or ROW_MAJOR"),
    Field("out_memory", str, "Output memory", "Where its output lies"),
    Field("out_format", str, "Output", "Output data format, as the file spells it"),
    Field("out_data_format", str, "Output format", "The same by PyBuda's name, whichever file it is from"),
    Field("weight_format", str, "Weights", "The weights' data format, as the file spells it"),
    Field("weight_data_format", str, "Weight format", "The same by PyBuda's name"),
    Field("intermed_format", str, "Intermediate", "Data format of its intermediate buffer"),
    Field("acc_format", str, "Accumulator", "Data format in which it accumulates"),
    Field("fidelity", str, "Fidelity", "Math fidelity"),
    Field("fp32_dest", bool, "Dest", "Accumulator width: whether it is 32 bits", format=_dest_width),
    Field("l1_accumulate", bool, "L1 sums", "Whether the packer may add its blocks in L1", format=_on_or_off),
    Field("approximate", bool, "Approximate", "Whether it runs in approximate mode", format=_on_or_off),
    Field("candidates", dict, "Candidates", "Its op models, by what became of them, if a knob asked"),
    # What an override may set.
    Field("legal_grids", tuple, "Legal grids", "Each as an override spells it"),
    Field("legal_formats", tuple, "Legal outputs", "The output formats that it can take"),
    Field("legal_weight_formats", tuple, "Legal weights", "The formats that its weights can take"),
    Field("can_fp32_dest", bool, "Can be 32-bit", "Whether it can accumulate in 32 bits"),
    Field("overridable", tuple, "Overridable", "The fields that it takes. Where given, it takes no others"),
    Field("overridden", tuple, "Overridden", "What overrides changed in a call of a TT-NN program"),
    # Its accuracy.
    *_METRICS,
    *map(_alone, _METRICS),
    Field(
        "error_share", float, "Blame", "Its share of the worst result's squared error", "fraction", "lower"
    ),
    Field("arithmetic", str, "Arithmetic", "`bit-exact`, `modelled`, `golden function only` or `unknown`"),
    Field("why", str, "Why", "What in its settings costs precision"),
    Field("note", str, "Note", "What its model of the arithmetic leaves out or assumes"),
    Field("masked", int, "Masked", "Values left out of the metrics, since they stand for a mask"),
)

CORES = _by_name(
    Field("x", int, "x", "Logical column"),
    Field("y", int, "y", "Logical row"),
    Field("op", str, "Op", "The name of the op that runs on it"),
    *(OPS[name] for name in ("device", "epoch", "l1_bytes", "rel_rms")),
    *(OPS[name] for name in ("busy_pct", "starved_pct", "blocked_pct")),
)

EDGES = _by_name(
    Field("producer", str, "From", "The key of the op that is read, or the name of an input or weight"),
    Field("consumer", str, "To", "The key of the op that reads it"),
    Field("operand", int, "Operand", "Which of the consumer's inputs it is, from 0"),
    Field("shape", tuple, "Shape", "Of the tensor, as the consumer sees it", format=wording.shape),
    Field("data_format", str, "Format", "Of the tensor, by PyBuda's name"),
)

_MESSAGE = Field("message", str, "Message", "What happened, in a sentence")
_LINE = Field("line", int, "Line", "The line of the log", format=wording.whole)

EVENTS = _by_name(
    Field("source", str, "Source", "The name of the log, or `watcher`"),
    _LINE,
    Field("time_s", float, "Time, s", "Since the watcher started", "s"),
    OPS["device"],
    Field("kind", str, "Kind", "Such as `stage`, `retry`, `error`, `dump` or `fault`"),
    _MESSAGE,
)

PROBLEMS = _by_name(
    Field("kind", str, "Kind", wording.listing((f"`{kind}`" for kind in ProblemKind), "or")),
    Field("cause", str, "Cause", "Which case of its kind it is, such as `fragmentation`"),
    Field("short_by_bytes", int, "Short by", "How much more room it needed, on one core or bank", "B"),
    _MESSAGE,
    Field("remedies", tuple, "Remedies", "What to try, the likeliest first, each with its basis"),
    Field("knobs", dict, "Knobs", "The settings that its remedies name, to try one at a time. Null unsets"),
    Field("role", str, "Role", "`cause`, `effect` of a problem above it, or `survived` if the run went on"),
    Field("op", str, "Op", "The name of the op at fault"),
    OPS["device"],
    Field("source", str, "Source", "The name of the file that tells of it"),
    _LINE,
    Field("count", int, "Times", "How often it was printed, by all ranks, retries and echoes"),
    Field("facts", dict, "Facts", "The figures and names in the message, and where it was raised"),
    Field("quote", str, "As printed", "The message itself, without prefixes and line breaks"),
)


def _cycles(name: str, title: str, help_text: str = "") -> Field:
    return Field(name, float, title, help_text, format="{:,.0f}".format)


INSIDE_OPS = _by_name(
    # Zones. Coordinates are the log's own.
    Field("processor", str, "Processor", "As the log spells it"),
    Field("zone", str, "Zone", "As the log spells it"),
    Field("count", int, "Count", "How many such zones have both a start and an end"),
    _cycles("total_cycles", "Total cycles", "Over all cores and launches"),
    _cycles("min_cycles", "Shortest", "In cycles"),
    _cycles("median_cycles", "Median", "In cycles"),
    _cycles("max_cycles", "Longest", "In cycles"),
    Field("max_core", str, "Longest on", "The core that had the longest, as x-y"),
    *(
        _cycles(f"{name}_{side}", f"{title} {side}")
        for name, title in {"count": "Count", "median_cycles": "Median", "max_cycles": "Longest"}.items()
        for side in ("before", "after")
    ),
    Field("median_cycles_change", float, "Change", "Of the median, in cycles", format="{:+,.0f}".format),
    Field("launch", int, "Launch", "Its number, from 1"),
    Field("op", str, "Op", "The op of the open profile that has this launch's id and time"),
    Field("chip", int, "Chip", "The log's PCIe slot"),
    OPS["call_count"],
    Field("trace", int, "Trace", "The id of the trace that was replayed"),
    Field("replay", int, "Replay", "Which replay of it"),
    _cycles("cycles", "Cycles", "From the first kernel's start to the last one's end, or the time in a zone"),
    replace(OPS["duration_us"], help="The same at the log's clock"),
    _cycles("start_spread_cycles", "First to last start", "Cycles between the first and last kernel's start"),
    Field(
        "unended_kernels", int, "Unended kernels", "Those with no end in the log. The time leaves them out"
    ),
    Field("x", int, "x", "Column on NoC 0, or as the log translates it"),
    Field("y", int, "y", "Row on NoC 0, or as the log translates it"),
    _cycles("start_cycles", "Starts after", "Cycles after the launch's first kernel began"),
    Field("share_pct", float, "Share", "Its share of the launch's time", "%"),
    _cycles("late_cycles", "Ends late by", "Cycles after the median core ended"),
    # Traffic.
    Field("noc", str, "NoC", "NOC_0 goes east and then south, NOC_1 north and then west"),
    Field("direction", str, "Towards", "The way in which the link leaves tile x-y"),
    Field("bytes", int, "Bytes", "Measured in a trace, and estimated for a netlist", "B"),
    Field("transfers", int, "Transfers", "How many"),
    _cycles("busy_cycles", "Cycles needed", "Estimated: the link's bytes over its bandwidth"),
    Field("kind", str, "Kind", "What the tile is"),
    Field("sent_bytes", int, "Sent", "Data that leaves the tile, whoever asked for it", "B"),
    Field("received_bytes", int, "Received", "Data that arrives at the tile", "B"),
    _cycles("read_wait_cycles", "Read waits", "Cycles at read barriers, summed over its processors"),
    _cycles("write_wait_cycles", "Write waits", "Cycles at write barriers, summed over its processors"),
    Field("user", str, "Used by", "The core and processor that issued it, or the op that it serves"),
    Field("type", str, "What", "The kind of call, or the operand"),
    Field("source", str, "From", "The tile that the data leaves"),
    Field("target", str, "To", "The tile that it reaches, or a multicast's rectangle"),
    _cycles("cycle", "Issued", "Cycles after the trace began"),
    Field("limit", str, "Limit", "`link` or `DRAM`"),
    Field("where", str, "Where", "The busiest one"),
    _cycles("floor_cycles", "Floor, cycles", "Estimated: the least time that its bytes need"),
)
"""The columns of the tables of zones and of NoC traffic."""

TABLES = {"ops": OPS, "cores": CORES, "edges": EDGES, "events": EVENTS, "problems": PROBLEMS}
"""By the attribute of a report that holds the table."""

FIGURES = _by_name(
    replace(OPS["pcc"], help="Of the model's output, against float32"),
    replace(OPS["rel_rms"], title="Relative RMS error", help="Of the model's output", short_title="Error"),
    Field("gain", float, "Gain", "Slope of the model's output against the reference"),
    replace(
        OPS["pcc"],
        name="judged_pcc",
        title="PCC by error",
        help="Held to the floor where PCC cannot see the output's error: the PCC of noise of that size",
    ),
    Field(
        "agreement",
        float,
        "Agreement",
        "First choices that are those of float32",
        "fraction",
        "higher",
        wording.share,
    ),
    Field(
        "kl",
        float,
        "KL divergence",
        "From float32's probabilities, in nats",
        better="lower",
        short_title="KL",
    ),
    Field("perplexity", float, "Perplexity", "Of the text, on the device", better="lower"),
    Field("reference_perplexity", float, "Float32 perplexity", "Of the same text, in float32"),
    replace(OPS["pcc"], name="cosine", title="Cosine", help="Of each embedding with float32's, the mean"),
    Field(
        "inputs_per_s",
        float,
        "Throughput",
        "From the slowest op of each epoch",
        "inputs/s",
        "higher",
        short_title="Inputs/s",
    ),
    Field("epochs", int, "Epochs", "Temporal epochs", better="lower"),
    Field("peak_l1_pct", float, "Peak L1", "The fullest core's share of usable L1", "%", "lower"),
    Field("peak_l1_bytes", int, "Peak L1 per core", "At the fullest moment of any op", "B", "lower"),
    Field("peak_dram_bytes", int, "Peak DRAM", "The most that is allocated on one chip", "B", "lower"),
    replace(OPS["math_phases"], help="Over all matmuls, convolutions and attention. A count, and no time"),
    replace(OPS["weight_bytes"], title="Weights", help="Of all matmuls and convolutions"),
    Field("microbatch", int, "Microbatch", "Inputs in each pass through an epoch"),
    Field("balancer_score", float, "Balancer score", "PyBuda's throughput at 1 GHz", better="higher"),
    Field(
        "dram_used_pct",
        float,
        "DRAM filled",
        "The share of the fullest chip's DRAM that queues take",
        "%",
        "lower",
    ),
    Field("tokens_per_s", float, "Decode", "Over all the sequences of a microbatch", "tokens/s", "higher"),
    Field("expected_inputs_per_s", float, "Expected speed", "As PyBuda logs it", "inputs/s", "higher"),
    Field("cycles_per_input", float, "Cycles per input", "Over all epochs of a simulation", better="lower"),
    Field("device_time_us", float, "Device time", "All ops' or kernels' time", "µs", "lower"),
    Field("gap_time_us", float, "Gaps under 1 ms", "Idle time between ops", "µs", "lower"),
    Field("long_gap_time_s", float, "Longer gaps", "Mostly compiling, or other host work", "s", "lower"),
    replace(OPS["dram_pct"], help="Of the peak bandwidth, over all device time"),
    Field("launches", int, "Launches", "In a device log"),
    Field("launch_time_us", float, "Median launch", "First kernel's start to last one's end", "µs", "lower"),
    Field("span_cycles", int, "Cycles traced", "From a NoC trace's first event to its last", better="lower"),
    Field("noc_floor_cycles", int, "Floor, cycles", "What the busiest link or DRAM needs", better="lower"),
    Field("call_time_us", float, "Median call", "Of the DaCe program that takes most time", "µs", "lower"),
    Field("total_time_us", float, "All calls", "Of all DaCe programs", "µs", "lower"),
    Field("host_time_ms", float, "Host time", "nvFuser's time on the host", "ms", "lower"),
    Field("compile_time_ms", float, "Compiling", "nvFuser's time spent compiling", "ms", "lower"),
)

NORMALISED = {"out_format": "out_data_format", "weight_format": "weight_data_format"}
"""For a column that each file spells in its own way, the column that has one spelling."""

UNITS = {name: each.unit for name, each in (FIGURES | OPS).items() if each.unit}

COMPARED = tuple(OPS[name] for name in ("limiter_cycles", "cycles", "duration_us", "l1_bytes", "rel_rms"))
"""The numbers of each op that a comparison shows."""


def with_bases(names: Iterable[str]) -> list[str]:
    """Each op column, followed by the one that gives its rows' bases where those differ."""
    return [each for name in names for each in (name, name + BASIS_SUFFIX)]


def op_field(name: str) -> Field:
    """The declaration of an op column. A plug-in's own column is titled with its name."""
    if (described := name.removesuffix(BASIS_SUFFIX)) != name:
        title = op_field(described).title
        return Field(name, str, f"{title} basis", f"Where each row's {title} came from")
    return OPS.get(name) or Field(name, object, name)
