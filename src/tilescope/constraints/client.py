"""Asking ttnn: a child for each architecture, started when needed, and a cache of its answers."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from tilescope.constraints import calls
from tilescope.constraints.answer import Answer, from_reply
from tilescope.constraints.query import Query
from tilescope.errors import InputError, SetupError
from tilescope.model.report import Chip
from tilescope.ttnn_env import install
from tilescope.ttnn_env.process import SCRIPT, Child, ChildCrashed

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
        self._children: dict[str, Child] = {}
        self._chips: dict[str, Chip] = {}
        self._asked: set[str] = set()
        self._lock = threading.RLock()
        self._cache = _Cache() if cache else None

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
            self._chips[arch] = Chip(arch, **self._reply(arch, None))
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
            replies = self._reply(first.arch, json.dumps(calls.steps(queries)))
        except ChildCrashed as crash:
            return [Answer(first, False, error=str(crash), error_stage="crash")]
        except TimeoutError as late:
            return [Answer(first, None, error=str(late), error_stage="timeout")]
        return [from_reply(query, reply, chip) for query, reply in zip(queries, replies, strict=False)]

    def _reply(self, arch: str, request: str | None) -> Any:
        """The child's reply to a request, or its facts about the device."""
        with self._lock:
            if self._cache and (reply := self._cache.get(self.installation, arch, request)) is not None:
                return reply
            reply = self._child(arch).facts if request is None else self._ask_child(arch, request)
            if self._cache:
                self._cache.put(self.installation, arch, request, reply)
            return reply

    def _ask_child(self, arch: str, request: str) -> Any:
        self._asked.add(request)
        try:
            return self._child(arch).ask(request, self.timeout_s)
        except ChildCrashed:
            # A child may be killed from outside, so the op is blamed only if it ends a fresh one too.
            return self._child(arch).ask(request, self.timeout_s)

    def _child(self, arch: str) -> Child:
        if len(self._asked) > MAX_DISTINCT:
            self.close()
        while arch not in self._children or not self._children[arch].is_alive:
            try:
                self._children[arch] = Child(self.installation, arch)
            except (ChildCrashed, OSError) as failure:
                if self.installation.sfpi is None:
                    remedy = "Run `tilescope setup ttnn --force`"
                    if not self.installation.managed:
                        remedy = f"Unset {install.SETTING} and run `tilescope setup ttnn`"
                    raise SetupError(f"No mock device could be opened: {failure}\n{remedy}.") from None
                # The machine's compiler may belong to another release of ttnn.
                self.installation = dataclasses.replace(self.installation, sfpi=None)
        return self._children[arch]


class _Cache:
    """Replies by a digest of all that they depend on. A cache that cannot be used only costs time."""

    def __init__(self) -> None:
        self._script = hashlib.sha256(SCRIPT.read_bytes()).hexdigest()
        folder = install.cache_folder()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._database = self._open(str(folder / "ttnn-answers-1.sqlite"))
        except (OSError, sqlite3.Error):
            self._database = self._open(":memory:")

    def __del__(self) -> None:
        self._database.close()

    @staticmethod
    def _open(path: str) -> sqlite3.Connection:
        database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply TEXT)")
        return database

    def _key(self, *parts: object) -> bytes:
        return hashlib.sha256(repr((self._script, *parts)).encode()).digest()

    def get(self, installation: install.Installation, arch: str, request: str | None) -> Any:
        with contextlib.suppress(sqlite3.Error, ValueError):
            key = self._key(installation, arch, request)
            for (reply,) in self._database.execute("SELECT reply FROM replies WHERE key = ?", (key,)):
                return json.loads(reply)
        return None

    def put(self, installation: install.Installation, arch: str, request: str | None, reply: Any) -> None:
        with contextlib.suppress(sqlite3.Error):
            row = (self._key(installation, arch, request), json.dumps(reply))
            self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", row)
