"""A golden run's knobs and per-op overrides, as the lines that tell a real PyBuda the same.

Three things in PyBuda's source shape them. Two rules that match one op and disagree abort the compile, so
defaults are options and no op is in two rules. PYBUDA_AMP_LIGHT adds its rule again just before the compile,
after the script's, so it is never exported. And an op that a rule gives an input format is not fused.
"""

from __future__ import annotations

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tilescope import wording
from tilescope.errors import InputError
from tilescope.knobs import KnobValues, pybuda
from tilescope.runs import Run
from tilescope.runs.tunable import HandedOverride, HandOff
from tilescope.toolchains.golden.taken import taken_overrides

if TYPE_CHECKING:
    from tilescope.model.report import Report
    from tilescope.toolchains.golden.carrying import Carried, Fields

_AS_OPTIONS = ("PYBUDA_DEFAULT_DF", "PYBUDA_AMP_LEVEL", "PYBUDA_AMP_LIGHT")
_MIXED = ("out_format", "weight_format", "fidelity", "fp32_dest")
_NEEDS_NETLIST = (
    "PyBuda numbers ops differently from the golden device, so these names would hit the wrong ops there. "
    "The right names need PyBuda's own netlist of this model."
)
_PYBUDA_FAILS = re.compile(r"PyBuda('s compile| itself)? would (fail|refuse|stop)")
_COMMENT_WIDTH = 100


def pybuda_snippet(run: Run) -> str:
    return pybuda_hand_off(run, None).text


def pybuda_hand_off(run: Run, real: Report | None) -> HandOff:
    overridden, refused = taken_overrides(run)
    cautions = _cautions(run)
    head = [
        _comment(
            "From Tilescope's golden device. Put it at the top of the script, before pybuda is imported."
        ),
        *_defaults(run),
        *map(_comment, cautions),
    ]
    found = _unnamed(overridden) if real is None else _named(run, overridden, real)
    listing = _listing("NOT APPLIED, here or in the golden run:", refused, with_reasons=True)
    if refused:
        names = wording.some_of(list(dict.fromkeys(row.op for row in refused)))
        cautions.append(
            f"The snippet leaves out {wording.count(len(refused), 'override')} that the golden run did not "
            f"take, for {names}. The end of the snippet says why."
        )
    text = "\n".join(filter(None, [*head, found.text, listing]))
    return HandOff(text, [*found.overrides, *refused], [*found.warnings, *cautions])


def _unnamed(overridden: Mapping[str, Fields]) -> HandOff:
    """The overrides' part of the snippet, with no netlist to name their ops."""
    rows = [HandedOverride(op, field, value, (), _NEEDS_NETLIST) for op, field, value in _each(overridden)]
    left = wording.count(len(rows), "per-op override")
    warning = f"The snippet leaves out {left}. {_NEEDS_NETLIST} Give it with Netlist (netlist=)."
    listing = _listing(f"NOT APPLIED. {_NEEDS_NETLIST} Give it to `tilescope handoff`.", rows)
    return HandOff(listing, rows, [warning] if rows else [])


def _named(run: Run, overridden: Mapping[str, Fields], real: Report) -> HandOff:
    """The overrides' part of the snippet, under the names of the real netlist."""
    carried, warnings = _carry(run, overridden, real)
    rows = [
        HandedOverride(
            op, field, value, tuple(dict.fromkeys(carried.targets[op, field])), carried.why_not(op, field)
        )
        for op, field, value in _each(overridden)
    ]
    blocks = [*map(_comment, warnings), *_rules(carried), _placing(carried.ops)]
    if missed := [row for row in rows if row.why_not]:
        blocks.append(_listing("NOT APPLIED, or not to all of the op:", missed, with_reasons=True))
        names = wording.some_of(list(dict.fromkeys(row.op for row in missed)))
        warnings.append(
            f"Of {wording.count(len(rows), 'override')}, {len(missed):,} could not be mapped to the netlist: "
            f"those of {names}. The end of the snippet says why."
        )
    return HandOff("\n".join(filter(None, blocks)), rows, warnings)


def _cautions(run: Run) -> list[str]:
    """What may keep PyBuda from doing as the golden device did, whatever the ops are called."""
    from tilescope.readers.golden_file import GoldenSummary

    summary = run.report.part(GoldenSummary) or GoldenSummary()
    cautions = [note for note in summary.notes if _PYBUDA_FAILS.search(note)]
    knobs = KnobValues(run.knobs, pybuda.catalogue())
    chips = knobs.number("PYBUDA_OVERRIDE_NUM_CHIPS") or 1
    if chips > 1 and not knobs.flag("PYBUDA_N300_DATA_PARALLEL"):
        cautions.append(f"PyBuda takes its chips from the device, so give TTDevice num_chips={chips}.")
    return cautions


def _each(overridden: Mapping[str, Fields]) -> list[tuple[str, str, Any]]:
    return [(op, field, value) for op, fields in overridden.items() for field, value in fields.items()]


def _carry(run: Run, overridden: Mapping[str, Fields], real: Report) -> tuple[Carried, list[str]]:
    from tilescope.analysis.mapping.ops import OpMapping
    from tilescope.netlist import Netlist
    from tilescope.toolchains.golden.carrying import Carried

    ours, theirs = run.report.part(Netlist), real.part(Netlist)
    if ours is None or theirs is None:
        raise InputError(f"Run {run.id} has no netlist to map. Use a run that compiled.")
    mapping = OpMapping(ours, theirs)
    carried, warnings = Carried(overridden, mapping), mapping.warnings
    catalogue = pybuda.catalogue()
    fusing = [
        name
        for name, text in run.knobs.items()
        if text is not None
        and name in catalogue
        and catalogue[name].group == catalogue["PYBUDA_DISABLE_OP_FUSING"].group
    ]
    if any(mapping.theirs.graph.ops[name].fused for name in carried.ops):
        breaks = ["an epoch break"] if any("epoch_break" in fields for fields in carried.ops.values()) else []
        if causes := [*fusing, *breaks]:
            warnings.append(
                f"Fused ops are named by number, and {' and '.join(causes)} may renumber them. Unless the "
                "netlist was compiled that way, compile it so and hand off again."
            )
    return carried, warnings


def _defaults(run: Run) -> list[str]:
    knobs = KnobValues(run.knobs, pybuda.catalogue())
    exported = "".join(
        f"os.environ[{json.dumps(name)}] = {json.dumps(text)}\n"
        for name, text in run.knobs.items()
        if name.startswith("PYBUDA_") and text and name not in _AS_OPTIONS
    )
    cleared = _comment(
        "Exported, these would change the settings below. PYBUDA_AMP_LIGHT is applied again after the "
        "script's rules, and undoes them."
    ) + "".join(f'os.environ.pop("{name}", None)\n' for name in _AS_OPTIONS)
    options = {}
    if default := knobs.text("PYBUDA_DEFAULT_DF"):
        options["default_df_override"] = f"pybuda.DataFormat.{default}"
    if knobs.is_set("TILESCOPE_FIDELITY"):
        options["math_fidelity"] = f"pybuda.MathFidelity.{knobs.text('TILESCOPE_FIDELITY')}"
    if knobs.flag("TILESCOPE_FP32_DEST"):
        options["accumulate_df"] = "pybuda.DataFormat.Float32"
    if level := knobs.number("PYBUDA_AMP_LEVEL"):
        options["amp_level"] = str(level)
    calls = _call("set_configuration_options", options) if options else ""
    if light := knobs.number("PYBUDA_AMP_LIGHT"):
        calls += f"pybuda.config._get_global_compiler_config().enable_amp_light({light})\n"
    return ["import os\n", exported + cleared, "import pybuda\n", calls]


def _rules(carried: Carried) -> list[str]:
    alike: dict[str, list[str]] = defaultdict(list)
    for name, fields in carried.ops.items():
        if mixed := {field: fields[field] for field in _MIXED if field in fields}:
            alike[json.dumps(mixed)].append(name)
    blocks = [_rule(names, carried.ops[names[0]]) for names in alike.values()]
    if blocks:
        note = "The names are those of your netlist. Rules that match one op and disagree abort the compile."
        blocks[0] = _comment(f"{note} Take out any of your own that match these ops.") + blocks[0]
    by_format = defaultdict(list)
    for name, data_format in carried.weights.items():
        by_format[data_format].append(name)
    weights = [_rule(names, {"out_format": data_format}) for data_format, names in by_format.items()]
    if weights:
        note = "These weights are named themselves, since PyBuda does not fuse an op that is given input_df."
        weights[0] = _comment(note) + weights[0]
    return blocks + weights


def _rule(names: Sequence[str], fields: Mapping[str, Any]) -> str:
    lines = [""]
    for pattern in map(re.escape, names):
        if lines[-1] and len(lines[-1]) + len(pattern) > 80:
            lines.append("")
        lines[-1] += f"{pattern}|"
    lines[-1] = lines[-1][:-1]
    arguments = {"name_regex": "\n    ".join(map(json.dumps, lines))}
    if "out_format" in fields:
        arguments["output_df"] = f"pybuda.DataFormat.{fields['out_format']}"
    if "weight_format" in fields:
        # False leaves an operand alone if it is an activation.
        held = (f"{at}: (pybuda.DataFormat.{name}, False)" for at, name in fields["weight_format"].items())
        arguments["input_df"] = f"{{{', '.join(held)}}}"
    if "fidelity" in fields:
        arguments["math_fidelity"] = f"pybuda.MathFidelity.{fields['fidelity']}"
    if "fp32_dest" in fields:
        arguments["accumulate_df"] = arguments["intermediate_df"] = f"pybuda.DataFormat.{fields['fp32_dest']}"
    return _call("configure_mixed_precision", arguments)


def _placing(ops: Mapping[str, Fields]) -> str:
    lines = ""
    for name, fields in ops.items():
        if "grid" in fields:
            lines += (
                f"pybuda.config.override_op_size({json.dumps(name)}, ({fields['grid'].replace('x', ', ')}))\n"
            )
        if "epoch_break" in fields:
            lines += f"pybuda.config.set_epoch_break({json.dumps(name)})\n"
    return lines


def _call(function: str, arguments: Mapping[str, str]) -> str:
    listed = "".join(f"    {name}={text},\n" for name, text in arguments.items())
    return f"pybuda.config.{function}(\n{listed})\n"


def _listing(title: str, rows: Sequence[HandedOverride], *, with_reasons: bool = False) -> str:
    lines = (f"{row.op}: {row.field}={row.value}" + f", since {row.why_not}" * with_reasons for row in rows)
    return _comment(title) + "".join(_comment(line, indent="  ") for line in lines) if rows else ""


def _comment(text: str, indent: str = "") -> str:
    """Names come from files, so whatever could end a line of Python becomes a space."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    lines = textwrap.wrap(
        printable, _COMMENT_WIDTH, initial_indent=indent, subsequent_indent=2 * indent, break_long_words=False
    )
    return "".join(f"# {line}\n" for line in lines)
