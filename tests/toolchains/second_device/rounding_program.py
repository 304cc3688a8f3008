"""Three ops that each round their input to a step. Below HiFi4 `coarse` loses much, and the others little."""

import json
import math
import os
import random
import statistics
import sys
import time

PHASES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
STEPS = {"first": 0.01, "coarse": 1.0, "last": 0.01}


def relative_error(values, wanted):
    return math.dist(values, wanted) / math.hypot(*wanted)


time.sleep(float(os.environ.get("ROUND_PAUSE_S", 0)))
overrides = json.loads(os.environ.get("TILESCOPE_OP_OVERRIDES", "{}"))
chance = random.Random(int(os.environ.get("ROUND_SEED", 0)))
values = reference = [chance.gauss(0, 1) for _ in range(500)]
ops, tensors = [], {}
for name, step in STEPS.items():
    fidelity = overrides.get(name, {}).get("fidelity", os.environ.get("ROUND_FIDELITY", "HiFi4"))
    before = values
    if fidelity != "HiFi4":
        values = [round(value / step) * step for value in values]
    tensors[name] = values, reference
    ops.append(
        {
            "name": name,
            "type": "multiply",
            "fidelity": fidelity,
            "out_format": "Float16_b",
            "legal_formats": ["Float16_b"],
            "rel_rms": relative_error(values, reference),
            "rel_rms_alone": relative_error(values, before),
        }
    )
    if "--timed" in sys.argv:
        ops[-1] |= {"cores": 1, "limiter_cycles": 100 * PHASES[fidelity]}
pcc = statistics.correlation(values, reference)
cycles = sum(100 * PHASES[op["fidelity"]] for op in ops)
figures = {"pcc": pcc, "rel_rms": ops[-1]["rel_rms"], "inputs_per_s": 1e9 / cycles}
verdict = "passed" if pcc >= float(os.environ["ROUND_FLOOR"]) else "mismatch"
with open(os.environ["ROUND_REPORT"], "w") as stream:  # noqa: PTH123
    json.dump({"rounding": 1, "ops": ops, "figures": figures, "verdict": verdict, "tensors": tensors}, stream)
