"""A small model whose nodes are named as torch's exporter names those of a decoder, and large graphs."""

from support.golden_runs import saved
from tilescope.golden.importer.examples import Sketch
from tilescope.model.graph import GraphOp

WIDTH = 64


def layered_model(folder, layers=3):
    """Each layer is x + mlp.down(relu(mlp.up(attn.v(x)))), and a head follows. Nothing has a bias."""
    net = Sketch()

    def linear(module, x):
        return net.op("MatMul", f"{module}/MatMul", x, net.weight(f"{module}.weight", (WIDTH, WIDTH), 0.125))

    x = net.input("x", (32, WIDTH))
    for at in (f"model.layers.{number}" for number in range(layers)):
        hidden = net.op("Relu", f"{at}.mlp/Relu", linear(f"{at}.mlp.up", linear(f"{at}.attn.v", x)))
        x = net.op("Add", f"{at}/Add", x, linear(f"{at}.mlp.down", hidden))
    return saved(net.model(linear("head", x)), folder)


def random_graph(rng, size):
    """Modules and epochs come and go in any order, and some ops have neither."""
    ops = []
    for number in range(size):
        steps = [rng.choice(["a", "b", "0", "1"]) for _ in range(rng.randrange(4))]
        inputs = {f"op{rng.randrange(number)}" for _ in range(rng.randrange(3)) if number}
        epoch = rng.choice([None, 0, 1, 2])
        ops.append(GraphOp(f"op{number}", "add", tuple(sorted(inputs)), module=".".join(steps), epoch=epoch))
    return ops
