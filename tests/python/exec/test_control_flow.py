"""Branches, loops, functions, sequences and optionals."""

import itertools

import infini
import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, assert_fails, check, computing_ops
from onnx import helper

TRUE = np.array(True)


def branch(g, prefix, build):
    inner = g.inner(prefix)
    return inner.graph(build(inner))


def if_else(g, condition, then, otherwise):
    index = len(g.nodes)
    return g.If(
        condition,
        then_branch=branch(g, f"t{index}", then),
        else_branch=branch(g, f"e{index}", otherwise),
    )


def loop(g, trips, condition, carried, build, outputs=1, dtype=np.float32):
    """`build(body, iteration, *carried)` gives the condition or None, and the results."""
    body = g.inner(f"b{len(g.nodes)}")
    iteration = body.input(f"{body.prefix}i", [], np.int64)
    goes_on = body.input(f"{body.prefix}go", [], bool)
    names = [body.input(f"{body.prefix}v{index}", None, dtype) for index in range(len(carried))]
    own_condition, *results = build(body, iteration, *names)
    graph = body.graph(own_condition or body.Identity(goes_on), *results)
    return g.Loop(trips, condition, *carried, body=graph, outputs=outputs)


def test_values_that_only_a_body_reads_survive_fusion_and_reuse(g):
    product = g.MatMul(g.input("x", ["n", 8]), g.random(8, 8))
    fusable, weight = g.Relu(product), g.constant(g.random(8, 8))

    def in_a_loop(b):
        step = lambda body, _, v: (None, body.Add(body.MatMul(v, weight), product))  # noqa: E731
        return loop(b, np.array(3), TRUE, [fusable], step)

    y = if_else(g, g.input("c", [], bool), in_a_loop, lambda b: b.Neg(product))
    g.nodes.reverse()
    runs = [{"x": g.random(n, 8), "c": np.array(c)} for n in (3, 1, 0) for c in (True, False)]
    model = check(g.model(y), *runs)
    assert computing_ops(model) == ["matmul", "relu", "if", "loop", "matmul", "neg"]


def test_a_body_gets_its_counter_and_condition_in_the_rank_that_it_declares(g):
    body = g.inner("b")
    i, goes_on = body.input("i", [1], np.int64), body.input("go", [1], bool)
    row = body.Gather(g.input("x", [4, 3]), body.Squeeze(i, np.array([0])))
    graph = body.graph(body.Identity(goes_on), row, body.Identity(i), body.Not(goes_on))
    outputs = g.Loop(np.array(3), np.array([True]), body=graph, outputs=3)
    check(g.model(*outputs), {"x": g.random(4, 3)})


@pytest.mark.parametrize("declared", [[4, 3], [None, 3], [None, None]])
def test_what_a_loop_that_never_runs_gives_can_be_joined(g, declared):
    x, starts = g.input("x", ["length", "width"]), g.input("starts", ["n"], np.int64)

    def window(b, i):
        start = b.Gather(starts, b.Unsqueeze(i, np.array([0])))
        return None, b.Slice(x, start, b.Add(start, np.array([4])))

    windows = loop(g, g.Size(starts), TRUE, [], window)
    result = g.nodes[-1].attribute[0].g.output[1]
    result.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, declared))
    joined = g.Concat(windows, g.random(2, 4, 3), windows, axis=0)
    runs = [{"x": g.random(20, 3), "starts": np.int64(s)} for s in ([3, 11], [], [7])]
    check(g.model(windows, joined), *runs)


def test_a_constant_condition_leaves_only_its_branch(g):
    x = g.input("x", [2, 1])
    is_single = g.Equal(g.Gather(g.Shape(x), np.array(1)), np.array(1))
    y = if_else(g, is_single, lambda b: b.Exp(x), lambda b: b.Neg(x))
    assert computing_ops(check(g.model(y), {"x": g.random(2, 1)})) == ["exp"]


@pytest.mark.parametrize(
    ("faulty", "text"),
    [
        (lambda b, x: b.Squeeze(x, np.array([0])), "must have size 1"),
        (lambda b, x: b.Add(x, b.Gather(b.random(2), np.array(5))), "index 5"),
    ],
)
def test_a_faulty_branch_fails_only_when_it_is_taken(g, faulty, text):
    x = g.input("x", [3])
    y = if_else(g, g.input("c", [], bool), lambda b: faulty(b, x), lambda b: b.Neg(x))
    model = infini.load(g.model(y))
    assert_fails(lambda: model.run({"x": [1, 2, 3], "c": True}), 'If (node "n0")', text)
    assert model.run({"x": [1, 2, 3], "c": False})[y].tolist() == [-1, -2, -3]


def test_branches_may_differ_in_rank(g):
    x = g.input("x", ["n"])
    y = if_else(
        g, g.input("c", [], bool), lambda b: b.Unsqueeze(x, np.array([0])), lambda b: b.Neg(x)
    )
    check(g.model(g.Softmax(y)), *({"x": g.random(3), "c": np.array(c)} for c in (True, False)))


@pytest.mark.parametrize("trips", [1, 2, 40])
def test_carried_values_may_grow_swap_and_change_rank(g, trips):
    def step(b, i, grown, first, second, deeper):
        window = b.Slice(np.arange(50, dtype="f"), np.array([0]), b.Unsqueeze(i, np.array([0])))
        grown = b.Concat(grown, window, axis=0)
        deeper = b.Unsqueeze(deeper, np.array([0])) if trips < 9 else b.Neg(deeper)
        return None, grown, b.Identity(second), b.Identity(first), deeper, b.Neg(first)

    x = g.input("x", [2])
    outputs = loop(g, g.input("n", [], np.int64), TRUE, [x, x, g.Exp(x), x], step, outputs=5)
    check(g.model(*outputs), {"x": g.random(2), "n": np.array(trips)})


def test_a_loop_that_never_runs_gives_its_inputs_and_empty_stacks(g):
    x = g.input("x", [2])
    step = lambda b, _, v: (None, b.Neg(v), b.Exp(x))  # noqa: E731
    last, stack = loop(g, g.input("n", [], np.int64), g.input("c", [], bool), [x], step, outputs=2)
    model = infini.load(g.model(last, stack))
    for trips, condition in [(0, True), (-1, True), (5, False)]:
        outputs = model.run({"x": [1, 2], "n": trips, "c": condition})
        assert (outputs[last].tolist(), outputs[stack].shape) == ([1, 2], (0, 2))


@pytest.mark.parametrize(
    ("trips", "condition", "result"),
    [("", TRUE, 128), (np.array(3), TRUE, 8), (np.array(9), TRUE, 128), (np.array(9), "", 512)],
)
def test_what_ends_a_loop(g, trips, condition, result):
    def double(b, _, v):
        doubled = b.Add(v, v)
        return b.Less(doubled, 100.0), doubled

    y = loop(g, trips, condition, [g.input("x", [])], double)
    assert infini.load(g.model(y)).run({"x": 1})[y] == result


def nested_loops(depth):
    def nest(g, x, left):
        step = lambda b, _, v: (None, nest(b, b.Unsqueeze(v, np.array([], np.int64)), left - 1))  # noqa: E731
        return loop(g, np.array(1), TRUE, [x], step) if left else g.Neg(x)

    g = Graph()
    return g.model(nest(g, g.input("x", [1]), depth))


def test_deep_loops_load():
    (y,) = infini.load(nested_loops(25)).run({"x": [2]}).values()
    assert y.tolist() == [-2]


def wrapped(field, payload):
    length, prefix = len(payload), bytes([field << 3 | 2])
    while length > 127:
        prefix, length = prefix + bytes([length & 127 | 128]), length >> 7
    return prefix + bytes([length]) + payload


def test_graphs_that_nest_too_deep_are_refused():
    graph = b""
    for _ in range(5000):
        graph = wrapped(1, wrapped(5, wrapped(6, graph)))
    assert_fails(lambda: infini.load(wrapped(7, graph)), "nested more than 64 deep")


@pytest.mark.parametrize("axes", [([0, 0], [0]), ([1, -1], [2]), ([-2, 1], [-2])])
@pytest.mark.parametrize("reverse", [0, 1])
def test_scan_axes_and_directions(g, axes, reverse):
    body = g.inner("b")
    state = body.Add(body.input("s", None), body.Mul(body.input("a", None), body.input("b", None)))
    outputs = g.Scan(
        *(g.input(name, ["n"] * rank) for name, rank in [("h", 2), ("x", 3), ("y", 3)]),
        body=body.graph(state, body.Tanh(state)),
        num_scan_inputs=2,
        scan_input_axes=axes[0],
        scan_input_directions=[reverse, 0],
        scan_output_axes=axes[1],
        scan_output_directions=[reverse],
        outputs=2,
    )
    inputs = {"h": g.random(3, 3), "x": g.random(3, 3, 3), "y": g.random(3, 3, 3)}
    model = check(g.model(*outputs), inputs)
    assert_fails(lambda: model.run(inputs | {"y": g.random(2, 2, 2)}), "Scan")


def test_scan_of_opset_8_has_a_batch_and_lengths():
    g = Graph(8)
    body = g.inner("b")
    total = body.Add(body.input("s", [2]), body.input("a", [2]))
    inputs = g.input("n", [2], np.int64), g.input("h", [2, 2]), g.input("x", [2, 3, 2])
    graph = body.graph(total, body.Neg(total))
    outputs = g.Scan(*inputs, body=graph, num_scan_inputs=1, directions=[1], outputs=2)
    check(g.model(*outputs), {"n": np.array([3, 2]), "h": g.random(2, 2), "x": g.random(2, 3, 2)})


def function(name, nodes, inputs=("a",), opset=20, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, ["b"], nodes, opsets, **options)


def node(op_type, inputs, output, references=(), **options):
    made = helper.make_node(op_type, inputs, [output], **options)
    for name, outer in dict(references).items():
        made.attribute.add(name=name, ref_attr_name=outer, type=onnx.AttributeProto.FLOAT)
    return made


def test_functions_forward_attributes_and_keep_their_names_apart(g):
    leak = function(
        "Leak",
        [node("LeakyRelu", ["a"], "x", {"alpha": "slope"}), node("Clip", ["x", "", "top"], "b")],
        inputs=["a", "top"],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    twice = [
        node("Leak", ["a"], "x", {"slope": "outer"}, domain="local"),
        node("Leak", ["x", "top"], "b", domain="local"),
    ]
    functions = [function("Twice", twice, ["a", "top"], attributes=["outer"]), leak]
    x = g.input("x", [2])
    outputs = g.Twice(x, domain="local"), g.Twice(x, 3.0, outer=0.25, domain="local")
    results = infini.load(g.model(*outputs, functions=functions)).run({"x": [-8, 8]})
    assert [result.tolist() for result in results.values()] == [[-2, 8], [-1, 3]]


def test_functions_have_their_own_opset_and_overloads(g):
    functions = [
        function("Rows", [node("Softmax", ["a"], "b")], opset=opset, overload=str(opset))
        for opset in (11, 13)
    ]
    x = g.input("x", [1, 2, 2])
    outputs = [g.Rows(x, domain="local", overload=overload) for overload in ("11", "13")]
    results = infini.load(g.model(*outputs, functions=functions)).run({"x": np.ones((1, 2, 2))})
    assert [result.max() for result in results.values()] == [0.25, 0.5]


@pytest.mark.parametrize(
    ("count", "calls", "last", "text"),
    [
        (3, 1, "F0", '"F0" calls itself'),
        (3, 1, "Frobnicate", "local.Frobnicate"),
        (100, 1, None, "more than 64 deep"),
        (40, 2, None, "more than 2000000 nodes"),
    ],
)
def test_functions_that_cannot_be_inlined(g, count, calls, last, text):
    def calling(name):
        names = ["a", "b"] if calls == 1 else ["a", "t", "b"]
        return [node(name, [i], o, domain="local") for i, o in itertools.pairwise(names)]

    functions = [function(f"F{index}", calling(f"F{index + 1}")) for index in range(count)]
    functions.append(function(f"F{count}", calling(last) if last else [node("Neg", ["a"], "b")]))
    proto = g.model(g.F0(g.input("x", [1]), domain="local"), functions=functions)
    assert_fails(lambda: infini.load(proto), text)


def test_a_sequence_that_is_known_at_load_costs_nothing(g):
    parts = g.SplitToSequence(g.input("x", ["n", 7]), np.array(3), axis=1)
    parts = g.SequenceInsert(g.SequenceErase(parts, np.array(0)), g.SequenceAt(parts, np.array(-1)))
    model = check(g.model(g.ConcatFromSequence(parts, axis=1)), {"x": g.random(2, 7)})
    assert computing_ops(model) == ["concat"]


@pytest.mark.parametrize("position", [0, 2, -1, -3])
def test_changing_a_sequence_leaves_the_old_one_as_it_was(g, position):
    x, at = g.input("x", ["n", 2]), g.input("at", [], np.int64)
    rows = g.SplitToSequence(x, keepdims=0)
    longer = g.SequenceInsert(rows, g.Neg(g.SequenceAt(rows, at)), at)
    stacked = g.ConcatFromSequence(longer, axis=-1, new_axis=1)
    outputs = longer, g.SequenceErase(rows, at), rows, g.SequenceLength(longer), stacked
    check(g.model(*outputs), {"x": g.random(3, 2), "at": np.array(position)})


def test_sequences_and_optionals_cross_both_ways(g):
    tensor = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, ["n"])
    g.inputs.append(helper.make_value_info("list", helper.make_sequence_type_proto(tensor)))
    g.inputs.append(helper.make_value_info("maybe", helper.make_optional_type_proto(tensor)))
    longer = if_else(
        g,
        g.OptionalHasElement("maybe"),
        lambda b: b.SequenceInsert("list", b.OptionalGetElement("maybe")),
        lambda b: b.Identity("list"),
    )
    model = infini.load(g.model(longer, "maybe"))
    assert model.inputs[0].type_text() == "sequence of float32[n]"
    assert model.optional_inputs[0].type_text() == "optional float32[n]"

    parts = [g.random(2), g.random(0)]
    for absent in ({}, {"maybe": None}):
        outputs = model.run({"list": parts} | absent)
        assert_close(outputs[longer], parts)
        assert outputs["maybe"] is None
        assert not np.shares_memory(outputs[longer][0], parts[0])
    outputs = model.run({"list": [], "maybe": parts[0]})
    assert_close([*outputs[longer], outputs["maybe"]], [parts[0], parts[0]])
    assert not np.shares_memory(outputs["maybe"], parts[0])
    assert_fails(lambda: model.run({"list": parts[0]}), "pass a list of arrays")
    assert_fails(lambda: model.run({"list": [g.random(2, 2)]}), '"list"', "1 axes")
    unguarded = infini.load(g.model(g.Neg(g.OptionalGetElement("maybe"))))
    assert_fails(lambda: unguarded.run({"list": []}), "OptionalGetElement", "no value")
    assert_fails(lambda: infini.load(g.model(g.Neg("list"))), "Neg", "got a sequence")


def test_a_loop_that_never_runs_keeps_the_sizes_of_its_scan_outputs(g):
    def step(body, _, v):
        return None, body.Neg(v), body.Abs(v)

    y = loop(g, g.input("n", [], np.int64), TRUE, [g.input("x", [2, 3])], step, outputs=2)[1]
    model = infini.load(g.model(y))
    for trips in (0, 2):
        assert model.run({"n": np.array(trips), "x": g.random(2, 3)})[y].shape == (trips, 2, 3)


@pytest.mark.parametrize("grows", [False, True])
def test_a_recurrent_layer_deep_inside_loops(g, grows):
    x, weights = g.input("x", [4, 1, 3]), [g.constant(g.random(1, 8, n)) for n in (3, 2)]

    def nest(outer, depth, v):
        if depth == 0:
            last = outer.LSTM(x, *weights, hidden_size=2, outputs=2)[1]
            return outer.Concat(v, last, axis=0) if grows else outer.Add(v, last)
        step = lambda body, _, u: (None, nest(body, depth - 1, u))  # noqa: E731
        return loop(outer, np.array(2), TRUE, [v], step)

    check(g.model(nest(g, 5, g.random(1, 1, 2))), {"x": g.random(4, 1, 3)})


def test_appending_leaves_the_older_sequences_as_they_were(g):
    x = g.input("x", ["n"])
    old = g.SplitToSequence(x)
    first, second = g.SequenceInsert(old, g.Neg(x)), g.SequenceInsert(old, g.Abs(x))
    check(g.model(first, second, old, g.SequenceErase(old)), {"x": g.random(3)})


def test_a_body_may_be_invalid_for_sizes_at_which_it_never_runs(g):
    x = g.input("x", [3])

    def add_position(body, _, v):
        return None, body.Add(v, body.Cast(body.ArgMax(v), to=onnx.TensorProto.FLOAT))

    def grow(body, iteration, v):
        return None, body.Concat(loop(body, iteration, TRUE, [v], add_position), x, axis=0)

    y = loop(g, np.array(3), TRUE, [np.zeros(0, np.float32)], grow)
    check(g.model(y), {"x": g.random(3)})
