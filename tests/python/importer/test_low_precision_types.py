"""Half, float8 and sub-byte types, and quantised operators."""

import infini
import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import Fed, Graph, assert_close, assert_fails, check, check_node, reference_results
from onnx import helper

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
FLOATS += ["float6_e2m3fn", "float6_e3m2fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
RNG = np.random.default_rng(0)


def cast(array, dtype, **options):
    g = Graph(28)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    y = g.Cast(g.input("x", array.shape, array.dtype), to=to, **options)
    return infini.load(g.model(y)).run({"x": array})[y]


def all_values(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = ml_dtypes.finfo(dtype).bits if "float" in name else ml_dtypes.iinfo(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("name", [*FLOATS, "float8_e8m0fnu", *INTEGERS])
def test_every_value_is_decoded(name):
    values = all_values(name)
    np.testing.assert_array_equal(cast(values, np.float32), values.astype(np.float32))


@pytest.mark.parametrize("name", INTEGERS)
@pytest.mark.parametrize("source", [np.float32, np.float16])
def test_every_narrow_integer_is_encoded(name, source):
    values = all_values(name)
    assert cast(values.astype(source), values.dtype).tobytes() == values.tobytes()


@pytest.mark.parametrize("name", FLOATS)
def test_every_half_is_rounded_like_ml_dtypes(name):
    dtype = getattr(ml_dtypes, name)
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = x[~np.isnan(x)]
    largest = float(ml_dtypes.finfo(dtype).max)
    for saturate, bounded in enumerate([x, x.clip(-largest, largest)]):
        actual = cast(x, dtype, saturate=saturate).astype(np.float32)
        np.testing.assert_array_equal(actual, bounded.astype(dtype).astype(np.float32))


@pytest.mark.parametrize(
    ("mode", "powers"), [("up", [1, 2, 2]), ("down", [1, 1, 1]), ("nearest", [1, 1, 2])]
)
def test_rounding_to_powers_of_two(mode, powers):
    actual = cast(np.float32([1, 1.25, 1.5, 0, np.inf]), ml_dtypes.float8_e8m0fnu, round_mode=mode)
    assert actual.astype(np.float64).tolist() == [*powers, 2.0**-127, 2.0**127]


@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS])
@pytest.mark.parametrize("where", ["raw", "typed", "external"])
def test_weights_of_an_odd_count(name, where, tmp_path):
    g = Graph(25)
    values = np.resize(all_values(name)[1:4], (3, 3))
    y = g.Transpose(g.constant(values, "w"))
    if where == "typed":
        g.initializers[0] = helper.make_tensor("w", g.initializers[0].data_type, [3, 3], values)
    path = tmp_path / "model.onnx"
    onnx.save(g.model(y), path, save_as_external_data=where == "external", size_threshold=0)
    assert infini.load(path).run({})[y].tobytes() == values.T.tobytes()


@pytest.mark.parametrize("name", ["float6_e2m3fn", "float6_e3m2fn"])
@pytest.mark.parametrize("count", [1, 2, 3, 61, 64])
def test_float6_codes_cross_bytes(name, count):
    g = Graph(28)
    values = np.random.default_rng(count).permutation(all_values(name))[:count]
    outputs = [g.Identity(g.constant(values)) for _ in range(2)]
    g.initializers[1].ClearField("raw_data")
    g.initializers[1].int32_data.extend(values.view(np.uint8).tolist())
    results = infini.load(g.model(*outputs)).run({}).values()
    assert [result.tobytes() for result in results] == [values.tobytes()] * 2


@pytest.mark.parametrize("name", ["float6_e2m3fn", "float6_e3m2fn"])
def test_quantising_to_float6(name):
    dtype, g = getattr(ml_dtypes, name), Graph(28)
    x, zero = g.random(999) * 8, np.zeros((), dtype)
    y = g.DequantizeLinear(g.QuantizeLinear(g.input("x", ["n"]), 0.5, zero), 0.5, zero)
    largest = float(ml_dtypes.finfo(dtype).max)
    expected = (x * 2).clip(-largest, largest).astype(dtype).astype(np.float32) / 2
    check(g.model(y), {"x": x}, tolerance=0, baseline=lambda *_: [expected])


def test_storage_types_are_not_computed_in():
    g = Graph(25)
    x = g.input("x", [2], ml_dtypes.float8_e5m2)
    assert_fails(lambda: infini.load(g.model(g.Sub(x, x))), "Sub", "float8_e5m2")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 4e-3), (ml_dtypes.bfloat16, 3e-2)])
def test_a_network_in_16_bit_floats(dtype, tolerance):
    def run(dtype):
        g = Graph(22)

        def weight(*shape):
            return (g.random(*shape) / 4).astype(ml_dtypes.bfloat16).astype(dtype)

        x = g.Elu(g.Conv(g.input("x", [1, 3, 6, 6], dtype), weight(8, 3, 3, 3), weight(8)))
        x = g.InstanceNormalization(g.ConvTranspose(x, weight(8, 4, 2, 2)), weight(4), weight(4))
        x = g.Reshape(
            g.Resize(x, "", "", np.array([1, 4, 6, 8]), mode="linear"), np.array([4, 6, 8])
        )
        x = g.GRU(x, weight(1, 15, 8), weight(1, 15, 5), hidden_size=5)
        y = g.Softmax(g.LayerNormalization(g.MatMul(x, weight(5, 9)), weight(9)))
        model = infini.load(g.model(y))
        assert all(
            step.kernel != "reference" for step in model.steps() if step.op in ("conv", "matmul")
        )
        return model.run({"x": weight(1, 3, 6, 6)})[y]

    actual = run(dtype)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual.astype(np.float32), run(np.float32), rtol=tolerance)


def extreme_bytes(dtype, *shape):
    """Mostly at the ends of the range, where sums pass what float32 holds and pairs saturate."""
    limits = np.iinfo(dtype)
    return RNG.choice([limits.min, limits.max - 2, limits.max], shape, p=[0.1, 0.3, 0.6]).astype(
        dtype
    )


@pytest.mark.parametrize("a_type", [np.uint8, np.int8])
@pytest.mark.parametrize("b_type", [np.uint8, np.int8])
@pytest.mark.parametrize("depth", [1, 37, 3001])
@pytest.mark.parametrize("is_weight", [True, False])
def test_integer_matmuls_are_exact(a_type, b_type, depth, is_weight):
    a, b = extreme_bytes(a_type, 2, 7, depth), extreme_bytes(b_type, depth, 19)
    a_zero, b_zero = extreme_bytes(a_type, 7), extreme_bytes(b_type, 19)
    expected = ((a.astype(int) - a_zero[:, None]) @ (b.astype(int) - b_zero)).astype(np.int32)
    inputs = Fed(a), b if is_weight else Fed(b), a_zero, b_zero
    check_node("MatMulInteger", *inputs, baseline=lambda *_: [expected])


@pytest.mark.parametrize(("channels", "groups"), [(4, 1), (200, 1), (200, 2), (6, 6)])
def test_integer_convolutions_are_exact(channels, groups):
    x, weight = (
        extreme_bytes(np.uint8, 1, channels, 4, 5),
        extreme_bytes(np.uint8, 6, channels // groups, 3, 3),
    )
    check_node("ConvInteger", Fed(x), weight, np.uint8(3), np.uint8(1), group=groups, pads=[1] * 4)
    inputs = [Fed(x), 0.5, np.uint8(3), weight, np.float32(2.0 ** -np.arange(1, 7))]
    inputs += [np.zeros(6, np.uint8), 2.0**14, np.uint8(9), RNG.integers(-9999, 9999, 6, np.int32)]
    check_node("QLinearConv", *inputs, group=groups, pads=[1] * 4)


def test_a_network_between_quantise_and_dequantise(g):
    def through(x, scale, zero):
        return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero), scale, zero)

    scales = np.float32(2.0 ** -np.arange(3, 8))
    weight = g.DequantizeLinear(RNG.integers(-9, 9, (5, 3, 3, 3), np.int8), scales, axis=0)
    x = through(g.input("x", ["n", 3, 6, 6]), 2.0**-5, np.uint8(120))
    check(
        g.model(through(g.Conv(x, weight), 0.125, np.int8(-3))),
        {"x": g.random(2, 3, 6, 6)},
        tolerance=0,
    )


@pytest.mark.parametrize("axis", [0, -1])
def test_blocks_may_end_short(axis):
    x = RNG.integers(-8, 8, (7, 7)).astype(ml_dtypes.int4)
    scales = np.moveaxis(Graph().random(2, 7), 0, axis)
    check_node(
        "DequantizeLinear",
        x,
        Fed(scales),
        axis=axis,
        block_size=4,
        opset=21,
        baseline=reference_results,
    )


def test_dynamic_quantisation_of_zeros(g):
    outputs = g.DynamicQuantizeLinear(g.input("x", ["n"]), outputs=3)
    check(
        g.model(*outputs),
        *({"x": x} for x in (np.zeros(3, "f"), g.random(999), -np.abs(g.random(9)))),
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights(g, indices):
    tensors = [
        onnx.numpy_helper.from_array(a, "w") for a in (np.float32([3, 4]), np.array(indices))
    ]
    sparse = helper.make_sparse_tensor(*tensors, [2, 3])
    proto = g.model(g.Add("w", g.Constant(sparse_value=sparse)))
    proto.graph.sparse_initializer.append(sparse)
    assert_close(*infini.load(proto).run({}).values(), np.float32([[0, 6, 0], [0, 0, 8]]))
