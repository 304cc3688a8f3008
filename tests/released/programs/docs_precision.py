import numpy as np
from tilescope import numerics

random = np.random.default_rng(0)
x = numerics.quantize(random.standard_normal((64, 1024)), "Float16_b")
w = numerics.quantize(random.standard_normal((1024, 64)), "Bfp8_b")

one_chain = numerics.matmul(x, w, fidelity="HiFi2")
in_l1 = numerics.matmul(x, w, fidelity="HiFi2", block_tiles=4, l1_accumulate=True)
for dest in (one_chain, in_l1):
    print(numerics.compare(numerics.pack(dest, "Bfp8_b"), x @ w))
