"""Write the reference pages from the code: `make docs`. A test fails when they are out of date."""

import inspect
import runpy
from pathlib import Path

import typer.main

from tilescope import cli
from tilescope.model import schema
from tilescope.runs import toolchains

NOTICE = "Generated from the code by `make docs`."

JSON_KEYS = {
    "compile": "`run`, `folder`, `status` (`passed`, `mismatch`, `hung`, `failed`), `pcc`, `inputs_per_s`, "
    "`epochs`, `microbatch`, `ignored_knobs`, `message`, [`task`](inputs.md#the-figures)",
    "run": "`run`, `folder`, `status` (as for `compile`, or `timeout`, `cancelled`, `interrupted`), "
    "`exit_code`, `message`, `toolchain`, `knobs`, `inherited`, `warnings`, `problems`, and each figure",
    "rerun": "`run`, `folder`, `status`, `exit_code`, `message`, and each figure",
    "runs": "`runs`: rows with `run`, `folder`, `name`, `starred`, `status`, `title`, `toolchain`, `knobs`, "
    "`figures`",
    "label": "`run`, `name`, `starred`",
    "delete": "`deleted`",
    "prune": "`runs`, `folders`, `bytes`, `dry_run`, `warnings`",
    "diff": "`before`, `after`, `knobs`, `figures`, `ops`, `texts`, `warnings`",
    "ops": "`ops`: rows with `name`, `type`, `device`, `epoch`, `cores`, `cycles`, `duration_us`, "
    "`flops_pct`, `bound`, `l1_bytes`, `out_format`, `fidelity`, `pcc`, null where unknown, and "
    "[further columns](columns.md); `edges`, `events`, `problems`, `compiles`, `warnings`",
    "watcher": "`verdict` (`fault`, `hung`, `probably-hung`, `waiting`, `running`, `idle`, `finished`, "
    "`unknown`), `dumps`, `records`, `suspects`, `faults`, `warnings`. A suspect or fault has `device`, "
    "`logical`, `noc`, `processor`, `waypoint`, `kernel`",
    "explain": "`verdict`, `headline`, `suspects` (as for `watcher`), `notes`, `warnings`, and `problems`, "
    "first cause first: rows with `kind`, `cause`, `short_by_bytes`, `message`, `remedies` and "
    "[further columns](columns.md)",
    "simulate": "`verdict` (`finished`, `hung`), `cycles_per_input`, `blocked`",
    "constraints": "`answers`, in order: `legal`, `cb_peak`, `l1_peak`, `output_bytes`, `error`",
    "bisect": "`knobs`, `runs`",
    "tune": "`pcc`, `judged_pcc`, `task`, `inputs_per_s`, `knobs_file`, `unmapped`",
    "export": "`file`, `bytes`, `warnings`, and for a bundle `sent`: rows with `run` and `files` (sizes)",
    "share": "`folder`, `files`, `link`, `warnings`, `sent`",
    "import": "`run`, `folder`, `runs`, `paths`",
    "handoff": "`snippet`, `warnings`, and `overrides`: rows with `op`, `field`, `value`, "
    "`real_ops`, `why_not`",
    "knobs list": "`knobs`: rows with `name`, `toolchain`, `golden`, `why_not_golden`",
    "knobs check": "`problems`: rows with `knob`, `level`, `message`",
}

COMMANDS = f"""# Commands

{NOTICE} The knobs are in the [knob reference](knob-reference.md).

With `--json` the result alone goes to stdout; progress and logs go to stderr. The exit status is 0 for
nothing found, 1 for a finding (a mismatch, a certain or probable hang, a fault, a failed compile), 2 for
bad input or usage, and 130 after Ctrl-C. It is the same if the reader leaves early, as `head` does.
Control characters in names and messages are spelt out, and so is whatever the terminal's encoding lacks.
Only the live output of your own command, under `tilescope run`, is passed on as it is.
Runs are kept in `$TILESCOPE_HOME`, else `./.tilescope`.
"""

KNOBS = f"""# Knob reference

{NOTICE} [Knobs](knobs.md) explains how to set them. ◆ marks those that act on the golden
device. DaCe's are read from your own install: `tilescope knobs list --toolchain dace`.
"""


COLUMNS = f"""# Columns

{NOTICE} A report has five tables and its headline figures: `report.ops` and so on
in Python, and all but `cores` in `tilescope ops --json`. A file fills only the columns that it knows, and
a plug-in may add its own. Sort and filter by the keys below.

When several files are opened together:

- Ops are matched by `op_key`, or by name where a reader states no key. Where two files know the same cell,
  the earlier reader's value is kept. No row is dropped: three rows for one core stay three.
- `report.basis` says where each column's numbers came from. If a file fills the gaps of a column that has
  another basis, that is `mixed`, and a column such as `duration_us_basis` gives each row's.
"""


def cell(text):
    return " ".join(str(text).split()).replace("|", "\\|").replace("<", "&lt;")


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield f"{prefix}{name}", command


def command_page():
    lines = [COMMANDS]
    for name, command in commands(typer.main.get_command(cli.build())):
        lines += [f"## tilescope {name}\n", f"{inspect.cleandoc(command.help)}\n", "| | |", "|---|---|"]
        for each in command.params:
            if each.param_type_name == "option":
                value = "" if each.is_flag else f" {each.metavar or each.name.upper()}"
                written = ", ".join([*each.opts, *each.secondary_opts]) + value
            else:
                written = each.metavar or each.name.upper()
            default = f" Default: `{each.default}`." if each.default not in (None, False, True, "") else ""
            lines.append(f"| `{written}` | {cell(each.help or '')}{default} |")
        lines.append(f"\nJSON: {JSON_KEYS[name]}.\n" if name in JSON_KEYS else "")
    return "\n".join(lines)


def knob_page():
    lines = [KNOBS]
    found = (
        toolchains.get(name).catalogues(None)
        for name in ("golden", "ttnn-golden", "tt-metal", "ttmlir", "nvfuser")
    )
    for name, catalogue in {each.name: each for catalogues in found for each in catalogues}.items():
        lines += [f"## {name}\n", "| Knob | Group | Values | Default | |", "|---|---|---|---|---|"]
        for knob in sorted(catalogue.values(), key=lambda knob: (knob.group, knob.name)):
            values = ", ".join(knob.choices or knob.options) or knob.type
            texts = map(cell, (knob.group, values, knob.default, knob.help))
            lines.append(f"| `{knob.name}`{' ◆' * knob.golden} | {' | '.join(texts)} |")
        lines.append("")
    return "\n".join(lines)


def column_page():
    lines = [COLUMNS]
    for name, fields in {
        **schema.TABLES,
        "zones and NoC": schema.INSIDE_OPS,
        "figures": schema.FIGURES,
    }.items():
        lines += [f"## {name}\n", "| Key | Title | Type | Unit | Better | Meaning |", "|---" * 6 + "|"]
        for field in fields.values():
            kind = getattr(field.type, "__name__", field.type)
            texts = map(cell, (field.title, kind, field.unit, field.better or "", field.help))
            lines.append(f"| `{field.name}` | {' | '.join(texts)} |")
        lines.append("")
    return "\n".join(lines)


def pages():
    python_page = runpy.run_path(Path(__file__).with_name("generate_python.py"))["page"]
    ops_page = runpy.run_path(Path(__file__).with_name("generate_ops.py"))["page"]
    return {
        "ttnn-ops.md": ops_page(),
        "reference.md": command_page(),
        "knob-reference.md": knob_page(),
        "python.md": python_page(),
        "columns.md": column_page(),
    }


if __name__ == "__main__":
    for file, text in pages().items():
        Path(__file__).with_name(file).write_text(text)
