"""The fixed words for how a run ended, what its files show, and where a number came from."""

from __future__ import annotations

from enum import StrEnum


class _Word(StrEnum):
    """Compares, prints and goes into JSON as its plain text, also inside a list or a dictionary."""

    def __repr__(self) -> str:
        return repr(self.value)


class Status(_Word):
    """How a run or a search stands."""

    RUNNING = "running"
    PASSED = "passed"
    MISMATCH = "mismatch"
    HUNG = "hung"
    FAILED = "failed"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    DAMAGED = "damaged"
    """The run's record cannot be read."""
    FINISHED = "finished"
    """A search has come to its end. A run ends in one of the others."""


class Verdict(_Word):
    """What the files of a compile, a simulation or the watcher show. The worst comes first."""

    FAULT = "fault"
    HUNG = "hung"
    PROBABLY_HUNG = "probably-hung"
    FAILED = "failed"
    MISMATCH = "mismatch"
    PASSED = "passed"
    WAITING = "waiting"
    UNKNOWN = "unknown"
    RUNNING = "running"
    IDLE = "idle"
    FINISHED = "finished"


FAILING_VERDICTS = (Verdict.FAULT, Verdict.HUNG, Verdict.PROBABLY_HUNG, Verdict.FAILED, Verdict.MISMATCH)
"""The worst first."""


class Basis(_Word):
    """Where a number came from."""

    MEASURED = "measured"
    BIT_EXACT = "bit-exact"
    ESTIMATED = "estimated"
    SIMULATED = "simulated"
    LOWER_BOUND = "lower bound"
    UPPER_BOUND = "upper bound"
    STATED = "stated"
    MIXED = "mixed"
    """Of a column whose rows differ. `Report.basis_of` tells each row's."""


class ProblemKind(_Word):
    CB_CLASH = "cb-clash"
    CB_TOO_LARGE = "cb-too-large"
    OUT_OF_MEMORY = "out-of-memory"
    TRACE_REGION = "trace-region"
    PROGRAM_SIZE = "program-size"
    VALIDATION = "validation"
    TIMEOUT = "timeout"
    LINK = "link"
    PCC = "pcc"
    LEGALIZE = "legalize"
    OVERLAY_BLOB = "overlay-blob"
    WATCHER_FAULT = "watcher-fault"
    HANG = "hang"
    OTHER = "other"


class Role(_Word):
    """The part that a problem played, in the order in which problems are listed."""

    CAUSE = "cause"
    EFFECT = "effect"
    SURVIVED = "survived"
    """It was only a warning, or the run went on after it."""


PROBLEM_OF_VERDICT: dict[str, ProblemKind] = {
    Verdict.FAULT: ProblemKind.WATCHER_FAULT,
    Verdict.HUNG: ProblemKind.HANG,
    Verdict.PROBABLY_HUNG: ProblemKind.HANG,
    Verdict.MISMATCH: ProblemKind.PCC,
}
