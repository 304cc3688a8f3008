"""One attention layer decodes with a KV cache. Prints the resident megabytes at each hundredth step."""

import json
import os
from pathlib import Path

import torch
import ttnn

STEPS, WIDTH, WEIGHT_SIZE = 1000, 64, 4096

device = ttnn.open_device(device_id=0)


def put(values):
    return ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


keys, values = (put(torch.zeros(1, 1, 1024, WIDTH)) for _ in range(2))
to_query, to_key, to_value = (put(torch.randn(WIDTH, WIDTH) / 8) for _ in range(3))
attend = ttnn.transformer.scaled_dot_product_attention_decode
token, sizes = torch.randn(1, 1, 1, WIDTH), []
for step in range(STEPS):
    x = ttnn.rms_norm(put(token))
    ttnn.update_cache(keys, x @ to_key, step)
    ttnn.update_cache(values, x @ to_value, step)
    # Given as a list, each position would make another program in ttnn's own cache.
    position = ttnn.from_torch(torch.tensor([step]), ttnn.int32, device=device)
    attended = attend(x @ to_query, keys, values, cur_pos_tensor=position)
    token = ttnn.to_torch(x + attended)
    if step % 100 == 99:
        sizes.append(resident_mb())

large = put(torch.randn(WEIGHT_SIZE, WEIGHT_SIZE))
ttnn.relu(x)
holding = resident_mb()
ttnn.deallocate(large)
ttnn.relu(x)
released = holding - resident_mb()
ttnn.close_device(device)
print(json.dumps({"resident_mb": sizes, "released_mb": released, "held_mb": 8 * WEIGHT_SIZE**2 / 1e6}))
