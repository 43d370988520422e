"""The cases of ONNX's backend suite that do not pass, each with its reason."""


def _each(reason, prefix, endings):
    return {f"{prefix}{ending}".rstrip("_"): reason for ending in endings.split()}


#: By case, the text that its refusal must have.
REFUSED = {
    # It would need a library of codecs.
    **_each("ImageDecoder", "image_decoder_decode_", "bmp_rgb jpeg2k_rgb jpeg_bgr jpeg_grayscale"),
    **_each("ImageDecoder", "image_decoder_decode_", "jpeg_rgb png_rgb pnm_rgb tiff_rgb webp_rgb"),
    # Training.
    **_each("ai.onnx.preview.training.", "ada", "grad grad_multiple m m_multiple"),
    **_each("ai.onnx.preview.training.", "", "momentum momentum_multiple nesterov_momentum"),
    **_each("ai.onnx.preview.training.", "gradient_of_add", "_ _and_mul"),
}

_NUMPY_DRAWS = "it expects the random numbers that NumPy drew"
_UNDEFINED_CAST = "it expects 0 for a float out of range, which the specification leaves undefined"
_EXPANDED_LOG = "its nodes round a sum to 1, as in ONNX's own evaluator; the operator does not"

#: By case, why its expected output is not ours.
WRONG_EXPECTATION = {
    **_each(_NUMPY_DRAWS, "bernoulli", "_ _expanded _double _double_expanded _seed _seed_expanded"),
    **_each(_NUMPY_DRAWS, "training_dropout", "_ _default _default_mask _mask"),
    **_each("it expects 2e-7 of float32 noise where the result is 0", "dft_inverse", "_ _opset19"),
    **{
        f"{op}_{source}_to_{target}{form}": _UNDEFINED_CAST
        for op, form in [("cast", ""), ("castlike", ""), ("castlike", "_expanded")]
        for source in ("FLOAT", "FLOAT16")
        for target in ("INT2", "UINT2", "INT4", "UINT4")
    },
    **{
        f"logsoftmax_small_log_probability_float{bits}_axis_{axis}_expanded{form}": _EXPANDED_LOG
        for bits in (32, 64)
        for axis in (0, 1, -1)
        for form in ("", "_ver18")
    },
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts a tap beyond the padding, which ONNX Runtime does not either"
    ),
    "loop16_seq_none": "the runner cannot compare a sequence that holds a scalar",
}

#: These need float32 between float16 nodes, which only the CPU keeps.
CPU_ONLY = {
    "attention_4d_causal_fp16_expanded",
    *(
        f"logsoftmax_small_log_probability_float16_axis_{axis}_expanded{form}"
        for axis in (0, 1, -1)
        for form in ("", "_ver18")
    ),
}
