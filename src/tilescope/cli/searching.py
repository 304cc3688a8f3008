"""Options and output shared by sweep, bisect, tune and advise."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tilescope.cli import common
from tilescope.errors import InputError
from tilescope.model.status import Status

if TYPE_CHECKING:
    from tilescope.runs import Request
    from tilescope.search.engine.search import Search

_TRIALS = "Running the trials"
Subject = Annotated[
    list[str],
    typer.Argument(
        metavar="(MODEL | -- COMMAND...)", help="A model for the golden device, or your own command."
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", help="Trials at once. Commands run one at a time unless set.", rich_help_panel=_TRIALS
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.", rich_help_panel=_TRIALS)
]
Between = Annotated[
    str | None,
    typer.Option(
        metavar="COMMAND", help="Run between trials, such as a board reset.", rich_help_panel=_TRIALS
    ),
]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="Do not resume an unfinished search.", rich_help_panel=_TRIALS)
]


def request_for(words: Sequence[str], shape: list[str] | None, **fields: Any) -> Request:
    """Words after `--` are a command, unless they are one word that is plainly a model."""
    from tilescope.onnx_files import is_checkpoint
    from tilescope.runs import Request
    from tilescope.runs.target import ModelTarget

    file = ModelTarget(words[0]).file
    is_model = file is None or file.suffix.lower() == ".onnx" or is_checkpoint(file)
    if len(words) == 1 and (is_model or "--" not in sys.argv):
        return common.model_request(words[0], shape, **fields)
    if is_model:
        raise InputError(f"Give a model or a command, not both: {words[1]!r} follows {words[0]}.")
    if shape or fields.get("inputs"):
        raise InputError("--shape and --inputs are for a model. A command chooses its own.")
    if fields.get("text") or fields.get("images"):
        raise InputError("--text and --images are for a model. A command chooses its own inputs.")
    return Request(command=tuple(words), **fields)


def follow(search: Search) -> None:
    """Tell each step on stderr until the end. After Ctrl-C, what was finished is still there to print."""
    common.warn(said := list(search.warnings))
    try:
        search.start()
        with contextlib.suppress(KeyboardInterrupt):
            search.result(tell=True)
    finally:
        common.warn(search.warnings[len(said) :])
    if search.status == Status.CANCELLED:
        common.err.print("Cancelled. The same command goes on from here.")


def exit_status(search: Search, *, found: bool) -> typer.Exit:
    """A search that was cut short has neither found something nor shown that there is nothing."""
    return typer.Exit(
        common.INTERRUPTED if search.status == Status.CANCELLED else common.FINDING if found else 0
    )


def outcome(search: Search) -> dict[str, Any]:
    """The JSON keys that all searches have."""
    return {
        "status": search.status,
        "runs": search.runs,
        "reused": search.reused,
        "folder": search.folder,
        "warnings": search.warnings,
    }
