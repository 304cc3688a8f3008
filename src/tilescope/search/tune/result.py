"""What a tune has found, and how it compares with the presets. It can be read while the tune runs."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Unpack

from tilescope import wording
from tilescope.errors import InputError
from tilescope.knobs import Settings
from tilescope.model.figures import figure_text
from tilescope.model.status import Status
from tilescope.runs import Request, Run
from tilescope.runs.hand_off import hand_off
from tilescope.runs.tunable import HandOff, Tunable
from tilescope.search.engine.search import Bench, Options, Search
from tilescope.search.tune.bounds import TaskBounds

if TYPE_CHECKING:
    from tilescope.model.report import Report
    from tilescope.runs.hand_off import RealCompile


_NAMES = {
    **{"pcc": "PCC", "judged_pcc": "PCC by error", "agreement": "agreement", "kl": "KL"},
    **{"perplexity": "perplexity", "cosine": "cosine"},
}


def accuracy_in_words(run: Run) -> list[str]:
    figures = run.figures
    shown = [key for key in _NAMES if key in figures and not (key == "pcc" and "judged_pcc" in figures)]
    return [
        *(f"{_NAMES[key]} {figure_text(key, figures[key])}" for key in shown),
        f"gain {figures.get('gain', 1):.3f}",
    ]


class Tuned(Search):
    kind = "tune"
    figure_keys: ClassVar[tuple[str, ...]] = ("inputs_per_s",)
    """The figures that it improves."""
    min_pcc: float
    max_gain_error: float
    task_bounds = TaskBounds()
    _out: Path | None = None
    _netlist: Report | None = None
    _unseen_inputs: str | None

    def __init__(self, subject: Bench | Request, **options: Unpack[Options]) -> None:
        super().__init__(subject, **options)
        self.presets: dict[str, Run] = {}
        self.measured: list[Run] = []
        """Every trial that went through the exact arithmetic on the search's inputs."""
        self.run: Run | None = None
        """The fastest that holds the bounds, or else the closest. In the end it is in the user's run list."""
        self.unseen: list[Run] = []
        """The result's knobs on inputs that the search did not see."""

    @property
    def tunable(self) -> Tunable:
        if self.toolchain.tunable is None:
            raise InputError(
                "Tuning needs a model, or a toolchain that can be tuned. "
                f"To vary the knobs of {self.toolchain.name}, sweep."
            )
        return self.toolchain.tunable

    def holds(self, run: Run) -> bool:
        return (
            run.status == Status.PASSED
            and run.judged_pcc is not None
            and abs(run.figures.get("gain", 1.0) - 1) <= self.max_gain_error
            and all(use.share <= 1 for use in self.task_bounds.uses(run.figures))
        )

    @property
    def reached(self) -> bool:
        return self.run is not None and self.holds(self.run)

    @property
    def pcc(self) -> float | None:
        return self.run.pcc if self.run else None

    @property
    def inputs_per_s(self) -> float | None:
        return self.run.inputs_per_s if self.run else None

    @property
    def unseen_pcc(self) -> float | None:
        """The lowest on inputs that the search did not see, by error where PCC is not informative."""
        return min((run.judged_pcc for run in self.unseen if run.judged_pcc is not None), default=None)

    @property
    def best_preset(self) -> str | None:
        """The fastest of `presets` that holds the bounds."""
        holding = [name for name, run in self.presets.copy().items() if self.holds(run)]
        return max(holding, key=lambda name: self.presets[name].inputs_per_s or 0, default=None)

    @property
    def speedup(self) -> float | None:
        """Over `best_preset`."""
        theirs = self.presets[name].inputs_per_s if (name := self.best_preset) else None
        return self.inputs_per_s / theirs if theirs and self.inputs_per_s else None

    @property
    def knobs(self) -> Settings:
        """All the knobs of `run`, with the search's own short cut taken out again."""
        own = {name: self.request.knobs[name] for name in self.tunable.quick if name in self.request.knobs}
        return self.run.knobs.without(*self.tunable.quick).changed(own) if self.run else Settings()

    @property
    def knobs_file(self) -> Path:
        return self._out or self.folder / "tuned.env"

    @property
    def snippet_file(self) -> Path:
        compiler = self.tunable.snippet_for.lower().replace("-", "")
        return self.knobs_file.with_name(f"{self.knobs_file.stem}_{compiler}.py")

    @property
    def snippet(self) -> str:
        return self.hand_off().text

    def hand_off(self, netlist: RealCompile | None = None) -> HandOff:
        """The result for the real compiler, with op names from this `netlist` or else the tune's own."""
        return hand_off(self.run, self._netlist if netlist is None else netlist) if self.run else HandOff("")

    @property
    def command(self) -> str:
        """What gives the same figures again. The knobs file holds neither shapes nor inputs."""
        request = self.request
        knobs = ["--knobs", str(self.knobs_file)]
        if self.toolchain.runs_user_code:
            run = ["tilescope", "run", "--toolchain", self.toolchain.name]
            run += ["--min-pcc", str(self.min_pcc)] if self.tunable.by_source_line else []
            return shlex.join([*run, *knobs, "--", *request.command])
        words = ["tilescope", "compile", request.title, *knobs]
        for name, shape in request.shapes.items():
            words += ["--shape", f"{name}={'x'.join(map(str, shape))}"]
        for name, path in request.input_paths.items():
            words += [f"--{name}", path]
        return shlex.join([*words, "--min-pcc", str(self.min_pcc)])

    @property
    def summary(self) -> str:
        if self.run is None or self.run.judged_pcc is None:
            return "Nothing has been measured."
        figures = self.run.figures
        bounds = f"a PCC of {self.min_pcc:g} with the gain within {wording.percent(self.max_gain_error)}"
        bounds += "".join(f", and {use.words}" for use in self.task_bounds.uses(figures))
        found = (
            f"{wording.number(self.inputs_per_s or 0)} inputs/s (estimated) at "
            f"{wording.listing(accuracy_in_words(self.run))} (simulated with exact arithmetic)"
        )
        if not self.reached:
            so_far = "" if self.status == Status.FINISHED else " so far"
            return f"No setting{so_far} reaches {bounds}.\nThe closest gives {found}."
        lines = [f"{found}{'' if self.status == Status.FINISHED else ', so far'}."]
        if "judged_pcc" in figures:
            lines.append("PCC is not informative for this output, so the floor was held to its error.")
        preset = self.tunable.presets_called
        if speedup := self.speedup:
            lines.append(
                f"That is {speedup:.2f}x the best {preset} that holds the floor ({self.best_preset})."
            )
        elif len(self.presets) == len(self.tunable.presets):
            lines.append(f"No {preset} reaches {bounds}.")
        if (unseen := self.unseen_pcc) is not None:
            which = "" if self._unseen_inputs else f", the lowest of {len(self.unseen)} seeds"
            lines.append(f"On inputs that the search did not see, the PCC is {wording.pcc(unseen)}{which}.")
            for key in dict.fromkeys(use.figure for use in self.task_bounds.uses(figures)):
                values = [figure_text(key, run.figures[key]) for run in self.unseen if key in run.figures]
                lines[-1] += f" The {_NAMES[key]} there is {wording.listing(values)}." if values else ""
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary
