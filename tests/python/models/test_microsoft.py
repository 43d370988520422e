"""The com.microsoft operators against ONNX Runtime."""

import functools

import graphs
import numpy as np
import pytest
from graphs import Fed, Graph, check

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


def test_multi_head_attention_on_keys_that_are_split_already():
    inputs = Fed(random(BATCH, LENGTH, WIDTH)), *map(Fed, random(2, BATCH, HEADS, 8, SIZE))
    check_node("MultiHeadAttention", *inputs, num_heads=HEADS)


@pytest.mark.parametrize("packed", [2, 3])
def test_multi_head_attention_on_packed_inputs(packed):
    """The peer's CPU kernel takes them only apart."""
    parts = random(BATCH, LENGTH, HEADS, 3, SIZE)
    apart = [parts[:, :, :, index].reshape(BATCH, LENGTH, WIDTH) for index in range(3)]
    g = Graph()
    y = g.MultiHeadAttention(*apart, num_heads=HEADS, domain="com.microsoft")
    inputs = [Fed(parts)] if packed == 3 else [Fed(apart[0]), Fed(parts[:, :, :, 1:])]
    expected = graphs.peer_results(g.model(y), {})
    check_node("MultiHeadAttention", *inputs, num_heads=HEADS, peer=lambda *_: expected)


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
        y, _, _, total = add_node(*operands, epsilon=1e-3, outputs=4, domain="com.microsoft")
        g.nodes[-1].output[1:3] = ["", ""]
        check(g.model(y, total), {"x": random(BATCH, LENGTH, WIDTH)})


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


def test_fused_gemm():
    options = {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.2}
    check_node("FusedGemm", Fed(random(3, 4)), random(5, 4), random(5), **options)


def test_quantised_products():
    weight, scales = RNG.integers(0, 256, (WIDTH, 5), np.uint8), np.abs(random(5))
    zeros, bias = RNG.integers(0, 256, 5, np.uint8), random(5)
    check_node("DynamicQuantizeMatMul", Fed(random(2, 3, WIDTH)), weight, scales, zeros, bias)
    a = Fed(RNG.integers(0, 256, (3, WIDTH), np.uint8))
    check_node("MatMulIntegerToFloat", a, weight, 0.1, scales, np.uint8(7), zeros, bias)
