"""What kind of work each TT-NN op does, in the groups that tt-perf-report uses."""

from __future__ import annotations

_NAMES = {
    "Compute": """Accumulation AllGatherMatmul ArgMax Binary BinaryNg Conv2d Embeddings FastReduceNC
        GridSample GridSampleOperation GroupNorm IntImg LayerNorm MaskedBincount Matmul MinimalMatmulOp
        MoeGroupedTopk OffsetCumsum OptimizedConvNew Pool2D PostCombineReduce Reduce RMSAllGather
        RotaryEmbedding RotaryEmbeddingLlama ScaledDotProductAttention ScaledDotProductAttentionDecode
        SdpaDecode SDPAOperation Softmax SparseMatmul Unary UnifiedRoutedExpertFfn UpSample
        UpsampleOperation""",
    "DM": """CloneOperation Copy Halo InterleavedToSharded InterleavedToShardedPartial Move
        PagedUpdateCacheDeviceOperation Reshard ShardedToInterleaved ShardedToInterleavedPartial Where""",
    "TM": """Concat ConcatenateHeads CreateQKVHeadsDeviceOperation FillPad Fold NLPConcatHeads
        NLPConcatHeadsDecodeDeviceOperation NlpCreateHeads NLPCreateHeadsDecodeDeviceOperation
        NLPCreateQKVHeadsDecodeDeviceOperation PadDeviceOperation PaddedSlice Permute Repeat Reshape
        ReshapeView Slice SliceWrite Split Ternary Tilize TilizeWithValPadding Transpose Typecast Untilize
        UntilizeWithUnpadding""",
    "CCL": """AllBroadcast AllGather AllGatherAsync AllGatherConcat AllReduceAsync AllToAllAsync
        AllToAllAsyncGeneric AllToAllCombine AllToAllDispatch AllToAllDispatchMetadata Broadcast Combine
        DeepseekMoEReduceScatter Dispatch LlamaReduceScatter RecvAsync RecvDirectAsync ReduceScatter
        ReduceScatterMinimalAsync ReduceScatterMinimalDirect ReduceToRootOp SelectiveReduceCombine SendAsync
        SendDirectAsync SliceReshardAsync StridedAllGatherAsync StridedReduceScatterAsync""",
}
_CATEGORIES = {name: category for category, names in _NAMES.items() for name in names.split()}

# Binary ops are absent: by this rule, some in real Blackhole captures would triple the peak DRAM rate.
_READ_WHOLE_INPUT = """CloneOperation Copy InterleavedToSharded LayerNorm Move Permute Reduce
    ShardedToInterleaved Softmax Tilize TilizeWithValPadding Transpose Typecast Unary Untilize"""


def short_name(code: str) -> str:
    return code.split()[0].removesuffix("DeviceOperation")


def category(code: str) -> str:
    """Compute, DM (data movement), TM (tensor manipulation), CCL (between chips), Host or Other."""
    if "(torch)" in code:
        return "Host"
    return _CATEGORIES.get(code.split()[0]) or _CATEGORIES.get(short_name(code), "Other")


def streams_its_tensors(code: str) -> bool:
    """Whether the op must read all of its input and write all of its output, as a slice need not."""
    return short_name(code) in _READ_WHOLE_INPUT.split()
