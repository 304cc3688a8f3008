"""Tenstorrent's single-core kernel sweeps as ops. The cycle benchmark uses this too."""

import csv

from tilescope.netlist import Block, Op, Operand


def dense_sweeps(corpus):
    """Each row that has a formula, with its op."""
    with (corpus / "pybuda/data/silicon/measured_cycles.csv").open() as stream:
        return [(row, _op(row)) for row in csv.DictReader(stream) if row["formula_cycles"]]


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
