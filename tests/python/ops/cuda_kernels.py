"""Which kernels serve the records on an NVIDIA GPU."""

from record import TUNED

# Any other operator is elementwise.
_FOR_EVERY_TYPE = {
    "copy": "cat concat copy expand flatten reshape slice squeeze transpose unsqueeze",
    "gather": "gather gather_elements gather_nd",
    "range": "range",
    "rank": "top_k",
    "reduce": "count_nonzero reduce_max reduce_mean reduce_min reduce_prod reduce_sum",
    "scan": "nonzero",
}
# The shapes decide between the first two. The third is the name for an empty result.
_FOR_TUNED_TYPES = {
    "cublaslt tiled product": "gemm linear matmul",
    "cudnn direct conv": "conv",
    "products split_keys attention": "attention",
    "norm": "add_rms_norm fused_add_rms_norm layer_norm rms_norm",
    "pool": "average_pool max_pool",
    "rope": "rope rotary_embedding",
    "softmax": "causal_softmax log_softmax softmax",
}

# These round to a half type once more. The number is how far that value may be above the result.
ROUNDS_TWICE = {
    "cudnn.cuda": 4,  # The sums, before the bias and the residual.
    "products.cuda": 2,  # The weights, which multiply values up to 2.
}


def cuda_kernels(name, dtype):
    """Empty if the operator falls back to the CPU for that type."""
    for families, operators in (_FOR_EVERY_TYPE | _FOR_TUNED_TYPES).items():
        if name in operators.split():
            has_kernel = dtype in TUNED or families in _FOR_EVERY_TYPE
            return [f"{family}.cuda" for family in families.split() if has_kernel]
    return ["elementwise.cuda"]
