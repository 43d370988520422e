"""Float weights are stored in 16 bits where that is exact, or quantised on request."""

import pickle

import infini
import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, assert_fails, check
from ml_dtypes import bfloat16
from onnx import TensorProto, numpy_helper

DEPTH, WIDTH = 130, 131
BLOCK = 32
HALVES = pytest.mark.parametrize("half", [bfloat16, np.float16])
QUANTIZED = pytest.mark.parametrize("weights", ["int8", "int4"])


def exact(g, half=bfloat16, shape=(DEPTH, WIDTH)):
    return g.random(*shape).astype(half).astype(np.float32)


def panels(model, inputs):
    """The encodings that the kernels of a run read."""
    kernels = [step.kernel for step in model.steps(inputs)]
    return [kernel.split("_")[0] for kernel in kernels if "_panels." in kernel]


def product_model(weight):
    g = Graph()
    return g.model(g.MatMul(g.input("x", ["rows", len(weight)], weight.dtype), weight))


def multiply(model, x):
    (y,) = model.run({"x": x}).values()
    return y


def product(x, weight):
    return (x.astype(np.float64) @ weight.astype(np.float64)).astype(np.float32)


def assert_same_numbers(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


@HALVES
@pytest.mark.parametrize("shape", [(128, 128), (131, 127), (1543, 37), (1, 16385), (16385, 1)])
def test_products_of_any_size(g, half, shape, load, on_cpu):
    weight = exact(g, half, shape)
    one, three = (load(product_model(weight), threads) for threads in (1, 3))
    for rows in (1, 2, 3, 5, 7, 13, 70, 0) if on_cpu else (2,):
        x = g.random(rows, shape[0])
        assert_close(multiply(one, x), product(x, weight))
        assert_same_numbers(multiply(three, x), multiply(one, x))
    if on_cpu:
        assert panels(one, {"x": g.random(1, shape[0])}) == [np.dtype(half).name]


@pytest.mark.parametrize("weights", [None, "int8", "int4"])
def test_threads_that_share_a_large_product_change_no_bit(g, weights):
    proto = product_model(exact(g, shape=(801, 1003)))
    one, three = (infini.load(proto, threads=threads, weights=weights) for threads in (1, 3))
    for rows in (1, 2, 40):
        x = g.random(rows, 801)
        assert_same_numbers(multiply(three, x), multiply(one, x))


@pytest.mark.parametrize(
    ("half", "value", "stored"),
    [
        (bfloat16, 2.0**-133, "bfloat16"),
        (bfloat16, -0.0, "bfloat16"),
        (bfloat16, -np.inf, "bfloat16"),
        (bfloat16, np.nan, "bfloat16"),
        (bfloat16, 2.0**127, "bfloat16"),
        (bfloat16, 2.0**-134, "float32"),
        (bfloat16, 1 + 2.0**-23, "float32"),
        (np.float16, 2.0**-24, "float16"),
        (np.float16, -1023 * 2.0**-24, "float16"),
        (np.float16, -0.0, "float16"),
        (np.float16, 65504, "float16"),
        (np.float16, np.inf, None),
        (np.float16, np.nan, None),
        (np.float16, 65536, "float32"),
        (np.float16, 2.0**-25, "float32"),
        (np.float16, 3 * 2.0**-25, "float32"),
        (np.float16, 2047 * 2.0**-25, "float32"),
        (np.float16, 1 + 2.0**-11, "float32"),
    ],
)
def test_a_special_value_at_the_very_end(g, half, value, stored):
    table = exact(g, half, (521, 129))
    table[-1, -1] = value
    name = g.constant(table)
    rows = g.Gather(name, g.input("ids", ["n"], np.int64))
    model = infini.load(g.model(rows, g.Gemm(g.input("x", [1, 129]), name, transB=1)))
    inputs = {"ids": np.arange(521), "x": np.eye(129, dtype=np.float32)[-1:]}
    gathered, column = model.run(inputs).values()
    assert_same_numbers(gathered, table)
    np.testing.assert_array_equal(column[0], table[:, -1])
    assert stored is None or panels(model, inputs) == [stored] * 2


@HALVES
@pytest.mark.parametrize("transposes", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize(
    ("bias", "factors"),
    [
        ((WIDTH,), {}),
        ((3, 1), {}),
        ((3, WIDTH), {}),
        ((), {}),
        ((WIDTH,), {"alpha": 0.3}),
        ((1, WIDTH), {"beta": 0.7}),
    ],
)
def test_gemm(g, half, transposes, bias, factors):
    x, weight = g.random(3, DEPTH), exact(g, half)
    x, weight = (m.T.copy() if flag else m for m, flag in zip((x, weight), transposes, strict=True))
    options = {"transA": transposes[0], "transB": transposes[1], **factors}
    y = g.Relu(g.Gemm(g.input("x", x.shape), weight, g.random(*bias), **options))
    model = check(g.model(y), {"x": x})
    assert factors or panels(model, {"x": x}) == [np.dtype(half).name]


@pytest.mark.parametrize("shape", [(DEPTH,), (2, 3, DEPTH), (2, 1, 3, DEPTH)])
@pytest.mark.parametrize("residual", [(WIDTH,), (1,), (4, 1, 1, 1, WIDTH)])
def test_a_transposed_weight_with_a_bias_and_a_residual(g, shape, residual):
    x = g.input("x", [*(f"x{axis}" for axis in range(len(shape) - 1)), DEPTH])
    other = g.input("r", [f"r{axis}" for axis in range(len(residual))])
    y = g.Add(g.MatMul(x, g.Transpose(exact(g, shape=(WIDTH, DEPTH)))), g.random(WIDTH))
    inputs = {"x": g.random(*shape[::-1]).T, "r": g.random(*residual)}
    assert panels(check(g.model(g.Gelu(g.Add(y, other))), inputs), inputs) == ["bfloat16"]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_look_ups(g, tied, dtype, load):
    table = exact(g)
    rows = g.Gather(table, g.input("ids", ["n", "m"], dtype))
    model = load(g.model(rows, *([g.MatMul(rows, table.T)] if tied else [])))
    for bad in (DEPTH, -DEPTH - 1):
        assert_fails(lambda bad=bad: model.run({"ids": dtype([[0, bad]])}), str(bad))
    for ids in (dtype([[0, -1, 7], [-DEPTH, DEPTH - 1, 7]]).T, np.zeros((2, 0), dtype)):
        assert_same_numbers(model.run({"ids": ids})[rows], table[ids])


SECOND_USES = {
    "output": lambda g, weight: weight,
    "sum": lambda g, weight: g.Add(weight, g.ReduceSum("x")),
    "folded": lambda g, weight: g.ReduceMax(weight, [0]),
    "shape": lambda g, weight: g.Shape(weight),
    "left factor": lambda g, weight: g.MatMul(weight, g.Transpose("x")),
    "both factors": lambda g, weight: g.MatMul(weight, weight),
    "transposed": lambda g, weight: g.Gemm("x", weight, transB=1),
    "scaled": lambda g, weight: g.Gemm("x", weight, alpha=0.3),
    "scaled after": lambda g, weight: g.Mul(g.MatMul(g.Neg("x"), weight), g.random(DEPTH)),
    "rows": lambda g, weight: g.Gather(weight, g.ArgMax("x", axis=1)),
    "columns": lambda g, weight: g.Gather(weight, g.ArgMax("x", axis=1), axis=1),
    "one row": lambda g, weight: g.Gather(weight, g.ArgMax(g.Reshape("x", [-1]), keepdims=0)),
    "addend": lambda g, weight: g.Gemm(g.Expand("x", [DEPTH, 1]), weight, weight),
}


@pytest.mark.parametrize("use", SECOND_USES)
@pytest.mark.parametrize("is_first", [False, True])
def test_a_weight_with_a_second_use(g, use, is_first):
    x, weight = g.input("x", ["n", DEPTH]), g.constant(exact(g, shape=(DEPTH, DEPTH)))
    uses = [lambda g, weight: g.MatMul(x, weight), SECOND_USES[use]]
    outputs = [add(g, weight) for add in (uses[::-1] if is_first else uses)]
    proto = g.model(*outputs)
    if use == "output":
        declared = onnx.helper.make_tensor_value_info(weight, TensorProto.FLOAT, None)
        proto.graph.output[outputs.index(weight)].CopyFrom(declared)
    inputs = {"x": g.random(1, DEPTH)}
    assert "bfloat16" in panels(check(proto, inputs), inputs)


def test_a_weight_in_a_constant_node(g):
    weight = g.Constant(value=numpy_helper.from_array(exact(g)))
    inputs = {"x": g.random(2, DEPTH)}
    model = check(g.model(g.MatMul(g.input("x", [2, DEPTH]), weight)), inputs)
    assert panels(model, inputs) == ["bfloat16"]


def test_a_weight_that_an_input_may_replace(g, load):
    default, given, x = exact(g), g.random(DEPTH, WIDTH), g.random(2, DEPTH)
    g.constant(default, g.input("w", [DEPTH, WIDTH]))
    y = g.MatMul(g.input("x", [2, DEPTH]), "w")
    model = load(g.model(y))
    assert_close(model.run({"x": x})[y], product(x, default))
    assert_close(model.run({"x": x, "w": given})[y], product(x, given))


def test_weights_in_branches_and_loops(g):
    shape = (DEPTH, DEPTH)
    x, shared = g.input("x", [2, DEPTH]), g.constant(exact(g, shape=shape) / 16)
    body = g.inner("body.")
    body.input("i", [], np.int64)
    go, carried = body.input("go", [], bool), body.input("carried", [2, DEPTH])
    step = body.MatMul(body.MatMul(carried, shared), exact(g, np.float16, shape))
    then, otherwise = g.inner("then."), g.inner("else.")
    looped = then.Loop(np.array(2), "", x, body=body.graph(body.Identity(go), step))
    branches = {
        "then_branch": then.graph(looped),
        "else_branch": otherwise.graph(otherwise.MatMul(x, otherwise.Neg(shared))),
    }
    y = g.MatMul(g.If(g.input("flag", [], bool), **branches), shared)
    runs = [{"x": g.random(2, DEPTH), "flag": np.array(flag)} for flag in (False, True)]
    assert set(panels(check(g.model(y), *runs), runs[1])) == {"bfloat16", "float16"}


@pytest.mark.parametrize("storage", ["external", "float_data"])
@pytest.mark.parametrize("is_exact", [False, True])
def test_other_ways_to_store_a_weight(g, tmp_path, storage, is_exact):
    weight, x = exact(g, shape=(300, 301)), g.random(2, 300)
    weight[-1, -1] += 0 if is_exact else 1e-5
    proto = product_model(weight)
    if storage == "float_data":
        proto.graph.initializer[0].ClearField("raw_data")
        proto.graph.initializer[0].float_data.extend(weight.ravel())
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=storage == "external")
    model = infini.load(tmp_path / "model.onnx")
    assert_close(multiply(model, x), product(x, weight))
    assert panels(model, {"x": x}) == ["bfloat16"] * is_exact


@HALVES
@pytest.mark.parametrize("weights", [None, "int8"])
def test_a_model_in_halves(g, half, weights, load, on_cpu):
    table, bias = g.random(WIDTH, DEPTH).astype(half), g.random(WIDTH).astype(half)
    rows = g.Gather(table, g.input("ids", ["n"], np.int64))
    y = g.Add(g.MatMul(rows, table.T), bias)
    model, inputs = load(g.model(y), weights=weights), {"ids": np.array([3, -1])}
    actual = model.run(inputs)[y]
    assert actual.dtype == half
    expected = product(table[inputs["ids"]], table.T) + bias.astype(np.float32)
    assert_close(actual.astype(np.float32), expected, 1e-2)
    assert not on_cpu or panels(model, inputs) == [weights or np.dtype(half).name] * 2


@pytest.mark.parametrize("half", [bfloat16, np.float16, np.float32])
@pytest.mark.parametrize("changed", [None, (0, 0), (-1, -1), (128, 5)])
def test_tied_and_almost_tied_tables(g, half, changed):
    table = exact(g, half)
    head = table.copy()
    if changed:
        head[changed] = 8
    rows = g.Gather(table, g.input("ids", ["n"], np.int64))
    inputs = {"ids": np.arange(DEPTH)}
    model = check(g.model(rows, g.MatMul(rows, head.T)), inputs)
    assert ("get_rows" in [step.op for step in model.steps(inputs)]) == (changed is None)


def test_nothing_is_encoded_without_optimising(g):
    model = infini.load(product_model(exact(g)), optimize=False)
    assert panels(model, {"x": g.random(1, DEPTH)}) == []


def recovered(model, depth):
    return multiply(model, np.eye(depth, dtype=np.float32))


def assert_quantized(actual, weight, weights):
    """Each error is within a step of its block. Refitting 4 bits may clip by more than half."""
    for start in range(0, len(weight), BLOCK):
        block = weight[start : start + BLOCK].astype(np.float64)
        error = np.abs(actual[start : start + BLOCK] - block).max(axis=0)
        largest = np.abs(block).max(axis=0)
        assert (error <= largest * (0.51 / 127 if weights == "int8" else 2 / 15)).all()


@QUANTIZED
@pytest.mark.parametrize("shape", [(128, 128), (33, 499), (801, 23), (1, 16385)])
@pytest.mark.parametrize("optimize", [True, False])
def test_quantized_products(g, weights, shape, optimize, load, on_cpu):
    weight = g.random(*shape)
    model = load(product_model(weight), weights=weights, optimize=optimize)
    stored = recovered(model, shape[0])
    assert_quantized(stored, weight, weights)
    assert (stored != weight).any()
    for rows in (1, 2, 3, 5, 17):
        x = g.random(rows, shape[0])
        assert_close(multiply(model, x), product(x, stored))
    assert not on_cpu or panels(model, {"x": x}) == [weights]


@QUANTIZED
@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
@pytest.mark.parametrize("offset", [0, 50, -50])
def test_quantized_blocks_of_any_size_and_offset(g, weights, scale, offset):
    weight = g.random(128, 128)
    weight[32:64] = (weight[32:64] + offset) * scale
    weight[64:96, :5] = offset
    stored = recovered(infini.load(product_model(weight), weights=weights), 128)
    assert_quantized(stored, weight, weights)


@QUANTIZED
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_block_that_is_not_finite_spoils_only_its_column(g, weights, value):
    weight = g.random(128, 128)
    weight[40, 9] = value
    model = infini.load(product_model(weight), weights=weights)
    for rows in (1, 20):
        is_finite = np.isfinite(multiply(model, g.random(rows, 128)))
        assert (is_finite == (np.arange(128) != 9)).all()


@QUANTIZED
def test_a_tied_table_keeps_8_bits(g, weights, load):
    table = g.random(WIDTH, DEPTH)
    rows = g.Gather(table, g.input("ids", ["n"], np.int64))
    model = load(g.model(rows, g.MatMul(rows, table.T)), weights=weights)
    stored, logits = model.run({"ids": np.arange(WIDTH)}).values()
    assert_quantized(stored.T, table.T, "int8")
    assert_close(logits, product(stored, stored.T))


@QUANTIZED
def test_a_small_matrix_is_not_quantized(g, weights):
    weight = g.random(127, 129)
    assert_same_numbers(recovered(infini.load(product_model(weight), weights=weights), 127), weight)


def test_pickling_keeps_the_options(g, tmp_path):
    proto, x = product_model(g.random(DEPTH, WIDTH)), g.random(3, DEPTH)
    onnx.save(proto, tmp_path / "model.onnx")
    names = [proto.graph.output[0].name]
    model = infini.load(tmp_path / "model.onnx", weights="int4", last_position=names)
    assert_same_numbers(multiply(pickle.loads(pickle.dumps(model)), x), multiply(model, x))


@pytest.mark.parametrize("value", ["int2", "", "INT8", 8, True, ["int8"]])
def test_bad_values_of_weights(g, value):
    assert_fails(lambda: infini.load(product_model(exact(g)), weights=value), "weights must be")


def test_more_small_weights_than_one_slab_holds(g):
    """A large model's lie side by side in blocks of 32 MB."""
    weights = [g.random(700, 700 + index) for index in range(24)]
    x = g.input("x", [1, 700])
    model = infini.load(g.model(*(g.MatMul(x, weight) for weight in weights)))
    row = g.random(1, 700)
    for result, weight in zip(model.run({"x": row}).values(), weights, strict=True):
        assert_close(result, product(row, weight))
