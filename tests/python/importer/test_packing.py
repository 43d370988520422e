"""Pack, Unpack and DequantizePacked against ONNX's own evaluator."""

import functools

import graphs
import infini
import numpy as np
import pytest
from graphs import Fed, Graph, assert_fails, reference_results
from onnx import TensorProto

check_node = functools.partial(graphs.check_node, opset=29, baseline=reference_results)

CODINGS = [{"bits": bits} for bits in range(1, 9)]
CODINGS += [{"radix": r, "group_size": n} for r, n in [(3, 5), (3, 39), (2, 62), (5, 3), (256, 7)]]

#: The values and the bytes of a block.
FORMATS = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
}


@pytest.mark.parametrize("coding", CODINGS, ids=str)
@pytest.mark.parametrize("words", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize("axis", [0, -1])
def test_packing_and_back(coding, words, axis):
    g = Graph(29)
    x = g.input("x", ["rows", "columns"], np.uint8)
    packed = g.Pack(x, axis=axis, output_type=words, **coding)
    back = g.Unpack(packed, g.Gather(g.Shape(x), np.array(axis)), axis=axis, **coding)
    radix = coding.get("radix") or 2 ** coding["bits"]
    runs = [{"x": g.rng.integers(0, radix, s, np.uint8)} for s in [(3, 131), (67, 1), (0, 4)]]
    graphs.check(g.model(packed, back), *runs, baseline=reference_results)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Random scales are also infinite or NaN.
def test_every_bit_of_a_block_format(name):
    g, (values, size) = Graph(29), FORMATS[name]
    inputs = {"x": g.rng.integers(0, 256, 600 * size, np.uint8)}
    y = g.DequantizePacked(
        g.input("x", ["n"], np.uint8), format=f"gguf:{name}", shape=[300, 2 * values]
    )
    (expected,) = reference_results(g.model(y), inputs)
    np.testing.assert_array_equal(infini.load(g.model(y)).run(inputs)[y], expected, strict=True)


def test_packed_weights_are_decoded_at_load():
    g = Graph(29)
    blocks = g.rng.integers(0, 40, 8 * 34, np.uint8)
    weight = g.DequantizePacked(blocks, format="gguf:q8_0", shape=[8, 32])
    y = g.Gemm(g.input("x", ["n", 32]), weight, transB=1)
    model = graphs.check(g.model(y), {"x": g.random(3, 32)}, baseline=reference_results)
    assert graphs.computing_ops(model) == ["matmul"]


@pytest.mark.parametrize(
    ("op_type", "count", "options", "text"),
    [
        ("Pack", None, {"bits": 7}, "holds 255"),
        ("Pack", None, {"bits": 9}, "from 1 to 8"),
        ("Pack", None, {"bits": 2, "radix": 3}, "either"),
        ("Pack", None, {"radix": 2, "group_size": 63}, "below 2^63"),
        ("Pack", None, {"bits": 8, "output_type": TensorProto.INT32}, "uint8 or uint32"),
        ("Unpack", 5, {"bits": 8}, "5 codes take 5 words"),
        ("Unpack", -1, {"bits": 8}, "count"),
        ("Unpack", 2**62, {"bits": 8}, "Unpack"),
        ("Unpack", 90, {"radix": 3, "group_size": 5}, "holds 255"),
        ("DequantizePacked", None, {"format": "gguf:iq2_xs", "shape": [256]}, "not supported"),
        ("DequantizePacked", None, {"format": "gguf:q4_0", "shape": [2, 16]}, "whole blocks"),
        ("DequantizePacked", None, {"format": "gguf:q4_0", "shape": [2, 32]}, "shape [36]"),
    ],
)
def test_refusals(op_type, count, options, text):
    inputs = [Fed(np.full(18, 255, np.uint8)), *([] if count is None else [np.array(count)])]
    assert_fails(lambda: check_node(op_type, *inputs, **options, baseline=lambda *_: []), text)
