"""Add one file's rows to the ops known so far, unless it comes from another compile."""

from __future__ import annotations

from tilescope.chips.devices import Device
from tilescope.netlist import Netlist, ideal_cycles, wiring
from tilescope.netlist.limiter import limiter, limiter_at
from tilescope.readers.pybuda.sheets import Rows

TIMING = ("cycles", "limiter_cycles", "flops_pct", "bound")
_IDENTITY = ("type", "grid", "tiles", "out_format", "fidelity")


def matching(known: Rows, rows: Rows, title: str, warnings: list[str]) -> Rows:
    """The rows that are about known ops and agree with them."""
    if not known or not rows:
        return rows
    unknown = [name for name in rows if name not in known]
    if len(unknown) == len(rows):
        warnings.append(
            f"{title} does not belong with the other files, and is left out: they have no op in common. "
            "Open it alone."
        )
        return {}
    clashes = {
        name: f"{name} has {key} {row[key]} there and {known[name][key]} elsewhere"
        for name, row in rows.items()
        for key in _IDENTITY
        if row.get(key) and known.get(name, {}).get(key) not in (None, row[key])
    }
    if unknown or clashes:
        example = next(iter(clashes.values())) if clashes else f"{unknown[0]} is in no other file"
        warnings.append(
            f"{title} may be from another compile: {example}. Such rows "
            f"({len(unknown) + len(clashes)} of {len(rows)}) are left out."
        )
    return {name: row for name, row in rows.items() if name in known and name not in clashes}


def add(known: Rows, rows: Rows, winning: tuple[str, ...] = ()) -> None:
    """Known cells stay, except in the `winning` columns."""
    for name, row in rows.items():
        cells = known.setdefault(name, {})
        cells.update({key: cell for key, cell in row.items() if key in winning or key not in cells})


def explain_limiters(rows: Rows, netlist: Netlist, device: Device) -> None:
    """op_perf.csv shows that data movement limits an op. With the netlist one can tell which transfer."""
    wires = wiring(netlist)
    for graph in netlist.graphs:
        for op in graph.ops:
            row, wire = rows.get(op.name, {}), wires[op.name]
            if row.get("cycles") and (ideal := ideal_cycles(op, device.arch)):
                row["flops_pct"] = 100 * ideal / row["cycles"]
            if row.get("bound") == "data movement":
                if rates := row.get("bandwidths"):
                    slowest = limiter_at(op, wire.feeds, wire.output, -1, rates[:-1], rates[-1])
                else:
                    slowest = limiter(op, wire.feeds, wire.output, -1, device, microbatch=graph.input_count)
                row["bound"] = slowest.cause


def set_estimates_aside(known: Rows) -> None:
    """A column has one basis, so measurements take the timing columns whole."""
    for row in known.values():
        for key in TIMING:
            value = row.pop(key, None)
            if value is not None and key.endswith("cycles"):
                row[f"estimated_{key}"] = value
