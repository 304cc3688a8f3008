"""`tilescope explain`."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tilescope.cli import common
from tilescope.errors import InputError
from tilescope.terminal import write


def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...",
            help="Console output, a bug report, a watcher log, tt-triage's output, a graph capture, a folder "
            "or a run's number. With - or nothing, standard input.",
            show_default=False,
        ),
    ] = None,
    as_json: common.Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print it for a bug report.")] = False,
    every: Annotated[bool, typer.Option("--all", help="Print every problem in full.")] = False,
    no_ttnn: Annotated[bool, typer.Option("--no-ttnn", help="Do not ask ttnn to confirm a value.")] = False,
) -> None:
    """Find every problem in some output, and say what happened and what to try.

    Exits with 1 on a problem. 0 means that none was recognised, not that the run was healthy.
    """
    from tilescope.cli.explain_text import print_explanation
    from tilescope.explaining.reading import explain, keep_stream
    from tilescope.readers.opening import resolve
    from tilescope.runs import Store
    from tilescope.runs.opening import find_run

    if as_json and markdown:
        raise InputError("Choose one of --json and --markdown.")
    names = dict.fromkeys(files or ["-"])
    if "-" in names and sys.stdin.isatty():
        common.err.print("Paste the output, then press Ctrl-D. Or give a file; see --help.")
    with tempfile.TemporaryDirectory(prefix="tilescope-") as scratch:
        sources = [
            keep_stream(sys.stdin.buffer, Path(scratch))
            if name == "-"
            else find_run(name, Store()) or resolve(name)
            for name in names
        ]
        explanation = explain(*sources, ask_ttnn=not no_ttnn)
    if as_json:
        common.print_json(explanation.to_json())
    elif markdown:
        write(explanation.to_markdown())
    else:
        print_explanation(explanation, every=every)
    raise typer.Exit(common.FINDING if explanation.failed else 0)
