"""One host's rows of the database. Versions differ, so tables and columns are asked for, never assumed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tilescope.io.database import Database, quoted
from tilescope.readers.l1 import Cores, parse_cores
from tilescope.readers.ttnn.graph import placement_of, shape_of

L1 = 1
"""A buffer's type. L1_SMALL is a region of its own, which the size of a bank leaves out."""
_TYPE_CODES = {"DRAM": 0, "L1": L1, "SYSTEM_MEMORY": 2, "L1_SMALL": 3, "TRACE": 4}


@dataclass(frozen=True)
class StoredTensor:
    id: int
    shape: tuple[int, ...] = ()
    dtype: str = ""
    layout: str = ""
    memory_config: str = ""
    place: tuple[int, int] | None = None
    """Its buffer's type and address. None on the host."""

    @property
    def placement(self) -> str | None:
        return placement_of({"memory_config": self.memory_config})

    @property
    def cores(self) -> Cores | None:
        """Where its shards lie, if they are in L1."""
        return (parse_cores(self.memory_config) or None) if self.place and self.place[0] == L1 else None

    @property
    def detail(self) -> str:
        layout = (self.placement or "").removeprefix("L1_").lower().replace("_", "-")
        return " ".join(filter(None, ["x".join(map(str, self.shape)), self.dtype, layout]))


class Host:
    """Ids are unique only within one `rank`. Older files have no such column, and one host."""

    def __init__(self, database: Database, rank: int) -> None:
        self._database, self.rank = database, rank

    def select(self, table: str, names: str, where: str = "1") -> Iterator[tuple[Any, ...]]:
        """A column that this version lacks is None, and a table that it lacks has no rows."""
        if present := self._database.columns(table):
            columns = ", ".join(quoted(name) if name in present else "NULL" for name in names.split())
            of_rank = f"coalesce(rank, 0) = {self.rank:d}" if "rank" in present else "1"
            query = f"SELECT {columns} FROM {quoted(table)} WHERE {of_rank} AND ({where})"
            yield from self._database.connection.execute(query)

    def tensors(self) -> dict[int, StoredTensor]:
        # Some versions keep a tensor's address only for each of its devices.
        addresses = dict(self.select("device_tensors", "tensor_id address"))
        found = {}
        for row in self.select("tensors", "tensor_id shape dtype layout memory_config address buffer_type"):
            number, shape, dtype, layout, config, address, buffer_type = row
            address = addresses.get(number) if address is None else address
            code = _TYPE_CODES.get(_last_word(buffer_type), buffer_type)
            place = None if address is None or code is None else (int(code), int(address))
            sizes = shape_of({"shape": shape or ""})
            found[number] = StoredTensor(
                number, sizes, _last_word(dtype), _last_word(layout), config or "", place
            )
        return found

    def tensors_of_ops(self, side: str, tensors: dict[int, StoredTensor]) -> dict[int, list[StoredTensor]]:
        """`side` is input or output."""
        found: dict[int, list[StoredTensor]] = {}
        for op, _, number in sorted(self.select(f"{side}_tensors", f"operation_id {side}_index tensor_id")):
            found.setdefault(op, []).append(tensors.get(number) or StoredTensor(number))
        return found


def hosts(database: Database) -> list[Host]:
    if "rank" not in database.columns("operations"):
        return [Host(database, 0)]
    ranks = database.connection.execute("SELECT DISTINCT coalesce(rank, 0) FROM operations ORDER BY 1")
    return [Host(database, int(rank)) for (rank,) in ranks]


def _last_word(value: object) -> str:
    """`BFLOAT16` of `DataType.BFLOAT16`, `DataType::BFLOAT16` or `torch.bfloat16`."""
    return re.split(r"\.|::", "" if value is None else str(value))[-1].upper()
