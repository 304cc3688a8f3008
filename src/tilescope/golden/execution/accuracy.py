"""Running the lowered graph with device arithmetic, and comparing each op with the graph in float32."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tilescope.accuracy.file import Footprint
from tilescope.accuracy.scorecard import Score, Tally, Verdict
from tilescope.accuracy.scores import measure_labels
from tilescope.errors import unknown_op
from tilescope.golden.execution.arithmetic import Arithmetic, OpRunner
from tilescope.golden.execution.cache import Evaluation, RunCache
from tilescope.golden.execution.fingerprints import fingerprint
from tilescope.golden.ir.evaluate import evaluate_node
from tilescope.golden.ir.graph import Array, Node, OpGraph
from tilescope.knobs import KnobValues
from tilescope.numerics.metrics import measure
from tilescope.wording import count

__all__ = ["Verdict", "Verifier"]

MIB = 2**20
_ONLY_MOVE_VALUES = ("im2col", "relayout")


def _arithmetic(arch: str, knobs: KnobValues) -> Arithmetic | None:
    if not knobs.flag("TT_BACKEND_GOLDEN_QUANTIZE"):
        return None
    return Arithmetic(arch, preview=knobs.text("TILESCOPE_NUMERICS") == "preview")


def _notes(graph: OpGraph, arithmetic: Arithmetic | None) -> list[str]:
    if arithmetic is None:
        return [
            "TT_BACKEND_GOLDEN_QUANTIZE is unset, so every op ran in float32: formats and fidelity cannot "
            "move these figures."
        ]
    if arithmetic.preview:
        notes = [
            "Preview arithmetic: formats and fidelity act, but each sum is rounded once. It cannot show dest "
            "width, L1 accumulation or stochastic rounding, and flatters a long K. Confirm with "
            "TILESCOPE_NUMERICS=exact."
        ]
    else:
        notes = [
            "Accuracy is simulated. Matmul, elementwise and packing steps follow bit-exact rules; the vector "
            "unit, and the order of steps in a fused op, are approximate."
        ]
    if arithmetic.arch == "grayskull":
        notes.append("Grayskull's accuracy is approximate, using Wormhole arithmetic.")
    if not arithmetic.preview and any(op.attrs.get("srnd_fpu_en") for op in graph.ops):
        notes.append("Stochastic rounding is a seeded idealisation, without the hardware's upward bias.")
    return notes


def _scored(graph: OpGraph) -> list[Node]:
    outputs = {output.source for output in graph.outputs}
    return [
        node
        for node in graph.nodes.values()
        if node.kind == "op"
        or node.name in outputs
        or (node.kind == "host" and node.type not in _ONLY_MOVE_VALUES)
    ]


class Verifier:
    """Keeps tensors and scores between runs, so that a run recomputes only what its knobs changed."""

    def __init__(self, budget_bytes: int = 768 * MIB):
        self.references: RunCache[Array] = RunCache(budget_bytes // 3)
        self.weights: RunCache[Array] = RunCache(budget_bytes * 3 // 8)
        self.results: RunCache[Array] = RunCache(budget_bytes // 4)
        self.scores: RunCache[Score] = RunCache(budget_bytes // 96, runs_kept=64)

    def verify(
        self,
        graph: OpGraph,
        inputs: Mapping[str, Array],
        inputs_token: str,
        arch: str,
        knobs: KnobValues,
        files: Path,
        *,
        min_pcc: float,
        checkpoint: Callable[[], None] = lambda: None,
        footprints: Mapping[str, Footprint] | None = None,
    ) -> Verdict:
        """Write accuracy.json as the scores arrive. `checkpoint` may raise between ops to abandon the run."""
        arithmetic, nodes = _arithmetic(arch, knobs), _scored(graph)
        run = _Run(self, graph, inputs, inputs_token, arithmetic, checkpoint)
        tally = Tally(
            graph,
            files,
            total=len(nodes),
            numerics="float32" if arithmetic is None else "preview" if arithmetic.preview else "exact",
            min_pcc=min_pcc,
            notes=_notes(graph, arithmetic),
            footprints=footprints or {},
            show_all_fails=knobs.flag("SHOW_ALL_FAILS"),
            show_matching=knobs.flag("SHOW_MATCHING"),
        )
        op_alone = arithmetic is not None and knobs.flag("TILESCOPE_OP_ALONE")
        run.score_accumulated(nodes, tally.add)
        if op_alone:
            tally.save(complete=False)
            run.score_alone(tally.add_alone)
        tally.save(complete=True)
        return tally.verdict()

    def tensors(
        self,
        graph: OpGraph,
        inputs: Mapping[str, Array],
        inputs_token: str,
        arch: str,
        knobs: KnobValues,
        op: str,
    ) -> tuple[Array, Array]:
        """One node's values on the device and in float32."""
        if op not in graph.nodes:
            raise unknown_op(op, (node.name for node in _scored(graph)))
        run = _Run(self, graph, inputs, inputs_token, _arithmetic(arch, knobs), lambda: None)
        return np.array(run.on_device([op])(op)), np.array(run.in_float32([op])(op))


class _Run:
    def __init__(
        self,
        caches: Verifier,
        graph: OpGraph,
        inputs: Mapping[str, Array],
        inputs_token: str,
        arithmetic: Arithmetic | None,
        checkpoint: Callable[[], None],
    ):
        self.caches, self.graph, self.inputs, self.checkpoint = caches, graph, inputs, checkpoint
        self.runner = OpRunner(graph, arithmetic, caches.weights) if arithmetic else None
        self.keys = fingerprint(graph, inputs_token, self.runner.setups if self.runner else {})
        for cache in (caches.references, caches.weights, caches.results, caches.scores):
            cache.start_run()

    def in_float32(self, wanted: Iterable[str]) -> Callable[[str], Array]:
        keys, cache = self.keys.reference, self.caches.references
        evaluation = Evaluation(self.graph, self.inputs, keys, cache, evaluate_node, wanted)
        return functools.partial(evaluation.take, checkpoint=self.checkpoint)

    def on_device(self, wanted: Iterable[str]) -> Callable[[str], Array]:
        if self.runner is None:
            return self.in_float32(wanted)
        keys, cache = self.keys.device, self.caches.results
        evaluation = Evaluation(self.graph, self.inputs, keys, cache, self.runner.run, wanted)
        return functools.partial(evaluation.take, checkpoint=self.checkpoint)

    def _score(self, name: str, key: bytes, device: Array, reference: Array) -> Score:
        if self.graph.nodes[name].holds_labels:
            tally = f"{np.count_nonzero(device != reference):,} of {count(reference.size, 'label')} wrong"
            score = Score.of(measure_labels(device, reference), tally)
        else:
            score = Score.of(measure(np.asarray(device, np.float32), np.asarray(reference, np.float32)))
        self.caches.scores.put(key, score, 3 * score.errors.tile_energy.nbytes + 1024)
        return score

    def score_accumulated(self, nodes: Sequence[Node], report: Callable[[str, Score], None]) -> None:
        known = {node.name: self.caches.scores.get(self.keys.device[node.name]) for node in nodes}
        missing = [name for name, score in known.items() if score is None]
        reference = self.in_float32(missing)
        device = self.on_device(missing) if self.runner else None
        for name, score in known.items():
            if score is None:
                wanted = reference(name)
                score = self._score(name, self.keys.device[name], device(name) if device else wanted, wanted)
            report(name, score)

    def score_alone(self, report: Callable[[str, Score], None]) -> None:
        assert self.runner
        known = [(op, self.caches.scores.get(self.keys.alone[op.name])) for op in self.graph.ops]
        reference = self.in_float32(
            name
            for op, score in known
            if score is None
            for name in (op.name, *(edge.source for edge in op.inputs))
        )
        for op, score in known:
            if score is None:
                self.checkpoint()
                wanted, values = (
                    reference(op.name),
                    {edge.source: reference(edge.source) for edge in op.inputs},
                )
                score = self._score(
                    op.name, self.keys.alone[op.name], self.runner.run(op, values, alone=True), wanted
                )
            report(op.name, score)
