// Written for these tests, in the manner of ttmlir-opt's output; no compiler made it.
#dram = #ttnn.buffer_type<dram>
#l1 = #ttnn.buffer_type<l1>
#system_desc = #ttcore.system_desc<[{role = host, target_triple = "x86_64-pc-linux"}], [{arch = <wormhole_b0>, grid = 7x8, l1_size = 1499136, erisc_l1_unreserved_base = 98304, l1_unreserved_base = 103712, dram_grid = 1x12}], [0], [1 : i32], [ 0x0x0x0]>
#in_dram = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<16x8x!ttcore.tile<32x32, bf16>, #dram>, <interleaved>>
#rows = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <16x1>, memref<1x8x!ttcore.tile<32x32, bf16>, #l1>, <height_sharded>, core_ranges = <[#ttnn.core_range<(0, 0), (7, 1)>]>>
#old_rows = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <16x1, (d0, d1) -> (0, d0 floordiv 8, d0 mod 8)>, memref<1x8x!tt.tile<32x32, bfp_bf8>, #l1>, <height_sharded>>
module @attention attributes {ttcore.system_desc = #system_desc} {
  func.func @forward(%arg0: tensor<512x256xbf16, #rows> {ttcore.argument_type = #ttcore.argument_type<input>},
                     %arg1: tensor<256x256xbf16, #in_dram>) -> tensor<512x256xbf16, #in_dram> {
    %0 = "ttnn.get_device"() <{mesh_shape = #ttnn<mesh_shape 1x1>}> : () -> !ttnn.device
    %1 = ttcore.load_cached(@weights, [%arg1]) : (tensor<256x256xbf16, #in_dram>) -> tensor<256x256xbf16, #in_dram>
    %2 = "ttnn.matmul"(%arg0, %1) <{transpose_a = false}>
        : (tensor<512x256xbf16, #rows>, tensor<256x256xbf16, #in_dram>)
        -> tensor<512x256x!ttcore.tile<32x32, bfp_bf8>, #old_rows> loc(#loc1)
    // "ttnn.deallocate"(%arg0) <{force = false}> : (tensor<512x256xbf16, #rows>) -> ()
    %3:2 = "ttnn.split"(%2) : (tensor<512x256x!ttcore.tile<32x32, bfp_bf8>, #old_rows>) -> (tensor<512x256xbf16, #rows>, tensor<512x256xf32, #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <7x8>, memref<1x3x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<l1>>, <interleaved>>>)
    "ttnn.deallocate"(%2) <{force = false}> : (tensor<512x256x!ttcore.tile<32x32, bfp_bf8>, #old_rows>) -> ()
    "ttnn.deallocate"(%3#0) <{force = false}> : (tensor<512x256xbf16, #rows>) -> ()
    %4 = "ttnn.relu"(%arg0) : (tensor<512x256xbf16, #rows>) -> tensor<512x256xbf16, #in_dram>
    return %4 : tensor<512x256xbf16, #in_dram>
  }
}
#loc = loc("model.py":3:1)
#loc1 = loc("query_projection"(#loc))
