"""Our compile against compiles recorded from PyBuda itself. It exits with 1 below a required level."""

import argparse
import os
import re
import sys
from pathlib import Path

import msgspec

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.recordings import agreement, comparisons, shares, table  # noqa: E402

from tilescope.golden.agreement import PATH  # noqa: E402

FIGURES = ROOT / "docs" / "figures.md"
RECORDED = Path(os.environ.get("TILESCOPE_CORPUS", ROOT.parent / "shared")) / "pybuda" / "recorded"


def row(result):
    recorded = result.recorded
    if "error" in recorded:
        ours = result.error or " ".join(
            [f"{result.cycles:,} cycles, epochs: {result.epochs}.", *result.notes]
        )
        return f"{result.name:26} PyBuda fails: {recorded['error']}. Ours: {ours}"
    if result.error:
        return f"{result.name:26} Ours fails: {result.error}"
    return (
        f"{result.name:26}{result.cycles:10,}{recorded['cycles']:10,}{result.ratio:7.3f}"
        f"{result.epochs:5} /{recorded['epochs']:2}{result.matmuls_on_same_grid:6} /{result.matmuls:3}"
        f"{result.ops_placed_alike:7} /{recorded['ops']:4}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=RECORDED, help="holds index.json and models/")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", metavar="REGEX", help="only the cases whose names match")
    choice.add_argument(
        "--write", action="store_true", help=f"store the totals in {PATH.name} and {FIGURES.name}"
    )
    options = parser.parse_args()
    if not (options.folder / "index.json").is_file():
        parser.error(
            f"{options.folder} has no index.json. Give a folder of recordings, or set TILESCOPE_CORPUS."
        )

    print(
        f"{'Case':26}{'Cycles':>10}{'PyBuda':>10}{'Ratio':>7}{'Epochs':>9}{'Same grid':>11}{'Same place':>13}"
    )
    results = []
    for result in comparisons(options.folder, options.only):
        results.append(result)
        print(row(result), flush=True)
    found = agreement(results)
    print()
    for title, amount, total, required in shares(found):
        floor = f"  (required: {required:.0%})" if required else ""
        print(f"{title:46}{amount:5,} of {total:5,}{amount / total if total else 1:7.1%}{floor}")
    if options.write:
        PATH.write_bytes(msgspec.json.format(msgspec.json.encode(found)) + b"\n")
        text = FIGURES.read_text(encoding="utf-8")
        FIGURES.write_text(re.sub(r"\| Measure \| Agree .*\n(\|.*\n)+", table(found), text), encoding="utf-8")
    return int(any(amount < required * total for _, amount, total, required in shares(found)))


if __name__ == "__main__":
    sys.exit(main())
