"""Tell PyBuda's files apart by their content."""

from __future__ import annotations

import re
from pathlib import Path

from tilescope.io.tables import find_header

HEADERS = {
    "op_perf": ("name", "type", "epoch", "grid", "cycles", "limiter_cycles"),
    "score": ("epoch", "score"),
    "silicon": ("op_name", "kernel_total_runtime"),
}
"""The columns by which each CSV is known."""

_NETLIST_SECTION = re.compile(r"^(?:devices|queues|graphs|fused_ops)[ \t]*:", re.MULTILINE)
_NETLIST_DETAIL = re.compile(r"^\s+arch\s*:|\{\s*arch\s*:|\bmblock\s*:|TEMPLATE_|^graphs\s*:", re.MULTILINE)
_TOTAL_ROW = re.compile(r"^\W*total\b", re.MULTILINE | re.IGNORECASE)


def kind_of(head: str, path: Path) -> str | None:
    if head.lstrip().startswith("{"):
        if re.match(r'\s*\{\s*"(netlist|device_info)"\s*:\s*\{', head):
            return "placement"
        if re.search(r'"(output|accumulate)_df"\s*:\s*\d', head):
            return "amp"
        empty = path.name == "compile_and_runtime_config.json" and "".join(head.split()) == "{}"
        return "config" if empty or re.match(r'\s*\{\s*"(PYBUDA|TT_BACKEND)_\w*"\s*:', head) else None
    if _NETLIST_SECTION.search(head) and _NETLIST_DETAIL.search(head):
        return "netlist"
    if re.search(r"^functional_workers[ \t]*:", head, re.MULTILINE):
        return "descriptor"
    for kind, required in HEADERS.items():
        header = find_header(head, required)
        # Any training log has an epoch and a score among its columns.
        if header and (kind != "score" or sum(map(bool, header.names)) == 2 or _TOTAL_ROW.search(head)):
            return kind
    return None
