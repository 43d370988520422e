// A class for each function. Their parameters are in docs/library.md and in Python's docstrings.
// The build lists the functions of one element, such as Relu and HardSwish, in unary_operators.h.
#pragma once

#include "infini/ops/operator.h"
#include "infini/ops/unary_operators.h"

namespace infini::ops {

INFINI_RETURNING_OPERATOR(Add, "add", 2);
INFINI_OPERATOR(AddRmsNorm, "add_rms_norm");
INFINI_OPERATOR(Attention, "attention");
INFINI_OPERATOR(AveragePool, "average_pool");
INFINI_OPERATOR(Cast, "cast");
INFINI_OPERATOR(Cat, "cat");
INFINI_OPERATOR(CausalConv1d, "causal_conv1d");
INFINI_OPERATOR(CausalSoftmax, "causal_softmax");
INFINI_OPERATOR(Concat, "concat");
INFINI_OPERATOR(Conv, "conv");
INFINI_OPERATOR(Conv1d, "conv1d");
INFINI_OPERATOR(Conv2d, "conv2d");
INFINI_OPERATOR(Conv3d, "conv3d");
INFINI_OPERATOR(Convolution, "convolution");
INFINI_OPERATOR(Copy, "copy");
INFINI_OPERATOR(CountNonzero, "count_nonzero");
INFINI_OPERATOR(CutlassScaledMm, "cutlass_scaled_mm");
INFINI_OPERATOR(DequantizeAwq, "dequantize_awq");
INFINI_OPERATOR(DequantizeGptq, "dequantize_gptq");
INFINI_OPERATOR(Div, "div");
INFINI_RETURNING_OPERATOR(Embedding, "embedding", 2);
INFINI_OPERATOR(Equal, "equal");
INFINI_OPERATOR(Expand, "expand");
INFINI_OPERATOR(Fill, "fill");
INFINI_OPERATOR(FlashAttnVarlenFunc, "flash_attn_varlen_func");
INFINI_OPERATOR(FlashAttnWithKvcache, "flash_attn_with_kvcache");
INFINI_OPERATOR(Flatten, "flatten");
INFINI_OPERATOR(FusedAddRmsNorm, "fused_add_rms_norm");
INFINI_OPERATOR(FusedMoe, "fused_moe");
INFINI_OPERATOR(FusedMoeMxfp4, "fused_moe_mxfp4");
INFINI_OPERATOR(GatedDeltaRule, "gated_delta_rule");
INFINI_OPERATOR(Gather, "gather");
INFINI_OPERATOR(GatherElements, "gather_elements");
INFINI_OPERATOR(GatherNd, "gather_nd");
INFINI_RETURNING_OPERATOR(Gemm, "gemm", 2);
INFINI_OPERATOR(GroupedTopk, "grouped_topk");
INFINI_OPERATOR(IsNan, "is_nan");
INFINI_OPERATOR(KvCaching, "kv_caching");
INFINI_OPERATOR(LayerNorm, "layer_norm");
INFINI_OPERATOR(Less, "less");
INFINI_OPERATOR(LessEqual, "less_equal");
INFINI_OPERATOR(Linear, "linear");
INFINI_OPERATOR(LinearMxfp4, "linear_mxfp4");
INFINI_OPERATOR(LogSoftmax, "log_softmax");
INFINI_OPERATOR(LogicalAnd, "logical_and");
INFINI_OPERATOR(LogicalNot, "logical_not");
INFINI_OPERATOR(LogicalOr, "logical_or");
INFINI_OPERATOR(LogicalXor, "logical_xor");
INFINI_OPERATOR(Matmul, "matmul");
INFINI_OPERATOR(MaxPool, "max_pool");
INFINI_OPERATOR(Maximum, "maximum");
INFINI_OPERATOR(Minimum, "minimum");
INFINI_OPERATOR(MoeAlignBlockSize, "moe_align_block_size");
INFINI_OPERATOR(MoeSum, "moe_sum");
INFINI_OPERATOR(Mrope, "mrope");
INFINI_OPERATOR(Mul, "mul");
INFINI_OPERATOR(MultiplyAdd, "multiply_add");
INFINI_OPERATOR(Mxfp4Dequantize, "mxfp4_dequantize");
INFINI_OPERATOR(Nonzero, "nonzero");
INFINI_OPERATOR(PagedAttention, "paged_attention");
INFINI_OPERATOR(PagedAttentionPrefill, "paged_attention_prefill");
INFINI_OPERATOR(PagedCaching, "paged_caching");
INFINI_OPERATOR(Pow, "pow");
INFINI_OPERATOR(RandomSample, "random_sample");
INFINI_OPERATOR(Range, "range");
INFINI_OPERATOR(ReduceMax, "reduce_max");
INFINI_OPERATOR(ReduceMean, "reduce_mean");
INFINI_OPERATOR(ReduceMin, "reduce_min");
INFINI_OPERATOR(ReduceProd, "reduce_prod");
INFINI_OPERATOR(ReduceSum, "reduce_sum");
INFINI_OPERATOR(Reshape, "reshape");
INFINI_OPERATOR(ReshapeAndCache, "reshape_and_cache");
INFINI_OPERATOR(ReshapeAndCacheFlash, "reshape_and_cache_flash");
INFINI_OPERATOR(RmsNorm, "rms_norm");
INFINI_OPERATOR(Rope, "rope");
INFINI_OPERATOR(RotaryEmbedding, "rotary_embedding");
INFINI_RETURNING_OPERATOR(ScaledDotProductAttention, "scaled_dot_product_attention", 3);
INFINI_OPERATOR(ScaledSoftmax, "scaled_softmax");
INFINI_RETURNING_OPERATOR(SiluAndMul, "silu_and_mul", 1);
INFINI_OPERATOR(Slice, "slice");
INFINI_OPERATOR(Softmax, "softmax");
INFINI_OPERATOR(Squeeze, "squeeze");
INFINI_OPERATOR(Sub, "sub");
INFINI_OPERATOR(Swiglu, "swiglu");
INFINI_OPERATOR(TopK, "top_k");
INFINI_OPERATOR(TopKTopPSampler, "top_k_top_p_sampler");
INFINI_OPERATOR(TopKTopPSamplingFromLogits, "top_k_top_p_sampling_from_logits");
INFINI_OPERATOR(TopkSigmoid, "topk_sigmoid");
INFINI_OPERATOR(TopkSoftmax, "topk_softmax");
INFINI_OPERATOR(Transpose, "transpose");
INFINI_OPERATOR(Unsqueeze, "unsqueeze");
INFINI_OPERATOR(Where, "where");

// The names by which InfiniLM calls InfiniOps.
INFINI_OPERATOR(CausalSoftmaxInfinilm, "causal_softmax_infinilm");
INFINI_OPERATOR(ConvInfinilm, "conv_infinilm");
INFINI_OPERATOR(GeluInfinilm, "gelu_infinilm");
INFINI_OPERATOR(GelutanhInfinilm, "gelutanh_infinilm");
INFINI_OPERATOR(KvCachingInfinilm, "kv_caching_infinilm");
INFINI_OPERATOR(PagedAttentionInfinilm, "paged_attention_infinilm");
INFINI_OPERATOR(PagedAttentionPrefillInfinilm, "paged_attention_prefill_infinilm");
INFINI_OPERATOR(PagedCachingInfinilm, "paged_caching_infinilm");
INFINI_OPERATOR(RandomSampleInfinilm, "random_sample_infinilm");
INFINI_OPERATOR(RearrangeInfinilm, "rearrange_infinilm");
INFINI_OPERATOR(ReluInfinilm, "relu_infinilm");
INFINI_OPERATOR(RotaryEmbeddingInfinilm, "rotary_embedding_infinilm");
INFINI_OPERATOR(ScaledSoftmaxInfinilm, "scaled_softmax_infinilm");
INFINI_OPERATOR(SigmoidInfinilm, "sigmoid_infinilm");
INFINI_OPERATOR(SiluAndMulInfinilm, "silu_and_mul_infinilm");
INFINI_OPERATOR(SoftmaxInfinilm, "softmax_infinilm");
INFINI_OPERATOR(TopKTopPSampleInfinilm, "top_k_top_p_sample_infinilm");
INFINI_OPERATOR(TopksoftmaxInfinilm, "topksoftmax_infinilm");
INFINI_OPERATOR(ZerosInfinilm, "zeros_infinilm");

}  // namespace infini::ops
