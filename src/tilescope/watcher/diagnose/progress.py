"""Whether cores move from dump to dump."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilescope.errors import InputError
from tilescope.model.status import Verdict
from tilescope.watcher.parse.log import ABSENT, Dump, LoggedRun, ParsedLog


@dataclass(frozen=True)
class Thresholds:
    """How long nothing must change. The defaults are this project's judgement, not tt-metal's."""

    probable_dumps: int = 2
    hung_dumps: int = 3
    hung_seconds: float = 10.0

    def __post_init__(self) -> None:
        if min(self.probable_dumps, self.hung_dumps) < 2 or not self.hung_seconds >= 0:
            raise InputError("A hang takes at least 2 equal dumps, over 0 seconds or more.")


@dataclass(frozen=True)
class Stretch:
    """The dumps, up to the one judged, in which some cores stayed the same."""

    first: Dump
    last: Dump
    dumps: int
    before: Dump | None
    """The dump before the first, if it showed the cores otherwise and is known to be of the same run."""

    @property
    def seconds(self) -> float:
        if self.first.time_s is None or self.last.time_s is None:
            return 0.0
        return max(0.0, self.last.time_s - self.first.time_s)

    def verdict(self, thresholds: Thresholds) -> str | None:
        if self.dumps >= thresholds.hung_dumps and self.seconds >= thresholds.hung_seconds:
            return Verdict.HUNG
        return Verdict.PROBABLY_HUNG if self.dumps >= thresholds.probable_dumps else None


def follows(earlier: Dump, later: Dump) -> bool:
    """Whether two dumps are known to be of one run. A bug report may quote those of several."""
    return earlier.number is not None and later.number == earlier.number + 1


def last_gap(run: LoggedRun) -> tuple[Dump, Dump] | None:
    """The last two dumps with cores, if they differ and may not be of one run."""
    *_, earlier, later = [None, None, *(dump for dump in run.dumps[-3:] if dump.states)]
    if earlier is None or later is None or follows(earlier, later):
        return None
    then = dict(zip(earlier.cores, earlier.states, strict=False))
    differs = any(
        then.get(core, state) != state for core, state in zip(later.cores, later.states, strict=False)
    )
    return (earlier, later) if differs else None


def is_cut_off(log: ParsedLog, run: LoggedRun, at: int) -> bool:
    """Whether a dump has less than the one before it, with no line to say that it was complete."""
    dump = run.dumps[at]
    if dump.completed or at == 0:
        return False
    before = run.dumps[at - 1]
    if dump.states and dump.number is not None and not follows(before, dump):
        return False
    if not dump.states or len(dump.cores) < len(before.cores):
        return True
    ends = [len(log.states[d.states[-1]].kernel_ids) for d in (dump, before) if d.states]
    return ends[0] < ends[-1] or (before.completed and set(dump.cores) != set(before.cores))


def judged_dump(log: ParsedLog, run: LoggedRun) -> int | None:
    """The place of the last dump that is whole and has cores."""
    filled = [at for at in range(len(run.dumps) - 1, -1, -1) if run.dumps[at].states]
    return next((at for at in filled if not is_cut_off(log, run, at)), filled[0] if filled else None)


def stretch(
    log: ParsedLog,
    run: LoggedRun,
    at: int,
    cores: Sequence[int],
    belongs: Callable[[int, int], bool] | None = None,
) -> Stretch:
    """Go back from a dump for as long as all these cores were as it shows them.

    `belongs` tells, by core and state number, another core that was then part of the same work. Its having
    finished since is progress too.
    """
    count, chosen = len(log.cores), np.array(cores, dtype=np.intp)
    last = first = run.dumps[at]
    later = last.by_core(count)
    dumps = 1
    for earlier in range(at - 1, -1, -1):
        dump = run.dumps[earlier]
        if dump.states != first.states or dump.cores != first.cores:
            then = dump.by_core(count)
            changed = (then != later) & (then != ABSENT) & (later != ABSENT)
            others = dict(zip(then[changed].tolist(), np.flatnonzero(changed).tolist(), strict=True))
            if changed[chosen].any() or (belongs and any(belongs(c, s) for s, c in others.items())):
                return Stretch(first, last, dumps, dump if follows(dump, first) else None)
            if (then[chosen] == ABSENT).any():
                break
            later = then
        # Lines that merely recur in a paste, as after a grep, are not known to be separate polls.
        if dump.number is None or last.number is None:
            break
        first, dumps = dump, dumps + 1
    return Stretch(first, last, dumps, None)


def unchanged_since(
    log: ParsedLog, run: LoggedRun, at: int, cores: Sequence[int] | None = None
) -> NDArray[np.intp]:
    """For every core, the place of the first dump from which it has been as dump `at` shows it.

    Naming the `cores` that matter saves going back to the start for those that never change.
    """
    count = len(log.cores)
    later = run.dumps[at]
    now = later.by_core(count)
    since = np.zeros(count, dtype=np.intp)
    same = now != ABSENT
    if cores is not None:
        same &= np.isin(np.arange(count), cores)
    for earlier in range(at - 1, -1, -1):
        dump = run.dumps[earlier]
        if dump.states != later.states or dump.cores != later.cores:
            changed = same & (dump.by_core(count) != now)
            since[changed] = earlier + 1
            same &= ~changed
            if not same.any():
                break
        later = dump
    return since


def changes(dumps: Sequence[Dump], core: int, at: int, most: int = 8) -> list[tuple[int, int, int]]:
    """A core's latest states up to dump `at`, newest first: first and last dump, and the state's number."""
    found: list[tuple[int, int, int]] = []
    slot = 0
    for earlier in range(at, -1, -1):
        cores, states = dumps[earlier].cores, dumps[earlier].states
        if slot >= len(states) or cores[slot] != core:
            if core not in cores[: len(states)]:
                continue
            slot = cores.index(core)
        if found and found[-1][2] == states[slot]:
            found[-1] = earlier, *found[-1][1:]
        elif len(found) == most:
            break
        else:
            found.append((earlier, earlier, states[slot]))
    return found
