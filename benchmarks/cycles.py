"""The cycle model against PyBuda's formula and against silicon, and the simulator against silicon targets."""

import csv
import gzip
import os
import statistics
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.sweeps import dense_sweeps, sparse_sweeps  # noqa: E402

from tilescope.io.structured import load_yaml  # noqa: E402
from tilescope.netlist import estimate, kernel_cycles, parse_netlist, read_netlist, simulate  # noqa: E402
from tilescope.netlist.sparse_cycles import cycles_for  # noqa: E402

CORPUS = Path(os.environ.get("TILESCOPE_CORPUS", ROOT.parent / "shared"))


def kernels():
    groups = {}
    for row, op in dense_sweeps(CORPUS):
        cycles = kernel_cycles(op, row["arch"], model_l1_acc=True)
        kind = "integer" if row["model_df"].startswith("Int") else "float"
        errors = [abs(cycles / float(row[key]) - 1) for key in ("formula_cycles", "measured_cycles")]
        groups.setdefault(f"{row['arch']} {kind}", []).append(errors)
    print(f"{'kernels':22}{'rows':>6}{'worst vs formula':>18}{'median vs silicon':>19}{'within 20%':>12}")
    for name, rows in groups.items():
        formula, silicon = zip(*rows, strict=True)
        close = sum(error <= 0.2 for error in silicon) / len(rows)
        print(f"{name:22}{len(rows):6}{max(formula):18.3%}{statistics.median(silicon):19.1%}{close:12.0%}")
    print("Target: 0.5% of the formula. Tenstorrent fitted the weights to these same measurements.\n")


def sparse_kernels():
    print(f"{'sparse matmuls':34}{'ops':>6}{'median error':>14}{'within 20%':>12}{'lowest':>8}{'highest':>9}")

    def show(name, ratios):
        errors = [abs(ratio - 1) for ratio in ratios]
        median, close = statistics.median(errors), sum(error <= 0.2 for error in errors) / len(errors)
        print(f"{name:34}{len(errors):6}{median:14.1%}{close:12.0%}{min(ratios):8.2f}{max(ratios):9.2f}")

    for name, first in (("second formula vs silicon", False), ("first formula vs silicon", True)):
        ratios = [
            cycles_for(op, counts, row["arch"], first_formula=first) / float(row["measured_cycles"])
            for row, op, counts in sparse_sweeps(CORPUS)
        ]
        show(name, ratios)
    ratios = []
    for path in sorted((CORPUS / "pybuda/recorded").glob("*/netlist.yaml.gz")):
        netlist = parse_netlist(gzip.decompress(path.read_bytes()).decode())
        rows = csv.DictReader((path.parent / "op_perf.csv").read_text().splitlines(), skipinitialspace=True)
        stated, ours = {row["name"]: int(row["cycles"]) for row in rows}, estimate(netlist)
        ratios += [ours[op.name].cycles / stated[op.name] for op in netlist.ops() if op.is_sparse]
    show("from a netlist vs op_perf.csv", ratios)
    print(f"Of the last, {ratios.count(1)} are exact.\n")


def graphs():
    print(f"{'cycles per input':24}{'silicon':>9}{'simulated':>11}{'error':>8}{'when full':>11}{'error':>8}")
    for path in sorted((CORPUS / "pybuda/data/netlists").glob("bert_encoder_perf_*.yaml")):
        target = load_yaml(path.read_text())["performance-check"]["config-0"]["cycles-per-tensor"]["expected"]
        result = simulate(read_netlist(path))
        figures = result.cycles_per_input, result.steady_cycles_per_input
        print(f"{path.stem:24}{target:9,}" + "".join(f"{n:11,}{n / target - 1:+8.1%}" for n in figures))
    print("Target: 15%. Nothing was fitted to these.")


if __name__ == "__main__":
    if not (CORPUS / "pybuda").is_dir():
        sys.exit("The corpus of real files was not found. Point TILESCOPE_CORPUS at it.")
    kernels()
    sparse_kernels()
    graphs()
