"""Follows a device's allocator, and frees each shadow with its buffer. ttnn announces no free."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import ttnn

from tilescope.shadow.journal import JournalWriter
from tilescope.shadow.store import Buffer, Shadow, Slot

_Key = tuple[Any, int]
_buffer_ids = itertools.count()


class DeviceMemory:
    def __init__(self, device: Any, journal: JournalWriter):
        self._journal = journal
        self._buffers: dict[_Key, Buffer] = {}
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
        return min((address for kind, address in self._buffers if kind is ttnn.BufferType.L1), default=None)

    def _free(self, key: _Key, index: int) -> None:
        buffer = self._buffers.pop(key)
        buffer.freed = True
        self.allocated[buffer.type] -= buffer.bank_bytes
        for unique_id in self._unique_ids.pop(buffer, ()):
            del self.shadows[unique_id]
        self._journal.write("free", buffer=buffer.id, before=index, last_use=buffer.last_use)

    def _add(self, key: _Key, bank_bytes: int, index: int, size: int | None, facts: dict[str, Any]) -> Buffer:
        cores = (facts.get("memory") or {}).get("cores")
        buffer = self._buffers[key] = Buffer(next(_buffer_ids), key[0].name, key[1], bank_bytes, cores)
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

    def sweep(self, device: Any, index: int) -> None:
        """Note what the program has freed since the last op."""
        listed = ttnn._ttnn.reports.get_buffers([device])
        if len(listed) != len(self._buffers):
            live = {(each.buffer_type, each.address) for each in listed}
            for key in [key for key in self._buffers if key not in live]:
                self._free(key, index)

    def settle(self, device: Any, index: int, made: Sequence[tuple[Any, Slot]], kept: set[Shadow]) -> None:
        """Note what an op freed and allocated. `kept` are the shadows of the inputs that outlived it."""
        listed = {(each.buffer_type, each.address): each for each in ttnn._ttnn.reports.get_buffers([device])}
        for key in [key for key in self._buffers if key not in listed]:
            self._free(key, index + 1)
        for tensor, slot in made:
            unique_id = tensor.buffer_unique_id()
            if unique_id in self.shadows:
                slot.shadow = self.shadows[unique_id]
                continue
            key = tensor.memory_config().buffer_type, tensor.buffer_address()
            if previous := self._buffers.get(key):
                # Either a view for which ttnn made a buffer object of its own, or an address used again.
                if viewed := next((each for each in kept if each.buffer is previous), None):
                    slot.shadow = self.shadows[unique_id] = viewed
                    self._unique_ids[previous].append(unique_id)
                    continue
                self._free(key, index + 1)
            self.shadows[unique_id] = slot.shadow
            if key in listed:
                size = tensor.buffer_num_pages() * tensor.buffer_page_size()
                slot.shadow.buffer = self._add(key, listed[key].max_size_per_bank, index, size, slot.facts)
                self._unique_ids[slot.shadow.buffer] = [unique_id]
        if len(listed) != len(self._buffers):
            for key in [key for key in listed if key not in self._buffers]:
                self._add(key, listed[key].max_size_per_bank, index, None, {})

    def close(self, index: int) -> None:
        for key in list(self._buffers):
            self._free(key, index)
