"""The com.microsoft operators of language models against ONNX Runtime."""

import functools

import graphs
import infini
import ml_dtypes
import numpy as np
import pytest
from graphs import Fed, assert_fails, baseline_results

RNG = np.random.default_rng(0)
HEADS, KEY_HEADS, SIZE, POSITIONS = 4, 2, 32, 20
check_node = functools.partial(graphs.check_node, opset=21, domain="com.microsoft")


def random(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def tolerance_of(dtype):
    return 1e-5 if dtype == np.float32 else 4e-3


def assert_refused(check, *texts):
    """`check` takes a baseline, which must not be the one to refuse."""
    assert_fails(lambda: check(baseline=lambda *_: []), *texts)


def check_attention(
    count, ends, held, packed=False, rotary=0, dtype=np.float32, extra=(), total=None, **options
):
    """`count` new tokens bring the sequences to `ends`, after a past of `held` entries, or None."""
    batch = len(ends)
    parts = [random(batch, count, n * SIZE, dtype=dtype) for n in (HEADS, KEY_HEADS, KEY_HEADS)]
    inputs = [Fed(np.concatenate(parts, axis=2)), "", ""] if packed else [*map(Fed, parts)]
    if held is None:
        inputs += ["", ""]
    else:
        past = random(2, batch, KEY_HEADS, held, SIZE, dtype=dtype)
        inputs += map(Fed, past)
    inputs += [Fed(np.int32(ends) - 1), Fed(np.int32(max(ends) if total is None else total))]
    if rotary:
        angles = random(POSITIONS, rotary // 2)
        inputs += [np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)]
    elif extra:
        inputs += ["", ""]
    heads = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": int(rotary > 0)}

    def baseline(proto, feeds):
        """What a query of the padding gets is unspecified."""
        y, *caches = baseline_results(proto, feeds)
        is_padding = np.arange(count) >= np.array(ends)[:, None]
        if is_padding.any():
            y[is_padding] = next(iter(infini.load(proto).run(feeds).values()))[is_padding]
        return [y, *caches]

    options = {
        "outputs": 3,
        "tolerance": tolerance_of(dtype),
        "baseline": baseline,
        **heads,
        **options,
    }
    return check_node("GroupQueryAttention", *inputs, *extra, **options)


PHASES = {
    "prompt without a past": (5, [5, 5], None),
    "prompt": (5, [5], 0),
    "one token": (1, [1], 0),
    "padded prompt": (5, [2, 5, 1], 0),
    "token": (1, [7, 7], 6),
    "padded token": (1, [3, 7, 1], 6),
    "several tokens": (3, [9], 6),
    "prompt in a buffer": (5, [5, 3], 12),
    "token in a buffer": (1, [4, 7], 12),
    "tokens in a buffer": (3, [9], 12),
}
VARIANTS = {
    "plain": {},
    "packed": {"packed": True},
    "rotary": {"rotary": SIZE, "packed": True},
    "partial rotary": {"rotary": SIZE // 2},
    "interleaved": {"rotary": SIZE // 2, "rotary_interleaved": 1, "packed": True},
    "window": {"local_window_size": 2},
    "softcap": {"softcap": 1.5},
    "scale": {"scale": 0.4},
    "defaults written out": {"causal": 1, "sliding_window_cache": 0, "qk_norm_epsilon": 1e-6},
    "all at once": {"scale": 0.4, "softcap": 2.0, "local_window_size": 3, "rotary": SIZE},
    "float16": {"dtype": np.float16, "rotary": SIZE},
}


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_group_query_attention(phase, variant):
    model = check_attention(*PHASES[phase], **VARIANTS[variant])
    kernels = [step.kernel for step in model.steps() if step.op == "attention"]
    assert "reference" not in kernels
    assert len(kernels) == 1


@pytest.mark.parametrize("phase", ["prompt", "padded token", "tokens in a buffer"])
@pytest.mark.parametrize("window", [-1, 2])
def test_attention_with_sinks(phase, window):
    sinks = np.float32([-30, -1, 0.5, 3])
    check_attention(*PHASES[phase], extra=["", "", sinks], local_window_size=window)
    check_attention(*PHASES[phase], smooth_softmax=1, local_window_size=window)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("are_whole_blocks", [False, True])
def test_matmul_nbits_with_group_indices(has_zeros, are_whole_blocks):
    groups = RNG.permutation(np.arange(128) // 32) if are_whole_blocks else RNG.integers(0, 4, 128)
    zeros = RNG.integers(0, 256, (24, 2), np.uint8) if has_zeros else ""
    weight = [RNG.integers(0, 256, (24, 4, 16), np.uint8), random(24, 4), zeros, np.int32(groups)]
    sizes = {"K": 128, "N": 24, "bits": 4, "block_size": 32}
    x = random(2, 3, 128)

    def unpacked(pairs):
        return np.stack([pairs & 15, pairs >> 4], -1).reshape(24, -1).astype(np.float32)

    # With zero points, ONNX Runtime departs from this.
    centred = unpacked(weight[0]) - (unpacked(zeros)[:, groups] if has_zeros else 8)
    expected = x @ (centred * weight[1][:, groups]).T
    baseline = (lambda *_: [expected]) if has_zeros else baseline_results
    model = check_node("MatMulNBits", Fed(x), *weight, **sizes, baseline=baseline)
    [kernel] = [step.kernel for step in model.steps() if step.op == "matmul"]
    assert kernel.startswith("int4_panels") == are_whole_blocks


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("k", "n"), [(128, 24), (37, 5)])
def test_matmul_bnb4(quant_type, k, n):
    weight = [RNG.integers(0, 256, (k * n + 1) // 2, np.uint8), random(-(-k * n // 64))]
    sizes = {"K": k, "N": n, "block_size": 64, "quant_type": quant_type}
    check_node("MatMulBnb4", Fed(random(3, k)), *weight, **sizes)


def test_a_16_bit_kv_cache_is_not_widened():
    model = check_attention(*PHASES["token"], dtype=np.float16)
    ops = [step.op for step in model.steps()]
    assert ops[ops.index("extend_cache") :].count("cast") == 2  # The query and the result.


@pytest.mark.parametrize("phase", ["prompt", "padded prompt", "padded token", "several tokens"])
def test_attention_with_position_ids(phase):
    count, ends, held = PHASES[phase]
    positions = RNG.integers(1, POSITIONS - count, (len(ends), count))
    check_attention(count, ends, held, rotary=SIZE, extra=[Fed(positions)])


@pytest.mark.parametrize("phase", ["padded prompt", "padded token", "tokens in a buffer"])
@pytest.mark.parametrize("heads", [1, HEADS])
@pytest.mark.parametrize("softcap", [0.0, 1.5])
def test_attention_with_a_bias(phase, heads, softcap):
    count, ends, held = PHASES[phase]
    bias = Fed(random(len(ends), heads, count, max(ends)))
    check_attention(count, ends, held, extra=["", bias], softcap=softcap)


@pytest.mark.parametrize(
    ("count", "ends", "held", "total"),
    [
        (1, [9], 6, 7),
        (1, [9], 6, 9),
        (1, [0], 6, 7),
        (1, [-5], 6, 7),
        (1, [2**31 - 1], 6, 7),
        (3, [2], 6, 9),
        (3, [2], 0, 2),
        (1, [7], 6, 0),
        (1, [7], 6, -1),
        (1, [7], None, 7),
    ],
)
def test_bad_lengths(count, ends, held, total):
    check = functools.partial(check_attention, count, ends, held, total=total)
    assert_refused(check, "GroupQueryAttention")


def test_a_refusal_does_not_blame_the_standard_opset():
    with pytest.raises(infini.Error, match=r'attribute "novelty" is not supported$'):
        check_attention(1, [3], 2, novelty=1, baseline=lambda *_: [])


def test_weights_must_not_be_prepacked():
    inputs = Fed(random(2, 32)), RNG.integers(0, 256, (3, 1, 16), np.uint8), random(3, 1)
    check = functools.partial(check_node, "MatMulNBits", *inputs, K=32, N=3, block_size=32)
    check(weight_prepacked=0)
    assert_refused(functools.partial(check, weight_prepacked=1), "weight_prepacked")


def test_a_position_beyond_the_tables():
    check = functools.partial(check_attention, 1, [POSITIONS + 1], POSITIONS, rotary=SIZE)
    assert_refused(check, "GroupQueryAttention", str(POSITIONS))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"qk_output": 1}, "qk_output"),
        ({"causal": 0}, "causal"),
        ({"sliding_window_cache": 1}, "sliding_window_cache"),
        ({"k_quant_type": "PER_TENSOR"}, "k_quant_type"),
        ({"kv_num_heads": 3}, "kv_num_heads"),
        ({"num_heads": 0}, "num_heads"),
        ({"do_rotary": 1}, "GroupQueryAttention"),
        ({"rotary": 2 * SIZE}, "GroupQueryAttention"),
    ],
)
def test_refused_options_of_attention(options, text):
    assert_refused(functools.partial(check_attention, 1, [3], 2, **options), text)


@pytest.mark.parametrize(
    ("shape", "rotated", "options"),
    [
        ((2, 3, 4 * 8), 8, {}),
        ((2, 3, 4 * 8), 8, {"num_heads": 4}),
        ((2, 3, 4 * 8), 4, {"num_heads": 4, "rotary_embedding_dim": 4}),
        ((2, 4, 3, 8), 8, {}),
        ((2, 4, 3, 8), 6, {"num_heads": 4, "rotary_embedding_dim": 6}),
    ],
)
@pytest.mark.parametrize("positions", [[5], 5, [[4, 0, 9], [1, 1, 19]]])
@pytest.mark.parametrize(
    ("interleaved", "dtype"), [(0, np.float32), (1, np.float32), (0, np.float16)]
)
def test_rotary_embedding(shape, rotated, options, positions, interleaved, dtype):
    tables = random(2, POSITIONS, rotated // 2, dtype=dtype)
    inputs = Fed(random(*shape, dtype=dtype)), Fed(np.int64(positions)), *tables
    options = {"interleaved": interleaved, "tolerance": tolerance_of(dtype), **options}
    assert "rope" in graphs.computing_ops(check_node("RotaryEmbedding", *inputs, **options))


@pytest.mark.parametrize("positions", [[POSITIONS - 1], [[0, -1]], [[0, 1, 2]], [0, 1]])
def test_bad_positions_of_a_rotary_embedding(positions):
    inputs = Fed(random(1, 2, 8)), Fed(np.int64(positions)), *random(2, POSITIONS, 4)
    assert_refused(functools.partial(check_node, "RotaryEmbedding", *inputs), "RotaryEmbedding")


def random_bytes(*shape):
    return RNG.integers(0, 256, shape, np.uint8)


def unpacked(packed, bits):
    codes = packed[..., None] >> np.arange(0, 8, bits) & (2**bits - 1)
    return codes.reshape(*packed.shape[:-1], -1)


def coded_weight(bits, block, depth, columns, zeros=None, dtype=np.float32):
    """The inputs from 1 on of MatMulNBits, its attributes, and the matrix that they stand for."""
    blocks = -(-depth // block)
    codes = random_bytes(columns, blocks, block * bits // 8)
    scales = (random(columns, blocks) / 2**bits).astype(dtype)
    given, points = "", np.full((columns, blocks), 2 ** (bits - 1))
    if zeros == "packed":
        given = random_bytes(columns, -(-blocks * bits // 8))
        points = unpacked(given, bits)[:, :blocks]
    elif zeros == "float":
        given = points = RNG.uniform(0, 2**bits, (columns, blocks)).astype(dtype)
    steps = unpacked(codes, bits) - points[..., None].astype(np.float64)
    matrix = (steps * scales[..., None]).reshape(columns, -1)[:, :depth].T
    attributes = {"bits": bits, "block_size": block, "K": depth, "N": columns}
    return [codes, scales, given], attributes, matrix


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan, 1e37])
def test_quantised_weights_meet_an_odd_activation_as_their_values_would(bits, rows, odd):
    weight, attributes, matrix = coded_weight(bits, 32, 75, 101, "packed")
    x = random(rows, 75)
    x[0, 40] = odd
    with np.errstate(invalid="ignore"):
        expected = (x @ matrix).astype(np.float32)
    check_node("MatMulNBits", Fed(x), *weight, baseline=lambda *_: [expected], **attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("block", "depth"), [(16, 48), (32, 75), (64, 7), (128, 897), (256, 1030)])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
def test_matmul_n_bits(bits, block, depth, zeros):
    """The baseline has no float zero points but for 4 bits."""
    weight, attributes, matrix = coded_weight(bits, block, depth, 37, zeros)
    for rows in (1, 2, 19):
        x = random(rows, depth)

        def by_numpy(*_, x=x):
            return [(x @ matrix).astype(np.float32)]

        baseline = by_numpy if zeros == "float" and bits != 4 else baseline_results
        model = check_node("MatMulNBits", Fed(x), *weight, baseline=baseline, **attributes)
    kernels = [step.kernel for step in model.steps({"x0": x})]
    assert kernels == [f"int{bits}_panels.{infini.cpu_instruction_set()}"]


@pytest.mark.parametrize("shape", [(80,), (2, 3, 80), (0, 80)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("zeros", ["packed", "float"])
@pytest.mark.parametrize("form", ["constant", "flat", "fed", "fed scales"])
def test_forms_of_matmul_n_bits(shape, dtype, zeros, form):
    """Against NumPy: the baseline gives NaN for fed float16 scales beside packed zero points."""
    (codes, scales, points), attributes, matrix = coded_weight(4, 32, 80, 21, zeros, dtype)
    weight = {
        "constant": [codes, scales, points],
        "flat": [codes, scales.ravel(), points.ravel()],
        "fed": [Fed(codes), Fed(scales), Fed(points)],
        "fed scales": [codes, Fed(scales), points],
    }[form]
    x, bias = random(*shape, dtype=dtype), random(21, dtype=dtype)
    expected = [(x @ matrix + bias).astype(dtype)]
    options = {"baseline": lambda *_: expected, "tolerance": tolerance_of(dtype), **attributes}
    check_node("MatMulNBits", Fed(x), *weight, "", bias, **options)


@pytest.mark.parametrize(
    "changes",
    [{"K": 128}, {"K": 60}, {"N": 4}, {"N": 16}, {"bits": 3}, {"bits": 8}, {"block_size": 16}],
)
def test_attributes_that_do_not_fit_the_quantised_weights(changes):
    weight, attributes, _ = coded_weight(4, 32, 64, 8)
    inputs = "MatMulNBits", Fed(random(2, 64)), *weight
    assert_refused(functools.partial(check_node, *inputs, **attributes | changes), "MatMulNBits")


@pytest.mark.parametrize("short", ["input", "codes", "scales", "zeros", "bias"])
def test_an_input_of_matmul_n_bits_that_is_too_short(short):
    weight, attributes, _ = coded_weight(4, 32, 128, 8, "packed")
    names = "input", "codes", "scales", "zeros", "bias"
    arrays = dict(zip(names, [random(2, 128), *weight, random(8)], strict=True))
    arrays[short] = arrays[short][..., :-1]
    *inputs, bias = map(Fed, arrays.values())
    check = functools.partial(check_node, "MatMulNBits", *inputs, "", bias, **attributes)
    assert_refused(check, "MatMulNBits")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("shape", [(37, 48), (37, 40), (5, 3, 32)])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gathering_packed_bytes(bits, shape, has_zeros, dtype):
    """The baseline's default zero point and its padding of odd rows are checked by NumPy."""
    *leading, depth = shape
    blocks = -(-depth // 16)
    codes, scales = random_bytes(*leading, depth * bits // 8), random(*leading, blocks, dtype=dtype)
    zeros = random_bytes(*leading, -(-blocks * bits // 8))
    points = unpacked(zeros, bits) if has_zeros else np.full(scales.shape, 2 ** (bits - 1))
    block_of = np.arange(depth) // 16
    table = ((unpacked(codes, bits) - points[..., block_of]) * scales[..., block_of]).astype(dtype)
    indices = np.array([[0, -1, 3], [4, 4, -5]])

    inputs = codes, Fed(indices), scales, zeros if has_zeros else ""
    options = {"bits": bits, "block_size": 16, "quantize_axis": len(leading)}
    baseline = baseline_results if blocks % 2 == 0 else lambda *_: [table[indices]]
    check_node(
        "GatherBlockQuantized", *inputs, baseline=baseline, tolerance=tolerance_of(dtype), **options
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("axes", [(0, 2), (0, 1), (1, 1), (2, 0), (-2, -1), (-1, 1), (0, 0)])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("indices", [[[0, -1], [17, 3]], 5])
def test_gathering_four_bit_types(dtype, axes, has_zeros, indices):
    shape = [18, 20, 34]
    codes = random_bytes(*shape).astype(dtype)
    shape[axes[1]] = -(-shape[axes[1]] // 16)
    zeros = random_bytes(*shape).astype(dtype) if has_zeros else ""
    inputs = codes, Fed(np.int32(indices)), random(*shape), zeros
    options = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16}
    check_node("GatherBlockQuantized", *inputs, **options)


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("index", "scales", "options"),
    [
        (6, (6, 2), {}),
        (-7, (6, 2), {}),
        (0, (6, 1), {}),
        (0, (6, 3), {}),
        (0, (5, 2), {}),
        (0, (6, 2), {"quantize_axis": 2}),
        (0, (6, 2), {"block_size": 0}),
    ],
)
def test_bad_gathers(dtype, index, scales, options):
    codes = random_bytes(6, 16 if dtype == np.uint8 else 32).astype(dtype)
    inputs = "GatherBlockQuantized", codes, Fed([index]), random(*scales)
    check = functools.partial(check_node, *inputs, **{"block_size": 16} | options)
    assert_refused(check, "GatherBlockQuantized")
