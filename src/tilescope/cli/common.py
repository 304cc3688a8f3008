"""Options and output shared by the commands. Results go to stdout, everything else to stderr."""

from __future__ import annotations

import json
import math
import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from tilescope.errors import InputError

if TYPE_CHECKING:
    from tilescope.knobs import Settings
    from tilescope.runs import Job, Request, Run

FINDING, BAD_INPUT = 1, 2

# Markup is off so that users' text, such as a[0] in an op's name, stays text. Style with rich.text.Text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_KNOBS = "Knobs"
Json = Annotated[bool, typer.Option("--json", help="Print the result alone, as JSON.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a knob. Repeatable.", rich_help_panel=_KNOBS),
]
Unset = Annotated[
    list[str] | None,
    typer.Option("--unset", metavar="NAME", help="Remove a knob. Repeatable.", rich_help_panel=_KNOBS),
]
KnobsFile = Annotated[
    Path | None,
    typer.Option(
        "--knobs",
        metavar="FILE",
        help="NAME=value lines, as in a script or .env file.",
        rich_help_panel=_KNOBS,
    ),
]
Model = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="An ONNX file, hf:OWNER/REPO or example:NAME.", show_default=False),
]
Shape = Annotated[
    list[str] | None, typer.Option("--shape", metavar="INPUT=1x128", help="Fix an input's shape. Repeatable.")
]
Inputs = Annotated[
    str | None, typer.Option("--inputs", metavar="FILE.npz", help="Input arrays by name. Seeded if left out.")
]
MinPcc = Annotated[float, typer.Option("--min-pcc", help="The lowest PCC that passes.")]
Timeout = Annotated[
    float | None, typer.Option("--timeout", metavar="SECONDS", help="End the run after this long.")
]
Python = Annotated[
    str | None, typer.Option("--python", metavar="PATH", help="The interpreter of the toolchain's install.")
]
Cwd = Annotated[str | None, typer.Option("--cwd", metavar="FOLDER", help="The command's working folder.")]
ToolchainName = Annotated[
    str | None, typer.Option("--toolchain", metavar="NAME", help="Chosen from the command if left out.")
]

_STATUS_STYLES = {"passed": "bold green", "running": "bold cyan", "cancelled": "bold yellow"}


def gather_knobs(
    file: Path | None, assignments: Sequence[str] | None, unset: Sequence[str] | None
) -> Settings:
    """`--knobs`, then `--set`, then `--unset`: later ones win."""
    from tilescope.knobs import Settings, read_knobs_file

    changes: dict[str, str | None] = {}
    if file is not None:
        parsed = read_knobs_file(file)
        warn(parsed.warnings)
        changes.update(parsed.settings)
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise InputError(
                f"--set takes NAME=VALUE, not {assignment!r}. To remove a knob, use --unset NAME."
            )
        changes.pop(name.strip(), None)
        changes[name.strip()] = value
    changes.update(dict.fromkeys(unset or ()))
    return Settings(changes)


def warn_of_traps(request: Request) -> None:
    """Say what is wrong with a request's knobs before time is spent on it."""
    from tilescope.knobs import check
    from tilescope.runs import toolchains
    from tilescope.runs.job import complete

    request = complete(request)
    catalogues = toolchains.choose(request).catalogues(request.python)
    problems = check(request.knobs, catalogues) if catalogues else []
    warn(problem.message for problem in problems if problem.level != "info")


def follow(job: Job) -> Run:
    """Show a job's progress until it ends."""
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    stage = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), BarColumn(), TimeElapsedColumn(), stage
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("starting", total=1)
        while not job.wait(0.1):
            bar.update(task, description=job.progress.stage, completed=job.progress.fraction or 0)
    return job.result()


def status_text(status: str) -> Text:
    return Text(status.upper(), style=_STATUS_STYLES.get(status, "bold red"))


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        err.print(Text.assemble(("Warning: ", "yellow"), message))


def complain(message: str) -> None:
    err.print(Text.assemble(("Error: ", "bold red"), message))


def print_json(result: Mapping[str, Any]) -> None:
    """Strict JSON: NaN and infinity become null."""
    print(json.dumps(_plain(result), indent=1, allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def shown_path(path: Path) -> str:
    """A path to paste into a shell, relative where that is shorter."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def has_display() -> bool:
    """Without one, opening a browser would start a text browser in the user's terminal."""
    return sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
