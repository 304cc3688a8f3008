"""L1 over an op sequence, from TT-NN graph captures and TTNN-dialect MLIR. Neither needs ttnn."""

from __future__ import annotations

from functools import partial

from tilescope.model.report import Reader
from tilescope.readers.ttnn import graph, mlir
from tilescope.readers.ttnn.sequence import read_sequences

__all__ = ["GRAPH_READER", "MLIR_READER"]

GRAPH_READER = Reader("TT-NN graph-capture JSON", graph.recognises, partial(read_sequences, graph.parse))
MLIR_READER = Reader("TTNN-dialect MLIR", mlir.recognises, partial(read_sequences, mlir.parse))
