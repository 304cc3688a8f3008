"""Running a graph with device arithmetic, and scoring each op against the same graph in float32."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from tilescope.accuracy.file import AccuracyFile, Footprint
from tilescope.accuracy.scorecard import Scorecard
from tilescope.accuracy.scores import Score, score_labels, score_values
from tilescope.errors import unknown_op
from tilescope.golden.execution.arithmetic import OpRunner
from tilescope.golden.execution.cache import Caches, Evaluation
from tilescope.golden.execution.fingerprints import fingerprint
from tilescope.golden.ir.evaluate import evaluate_node
from tilescope.golden.ir.graph import Array, OpGraph
from tilescope.knobs import KnobValues

_ONLY_MOVE_VALUES = ("prestride", "relayout")
_NOTES = {
    "float32": "TT_BACKEND_GOLDEN_QUANTIZE is unset, so every op ran in float32: formats and fidelity cannot "
    "move these figures.",
    "preview": "Preview arithmetic: formats and fidelity act, but each sum is rounded once. It cannot show "
    "dest width, L1 accumulation or stochastic rounding, and flatters a long K. Confirm with "
    "TILESCOPE_NUMERICS=exact.",
    "exact": "Accuracy is simulated. Matmul, elementwise and packing steps follow bit-exact rules; the "
    "vector unit, and the order of steps in a fused op, are approximate.",
}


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
    ):
        """`checkpoint` is called between ops, and may raise to abandon the run."""
        self.caches, self.graph, self.inputs = caches, graph, inputs
        self.arch, self.knobs, self.checkpoint = arch, knobs, checkpoint
        self.numerics, self.runner = "float32", None
        if knobs.flag("TT_BACKEND_GOLDEN_QUANTIZE"):
            self.numerics = "preview" if knobs.text("TILESCOPE_NUMERICS") == "preview" else "exact"
            self.runner = OpRunner(graph, arch, caches.weights, preview=self.numerics == "preview")
        self.keys = fingerprint(graph, inputs_token, self.runner.setups if self.runner else {})
        caches.start_run()

    def score(self, folder: Path, min_pcc: float, footprints: Mapping[str, Footprint]) -> AccuracyFile:
        """Write accuracy.json as the scores arrive."""
        card = Scorecard(
            folder,
            outputs=self.graph.outputs,
            total=len(self._scored_nodes()),
            min_pcc=min_pcc,
            numerics=self.numerics,
            notes=self._notes(),
            footprints=footprints,
            show_all_fails=self.knobs.flag("SHOW_ALL_FAILS"),
            show_matching=self.knobs.flag("SHOW_MATCHING"),
        )
        self._score_accumulated(card)
        if self.runner and self.knobs.flag("TILESCOPE_OP_ALONE"):
            card.save(complete=False)
            self._score_alone(card, self.runner)
        return card.save(complete=True)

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

    def _score(self, name: str, key: str, device: Array, reference: Array) -> Score:
        score = (score_labels if self.graph.nodes[name].holds_labels else score_values)(device, reference)
        self.caches.scores.put(key, score, score.errors.tile_energy.nbytes + 1024)
        return score

    def _score_accumulated(self, card: Scorecard) -> None:
        known = {name: self.caches.scores.get(self.keys.device[name]) for name in self._scored_nodes()}
        missing = [name for name, score in known.items() if score is None]
        reference, device = self._in_float32(missing), self._on_device(missing)
        for name, score in known.items():
            if score is None:
                wanted = reference.take(name)
                score = self._score(
                    name, self.keys.device[name], device.take(name) if device else wanted, wanted
                )
            is_inner_column = self.graph.nodes[name].shape[2] == 1 and name not in self.graph.leaving
            card.add(name, score, is_row_statistic=is_inner_column)

    def _score_alone(self, card: Scorecard, runner: OpRunner) -> None:
        known = [(op, self.caches.scores.get(self.keys.alone[op.name])) for op in self.graph.ops]
        missing = [op for op, score in known if score is None]
        reference = self._in_float32(name for op in missing for name in (op.name, *op.sources))
        for op, score in known:
            if score is None:
                self.checkpoint()
                wanted = reference.take(op.name)
                result = runner.run(op, {name: reference.take(name) for name in op.sources}, alone=True)
                score = self._score(op.name, self.keys.alone[op.name], result, wanted)
            card.add_alone(op.name, score)
