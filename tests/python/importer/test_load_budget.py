"""A small file cannot make its load expensive, and a real one keeps its folding."""

import itertools
import subprocess
import sys

import infini
import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, assert_fails, check, computing_ops
from onnx import helper, numpy_helper

MIB = 2**20
#: Elements of a float32 tensor that is just beyond a small file's budget.
TOO_MANY = 33 * MIB

PEAK_OF_LOAD = """
import sys, infini
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = peak()
try:
    infini.load(sys.argv[1], threads=1)
except infini.Error as error:
    print(error, file=sys.stderr)
print(peak() - before)
"""


def load_in_a_new_process(proto, folder):
    """Returns the growth of the peak memory, and the error if there was one."""
    onnx.save(proto, folder / "model.onnx")
    command = [sys.executable, "-c", PEAK_OF_LOAD, folder / "model.onnx"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return int(done.stdout), done.stderr


def ints(*values):
    return np.array(values)


def filled(g, *shape):
    return g.ConstantOfShape(ints(*shape), value=numpy_helper.from_array(np.float32([0.5])))


def tiled(g, *shape):
    return g.Tile(g.random(*[1] * len(shape)), ints(*shape))


def chain(g, x):
    outputs = [tiled(g, 8 * MIB)]
    for _ in range(40):
        outputs.append(g.Neg(outputs[-1]))
    return outputs[-1:]


def overlapping_slices(g, x):
    matrix = tiled(g, 2048, 4096)
    return [g.MatMul(x, g.Slice(matrix, ints(n), ints(n + 2048), ints(1))) for n in range(60)]


def sparse(g, x):
    tensors = [numpy_helper.from_array(array, "w") for array in (g.random(1), ints(5))]
    return [g.Constant(sparse_value=helper.make_sparse_tensor(*tensors, [2**14, 2**14]))]


def padded_convolution(g, x):
    image, weight = g.random(1, 4, 3, 3), g.random(4, 4, 3, 3)
    return [g.Conv(image, weight, pads=[2**12] * 4, strides=[2**12] * 2)]


def one_filter_per_group(g, x):
    return [g.Conv(g.input("image", [1, 2**22, 1]), tiled(g, 64, 2**16, 1), group=64)]


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: [tiled(g, 256 * MIB)],
        lambda g, x: [tiled(g, 8 * MIB) for _ in range(40)],
        lambda g, x: [g.Range(0.0, 2.0**28, 1.0)],
        lambda g, x: [g.Exp(g.Expand(1.0, ints(2**14, 2**14)))],
        lambda g, x: [g.Trilu(filled(g, 2**14, 2**14))],
        lambda g, x: [g.MatMul(x, filled(g, 2**14, 2**14))],
        lambda g, x: [g.MatMul(x, tiled(g, 8 * MIB, 1))],
        lambda g, x: [g.Reshape(g.Expand(g.random(2, 1), ints(2, 2**27)), ints(-1))],
        lambda g, x: [g.Resize(g.random(4), "", "", ints(24 * MIB), mode="cubic")],
        lambda g, x: [g.DFT(g.random(1, 4, 1), np.array(8 * MIB + 1))],
        lambda g, x: [g.MatMulInteger(g.Cast(x, to=2), g.Expand(np.uint8(3), ints(2**13, 2**13)))],
        chain,
        overlapping_slices,
        sparse,
        padded_convolution,
        one_filter_per_group,
    ],
)
def test_a_small_file_takes_little_memory_at_load(g, build, tmp_path):
    proto = g.model(*build(g, g.input("x", ["rows", "depth"])))
    growth, error = load_in_a_new_process(proto, tmp_path)
    assert error == ""
    assert growth < 384 * MIB


def doubling_functions(depth, leaf, name_length=1):
    """F0 calls F1 twice, and so on, so `leaf` occurs 2**depth times."""

    def function(index, nodes):
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
        return helper.make_function("local", f"F{index}", ["a"], ["b"], nodes, opsets)

    def calls(index):
        pairs = itertools.pairwise("atb")
        return [
            helper.make_node(f"F{index}", [i], [o], o * name_length, domain="local")
            for i, o in pairs
        ]

    return [function(index, calls(index + 1)) for index in range(depth)] + [function(depth, leaf)]


def adding(**constant):
    return [
        helper.make_node("Constant", [], ["c"], **constant),
        helper.make_node("Add", ["a", "c"], ["b"]),
    ]


@pytest.mark.parametrize(
    "functions",
    [
        doubling_functions(19, [helper.make_node("Neg", ["a"], ["b"])]),
        doubling_functions(17, [helper.make_node("Neg", ["a"], ["b"])], name_length=200),
        doubling_functions(18, adding(value_floats=[0.5] * 1000)),
    ],
)
def test_functions_cannot_expand_out_of_proportion(g, functions, tmp_path):
    proto = g.model(g.F0(g.input("x", ["n"]), domain="local"), functions=functions)
    growth, error = load_in_a_new_process(proto, tmp_path)
    assert "too large for a file of its size" in error
    assert growth < 384 * MIB


def test_all_calls_of_a_function_share_its_tensors(g, tmp_path):
    functions = doubling_functions(12, adding(value=numpy_helper.from_array(g.random(2**15))))
    proto = g.model(g.F0(g.input("x", ["n"]), domain="local"), functions=functions)
    growth, error = load_in_a_new_process(proto, tmp_path)
    assert error == ""
    assert growth < 64 * MIB


@pytest.mark.parametrize(
    ("build", "op"),
    [
        (lambda g: g.Conv(filled(g, 1, 1, 2048, 2048), filled(g, 1, 1, 1024, 1024)), "conv"),
        (lambda g: g.MaxPool(filled(g, 1, 1, 2048, 2048), kernel_shape=[1024] * 2), "max_pool"),
        (lambda g: g.MatMul(*[g.Expand(ints(1), ints(2000, 2000))] * 2), "matmul"),
        (lambda g: g.Det(filled(g, 4000, 4000)), "determinant"),
    ],
)
def test_long_work_is_left_to_the_run(g, build, op):
    assert op in computing_ops(infini.load(g.model(build(g))))


def test_what_is_left_to_the_run_is_right(g):
    row, indices = g.random(1024), ints(3, TOO_MANY - 1)
    picked = g.Gather(g.Tile(row, ints(TOO_MANY // 1024)), g.input("i", [2], np.int64))
    model = infini.load(g.model(picked))
    assert "tile" in computing_ops(model)
    assert_close(model.run({"i": indices})[picked], row[indices % 1024], 0)


def test_a_large_sparse_weight_is_made_dense_in_the_run(g):
    values, places = g.random(2), ints(7, TOO_MANY - 2)
    tensors = [numpy_helper.from_array(array, "w") for array in (values, places)]
    picked = g.Gather(g.Reshape("w", ints(-1)), ints(0, *places))
    proto = g.model(picked)
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*tensors, [33, MIB]))
    assert_close(infini.load(proto).run({})[picked], np.float32([0, *values]), 0)
    proto.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, None))
    assert_fails(lambda: infini.load(proto), '"w" is too large', "store it dense")


def test_a_weight_that_is_too_thin_to_pack_still_multiplies(g):
    x = g.rng.integers(-2, 3, (1, MIB)).astype(np.float32)
    y = g.MatMul(g.input("x", x.shape), filled(g, MIB, 1))
    assert_close(infini.load(g.model(y)).run({"x": x})[y], x.sum(1, keepdims=True) / 2, 0)


def test_rewrites_and_lowerings_cope_with_a_spent_budget(g):
    codes = g.rng.integers(0, 256, (64, 64), np.uint8)
    arrays = g.random(16, 16, 3, 3), g.random(64, 64), codes
    filters, weight, stored = map(g.Identity, arrays)  # What they earn is spent next.
    for power in range(27, 9, -1):
        for _ in range(2):
            g.Expand(np.uint8(0), ints(2**power + len(g.nodes)))
    image = g.Conv(g.input("x", [1, 16, 6, 6]), filters)
    outputs = (
        g.Mul(image, g.random(16, 1, 1)),
        g.MatMulInteger(g.input("bytes", [2, 64], np.uint8), stored),
        g.MatMul(g.Reshape(image, ints(4, 64)), g.DequantizeLinear(stored, 0.01)),
        g.Mul(weight, g.Sigmoid(weight)),
        g.Reshape(image, g.Cast(g.Floor(np.float32([2.5, 128.5])), to=onnx.TensorProto.INT64)),
    )
    model = check(g.model(*outputs), {"x": g.random(1, 16, 6, 6), "bytes": codes[:2]})
    assert {"mul", "dequantize", "silu"} <= set(computing_ops(model))
    assert model.outputs[-1].shape == (2, 128)


def test_masks_and_rotary_tables_are_folded(g):
    mask = g.Trilu(filled(g, 2048, 2048), np.array(1))
    angles = g.MatMul(g.Unsqueeze(g.Range(0.0, 32768.0, 1.0), ints(1)), g.random(1, 64))
    rows = g.input("rows", ["n"], np.int64)
    tables = mask, g.Cos(angles), g.Sin(angles)
    model = infini.load(g.model(*(g.Gather(table, rows) for table in tables)))
    assert set(computing_ops(model)) <= {"gather", "cast"}  # The mask is kept as bfloat16.


def test_weights_pay_for_their_own_folding():
    g = Graph(21)
    x = g.input("x", ["n", 1024])
    for _ in range(12):
        codes, zeros = (
            helper.make_tensor("", onnx.TensorProto.UINT4, [n, 1024], g.rng.bytes(n * 512), True)
            for n in (1024, 32)
        )
        for tensor in (codes, zeros):
            tensor.name = f"codes{len(g.initializers)}"
            g.initializers.append(tensor)
        scales = g.random(32, 1024).astype(np.float16)
        weight = g.DequantizeLinear(codes.name, scales, zeros.name, axis=0, block_size=32)
        x = g.MatMul(x, g.Transpose(g.Cast(weight, to=onnx.TensorProto.FLOAT)))
    assert computing_ops(infini.load(g.model(x))) == ["matmul"] * 12


def test_layers_that_share_a_weight_pay_for_its_view_once(g):
    x, weight = g.input("x", ["n", 512]), g.constant(g.random(512, 512))
    for _ in range(300):
        x = g.MatMul(x, g.Transpose(weight))
    assert {step.op for step in infini.load(g.model(x)).steps()} == {"matmul"}
