"""How a run is named in a list."""

from __future__ import annotations

import re

from tilescope.runs.summary import Summary

_KNOB_PREFIX = re.compile(r"(?<![^ -])(PYBUDA|TILESCOPE|TT_METAL)_")
_LONGEST_TITLE, _LONGEST_CHANGES = 50, 80


def short_changes(summary: Summary) -> str:
    return _KNOB_PREFIX.sub("", summary.changes)


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def run_label(summary: Summary) -> str:
    parts = (
        f"{'★ ' if summary.starred else ''}Run {summary.id}",
        summary.name,
        _cut(summary.short_title, _LONGEST_TITLE),
        _cut(short_changes(summary), _LONGEST_CHANGES),
        summary.status,
    )
    return " · ".join(filter(None, parts))
