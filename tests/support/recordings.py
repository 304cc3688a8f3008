"""Compiles that PyBuda itself recorded, each beside the golden device's compile of the same model."""

import gzip
import itertools
import json
import re
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tilescope.errors import TilescopeError
from tilescope.golden.agreement import Agreement
from tilescope.golden.balancer import choose_target, place
from tilescope.golden.frontend import Models
from tilescope.knobs import KnobValues, Settings, pybuda
from tilescope.netlist import epoch_cycles, parse_netlist

SMALL_RECORDINGS = Path(__file__).parents[1] / "golden" / "data" / "recorded"
_PRODUCTS = ("MatMul", "Gemm", "Conv", "Einsum")


@dataclass
class Comparison:
    """Our figures are 0 where our compile fails."""

    name: str
    recorded: dict
    error: str = ""
    notes: tuple = ()
    cycles: int = 0
    epochs: int = 0
    matmuls: int = 0
    matmuls_on_same_grid: int = 0
    ops_placed_alike: int = 0

    @property
    def ratio(self):
        return self.cycles / self.recorded["cycles"]


def recorded_netlist(folder, name):
    return parse_netlist(gzip.decompress((folder / name / "netlist.yaml.gz").read_bytes()).decode())


def compiles(folder, pattern=""):
    """For each inference case: its name, its record, its ONNX model, and our placement or our error."""
    cases = json.loads((folder / "index.json").read_text())
    wanted = [name for name, case in cases.items() if not case["training"] and re.search(pattern, name)]
    models = Models()
    with tempfile.TemporaryDirectory() as unpacked:
        for name in sorted(wanted, key=lambda name: cases[name]["model"]):
            case = cases[name]
            path = Path(unpacked, f"{case['model']}.onnx")
            if not path.exists():
                path.write_bytes(gzip.decompress((folder / "models" / f"{path.name}.gz").read_bytes()))
            chips = {"PYBUDA_OVERRIDE_NUM_CHIPS": case["chips"]} if case["chips"] > 1 else {}
            knobs = KnobValues(Settings(case["knobs"] | chips), pybuda.catalogue())
            frontend, _ = models.open(str(path), {}, None, knobs)
            try:
                outcome = place(frontend.formatted(knobs, choose_target(knobs).arch), knobs)
            except TilescopeError as error:
                outcome = error
            yield name, case, frontend.model, outcome


def comparisons(folder, pattern=""):
    for name, case, model, ours in compiles(folder, pattern):
        result = Comparison(name, case)
        if isinstance(ours, TilescopeError):
            result.error = str(ours)
        else:
            result.cycles = sum(epoch_cycles(ours.netlist, ours.estimates).values())
            result.epochs, result.notes = len(ours.netlist.epochs()), tuple(ours.notes)
        if "error" not in case:
            theirs = recorded_netlist(folder, name)
            recorded_grids = _recorded_grids(theirs, model)
            result.matmuls = sum(map(len, recorded_grids.values()))
            if not result.error:
                grids = _our_grids(ours)
                pairs = (zip(each, grids[node], strict=False) for node, each in recorded_grids.items())
                result.matmuls_on_same_grid = sum(a == b for a, b in itertools.chain.from_iterable(pairs))
                result.ops_placed_alike = len(places(theirs) & places(ours.netlist))
        yield result


def places(netlist):
    """Ops without their names, which differ."""
    return {
        (graph.epoch, graph.devices, op.loc, op.type, op.grid, op.block, op.u_kt)
        for graph in netlist.graphs
        for op in graph.ops
    }


def _is_dense(op):
    """PyBuda names the matmuls that only sum or broadcast `.lc`."""
    return op.type == "matmul" and not op.is_sparse and not re.search(r"\.lc\d+$", op.name)


def _recorded_grids(netlist, model):
    """By ONNX node. The recorded ops are named after those."""
    nodes = {re.sub("[/.]", "_", node.name): node.name for node in model.nodes if node.type in _PRODUCTS}
    grids = defaultdict(list)
    for op in filter(_is_dense, netlist.ops()):
        if node := nodes.get(op.name.partition(".")[0]):
            grids[node].append(op.grid)
    return grids


def _our_grids(placed):
    grids = defaultdict(list)
    for op in filter(_is_dense, placed.netlist.ops()):
        grids[placed.graph.nodes[op.name].origin[0]].append(op.grid)
    return grids


def knob_pairs(results):
    """The pairs of cases of one model that PyBuda's cycles set over 10% apart, the faster first."""
    ordered = sorted(results, key=lambda each: each.recorded["cycles"])
    return [
        (fast, slow)
        for fast, slow in itertools.combinations(ordered, 2)
        if fast.recorded["model"] == slow.recorded["model"]
        and slow.recorded["cycles"] > 1.1 * fast.recorded["cycles"]
    ]


def agreement(results):
    """Over the cases that PyBuda completed."""
    results = [each for each in results if "error" not in each.recorded]
    errors, pairs = [abs(each.ratio - 1) for each in results], knob_pairs(results)
    return Agreement(
        cases=len(results),
        models=len({each.recorded["model"] for each in results}),
        within_15_pct=sum(error <= 0.15 for error in errors),
        within_2_pct=sum(error <= 0.02 for error in errors),
        worst_pct=round(100 * max(errors, default=0), 1),
        same_epochs=sum(each.epochs == each.recorded["epochs"] for each in results),
        dense_matmuls=sum(each.matmuls for each in results),
        dense_matmuls_on_same_grid=sum(each.matmuls_on_same_grid for each in results),
        ops=sum(each.recorded["ops"] for each in results),
        ops_placed_alike=sum(each.ops_placed_alike for each in results),
        knob_pairs=len(pairs),
        knob_pairs_moved_alike=sum(0 < fast.cycles < slow.cycles for fast, slow in pairs),
    )


def shares(found):
    """Each figure's title, count and total, and the share that is required."""
    return [
        ("Cycles per input within 15%", found.within_15_pct, found.cases, 0.8),
        ("Cycles per input within 2%", found.within_2_pct, found.cases, 0),
        ("The same number of epochs", found.same_epochs, found.cases, 0.8),
        ("Dense matmuls on the same grid", found.dense_matmuls_on_same_grid, found.dense_matmuls, 0.85),
        ("Ops on the same cores, with the same blocks", found.ops_placed_alike, found.ops, 0),
        ("Knobs that move cycles the same way", found.knob_pairs_moved_alike, found.knob_pairs, 1),
    ]


def table(found):
    """As docs/figures.md has it."""
    rows = [f"| {title} | {amount:,} of {total:,} |\n" for title, amount, total, _ in shares(found)]
    return "| Measure | Agree |\n|---|---|\n" + "".join(rows)
