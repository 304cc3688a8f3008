"""Small journals of TT-NN programs, written without ttnn."""

import json

import tilescope as ts

TENSOR = {"shape": [64, 512], "dtype": "bfloat16", "layout": "TILE", "memory": {"buffer": "DRAM"}}
DEVICE = {"arch": "wormhole_b0", "grid": [8, 8], "l1_bytes": 1500, "l1_base": 100, "l1_bank_bytes": 1400}


class Journal:
    def __init__(self):
        self.records = [{"kind": "start", "format": "tilescope-ttnn", "version": 1, "ttnn": "0.81.1"}]
        self.count = 0
        self.add("device", **DEVICE, dram_banks=12)

    def add(self, kind, **fields):
        self.records.append({"kind": kind, **fields})

    def enter(self, op, line, file="/repo/model.py", **form):
        index, self.count = self.count, self.count + 1
        place = {"op": f"ttnn.{op}", "file": file, "line": line}
        self.add("enter", index=index, **place)
        self.add("form", **{"form": index, "outputs": [TENSOR], **place, **form})
        return index

    def call(self, op, line, *reads, error=0.0, alone=0.0, non_finite=0, form=None, **fields):
        """Returns its index, which is also the id of the value that it writes."""
        index = self.enter(op, line, **{"inputs": [TENSOR] * len(reads), **(form or {})})
        scores = {"pcc": 1 - error**2 / 2, "rel_rms": error, "gain": 1, "non_finite": non_finite}
        done = {"label": "modelled", "error": scores, "alone": {"rel_rms": alone}, **fields}
        self.add("op", index=index, form=index, reads=reads, writes=[index], **done)
        return index

    def buffer(self, number, op, address, size, **fields):
        facts = {"type": "L1", "shape": [64, 512], "dtype": "bfloat16", **fields}
        self.add("buffer", buffer=number, op=op, address=address, bank_bytes=size, **facts)

    def write(self, folder, name="ttnn-1.jsonl", **summary):
        (folder / name).write_text(
            "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in self.records)
        )
        if summary:
            (folder / "program.json").write_text(json.dumps({"tilescope_program": 1, **summary}))
        return folder / name

    def report(self, folder, **summary):
        self.write(folder, **summary)
        return ts.open(folder)
