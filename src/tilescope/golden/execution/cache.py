"""Remembering tensors between runs, within a budget, and working out only those that are missing."""

from __future__ import annotations

import copy
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

from tilescope.golden.ir.graph import Array, Node, OpGraph

if TYPE_CHECKING:
    from tilescope.accuracy.scores import Real, Score
    from tilescope.accuracy.task import Judged

T = TypeVar("T")

ENTRY_BYTES = 1024
"""Charged for each entry beside its data, so that many tiny ones are bounded too."""


class RunCache(Generic[T]):
    """Drops what has gone unused the longest, but nothing that the current run has used.

    A run walks the whole model. If that exceeded the budget, plain LRU would drop each entry before the next
    run came back for it. This keeps the part that fits.

    A small model would take hundreds of runs to fill the budget. So an entry also goes once `runs_kept` runs
    have added to the cache without using it.
    """

    def __init__(self, budget_bytes: int, runs_kept: int = 8):
        self.budget_bytes, self.used_bytes = budget_bytes, 0
        self._entries: OrderedDict[Hashable, tuple[T, int, int]] = OrderedDict()
        self._run = 0
        self._adding_runs: deque[int] = deque([0], runs_kept)
        self._lock = threading.Lock()

    def start_run(self) -> None:
        self._run += 1
        while self._drop_oldest(before_run=self._adding_runs[0]):
            pass

    def _drop_oldest(self, before_run: int) -> bool:
        key = next(iter(self._entries), None)
        if key is None or self._entries[key][2] >= before_run:
            return False
        self.used_bytes -= self._entries.pop(key)[1]
        return True

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry is None:
                return None
            self._entries[key] = entry[0], entry[1], self._run
            return entry[0]

    def put(self, key: Hashable, value: T, data_bytes: int) -> None:
        with self._lock:
            self._put(key, value, data_bytes + ENTRY_BYTES)

    def _put(self, key: Hashable, value: T, size: int) -> None:
        if size > self.budget_bytes or key in self._entries:
            return
        while self.used_bytes + size > self.budget_bytes:
            if not self._drop_oldest(before_run=self._run):
                return
        if self._adding_runs[-1] != self._run:
            self._adding_runs.append(self._run)
        self._entries[key] = value, size, self._run
        self.used_bytes += size


class Caches:
    """What is kept between runs, so that a run recomputes only what its knobs changed."""

    def __init__(self, budget_bytes: int = 768 * 2**20):
        self.references: RunCache[Array] = RunCache(budget_bytes // 3)
        self.weights: RunCache[Array] = RunCache(budget_bytes * 3 // 8)
        self.results: RunCache[Array] = RunCache(budget_bytes // 4)
        self.scores: RunCache[Score] = RunCache(budget_bytes // 96, runs_kept=64)
        self.real_parts: RunCache[tuple[Real | None]] = RunCache(budget_bytes // 96)
        self.answers: RunCache[Judged] = RunCache(budget_bytes // 192, runs_kept=64)
        self._is_within_run = False

    def start_run(self) -> None:
        if not self._is_within_run:
            for cache in (
                self.references,
                self.weights,
                self.results,
                self.scores,
                self.real_parts,
                self.answers,
            ):
                cache.start_run()

    def for_one_of_several(self) -> Caches:
        """For a sample of a run that has started. Its tensors go with it, so that memory stays flat."""
        own = copy.copy(self)
        own.references, own.results = RunCache(self.references.budget_bytes), RunCache(0)
        own._is_within_run = True
        return own


def held_bytes(array: Array) -> int:
    """A view keeps the whole of its base alive."""
    return max(array.nbytes, getattr(array.base, "nbytes", 0))


class Evaluation:
    """The values of a graph's nodes, each computed at most once and held only while something awaits it.

    `wanted` names every `take` to come, once for each. Nothing behind a remembered value is computed.
    """

    def __init__(
        self,
        graph: OpGraph,
        inputs: Mapping[str, Array],
        keys: Mapping[str, str],
        cache: RunCache[Array],
        compute: Callable[[Node, Mapping[str, Array]], Array],
        wanted: Iterable[str],
        checkpoint: Callable[[], None],
    ):
        self._keys, self._cache, self._compute, self._checkpoint = keys, cache, compute, checkpoint
        self._awaited = Counter(wanted)
        self._values: dict[str, Array] = {}
        self._missing: list[Node] = []
        for node in reversed(list(graph.nodes.values())):
            if node.name not in self._awaited:
                continue
            known = inputs[node.name] if node.kind == "input" else node.data
            if known is None:
                known = cache.get(keys[node.name])
            if known is None:
                self._missing.append(node)
                self._awaited.update(node.sources)
            else:
                self._values[node.name] = known

    def take(self, name: str) -> Array:
        while name not in self._values:
            self._checkpoint()
            node = self._missing.pop()
            value = self._values[node.name] = self._compute(node, self._values)
            self._cache.put(self._keys[node.name], value, held_bytes(value))
            for edge in node.inputs:
                self._release(edge.source)
        value = self._values[name]
        self._release(name)
        return value

    def _release(self, name: str) -> None:
        self._awaited[name] -= 1
        if not self._awaited[name]:
            del self._values[name]
