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
INFINI_OPERATOR(CausalSoftmax, "causal_softmax");
INFINI_OPERATOR(Concat, "concat");
INFINI_OPERATOR(Conv, "conv");
INFINI_OPERATOR(Copy, "copy");
INFINI_OPERATOR(CountNonzero, "count_nonzero");
INFINI_OPERATOR(Div, "div");
INFINI_OPERATOR(Embedding, "embedding");
INFINI_OPERATOR(Equal, "equal");
INFINI_OPERATOR(Expand, "expand");
INFINI_OPERATOR(Flatten, "flatten");
INFINI_OPERATOR(FusedAddRmsNorm, "fused_add_rms_norm");
INFINI_OPERATOR(Gather, "gather");
INFINI_OPERATOR(GatherElements, "gather_elements");
INFINI_OPERATOR(GatherNd, "gather_nd");
INFINI_RETURNING_OPERATOR(Gemm, "gemm", 2);
INFINI_OPERATOR(IsNan, "is_nan");
INFINI_OPERATOR(KvCaching, "kv_caching");
INFINI_OPERATOR(LayerNorm, "layer_norm");
INFINI_OPERATOR(Less, "less");
INFINI_OPERATOR(LessEqual, "less_equal");
INFINI_OPERATOR(Linear, "linear");
INFINI_OPERATOR(LogSoftmax, "log_softmax");
INFINI_OPERATOR(LogicalAnd, "logical_and");
INFINI_OPERATOR(LogicalNot, "logical_not");
INFINI_OPERATOR(LogicalOr, "logical_or");
INFINI_OPERATOR(LogicalXor, "logical_xor");
INFINI_OPERATOR(Matmul, "matmul");
INFINI_OPERATOR(MaxPool, "max_pool");
INFINI_OPERATOR(Maximum, "maximum");
INFINI_OPERATOR(Minimum, "minimum");
INFINI_OPERATOR(Mul, "mul");
INFINI_OPERATOR(MultiplyAdd, "multiply_add");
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
INFINI_OPERATOR(RmsNorm, "rms_norm");
INFINI_OPERATOR(Rope, "rope");
INFINI_OPERATOR(RotaryEmbedding, "rotary_embedding");
INFINI_RETURNING_OPERATOR(SiluAndMul, "silu_and_mul", 1);
INFINI_OPERATOR(Slice, "slice");
INFINI_OPERATOR(Softmax, "softmax");
INFINI_OPERATOR(Squeeze, "squeeze");
INFINI_OPERATOR(Sub, "sub");
INFINI_OPERATOR(Swiglu, "swiglu");
INFINI_OPERATOR(TopK, "top_k");
INFINI_OPERATOR(Transpose, "transpose");
INFINI_OPERATOR(Unsqueeze, "unsqueeze");
INFINI_OPERATOR(Where, "where");

}  // namespace infini::ops
