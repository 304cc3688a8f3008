"""What to record when ttnn throws: its reason, and for a lack of memory the tensors that are in the way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from tilescope.shadow import holders
from tilescope.shadow.memory import DeviceMemory
from tilescope.shadow.rehearsal import core_ranges
from tilescope.shadow.store import Slot

NOT_MEMORY: dict[str, Any] = {
    "memory": None,
    "cb_end": None,
    "needed_bytes": None,
    "buffer_type": None,
    "live": (),
}
_CLASH = re.compile(r"clash with L1 buffers.*?region ends at (\d+)", re.DOTALL)
_TOO_LARGE = re.compile(r"grow to (\d+) B which is beyond max L1 size")
_OUT_OF_MEMORY = re.compile(r"Out of Memory.*? B (\w+) buffer.*?needs to store (\d+) B", re.DOTALL)


def readable(text: str) -> str:
    return text.partition("info:\n")[2].partition("backtrace:")[0].strip() or text.strip()


def memory_facts(message: str, memory: DeviceMemory, inputs: Sequence[Slot]) -> dict[str, Any]:
    facts = {**NOT_MEMORY, "live": []}
    in_the_way = []
    if found := _CLASH.search(message):
        facts.update(memory="l1_clash", cb_end=int(found[1]), buffer_type="L1")
        cores = core_ranges(message) or None
        below = [each for each in memory.buffers if each.type == "L1" and each.address < int(found[1])]
        # If none is that low, the op's own output is, because all the others lie above it.
        in_the_way = [each for each in below if each.is_on(cores)] or [
            each for each in memory.buffers if each.type == "L1"
        ]
    elif found := _OUT_OF_MEMORY.search(message):
        facts.update(memory="out_of_memory", buffer_type=found[1], needed_bytes=int(found[2]))
        in_the_way = [each for each in memory.buffers if each.type == found[1]]
    elif found := _TOO_LARGE.search(message):
        facts.update(memory="circular_buffers_too_large", cb_end=int(found[1]), buffer_type="L1")
    else:
        return facts
    held: dict[Any, list[holders.TensorVariable]] = {}
    for unique_id, found_holders in holders.by_buffer().items():
        if shadow := memory.shadows.get(unique_id):
            held.setdefault(shadow.buffer, []).extend(found_holders)
    input_buffers = {slot.shadow.buffer for slot in inputs}
    for buffer in memory.buffers:
        if buffer.type == facts["buffer_type"]:
            its_holders = held.get(buffer, [])
            is_input = buffer in input_buffers
            live = {
                "buffer": buffer.id,
                "in_the_way": buffer in in_the_way,
                "input": is_input,
                "last_use": buffer.last_use,
                "holders": [{"name": each.name, **each.line._asdict()} for each in its_holders],
                "used_again": "yes" if is_input else holders.verdict(its_holders),
            }
            facts["live"].append(live)
    return facts
