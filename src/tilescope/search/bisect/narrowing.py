"""Narrow a failure down: to the fewest changes, or to the shortest window. Both ends are taken as checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence


def _halvings(size: int) -> int:
    return max(size - 1, 0).bit_length()


class FewestChanges:
    """Changes are numbers below `count`. None of them passes, and all of them together fail."""

    def __init__(self, count: int, fails: Callable[[frozenset[int]], bool]) -> None:
        self.smallest = frozenset(range(count))
        """The smallest set so far that was seen to fail."""
        self.steps_left = _halvings(count) + 1
        self._count, self._ask = count, fails
        self._known = {frozenset[int](): False, self.smallest: True}

    def run(self) -> frozenset[int]:
        rest = frozenset(range(self._count))
        # Two that fail together may hide a third that fails alone.
        while len(self.smallest) > 1 and self._fails(rest):
            rest -= self._culprits(sorted(rest))
        # Where one change can cure another, a culprit found early may not be needed after all.
        while any(self._fails(self.smallest - {change}) for change in sorted(self.smallest)):
            pass
        self.steps_left = 0
        return self.smallest

    def _culprits(self, suspects: Sequence[int]) -> frozenset[int]:
        """The last of the shortest failing prefix is needed. Keep it, and search before it for the next."""
        found = frozenset[int]()
        while not self._fails(found):
            passing, failing = 0, len(suspects)
            while failing - passing > 1:
                self.steps_left = _halvings(failing - passing) + 1
                middle = (passing + failing) // 2
                if self._fails(found.union(suspects[:middle])):
                    failing = middle
                else:
                    passing = middle
            self.steps_left = 1
            found, suspects = found | {suspects[passing]}, suspects[:passing]
        return found

    def _fails(self, changes: frozenset[int]) -> bool:
        if changes not in self._known:
            self._known[changes] = self._ask(changes)
        if self._known[changes] and len(changes) < len(self.smallest):
            self.smallest = changes
        return self._known[changes]


class ShortestWindow:
    """The inclusive window over all `count` places fails, and an empty one passes."""

    def __init__(self, count: int, fails: Callable[[int, int], bool]) -> None:
        self.first, self.last = 0, count - 1
        """The shortest window so far that was seen to fail."""
        self.steps_left = 2 * _halvings(count)
        self._fails = fails

    def run(self) -> tuple[int, int]:
        passing = -1
        while self.last - passing > 1:
            self.steps_left = _halvings(self.last - passing) + _halvings(self.last + 1)
            middle = (passing + self.last) // 2
            if self._fails(0, middle):
                self.last = middle
            else:
                passing = middle
        passing = self.last + 1
        while passing - self.first > 1:
            self.steps_left = _halvings(passing - self.first)
            middle = (self.first + passing) // 2
            if self._fails(middle, self.last):
                self.first = middle
            else:
                passing = middle
        self.steps_left = 0
        return self.first, self.last
