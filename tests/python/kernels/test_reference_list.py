"""Which operators still run on a reference kernel, in which types, and why. It must not grow."""

from collections import defaultdict

import infini
import pytest
from cases import CASES, build_case
from infini import _core
from infini.testing import RECORDS

SEEDS = 4
NORMS = [
    *("softmax", "log_softmax", "causal_softmax", "rope", "rotary_embedding"),
    *("layer_norm", "rms_norm", "add_rms_norm", "fused_add_rms_norm"),
]
NARROW_PRODUCTS = "such sums wrap at once, so ONNX has none. Quantised products are tuned"
#: By core operator, the types of its result, and the reason.
ON_REFERENCE = {
    "determinant": ("float32 float64", "rare, and its matrices are small"),
    "dft": ("float32 float64", "float64, or a prime factor above 31. The reference is an FFT too"),
    "grid_sample": ("float32 float64", "few samples of an image that is not channels-last"),
    "max_pool_indices": ("int64", "an input that is not float32, or indices in column-major order"),
    "require_range": ("int64", "it checks one length per batch entry"),
    "resize_axis": ("bool float32 float64", "tf_crop_and_resize, or a lone signal"),
    "roi_pool": ("float32 float64", "RoiAlign's mode max, or few samples as in grid_sample"),
    "running_log_sum_exp": ("float32 float64", "each step waits for a logarithm"),
    "unique_rows": ("int64", "rows of several elements, which are compared one by one"),
    "attention": ("float64", "in parts, it would let a NaN through from a hidden key"),
    **dict.fromkeys(
        [
            "paged_attention",
            "paged_attention_prefill",
            "flash_attn_varlen_func",
            "flash_attn_with_kvcache",
            "scaled_dot_product_attention",
            "random_sample",
            "top_k_top_p_sampler",
            "top_k_top_p_sample_infinilm",
            "top_k_top_p_sampling_from_logits",
            "causal_conv1d",
            "gated_delta_rule",
        ],
        ("float64", "no model is served in it"),
    ),
    "moe_align_block_size": ("int32", "the reference is a counting sort"),
    **dict.fromkeys(["gemm", "linear", "matmul"], ("int8 int16 uint8 uint16", NARROW_PRODUCTS)),
    **dict.fromkeys(NORMS, ("float64", "only eager calls; a model runs their tuned parts")),
}

#: The operators that neither a case nor a record runs, and why they need no place on the list.
NOT_REACHED = {
    "views and sizes take no kernel": "frames require_shape shape split_part",
    "the record of add or clamp runs it": "add_scaled clamp_between",
    "the record of a serving function runs it": "causal_conv sample sort_by_expert write_cache",
    "only the C API has it, on a reference kernel": "digamma erfc erfinv",
    "it converts weights at load": "pack_digits pack_integers quantize_blocks unpack_digits",
    "the tests of decoders assert its kernel": "extend_cache get_rows grouped_matmul",
    "the tests of quantised models assert its kernel": "quantized_add quantized_conv",
    "the tests of ai.onnx.ml assert its kernel": "tree_ensemble",
    "the group runs it": "all_gather all_reduce broadcast receive reduce_scatter send",
    "it marks a split, and is gone after load": "join_parts own_part",
    "it has only a reference kernel, for small matrices": "couple_pairs inverse",
}


@pytest.fixture(scope="module")
def steps():
    """Of every case in every type."""
    found = []
    for op_type, (_, dtypes, *_) in CASES.items():
        for dtype in dtypes:
            for seed in range(1, SEEDS * (4 if dtype == "float32" else 1)):
                proto, inputs = build_case(op_type, dtype, seed)
                found += infini.load(proto, threads=1).steps(inputs)
    return found


def test_only_the_listed_pairs_run_on_a_reference_kernel(steps):
    found = defaultdict(set)
    for step in steps:
        if step.kernel == "reference":
            found[step.op].add(step.result.partition("[")[0])
    # The tests of the records assert that they name the kernels that run.
    for record in RECORDS.values():
        for dtype in record.dtypes:
            if not record.cpu.for_type(dtype):
                found[record.name].add(dtype)
    assert dict(found) == {op: set(types.split()) for op, (types, _) in ON_REFERENCE.items()}


def test_the_list_looks_at_every_operator(steps):
    seen = {step.op for step in steps} | set(RECORDS)
    assert set(_core.operator_names()) - seen == set(" ".join(NOT_REACHED.values()).split())
