"""Asking ttnn: a child for each architecture, started when needed, and a cache of its answers."""

from __future__ import annotations

import contextlib
import hashlib
import json
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from tilescope.constraints import calls
from tilescope.constraints.answer import Answer, DeviceFacts, Reply, from_reply
from tilescope.constraints.query import Query
from tilescope.errors import InputError
from tilescope.io.files import cache_folder, file_digest
from tilescope.model.report import Chip
from tilescope.ttnn_env import install
from tilescope.ttnn_env.process import TtnnCrashed, TtnnProcess, start

T = TypeVar("T")
SCRIPT = Path(__file__).with_name("child.py")
QueryLike = Query | Mapping[str, Any]
MAX_DISTINCT = 500
"""Children are replaced after this many different requests: each leaves some 200 KB of kernels behind."""


class Ttnn:
    """A session with the real ttnn on mock devices, which threads may share. Raises SetupError without one.

    Args:
        timeout_s: The time allowed for a query.
        cache: Use and keep the answers of earlier sessions.
    """

    def __init__(self, *, timeout_s: float = 60.0, cache: bool = True):
        self.installation = install.find()
        self.timeout_s = timeout_s
        self._children: dict[str, TtnnProcess] = {}
        self._chips: dict[str, Chip] = {}
        self._asked: set[str] = set()
        self._lock = threading.RLock()
        self._cache = _open_cache() if cache else None
        if self._cache:
            weakref.finalize(self, self._cache.close)
        self._script_digest = file_digest(SCRIPT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the children. A later query starts them again."""
        with self._lock:
            self._asked.clear()
            while self._children:
                self._children.popitem()[1].close()

    def chip(self, arch: str = "wormhole_b0") -> Chip:
        if arch not in self._chips:
            self._chips[arch] = Chip(arch, **self._reply(arch, None, DeviceFacts))
        return self._chips[arch]

    def ask(self, query: QueryLike) -> Answer:
        """An op that ttnn refuses is an answer. Only a malformed `query` raises InputError."""
        return self.ask_in_sequence([Query.parse(query)])[0]

    def ask_all(self, queries: Iterable[QueryLike]) -> Iterator[Answer]:
        """An answer for each query in order; a malformed one gets an answer that names its field."""
        for query in queries:
            try:
                yield self.ask(query)
            except InputError as error:
                yield Answer(None, None, error=str(error), error_stage="query")

    def ask_in_sequence(self, queries: Sequence[Query]) -> list[Answer]:
        """Run ops on one allocator, each on the output of the one before, until one is refused."""
        first = queries[0]
        chip = self.chip(first.arch)
        try:
            replies = self._reply(first.arch, json.dumps(calls.steps(queries)), list[Reply])
        except TtnnCrashed as crash:
            return [Answer(first, False, error=str(crash), error_stage="crash")]
        except TimeoutError as late:
            return [Answer(first, None, error=str(late), error_stage="timeout")]
        return [from_reply(query, reply, chip) for query, reply in zip(queries, replies, strict=False)]

    def _reply(self, arch: str, request: str | None, schema: type[T]) -> T:
        """The child's reply to a request, or its facts. A kept one that is damaged is asked for again."""
        with self._lock:
            for (kept,) in self._in_cache("SELECT reply FROM replies WHERE key = ?", arch, request):
                with contextlib.suppress(msgspec.DecodeError):
                    return msgspec.json.decode(kept, type=schema)
            reply = self._child(arch).first_reply if request is None else self._ask_child(arch, request)
            self._in_cache("INSERT OR REPLACE INTO replies VALUES (?, ?)", arch, request, json.dumps(reply))
            return msgspec.convert(reply, schema)

    def _in_cache(self, statement: str, arch: str, request: str | None, *values: str) -> list[tuple[str]]:
        """Run a statement whose first parameter is a digest of all that the reply depends on."""
        key = hashlib.sha256(repr((self._script_digest, self.installation, arch, request)).encode()).digest()
        with contextlib.suppress(sqlite3.Error):
            return self._cache.execute(statement, (key, *values)).fetchall() if self._cache else []
        return []

    def _ask_child(self, arch: str, request: str) -> Any:
        self._asked.add(request)
        try:
            return self._child(arch).ask(request, self.timeout_s)
        except TtnnCrashed:
            # A child may be killed from outside, so the op is blamed only if it ends a fresh one too.
            return self._child(arch).ask(request, self.timeout_s)

    def _child(self, arch: str) -> TtnnProcess:
        if len(self._asked) > MAX_DISTINCT:
            self.close()
        if arch not in self._children or not self._children[arch].is_alive:
            self._children[arch] = start(self.installation, arch, SCRIPT)
            self.installation = self._children[arch].installation
        return self._children[arch]


def _open_cache() -> sqlite3.Connection:
    """Where the cache's folder cannot be used, answers are kept in memory."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        return _open_database(cache_folder() / "ttnn-answers-1.sqlite")
    except (OSError, sqlite3.Error):
        return _open_database(":memory:")


def _open_database(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    database.execute("PRAGMA synchronous = OFF")
    database.execute("CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply TEXT)")
    return database
