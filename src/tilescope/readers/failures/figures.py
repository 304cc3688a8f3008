"""What follows from the figures in a message: by how much it missed, and which case of its kind it is."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.chips.formats import TILE
from tilescope.readers.failures.templates import Facts
from tilescope.readers.l1 import METAL_CHIPS

OVERLAY_BYTES, _OVERLAY_STEP = 65_408, 128
"""PyBuda's room for a core's overlay blob with no knob set, and the step to which that is rounded down."""
_GRAYSKULL_L1_BYTES = FLOOR_PLANS["grayskull"].metal_l1_bytes
_SMALL_OVERLAP_BYTES, _HUGE_EXCESS_BYTES = 2**15, 2**21
_NEARLY_FULL = 0.9
_FAMILIES = {"attention": "sdpa|attention", "conv": "conv(?!ert)|halo", "matmul": "matmul|linear"}
_FABRIC_STAGES = {
    "0xa0b0c0d0": "STARTED",
    "0xa1b1c1d1": "REMOTE_HANDSHAKE_COMPLETE",
    "0xa2b2c2d2": "LOCAL_HANDSHAKE_COMPLETE",
    "0xa3b3c3d3": "READY_FOR_TRAFFIC",
}
_L1_BYTES = {arch: FLOOR_PLANS[arch].metal_l1_bytes for arch in METAL_CHIPS}


def _has(facts: Facts, *names: str) -> bool:
    return all(name in facts for name in names)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _missed_by(needed: int | None, room: int | None) -> Facts:
    """Nothing where the figures show no shortfall, as when one of them was cut in half."""
    return {"short_by": needed - room} if needed is not None and room is not None and needed > room else {}


def _overrun(end: int | None, limit: int | None) -> Facts:
    worked = _missed_by(end, limit)
    return worked and worked | {"tiles_over": math.ceil(worked["short_by"] / (2 * TILE * TILE))}


def _family(facts: Facts) -> Facts:
    """Where the op is known, the remedies for other kinds of op are left out."""
    if "op" not in facts:
        return {"family": "unknown"}
    fitting = (name for name, words in _FAMILIES.items() if re.search(words, facts["op"], re.IGNORECASE))
    return {"family": next(fitting, "other")}


def _chip(arch: str | None) -> Facts:
    if arch not in METAL_CHIPS:
        return {}
    start = _L1_BYTES[arch] - (METAL_CHIPS[arch].usable_l1_bytes or 0)
    return {"arch": arch, "chip": FLOOR_PLANS[arch].title, "l1_size": _L1_BYTES[arch], "cb_start": start}


def _cores(facts: Facts) -> Facts:
    """The first range of cores, which is one core if it has one corner."""
    if "core_range" not in facts:
        return {}
    (x0, y0), (x1, y1) = first, last = (facts["core_range"] * 2)[:2]
    where = f"core ({x0}, {y0})" if first == last else f"cores ({x0}, {y0}) to ({x1}, {y1})"
    return {"core_range": [first, last], "where": where}


def clash(facts: Facts) -> Facts:
    low, end = facts.get("l1_buffer_at"), facts.get("cb_end")
    worked = _family(facts) | _cores(facts) | _overrun(end, low)
    if low is None or end is None or "short_by" not in worked:
        return worked
    # The message gives no size of L1, so only a wide grid or a high address tells the chip.
    x, y = worked.get("core_range", [[0, 0]])[-1]
    arch = facts.get("arch")
    if arch is None and (
        end > _L1_BYTES["wormhole_b0"] or x > 11 or (x > 7 and (y > 8 or end > _GRAYSKULL_L1_BYTES))
    ):
        arch = "blackhole"
    elif arch is None and x <= 7:
        arch, worked["chip_is_assumed"] = "wormhole_b0", True
    worked |= _chip(arch) | {"overlap": "small" if end - low <= _SMALL_OVERLAP_BYTES else "large"}
    if "l1_size" in worked and worked["cb_start"] < end <= worked["l1_size"]:
        worked |= {"tensor_span": worked["l1_size"] - low, "cb_bytes": end - worked["cb_start"]}
    return worked


def too_large(facts: Facts) -> Facts:
    arch = next((arch for arch, size in _L1_BYTES.items() if size == facts.get("l1_size")), None)
    worked = (
        _family(facts) | _cores(facts) | _chip(arch) | _overrun(facts.get("cb_end"), facts.get("l1_size"))
    )
    if "short_by" in worked:
        worked["excess"] = "huge" if worked["short_by"] > _HUGE_EXCESS_BYTES else "moderate"
    return worked


def out_of_memory(facts: Facts) -> Facts:
    """All figures but `bytes` are of one bank."""
    need, bank, free = (facts.get(name) for name in ("per_bank", "bank_size", "free"))
    if free is None and _has(facts, "bank_size", "allocated"):
        free = facts["bank_size"] - facts["allocated"]
    worked: Facts = {"cause": "unknown"}
    if bank == 0:
        worked = {"cause": "not-reserved", **_missed_by(need, 0)}
    elif need is not None and bank is not None and need > bank:
        worked = {"cause": "never-fits", "short_by": need - bank}
        if "banks" in facts and facts.get("buffer_type") == "L1":
            worked["least_cores"] = math.ceil(need * facts["banks"] / bank)
            fits_a_chip = worked["least_cores"] <= min(chip.rows * chip.cols for chip in METAL_CHIPS.values())
            worked["more_cores_help"] = fits_a_chip or None
    elif need is not None and free is not None and need > free:
        worked = {"cause": "shortage", "short_by": need - free, "free": free}
    elif need is not None and free is not None:
        worked = {"cause": "fragmentation", "free": free, **_missed_by(need, facts.get("largest_free"))}
    if bank and "allocated" in facts:
        worked["full"] = facts["allocated"] / bank
        worked["is_nearly_full"] = worked["full"] >= _NEARLY_FULL or None
    if facts.get("buffer_type") == "L1_SMALL" and need is not None:
        least = (bank or 0) + (worked.get("short_by") or need)
        worked["l1_small_size"] = max(2**14, 1 << (least - 1).bit_length())
    return worked | _family(facts)


def address_limit(facts: Facts) -> Facts:
    return {"cause": "unknown", **_missed_by(facts.get("floor"), facts.get("address"))}


def trace_region(facts: Facts) -> Facts:
    return _missed_by(facts.get("needed"), facts.get("region"))


def program_size(facts: Facts) -> Facts:
    return _missed_by(facts.get("size"), facts.get("limit"))


def overlay_blob(facts: Facts) -> Facts:
    """`most_needed` is the largest blob of the whole log, for which the knob has to be set."""
    worked = _missed_by(facts.get("needed"), facts.get("limit"))
    if worked and facts["limit"] >= OVERLAY_BYTES:
        most = facts.get("most_needed") or facts["needed"]
        worked["extra_bytes"] = _round_up(most - OVERLAY_BYTES, _OVERLAY_STEP)
    return worked


def core_list(facts: Facts) -> Facts:
    return {"core_list": [f"({x}, {y})" for x, y in facts.get("cores", ())] or None}


def cores_timeout(facts: Facts) -> Facts:
    worked = core_list(facts)
    if facts.get("effect_of") in ("device-timeout", "fetch-timeout", "timeout-detected"):
        return worked | {"cause": "shutdown"}
    return worked | {"cause": "firmware-init" if "firmware-init" in facts["restated_as"] else "unknown"}


def fabric(facts: Facts) -> Facts:
    return {"stage": _FABRIC_STAGES.get(facts.get("status", ""), facts.get("stage"))}


def pcc(facts: Facts) -> Facts:
    if "pcc" not in facts:
        return {}
    value = facts["pcc"]
    if not math.isfinite(value):
        return {"cause": "not-a-number"}
    return {"cause": "slight" if value >= 0.95 else "large" if value >= 0.6 else "unrelated"}


def legalize(facts: Facts) -> Facts:
    return (
        {"dialect": facts["operation"].partition(".")[0], "op": facts["operation"]}
        if "operation" in facts
        else {}
    )


def missing_file(facts: Facts) -> Facts:
    return {"file": facts["path"].rpartition("/")[2]} if "path" in facts else {}


def longer_limit(facts: Facts) -> Facts:
    return {"doubled": 2 * facts["seconds"]} if "seconds" in facts else {}


WORK: dict[str, Callable[[Facts], Facts]] = {
    work.__name__: work
    for work in (
        clash,
        too_large,
        out_of_memory,
        address_limit,
        core_list,
        trace_region,
        program_size,
        overlay_blob,
        cores_timeout,
        fabric,
        pcc,
        legalize,
        missing_file,
        longer_limit,
    )
}
