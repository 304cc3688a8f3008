"""Each chip as PyBuda's stack describes it. tt-metal's figures are in `floorplans`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    arch: str
    rows: int
    cols: int
    l1_bytes: int
    l1_reserved_bytes: int
    dram_channels: int
    dram_subchannels: int
    dram_channel_bytes: int
    dram_bytes_per_cycle: float
    clock_hz: float

    @property
    def usable_l1_bytes(self) -> int:
        return self.l1_bytes - self.l1_reserved_bytes


DEVICES = {
    device.arch: device
    for device in (
        Device("grayskull", 10, 12, 1_048_576, 471_168, 8, 1, 2**30, 11.0, 1.2e9),
        Device("wormhole_b0", 10, 8, 1_499_136, 471_168, 6, 3, 2 * 2**30, 20.4, 1.0e9),
        Device("blackhole", 10, 14, 1_499_136, 471_168, 8, 3, 4 * 2**30, 20.4, 1.0e9),
    )
}
