"""Running a graph: in device arithmetic for its accuracy, and in float32 to check the compile itself."""
