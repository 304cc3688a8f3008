"""BERT-base in TT-NN and in torch, on the same random weights. Prints the CPU time of each forward pass."""

import json
import time

import torch
import torch.nn.functional as F
import ttnn

LAYERS, TOKENS, WIDTH, HEADS, HIDDEN, VOCABULARY = 12, 128, 768, 12, 3072, 30522
LINEARS = {"qkv": (WIDTH, 3 * WIDTH), "out": (WIDTH, WIDTH), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
SCALE = (WIDTH // HEADS) ** -0.5


def random_layer():
    layer = {
        name: (0.02 * torch.randn(size), 0.02 * torch.randn(1, size[1])) for name, size in LINEARS.items()
    }
    return {**layer, "attention_norm": random_norm(), "output_norm": random_norm()}


def random_norm():
    return 1 + 0.1 * torch.randn(1, WIDTH), 0.1 * torch.randn(1, WIDTH)


def torch_forward(tokens, mask, table, positions, first_norm, layers):
    def linear(x, weights):
        return torch.addmm(weights[1], x[0], weights[0])[None]

    def norm(x, weights):
        return F.layer_norm(x, (WIDTH,), weights[0][0], weights[1][0], 1e-12)

    x = norm(F.embedding(tokens, table) + positions, first_norm)
    for layer in layers:
        q, k, v = linear(x, layer["qkv"]).reshape(1, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = ((q @ k.mT * SCALE + mask).softmax(-1) @ v).transpose(1, 2).reshape(x.shape)
        x = norm(x + linear(attended, layer["out"]), layer["attention_norm"])
        x = norm(x + linear(F.gelu(linear(x, layer["up"])), layer["down"]), layer["output_norm"])
    return x


def ttnn_forward(tokens, mask, table, positions, first_norm, layers):
    def linear(x, weights, **options):
        return ttnn.linear(x, weights[0], bias=weights[1], **options)

    def norm(x, residual, weights):
        return ttnn.layer_norm(
            x, residual_input_tensor=residual, weight=weights[0], bias=weights[1], epsilon=1e-12
        )

    x = norm(ttnn.embedding(tokens, table, layout=ttnn.TILE_LAYOUT), positions, first_norm)
    for layer in layers:
        q, k, v = ttnn.transformer.split_query_key_value_and_split_heads(
            linear(x, layer["qkv"]), num_heads=HEADS
        )
        weights = ttnn.softmax((q @ k) * SCALE + mask, dim=-1)
        attended = ttnn.transformer.concatenate_heads(weights @ v)
        x = norm(linear(attended, layer["out"]), x, layer["attention_norm"])
        x = norm(linear(linear(x, layer["up"], activation="gelu"), layer["down"]), x, layer["output_norm"])
    return ttnn.to_torch(x)


def to_device(value, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT):
    if isinstance(value, dict):
        return {name: to_device(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_device(each) for each in value]
    return ttnn.from_torch(value, dtype=dtype, layout=layout, device=device)


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


torch.manual_seed(0)
torch.set_num_threads(1)
device = ttnn.open_device(device_id=0)
tokens, mask = torch.randint(VOCABULARY, (1, TOKENS)), torch.zeros(1, 1, 1, TOKENS)
mask[..., -16:] = -10_000
table = 0.02 * torch.randn(VOCABULARY, WIDTH)
rest = 0.02 * torch.randn(1, TOKENS, WIDTH), random_norm(), [random_layer() for _ in range(LAYERS)]


def load():
    rows = ttnn.ROW_MAJOR_LAYOUT
    return (
        to_device(tokens, ttnn.uint32, rows),
        to_device(mask),
        to_device(table, layout=rows),
        *to_device(rest),
    )


load_s, on_device = timed(load)
torch_s, ttnn_s = [], []
for _ in range(3):
    seconds, expected = timed(torch_forward, tokens, mask, table, *rest)
    torch_s.append(seconds)
    seconds, result = timed(ttnn_forward, *on_device)
    ttnn_s.append(seconds)
error = float((result.float() - expected).norm() / expected.norm())
ttnn.close_device(device)
print(json.dumps({"load_s": load_s, "torch_s": torch_s, "ttnn_s": ttnn_s, "error": error}))
