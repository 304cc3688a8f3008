"""tt-mlir's compiler."""
