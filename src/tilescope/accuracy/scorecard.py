"""The scores of a run as they arrive: judged against a floor, logged, and saved as accuracy.json."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tilescope.accuracy.file import FIRST_SAMPLE, Accuracy, AccuracyFile, Figures, Footprint, OpScores, worst
from tilescope.accuracy.scores import Score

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

    def __post_init__(self) -> None:
        self._ops: dict[str, OpScores] = {}
        self._output_scores: dict[str, dict[str, Score]] = {}
        """By sample, and then by op."""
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
        self._ops[op].accumulated[self.sample] = score.figures
        if op in self.outputs.values():
            self._output_scores.setdefault(self.sample, {})[op] = score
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
        self._ops[op].alone[self.sample] = score.figures
        self._added_alone += 1
        self._save_if_due()

    def _save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= SAVE_INTERVAL_S * max(1, self.total / _OPS_PER_INTERVAL):
            self.save(complete=False)

    def save(self, *, complete: bool) -> AccuracyFile:
        """The run has passed if the result has no findings."""
        findings, notes, outputs = self._judge_outputs()
        if any(figures.masked for op in self._ops.values() for figures in op.accumulated.values()):
            notes.append(
                "Attention-mask values are left out of the figures; `masked` counts them for each op."
            )
        # Ops may diverge and the outputs still pass. That is worth a note, but is no finding.
        if findings:
            findings, notes = [*findings, *self._divergence()], [*self.notes, *notes]
        else:
            notes = [*self.notes, *self._divergence(), *notes]
        first_divergence = next(iter(self._diverging), None)
        progress = Accuracy(self.numerics, self.min_pcc, first_divergence, self._added, self.total, complete)
        document = AccuracyFile(progress, findings, notes, outputs, list(self._ops.values()))
        document.write(self.folder)
        alone_so_far = f", {self._added_alone} of them alone" if self._added_alone else ""
        print(f"Verified {self._added} of {self.total} ops{alone_so_far}", flush=True)
        self._saved_at = time.monotonic()
        return document

    def _judge_outputs(self) -> tuple[list[str], list[str], dict[str, Figures]]:
        """Findings, notes, and each sample's worst output."""
        findings, notes, worst_outputs = [], [], {}
        for sample, scores in self._output_scores.items():
            if scores.keys() != set(self.outputs.values()):
                continue  # The worst of only some outputs would mislead.
            worst_outputs[sample] = worst(scores[op].figures for op in self.outputs.values())
            for name, op in self.outputs.items():
                score, gain = scores[op], scores[op].errors.gain
                output = f"Output {name}" + (f" of sample {sample}" if len(self._output_scores) > 1 else "")
                if not score.errors.meets(self.min_pcc):
                    needed = score.requirement(self.min_pcc)
                    findings.append(f"{output} does not match float32: {score}. It needs {needed}.")
                elif score.wrong_labels:
                    notes.append(f"{output} passes with {score}.")
                elif gain is not None and abs(gain - 1) > GAIN_TOLERANCE:
                    notes.append(
                        f"{output} passes on PCC, but its gain is {gain:.3f}. PCC cannot see a wrong scale."
                    )
        return findings, notes, worst_outputs

    def _divergence(self) -> list[str]:
        if not self._diverging:
            return []
        first, *later = self._diverging
        sentence = f"The first op to diverge is {first}: {self._diverging[first]}."
        if later and not self.show_all_fails:
            return [f"{sentence} {len(later):,} more after it; SHOW_ALL_FAILS=1 lists them."]
        return [sentence, *(f"{op} diverges too: {self._diverging[op]}." for op in later)]
