import ast
import dis
import json
import os
import time

start = time.perf_counter()
tree = ast.parse("assert x > 0\ny = 1 / x")
parsed = time.perf_counter()
code = compile(tree, "example", "exec", optimize=int(os.environ.get("PASSES_LEVEL", "0")))
times = {"parse": 1e6 * (parsed - start), "compile": 1e6 * (time.perf_counter() - parsed)}
written = {"pass_times": times, "code_bytes": len(code.co_code), "listing": dis.Bytecode(code).dis()}
with open(os.environ["PASSES_REPORT"], "w") as stream:
    json.dump(written, stream)
