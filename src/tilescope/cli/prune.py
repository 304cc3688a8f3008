"""`tilescope prune`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from tilescope import wording
from tilescope.cli import common

if TYPE_CHECKING:
    from rich.console import Console

    from tilescope.runs.pruning import Pruning


def command(
    keep: Annotated[int, typer.Option(min=0, metavar="N", help="The newest so many runs stay.")] = 20,
    older_than: Annotated[
        float | None, typer.Option(min=0, metavar="DAYS", help="Delete only runs that are older than this.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    json: common.Json = False,
) -> None:
    """Delete old runs, and uploads and models that nothing uses. Starred, named and running runs stay."""
    from tilescope.runs import Store
    from tilescope.runs.pruning import plan_pruning, prune

    store = Store()
    pruning = plan = plan_pruning(store, keep=keep, older_than_days=older_than)
    _list(plan, common.err if json else common.out)
    common.warn(plan.warnings)
    is_empty = not (plan.runs or plan.folders)
    if not (dry_run or is_empty):
        if not yes:
            common.confirm(
                f"Delete {_amount(plan)}?", "Nothing was deleted. To delete all of that, add --yes."
            )
        pruning = prune(store, plan)
        common.warn(pruning.warnings[len(plan.warnings) :])
    if json:
        common.print_json(
            {
                "runs": [summary.id for summary in pruning.runs],
                "folders": pruning.folders,
                "bytes": pruning.size_bytes,
                "dry_run": dry_run,
                "warnings": pruning.warnings,
            }
        )
    elif is_empty:
        common.out.print(f"Nothing to prune. Starred, named and running runs stay, and the newest {keep}.")
    else:
        common.out.print(f"{'Would delete' if dry_run else 'Deleted'} {_amount(pruning)}.")


def _list(plan: Pruning, console: Console) -> None:
    for run in plan.runs:
        console.print(f"Run {run.id}  {run.started[:10]}  {run.status}  {run.title}  {run.changes}".rstrip())
    for folder in plan.folders:
        console.print(f"Unused  {common.shown_path(folder)}")


def _amount(pruning: Pruning) -> str:
    folders = f" and {wording.count(len(pruning.folders), 'unused folder')}" if pruning.folders else ""
    return f"{wording.count(len(pruning.runs), 'run')}{folders} ({wording.size(pruning.size_bytes)})"
