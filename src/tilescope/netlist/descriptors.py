"""SoC descriptors: the YAML that gives PyBuda a chip's workers, L1 and DRAM."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tilescope.chips.devices import DEVICES, Device
from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.io.structured import load_yaml
from tilescope.io.text import read_text
from tilescope.netlist.fields import NetlistFields, arch_named
from tilescope.netlist.read_ops import MAX_GRID

MAX_BYTES = 2**20
_USABLE_L1 = "tilescope_usable_l1_bytes"
"""The golden device's addition: L1 after its margin knobs."""


@dataclass(frozen=True)
class Descriptor:
    device: Device
    noc_xs: tuple[int, ...]
    noc_ys: tuple[int, ...]
    """The NoC coordinate of each logical column and row."""


def read_descriptor(path: Path) -> Descriptor:
    return descriptor_from(load_yaml(read_text(path, max_bytes=MAX_BYTES), path, []), path)


def descriptor_from(document: Any, path: Path | None = None) -> Descriptor:
    fields = NetlistFields(document, "SoC descriptor", path)
    arch = arch_named(fields.values.get("arch_name"))
    if arch is None:
        raise fields.wrong("arch_name", "GRAYSKULL, WORMHOLE_B0 or BLACKHOLE")
    workers = [re.fullmatch(r"(\d{1,4})-(\d{1,4})", core) for core in fields.names("functional_workers")]
    xs, ys = (tuple(sorted({int(core[axis]) for core in workers if core})) for axis in (1, 2))
    if not workers or not all(workers) or max(len(xs), len(ys)) > MAX_GRID:
        raise fields.wrong("functional_workers", f"cores written x-y, in at most {MAX_GRID} rows and columns")
    stock = DEVICES[arch]
    l1_bytes = fields.count("worker_l1_size", most=2**32)
    if l1_bytes <= stock.l1_reserved_bytes:
        raise fields.wrong("worker_l1_size", f"above the {stock.l1_reserved_bytes:,} bytes that are reserved")
    usable = fields.count(_USABLE_L1, l1_bytes - stock.l1_reserved_bytes, most=2**40)
    device = replace(
        stock,
        rows=len(ys),
        cols=len(xs),
        l1_bytes=l1_bytes,
        l1_reserved_bytes=l1_bytes - usable,
        dram_channels=len(fields.items("dram", [])) or stock.dram_channels,
        dram_channel_bytes=fields.count("dram_bank_size", stock.dram_channel_bytes, most=2**48),
    )
    return Descriptor(device, xs, ys)


def descriptor_text(device: Device) -> str:
    """Describe a device whose missing rows and columns, if any, are the chip's last."""
    plan = FLOOR_PLANS[device.arch]
    xs, ys = ((*stock, *range(stock[-1] + 1, MAX_GRID * 2)) for stock in (plan.worker_xs, plan.worker_ys))
    rows = (", ".join(f"{x}-{y}" for x in xs[: device.cols]) for y in ys[: device.rows])
    channels = (plan.dram[index % len(plan.dram)] for index in range(device.dram_channels))
    lines = [
        "# The chip that Tilescope's golden device compiled for.",
        f"arch_name: {device.arch.upper()}",
        f"grid: {{x_size: {plan.noc_size[0]}, y_size: {plan.noc_size[1]}}}",
        "functional_workers: [",
        *(f"  {row}," for row in rows),
        "  ]",
        "dram:",
        *(f"  - [{', '.join(f'{x}-{y}' for x, y in channel)}]" for channel in channels),
        f"dram_bank_size: {device.dram_channel_bytes}",
        f"worker_l1_size: {device.l1_bytes}",
        f"{_USABLE_L1}: {device.usable_l1_bytes}",
    ]
    return "\n".join(lines) + "\n"
