"""Running a graph with device arithmetic, and scoring each op against the same graph in float32."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tilescope.accuracy.file import AccuracyFile, Footprint
from tilescope.accuracy.scorecard import Scorecard
from tilescope.accuracy.scores import Real, Score, score_labels, score_part, score_values
from tilescope.accuracy.task import Judged, total
from tilescope.accuracy.task_file import Answers, Kind
from tilescope.errors import unknown_op
from tilescope.golden.execution.arithmetic import OpRunner
from tilescope.golden.execution.cache import Caches, Evaluation, RunCache
from tilescope.golden.execution.fingerprints import fingerprint
from tilescope.golden.execution.overlap import in_order
from tilescope.golden.execution.padding import Padding, real_part
from tilescope.golden.ir.evaluate import evaluate_node
from tilescope.golden.ir.graph import Array, Node, OpGraph
from tilescope.knobs import KnobValues
from tilescope.numerics.kernels import thread_count

_ONLY_MOVE_VALUES = ("prestride", "relayout")
_BYTES_AN_ANSWER = 200
_NOTES = {
    "float32": "TT_BACKEND_GOLDEN_QUANTIZE is unset, so every op ran in float32: formats and fidelity cannot "
    "move these figures.",
    "preview": "Preview arithmetic: formats and fidelity act, but each sum is rounded once. It cannot show "
    "dest width, L1 accumulation or stochastic rounding, and flatters a long K. Confirm with "
    "TILESCOPE_NUMERICS=exact.",
    "exact": "Accuracy is simulated. Matmul, elementwise and packing steps follow bit-exact rules; the "
    "vector unit, and the order of steps in a fused op, are approximate.",
}


class Examiner(NamedTuple):
    """It compares one sample's answers."""

    kind: Kind
    node: str
    judge: Callable[[Array, Array], Judged]
    """From that node's values on the device and in float32."""
    token: str
    """Of all else that the result depends on."""


class Execution:
    """One graph on one sample of inputs. It computes only what `caches` lacks from earlier runs."""

    def __init__(
        self,
        caches: Caches,
        graph: OpGraph,
        inputs: Mapping[str, Array],
        inputs_token: str,
        arch: str,
        knobs: KnobValues,
        checkpoint: Callable[[], None] = lambda: None,
        *,
        padding: Padding | None = None,
        examiner: Examiner | None = None,
    ):
        """`checkpoint` is called between ops, and may raise to abandon the run."""
        self.caches, self.graph, self.inputs = caches, graph, inputs
        self.arch, self.knobs, self.checkpoint = arch, knobs, checkpoint
        self.padding, self.examiner = padding, examiner
        self.numerics, self.runner = "float32", None
        if knobs.flag("TT_BACKEND_GOLDEN_QUANTIZE"):
            self.numerics = "preview" if knobs.text("TILESCOPE_NUMERICS") == "preview" else "exact"
            self.runner = OpRunner(graph, arch, caches.weights, preview=self.numerics == "preview")
        self.keys = fingerprint(graph, inputs_token, self.runner.setups if self.runner else {})
        caches.start_run()

    def score(self, folder: Path, min_pcc: float, footprints: Mapping[str, Footprint]) -> AccuracyFile:
        """Write accuracy.json for this sample alone."""
        return score_samples([self], 1, folder, min_pcc, footprints)

    def new_scorecard(
        self, samples: int, folder: Path, min_pcc: float, footprints: Mapping[str, Footprint]
    ) -> Scorecard:
        return Scorecard(
            folder,
            outputs=self.graph.outputs,
            total=samples * len(self._scored_nodes()),
            min_pcc=min_pcc,
            numerics=self.numerics,
            notes=self._notes(),
            footprints=footprints,
            show_all_fails=self.knobs.flag("SHOW_ALL_FAILS"),
            show_matching=self.knobs.flag("SHOW_MATCHING"),
            samples=samples,
            modules=self.graph.modules,
        )

    def tensors(self, op: str) -> tuple[Array, Array]:
        """One node's values on the device and in float32."""
        if op not in self.graph.nodes:
            raise unknown_op(op, self._scored_nodes())
        device = self._on_device([op]) or self._in_float32([op])
        return np.array(device.take(op)), np.array(self._in_float32([op]).take(op))

    def _notes(self) -> list[str]:
        notes = [_NOTES[self.numerics]]
        if self.runner and self.arch == "grayskull":
            notes.append("Grayskull's accuracy is approximate, using Wormhole arithmetic.")
        if self.numerics == "exact" and any(op.attrs.get("srnd_fpu_en") for op in self.graph.ops):
            notes.append("Stochastic rounding is a seeded idealisation, without the hardware's upward bias.")
        return notes

    def _scored_nodes(self) -> list[str]:
        outputs = set(self.graph.outputs.values())
        return [
            name
            for name, node in self.graph.nodes.items()
            if name in outputs or (node.kind in ("op", "host") and node.type not in _ONLY_MOVE_VALUES)
        ]

    def _in_float32(self, wanted: Iterable[str]) -> Evaluation:
        keys, cache = self.keys.reference, self.caches.references
        return Evaluation(self.graph, self.inputs, keys, cache, evaluate_node, wanted, self.checkpoint)

    def _on_device(self, wanted: Iterable[str]) -> Evaluation | None:
        if self.runner is None:
            return None
        keys, cache = self.keys.device, self.caches.results
        return Evaluation(self.graph, self.inputs, keys, cache, self.runner.run, wanted, self.checkpoint)

    def _real_parts(self, names: Sequence[str]) -> Callable[[str, Array], Real | None]:
        """A function from a node's name and reference to the part that is not padding."""
        padding, keys, cache = self.padding, self.keys.reference, self.caches.real_parts
        if padding is None:
            return lambda name, reference: None
        known = {name: kept[0] for name in names if (kept := cache.get(keys[name]))}
        missing = [name for name in names if name not in known]
        repadded = Evaluation(
            self.graph, padding.other_inputs, keys, RunCache(0), evaluate_node, missing, self.checkpoint
        )

        def find(name: str, reference: Array) -> Real | None:
            if name in known:
                return known[name]
            real = real_part(reference, repadded.take(name), padding.real_places)
            cache.put(keys[name], (real,), sum(kept.nbytes for kept in real or ()))
            return real

        return find

    def _score(self, name: str, device: Array, reference: Array, real: Real | None) -> Score:
        score = score_labels if self.graph.nodes[name].holds_labels else score_values
        return score_part(score, device, reference, real)

    def _keep(self, key: str, score: Score) -> Score:
        self.caches.scores.put(key, score, score.errors.tile_energy.nbytes + 1024)
        return score

    def score_accumulated(self, card: Scorecard) -> Judged | None:
        """This thread runs the device. Another follows it with the reference and the scores."""
        known = {name: self.caches.scores.get(self.keys.device[name]) for name in self._scored_nodes()}
        examiner, judged = self.examiner, None
        if examiner:
            answer_key = self.keys.device[examiner.node], examiner.token
            if (judged := self.caches.answers.get(answer_key)) is None:
                known[examiner.node] = None
        missing = [name for name, score in known.items() if score is None]
        reference, device = self._in_float32(missing), self._on_device(missing)
        real_part_of = self._real_parts(missing)

        def compare(name: str, result: Array | None) -> Score:
            nonlocal judged
            wanted = reference.take(name)
            result = wanted if result is None else result
            if examiner and name == examiner.node:
                judged = examiner.judge(result, wanted)
                self.caches.answers.put(answer_key, judged, _BYTES_AN_ANSWER * judged.answer.compared)
            return self._score(name, result, wanted, real_part_of(name, wanted))

        jobs = (partial(compare, name, device.take(name) if device else None) for name in missing)
        with closing(in_order(jobs, helpers=1)) as fresh:
            for name, score in known.items():
                score = score or self._keep(self.keys.device[name], next(fresh))
                is_inner_column = self.graph.nodes[name].shape[2] == 1 and name not in self.graph.leaving
                card.add(name, score, is_row_statistic=is_inner_column)
        return judged

    def score_alone(self, card: Scorecard, runner: OpRunner) -> None:
        """No op waits for another here, so each thread takes a whole one."""
        known = [(op, self.caches.scores.get(self.keys.alone[op.name])) for op in self.graph.ops]
        missing = [op for op, score in known if score is None]
        reference = self._in_float32(name for op in missing for name in (op.name, *op.sources))
        real_part_of = self._real_parts([op.name for op in missing])

        def job_for(op: Node) -> Callable[[], Score]:
            self.checkpoint()
            wanted, operands = reference.take(op.name), {name: reference.take(name) for name in op.sources}
            real = real_part_of(op.name, wanted)
            return lambda: self._score(op.name, runner.run(op, operands, alone=True), wanted, real)

        with closing(in_order(map(job_for, missing), helpers=thread_count())) as fresh:
            for op, score in known:
                card.add_alone(op.name, score or self._keep(self.keys.alone[op.name], next(fresh)))


def score_samples(
    executions: Iterable[Execution],
    samples: int,
    folder: Path,
    min_pcc: float,
    footprints: Mapping[str, Footprint],
) -> AccuracyFile:
    """Write accuracy.json as the scores arrive. There is an execution for each of the `samples`."""
    card, judged = None, []
    for number, execution in enumerate(executions, 1):
        card = card or execution.new_scorecard(samples, folder, min_pcc, footprints)
        card.sample = str(number)
        if answer := execution.score_accumulated(card):
            judged.append(answer)
        if execution.examiner and number == samples:
            card.task = total(execution.examiner.kind, judged)
            Answers(card.task.kind, [each.answer for each in judged]).write(folder)
        if execution.runner and execution.knobs.flag("TILESCOPE_OP_ALONE"):
            if number in (1, samples):
                card.save(complete=False)
            execution.score_alone(card, execution.runner)
    assert card
    return card.save(complete=True)
