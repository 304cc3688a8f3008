"""The chip that a netlist was compiled for. The netlist names only its architecture."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tilescope.chips.devices import DEVICES, Device
from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.knobs.rules import atoi
from tilescope.netlist import Descriptor, Netlist
from tilescope.netlist.fields import arch_named


def choose_target(
    netlist: Netlist, descriptors: Mapping[Path, Descriptor], warnings: list[str]
) -> Descriptor:
    """The first descriptor that the netlist fits, or else the whole chip."""
    corners = [(op.loc[0] + op.footprint[0], op.loc[1] + op.footprint[1]) for op in netlist.ops() if op.loc]
    rows, cols = (max((corner[axis] for corner in corners), default=0) for axis in (0, 1))
    archs = [arch for arch in map(arch_named, netlist.listed_archs) if arch] or [netlist.arch]

    def fits(device: Device) -> bool:
        return device.arch in archs and rows <= device.rows and cols <= device.cols

    for descriptor in descriptors.values():
        if fits(descriptor.device):
            return descriptor
    for path, descriptor in descriptors.items():
        device = descriptor.device
        warnings.append(
            f"{path.name} does not belong with the netlist, and is left out: it describes a {device.rows}x"
            f"{device.cols} {device.arch}, and the netlist needs {rows}x{cols} cores of a {archs[0]}."
        )
    device = next((DEVICES[arch] for arch in archs if fits(DEVICES[arch])), DEVICES[archs[0]])
    if not fits(device):
        warnings.append(
            f"The ops span {rows}x{cols} cores, more than the {device.rows}x{device.cols} of a {device.arch}."
        )
        return Descriptor(replace(device, rows=max(rows, device.rows), cols=max(cols, device.cols)), (), ())
    plan = FLOOR_PLANS[device.arch]
    # Only a netlist that uses every row shows that none was harvested.
    return (
        Descriptor(device, plan.worker_xs, plan.worker_ys)
        if rows == device.rows
        else Descriptor(device, (), ())
    )


def with_margins(device: Device, variables: Mapping[str, str]) -> Device:
    overlay = atoi(variables.get("TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE", ""))
    extra = overlay - atoi(variables.get("PYBUDA_EXTRA_L1_MARGIN", ""))
    return replace(device, l1_reserved_bytes=min(device.l1_reserved_bytes + extra, device.l1_bytes - 1))
