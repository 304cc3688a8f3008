"""Tenstorrent's single-core kernel sweeps as ops. The cycle benchmark uses this too."""

import csv

from tilescope.netlist import Block, Op, Operand
from tilescope.netlist.sparse import NonZeros


def dense_sweeps(corpus):
    """Each row that has a formula, with its op."""
    with (corpus / "pybuda/data/silicon/measured_cycles.csv").open() as stream:
        return [(row, _op(row)) for row in csv.DictReader(stream) if row["formula_cycles"]]


def sparse_sweeps(corpus):
    """Each sparse matmul's row, with its op and its non-zeros."""
    with (corpus / "pybuda/data/silicon/measured_cycles.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if row["op"] == "sparse_matmul"]
    return [(row, _op(row), NonZeros(*(int(row[f"nz_{key}"]) for key in NonZeros._fields))) for row in rows]


def _op(row):
    def count(key):
        return int(float(row[key] or 0))

    kind, _, axis = row["op"].partition("reduce_")
    attributes = {
        "approximate_mode": count("approx"),
        "l1_acc": count("l1_acc"),
        "dim": axis,
        "z": count("z"),
    }
    return Op(
        "swept",
        kind or "reduce",
        [Operand("x", row["model_df"])],
        (1, 1),
        Block(*map(count, Block._fields)),
        out_df=row["model_df"],
        fidelity=row["fidelity"],
        m_k=count("m_k"),
        u_kt=count("u_kt"),
        attributes=attributes,
    )
