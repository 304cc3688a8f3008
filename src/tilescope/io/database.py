"""Other programs' SQLite files, opened so that nothing can be written to them or beside them."""

from __future__ import annotations

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.io.text import TextSource, is_gzip, read_head

Row = dict[str, Any]


def is_database(head: str) -> bool:
    return head.startswith("SQLite format 3\0")


class Database:
    """Only real tables are read. A view is a program of the file's author, and may never end."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        self.tables: list[str] = [name for (name,) in connection.execute(listed)]

    def columns(self, table: str) -> list[str]:
        """Empty if there is no such table."""
        if table not in self.tables:
            return []
        return [name for (name,) in self.connection.execute("SELECT name FROM pragma_table_info(?)", [table])]

    def rows(self, table: str) -> Iterator[Row]:
        """In the order in which they were written. None if there is no such table."""
        if table in self.tables:
            cursor = self.connection.execute(f"SELECT * FROM {quoted(table)}")
            names = [column[0] for column in cursor.description]
            yield from (dict(zip(names, values, strict=True)) for values in cursor)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextlib.contextmanager
def open_database(path: Path) -> Iterator[Database]:
    """A database, plain or gzipped, for reading only."""
    try:
        with _settled(path) as (file, is_copy):
            address = f"{file.absolute().as_uri()}?{'mode=rw' if is_copy else 'mode=ro&immutable=1'}"
            with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
                connection.text_factory = lambda data: data.decode(errors="replace")
                connection.executescript("PRAGMA query_only = ON; PRAGMA trusted_schema = OFF")
                yield Database(connection)
    except sqlite3.Error as error:
        problem = f"is an SQLite file that cannot be read ({error})."
        raise InputError(f"{problem} Copy it again once its writer has finished.", path=path) from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror or error}). Check the path.", path=path) from None


def has_tables(head: str, path: Path, *names: str) -> bool:
    """Whether a file is a database with all these tables. A damaged one is judged by its start."""
    if not is_database(head):
        return False
    try:
        with open_database(path) as database:
            return set(names) <= set(database.tables)
    except InputError:
        start = read_head(path, 2**20)
        return all(f"table{name}{name}" in start for name in names)


@contextlib.contextmanager
def _settled(path: Path) -> Iterator[tuple[Path, bool]]:
    """The file itself, or a private copy where it is packed or its last rows are in a write-ahead log."""
    with path.open("rb") as stream:
        is_packed = is_gzip(stream.read(2))
    pending = path.with_name(f"{path.name}-wal")
    if not is_packed and not pending.is_file():
        yield path, False
        return
    with tempfile.TemporaryDirectory(prefix="tilescope-") as folder:
        copy = Path(folder, "copy")
        with copy.open("wb") as stream:
            stream.writelines(TextSource(path).unpacked())
        if not is_packed:
            shutil.copyfile(pending, f"{copy}-wal")
        yield copy, True
