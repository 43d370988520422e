"""MoE and QMoE, against ONNX Runtime and a plain mixture in float64."""

import functools
import itertools

import graphs
import infini
import numpy as np
import pytest
from graphs import Fed, Graph, assert_close, assert_fails

RNG = np.random.default_rng(0)
EXPERTS, HIDDEN, INNER = 5, 96, 32
check_node = functools.partial(graphs.check_node, domain="com.microsoft")
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 1.5}
SWIGLU |= {"activation_alpha": 1.702, "activation_beta": 1.0}


def random(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def kernels(model):
    return {step.kernel.split(".")[0] for step in model.steps() if step.op == "grouped_matmul"}


@pytest.mark.parametrize("normalizes", [0, 1])
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity", "swiglu"])
def test_float_experts(activation, normalizes):
    settings = SWIGLU if activation == "swiglu" else {"activation_type": activation}
    width = INNER * (2 if activation == "swiglu" else 1)
    first = [random(EXPERTS, width, HIDDEN) / 9, random(EXPERTS, width)]
    second = [random(EXPERTS, HIDDEN, INNER), random(EXPERTS, HIDDEN)]
    tokens = [Fed(random(2, 7, HIDDEN)), Fed(random(14, EXPERTS).round())]  # With ties.
    settings = {**settings, "k": 2, "normalize_routing_weights": normalizes}
    assert kernels(check_node("MoE", *tokens, *first, *second, **settings)) == {"gemm"}


def mixture(x, scores, gate, linear, second):
    """Two SwiGLU experts a token."""
    y = np.zeros(x.shape)
    for token, row in enumerate(np.float64(x)):
        chosen = np.argsort(-scores[token])[:2]
        shares = np.exp(scores[token, chosen]) / np.exp(scores[token, chosen]).sum()
        for expert, share in zip(chosen, shares, strict=True):
            g = gate[expert] @ row
            y[token] += share * second[expert] @ (g / (1 + np.exp(-g)) * (linear[expert] @ row))
    return [y.astype(x.dtype)]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-3)])
@pytest.mark.parametrize("form", ["halves", "third layer", "silu"])
def test_the_forms_of_a_gated_expert(form, dtype, tolerance):
    """ONNX Runtime has these only on GPUs."""
    shapes = [(9, HIDDEN), (9, EXPERTS), *[(EXPERTS, INNER, HIDDEN)] * 2, (EXPERTS, HIDDEN, INNER)]
    x, scores, gate, linear, second = ((random(*shape) / 3).astype(dtype) for shape in shapes)
    layers = [gate, "", second, "", linear]
    settings = {"activation_type": "silu" if form == "silu" else "swiglu", "k": 2}
    if form == "halves":
        layers, settings["swiglu_fusion"] = [np.concatenate([gate, linear], 1), "", second], 2
    expected = mixture(x, np.float64(scores), gate, linear, second)
    settings |= {"baseline": lambda *_: expected, "tolerance": tolerance}
    check_node("MoE", Fed(x), Fed(scores), *layers, normalize_routing_weights=1, **settings)


def packed(values, bits):
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % (8 // bits))])
    parts = values.reshape(*values.shape[:-1], -1, 8 // bits) << np.arange(0, 8, bits)
    return parts.sum(-1).astype(np.uint8)


def quantized(rows, depth, bits, block_size, has_zeros):
    """The stored values, scales and zero points, and the weights that they stand for."""
    values = RNG.integers(2**bits, size=(EXPERTS, rows, depth))
    shape = (EXPERTS, rows, depth // block_size) if block_size else (EXPERTS, rows)
    scales = random(*shape) / 2**bits / 3
    zeros = RNG.integers(2**bits, size=shape) if has_zeros else np.full(shape, 2**bits // 2)

    def spread(blocks):
        return blocks.reshape(EXPERTS, rows, -1).repeat(block_size or depth, -1)

    weights = (values - spread(zeros)) * np.float64(spread(scales))
    return packed(values, bits), scales, packed(zeros, bits) if has_zeros else "", weights


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("block_size", [0, 16])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_quantized_experts_stay_quantized(bits, block_size, has_zeros):
    inner = INNER if block_size else 20  # Neither whole words nor whole panels.
    *first, weights = quantized(2 * inner, HIDDEN, bits, block_size, has_zeros)
    *second, last_weights = quantized(HIDDEN, inner, bits, block_size, has_zeros)
    settings = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2, "expert_weight_bits": bits}
    settings |= {"block_size": block_size} if block_size else {}
    for tokens, kind in itertools.product([1, 300], [np.asarray, Fed]):
        x, scores = random(tokens, HIDDEN), random(tokens, EXPERTS)
        layers = [kind(first[0]), first[1], "", *second[:2], *[""] * 4, first[2], second[2]]
        g = Graph()
        fed = {"x": x, "scores": scores} | ({"w": first[0]} if kind is Fed else {})
        names = [g.input(name, array.shape, array.dtype) for name, array in fed.items()]
        proto = g.model(
            g.QMoE(*names, *layers[len(names) - 2 :], domain="com.microsoft", **settings)
        )
        expected = mixture(x, scores, weights[:, ::2], weights[:, 1::2], last_weights)
        model = graphs.check(proto, fed, baseline=lambda *_, y=expected: y)
        assert kernels(model) == {f"int{bits}_panels"}
    options = infini._options.LoadOptions().to_core()
    options.reference_kernels = True
    reference = infini.Model(infini._loading.load_core(proto, options)[0])
    assert kernels(reference) == {"reference"}
    assert_close([*reference.run(fed).values()], expected)


@pytest.mark.parametrize("normalizes", [0, 1])
@pytest.mark.parametrize("has_own_shares", [False, True])
@pytest.mark.parametrize(("bits", "block_size"), [(4, 0), (4, 32), (8, 0)])
def test_quantized_experts_as_in_onnx_runtime(bits, block_size, has_own_shares, normalizes):
    first, scales, zeros, _ = quantized(2 * INNER, HIDDEN, bits, block_size, bool(block_size))
    second, last_scales, last_zeros, _ = quantized(
        HIDDEN, INNER, bits, block_size, bool(block_size)
    )
    inputs = [Fed(random(6, HIDDEN)), Fed(random(6, EXPERTS).round())]
    inputs += [first, scales, random(EXPERTS, 2 * INNER), second, last_scales]
    inputs += [random(EXPERTS, HIDDEN), "", "", "", zeros, last_zeros, ""]
    inputs += [Fed(np.abs(random(6, EXPERTS)))] * has_own_shares
    settings = {"k": 3, "expert_weight_bits": bits, "normalize_routing_weights": normalizes}
    settings |= {"block_size": block_size} if block_size else {}
    check_node("QMoE", *inputs, **settings, **SWIGLU)


@pytest.mark.parametrize(
    ("settings", "experts", "message"),
    [
        ({"use_sparse_mixer": 1}, EXPERTS, "use_sparse_mixer"),
        ({"k": EXPERTS + 1}, EXPERTS, "k"),
        ({}, EXPERTS + 1, "the router's scores"),
    ],
)
def test_what_does_not_fit(g, settings, experts, message):
    tokens = g.input("x", [3, HIDDEN]), g.input("scores", [3, experts])
    layers = random(EXPERTS, INNER, HIDDEN), "", random(EXPERTS, HIDDEN, INNER)
    proto = g.model(g.MoE(*tokens, *layers, domain="com.microsoft", **settings))
    assert_fails(lambda: infini.load(proto), "MoE", message)
