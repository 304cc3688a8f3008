"""The golden device: an independent model of PyBuda's compile. ONNX in, run folder out."""
