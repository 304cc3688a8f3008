"""What the pages of the Search tab share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from markupsafe import Markup

from tilescope.errors import InputError, TilescopeError
from tilescope.runs import Run
from tilescope.search.engine.search import Options, Search
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.views.view import View
from tilescope.workbench import Workbench

N = TypeVar("N", int, float)

_SHOWN_WARNINGS = 3


class Page(View):
    watches: ClassVar[tuple[str, ...]] = ("search", "toolchain", "target", "current", "summaries")
    kind: ClassVar[str]

    def __init__(self, bench: Workbench, options: Callable[[], Options]) -> None:
        self.options = options
        super().__init__(bench)

    @property
    def search(self) -> Any:
        return self.bench.searches.get(self.kind)

    @property
    def busy(self) -> bool:
        return self.bench.search is not None and not self.bench.search.done

    def begin(self, search: Search) -> None:
        job = self.bench.job
        if self.busy:
            raise InputError("A search is still running. Wait for it, or cancel it first.")
        if job is not None and job.run.toolchain.needs_card and search.toolchain.needs_card:
            raise InputError("A command is still running. Wait for it, or cancel it first.")
        self.bench.error = ""
        search.start()

    def open(self, run: Run, then: Callable[[Run], object] = lambda run: None) -> None:
        """Put a trial in the run list and on show."""
        search = self.search

        self.bench.start_showing(lambda: search.keep(run), then)

    def start_button(self, label: str, *, possible: bool = True) -> Markup:
        return markup.button(label, "start", kind="primary", disabled=self.busy or not possible)

    def messages(self) -> list[Any]:
        search = self.search
        if search is None:
            return []
        error, warnings = search.error, search.warnings
        said = str(error) if isinstance(error, TilescopeError) else f"Tilescope itself failed: {error!r}"
        more = len(warnings) - _SHOWN_WARNINGS
        lines = [*warnings[:_SHOWN_WARNINGS], *([f"And {more} more."] if more > 0 else [])]
        return [
            error and markup.banner("bad", markup.prose(said)),
            lines and markup.banner("warn", (h("div", markup.prose(line)) for line in lines)),
        ]


def number(text: str, kind: Callable[[str], N], what: str) -> N | None:
    """What was typed in a box; None if it is empty."""
    try:
        return kind(text) if text.strip() else None
    except ValueError:
        raise InputError(f"{what} must be a {'whole ' * (kind is int)}number, not {text!r}.") from None


def box(label: str, value: object = "", width_px: int = 70, action: str | None = None, **rest: Any) -> Markup:
    """A labelled text box, named by its label."""
    return markup.field(label, markup.text_input(label, value, action, style=f"width: {width_px}px", **rest))
