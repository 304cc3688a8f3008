from tilescope.constraints import Exploration, Ttnn, nearest_legal, snippet

matmul = {
    "op": "matmul",
    "inputs": [{"shape": [2048, 2048]}, {"shape": [2048, 2048]}],
    "program_config": {
        "type": "MatmulMultiCoreReuseMultiCastProgramConfig",
        "compute_with_storage_grid_size": [8, 8],
        "in0_block_w": 32,
        "per_core_M": 8,
        "per_core_N": 8,
        "out_subblock_h": 1,
        "out_subblock_w": 4,
        "transpose_mcast": False,
    },
}
ttnn = Ttnn()
refused = ttnn.ask(matmul)
print(refused.reason)

nearest = nearest_legal(ttnn, matmul)
print(*nearest.changes, f"{nearest.answer.l1_bytes:,} bytes a core", sep="\n")

found = Exploration(ttnn, matmul).run()
legal = found.legal()
legal.head(8)

for count, example in found.illegal()[["count", "example"]].to_numpy():
    print(f"{count} like this: {example}")

leanest = found.candidates[legal.index[0]]
print(snippet(leanest))
ttnn.close()
