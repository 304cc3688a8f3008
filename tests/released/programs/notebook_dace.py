import tempfile
from pathlib import Path

import tilescope as ts

program = Path(tempfile.mkdtemp(), "kahan.py")
program.write_text("""
import dace
import numpy as np

N = dace.symbol("N")

@dace.program
def kahan(x: dace.float32[N], out: dace.float32[1]):
    total = np.float32(0)
    lost = np.float32(0)
    for i in range(N):
        step = x[i] - lost
        t = total + step
        lost = (t - total) - step
        total = t
    out[0] = total

x, out = np.full(3_000_000, 0.1, np.float32), np.zeros(1, np.float32)
for _ in range(5):
    kahan(x, out)
error = abs(float(out[0]) / x.sum(dtype=np.float64) - 1)
print(f"tilescope figure: error = {error} (lower is better)")
""")

bench = ts.Workbench(command=["python", program], knobs={"OMP_NUM_THREADS": 1})
if "DACE_compiler_precompiled_header" in bench.catalogues[0]:
    bench.set(DACE_compiler_precompiled_header=False)  # Not worth making for so few builds.

tuned = {
    "DACE_compiler_cpu_args": "-march=native -ffast-math",
    "DACE_compiler_default_data_types": "C",
    "DACE_compiler_inline_sdfgs": True,
    "DACE_optimizer_autospecialize": True,
}
careful = {"DACE_compiler_cpu_args": "-march=native"}

found = ts.bisect(bench, good=careful, bad=tuned, fails_if="error>1e-5")
found

good = found.steps[0].run
difference = ts.compare(good, found.failing)
print(difference)
print("Generated code that differs:", list(difference.texts) or "none")

mended = bench.run({**tuned, **careful})
print(f"error {found.failing.figures['error']:.1e} → {mended.figures['error']:.1e}")

bench.adopt(mended)
ts.show(bench)
