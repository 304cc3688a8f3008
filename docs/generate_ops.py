"""The list of ops at the end of ttnn-ops.md. What stands above its heading is written by hand."""

from pathlib import Path

from tilescope.shadow.call import BIT_EXACT, GOLDEN, MODELLED
from tilescope.shadow.ops.catalogue import op_labels

HEADING = "## The ops\n"
FAMILIES = {
    "matmul": "Matmuls",
    "binary": "Binary and ternary",
    "unary": "Unary",
    "softmax": "Softmax",
    "norms": "Norms",
    "attention": "Attention",
    "heads": "Heads",
    "rotary": "Rotary embeddings",
    "caches": "KV caches",
    "convolution": "Convolutions",
    "pools": "Pools and upsampling",
    "reductions": "Reductions",
    "indices": "Indices",
    "movement": "Data movement",
    "creation": "Creation",
    "golden": "Through ttnn's golden functions",
}


def page():
    written = Path(__file__).with_name("ttnn-ops.md").read_text().partition(HEADING)[0]
    ops = op_labels()
    assert {family for family, _ in ops.values()} == set(FAMILIES)
    lines = [
        written + HEADING,
        f"Generated from the code by `make docs`. These {len(ops)} ops have a model, and each is listed with",
        "the best label that a call of it can get. Uploads, downloads and collectives are not listed.\n",
        "| Family | Label | Ops, without `ttnn.` |",
        "|---|---|---|",
    ]
    for family, title in FAMILIES.items():
        for label in (BIT_EXACT, MODELLED, GOLDEN):
            names = [f"`{op.removeprefix('ttnn.')}`" for op, place in ops.items() if place == (family, label)]
            if names:
                lines.append(f"| {title} | {label} | {', '.join(names)} |")
    return "\n".join(lines) + "\n"
