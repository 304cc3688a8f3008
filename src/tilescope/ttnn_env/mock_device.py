"""The folder and environment in which ttnn opens a mock device, listens on no socket and sees no card."""

from __future__ import annotations

from pathlib import Path

from tilescope.ttnn_env import placeholder
from tilescope.ttnn_env.install import Installation

# Each is harvested as that board is sold, so that its compute grid is a real one's.
_N150 = """\
arch: {0: wormhole_b0}
chips: {0: [0, 0, 0, 0]}
ethernet_connections: []
chips_with_mmio: [{0: 0}]
harvesting: {0: {noc_translation: true, harvest_mask: 1}}
boards: [[{board_id: 0x0100018000000001}, {board_type: n150}, {chips: [0]}]]
"""
_P150 = """\
arch: {0: blackhole}
chips: {}
ethernet_connections: []
chips_with_mmio: [{0: 0}]
harvesting:
  0: {noc_translation: true, harvest_mask: 0, dram_harvesting_mask: 0, eth_harvesting_mask: 288,
      pcie_harvesting_mask: 2}
boards: [[{board_id: 0x0000041000000001}, {board_type: p150}, {chips: [0]}]]
"""
# An n300 loses two rows of each chip, and dispatches from Ethernet cores to offer 8 x 8. The mock device
# cannot, so these chips lose one row, which leaves the same grid.
_N300 = """\
arch: {0: wormhole_b0, 1: wormhole_b0}
chips: {0: [0, 0, 0, 0], 1: [1, 0, 0, 0]}
ethernet_connections: [[{chip: 0, chan: 8}, {chip: 1, chan: 0}], [{chip: 0, chan: 9}, {chip: 1, chan: 1}]]
chips_with_mmio: [{0: 0}]
harvesting: {0: {noc_translation: true, harvest_mask: 1}, 1: {noc_translation: true, harvest_mask: 1}}
boards: [[{board_id: 0x0100014000000001}, {board_type: n300}, {chips: [0, 1]}]]
"""
CLUSTERS = {"wormhole_b0": _N150, "blackhole": _P150, "wormhole_b0_1x2": _N300}
_QUIET = {
    # Without this the bundled MPI listens on every network interface.
    "OMPI_MCA_btl": "self",
    # It and PMIx would still each open a socket, only to list those interfaces.
    "OMPI_MCA_if": "^posix_ipv4",
    "PMIX_MCA_pif": "^posix_ipv4",
    "TT_METAL_INSPECTOR": "0",
    "TT_METAL_INSPECTOR_RPC": "0",
    "TT_METAL_SHM_TRACKING_DISABLED": "1",
    "TT_METAL_DISABLE_BACKTRACE": "1",
    "TT_LOGGER_LEVEL": "error",
    "LOGURU_LEVEL": "ERROR",
}
# A user's own settings could name a real card or a server, and the watcher aborts on a mock device.
RESERVED = ("TT_", "TTNN_", "OMPI_", "PMIX_", "ARCH_NAME", "TRACY_")


def prepare(installation: Installation, cluster: str, folder: Path) -> dict[str, str]:
    """Lay out the empty `folder`, and return the environment for a Python that runs there."""
    descriptor = folder / "cluster.yaml"
    descriptor.write_text(CLUSTERS[cluster])
    root = folder / "root"
    (root / "runtime").mkdir(parents=True)
    for name in ("tt_metal", "ttnn", "runtime/hw"):
        (root / name).symlink_to(installation.root / name)
    if installation.sfpi is None:
        placeholder.write_compiler(root / "runtime/sfpi")
    else:
        (root / "runtime/sfpi").symlink_to(installation.sfpi)
    return {
        **{
            name: value for name, value in installation.environment().items() if not name.startswith(RESERVED)
        },
        **_QUIET,
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(descriptor),
        "TT_METAL_RUNTIME_ROOT": str(root),
        # Placeholder kernels must never reach a cache that a real card reads.
        "TT_METAL_CACHE": str(folder / "kernels"),
        "TT_METAL_LOGS_PATH": str(folder),
    }
