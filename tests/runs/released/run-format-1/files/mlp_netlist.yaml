# Written by Tilescope's golden device, an independent model of PyBuda's compile.

devices:
  arch: wormhole_b0

queues:

  # input
  x: {input: HOST, type: queue, entries: 128, grid_size: [1, 1], t: 1, mblock: [4, 8], ublock: [1, 1], ublock_order: r, df: Float16_b, target_device: 0, loc: host, host: [[0, 0x0]]}

  # output
  mlp.output_matmul_6: {input: matmul_6, type: queue, entries: 128, grid_size: [1, 1], t: 1, mblock: [1, 1], ublock: [4, 2], ublock_order: r, df: Float16_b, target_device: 0, loc: host, host: [[0, 0x820020]]}

  # parameter
  first.weight: {input: HOST, type: ram, entries: 1, grid_size: [1, 1], t: 1, mblock: [8, 16], ublock: [1, 1], ublock_order: r, df: Bfp8_b, target_device: 0, loc: dram, dram: [[0, 0x0]]}
  first.bias: {input: HOST, type: ram, entries: 1, grid_size: [1, 1], t: 1, mblock: [1, 16], ublock: [1, 1], ublock_order: r, df: Bfp8_b, target_device: 0, loc: dram, dram: [[1, 0x0]]}
  second.weight: {input: HOST, type: ram, entries: 1, grid_size: [1, 1], t: 1, mblock: [16, 8], ublock: [1, 1], ublock_order: r, df: Bfp8_b, target_device: 0, loc: dram, dram: [[2, 0x0]]}
  second.bias: {input: HOST, type: ram, entries: 1, grid_size: [1, 1], t: 1, mblock: [1, 8], ublock: [1, 1], ublock_order: r, df: Bfp8_b, target_device: 0, loc: dram, dram: [[3, 0x0]]}
  third.weight: {input: HOST, type: ram, entries: 1, grid_size: [1, 1], t: 1, mblock: [8, 2], ublock: [1, 1], ublock_order: r, df: Bfp8_b, target_device: 0, loc: dram, dram: [[4, 0x0]]}
  third.bias: {input: HOST, type: ram, entries: 1, grid_size: [1, 1], t: 1, mblock: [1, 2], ublock: [1, 1], ublock_order: r, df: Bfp8_b, target_device: 0, loc: dram, dram: [[5, 0x0]]}

graphs:
  fwd_0_0_temporal_epoch_0:
    target_device: 0
    input_count: 64
    matmul_0: {type: matmul, grid_loc: [0, 0], grid_size: [1, 1], inputs: [x, first.weight, first.bias],
         t: 1, mblock: [4, 2], ublock: [1, 8], tile_dim: [32, 32], buf_size_mb: 2, ublock_order: r, in_df: [Float16_b, Bfp8_b, Bfp8_b], out_df: Float16_b, intermed_df: Float16_b, acc_df: Float16_b, math_fidelity: HiFi2,
         input_2_tms: [tile_broadcast: r, broadcast: {r: 4}],
         attributes: {bias: true, kernel_broadcast: {input_2: 16}, m_k: 1, min_buffer_input: 0, u_kt: 8}}
    gelu_2: {type: gelu, grid_loc: [0, 1], grid_size: [1, 1], inputs: [matmul_0],
         t: 1, mblock: [4, 2], ublock: [1, 8], tile_dim: [32, 32], buf_size_mb: 2, ublock_order: r, in_df: [Float16_b], out_df: Float16_b, intermed_df: Float16_b, acc_df: Float16_b, math_fidelity: HiFi3}
    matmul_3: {type: matmul, grid_loc: [0, 2], grid_size: [1, 1], inputs: [gelu_2, second.weight, second.bias],
         t: 1, mblock: [4, 1], ublock: [1, 8], tile_dim: [32, 32], buf_size_mb: 2, ublock_order: r, in_df: [Float16_b, Bfp8_b, Bfp8_b], out_df: Float16_b, intermed_df: Float16_b, acc_df: Float16_b, math_fidelity: HiFi2,
         input_2_tms: [tile_broadcast: r, broadcast: {r: 4}],
         attributes: {bias: true, kernel_broadcast: {input_2: 8}, m_k: 1, min_buffer_input: 0, u_kt: 16}}
    sigmoid_5: {type: sigmoid, grid_loc: [0, 3], grid_size: [1, 1], inputs: [matmul_3],
         t: 1, mblock: [4, 1], ublock: [1, 8], tile_dim: [32, 32], buf_size_mb: 2, ublock_order: r, in_df: [Float16_b], out_df: Float16_b, intermed_df: Float16_b, acc_df: Float16_b, math_fidelity: HiFi3}
    matmul_6: {type: matmul, grid_loc: [0, 4], grid_size: [1, 1], inputs: [sigmoid_5, third.weight, third.bias], untilize_output: true,
         t: 1, mblock: [1, 1], ublock: [4, 2], tile_dim: [32, 32], buf_size_mb: 2, ublock_order: r, in_df: [Float16_b, Bfp8_b, Bfp8_b], out_df: Float16_b, intermed_df: Float16_b, acc_df: Float16_b, math_fidelity: HiFi2,
         input_2_tms: [tile_broadcast: r, broadcast: {r: 4}],
         attributes: {bias: true, kernel_broadcast: {input_2: 8}, m_k: 1, min_buffer_input: 0, u_kt: 8}}

programs:
  - run_fwd_0:
    - param: [$p_loop_count]
    - var: {$c_zero: 0}
    - loop: $p_loop_count
    -   execute: {graph_name: fwd_0_0_temporal_epoch_0, queue_settings: {
               x: {prologue: false, epilogue: false, zero: False, rd_ptr_autoinc: 1, global_rdptr_autoinc: 1},
               first.weight: {prologue: true, epilogue: false, zero: False, rd_ptr_global: $c_zero, wr_ptr_global: $c_zero},
               first.bias: {prologue: true, epilogue: false, zero: False, rd_ptr_global: $c_zero, wr_ptr_global: $c_zero},
               second.weight: {prologue: true, epilogue: false, zero: False, rd_ptr_global: $c_zero, wr_ptr_global: $c_zero},
               second.bias: {prologue: true, epilogue: false, zero: False, rd_ptr_global: $c_zero, wr_ptr_global: $c_zero},
               third.weight: {prologue: true, epilogue: false, zero: False, rd_ptr_global: $c_zero, wr_ptr_global: $c_zero},
               third.bias: {prologue: true, epilogue: false, zero: False, rd_ptr_global: $c_zero, wr_ptr_global: $c_zero}} }
    - endloop
