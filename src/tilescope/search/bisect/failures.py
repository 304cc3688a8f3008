"""What counts as failing in a bisection."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilescope.errors import InputError
from tilescope.io.text import without_colours
from tilescope.model.figures import figure_text
from tilescope.model.status import Status
from tilescope.runs import Run
from tilescope.runs.adapter import describe_exit

_BOUND = re.compile(r"\s*([^<>=\s][^<>=]*?)\s*(<=|>=|<|>)\s*(\S+)\s*")
_BEYOND: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Bound:
    figure: str
    sign: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Bound:
        found = _BOUND.fullmatch(text)
        try:
            if found and not math.isnan(limit := float(found[3])):
                return cls(found[1], found[2], limit)
        except ValueError:
            pass
        raise InputError(f"{text!r} is not a bound on a figure. Write error>1e-6 or inputs_per_s<4000.")

    def is_broken_by(self, value: float) -> bool:
        return math.isnan(value) or _BEYOND[self.sign](value, self.limit)


def _held(figure: str, run: Run) -> str:
    """A PCC that is not informative would let a wrong output through."""
    return "judged_pcc" if figure == "pcc" and "judged_pcc" in run.figures else figure


class Failure:
    """A run fails if any of the given signs is there. With none given, it fails unless it passes."""

    def __init__(
        self,
        *,
        exit_status: int | None = None,
        pattern: str | None = None,
        min_pcc: float | None = None,
        hang: bool = False,
        fails_if: str | Sequence[str] = (),
    ) -> None:
        self.exit_status, self.hang, self.min_pcc = exit_status, hang, min_pcc
        self.bounds = [Bound.parse(text) for text in ([fails_if] if isinstance(fails_if, str) else fails_if)]
        if min_pcc is not None:
            self.bounds.append(Bound("pcc", "<", min_pcc))
        try:
            self.pattern = re.compile(pattern) if pattern else None
        except re.error as error:
            raise InputError(
                f"The pattern {pattern!r} is not a regular expression: {error}. Put \\ before ( [ * + ? to "
                "match them as they are."
            ) from None

    @property
    def is_specific(self) -> bool:
        return bool(self.exit_status is not None or self.pattern or self.hang or self.bounds)

    def sign_in(self, run: Run) -> str | None:
        """In words, how the run fails; None if it does not."""
        if not self.is_specific:
            if run.status == Status.FAILED and run.toolchain.runs_user_code and run.exit_code:
                return describe_exit(run.exit_code)
            return None if run.status == Status.PASSED else run.status
        if self.hang and run.status in (Status.HUNG, Status.TIMEOUT):
            return run.status
        if self.exit_status is not None and self._exit_matches(run):
            return f"exit status {self.exit_status}"
        for bound in self.bounds:
            key = _held(bound.figure, run)
            if key in run.figures and bound.is_broken_by(run.figures[key]):
                return f"{key} {figure_text(key, run.figures[key])}"
        # An output that is not finite may have no PCC at all.
        if self.min_pcc is not None and run.toolchain.checks_accuracy and run.status == Status.MISMATCH:
            return run.status
        return self._line_in(run)

    def missing_figure(self, run: Run) -> str | None:
        figures = (bound.figure for bound in self.bounds)
        return next((figure for figure in figures if _held(figure, run) not in run.figures), None)

    def _exit_matches(self, run: Run) -> bool:
        code = run.exit_code
        # A shell reports death by signal N as 128 + N.
        return code is not None and self.exit_status in (code, 128 - code if code < 0 else code)

    def _line_in(self, run: Run) -> str | None:
        if self.pattern is None:
            return None
        with run.log_path.open(encoding="utf-8", errors="replace") as log:
            while line := log.readline(_LONGEST_LINE):
                if self.pattern.search(line := without_colours(line)):
                    return f"the log says: {line.strip()[:200]}"
        return None
