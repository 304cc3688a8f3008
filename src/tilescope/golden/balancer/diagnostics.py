"""What the balancer's debugging knobs ask to see: the fate of each candidate, the edges, and the epochs."""

from __future__ import annotations

import json
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.placed_ops import Epoch, PlacedOp
from tilescope.golden.balancer.rejections import grid_text
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.solver import pipes
from tilescope.golden.balancer.solver.edges import accepting
from tilescope.golden.balancer.streaming import Stream
from tilescope.knobs import KnobValues

CONSTRAINTS_FILE = "constraints.json"
_NODE_KNOB = "PYBUDA_LEGALIZER_DEBUG_NODE_NAME"
_MARKS = string.ascii_letters + string.digits

Verdicts = dict[str, list[str]]
"""An op's candidates, by what became of them."""


class Diagnostics:
    def __init__(self, epochs: Sequence[Epoch], rules: Rules, knobs: KnobValues):
        self.candidates: dict[str, Verdicts] = {}
        self.files: dict[str, str] = {}
        self.log: list[str] = []
        self.notes: list[str] = []
        if knobs.flag("PYBUDA_LEGALIZER_DETAILED_DEBUGGING"):
            self._explain_candidates(epochs, knobs.text(_NODE_KNOB))
        if knobs.flag("PYBUDA_COLLECT_CONSTRAINT_INFO"):
            edges = [edge for number, epoch in enumerate(epochs) for edge in _edges(epoch, number)]
            self.files[CONSTRAINTS_FILE] = json.dumps({"format": 1, "edges": edges}, indent=1) + "\n"
        if knobs.flag("PYBUDA_BALANCER_PLACER_DATA"):
            for number, epoch in enumerate(epochs):
                self.log += [f"Epoch {number}:", *_picture(epoch, rules)]

    def _explain_candidates(self, epochs: Sequence[Epoch], wanted: str | None) -> None:
        """The log counts them for every op, and lists them only for the one that is named."""
        for epoch in epochs:
            for name, placed in epoch.ops.items():
                if wanted and wanted not in (name, *placed.task.node.other_names):
                    continue
                verdicts = self.candidates[name] = _verdicts(placed, epoch)
                self.log.append(f"Candidates of {name}: {sum(map(len, verdicts.values()))}")
                for verdict, labels in verdicts.items():
                    self.log.append(f"  {len(labels):4} {verdict}")
                    self.log += [f"         {label}" for label in labels if wanted]
        if wanted and not self.candidates:
            self.notes.append(f"{_NODE_KNOB} is {wanted}, which names no op. Take a name from the op table.")


def _verdicts(placed: PlacedOp, epoch: Epoch) -> Verdicts:
    task, legal = placed.task, placed.task.legal
    left_out = "an override pins another grid" if task.is_pinned else "the solver sees only the first 1,024"
    losses = [(~task.allowed, left_out), *epoch.solver.dropped[task.name]]
    verdicts: Verdicts = defaultdict(list, chosen=[_model_label(placed.model)])
    for model in legal.models:
        if model is not placed.model:
            reason = next((f"dropped: {reason}" for mask, reason in losses if mask & model.bit), None)
            verdicts[reason or "legal, but the policy preferred another"].append(_model_label(model))
    for grid, stream, reason in legal.rejections:
        verdicts[f"illegal: {reason}"].append(_label(grid, stream))
    return dict(verdicts)


def _label(grid: Pair, stream: Stream) -> str:
    axis = "columns" if stream.direction == "c" else "rows"
    return grid_text(grid) + (f" in {stream.factor} slices of {axis}" if stream.factor > 1 else "")


def _model_label(model: OpModel) -> str:
    u_kt = f", u_kt {model.op.u_kt}" if model.op.u_kt else ""
    return f"{_label(model.grid, model.stream)}{u_kt}: {model.cycles:,} cycles"


def _edges(epoch: Epoch, number: int) -> Iterator[dict[str, Any]]:
    """Each edge within the epoch: how many pairs of models could stream over it, and what the chosen take."""
    for name, consumer in epoch.ops.items():
        for link in consumer.task.inputs:
            if producer := epoch.ops.get(link.producer):
                made, read = producer.task.legal, consumer.task.legal
                compatible = (
                    models.bit_count() * accepting(read, link.port, stream).bit_count()
                    for stream, models in made.by_stream.items()
                )
                usage = pipes.exactly(producer.model, consumer.model, read.work.inputs[link.port], link.port)
                yield {
                    "epoch": number,
                    "producer": link.producer,
                    "consumer": name,
                    "port": link.port,
                    "cut": not epoch.is_direct(link),
                    "pairs": len(made.models) * len(read.models),
                    "compatible_pairs": sum(compatible),
                    **usage._asdict(),
                }


def _picture(epoch: Epoch, rules: Rules) -> Iterator[str]:
    """A letter for each op on its cores, chip by chip, and then what each letter stands for."""
    marks = {name: _MARKS[at % len(_MARKS)] for at, name in enumerate(epoch.ops)}
    cores: dict[tuple[int, int, int], str] = {}
    for name, placed in epoch.ops.items():
        position = placed.position
        (top, left), (rows, cols) = position.loc, placed.model.grid[:: -1 if position.transposed else 1]
        cores |= {(position.chip, top + r, left + c): marks[name] for r in range(rows) for c in range(cols)}
    chips = dict.fromkeys(chip for chip, _, _ in cores)
    for chip in chips:
        if len(chips) > 1:
            yield f"  Chip {chip}:"
        for row in range(rules.device.rows):
            yield "  " + " ".join(cores.get((chip, row, col), ".") for col in range(rules.device.cols))
        yield ""
    for name, placed in epoch.ops.items():
        yield f"  {marks[name]} {name}: {_model_label(placed.model)}, {placed.model.l1_bytes:,} bytes of L1"
