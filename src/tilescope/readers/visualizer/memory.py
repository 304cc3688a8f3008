"""Who holds L1 at each op, from the snapshots of the allocator and each op's captured graph."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tilescope.readers.l1 import Cores, Holder, L1Map, Role, circular_buffers, parse_cores
from tilescope.readers.ttnn.graph import SCRATCH
from tilescope.readers.visualizer.tables import L1, Host, StoredTensor


@dataclass(frozen=True)
class _Buffer:
    size: int
    origin: str
    tensor: StoredTensor | None
    cores: Cores | None


class Snapshots:
    """Gives the ops' maps in their order. A snapshot holds all that is alive after an op."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._by_op: dict[int, dict[object, dict[int, tuple[int, bool]]]] = {}
        names = "operation_id device_id address max_size_per_bank buffer_layout"
        for op, device, address, size, layout in host.select(
            "buffers", names, f"buffer_type IN ({L1}, 'L1')"
        ):
            self._by_op.setdefault(op, {}).setdefault(device, {})[int(address)] = int(size), bool(layout)
        self.has_any = next(host.select("buffers", "operation_id"), None) is not None
        self.has_several_devices = any(len(devices) > 1 for devices in self._by_op.values())
        self.unread_graphs = 0
        self._scratch = self._read_scratch()
        self._live: dict[int, _Buffer] | None = None

    def after(
        self, op: int, name: str, inputs: Sequence[StoredTensor], outputs: Sequence[StoredTensor]
    ) -> L1Map:
        devices = self._by_op.get(op, {}).values()
        snapshot = max(devices, key=lambda each: sum(size for size, _ in each.values()), default={})
        read, made = (
            {t.place[1]: t for t in side if t.place and t.place[0] == L1} for side in (inputs, outputs)
        )
        live, holders = {}, list(self._scratch.get(op, ()))
        for address, (size, is_sharded) in sorted(snapshot.items()):
            buffer = (self._live or {}).get(address)
            is_new = buffer is None or buffer.size != size
            # Addresses are used again, so a buffer is named after the last op that put something there.
            is_own = address in made or (is_new and self._live is not None and address not in read)
            if buffer is None or is_new or is_own:
                tensor = made.get(address) or read.get(address)
                cores = tensor.cores if tensor else self._cores.get((op, address)) if is_sharded else None
                buffer = _Buffer(size, name if is_own else "before the capture", tensor, cores)
            elif buffer.tensor is None and address in read:
                buffer = replace(buffer, tensor=read[address], cores=read[address].cores)
            live[address] = buffer
            role: Role = "output" if is_own else "input" if address in read else "other tensor"
            label = role if is_own else f"{role.removeprefix('other ')} from {buffer.origin}"
            detail = buffer.tensor.detail if buffer.tensor else ""
            holders.append(Holder(label, role, size, buffer.cores, detail, address))
        self._live = live
        return L1Map(tuple(holders))

    @functools.cached_property
    def _cores(self) -> Mapping[tuple[int, int], Cores]:
        """By op and address, for sharded buffers that no tensor describes. Only detailed tracing has them."""
        cores: dict[tuple[int, int], set[tuple[int, int]]] = {}
        for table in ("buffer_chunks", "buffer_pages"):
            for op, address, x, y in self._host.select(table, "operation_id address core_x core_y"):
                cores.setdefault((op, address), set()).add((x, y))
        return {key: frozenset(places) for key, places in cores.items()}

    def _read_scratch(self) -> dict[int, list[Holder]]:
        """The circular buffers of each op's largest program."""
        found = {}
        has_any = " OR ".join(f"instr(captured_graph, '{kind}')" for kind in SCRATCH)
        for op, text in self._host.select("captured_graph", "operation_id captured_graph", has_any):
            programs: list[list[tuple[int, Cores]]] = [[]]
            try:
                for node in json.loads(text):
                    params = node.get("params") or {}
                    borrows = str(params.get("globally_allocated", params.get("borrows_memory")))
                    if node["node_type"] == "circular_buffer_deallocate_all":
                        programs.append([])
                    elif node["node_type"] in SCRATCH and borrows.lower() not in ("1", "true"):
                        programs[-1].append(
                            (int(params["size"]), parse_cores(params.get("core_range_set", "")))
                        )
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                self.unread_graphs += 1
                continue
            found[op] = max(map(circular_buffers, programs), key=lambda each: L1Map(tuple(each)).total_bytes)
        return found
