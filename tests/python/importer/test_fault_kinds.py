"""Kinds of fault that engines are known for. Those of fusion are in test_rewrites.py."""

import itertools

import infini
import numpy as np
import onnx
import pytest
from graphs import Fed, Graph, assert_close, assert_fails, check, check_node, reference_results
from onnx import helper

INT64_MAX = 2**63 - 1


def results(g, outputs, **inputs):
    return list(infini.load(g.model(*outputs)).run(inputs).values())


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "Conv"])
@pytest.mark.parametrize("value", [0.0, -1.0])
def test_an_explicit_pad_keeps_its_meaning_before_a_window(g, mode, op_type, value):
    x = g.Pad(g.input("x", [1, 2, 5, 5]), np.array([0, 0, 1, 2, 0, 0, 2, 1]), value, mode=mode)
    weights = [g.random(3, 2, 3, 3)] * (op_type == "Conv")
    y = getattr(g, op_type)(x, *weights, kernel_shape=[3, 3], pads=[1, 0, 0, 1])
    check(g.model(y), {"x": -2 - np.abs(g.random(1, 2, 5, 5))})


@pytest.mark.parametrize("first", list(itertools.permutations(range(3))))
def test_permutations_matter_where_all_sizes_are_equal(g, first):
    x = g.Transpose(g.input("x", [4, 4, 4]), perm=first)
    seconds = [g.Transpose(x, perm=second) for second in itertools.permutations(range(3))]
    outputs = [g.MatMul(y, x) for y in seconds] + [g.Softmax(g.MatMul(x, g.random(4, 4)), axis=1)]
    check(g.model(*outputs), {"x": g.random(4, 4, 4)})


@pytest.mark.parametrize(
    ("values", "middle"),
    [
        (np.float32([1.0001, 7e4, 1e-9]), np.float16),
        (np.float32([1.5, -2.7]), np.int32),
        (np.float32([0, 0.5, -3]), bool),
        (np.float64([1 + 1e-12]), np.float32),
        (np.int64([2**24 + 1]), np.float32),
        (np.int64([2**32 + 5, -1]), np.int32),
        (np.int64([300, -1]), np.uint8),
    ],
)
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_cast_there_and_back_loses_what_it_must(g, values, middle, is_constant):
    x = values if is_constant else g.input("x", values.shape, values.dtype)
    for dtype in (np.dtype(middle), values.dtype):
        x = g.Cast(x, to=helper.np_dtype_to_tensor_dtype(dtype))
    with np.errstate(over="ignore"):
        expected = values.astype(middle).astype(values.dtype)
    (actual,) = results(g, [x], **({} if is_constant else {"x": values}))
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_nothing_writes_into_an_input_a_weight_or_a_view_that_is_read_again(g):
    x, weight = g.input("x", [4, 3]), g.constant(g.random(4, 3))
    view = g.Reshape(g.Exp(x), np.array([3, 4]))
    outputs = [
        g.ScatterND(y, np.array([[1]]), g.random(1, 3)) for y in (x, weight, g.Transpose(view))
    ]
    outputs += [g.Neg(view), g.Add(g.Relu(x), weight), view, g.CumSum(x, np.array(0))]
    inputs = {"x": g.random(4, 3)}
    inputs["x"].flags.writeable = False
    check(g.model(*outputs), inputs, inputs)


@pytest.mark.parametrize("name", ["a b", "x:0", "/a/b.c", "名前", "0", "X", "n0_0 "])
def test_outputs_that_pass_through_keep_their_odd_names(g, name):
    x, weight = g.input("x", [2]), g.constant(g.random(2), name + "w")
    y = g.Neg(x)
    g.nodes.append(helper.make_node("Identity", [y], [name]))
    outputs = infini.load(g.model(name, x, weight, y)).run({"x": [1, 2]})
    assert list(outputs) == [name, "x", weight, y]
    assert [outputs[key].tolist() for key in (name, x, y)] == [[-1, -2], [1, 2], [-1, -2]]
    assert not np.shares_memory(outputs[name], outputs[y])


@pytest.mark.parametrize(
    ("op_type", "formula"),
    [
        ("Sigmoid", lambda x: np.exp(-np.logaddexp(0, -x))),
        ("Tanh", np.tanh),
        ("Softplus", lambda x: np.logaddexp(0, x)),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
        ("Elu", lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x)),
        ("Celu", lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x)),
        ("Softsign", lambda x: x / (1 + abs(x))),
        ("Gelu", lambda x: np.maximum(x, 0)),
        ("Erf", np.sign),
        ("Softmax", lambda x: x == x.max()),
        ("LogSoftmax", lambda x: x - x.max()),
    ],
)
def test_activations_far_from_zero(g, op_type, formula):
    x = np.float32([sign * size for size in (30, 89, 104, 1e4, 1e19, 1e37) for sign in (1, -1)])
    (actual,) = results(g, [getattr(g, op_type)(g.input("x", x.shape))], x=x)
    np.testing.assert_allclose(actual, formula(x.astype(np.float64)), rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.LayerNormalization(x, np.ones(512, "f")),
        lambda g, x: g.InstanceNormalization(x, np.ones(1, "f"), np.zeros(1, "f")),
        lambda g, x: g.GroupNormalization(x, np.ones(1, "f"), np.zeros(1, "f"), num_groups=1),
        lambda g, x: g.MeanVarianceNormalization(x, axes=[2]),
    ],
)
def test_a_large_mean_does_not_cancel_the_variance(g, build):
    x = g.random(3, 1, 512) + np.float32(3000)
    centred = x - x.mean(-1, np.float64, keepdims=True)
    (actual,) = results(g, [build(g, g.input("x", x.shape))], x=x)
    np.testing.assert_allclose(actual, centred / centred.std(-1, keepdims=True), atol=2e-3)


@pytest.mark.parametrize("axis", [0, -1, -2])
@pytest.mark.parametrize("index", [-1, [-1], [[0, -2]]])
def test_scalars_differ_from_lists_and_negatives_count_from_the_right_end(g, axis, index):
    x = g.input("x", ["a", "b", "c"])
    picked = g.Gather(x, np.array(index), axis=axis)
    size = g.Gather(g.Shape(x), np.array(index))
    outputs = (
        picked,
        size,
        g.Unsqueeze(picked, np.array([axis - 1])),
        g.ReduceSum(picked, keepdims=0),
    )
    check(g.model(*outputs), {"x": g.random(2, 3, 4)})


@pytest.mark.parametrize("step", [1, 2, -1, -3, INT64_MAX, -INT64_MAX])
def test_slices_with_extreme_bounds(g, step):
    x = np.arange(5)
    bounds = list(
        itertools.product([0, 2, -1, -5, 9, INT64_MAX], [0, 3, -1, -9, 9, -INT64_MAX - 1])
    )
    name = g.input("x", ["n"], x.dtype)
    outputs = [g.Slice(name, *(np.array([n]) for n in (*pair, 0, step))) for pair in bounds]
    for (start, end), actual in zip(bounds, results(g, outputs, x=x), strict=True):
        assert actual.tolist() == x.tolist()[start:end:step]


@pytest.mark.parametrize(
    ("op_type", "options"),
    [("MaxPool", {}), *(("AveragePool", {"count_include_pad": n}) for n in (0, 1))],
)
def test_pools_that_round_up(op_type, options):
    for size, window, stride, pad in itertools.product([4, 5, 6], [2, 3], [2, 3], [0, 1]):
        x = Fed(Graph().random(1, 2, size, size))
        shape = {"kernel_shape": [window] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        check_node(op_type, x, ceil_mode=1, opset=22, **shape, **options)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_conv_with_auto_pad_strides_dilations_and_groups(g, auto_pad):
    for stride, dilation, groups in itertools.product([1, 2], [1, 3], [1, 2, 4]):
        extents = np.array([2, 1]) * dilation + 1
        total = np.maximum((-(-np.array([8, 9]) // stride) - 1) * stride + extents - [8, 9], 0)
        total *= auto_pad != "VALID"
        begin = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        options = {"strides": [stride] * 2, "dilations": [dilation] * 2, "group": groups}
        x, weight = g.random(1, 4, 8, 9), g.random(4, 4 // groups, 3, 2)
        baseline = Graph()
        padded = baseline.model(
            baseline.Conv(x, weight, pads=[*begin, *(total - begin)], **options)
        )
        expected = reference_results(padded, {})
        check_node(
            "Conv", Fed(x), weight, auto_pad=auto_pad, baseline=lambda *_, e=expected: e, **options
        )


@pytest.mark.parametrize("is_constant", [False, True])
def test_integers_are_exact_and_take_the_right_sign(g, is_constant):
    pairs = list(itertools.product([2**62 + 1, -(2**53) - 1, 7, -7, 0], [3, -3, 2**31 + 1, -1]))
    a, b = np.array(pairs).T
    x = a if is_constant else g.input("a", a.shape, a.dtype)
    outputs = g.Add(x, b), g.Div(x, b), g.Mod(x, b), g.Mod(x, b, fmod=1), g.Max(x, b), g.Abs(x)
    actual = results(g, outputs, **({} if is_constant else {"a": a}))
    quotients = [abs(p) // abs(q) * (1 if (p < 0) == (q < 0) else -1) for p, q in pairs]
    assert [array.tolist() for array in actual] == [
        [p + q for p, q in pairs],
        quotients,
        [p % q for p, q in pairs],
        [p - n * q for (p, q), n in zip(pairs, quotients, strict=True)],
        [max(pair) for pair in pairs],
        [abs(p) for p, _ in pairs],
    ]


def test_external_weights_lie_anywhere_in_their_files(g, tmp_path, monkeypatch):
    weights = [g.random(3), g.random(5), g.random(2)]
    proto = g.model(*(g.Neg(weight) for weight in weights))
    (tmp_path / "модель 1" / "more").mkdir(parents=True)
    (tmp_path / "модель 1/a.bin").write_bytes(
        b"pad" + weights[1].tobytes() + b"!" + weights[0].tobytes()
    )
    (tmp_path / "модель 1/more/b.bin").write_bytes(weights[2].tobytes())
    places = [("a.bin", 24, 12), ("a.bin", 3, None), ("more/b.bin", None, None)]
    for tensor, place in zip(proto.graph.initializer, places, strict=True):
        onnx.external_data_helper.set_external_data(tensor, *place)
        tensor.ClearField("raw_data")
    (tmp_path / "модель 1/model.onnx").write_bytes(proto.SerializeToString())
    monkeypatch.chdir(tmp_path)
    outputs = infini.load("модель 1/model.onnx").run({})
    assert_close(list(outputs.values()), [-weight for weight in weights], 0)


def test_omitted_inputs_and_outputs_shift_nothing(g):
    x = g.input("x", [2, 1, 4])
    last = g.LSTM(
        x,
        g.random(1, 12, 4),
        g.random(1, 12, 3),
        "",
        "",
        "",
        g.random(1, 1, 3),
        hidden_size=3,
        outputs=3,
    )[2]
    g.nodes[-1].output[:2] = ["", ""]
    deviation = g.LayerNormalization(x, g.random(4), "", outputs=3)[2]
    g.nodes[-1].output[1] = ""
    stepped = g.Slice(x, np.array([1]), np.array([-9]), "", np.array([-1]))
    padded = g.Pad(x, np.array([1, 2]), "", np.array([-1]))
    check(g.model(last, deviation, stepped, padded, g.Clip(x, "", 0.1)), {"x": g.random(2, 1, 4)})


def test_stale_declarations_are_ignored(g):
    y = g.Neg(g.Exp(g.input("x", ["n"])))
    proto = g.model(y)
    proto.graph.value_info.append(
        helper.make_tensor_value_info("n0_0", onnx.TensorProto.INT8, [7, 7])
    )
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [1]))
    proto.ir_version = 99
    assert infini.load(proto).run({"x": [0, 0]})[y].tolist() == [-1, -1]


@pytest.mark.parametrize("is_static", [False, True])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((2, 1, 3), (3, 1, 4)),
        ((2, 1, 3), (5, 3, 4)),
        ((2, 5, 3), (5, 1, 4)),
        ((2, 2, 3), (3, 2, 4)),
    ],
)
def test_summed_labels_broadcast_one_by_one(g, a, b, is_static):
    inputs = {"a": g.random(*a), "b": g.random(*b)}
    names = [g.input(k, v.shape if is_static else [None] * 3) for k, v in inputs.items()]
    y = g.Einsum(*names, equation="ijk,jkl->il")
    run = lambda: infini.load(g.model(y)).run(inputs)[y]  # noqa: E731
    if a[1:] == (2, 3):
        assert_fails(run, "Einsum")
    else:
        assert_close(run(), np.einsum("ijk,jkl->il", *inputs.values()))


def lstm(g, lengths="", first=""):
    return g.LSTM(g.input("x", [4, 3, 5]), g.random(1, 8, 5), g.random(1, 8, 2), "", lengths, first)


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (lambda g: lstm(g, np.int32([4, 5, 1])), "sequence_lens holds 5"),
        (lambda g: lstm(g, np.int32([4, -1, 1])), "sequence_lens holds -1"),
        (lambda g: lstm(g, first=g.random(1, 2, 3)), "initial_h must have shape [1, 3, 2]"),
        (lambda g: g.ReverseSequence(g.input("x", [4, 3, 5]), np.array([1, -1, 2])), "holds -1"),
        (
            lambda g: g.TensorScatter(
                g.input("x", [4, 3, 5]), g.random(4, 1, 5), np.array([0, 1, -1, 2])
            ),
            "write_indices holds -1",
        ),
        (lambda g: g.DequantizeLinear(np.int8([[1], [2]]), g.random(3)), "must have shape [1]"),
        (lambda g: g.QuantizeLinear(g.random(2, 1), g.random(3)), "must have shape [1]"),
    ],
)
def test_operands_that_would_only_fit_by_accident_are_refused(build, text):
    g = Graph(24)
    proto = g.model(build(g))
    inputs = {"x": g.random(4, 3, 5)} if g.inputs else {}
    assert_fails(lambda: infini.load(proto).run(inputs), text)


@pytest.mark.parametrize(
    ("numbers", "dtype"), [([2**63 + 1, 1], np.uint64), ([[2**53 + 1], [-1.0]], np.int64)]
)
def test_a_list_keeps_its_large_integers(g, numbers, dtype):
    y = g.Identity(g.input("x", None, dtype))
    model = infini.load(g.model(y))
    assert model.run({"x": numbers})[y].tolist() == numbers
    assert_fails(lambda: model.run({"x": [2**53 + 1, 0.5]}), 'input "x"')
