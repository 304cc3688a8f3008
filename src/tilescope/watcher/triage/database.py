"""tt-triage's SQLite form: a table for each script, and one of their messages."""

from __future__ import annotations

from pathlib import Path

from tilescope.io.database import Row, has_tables, open_database
from tilescope.watcher.parse.sections import TriageSection
from tilescope.watcher.triage import columns

_MESSAGES = "diagnostics"


def is_triage_database(head: str, path: Path) -> bool:
    return has_tables(head, path, _MESSAGES)


def read_sections(path: Path) -> list[TriageSection]:
    sections: dict[str, TriageSection] = {}
    with open_database(path) as database:
        for table in database.tables:
            if table != _MESSAGES:
                names = columns.named(database.columns(table))
                rows = [
                    dict(zip(names, map(_text, row.values()), strict=True)) for row in database.rows(table)
                ]
                sections[table] = TriageSection(str(path), table, rows=rows)
        for row in database.rows(_MESSAGES):
            script = str(row.get("Script") or "").removesuffix(".py")
            section = sections.setdefault(script, TriageSection(str(path), script, status="pass"))
            section.messages.append(_message(row))
            if str(row.get("Type")).lower() != "warning" and not section.rows:
                section.status = "fail"
    # A run in which every script passed leaves no row at all.
    return list(sections.values()) or [TriageSection(str(path), "")]


def _text(value: object) -> str:
    return "N/A" if value is None else str(value).strip()


def _message(row: Row) -> str:
    """As the text forms print it."""
    parts = [
        row.get("Device") is not None and f"Device {row['Device']}",
        row.get("Location") and f"core [{row['Location']}]",
        row.get("RISC"),
        row.get("Message"),
    ]
    return ": ".join(str(part) for part in parts if part)
