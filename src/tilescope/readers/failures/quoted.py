"""Work out an error that another reader quotes, as a graph capture or a simulated program's records do."""

from __future__ import annotations

from typing import Any

from tilescope.model.report import Report
from tilescope.model.status import ProblemKind
from tilescope.readers.failures import tensors
from tilescope.readers.failures.folding import DistinctFailure
from tilescope.readers.failures.matching import VAGUE, matches
from tilescope.readers.failures.telling import told

Row = dict[str, Any]


def worked_out(row: Row, report: Report) -> Row:
    """The row with figures and remedies. As it was, unless it quotes a known message."""
    is_unread = row["kind"] == ProblemKind.OTHER and "line" not in row
    quote = " ".join((row.get("quote") or (row["message"] if is_unread else "")).split())
    match = next((each for each in matches(quote) if each.message.name not in VAGUE), None)
    if match is None:
        return row
    failure = DistinctFailure(
        match.message, match.facts, match.quote, row.get("source", ""), 0, count=1, fatal_line=1
    )
    named = tensors.in_the_way(match.facts, report) if tensors.could_name(match.facts, report) else {}
    ours = told(failure, named | ({"op": row["op"]} if "op" in row else {}))
    remedies = tuple(dict.fromkeys([*row.get("remedies", ()), *ours["remedies"]]))
    if "quote" not in row:
        return row | ours | {"remedies": remedies}
    # Its reader has named the op and the tensors, around the words that are now put plainly.
    message = row["message"]
    if ours["short_by_bytes"] is not None:
        plain = told(failure, {"arch": named.get("arch")})["message"]
        message = message.replace(quote.rstrip("."), plain.rstrip("."))
    return ours | row | {"message": message, "remedies": remedies}
