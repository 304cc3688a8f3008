"""Finding a model, choosing its inputs, and reading it as a list of ONNX nodes with known shapes."""
