"""What a list of runs shows of each, and how the list is searched."""

from __future__ import annotations

from dataclasses import dataclass

from tilescope.errors import InputError
from tilescope.io.files import file_stamp
from tilescope.model.status import Status
from tilescope.runs.labels import LABEL, Label, read_label
from tilescope.runs.record import RECORD
from tilescope.runs.run import Run


@dataclass(frozen=True)
class Summary:
    """One run, as a list of runs shows it."""

    id: str
    name: str = ""
    starred: bool = False
    title: str = ""
    """The model or the command."""
    short_title: str = ""
    toolchain: str = ""
    status: str = Status.DAMAGED
    """The run's `status_word`, or `damaged` if its record cannot be read."""
    changes: str = ""
    started: str = ""
    """In ISO 8601, and UTC."""
    pcc: float | None = None
    inputs_per_s: float | None = None
    problem: str = ""
    """Why its record or its label cannot be read."""

    def matches(self, query: str) -> bool:
        """Whether every word is its number, the start of its date, or somewhere in its text, in any case."""
        star = "starred ★" if self.starred else ""
        text = " ".join((self.name, self.title, self.toolchain, self.status, self.changes, star)).casefold()
        return all(
            word == self.id or word in text or ("-" in word and self.started.casefold().startswith(word))
            for word in query.casefold().split()
        )


def summarise(run: Run) -> Summary:
    label, problem = Label(), ""
    try:
        label = read_label(run.folder)
    except InputError as error:
        problem = str(error)
    try:
        request = run.request
        return Summary(
            id=run.id,
            name=label.name,
            starred=label.starred,
            title=request.title,
            short_title=request.target.short_title,
            toolchain=request.toolchain or "",
            status=run.status_word,
            changes=run.changes,
            started=run.record.get("started", ""),
            pcc=run.pcc,
            inputs_per_s=run.inputs_per_s,
            problem=problem,
        )
    except InputError as error:
        return Summary(run.id, label.name, label.starred, problem=str(error))


def stamp_of(folder: str) -> object:
    """A value that changes whenever a run's record or label is replaced."""
    return [file_stamp(f"{folder}/{name}") for name in (RECORD, LABEL)]
