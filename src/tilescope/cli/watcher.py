"""`tilescope watcher`: diagnose a watcher log or console output."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from tilescope.cli.common import FINDING, Json, err, print_json
from tilescope.errors import InputError
from tilescope.model.status import Verdict
from tilescope.terminal import write

if TYPE_CHECKING:
    from tilescope.watcher import Finding, Thresholds, WatcherLog

_LIMITS = "When equal dumps are a hang"
_POLL_S = 0.5


def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...",
            help="watcher.log, console output, tt-triage's output, kernel_names.txt, a .gz, a folder or "
            "example:wormhole-hang. With - or nothing, standard input.",
            show_default=False,
        ),
    ] = None,
    as_json: Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the finding for a bug report.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep reading until the run hangs, faults or finishes.")
    ] = False,
    run: Annotated[
        int | None, typer.Option("--run", metavar="N", help="Of several appended runs. The last if left out.")
    ] = None,
    probable_dumps: Annotated[
        int, typer.Option(min=2, metavar="N", help="For probably-hung.", rich_help_panel=_LIMITS)
    ] = 2,
    hung_dumps: Annotated[
        int, typer.Option(min=2, metavar="N", help="For hung.", rich_help_panel=_LIMITS)
    ] = 3,
    hung_seconds: Annotated[
        float, typer.Option(min=0, metavar="S", help="For hung, as well.", rich_help_panel=_LIMITS)
    ] = 10.0,
) -> None:
    """Say whether a tt-metal program hung or faulted, and which core to look at.

    Exits with 1 on a fault, or on a certain or probable hang.
    """
    from tilescope.cli.watcher_text import print_finding
    from tilescope.watcher import Thresholds, diagnose

    if as_json and markdown:
        raise InputError("Choose one of --json and --markdown.")
    if follow and run is not None:
        raise InputError("--follow judges the run in progress. Leave out --run, or --follow.")
    thresholds = Thresholds(probable_dumps, hung_dumps, hung_seconds)
    if follow:
        finding = _follow(files or [], thresholds)
    else:
        log, notes = _read(files or ["-"])
        finding = diagnose(log, thresholds, run=run)
        finding.notes += notes
    if as_json:
        print_json(finding.to_json())
    elif markdown:
        write(finding.to_markdown())
    else:
        print_finding(finding)
    raise typer.Exit(FINDING if finding.failed else 0)


def _read(names: list[str]) -> tuple[WatcherLog, list[str]]:
    """The log, and the notes that come with any bundled example."""
    from rich.progress import Progress

    from tilescope.watcher import read

    if "-" in names and sys.stdin.isatty():
        err.print("Paste watcher output, then press Ctrl-D. Or give a file; see --help.")
    sources: list[str | Path | tuple[str, IO[bytes]]] = []
    notes = []
    for name in names:
        if name.startswith("example:"):
            from tilescope.readers.opening import resolve  # Brings pandas, which a plain log does without.

            sources.append(resolve(name))
            notes.append((resolve(name) / "NOTE.txt").read_text().strip())
        else:
            sources.append(("Standard input", sys.stdin.buffer) if name == "-" else name)
    with Progress(console=err, transient=True, disable=not err.is_terminal or "-" in names) as bar:
        task = bar.add_task("Reading", total=1)
        return read(*sources, progress=lambda done: bar.update(task, completed=done)), notes


def _follow(names: list[str], thresholds: Thresholds) -> Finding:
    from tilescope.watcher import Follower, diagnose

    if not names or any(name == "-" or name.startswith("example:") for name in names):
        raise InputError("--follow needs the log's file or folder, such as generated/watcher/watcher.log.")
    follower = Follower(*map(Path, names))
    err.print(f"Following {follower.paths[0]}. Ctrl-C stops.")
    finding, said, live = diagnose(follower.log), None, True
    try:
        while finding.verdict not in (Verdict.FAULT, Verdict.HUNG, Verdict.FINISHED):
            time.sleep(_POLL_S if said else 0)
            if follower.poll() or live != follower.live:
                live = follower.live
                finding = diagnose(follower.log, thresholds, live=live)
            if said != (finding.verdict, follower.notice):
                said = finding.verdict, follower.notice
                if follower.notice:
                    err.print(follower.notice)
                err.print(
                    f"{time.strftime('%H:%M:%S')}  {finding.title}: {finding.headline.replace('`', '')}"
                )
    except KeyboardInterrupt:
        pass
    return finding
