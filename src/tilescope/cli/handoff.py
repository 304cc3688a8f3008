"""`tilescope handoff`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from tilescope.cli import common
from tilescope.errors import InputError
from tilescope.terminal import write
from tilescope.wording import count


def command(
    run: Annotated[str, typer.Argument(help="A golden run's number, name or folder, or `last`.")] = "last",
    netlist: common.RealNetlist = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.py", help="Write the snippet here.")] = None,
    ttnn: Annotated[
        bool,
        typer.Option("--ttnn", help="Write each module's TT-NN dtypes and compute kernel config instead."),
    ] = False,
    json: common.Json = False,
) -> None:
    """Write a golden run's knobs and per-op overrides as Python for PyBuda, under PyBuda's op names.

    For a run of a TT-NN program, write the lines that make its overrides part of the program.
    Exits with 1 if an override is left out, or with `--ttnn` if TT-NN lacks a format.
    """
    from tilescope.io.files import write_atomic
    from tilescope.runs.hand_off import hand_off

    if out and (out.is_dir() or not out.absolute().parent.is_dir()):
        raise InputError("cannot be written. Name a file in a folder that exists.", path=out)
    if out and netlist and out.resolve() == Path(netlist).resolve():
        raise InputError("is the netlist. Give --out another name.", path=out)
    if ttnn:
        if netlist:
            raise InputError("--ttnn goes by modules, and needs no netlist. Leave --netlist out.")
        _for_ttnn(run, out, json)
    found = hand_off(run, netlist)
    if out:
        write_atomic(out, found.text)
    if json:
        overrides = [row._asdict() for row in found.overrides]
        common.print_json({"snippet": found.text, "overrides": overrides, "warnings": found.warnings})
    elif out:
        told = f"{found.summary} " if found.overrides else ""
        common.out.print(f"{told}Wrote {common.shown_path(out)}.")
    else:
        write(found.text)
    common.warn(found.warnings)
    raise typer.Exit(common.FINDING if found.unmapped else 0)


def _for_ttnn(run: str, out: Path | None, json: bool) -> NoReturn:
    from tilescope.io.files import write_atomic
    from tilescope.runs.ttnn_config import ttnn_config

    found = ttnn_config(run)
    if out:
        write_atomic(out, found.text)
    if json:
        modules = found.table.to_dict("records")
        common.print_json({"snippet": found.text, "modules": modules, "warnings": found.warnings})
    elif out:
        common.out.print(
            f"Wrote the choices of {count(len(found.table), 'module')} to {common.shown_path(out)}."
        )
    else:
        write(found.text)
    common.warn(found.warnings)
    raise typer.Exit(common.FINDING if found.replaced_formats else 0)
