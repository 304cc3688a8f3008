"""Tune precision: per-op formats and fidelity for the highest estimated throughput that holds a PCC floor."""

from __future__ import annotations

import math
import shutil
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tilescope import wording
from tilescope.errors import InputError
from tilescope.io.files import write_atomic
from tilescope.knobs import OpOverrides, write_knobs_file
from tilescope.knobs.overrides import KNOB
from tilescope.model.status import Status
from tilescope.runs import Request, Run
from tilescope.runs.hand_off import open_netlist
from tilescope.runs.op_rows import placed_ops
from tilescope.runs.request import INPUT_FIELDS, check_floor, input_field_for
from tilescope.search.engine.search import Bench, Options, figures_text
from tilescope.search.tune.bounds import TaskBounds, share_used
from tilescope.search.tune.optimiser import Measurement, Optimiser, Parameter, Setting
from tilescope.search.tune.parameters import find_parameters, overrides_for
from tilescope.search.tune.result import Tuned
from tilescope.search.tune.widening import widenings, with_grids_of

if TYPE_CHECKING:
    from tilescope.runs.hand_off import RealCompile

DEFAULT_MAX_GAIN_ERROR = 0.05
DEFAULT_SAMPLES = 80
_UNSEEN_SEEDS = 3
_SAMPLES_A_WIDENING = 3
_FLOORS_ON_THE_WAY = (0.9998, 0.998, 0.98)
"""Each allows ten times the error of the one before. Those above the user's floor are tuned to first."""


class Tuning(Tuned):
    def __init__(
        self,
        subject: Bench | Request,
        min_pcc: float | None = None,
        *,
        max_gain_error: float = DEFAULT_MAX_GAIN_ERROR,
        task_bounds: TaskBounds | None = None,
        samples: int = DEFAULT_SAMPLES,
        unseen_inputs: str | PathLike[str] | None = None,
        out: str | PathLike[str] | None = None,
        netlist: RealCompile | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(subject, **options)
        self.min_pcc = self.request.min_pcc if min_pcc is None else min_pcc
        check_floor(self.min_pcc)
        if not max_gain_error >= 0 or samples < 0:
            raise InputError("The bound on gain error and the number of samples cannot be below zero.")
        if unseen_inputs and not Path(unseen_inputs).expanduser().exists():
            raise InputError("does not exist. Give a .npz file, a text file or pictures.", path=unseen_inputs)
        given = next(iter(self.request.input_paths.values()), None)
        if unseen_inputs and given and Path(given).resolve() == Path(unseen_inputs).expanduser().resolve():
            raise InputError("is what the search runs on, so it is not unseen. Give others.", path=given)
        self._out = Path(out).expanduser().absolute() if out else None
        if self._out and (self._out.is_dir() or not self._out.parent.is_dir()):
            raise InputError("cannot be written. Name a file in a folder that exists.", path=self._out)
        self._netlist = None if netlist is None else open_netlist(netlist, self.home)
        # A knob that is absent already is not unset, so that the result's file does not list it.
        exact = self.tunable.exact.items()
        knobs = self.request.knobs.changed(
            {name: value for name, value in exact if value is not None or name in self.request.knobs}
        )
        self.request = self.request.replace(knobs=knobs, min_pcc=self.min_pcc)
        self.max_gain_error, self._samples = max_gain_error, samples
        self.task_bounds = task_bounds or TaskBounds()
        if task_bounds and task_bounds != TaskBounds() and self.tunable.by_source_line:
            raise InputError("A program has no task whose figures could be bounded. Give it a PCC floor.")
        self._unseen_inputs = str(Path(unseen_inputs).expanduser().absolute()) if unseen_inputs else None
        self._pinned = OpOverrides.parse(knobs.get(KNOB))

        self._optimiser: Optimiser | None = None
        self._widenings_left = samples // _SAMPLES_A_WIDENING
        self._closing_steps = 1 + (1 if unseen_inputs else _UNSEEN_SEEDS)

    @property
    def stage(self) -> str:
        return self._optimiser.stage if self._optimiser and self._stage == "optimising" else self._stage

    def _question(self) -> Any:
        bounds = {name: bound for name, bound in vars(self.task_bounds).items() if bound is not None}
        return self.max_gain_error, self._samples, self._unseen_inputs, *([bounds] if bounds else [])

    def _steps_left(self) -> int:
        last_steps = self._widenings_left + self._closing_steps
        if self._optimiser:
            return self._optimiser.steps_left + last_steps
        return len(self.tunable.presets) - len(self.presets) + 3 * self._samples // 2 + last_steps

    def _search(self) -> None:
        try:
            self._stage = f"trying the {self.tunable.presets_called}s"
            start = self._try_starts()
            if start is not None:
                # One op with too few cores would hide all that precision can gain, so such ops go first.
                start = self._widened(start, keep_back=self._widenings_left - self._widenings_left // 6)
                self._stage = "optimising"
                self._optimise_from(start)
                self._widened(self.run or start)
            self._widenings_left = 0
            self._conclude()
        finally:
            self._write()

    def _try_starts(self) -> Run | None:
        """Returns the run to lower the precision from, if any holds the bounds."""
        for name, changes in self.tunable.presets.items():
            self.presets[name] = self._measure(changes, name, must_run=not self.presets)
            if len(self.presets) == 1 and self.measured:
                self.task_bounds.check_apply(self.presets[name].figures)
        title, first_changes = next(iter(self.tunable.presets.items()))
        first = self.presets[title]
        if any(self.request.knobs.get(name) for name in first_changes):
            self._measure({}, "your knobs")
        if self.holds(first):
            return first
        self._stage = "trying more precision"
        careful = (self._measure(changes, name) for name, changes in self.tunable.careful.items())
        start = next(filter(self.holds, careful), None)
        if self.run is None:
            why = first.message or "Its output is constant, or nothing of it runs on the device."
            raise InputError(f"No setting gives this model a PCC and a throughput to tune for. {why}")
        return start

    def _optimise_from(self, start: Run) -> None:
        parameters = find_parameters(placed_ops(start), self._pinned)
        if not parameters:
            return

        paces, kept = [{}, *self.tunable.paces(start)], OpOverrides.parse(start.knobs.get(KNOB))

        runs: dict[Setting, Run] = {}

        def changes(setting: Setting) -> dict[str, Any]:
            return {**start.knobs, **paces[setting[-1]], KNOB: overrides_for(parameters, setting[:-1], kept)}

        def measure(setting: Setting) -> Measurement | None:
            runs[setting] = self._measure(changes(setting))
            return self._measurement(runs[setting])

        def widen(setting: Setting) -> Measurement | None:
            nonlocal kept
            run = runs.get(setting, start)
            self._widenings_left = max(self._widenings_left, self._samples // _SAMPLES_A_WIDENING // 2)
            wider = self._widened(run, keep_back=self._widenings_left // 5)
            self._stage, kept = "optimising", with_grids_of(wider, kept)
            runs[setting] = wider
            return None if wider is run else self._measurement(wider)

        self._optimiser = Optimiser(
            [*(each.parameter for each in parameters), Parameter(len(paces), 0, 1.0, is_free=True)],
            self._measurement(start) or Measurement(0, 0, 0),
            max_error=1,
            max_bias=self.max_gain_error,
            measure=measure,
            time=lambda setting: self._time(changes(setting)),
            samples=self._samples,
        )
        allowed = 1 - self.min_pcc
        self._optimiser.run(widen, [share_used(1 - floor, allowed) for floor in _FLOORS_ON_THE_WAY])

    def _widened(self, run: Run, *, keep_back: int = 0) -> Run:
        """The run with more cores for its slowest ops, for as long as that is faster and holds."""
        self._stage = "giving the slowest ops more cores"
        for change in widenings(run, self._pinned):
            if self._widenings_left <= keep_back:
                break
            self._widenings_left -= 1
            changes = {**run.knobs, **change}
            # A grid decides the K blocks, and so the error too.
            if (self._time(changes) or 0) > (run.inputs_per_s or 0) and self.holds(
                wider := self._measure(changes)
            ):
                return self._widened(wider, keep_back=keep_back)
        return run

    def _time(self, changes: Mapping[str, Any]) -> float | None:
        run = self._try(self._with({**changes, **self.tunable.speed_only})).run
        return run.inputs_per_s if run.status == Status.PASSED else None

    def _measure(self, changes: Mapping[str, Any], title: str = "", *, must_run: bool = False) -> Run:
        trial = self._try(self._with({**changes, **self.tunable.quick}))
        run = trial.run
        if trial.refused and must_run:
            raise InputError(run.message or "The model could not be compiled.")
        better = False
        if run.judged_pcc is not None and run.inputs_per_s:
            self.measured.append(run)
            if better := self.run is None or self._merit(run) > self._merit(self.run):
                self.run = run
        if title or better:
            verdict = "holds" if self.holds(run) else "misses"
            figures = f"{figures_text(run) or run.status}{self._missed_on(run)}"
            self.events.append(f"{verdict:7}{title or 'per-op overrides'}  {figures}")
        return run

    def _missed_on(self, run: Run) -> str:
        """The bounds that a run misses, in brackets. Nothing if it holds."""
        missed, gain = [], run.figures.get("gain", 1.0)
        if run.judged_pcc is not None and run.judged_pcc < self.min_pcc:
            missed.append(f"PCC{' by error' * ('judged_pcc' in run.figures)} is below {self.min_pcc:g}")
        missed += [
            f"it needs {use.words}"
            for use in self.task_bounds.uses(run.figures)
            if use.share > 1 and run.figures
        ]
        if abs(gain - 1) > self.max_gain_error:
            missed.append(f"gain {gain:.4f} is not within {wording.percent(self.max_gain_error)} of 1")
        if not missed and run.figures and not self.holds(run):
            missed.append(run.message or run.status)
        return f" ({'; '.join(missed)})" if missed else ""

    def _merit(self, run: Run) -> tuple[float, ...]:
        """Of two as fast, the more accurate. Of two that miss, the one that misses by less."""
        pcc = run.judged_pcc or 0.0
        if self.holds(run):
            return 1, run.inputs_per_s or 0, pcc
        gain_miss = abs(run.figures.get("gain", 1) - 1) - self.max_gain_error
        task_miss = max([1, *(use.share for use in self.task_bounds.uses(run.figures))])
        return 0, min(pcc - self.min_pcc, 0) - max(gain_miss, 0), -task_miss, pcc

    def _measurement(self, run: Run) -> Measurement | None:
        """Its error is the largest share that it uses of what any bound allows."""
        pcc, figures = run.judged_pcc, run.figures
        if pcc is None or not run.inputs_per_s or not math.isfinite(pcc):
            return None
        if run.status != Status.PASSED and pcc >= self.min_pcc:  # It has values that are not finite.
            return None
        shares = (use.share for use in self.task_bounds.uses(figures))
        error = max([share_used(1 - pcc, 1 - self.min_pcc), *shares])
        return (
            Measurement(run.inputs_per_s, error, figures.get("gain", 1.0) - 1) if error < math.inf else None
        )

    def _conclude(self) -> None:
        """Run the result just as its knobs file has it, and then on other inputs."""
        self._stage = "confirming"
        confirmed = self._try(self.request.replace(knobs=self.knobs)).run
        self._closing_steps -= 1
        self._stage = "checking on unseen inputs"
        for request in self._unseen_requests(confirmed) if self.holds(confirmed) else ():
            quick = request.replace(knobs=request.knobs.changed(self.tunable.quick))
            self.unseen.append(run := self._try(quick).run)
            self._closing_steps -= 1
            if run.judged_pcc is None:
                self.warnings.append(f"There is no PCC on unseen inputs. {run.message or ''}".strip())
                break
        self.run = self.keep(confirmed)
        if any(run.judged_pcc is not None and not self.holds(run) for run in self.unseen):
            self.warnings.append(
                "On unseen inputs the result misses the bounds. Tune to a higher floor for more room."
            )
        # Hundreds of netlists that led nowhere would fill the disk.
        wanted = {*self.presets.values(), *self.measured, *self.unseen}
        for run in set(self._journal.store.runs()) - wanted:
            shutil.rmtree(run.folder, ignore_errors=True)

    def _unseen_requests(self, confirmed: Run) -> list[Request]:
        if self._unseen_inputs:
            paths = dict.fromkeys(INPUT_FIELDS) | {
                input_field_for(Path(self._unseen_inputs)): self._unseen_inputs
            }
            return [confirmed.request.replace(**paths)]
        if self.request.input_paths:
            self.warnings.append(
                "The unseen inputs are seeded or bundled, and may be unlike yours. "
                "Give real ones with Python's unseen_inputs=."
            )
        return [self.tunable.reseeded(confirmed, 1 + n) for n in range(_UNSEEN_SEEDS)]

    def _write(self) -> None:
        if self.run is not None:
            write_knobs_file(self.knobs_file, self.knobs)
            write_atomic(self.snippet_file, self.snippet)
