"""The com.microsoft operators against ONNX Runtime."""

import functools

import graphs
import infini
import numpy as np
import onnxruntime
import pytest
from graphs import Fed, Graph, assert_close, check

RNG = np.random.default_rng(0)
BATCH, LENGTH, HEADS, SIZE = 2, 5, 3, 4
WIDTH = HEADS * SIZE
check_node = functools.partial(graphs.check_node, domain="com.microsoft")


def random(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def masks(keys):
    raw = RNG.integers(0, 2, (BATCH, LENGTH, keys), np.int32)
    raw[..., 0] = 1
    return {"none": "", "ends": Fed(np.int32([keys, 2])), "keys": Fed(raw[:, 0]), "full": Fed(raw)}


@pytest.mark.parametrize("mask", masks(1))
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("past", [0, 3])
def test_attention(mask, causal, past):
    inputs = [Fed(random(BATCH, LENGTH, 7)), random(7, 3 * WIDTH) / 2, random(3 * WIDTH)]
    inputs.append(masks(LENGTH + past)[mask])
    inputs += (
        [Fed(random(2, BATCH, HEADS, past, SIZE))]
        if past
        else ["", random(1, HEADS, LENGTH, LENGTH)]
    )
    model = check_node(
        "Attention", *inputs, num_heads=HEADS, unidirectional=causal, outputs=1 + bool(past)
    )
    assert [step.kernel for step in model.steps() if step.op.endswith("attention")] != ["reference"]


def test_attention_with_its_own_sizes_scale_and_left_padding():
    inputs = Fed(random(BATCH, LENGTH, 7)), random(7, 30), random(30), Fed(np.int32([5, 4, 1, 2]))
    options = {"qkv_hidden_sizes": [12, 12, 6], "scale": 0.1, "mask_filter_value": -3.0}
    check_node("Attention", *inputs, num_heads=HEADS, **options)


@pytest.mark.parametrize("mask", masks(1))
@pytest.mark.parametrize("past", [0, 3])
def test_multi_head_attention(mask, past):
    keys = LENGTH if past else 8
    inputs = [Fed(random(BATCH, count, WIDTH)) for count in (LENGTH, keys, keys)]
    inputs += [random(3 * WIDTH), masks(keys + past)[mask], random(BATCH, 1, LENGTH, keys + past)]
    inputs += [Fed(random(BATCH, HEADS, past, SIZE)) for _ in range(2 * bool(past))]
    options = {"unidirectional": 1, "outputs": 3} if past else {}
    check_node("MultiHeadAttention", *inputs, num_heads=HEADS, **options)


def test_a_mask_of_lengths_and_offsets():
    mask = Fed(np.int32([4, 2, 0, LENGTH, 2 * LENGTH, 0, LENGTH, 2 * LENGTH]))
    x = Fed(random(BATCH, LENGTH, WIDTH))
    check_node(
        "Attention", x, random(WIDTH, 3 * WIDTH) / 2, random(3 * WIDTH), mask, num_heads=HEADS
    )
    check_node("MultiHeadAttention", x, x, x, "", mask, num_heads=HEADS)


def test_multi_head_attention_on_keys_that_are_split_already():
    inputs = Fed(random(BATCH, LENGTH, WIDTH)), *map(Fed, random(2, BATCH, HEADS, 8, SIZE))
    check_node("MultiHeadAttention", *inputs, num_heads=HEADS)


@pytest.mark.parametrize("packed", [2, 3])
def test_multi_head_attention_on_packed_inputs(packed):
    """The baseline's CPU kernel takes them only apart."""
    parts = random(BATCH, LENGTH, HEADS, 3, SIZE)
    apart = [parts[:, :, :, index].reshape(BATCH, LENGTH, WIDTH) for index in range(3)]
    g = Graph()
    y = g.MultiHeadAttention(*apart, num_heads=HEADS, domain="com.microsoft")
    inputs = [Fed(parts)] if packed == 3 else [Fed(apart[0]), Fed(parts[:, :, :, 1:])]
    expected = graphs.baseline_results(g.model(y), {})
    check_node("MultiHeadAttention", *inputs, num_heads=HEADS, baseline=lambda *_: expected)


@pytest.mark.parametrize(("kind", "most"), [("", 3), ("Simplified", 2)])
@pytest.mark.parametrize("skip_batch", [BATCH, 1])
def test_skip_normalisations(kind, most, skip_batch):
    for count in range(1, most + 1):
        g = Graph()
        operands = (
            g.input("x", ["b", "s", WIDTH]),
            random(skip_batch, LENGTH, WIDTH),
            *random(count, WIDTH),
        )
        add_node = getattr(g, f"Skip{kind}LayerNormalization")
        y, *statistics, total = add_node(*operands, epsilon=1e-3, outputs=4, domain="com.microsoft")
        inputs = {"x": random(BATCH, LENGTH, WIDTH)}
        check(g.model(y, *statistics, total), inputs)
        unread = check(g.model(y, total), inputs)
        g.nodes[-1].output[1:3] = ["", ""]
        assert graphs.computing_ops(check(g.model(y, total), inputs)) == graphs.computing_ops(
            unread
        )


def test_the_statistic_of_a_simplified_normalisation():
    inputs = Fed(random(BATCH, LENGTH, WIDTH)), random(WIDTH)
    graphs.check_node("SimplifiedLayerNormalization", *inputs, outputs=2)


def test_an_unsupported_output_is_an_error_only_if_it_is_read(g):
    x = g.input("x", [BATCH, LENGTH, WIDTH])
    y, *_, scores = g.MultiHeadAttention(
        x, x, x, num_heads=HEADS, outputs=4, domain="com.microsoft"
    )
    plain = g.model(y)
    del plain.graph.node[0].output[1:]
    inputs = {"x": random(BATCH, LENGTH, WIDTH)}
    check(g.model(y), inputs, baseline=lambda *_: graphs.baseline_results(plain, inputs))
    text = "output 3 of MultiHeadAttention"
    graphs.assert_fails(lambda: infini.load(g.model(scores)), text)
    graphs.assert_fails(lambda: infini.load(g.model(g.Neg(scores))), text)


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("count", [7, 8, 9])
def test_embed_layer_normalization(has_segments, count):
    tokens, segments, positions = (
        Fed(RNG.integers(0, n, (BATCH, LENGTH), np.int32)) for n in (9, 2, 6)
    )
    inputs = [tokens, segments if has_segments else "", random(9, WIDTH), random(6, WIDTH)]
    inputs += [random(2, WIDTH) if has_segments else "", *random(2, WIDTH)]
    inputs += [Fed(np.int32(np.arange(LENGTH) < [[5], [2]])), positions]
    check_node("EmbedLayerNormalization", *inputs[:count], epsilon=1e-3, outputs=3)


@pytest.mark.parametrize(
    ("op_type", "count"),
    [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)],
)
def test_gelu_variants(op_type, count):
    check_node(op_type, Fed(random(3, WIDTH) * 3), *random(count, WIDTH))


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul(flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    options = {name: flags >> bit & 1 for bit, name in enumerate(names)}
    check_node("FusedMatMul", *map(Fed, random(2, 3, 3, 3, 3)), alpha=0.5, **options)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(activation, parameters):
    inputs = Fed(random(1, 4, 5, 5)), random(6, 4, 3, 3), random(6), Fed(random(1, 6, 3, 3))
    options = {"activation_params": parameters} if parameters else {}
    check_node("FusedConv", *inputs, activation=activation, **options)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, {}) for name in ["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]),
        *((name, {"alpha": 0.2}) for name in ["Elu", "LeakyRelu", "ThresholdedRelu"]),
        *(
            (name, {"alpha": 0.2, "beta": 0.7})
            for name in ["HardSigmoid", "ParametricSoftplus", "ScaledTanh"]
        ),
        ("Selu", {"alpha": 1.5, "gamma": 0.7}),
    ],
)
def test_fused_gemm(activation, parameters):
    options = {f"activation_{name}": value for name, value in parameters.items()}
    inputs = Fed(random(3, 4)), random(5, 4), random(5)
    check_node("FusedGemm", *inputs, transB=1, activation=activation, **options)


def test_quantised_matmuls():
    weight, scales = RNG.integers(0, 256, (WIDTH, 5), np.uint8), np.abs(random(5))
    zeros, bias = RNG.integers(0, 256, 5, np.uint8), random(5)
    check_node("DynamicQuantizeMatMul", Fed(random(2, 3, WIDTH)), weight, scales, zeros, bias)
    a = Fed(RNG.integers(0, 256, (3, WIDTH), np.uint8))
    check_node("MatMulIntegerToFloat", a, weight, 0.1, scales, np.uint8(7), zeros, bias)


def test_operators_that_the_standard_lacks_or_took_over():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 3, 5, 5), np.float32), rng.standard_normal((7, 5), np.float32)

    def check(op_type, *inputs, **attributes):
        graphs.check_node(op_type, *map(Fed, inputs), domain="com.microsoft", **attributes)

    check("Inverse", a + 3 * np.eye(5, dtype=np.float32)[::-1])
    check("Trilu", a, np.int64(1), upper=0)
    check("GridSample", a, rng.uniform(-1, 1, (2, 4, 6, 2)).astype(np.float32), mode="bilinear")
    for metric in ("euclidean", "sqeuclidean"):
        check("CDist", a[0, 0], b, metric=metric)


def test_a_file_for_the_layout_of_one_cpu_is_refused_with_its_remedy(g):
    y = g.ReorderInput(g.input("x", [1, 16, 4, 4]), domain="com.microsoft.nchwc")
    graphs.assert_fails(lambda: infini.load(g.model(y)), "NCHWc", "ORT_ENABLE_EXTENDED")


def check_shared_cache(op_type, inputs, past, length, **attributes):
    """ONNX Runtime wants past and present in one buffer, and leaves the rest of it as it was."""
    g = Graph()
    fed = {f"x{index}": value for index, value in enumerate(inputs) if not isinstance(value, str)}
    for name, value in fed.items():
        g.input(name, value.shape, value.dtype)
    names = [f"x{index}" if f"x{index}" in fed else "" for index in range(len(inputs))]
    attributes |= {"domain": "com.microsoft", "num_heads": HEADS, "outputs": 1 + len(past)}
    outputs = getattr(g, op_type)(*names, **attributes)
    proto = g.model(*outputs)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in fed.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output(outputs[0])
    for output, index in zip(outputs[1:], past, strict=True):
        binding.bind_ortvalue_output(output, values[names[index]])
    session.run_with_iobinding(binding)
    expected = binding.copy_outputs_to_cpu()

    for index in past:
        fed[names[index]][..., length - inputs[0].shape[1] :, :] = np.nan
    y, *caches = infini.load(proto).run(fed).values()
    assert_close(y, expected[0])
    for cache, wanted in zip(caches, expected[1:], strict=True):
        assert cache.shape == wanted.shape
        assert_close(cache[..., :length, :], wanted[..., :length, :])


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("past", [0, 4])
@pytest.mark.parametrize("op_type", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
def test_caches_of_fixed_size(op_type, past, beams):
    rows, capacity = BATCH * beams, 9
    new = [random(rows, 1, WIDTH) for _ in range(3)]
    caches = [random(rows, HEADS, capacity, SIZE) for _ in range(2)]
    sources = RNG.integers(beams, size=(BATCH, beams, capacity), dtype=np.int32)
    bias = random(3 * WIDTH)
    if op_type == "MultiHeadAttention":
        inputs = [*new, bias, "", "", *caches, np.int32([past]), sources]
        check_shared_cache(op_type, inputs, [6, 7], past + 1)
    else:
        mask = np.int32(np.arange(past + 1) != 1) * np.ones((rows, 1), np.int32)
        inputs = [*new, mask, "", *caches, np.int32([past]), np.int32([beams]), sources, bias]
        check_shared_cache(op_type, inputs, [5, 6], past + 1, past_present_share_buffer=1)


def test_attention_with_a_cache_of_fixed_size(g):
    """ONNX Runtime has it only on GPUs. It is attention on the part of the cache that is used."""
    weights = [random(7, 3 * WIDTH) / 2, random(3 * WIDTH), ""]
    settings = {"num_heads": HEADS, "unidirectional": 1, "outputs": 2, "domain": "com.microsoft"}
    x, cache = g.input("x", [BATCH, 2, 7]), g.input("cache", [2, BATCH, HEADS, None, SIZE])
    growing = g.model(*g.Attention(x, *weights, cache, **settings))
    length = g.input("length", [1], np.int32)
    outputs = g.Attention(x, *weights, cache, "", length, past_present_share_buffer=1, **settings)
    model = infini.load(g.model(*outputs))
    fed = {x: random(BATCH, 2, 7), cache: random(2, BATCH, HEADS, 8, SIZE)}
    expected = graphs.baseline_results(growing, {**fed, cache: fed[cache][..., :3, :].copy()})
    y, present = model.run({**fed, length: [3]}).values()
    assert present.shape == fed[cache].shape
    assert_close([y, present[..., :5, :]], expected)
    graphs.assert_fails(lambda: model.run({**fed, length: [7]}), "the past length")


def test_quantized_embeddings():
    shapes = [(30, WIDTH), (LENGTH, WIDTH), (2, WIDTH), (WIDTH,), (WIDTH,)]
    tables = [RNG.integers(256, size=shape, dtype=np.uint8) for shape in shapes]
    ids = [Fed(RNG.integers(n, size=(BATCH, LENGTH), dtype=np.int32)) for n in (30, 2)]
    mask = Fed(np.int32(np.arange(LENGTH) < [[LENGTH], [2]]))
    scales, zeros = RNG.random(5, np.float32) / 50, RNG.integers(256, size=5, dtype=np.uint8)
    check_node("QEmbedLayerNormalization", *ids, *tables, mask, *scales, *zeros, outputs=2)


def test_the_parts_of_a_gated_delta_network():
    x, y, gates = (Fed(random(BATCH, LENGTH, width)) for width in (WIDTH, WIDTH, HEADS))
    for activation in ("silu", "sigmoid"):
        check_node("GatedRMSNorm", x, random(SIZE), y, activation=activation)
    check_node("GatedAdd", x, y, Fed(random(BATCH, LENGTH, 1)))
    check_node("ScaledSiLU", x, alpha=0.3)
    check_node("ScaledSiLU", x, np.float32(2))
    check_node("LinearAttentionGate", gates, random(HEADS), random(HEADS), gates, outputs=2)
    history = Fed(random(BATCH, LENGTH, 2))
    convolution = [x, random(LENGTH, 1, 3), random(LENGTH), history]
    check_node("CausalConvWithState", *convolution, activation="silu", outputs=2)
    recurrence = [x, y, x, Fed(random(BATCH, HEADS, SIZE, SIZE)), gates, gates]
    check_node("LinearAttention", *recurrence, q_num_heads=HEADS, kv_num_heads=HEADS, outputs=2)


def test_other_names_of_standard_operators():
    x = Fed(random(3, 4))
    check_node("ExpandDims", x, np.int32(-2))
    check_node("GatherND", x, np.array([[2, 1], [0, 3]]))
    check_node("TransposeMatMul", x, random(3, 5), transA=1, alpha=2.0)
