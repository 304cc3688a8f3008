"""Ask the real ttnn whether the nearest legal value mends a shard or matmul rule.

A message does not give the whole call, so a small op is made up that has the message's figures. The value
is confirmed only if ttnn refuses that op by the same rule, and accepts it once the value is put in.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tilescope import wording
from tilescope.chips.formats import TILE
from tilescope.errors import InputError, SetupError
from tilescope.model.report import Report
from tilescope.readers.failures.matching import matches
from tilescope.readers.failures.settling import cells, problem_table
from tilescope.readers.failures.templates import Facts

if TYPE_CHECKING:
    from tilescope.constraints import Ttnn

Query = dict[str, Any]
_MOST_ASKED = 8
_WORMHOLE_SIDE = 8
_CONFIRMED = "confirmed by ttnn on a mock device, with a small op that has these figures"


def _shard(sharding: str, grid: tuple[int, int], height: int, width: int) -> Query:
    return {"sharding": sharding, "grid_xy": grid, "shard_shape": (height, width)}


def _sharded(height: int, width: int, memory: Query) -> Query:
    """The least that allocates such a tensor."""
    inputs = [{"shape": (height, width), "memory": memory}]
    return {"op": "to_memory_config", "inputs": inputs, "output_memory": "dram"}


def _matmul(mt: int, kt: int, nt: int, memory: Query | str = "dram", **config: Any) -> Query:
    """Sizes are in tiles. Unless `config` says otherwise, one core does it all, a tile at a time."""
    plain = {
        "type": "MatmulMultiCoreReuseMultiCastProgramConfig",
        "compute_with_storage_grid_size": (1, 1),
        **{"in0_block_w": 1, "out_subblock_h": 1, "out_subblock_w": 1, "per_core_M": mt, "per_core_N": nt},
    }
    inputs = [{"shape": (mt * TILE, kt * TILE), "memory": memory}, {"shape": (kt * TILE, nt * TILE)}]
    return {"op": "matmul", "inputs": inputs, "program_config": plain | config}


def _grid_of(cores: int) -> tuple[int, int]:
    columns = max(n for n in range(1, _WORMHOLE_SIDE + 1) if cores % n == 0)
    return columns, cores // columns


def _not_tiles(facts: Facts, mended: bool) -> Query:
    height, width = facts["nearest"] if mended else (facts["height"], facts["width"])
    return _sharded(facts["nearest"][0], facts["nearest"][1], _shard("block", (2, 2), height, width))


def _shard_count(facts: Facts, mended: bool) -> Query:
    size, shard = facts["parts"] * TILE, TILE * (facts["factor"] if mended else 1)
    if facts["unit"] == "cores":
        sharding, grid = facts["side"], _grid_of(facts["cores"])
    else:
        sharding, grid = "block", (facts["cores"], facts["cores"])
    if facts["side"] == "height":
        return _sharded(size, TILE, _shard(sharding, grid, shard, TILE))
    return _sharded(TILE, size, _shard(sharding, grid, TILE, shard))


def _unsplit(facts: Facts, mended: bool) -> Query:
    whole, shard = facts["nearest"], facts["nearest" if mended else "given"]
    if facts["side"] == "width":
        return _sharded(TILE, whole, _shard("height", (1, 1), TILE, shard))
    return _sharded(whole, TILE, _shard("width", (1, 1), shard, TILE))


def _k_block(facts: Facts, mended: bool) -> Query:
    return _matmul(1, facts["whole"], 1, in0_block_w=facts["nearest" if mended else "given"])


def _shard_block(facts: Facts, mended: bool) -> Query:
    """K is two shards or more, so that a block which is too wide for one shard still divides it."""
    width, given = facts["whole"], facts["given"]
    cores = next((n for n in range(2, _WORMHOLE_SIDE + 1) if n * width % given == 0), 2)
    config = {"compute_with_storage_grid_size": (cores, 2), "per_core_M": 1, "per_core_N": 1}
    memory = _shard("block", (cores, 2), TILE, width * TILE)
    return _matmul(
        2, cores * width, cores, memory, in0_block_w=facts["nearest"] if mended else given, **config
    )


def _registers(facts: Facts, mended: bool) -> Query:
    width, height = facts["nearest"] if mended else (facts["width"], facts["height"])
    query = _matmul(facts["height"], 1, facts["width"], out_subblock_w=width, out_subblock_h=height)
    return query | {"compute_config": {"fp32_dest_acc_en": facts["limit"] < 8}}


def _subblock(facts: Facts, mended: bool) -> Query:
    mt, nt = (facts["whole"], 1) if facts["setting"] == "out_subblock_h" else (1, facts["whole"])
    return _matmul(mt, 1, nt, **{facts["setting"]: facts["nearest" if mended else "given"]})


def _blocks(facts: Facts, mended: bool) -> Query:
    parts, cores, each = facts["parts"], facts["cores"], facts["factor"] if mended else 1
    if facts.get("axis") == "y":
        return _matmul(parts, 1, 1, compute_with_storage_grid_size=(1, cores), per_core_M=each)
    if facts.get("axis") == "x":
        return _matmul(1, 1, parts, compute_with_storage_grid_size=(cores, 1), per_core_N=each)
    one_d = {"type": "MatmulMultiCoreReuseMultiCast1DProgramConfig", "mcast_in0": True}
    return _matmul(
        1, 1, parts, "dram", compute_with_storage_grid_size=_grid_of(cores), per_core_N=each, **one_d
    )


def _grid(facts: Facts, mended: bool) -> Query:
    return _matmul(
        1, 1, 1, compute_with_storage_grid_size=facts["nearest"] if mended else (facts["x"], facts["y"])
    )


def _shard_height(facts: Facts, mended: bool) -> Query:
    config = {"compute_with_storage_grid_size": (2, 2), "per_core_N": 1}
    memory = _shard("block", (2, 2), facts["nearest"] * TILE, TILE)
    return _matmul(
        2 * facts["nearest"], 2, 2, memory, per_core_M=facts["nearest" if mended else "given"], **config
    )


def _sharded_output(facts: Facts, mended: bool) -> Query:
    height = 1 if mended else facts["height"]
    query = _matmul(
        facts["height"], 1, facts["per_core_n"], out_subblock_w=facts["width"], out_subblock_h=height
    )
    return query | {"output_memory": {"sharding": "block"}}


_SMALL_OPS: dict[str, Callable[[Facts, bool], Query]] = {
    "shard-not-tiles": _not_tiles,
    "shard-count": _shard_count,
    "shard-unsplit": _unsplit,
    "matmul-k-block": _k_block,
    "matmul-shard-block": _shard_block,
    "matmul-registers": _registers,
    "matmul-subblock": _subblock,
    "matmul-blocks": _blocks,
    "matmul-grid": _grid,
    "matmul-shard-height": _shard_height,
    "matmul-sharded-output": _sharded_output,
}
"""By message, the op as it failed or as it is mended."""


def can_confirm(report: Report) -> bool:
    return any(
        isinstance(facts, dict) and facts.get("error") in _SMALL_OPS for facts in report.problems["facts"]
    )


def confirmed(report: Report) -> Report:
    """The report with ttnn's word as the basis of each value that it confirms. As it was, without ttnn."""
    if not can_confirm(report):
        return report
    from tilescope.constraints import Ttnn  # Few texts need it.

    rows = list(map(cells, report.problems.to_dict("records")))
    asked = [row for row in rows if row.get("facts", {}).get("error") in _SMALL_OPS and row.get("remedies")]
    try:
        with Ttnn() as ttnn:
            for row in asked[:_MOST_ASKED]:
                if _is_mended(ttnn, row["facts"]):
                    first, *others = row["remedies"]
                    remedy = wording.with_basis(wording.remedy_and_basis(first)[0], _CONFIRMED)
                    row |= {"remedies": (remedy, *others), "facts": row["facts"] | {"confirmed": True}}
    except SetupError:
        return report
    return replace(report, problems=problem_table(rows))


def _is_mended(ttnn: Ttnn, facts: Facts) -> bool:
    small_op = _SMALL_OPS[facts["error"]]
    try:
        refusal = ttnn.ask(small_op(facts, False)).reason or ""
        is_same_rule = any(match.message.name == facts["error"] for match in matches(refusal))
        return is_same_rule and bool(ttnn.ask(small_op(facts, True)).legal)
    except (KeyError, ZeroDivisionError, InputError):  # A figure is missing, or is one that no op can have.
        return False
