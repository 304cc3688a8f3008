"""The folder and environment in which ttnn opens a mock device, listens on no socket and sees no card."""

from __future__ import annotations

from pathlib import Path

from tilescope.ttnn_env import placeholder
from tilescope.ttnn_env.install import Installation

# An n150 and a p150: one chip each, harvested as those boards are sold.
_CLUSTERS = {
    "wormhole_b0": ("{0: [0, 0, 0, 0]}", "harvest_mask: 1", "0x0100018000000001", "n150"),
    "blackhole": (
        "{}",
        "harvest_mask: 0, dram_harvesting_mask: 0, eth_harvesting_mask: 288, pcie_harvesting_mask: 2",
        "0x0000041000000001",
        "p150",
    ),
}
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
_DROPPED = ("TT_", "TTNN_", "OMPI_", "PMIX_", "ARCH_NAME", "TRACY_")


def prepare(installation: Installation, arch: str, folder: Path) -> dict[str, str]:
    """Lay out the empty `folder`, and return the environment for a Python that runs there."""
    chips, harvesting, board_id, board = _CLUSTERS[arch]
    descriptor = folder / "cluster.yaml"
    descriptor.write_text(
        f"arch: {{0: {arch}}}\nchips: {chips}\nethernet_connections: []\nchips_with_mmio: [{{0: 0}}]\n"
        f"harvesting: {{0: {{noc_translation: true, {harvesting}}}}}\n"
        f"boards: [[{{board_id: {board_id}}}, {{board_type: {board}}}, {{chips: [0]}}]]\n"
    )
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
            name: value for name, value in installation.environment().items() if not name.startswith(_DROPPED)
        },
        **_QUIET,
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(descriptor),
        "TT_METAL_RUNTIME_ROOT": str(root),
        # Placeholder kernels must never reach a cache that a real card reads.
        "TT_METAL_CACHE": str(folder / "kernels"),
    }
