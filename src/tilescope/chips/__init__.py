"""Facts about the chips: data formats, floor plans and the figures PyBuda compiles for."""
