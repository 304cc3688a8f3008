"""A copy of ttnn-visualizer's database without the user's code, for sharing."""

from __future__ import annotations

import contextlib
import gzip
import re
import shutil
import sqlite3
from pathlib import Path

from tilescope.errors import InputError
from tilescope.io.database import Database, is_database, open_database, quoted
from tilescope.io.text import read_head

_FRAME = re.compile(r'^ *File "[^"\n]*", line \d+.*\n?', re.MULTILINE)
_WITH_CODE = {"source_files": "contents", "stack_traces": "stack_trace", "errors": "stack_trace"}
"""The columns that hold whole files, or the line of code under each frame."""


def is_sqlite(path: Path) -> bool:
    try:
        return is_database(read_head(path, 16))
    except InputError:
        return False


def copy_without_code(path: Path, copy: Path) -> bool:
    """Write the copy, unless the database holds no code. One that cannot be read raises InputError."""
    with open_database(path) as database:
        columns = {t: column for t, column in _WITH_CODE.items() if _has_text(database, t, column)}
        if not columns:
            return False
        plain = copy.with_name(f"{copy.name}.plain")
        with contextlib.closing(sqlite3.connect(plain)) as target:
            database.connection.backup(target)
            target.execute("PRAGMA journal_mode = OFF")
            # A trigger could keep what is being removed.
            for (name,) in target.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
                target.execute(f"DROP TRIGGER {quoted(name)}")
            target.create_function("frames_only", 1, lambda text: "".join(_FRAME.findall(str(text))))
            for table, column in columns.items():
                kept = "''" if table == "source_files" else f"frames_only({column})"
                target.execute(f"UPDATE {table} SET {column} = {kept} WHERE {column} IS NOT NULL")
            target.commit()
            target.execute("VACUUM")  # Deleted text stays in the file's free pages until it is rebuilt.
    with plain.open("rb") as source, (gzip.open if path.suffix == ".gz" else open)(copy, "wb") as stream:
        shutil.copyfileobj(source, stream)
    plain.unlink()
    return True


def _has_text(database: Database, table: str, column: str) -> bool:
    if column not in database.columns(table):
        return False
    return (
        database.connection.execute(f"SELECT 1 FROM {table} WHERE length({column}) LIMIT 1").fetchone()
        is not None
    )
