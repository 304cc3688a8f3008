"""What a verification found, in words and in accuracy.json."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tilescope.accuracy.file import FILE_NAME, MARK, METRICS, VERSION, Footprint, encode_tiles, plain
from tilescope.golden.ir.graph import OpGraph
from tilescope.io.files import write_atomic
from tilescope.numerics.metrics import Errors, allowed_rel_rms

SAVE_INTERVAL_S = 0.5
_OPS_PER_INTERVAL = 200
"""Each save writes every op so far. A larger graph saves less often, or the cost would be quadratic."""
GAIN_TOLERANCE = 0.05


@dataclass(frozen=True)
class Verdict:
    pcc: float | None
    """The lowest over the graph's outputs."""
    passed: bool
    findings: list[str]
    notes: list[str]


class Score(NamedTuple):
    errors: Errors
    row: dict[str, Any]
    """The same, as the file holds it."""
    labels: str
    """For indices and booleans, how many are wrong, in words."""

    @classmethod
    def of(cls, errors: Errors, labels: str = "") -> Score:
        row = {metric: plain(getattr(errors, metric)) for metric in (*METRICS, "masked")}
        return cls(errors, row | encode_tiles(errors.tile_energy), labels)


def describe(score: Score) -> str:
    errors = score.errors
    if score.labels:
        return score.labels + ("" if errors.pcc is None else f", PCC {errors.pcc:.6f} as one-hot vectors")
    words = ["no PCC (the reference does not vary)" if errors.pcc is None else f"PCC {errors.pcc:.6f}"]
    if plain(errors.rel_rms) is not None:
        words.append(f"relative RMS error {100 * errors.rel_rms:.3g}%")
    if errors.gain is not None:
        words.append(f"gain {errors.gain:.3f}")
    if errors.non_finite:
        words.append(f"{errors.non_finite:,} non-finite value{'s' * (errors.non_finite > 1)}")
    return ", ".join(words)


@dataclass
class Tally:
    """Scores as they arrive, in the order of the graph."""

    graph: OpGraph
    files: Path
    total: int
    numerics: str
    min_pcc: float
    notes: list[str]
    footprints: Mapping[str, Footprint]
    show_all_fails: bool
    show_matching: bool
    scores: dict[str, Score] = field(default_factory=dict)
    alone: dict[str, Score] = field(default_factory=dict)
    failing: list[str] = field(default_factory=list)
    _saved_at: float = field(default_factory=time.monotonic)

    def add(self, name: str, score: Score) -> None:
        self.scores[name] = score
        if self._diverges(name, score.errors):
            self.failing.append(name)
            if self.show_all_fails or len(self.failing) == 1:
                print(f"Mismatch at {name}: {describe(score)}")
        elif self.show_matching:
            print(f"Match at {name}: {describe(score)}")
        if len(self.scores) < self.total:
            self._save_if_due()

    def _diverges(self, name: str, errors: Errors) -> bool:
        if errors.meets(self.min_pcc):
            return False
        # A statistic of each row, such as layernorm's variance, may be nearly the same in all of them. Its
        # PCC is then low however small the error.
        is_statistic = self.graph.nodes[name].shape[2] == 1 and name not in self.graph.leaving
        return not (is_statistic and errors.is_near(self.min_pcc))

    def add_alone(self, name: str, score: Score) -> None:
        self.alone[name] = score
        self._save_if_due()

    def _save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= SAVE_INTERVAL_S * max(1, self.total / _OPS_PER_INTERVAL):
            self.save(complete=False)

    def _outputs(self) -> dict[str, Score]:
        """Empty until all are known, since the worst of some would mislead."""
        if any(output.source not in self.scores for output in self.graph.outputs):
            return {}
        return {output.name: self.scores[output.source] for output in self.graph.outputs}

    def _worst_output(self) -> Errors | None:
        outputs = (score.errors for score in self._outputs().values())
        return min(outputs, key=lambda each: (each.pcc is None, each.pcc, -each.rel_rms), default=None)

    def _requirement(self, score: Score) -> str:
        if score.errors.pcc is not None:
            return f"a PCC of {self.min_pcc:g}" + ("" if score.labels else " and finite values")
        allowed = allowed_rel_rms(self.min_pcc)
        if score.labels:
            return f"at most {50 * allowed**2:.2g}% of them wrong"
        return f"a relative RMS error of at most {100 * allowed:.3g}% and finite values"

    def verdict(self) -> Verdict:
        outputs, notes = self._outputs(), list(self.notes)
        findings = [
            f"Output {name} does not match float32: {describe(score)}. It needs {self._requirement(score)}."
            for name, score in outputs.items()
            if not score.errors.meets(self.min_pcc)
        ]
        passed = not findings
        divergence = findings if findings else notes
        if self.failing:
            first, *later = self.failing
            divergence.append(f"The first op to diverge is {first}: {describe(self.scores[first])}.")
            if self.show_all_fails:
                divergence += [f"{name} diverges too: {describe(self.scores[name])}." for name in later]
            elif later:
                divergence[-1] += f" {len(later):,} more after it; SHOW_ALL_FAILS=1 lists them."
        for name, score in outputs.items():
            if not score.errors.meets(self.min_pcc):
                continue
            if score.labels:
                notes.append(f"Output {name} passes with {describe(score)}.")
            elif (gain := score.errors.gain) is not None and abs(gain - 1) > GAIN_TOLERANCE:
                notes.append(
                    f"Output {name} passes on PCC, but its gain is {gain:.3f}. PCC cannot see a wrong scale."
                )
        if any(score.errors.masked for score in self.scores.values()):
            notes.append(
                "Attention-mask values are left out of the figures; `masked` counts them for each op."
            )
        worst = self._worst_output()
        return Verdict(worst.pcc if worst else None, passed, findings, notes)

    def save(self, *, complete: bool) -> None:
        rows = [
            {"name": name, **score.row, "footprint": self.footprints.get(name)}
            for name, score in self.scores.items()
        ]
        for row in rows:
            if alone := self.alone.get(row["name"]):
                row.update({f"{metric}_alone": alone.row[metric] for metric in METRICS})
        verdict, worst = self.verdict(), self._worst_output()
        document = {
            MARK: VERSION,
            "progress": {
                "numerics": self.numerics,
                "min_pcc": self.min_pcc,
                "first_divergence": next(iter(self.failing), None),
                "verified": len(self.scores),
                "total": self.total,
                "complete": complete,
            },
            "output": {metric: plain(getattr(worst, metric)) for metric in METRICS} if worst else {},
            "findings": verdict.findings,
            "notes": verdict.notes,
            "ops": rows,
        }
        write_atomic(self.files / FILE_NAME, json.dumps(document) + "\n")
        alone_so_far = f", {len(self.alone)} of them alone" if self.alone else ""
        print(f"Verified {len(self.scores)} of {self.total} ops{alone_so_far}", flush=True)
        self._saved_at = time.monotonic()
