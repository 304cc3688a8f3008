"""Finding the pairs of paths that leave one op of an epoch and meet again."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from tilescope.golden.balancer.network import EdgeEnds
from tilescope.golden.balancer.placed_ops import Epoch

Stop = str | EdgeEnds
"""An op, or the queue on an edge that is cut."""
Path = tuple[Stop, ...]


@dataclass(eq=False)
class ForkJoin:
    fork: str
    join: str
    paths: tuple[Path, Path]
    """Both run from the fork to the join."""
    parent: ForkJoin | None = None
    """The innermost other one that has this one's fork and join on one of its paths."""

    def lies_on(self, path: Path) -> bool:
        return self.fork in path and self.join in path

    def is_inside(self, other: ForkJoin) -> bool:
        return (self.fork, self.join) != (other.fork, other.join) and any(map(self.lies_on, other.paths))


def fork_joins(epoch: Epoch) -> list[ForkJoin]:
    """Each comes after those inside it."""
    following: dict[Stop, list[Stop]] = {}
    for name, placed in epoch.ops.items():
        links = [link for link in placed.task.readers if link.consumer in epoch.ops]
        links.sort(key=lambda link: (link.port, False) if epoch.is_direct(link) else (0, True))
        stops = [link.consumer if epoch.is_direct(link) else link for link in links]
        following[name] = list(dict.fromkeys(reversed(stops)))[::-1]
        following.update({stop: [stop.consumer] for stop in stops if isinstance(stop, EdgeEnds)})
    found = [each for name in epoch.ops if len(following[name]) > 1 for each in _meetings(name, following)]

    ordered: list[ForkJoin] = []
    inner = {each: {other for other in found if other.is_inside(each)} for each in found}
    while found:
        ordered += [each for each in found if inner[each].isdisjoint(found)]
        found = [each for each in found if each not in ordered]
    for each in ordered:
        each.parent = next((other for other in ordered if each in inner[other]), None)
    return ordered


def _meetings(fork: str, following: dict[Stop, list[Stop]]) -> Iterator[ForkJoin]:
    """The branches advance a step each, in turn. Two meet at the first stop that both have reached."""
    # For each branch, the longest way so far to each stop that it has reached.
    routes: list[dict[Stop, Path]] = [{first: (fork, first)} for first in following[fork]]
    fronts = [list(known) for known in routes]
    apart = set(map(frozenset, itertools.combinations(range(len(routes)), 2)))
    while apart and any(fronts):
        for branch, known in enumerate(routes):
            steps = [(last, stop) for last in fronts[branch] for stop in following[last]]
            fronts[branch] = []
            for last, stop in steps:
                path = (*known[last], stop)
                if len(path) > len(known.get(stop, ())):
                    known[stop] = path
                    fronts[branch].append(stop)
                for other, theirs in enumerate(routes):
                    if stop in theirs and (pair := frozenset((branch, other))) in apart:
                        apart.remove(pair)
                        if isinstance(stop, str) and set(path[1:-1]).isdisjoint(theirs[stop]):
                            yield ForkJoin(fork, stop, (theirs[stop], path))
