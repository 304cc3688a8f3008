"""Follows a device's allocator, and frees each shadow with its buffer. ttnn announces no free."""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import ttnn

from tilescope.shadow.journal import JournalWriter
from tilescope.shadow.store import Buffer, Shadow, Slot

_Key = tuple[str, int]
"""A buffer's type and address."""
_address_of = operator.attrgetter("address")
_buffer_ids = itertools.count()


class DeviceMemory:
    def __init__(self, device: Any, journal: JournalWriter):
        self._journal = journal
        self._buffers: dict[_Key, Buffer] = {}
        self._addresses: defaultdict[str, set[int]] = defaultdict(set)
        self._unique_ids: dict[Buffer, list[int]] = {}
        self.shadows: dict[int, Shadow] = {}
        """By ttnn's `buffer_unique_id`, which views share and which, unlike an address, is never reused."""
        self.allocated = {"L1": 0, "DRAM": 0}
        self.id = device.id()
        self.arch = str(device.arch().name).lower()
        self.chip_count = device.get_num_devices()
        facts = ttnn._ttnn.reports.get_device_info(device)
        l1, dram = (ttnn.get_memory_view(device, each) for each in (ttnn.BufferType.L1, ttnn.BufferType.DRAM))
        grid = device.compute_with_storage_grid_size()
        journal.write(
            "device",
            device=self.id,
            arch=self.arch,
            mesh=list(device.shape),
            grid=[grid.x, grid.y],
            l1_bytes=facts.worker_l1_size,
            l1_base=facts.address_at_first_l1_cb_buffer,
            l1_banks=l1.num_banks,
            l1_bank_bytes=l1.total_bytes_per_bank,
            dram_banks=dram.num_banks,
            dram_bank_bytes=dram.total_bytes_per_bank,
        )

    @property
    def buffers(self) -> list[Buffer]:
        return list(self._buffers.values())

    @property
    def lowest_l1(self) -> int | None:
        return min(self._addresses["L1"], default=None)

    def _free(self, key: _Key, index: int) -> None:
        buffer = self._buffers.pop(key)
        buffer.freed = True
        self._addresses[buffer.type].remove(buffer.address)
        self.allocated[buffer.type] -= buffer.bank_bytes
        for unique_id in self._unique_ids.pop(buffer, ()):
            del self.shadows[unique_id]
        self._journal.write("free", buffer=buffer.id, before=index, last_use=buffer.last_use)

    def _add(self, key: _Key, bank_bytes: int, index: int, size: int | None, facts: dict[str, Any]) -> Buffer:
        cores = (facts.get("memory") or {}).get("cores")
        buffer = self._buffers[key] = Buffer(next(_buffer_ids), *key, bank_bytes, cores)
        self._addresses[buffer.type].add(buffer.address)
        self.allocated[buffer.type] = self.allocated.get(buffer.type, 0) + bank_bytes
        self._journal.write(
            "buffer",
            buffer=buffer.id,
            op=index,
            device=self.id,
            type=buffer.type,
            address=buffer.address,
            bank_bytes=bank_bytes,
            bytes=size,
            cores=cores,
            shape=facts.get("shape"),
            dtype=facts.get("dtype"),
        )
        return buffer

    def _free_unlisted(self, listed: Sequence[Any], index: int, *, by_address: bool) -> None:
        """Addresses alone are much quicker to compare, but L1 and DRAM may have one in common."""
        if by_address:
            addresses = set(map(_address_of, listed))
            gone = [(kind, address) for kind, own in self._addresses.items() for address in own - addresses]
        else:
            gone = list(self._buffers.keys() - {(each.buffer_type.name, each.address) for each in listed})
        for key in sorted(gone):
            self._free(key, index)

    def sweep(self, device: Any, index: int) -> None:
        """Note what the program has freed since the last op."""
        listed = ttnn._ttnn.reports.get_buffers([device])
        for by_address in (True, False):
            if len(listed) != len(self._buffers):
                self._free_unlisted(listed, index, by_address=by_address)

    def _adopt(self, tensor: Any, slot: Slot, listed: Sequence[Any], index: int, kept: set[Shadow]) -> None:
        unique_id = tensor.buffer_unique_id()
        if unique_id in self.shadows:
            slot.shadow = self.shadows[unique_id]
            return
        kind, address = key = slot.facts["memory"]["buffer"], tensor.buffer_address()
        if previous := self._buffers.get(key):
            # Either a view for which ttnn made a buffer object of its own, or an address used again.
            if viewed := next((each for each in kept if each.buffer is previous), None):
                slot.shadow = self.shadows[unique_id] = viewed
                self._unique_ids[previous].append(unique_id)
                return
            self._free(key, index + 1)
        self.shadows[unique_id] = slot.shadow
        at_address = itertools.compress(listed, map(address.__eq__, map(_address_of, listed)))
        if found := next((each for each in at_address if each.buffer_type.name == kind), None):
            size = tensor.buffer_num_pages() * tensor.buffer_page_size()
            slot.shadow.buffer = self._add(key, found.max_size_per_bank, index, size, slot.facts)
            self._unique_ids[slot.shadow.buffer] = [unique_id]

    def settle(self, device: Any, index: int, made: Sequence[tuple[Any, Slot]], kept: set[Shadow]) -> None:
        """Note what an op freed and allocated. `kept` are the shadows of the inputs that outlived it."""
        listed = ttnn._ttnn.reports.get_buffers([device])
        self._free_unlisted(listed, index + 1, by_address=True)
        for tensor, slot in made:
            self._adopt(tensor, slot, listed, index, kept)
        if len(listed) != len(self._buffers):
            self._free_unlisted(listed, index + 1, by_address=False)
            for each in listed:
                if (key := (each.buffer_type.name, each.address)) not in self._buffers:
                    self._add(key, each.max_size_per_bank, index, None, {})

    def close(self, index: int) -> None:
        for key in list(self._buffers):
            self._free(key, index)
