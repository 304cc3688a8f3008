"""The names of the bundled models, for menus and help. `golden.importer.examples` builds them."""

EXAMPLES = {
    "encoder": "Untrained transformer encoder: 3 layers, 384 wide, 128 tokens with a padding mask",
    "mlp": "Untrained three-layer perceptron on a batch of 128",
    "cnn": "Untrained residual convolutional network on a 32 x 32 image",
    "fork-join": "Untrained linear attention with a residual, which hangs without fork-join buffering",
}
