"""From a request's model to a graph that is ready to balance, with every step cached.

Each pass is a function of a graph and of options read from the knobs. The knobs are read on every
compile, so a cached pass and a fresh one consult the same ones.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tilescope.errors import InputError
from tilescope.golden.execution.graph_check import check_graph, onnx_reference, rounds_coarsely
from tilescope.golden.importer import decoding, inputs, sources
from tilescope.golden.importer.companions import Companions
from tilescope.golden.importer.model import Model, fix_shapes, import_model
from tilescope.golden.importer.prefill import Prefill
from tilescope.golden.importer.samples import InputFiles, Sample, Samples, find_given, make_samples
from tilescope.golden.ir.evaluate import evaluate
from tilescope.golden.ir.graph import Array, Dims, OpGraph, digest
from tilescope.golden.lowering import Lowered, LoweringOptions, lower
from tilescope.golden.passes.epilogues import EpilogueOptions, merge_epilogues
from tilescope.golden.passes.formats import FormatOptions, assign_formats
from tilescope.golden.passes.fusing import FusingOptions, fuse
from tilescope.golden.passes.masked_maxima import mask_partial_maxima
from tilescope.golden.passes.means import fold_means
from tilescope.golden.passes.tile_broadcasts import spread_for_lone_ops, spread_over_partial_tiles
from tilescope.knobs import KnobValues
from tilescope.onnx_files import training_notes
from tilescope.readers.golden_file import GraphCheck

_CHECKS_KEPT = 32


def _merged(graph: OpGraph, options: EpilogueOptions) -> tuple[OpGraph, OpGraph]:
    """The graph that PyBuda would fuse, and the plain one by which fused ops are numbered."""
    merged = fold_means(merge_epilogues(graph, options))
    return spread_over_partial_tiles(mask_partial_maxima(merged)), merge_epilogues(
        graph, options, every_bias=True
    )


class Frontend:
    """One model at one set of shapes. Its caches go when it does."""

    def __init__(self, model: Model, reload: Callable[[], Any]) -> None:
        self.model = model
        self._reload = reload
        self._lower = lru_cache(4)(lambda options: lower(model, options))
        self._merge = lru_cache(8)(_merged)
        self._spread = lru_cache(4)(lambda graph: spread_for_lone_ops(graph, lambda _: True))
        self._fuse = lru_cache(8)(fuse)
        self._assign = lru_cache(16)(assign_formats)
        self._reference: dict[str, Mapping[str, Array]] = {}
        self._checks: dict[tuple[OpGraph, str], GraphCheck] = {}

    def require_weights(self) -> None:
        if self.model.why_no_weights:
            raise InputError(f"{self.model.why_no_weights}, so it is placed but cannot be run.")

    def lowered(self, knobs: KnobValues) -> Lowered:
        return self._lower(LoweringOptions(knobs))

    def merged(self, knobs: KnobValues) -> OpGraph:
        return self._both_merged(knobs)[0]

    def _both_merged(self, knobs: KnobValues) -> tuple[OpGraph, OpGraph]:
        graph = self.lowered(knobs).graph
        if not graph.ops:
            if empty := [name for name in self.model.inputs if 0 in self.model.shapes[name]]:
                raise InputError(f"Input {empty[0]} is empty, so nothing is computed. Give sizes above 0.")
            kinds = ", ".join(sorted({node.type for node in self.model.nodes})) or "none"
            raise InputError(
                f"No op of this model has a form on the device (its ops: {kinds}), so there is nothing to "
                "compile. Give a model with a floating-point MatMul, Conv, activation or the like."
            )
        return self._merge(graph, EpilogueOptions(knobs))

    def fused(self, knobs: KnobValues) -> OpGraph:
        graph, plain = self._both_merged(knobs)
        if knobs.flag("PYBUDA_DISABLE_OP_FUSING"):
            return self._spread(graph)
        return self._fuse(graph, plain, FusingOptions(knobs))

    def formatted(self, knobs: KnobValues, arch: str) -> OpGraph:
        return self._assign(self.fused(knobs), FormatOptions(knobs, arch))

    def check(
        self, graph: OpGraph, lowered: Lowered, sample: Sample, checkpoint: Callable[[], None]
    ) -> GraphCheck:
        if sample.token not in self._reference:
            self._reference.clear()
            try:
                self._reference[sample.token] = onnx_reference(self._reload(), self.model, sample.arrays)
            except InputError:
                # Where a host op meets the same bad value, it can say more about it.
                deque(evaluate(lowered.graph, lowered.feed(sample.arrays)), maxlen=0)
                raise
        key = (graph, sample.token)
        if key not in self._checks:
            reference, coarse = self._reference[sample.token], rounds_coarsely(self.model)
            self._checks[key] = check_graph(
                graph, lowered, sample.arrays, reference, checkpoint, coarse=coarse
            )
            if len(self._checks) > _CHECKS_KEPT:
                del self._checks[next(iter(self._checks))]
        return self._checks[key]

    def first_nan(self, sample: Sample) -> str | None:
        """The first ONNX tensor in which onnxruntime found one, for a sample that has been checked."""
        tensors = self._reference[sample.token].items()
        return next((name for name, a in tensors if a.dtype.kind == "f" and np.isnan(a).any()), None)


@dataclass
class _LoadedModel:
    source: sources.Source
    files: list[Path]
    stamp: str
    declared: list[inputs.Declared]
    notes: list[str]
    why_no_weights: str
    shapes: Mapping[str, Dims] | None = None
    frontend: Frontend | None = None

    @cached_property
    def prefill(self) -> Prefill:
        return Prefill(self.source, self.declared)


class Models:
    """Remembers the last model, until its files or its shapes change."""

    def __init__(self) -> None:
        self._known: _LoadedModel | None = None

    def open(
        self, model: str, shapes: Mapping[str, Sequence[int]], inputs_file: str | None, knobs: KnobValues
    ) -> tuple[Frontend, Sample]:
        """With the first of its samples."""
        frontend, samples = self.open_with_samples(model, shapes, InputFiles(inputs_file), knobs)
        return frontend, samples.first

    def open_with_samples(
        self, model: str, shapes: Mapping[str, Sequence[int]], input_files: InputFiles, knobs: KnobValues
    ) -> tuple[Frontend, Samples]:
        cache_length = knobs.number(decoding.KNOB)
        source = sources.locate(model, decode=bool(cache_length), on_text=bool(input_files.text))
        known, proto = self._known, None
        if known is None or known.source != source or known.stamp != _stamp(known.files):
            self._known = known = None
            proto, files = sources.load(source)
            declared = inputs.declared_inputs(proto)
            notes, why_not = training_notes(proto), sources.why_no_weights(source, proto)
            self._known = known = _LoadedModel(source, files, _stamp(files), declared, notes, why_not)
        if cache_length:
            shapes = decoding.decode_shapes(known.declared, shapes, cache_length)
        companions, seed = Companions.of(source), knobs.number("TILESCOPE_INPUT_SEED") or 0
        is_text = input_files.text or not any(input_files)
        if not (cache_length and is_text):
            given = find_given(input_files, known.declared, shapes, companions, seed)
        else:
            given = (
                None
                if known.why_no_weights
                else known.prefill.given(input_files.text, shapes, companions, seed)
            )
        sizes, notes = inputs.resolve_shapes(known.declared, shapes, given.load(0)[0] if given else {})
        if known.frontend is None or known.shapes != sizes:
            known.frontend = None

            def reload() -> Any:
                return fix_shapes(sources.load(source)[0], sizes)

            static = reload() if proto is None else fix_shapes(proto, sizes)
            imported = import_model(
                source.name, digest(source, known.stamp, sizes), static, known.why_no_weights
            )
            known.frontend, known.shapes = Frontend(imported, reload), sizes
        if known.why_no_weights:
            return known.frontend, Samples(
                _stand_in(known.frontend.model, [*known.notes, *notes]), None, None
            )
        if source.path is None:
            notes.insert(0, f"example:{source.name} is untrained: its weights are random.")
        return known.frontend, make_samples(
            known.frontend.model, given, companions, seed, [*known.notes, *notes]
        )


def _stand_in(model: Model, notes: list[str]) -> Sample:
    """Inputs that have shapes and take no memory, for a model that is never run."""
    arrays = {
        name: np.broadcast_to(np.zeros((), model.dtypes[name]), model.shapes[name]) for name in model.inputs
    }
    return Sample(arrays, digest(model.token), notes)


def _stamp(files: Sequence[Path]) -> str:
    stats = [file.stat() for file in files if file.exists()]
    return digest([(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])
