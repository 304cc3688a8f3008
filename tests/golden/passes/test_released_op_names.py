"""Stored overrides name ops, so the names that release 0.1.0 gave must reach the same work."""

import json
from pathlib import Path

import pytest
from support.golden_runs import checked_graphs, saved

from tilescope.golden.importer.examples import encoder

RELEASED = json.loads((Path(__file__).parents[1] / "data" / "released_op_names.json").read_text())
"""Recorded from commit 13c8b4d. By number of tokens, each op with its last part, or itself if unfused."""


@pytest.mark.parametrize("tokens", RELEASED)
def test_an_override_reaches_the_op_that_it_did(tmp_path, tokens):
    """Over a partial tile, ops are added and groups are parted."""
    graph_for = checked_graphs(saved(encoder(1, width=64, tokens=int(tokens)), tmp_path))
    chosen = dict(list(RELEASED[tokens].items())[::2])

    graph = graph_for(TILESCOPE_OP_OVERRIDES={name: {"fidelity": "LoFi"} for name in chosen})

    reached = {op.parts[-1].name if op.parts else op.name for op in graph.ops if op.fidelity == "LoFi"}
    assert reached == set(chosen.values())
