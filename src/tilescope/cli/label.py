"""`tilescope label`."""

from __future__ import annotations

from typing import Annotated

import typer

from tilescope.cli import common
from tilescope.errors import InputError


def command(
    reference: Annotated[str, typer.Argument(metavar="RUN", help="A number, a name or `last`.")],
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Then usable in place of its number. '' removes it.")
    ] = None,
    star: Annotated[
        bool | None, typer.Option("--star/--no-star", help="Star it, or remove its star.")
    ] = None,
    json: common.Json = False,
) -> None:
    """Name or star a run. `tilescope prune` leaves such runs alone."""
    from tilescope.runs import Store

    if name is None and star is None:
        raise InputError("Say what to change: --name TEXT, --star or --no-star.")
    store = Store()
    run = store.get(reference)
    store.label(run, name=name, starred=star)
    if json:
        common.print_json({"run": run.id, "name": run.name, "starred": run.starred})
    else:
        named = f"is called {run.name!r}" if run.name else "has no name"
        common.out.print(f"Run {run.id} {named}, and {'is' if run.starred else 'is not'} starred.")
