"""The chip that a compile is for, as the knobs leave it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from tilescope.chips.devices import DEVICES, Device
from tilescope.errors import InputError
from tilescope.knobs import KnobValues
from tilescope.netlist import read_descriptor

_CHOSEN_BY = {
    "wormhole_b0": "set GOLDEN_WORMHOLE_B0=1",
    "blackhole": "set PYBUDA_GOLDEN_BLACKHOLE=1",
    "grayskull": "unset GOLDEN_WORMHOLE_B0 and PYBUDA_GOLDEN_BLACKHOLE",
}
MAX_CHIPS = 64


@dataclass(frozen=True)
class Target:
    device: Device
    """Less any harvested rows, and with the L1 margins in its reserved bytes."""
    microbatch: int
    """For each copy of the model."""
    chips: int = 1
    """Those that the model is spread over."""
    copies: int = 1
    """The chips that each run the whole model."""

    @property
    def arch(self) -> str:
        return self.device.arch


def count(knobs: KnobValues, name: str) -> int:
    """A knob that cannot be negative; 0 if it has no value."""
    value = knobs.number(name) or 0
    if value < 0:
        raise InputError(f"{name} is {value}, but it cannot be negative. Give 0 or more, or unset it.")
    return value


def choose_target(knobs: KnobValues) -> Target:
    device = _with_margins(_harvested(_chip(knobs), knobs), knobs)
    microbatch = count(knobs, "TILESCOPE_MICROBATCH")
    if knobs.flag("PYBUDA_N300_DATA_PARALLEL"):
        return _data_parallel(device, microbatch)
    chips = count(knobs, "PYBUDA_OVERRIDE_NUM_CHIPS") or 1
    if chips > MAX_CHIPS:
        raise InputError(f"PYBUDA_OVERRIDE_NUM_CHIPS is {chips}. Give at most {MAX_CHIPS}.")
    return Target(device, microbatch, chips)


def _data_parallel(device: Device, microbatch: int) -> Target:
    """An N300 card has two chips, and each takes half of every microbatch."""
    if device.arch == "grayskull":
        raise InputError(
            "PYBUDA_N300_DATA_PARALLEL needs chips that are linked by Ethernet, which Grayskull lacks. "
            f"Unset it, or {_CHOSEN_BY['wormhole_b0']}."
        )
    if microbatch % 2:
        raise InputError(
            "PYBUDA_N300_DATA_PARALLEL gives each of two chips half of the microbatch. "
            f"Set TILESCOPE_MICROBATCH (now {microbatch}) to an even number."
        )
    return Target(device, microbatch // 2, copies=2)


def _chip(knobs: KnobValues) -> Device:
    if knobs.flag("GOLDEN_WORMHOLE_B0"):
        arch = "wormhole_b0"
    else:
        arch = "blackhole" if knobs.flag("PYBUDA_GOLDEN_BLACKHOLE") else "grayskull"
    name = knobs.text("PYBUDA_OVERRIDE_DEVICE_YAML")
    if not name:
        return DEVICES[arch]
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(
            "PYBUDA_OVERRIDE_DEVICE_YAML names no file. Give the full path of a SoC descriptor: the golden "
            "device has no backend folder in which to look up a bare name.",
            path=path,
        )
    device = read_descriptor(path).device
    if device.arch != arch:
        raise InputError(
            f"describes {device.arch}, but the compile is for {arch}. To use it, {_CHOSEN_BY[device.arch]}.",
            path=path,
        )
    return device


def _harvested(device: Device, knobs: KnobValues) -> Device:
    lost = count(knobs, "TILESCOPE_HARVESTED_ROWS")
    if not lost and device.rows == 10 and knobs.flag("PYBUDA_FORCE_EMULATE_HARVESTED"):
        # The bits set in PyBuda's masks, 2048 and 2050.
        lost = 1 if device.arch == "wormhole_b0" else 2
    if lost >= device.rows:
        raise InputError(
            f"TILESCOPE_HARVESTED_ROWS is {lost}, which leaves none of the chip's {device.rows} rows. "
            f"Give at most {device.rows - 1}."
        )
    return replace(device, rows=device.rows - lost)


def _with_margins(device: Device, knobs: KnobValues) -> Device:
    blob_bytes = count(knobs, "TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE")
    taken_bytes = blob_bytes - (knobs.number("PYBUDA_EXTRA_L1_MARGIN") or 0)
    if taken_bytes >= device.usable_l1_bytes:
        raise InputError(
            f"TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE less PYBUDA_EXTRA_L1_MARGIN is {taken_bytes:,} bytes, "
            f"but a core has only {device.usable_l1_bytes:,} to give. Lower the first or raise the second."
        )
    return replace(device, l1_reserved_bytes=device.l1_reserved_bytes + taken_bytes)
