"""Compare two runs, or any two things that can be opened."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from tilescope.analysis.comparing import Comparison, ReportSide, compare_reports
from tilescope.knobs import Settings
from tilescope.model.report import Report
from tilescope.readers.pybuda.compiles import Compiles
from tilescope.runs.opening import find_run, open_paths
from tilescope.runs.run import Run
from tilescope.runs.store import Store
from tilescope.runs.target import CommandTarget

Subject = Run | Report | int | str | os.PathLike[str]
_COMPILE = ", compile "


@dataclass(frozen=True)
class Side(ReportSide):
    """A report with the run that it is of, if there is one."""

    run: Run | None = None
    path: str | None = None

    def __post_init__(self) -> None:
        if (several := self.report.part(Compiles)) and several.was_asked_for:
            title = f"{self.title.partition(_COMPILE)[0]}{_COMPILE}{several.shown}"
            object.__setattr__(self, "title", title)

    @classmethod
    def of(cls, subject: Subject, store: Store | None = None) -> Side:
        if isinstance(subject, Report):
            return cls(subject.sources[0].name if subject.sources else "a report", subject)
        if isinstance(subject, Run):
            return cls(f"run {subject.id}", subject.report, subject)
        if run := find_run(subject, store or Store()):
            return cls.of(run)
        return cls(Path(str(subject)).name, open_paths(str(subject)), path=str(subject))

    def of_compile(self, which: int | str | None) -> Side:
        """The same run or files, with this one of their compiles. None leaves the choice as it is."""
        source = self.run.folder if self.run else self.path
        if which is None or source is None:
            return self
        return replace(self, report=open_paths(source, compile=which))

    @property
    def status(self) -> str | None:
        # A run of several compiles has the status of the one that went worst.
        return self.run.status if self.run and not self.report.part(Compiles) else super().status

    @property
    def knobs(self) -> Settings | None:
        if self.run is None:
            return super().knobs
        return Settings({**self.run.inherited, **self.run.knobs})

    @property
    def setup(self) -> dict[str, str]:
        if self.run is None:
            return {}
        request = self.run.request
        if isinstance(request.target, CommandTarget):
            return {CommandTarget.label: request.title}
        shapes = " ".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in request.shapes.items())
        inputs = next(iter(request.input_paths.values()), "the default")
        return {"Model": request.title, "Shapes": shapes or "default", "Inputs": inputs}


def compare(before: Subject | Side, after: Subject | Side) -> Comparison:
    """What differs between `before` and `after`. Each is a run, a report, a run's number or a path."""
    old, new = (side if isinstance(side, Side) else Side.of(side) for side in (before, after))
    return compare_reports(old, new)
