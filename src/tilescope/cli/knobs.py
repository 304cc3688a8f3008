"""`tilescope knobs list` and `tilescope knobs check`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.padding import Padding
from rich.text import Text

from tilescope import wording
from tilescope.cli import common
from tilescope.errors import InputError

if TYPE_CHECKING:
    from tilescope.knobs import Catalogue, Knob, Parsed

app = typer.Typer(help="List the compilers' knobs, and check settings for traps.", no_args_is_help=True)

_Toolchain = Annotated[
    str | None, typer.Option("--toolchain", metavar="NAME", help="Only this toolchain's knobs.")
]
_STYLES = {"error": "bold red", "warning": "yellow", "info": "cyan"}


@app.command("list")
def list_knobs(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="Search names, groups and help.")
    ] = None,
    toolchain: _Toolchain = None,
    golden: Annotated[
        bool, typer.Option("--golden", help="Only those that act on the golden device.")
    ] = False,
    main: Annotated[bool, typer.Option("--main", help="Only those that matter most in practice.")] = False,
    python: common.Python = None,
    json: common.Json = False,
) -> None:
    """List knobs with their values, defaults and help."""
    from tilescope.knobs.search import search

    # Two devices take a few knobs of the same name. Each is listed once, as the first describes it.
    by_name: dict[str, Knob] = {}
    for catalogue in _catalogues(toolchain, python):
        by_name |= {knob.name: knob for knob in catalogue.values() if knob.name not in by_name}
    knobs = [
        knob for knob in by_name.values() if (knob.golden or not golden) and (knob.front_page or not main)
    ]
    knobs = search(knobs, words or [])
    if json:
        common.print_json({"knobs": [{**vars(knob), "parse": knob.parse.name} for knob in knobs]})
        return
    groups: dict[str, list[Knob]] = {}
    for knob in knobs:
        groups.setdefault(f"{knob.toolchain}: {knob.group}", []).append(knob)
    for heading, members in groups.items():
        common.out.print(heading, style="bold underline")
        for knob in members:
            _describe(knob)
        common.out.print()
    if knobs:
        legend = " ◆ acts on the golden device." if any(knob.golden for knob in knobs) else ""
        common.out.print(f"{wording.count(len(knobs), 'knob')}.{legend}", style="dim")
    else:
        common.out.print("No knob matches. Try fewer or shorter words.")


@app.command("check")
def check_knobs(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Knobs files, scripts or .env files; - is standard input."),
    ] = None,
    knobs: common.KnobsFile = None,
    set_: common.Set = None,
    unset: common.Unset = None,
    golden: Annotated[
        bool,
        typer.Option("--golden", help="Check for the golden device: over its preset, and what it ignores."),
    ] = False,
    toolchain: _Toolchain = None,
    python: common.Python = None,
    json: common.Json = False,
) -> None:
    """Explain the settings that will not do what they seem to. Given none, check this shell's.

    Exits with 1 if there is a warning or an error.
    """
    from tilescope.knobs import Settings, check, combine, inherited
    from tilescope.runs import toolchains

    device = toolchains.for_models()
    golden = golden or toolchain == device.name
    catalogues = _catalogues(toolchain, python)
    parsed = [_read(path) for path in [*(files or []), *([knobs] if knobs else [])]]
    skipped = [warning for each in parsed for warning in each.warnings]
    common.warn(skipped)
    given = Settings({name: text for each in parsed for name, text in each.settings.items()})
    given = given.changed(common.gather_knobs(None, set_, unset, catalogues=catalogues))
    from_shell = not (parsed or set_ or unset)
    if from_shell:
        given = inherited(os.environ, catalogues).changed(_lookalikes(catalogues))
    settings = combine(device.preset if golden else {}, given, catalogues)
    problems = check(settings, catalogues, golden=golden)
    found = sum(problem.level != "info" for problem in problems)
    if json:
        rows = [{"knob": each.knob, "level": each.level, "message": each.message} for each in problems]
        common.print_json({"problems": rows, "settings": settings, "warnings": skipped})
    else:
        for problem in problems:
            label = f"{problem.level.capitalize()}: ", _STYLES[problem.level]
            common.out.print(Text.assemble(label, problem.message), soft_wrap=not common.out.is_terminal)
        checked = wording.count(len(settings), "knob") + (" in this shell" if from_shell else "")
        common.out.print(f"Checked {checked}: {wording.count(found, 'problem') if found else 'no problems'}.")
    raise typer.Exit(common.FINDING if found else 0)


def _read(path: Path) -> Parsed:
    from tilescope.io.text import decode_text
    from tilescope.knobs.shell import MAX_BYTES, parse_knobs_file

    if str(path) == "-":
        return parse_knobs_file(decode_text(sys.stdin.buffer.read(4 * MAX_BYTES + 4)), "standard input")
    return common.read_knobs(path)


def _lookalikes(catalogues: list[Catalogue]) -> dict[str, str]:
    """Variables of this shell that only look like knobs. Their values stay out of the output."""
    from tilescope.knobs import find_knob

    prefixes = tuple(p for catalogue in catalogues for p in catalogue.prefixes if p != "TILESCOPE_")
    nests = {nest.variable for catalogue in catalogues for nest in catalogue.nests}
    names = (name for name in os.environ if name.startswith(prefixes) and name.isidentifier())
    return {name: "" for name in names if name not in nests and not find_knob(name, catalogues)}


def _catalogues(name: str | None, python: str | None) -> list[Catalogue]:
    """`name` is a toolchain's or a catalogue's."""
    from tilescope.runs import toolchains

    if name in toolchains.registered():
        return list(toolchains.get(str(name)).catalogues(python))
    every = toolchains.catalogues(python)
    chosen = [each for each in every if name is None or name in {knob.toolchain for knob in each.values()}]
    if not chosen:
        names = ", ".join(dict.fromkeys([*toolchains.registered(), *(each.name for each in every)]))
        raise InputError(f"There is no toolchain {name!r}. Choose one of: {names}.")
    return chosen


def _describe(knob: Knob) -> None:
    values = " | ".join(knob.choices or knob.options) or ("switch" if knob.type == "bool" else knob.type)
    default = knob.default
    if knob.type == "bool" and default:
        default = "on" if knob.on_by_default else "off"
    facts = values + (f", default {default}" if default else "")
    idle = {"live": "", "debug_build_only": "  (debug builds only)"}.get(knob.effect, "  (no effect)")
    mark = ("◆ " if knob.golden else "  ", "yellow")
    common.out.print(Text.assemble(mark, (knob.name, "bold"), "  ", (facts, "cyan"), (idle, "red")))
    lines = [Text(knob.help)]
    if knob.why_not_golden:
        lines.append(Text(f"Not modelled: {knob.why_not_golden}.", "dim"))
    for line in lines:
        if common.out.is_terminal:
            common.out.print(Padding(line, (0, 0, 0, 6), expand=False), soft_wrap=False)
        else:
            common.out.print(f"      {line}")
