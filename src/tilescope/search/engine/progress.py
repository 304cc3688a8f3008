"""How far a search is, and a bar that shows it in a terminal or a notebook."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

_REDRAW_S = 0.2


@dataclass(frozen=True)
class SearchProgress:
    stage: str
    done: int
    expected: int
    left_s: float | None
    overdue_s: float | None = None
    """How long no run has ended, once that is too long for `left_s` to be believed."""

    @property
    def fraction(self) -> float:
        return self.done / max(self.expected, 1)

    @property
    def time_left(self) -> str:
        if self.overdue_s is not None:
            return f"none has ended for {_rounded(self.overdue_s)}"
        return "" if self.left_s is None else f"about {_rounded(self.left_s)} left"

    def __str__(self) -> str:
        return " · ".join(filter(None, [f"{self.done} of {self.expected} runs", self.time_left, self.stage]))


def _rounded(seconds: float) -> str:
    size, unit = (1, "s") if seconds < 90 else (60, "min") if seconds < 5400 else (3600, "h")
    return f"{max(seconds / size, 1):.0f} {unit}"


def show_until(
    has_ended: Callable[[float], bool], read: Callable[[], SearchProgress], events: Sequence[str]
) -> None:
    """`has_ended` waits for up to so many seconds. `events` are printed above the bar as they are added."""
    from rich import progress

    from tilescope.terminal import Terminal

    console, told = Terminal(stderr=True), 0
    words = progress.TextColumn("{task.description}", markup=False)
    columns = progress.SpinnerColumn(), progress.BarColumn(24), words
    hidden = not (console.is_terminal or console.is_jupyter)
    bar = progress.Progress(*columns, console=console, transient=True, disable=hidden or console.is_jupyter)
    task, ended = bar.add_task("starting", total=1), False
    with bar, _cell_output(wanted=console.is_jupyter) as draw:
        while not ended:
            ended, now = has_ended(_REDRAW_S), read()
            bar.update(task, description=str(now), completed=now.fraction)
            draw(bar)
            # A log file has no bar, so there each line says how far the search is.
            count = f"[{now.done}/{now.expected}, {now.time_left or now.stage}] " if hidden else ""
            for event in events[told:]:
                console.print(count + event)
                told += 1


@contextlib.contextmanager
def _cell_output(*, wanted: bool) -> Iterator[Callable[[object], None]]:
    """Rich would use a widget, and the kernel complains when JupyterLab answers one that has been closed."""
    if not wanted:
        yield lambda _: None
        return
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)
    try:
        yield handle.update
    finally:
        handle.update({"text/plain": ""}, raw=True)
