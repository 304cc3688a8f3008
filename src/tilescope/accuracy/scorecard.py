"""The scores of a run as they arrive: judged against a floor, logged, and saved as accuracy.json."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tilescope.accuracy.file import (
    FIRST_SAMPLE,
    Accuracy,
    AccuracyFile,
    Figures,
    Footprint,
    OpScores,
    over_samples,
    worst,
)
from tilescope.accuracy.scores import Score
from tilescope.accuracy.task_file import TaskScores

SAVE_INTERVAL_S = 0.5
_OPS_PER_INTERVAL = 200
"""Each save writes every op so far. A larger graph saves less often, or the cost would be quadratic."""
GAIN_TOLERANCE = 0.05


@dataclass
class Scorecard:
    """A device adds each op's score in the order of its program, and ends with `save(complete=True)`."""

    folder: Path
    outputs: Mapping[str, str]
    """The op that gives each output of the model."""
    total: int
    """How many times `add` will be called, over all samples."""
    min_pcc: float
    numerics: str
    notes: Sequence[str] = ()
    footprints: Mapping[str, Footprint] = field(default_factory=dict)
    show_all_fails: bool = False
    show_matching: bool = False
    sample: str = FIRST_SAMPLE
    """Set it before each sample's scores. An op must have the same number of tiles in every sample."""
    samples: int = 1
    """How many there will be."""
    task: TaskScores | None = None
    """Set it before the last save, if the model's answers were compared too."""
    modules: Mapping[str, str] = field(default_factory=dict)
    """The module of each op that has one."""

    def __post_init__(self) -> None:
        self._ops: dict[str, OpScores] = {}
        self._output_scores: dict[str, dict[str, Score]] = {}
        """By sample, and then by op, until the sample has them all."""
        self._worst_outputs: dict[str, Figures] = {}
        self._lowest: dict[str, tuple[tuple[bool, float], str, Score]] = {}
        """By output: the rank, the name and the score of its worst sample."""
        self._misses: Counter[str] = Counter()
        self._diverging: dict[str, Score] = {}
        self._added = self._added_alone = 0
        self._saved_at = time.monotonic()

    def add(self, op: str, score: Score, *, is_row_statistic: bool = False) -> None:
        """A row statistic, such as layernorm's variance, may barely vary, so a small error excuses it."""
        errors, energy = score.errors, score.errors.tile_energy
        if op in self._ops:
            self._ops[op].energy = (self._ops[op].tile_energy() + energy).tobytes()
        else:
            self._ops[op] = OpScores(op, energy.shape[1:], energy.tobytes(), self.footprints.get(op))
        self._ops[op].accumulated = self._keep_worst(self._ops[op].accumulated, score)
        if op in self.outputs.values():
            self._output_scores.setdefault(self.sample, {})[op] = score
            if self._output_scores[self.sample].keys() == set(self.outputs.values()):
                self._judge_outputs(self._output_scores.pop(self.sample))
        if not (errors.meets(self.min_pcc) or (is_row_statistic and errors.is_near(self.min_pcc))):
            if self.show_all_fails or not self._diverging:
                print(f"Mismatch at {op}: {score}")
            self._diverging.setdefault(op, score)
        elif self.show_matching:
            print(f"Match at {op}: {score}")
        self._added += 1
        if self._added < self.total:
            self._save_if_due()

    def add_alone(self, op: str, score: Score) -> None:
        """The score of an op that has been added, when it is given the reference's inputs."""
        self._ops[op].alone = self._keep_worst(self._ops[op].alone, score)
        self._added_alone += 1
        self._save_if_due()

    def _save_if_due(self) -> None:
        rows = self.total / self.samples + len(self._worst_outputs) // 4
        if time.monotonic() - self._saved_at >= SAVE_INTERVAL_S * max(1, rows / _OPS_PER_INTERVAL):
            self.save(complete=False)

    def save(self, *, complete: bool) -> AccuracyFile:
        """The run has passed if the result has no findings."""
        findings, notes = self._verdicts()
        if any(figures.masked for op in self._ops.values() for figures in op.accumulated.values()):
            notes.append(
                "Attention-mask values are left out of the figures; `masked` counts them for each op."
            )
        # Ops may diverge and the outputs still pass. That is worth a note, but is no finding.
        if findings:
            findings, notes = [*findings, *self._divergence()], [*self.notes, *notes]
        else:
            notes = [*self.notes, *self._divergence(), *notes]
        first_divergence = next(iter(self._in_order()), None)
        progress = Accuracy(self.numerics, self.min_pcc, first_divergence, self._added, self.total, complete)
        outputs, ops = dict(self._worst_outputs), list(self._ops.values())
        document = AccuracyFile(progress, findings, notes, outputs, ops, self.task)
        document.write(self.folder)
        alone_so_far = f", {self._added_alone} of them alone" if self._added_alone else ""
        print(f"Verified {self._added} of {self.total} ops{alone_so_far}", flush=True)
        self._saved_at = time.monotonic()
        return document

    def _keep_worst(self, known: Mapping[str, Figures], score: Score) -> dict[str, Figures]:
        figures = {**known, self.sample: score.figures}
        if len(figures) == 1:
            return figures
        found = worst(figures.values())
        name = next(
            name for name, each in figures.items() if (each.pcc, each.gain) == (found.pcc, found.gain)
        )
        return {name: over_samples(figures.values())}

    def _judge_outputs(self, scores: Mapping[str, Score]) -> None:
        """Those of one sample, by op. The worst of only some of them would mislead."""
        self._worst_outputs[self.sample] = worst(score.figures for score in scores.values())
        for name, op in self.outputs.items():
            score = scores[op]
            if not score.errors.meets(self.min_pcc):
                self._misses[name] += 1
            # A sample that fails goes before any that passes.
            rank = score.errors.meets(self.min_pcc), score.errors.judged_pcc
            if name not in self._lowest or rank < self._lowest[name][0]:
                self._lowest[name] = rank, self.sample, score

    def _verdicts(self) -> tuple[list[str], list[str]]:
        """Findings and notes: at most one for each output, about its worst sample."""
        findings, notes, samples = [], [], len(self._worst_outputs)
        for name, (_, sample, score) in self._lowest.items():
            output = f"Output {name}" + (f" of sample {sample}" if max(samples, self.samples) > 1 else "")
            gain, blind_spot = score.errors.gain, score.blind_spot
            if misses := self._misses[name]:
                needed = score.requirement(self.min_pcc)
                why = f"{blind_spot}, so it is judged by error. " if blind_spot and "error" in needed else ""
                others = f" It misses in {misses:,} of {samples:,} samples." if samples > 1 else ""
                findings.append(f"{output} does not match float32: {score}. {why}It needs {needed}.{others}")
            elif score.wrong_labels:
                notes.append(f"{output} passes with {score}.")
            elif blind_spot:
                notes.append(f"{output} passes with {score}. {blind_spot}, so it was judged by error.")
            elif gain is not None and abs(gain - 1) > GAIN_TOLERANCE:
                notes.append(
                    f"{output} passes on PCC, but its gain is {gain:.3f}. PCC cannot see a wrong scale."
                )
        return findings, notes

    def _in_order(self) -> list[str]:
        """The ops that diverge. A later sample may do so at an earlier op."""
        return [op for op in self._ops if op in self._diverging]

    def _divergence(self) -> list[str]:
        if not self._diverging:
            return []
        first, *later = self._in_order()
        named = f"{first}, in {module}" if (module := self.modules.get(first)) else first
        sentence = f"The first op to diverge is {named}: {self._diverging[first]}."
        if later and not self.show_all_fails:
            return [f"{sentence} {len(later):,} more after it; SHOW_ALL_FAILS=1 lists them."]
        return [sentence, *(f"{op} diverges too: {self._diverging[op]}." for op in later)]
