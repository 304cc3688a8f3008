"""`tilescope advise`."""

from __future__ import annotations

from typing import Annotated

import typer
from rich.text import Text

from tilescope.cli import common, searching


def command(
    run: Annotated[str, typer.Argument(help="A run's number or folder, or `last`.")] = "last",
    try_: Annotated[
        list[int] | None, typer.Option("--try", metavar="N", help="Run suggestion N. Repeatable.")
    ] = None,
    try_all: Annotated[bool, typer.Option("--try-all", help="Run every suggestion.")] = False,
    between: searching.Between = None,
    yes: common.Yes = False,
    json: common.Json = False,
) -> None:
    """Name a run's main problem, suggest changes, and check whether they help."""
    from tilescope.knobs import Settings
    from tilescope.runs import Store
    from tilescope.search.advice.search import Advice

    advice = Advice(Store().get(run))
    if try_ or (try_all and advice.suggestions):
        if not yes:
            common.ask(f"Run {advice.run.id} was made elsewhere.", advice.concerns)
        searching.follow(advice.check(*(() if try_all else try_ or ()), trusted=True, between=between))
    if json:
        suggestions = [{**vars(each), "run": each.run and each.run.folder} for each in advice.suggestions]
        common.print_json(
            {"run": advice.run.id, "kind": advice.kind, "problem": advice.problem, "op": advice.op}
            | {"suggestions": suggestions}
        )
    else:
        common.out.print(advice.problem, style="bold")
        for number, each in enumerate(advice.suggestions, 1):
            common.out.print(f"{number}. {each.title}")
            if each.run:
                common.out.print(Text(f"   {each.verdict}", style="green" if each.helped else "yellow"))
            for line in Settings(each.changes).to_shell().splitlines() if each.helped else ():
                common.out.print(f"   {line}", style="dim")
        if advice.suggestions and not any(each.run for each in advice.suggestions):
            common.out.print(f"Check them: tilescope advise {advice.run.id} --try-all")
    raise common.exit_for(advice.run)
