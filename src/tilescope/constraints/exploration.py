"""Asking about every candidate for an op, and sorting the answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from tilescope.constraints import ops
from tilescope.constraints.answer import Answer
from tilescope.constraints.candidates import candidates
from tilescope.constraints.client import QueryLike, Ttnn
from tilescope.constraints.query import Query, by, memory_text

COLUMNS = ["input", "output", "program", "cores", "l1_bytes", "l1_pct", "cb_peak", "output_bytes"]


class Exploration:
    """Ask `ttnn` about the other layouts and configs of `query`, with uneven grids too if `every_grid`.

    Iterate to get each answer as it comes, or call `run`. Stopping early keeps the answers so far.
    """

    def __init__(self, ttnn: Ttnn, query: QueryLike, *, every_grid: bool = False):
        self.query = Query.parse(query)
        self.chip = ttnn.chip(self.query.arch)
        self.candidates = candidates(self.query, self.chip, every_grid=every_grid)
        self.answers: list[Answer] = []
        self._ttnn = ttnn
        self._cancelled = False

    def __iter__(self) -> Iterator[Answer]:
        """The answers not yet given. Iterating again resumes."""
        self._cancelled = False
        while not (self._cancelled or self.is_complete):
            self.answers.append(self._ttnn.ask(self.candidates[len(self.answers)]))
            yield self.answers[-1]

    def run(self) -> Exploration:
        """Ask about every candidate that is left."""
        for _ in self:
            pass
        return self

    def cancel(self) -> None:
        """Stop after the query in hand. Any thread may call this."""
        self._cancelled = True

    @property
    def is_complete(self) -> bool:
        return len(self.answers) == len(self.candidates)

    def legal(self) -> pd.DataFrame:
        """Least L1 first, then most cores. The index is the position in `answers`."""
        table = answer_table(self.answers[:], self.chip.usable_l1_bytes)
        legal = table.loc[table["reason"].isna(), COLUMNS]
        return legal.sort_values(["l1_bytes", "cores"], ascending=[True, False], kind="stable")

    def illegal(self) -> pd.DataFrame:
        """One row for each reason, commonest first, with the positions in `answers` that it covers."""
        groups: dict[str, list[int]] = {}
        for position, answer in enumerate(self.answers[:]):
            if answer.rule is not None:
                groups.setdefault(answer.rule, []).append(position)
        rows = [(rule, len(at), self.answers[at[0]].reason, at) for rule, at in groups.items()]
        table = pd.DataFrame(rows, columns=["rule", "count", "example", "positions"])
        return table.sort_values("count", ascending=False, kind="stable", ignore_index=True)


def answer_table(answers: Sequence[Answer], usable_l1_bytes: int | None) -> pd.DataFrame:
    rows = [
        {
            "input": " + ".join(_input_texts(answer.query)),
            "output": memory_text(answer.output.memory if answer.output else answer.query.output_memory),
            "program": program_text(answer.query),
            **answer.to_json(),
        }
        for answer in answers
        if answer.query is not None
    ]
    counts = dict.fromkeys(("cores", "l1_bytes", "cb_peak", "output_bytes"), "Int64")
    table = pd.DataFrame(rows, columns=[*COLUMNS, "reason"]).astype(counts)
    return table.assign(l1_pct=100 * table["l1_bytes"].astype(float) / (usable_l1_bytes or float("nan")))


def _input_texts(query: Query) -> list[str]:
    """Where the first input lies, and any other that is not in DRAM."""
    first, *others = (tensor.memory for tensor in query.inputs)
    return [memory_text(first), *("same" if m == first else memory_text(m) for m in others if m != "dram")]


def program_text(query: Query) -> str:
    config = query.program_config
    if config is None:
        return "default"
    grid = "x{} y{}".format(*config[ops.GRID])
    if "block_h" in config:
        return f"sharded {grid}, block {by((config['block_h'], config['block_w']))}"
    style = {ops.MATMUL_2D: "2D", ops.MATMUL_1D: "1D", ops.MATMUL_BATCHED: "batched"}[config["type"]]
    return f"{style} {grid}, MKN {by((config['per_core_M'], config['in0_block_w'], config['per_core_N']))}"
