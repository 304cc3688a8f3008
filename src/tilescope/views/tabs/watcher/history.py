"""A run boiled down for the timeline. The browser gets these few hundred moments, however long the log."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from tilescope.views.kit import theme
from tilescope.views.tabs.watcher.colours import STATES, lead_code
from tilescope.views.tabs.watcher.timeline import Lane
from tilescope.watcher.diagnose.classify import JudgedCore
from tilescope.watcher.diagnose.picture import Picture
from tilescope.watcher.diagnose.words import duration
from tilescope.watcher.parse.log import ABSENT, Dump
from tilescope.watcher.parse.status import Core
from tilescope.wording import count

_MOST_MOMENTS = 160
_MOST_GROUPS = 3
_LEVELS = ("#bcdcf0", "#7fbde3", "#3f97cc", theme.BLUE)
_STILL = "nothing changed"
PALETTE = {**STATES, **{colour: colour for colour in _LEVELS}, _STILL: theme.VACANT}


class History:
    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        total = len(picture.dumps)
        self.places: list[int] = (
            np.linspace(0, total - 1, min(total, _MOST_MOMENTS)).round().astype(int).tolist()
        )
        """The dump that each moment shows."""
        dumps = [picture.dumps[at] for at in self.places]
        self.moments = [
            _moment(dump, at, dumps[-1].time_s or 0) for at, dump in zip(self.places, dumps, strict=True)
        ]
        self._vectors = [dump.by_core(len(picture.log.cores)) for dump in dumps]
        self._changes = self._count_changes()

    def moment_of(self, dump: int) -> int:
        return max(0, bisect_right(self.places, dump) - 1)

    def followed(self, selected: Core | None) -> list[Core]:
        """A core of each of the first groups in the finding, and the selected one."""
        picture = self._picture
        firsts = [picture.drawn(p.cores[0]) for p in picture.finding.paragraphs if p.cores][:_MOST_GROUPS]
        return list(dict.fromkeys([*firsts, *([selected] if selected else [])]))

    def lanes(self, cores: Sequence[Core]) -> list[Lane]:
        return [self._changes, *map(self._lane, cores)]

    def _count_changes(self) -> Lane:
        counts = [
            int(((now != before) & (now != ABSENT) & (before != ABSENT)).sum())
            for before, now in zip(self._vectors, self._vectors[1:], strict=False)
        ]
        most = max(counts, default=0)
        states = [_LEVELS[min(len(_LEVELS) - 1, len(_LEVELS) * n // most)] if n else _STILL for n in counts]
        texts = [f"{n}\n{count(n, 'core')} changed" if n else _STILL for n in counts]
        return Lane("cores changed", ["not in log", *states], ["\nthe first dump", *texts])

    def _lane(self, core: Core) -> Lane:
        picture, log = self._picture, self._picture.log
        states, texts = [], []
        number = log.cores.index(core) if core in log.cores else None
        for at, vector in zip(self.places, self._vectors, strict=True):
            state = ABSENT if number is None or number >= len(vector) else int(vector[number])
            if state == ABSENT or number is None or picture.classifier is None:
                states.append(picture.state(core, "unknown", at))
                texts.append(states[-1])
                continue
            processors, status = picture.classifier.judge(core, state)
            op_number = picture.classifier.op(state)
            reading = JudgedCore(number, core, log.states[state], "", processors, status, op_number)
            states.append(picture.state(core, status, at))
            op = f", op {reading.state.op_id}" if reading.state.op_id else ""
            brief = lead_code(reading) if status in ("active", "infrastructure") else ""
            texts.append(f"{brief or states[-1]}\n{', '.join(reading.state.waypoints)}{op}")
        chip = f"{core.device}: " if len(picture.chips) > 1 else ""
        return Lane(chip + core.label, states, texts)


def _moment(dump: Dump, at: int, end_s: float) -> str:
    if dump.time_s is None:
        return f"#{at + 1}"
    return (
        f"{dump.time_s:.1f} s"
        if end_s < 100
        else f"{dump.time_s:,.0f} s"
        if end_s < 1e4
        else duration(dump.time_s)
    )
