"""What ONNX Runtime's quantiser writes, against ONNX Runtime."""

import functools

import graphs
import infini
import numpy as np
import onnx
import pytest
from graphs import Fed, Graph
from onnxruntime import quantization

RNG = np.random.default_rng(0)


def coded(*shape, dtype=np.uint8):
    """Bytes, with their scale and zero point."""
    limits = np.iinfo(dtype)
    return [Fed(RNG.integers(limits.min, limits.max + 1, shape, dtype)), *coding(dtype)]


def coding(dtype, scale=0.03):
    return [np.float32(scale * RNG.uniform(0.8, 1.2)), dtype(RNG.integers(20, 100))]


def assert_within_a_step(op_type, *inputs, **attributes):
    g = Graph()
    fed = {f"x{index}": v.array for index, v in enumerate(inputs) if isinstance(v, Fed)}
    names = [
        g.input(f"x{index}", v.array.shape, v.array.dtype) if isinstance(v, Fed) else v
        for index, v in enumerate(inputs)
    ]
    proto = g.model(getattr(g, op_type)(*names, domain="com.microsoft", **attributes))
    [expected] = graphs.baseline_results(proto, fed)
    for optimize in (True, False):
        [actual] = infini.load(proto, optimize=optimize).run(fed).values()
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        steps = np.abs(actual.astype(int) - expected)
        assert steps.max() <= 1
        assert steps.mean() < 0.05


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("op_type", "shapes", "attributes"),
    [
        ("QLinearAdd", [(3, 50), (3, 50)], {}),
        ("QLinearAdd", [(3, 50), (50,)], {}),
        ("QLinearMul", [(3, 50), (3, 1)], {}),
        ("QLinearSigmoid", [(3, 50)], {}),
        ("QLinearLeakyRelu", [(3, 50)], {"alpha": 0.2}),
        ("QLinearGlobalAveragePool", [(2, 40, 3, 3)], {}),
        ("QLinearGlobalAveragePool", [(2, 3, 3, 40)], {"channels_last": 1}),
        ("QLinearAveragePool", [(2, 4, 7, 7)], {"kernel_shape": [3, 3], "strides": [2, 2]}),
    ],
)
def test_operators_on_bytes(op_type, shapes, attributes, dtype):
    inputs = [part for shape in shapes for part in coded(*shape, dtype=dtype)]
    assert_within_a_step(op_type, *inputs, *coding(dtype), **attributes)


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax(opset):
    x, scale, zero = coded(6, 4, 3)
    inputs = scale, zero, np.float32(1 / 256), np.uint8(0)
    g = Graph()
    y = g.QLinearSoftmax(g.input("x", [6, 4, 3], np.uint8), *inputs, axis=1)
    g.nodes[0].domain = "com.microsoft"
    g.nodes[0].attribute.append(graphs.helper.make_attribute("opset", opset))
    [expected] = graphs.baseline_results(g.model(y), {"x": x.array})
    actual = infini.load(g.model(y)).run({"x": x.array})[y]
    assert np.abs(actual.astype(int) - expected).max() <= 1


def test_concat_and_where():
    assert_within_a_step("QLinearConcat", *coding(np.uint8), *coded(3, 9), *coded(3, 20), axis=1)
    condition = Fed(RNG.random((3, 30)) < 0.5)
    assert_within_a_step("QLinearWhere", condition, *coded(3, 30), *coded(3, 30), *coding(np.uint8))


def weights(*shape):
    """Small enough for a baseline whose sums of two products saturate."""
    return RNG.integers(-64, 64, shape, np.int8)


def test_gemm():
    scales, bias = RNG.uniform(1e-3, 2e-3, 20).astype(np.float32), RNG.integers(-999, 999, 20)
    inputs = [*coded(5, 12), weights(20, 12), scales, np.zeros(20, np.int8), bias.astype(np.int32)]
    assert_within_a_step("QGemm", *inputs, *coding(np.uint8), transB=1, alpha=0.5)
    graphs.check_node("QGemm", *inputs, transB=1, domain="com.microsoft")


def test_attention():
    x, scale, zero = coded(2, 5, 8)
    bias, mask = RNG.standard_normal(36).astype(np.float32), Fed(np.int32([5, 3]))
    check = functools.partial(graphs.check_node, domain="com.microsoft", num_heads=3)
    check("QAttention", x, weights(8, 36), bias, scale, np.float32(2e-3), mask, zero, np.int8(0))


@pytest.mark.parametrize("channels_last", [0, 1])
def test_microsofts_convolution_and_pool(channels_last):
    weight = [weights(5, 6, 3, 3), np.float32(1e-3), np.int8(0)]
    inputs = [*coded(2, 6, 7, 6), *weight, *coding(np.uint8)]
    assert_within_a_step("QLinearConv", *inputs, channels_last=channels_last, pads=[1, 0, 1, 1])
    assert_within_a_step("NhwcMaxPool", coded(2, 6, 7, 5)[0], kernel_shape=[2, 3], strides=[2, 1])


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_lstm(tmp_path, per_channel):
    g = Graph(17)
    parts = [g.random(2, 32, 6) / 3, g.random(2, 32, 8) / 3, g.random(2, 64) / 3]
    y = g.LSTM(g.input("x", [9, 2, 6]), *parts, hidden_size=8, direction="bidirectional")
    proto, inputs = g.model(y), {"x": g.random(9, 2, 6)}
    proto.graph.output[0].CopyFrom(graphs.helper.make_tensor_value_info(y, 1, [9, 2, 2, 8]))
    options = {"per_channel": per_channel, "reduce_range": True}
    quantization.quantize_dynamic(proto, tmp_path / "bytes.onnx", **options)
    quantized = onnx.load(tmp_path / "bytes.onnx")
    assert [node.op_type for node in quantized.graph.node] == ["DynamicQuantizeLSTM"]
    graphs.check(quantized, inputs, tolerance=2e-3)


def small_network():
    g = Graph(17)
    x = g.Relu(g.Conv(g.input("x", [2, 3, 12, 12]), g.random(16, 3, 3, 3) / 5, g.random(16)))
    x = g.Add(g.Conv(x, g.random(16, 16, 3, 3) / 12, pads=[1] * 4), x)
    x = g.Flatten(g.GlobalAveragePool(g.Relu(x)))
    y = g.Gemm(x, g.random(10, 16), g.random(10), transB=1)
    proto = g.model(y)
    proto.graph.output[0].CopyFrom(graphs.helper.make_tensor_value_info(y, 1, [2, 10]))
    return proto, {"x": g.random(2, 3, 12, 12)}


def last_matmul_kernel(model):
    return [step.kernel for step in model.steps() if step.op == "matmul"][-1].split(".")[0]


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations"), [("QDQ", "QInt8"), ("QDQ", "QUInt8"), ("QOperator", "QUInt8")]
)
def test_a_statically_quantised_network_stays_in_int8(tmp_path, form, activations, per_channel):
    proto, inputs = small_network()
    quantization.quantize_static(
        proto,
        tmp_path / "bytes.onnx",
        Samples(inputs),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=per_channel,
        reduce_range=True,
    )
    model = graphs.check(onnx.load(tmp_path / "bytes.onnx"), inputs, tolerance=0.02)
    steps = graphs.computing_ops(model)
    assert steps[:4] == ["quantize", "quantized_conv", "quantized_conv", "quantized_add"]
    assert steps[-2:] == ["matmul", "dequantize"]
    assert last_matmul_kernel(model) in graphs.INT8_GEMMS
    assert "reference" not in [step.kernel for step in model.steps()]


def test_a_dynamically_quantised_layer_is_one_product(g):
    x = g.input("x", ["n", 7, 24])
    codes, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    sums = g.MatMulInteger(codes, weights(24, 24), zero, np.zeros(24, np.int8))
    scaled = g.Mul(g.Cast(sums, to=1), g.Mul(scale, np.abs(g.random(24)) / 50))
    y = g.Relu(g.Add(g.Add(scaled, g.random(24)), x))
    model = graphs.check(g.model(y), {"x": g.random(3, 7, 24)}, {"x": g.random(1, 7, 24)})
    assert graphs.computing_ops(model)[-1] == "matmul"
    assert last_matmul_kernel(model) in graphs.INT8_GEMMS


def test_weights_that_are_not_quantised_stay_floats(g):
    x = g.DequantizeLinear(g.input("x", [5, 24], np.uint8), 0.1, np.uint8(9))
    inputs = {"x": RNG.integers(0, 256, (5, 24), np.uint8)}
    model = graphs.check(g.model(g.MatMul(x, g.random(24, 8))), inputs)
    assert graphs.computing_ops(model) == ["dequantize", "matmul"]


@pytest.mark.parametrize("small", [1, 1e-3, 1e-12])
def test_a_small_weight_beside_a_large_one_is_not_rounded_to_zero(g, small):
    x = g.DequantizeLinear(g.input("x", [1, 2], np.uint8), 1.0, np.uint8(0))
    y = g.MatMul(x, np.float32([[30000], [small]]))
    actual = infini.load(g.model(y)).run({"x": np.uint8([[0, 200]])})[y]
    np.testing.assert_allclose(actual, [[200 * small]], rtol=1e-6)
