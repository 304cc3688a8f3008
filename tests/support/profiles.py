"""Made-up profiler captures in the newest layout."""

DRAM, L1 = "DEV_0_DRAM_INTERLEAVED", "DEV_0_L1_INTERLEAVED"
_TENSOR = [f"{axis}_PAD[LOGICAL]" for axis in "WZYX"] + ["LAYOUT", "DATATYPE", "MEMORY"]


def tensor(rows, cols, dtype="BFLOAT16", memory=DRAM, batch=1):
    return ["1[1]", f"{batch}[{batch}]", f"{rows}[{rows}]", f"{cols}[{cols}]", "TILE", dtype, memory]


def op(code="Unary", ns=1000, *, gap=500, device=0, cores=64, attributes="", tensors=(), **columns):
    row = {
        "OP CODE": code,
        "OP TYPE": "tt_dnn_device",
        "DEVICE ID": device,
        "DEVICE ARCH": "wormhole_b0",
        "ATTRIBUTES": attributes,
        "MATH FIDELITY": "HiFi2",
        "CORE COUNT": cores,
        "DEVICE KERNEL DURATION [ns]": ns,
        "OP TO OP LATENCY [ns]": gap,
    }
    for name, cells in zip(("INPUT_0", "INPUT_1", "OUTPUT_0"), tensors or [[""] * 7] * 3, strict=True):
        row |= {f"{name}_{field}": cell for field, cell in zip(_TENSOR, cells, strict=True)}
    return row | {name.replace("_", " "): value for name, value in columns.items()}


def matmul(m, k, n, ns, *, code="Matmul", weights="BFLOAT16", memory=DRAM, **rest):
    tensors = [tensor(m, k, memory=memory), tensor(k, n, weights, memory), tensor(m, n, memory=memory)]
    return op(code, ns, tensors=tensors, **rest)


def signpost(label):
    return {"OP CODE": label, "OP TYPE": "signpost"}


def write_capture(path, rows):
    rows = [{"HOST START TS": 1000 * at} | row for at, row in enumerate(rows)]
    names = list(dict.fromkeys(name for row in [op(), *rows] for name in row))
    lines = [names, *([str(row.get(name, "")) for name in names] for row in rows)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(line) + "\r\n" for line in lines))
    return path
