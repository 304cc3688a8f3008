"""`tilescope constraints`: ask ttnn about ops, explore their layouts, or plan a chain."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from tilescope.cli.common import BAD_INPUT, FINDING, INTERRUPTED, Json, complain, err, out, print_json, warn
from tilescope.errors import InputError
from tilescope.wording import count

if TYPE_CHECKING:
    import pandas as pd

    from tilescope.constraints import Ttnn

T = TypeVar("T")
Result = tuple[dict[str, Any], int]
"""What `--json` prints, and the exit status."""


def command(
    file: Annotated[
        Path, typer.Argument(metavar="QUERIES.json", help="A list of queries, one query, or a chain.")
    ],
    explore: Annotated[
        bool, typer.Option("--explore", help="Try each query's other layouts, grids and program configs.")
    ] = False,
    every_grid: Annotated[bool, typer.Option("--every-grid", help="Explore uneven grids too.")] = False,
    top: Annotated[int, typer.Option(min=1, help="Legal choices to list. JSON has them all.")] = 15,
    nearest: Annotated[
        bool, typer.Option("--nearest", help="Offer the nearest legal variant of each refused query.")
    ] = False,
    snippets: Annotated[bool, typer.Option("--snippet", help="Add runnable ttnn code.")] = False,
    timeout: Annotated[float, typer.Option(min=0.001, max=86_400, help="Seconds allowed for a query.")] = 60,
    cache: Annotated[bool, typer.Option(help="Use and keep earlier answers.")] = True,
    as_json: Json = False,
) -> None:
    """Ask the real ttnn whether ops are legal and how much L1 they need. No card is used.

    A file with `input` and `ops` is a chain, for which layouts are chosen. Needs `tilescope setup ttnn`.
    """
    from tilescope.constraints import Ttnn
    from tilescope.constraints.query_file import read_query_file

    content = read_query_file(file)
    explore = explore or every_grid
    if (isinstance(content, dict) and (explore or nearest)) or (explore and nearest):
        raise InputError("--explore and --nearest each take a file of queries, and do not go together.")
    with Ttnn(timeout_s=timeout, cache=cache) as ttnn:
        if isinstance(content, dict):
            result, status = _chain(ttnn, content, snippets, as_json)
        elif explore:
            result, status = _explore(ttnn, content, every_grid, top, snippets, as_json)
        else:
            result, status = _ask(ttnn, content, nearest, snippets, as_json)
    if as_json:
        print_json({**result, "notes": ttnn.installation.caveats})
    else:
        err.print(*ttnn.installation.caveats, style="dim")
    raise typer.Exit(status)


def _ask(ttnn: Ttnn, queries: Sequence[Any], nearest: bool, snippets: bool, quiet: bool) -> Result:
    from tilescope.constraints import nearest_legal, snippet
    from tilescope.constraints.query import by

    rows, status = [], 0
    for number, answer in enumerate(_tracked(ttnn.ask_all(queries), len(queries)), 1):
        row, query = answer.to_json(), answer.query
        rows.append(row)
        if query is None:
            complain(f"query {number}: {answer.error}")
            status = BAD_INPUT
            continue
        status = max(status, 0 if answer.legal else FINDING)
        lines = [f"{number}. {query.op} {', '.join(by(t.shape) for t in query.inputs)} on {query.arch}: "]
        if answer.legal:
            lines[0] += f"legal on {count(len(answer.cores), 'core')}"
            lines.append(
                f"   bytes per core: circular buffers {answer.cb_peak:,}, tensor peak {answer.l1_peak:,}, "
                f"output {answer.output_bytes:,}"
            )
        else:
            lines[0] += "no verdict" if answer.legal is None else "ILLEGAL"
            lines.append(f"   {answer.reason}")
        if nearest and answer.legal is False:
            variant = nearest_legal(ttnn, query)
            query = (variant and variant.answer.query) or query
            row["nearest"] = variant and {"changes": variant.changes, "query": query.to_json()}
            lines.append(f"   nearest legal: {'; '.join(variant.changes) if variant else 'none found'}")
        if snippets:
            row["snippet"] = snippet(query)
            lines.append(f"\n{row['snippet']}")
        if not quiet:
            out.print(*lines, sep="\n")
    return {"answers": rows}, status


def _explore(
    ttnn: Ttnn, queries: Sequence[Any], every_grid: bool, top: int, code: bool, quiet: bool
) -> Result:
    from tilescope.constraints import Exploration, snippet

    results: list[dict[str, Any]] = []
    status = 0
    for number, query in enumerate(queries, 1):
        try:
            found = Exploration(ttnn, query, every_grid=every_grid)
        except InputError as error:
            complain(f"query {number}: {error}")
            results.append({"error": str(error)})
            status = BAD_INPUT
            continue
        cancelled = False
        try:
            for _ in _tracked(found, len(found.candidates)):
                pass
        except KeyboardInterrupt:
            warn([f"Stopped after {len(found.answers)} of {len(found.candidates)} candidates."])
            cancelled = True
        legal, illegal = found.legal(), found.illegal()
        choices = [
            found.candidates[at].to_json()
            | found.answers[at].to_json()
            | ({"snippet": snippet(found.candidates[at])} if code else {})
            for at in legal.index
        ]
        reasons = illegal[["rule", "count", "example"]].to_dict("records")
        results.append({"complete": found.is_complete, "legal": choices, "illegal": reasons})
        status = max(status, 0 if choices else FINDING)
        if not quiet:
            out.print(f"{number}. {found.query.op}: {len(legal)} of {len(found.answers)} are legal")
            _print_table(legal.head(top)[["input", "output", "program", "cores", "l1_bytes"]])
            for reason in reasons:
                out.print(f"{reason['count']:4} refused like this: {reason['example']}")
            if code and choices:
                out.print(f"\n{choices[0]['snippet']}")
        if cancelled:
            return {"explorations": results}, INTERRUPTED
    return {"explorations": results}, status


def _chain(ttnn: Ttnn, chain: dict[str, Any], code: bool, quiet: bool) -> Result:
    from tilescope.constraints import plan_chain

    with err.status("Planning") as status:
        plan = plan_chain(ttnn, chain, progress=lambda done, of: status.update(f"Planned {done} of {of} ops"))
    steps = [
        {"step": step.name, "action": step.action, "why": step.why} | query.to_json() | step.answer.to_json()
        for step in plan.steps
        if (query := step.answer.query)
    ]
    if not quiet:
        _print_table(plan.table()[["step", "action", "output", "program", "cores", "l1_bytes"]])
        for step in plan.steps:
            if step.why:
                out.print(f"{step.name}: {step.why}")
        out.print("ttnn ran every step in sequence." if plan.confirmed else "No layouts were found that run.")
        if code:
            out.print(f"\n{plan.snippet()}")
    result = {"confirmed": plan.confirmed, "steps": steps} | ({"snippet": plan.snippet()} if code else {})
    return result, 0 if plan.confirmed else FINDING


def _tracked(items: Iterable[T], total: int) -> Iterable[T]:
    from rich.progress import Progress

    # Results go above the bar on a terminal, and straight to stdout if that is a file.
    bar = Progress(console=err, transient=True, disable=not err.is_terminal, redirect_stdout=out.is_terminal)
    with bar:
        yield from bar.track(items, total, description="Asking ttnn")


def _print_table(table: pd.DataFrame) -> None:
    if len(table):
        out.print(table.to_string(index=False).replace("<NA>", "   -"))
