"""`tilescope delete`."""

from __future__ import annotations

from typing import Annotated

import typer

from tilescope.cli import common


def command(
    references: Annotated[list[str], typer.Argument(metavar="RUN...", help="Numbers, names or `last`.")],
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask about a run that is starred or holds your files.")
    ] = False,
    json: common.Json = False,
) -> None:
    """Delete runs for good. If one of them is missing or still running, none is deleted."""
    from tilescope.runs import Store
    from tilescope.runs.pruning import users_files

    store = Store()
    runs = list({run.folder.resolve(): run for run in map(store.get, references)}.values())
    doubts = []
    for run in runs:
        store.check_deletable(run)
        if run.starred:
            doubts.append(f"Run {run.id} is starred.")
        if theirs := users_files(run):
            doubts.append(f"Run {run.id} holds files of yours in {theirs}.")
    if doubts and not yes:
        common.warn(doubts)
        common.confirm("Delete anyway?", "Nothing was deleted. If you are sure, add --yes.")
    for run in runs:
        store.delete(run)
        if not json:
            common.out.print(f"Deleted run {run.id}.")
    if json:
        common.print_json({"deleted": [run.id for run in runs]})
