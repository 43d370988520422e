"""Runs that compute only some outputs, or fill the caller's arrays."""

import itertools

import infini
import ml_dtypes
import numpy as np
import pytest
from graphs import assert_close, assert_fails, baseline_results


@pytest.fixture
def proto(g):
    """Its outputs share work, cross stages, and include an input, a constant and a sequence."""
    x = g.input("x", ["n", 6])
    hidden = g.Relu(g.MatMul(x, g.random(6, 5)))
    found = g.NonZero(hidden)
    branch = g.inner("then")
    body = branch.graph(branch.Exp(hidden))
    chosen = g.If(g.input("flag", [], bool), then_branch=body, else_branch=body)
    outputs = [hidden, g.Softmax(hidden), found, g.ReduceSum(found), chosen, g.Identity(x)]
    return g.model(*outputs, g.Identity(g.random(2)), g.SplitToSequence(chosen))


def feed(g, rows=3):
    return {"x": g.random(rows, 6), "flag": np.array(True)}


def test_any_choice_of_outputs(proto, load, g):
    model, names = load(proto), [output.name for output in proto.graph.output]
    for chosen in [*itertools.permutations(names, 2), *zip(names, strict=True), names[::-1]]:
        inputs = feed(g, len(chosen))
        expected = dict(zip(names, baseline_results(proto, inputs), strict=True))
        results = model.run(inputs, outputs=chosen)
        assert list(results) == list(chosen)
        assert_close(list(results.values()), [expected[name] for name in chosen])


def test_only_what_they_need_runs(proto, g):
    model = infini.load(proto)
    names = [spec.name for spec in model.outputs]
    assert [step.op for step in model.steps(feed(g), outputs=names[:1])] == ["matmul"]
    assert [step.op for step in model.steps(feed(g), outputs=names[1:2])] == ["matmul", "softmax"]


def test_an_output_that_is_left_out_cannot_fail(g):
    ids = g.input("ids", [1], np.int64)
    outputs = g.Neg(ids), g.Gather(g.random(3), ids)
    model = infini.load(g.model(*outputs))
    assert model.run({ids: [7]}, outputs=outputs[:1])[outputs[0]] == -7
    assert_fails(lambda: model.run({ids: [7]}), "Gather")


def test_supplied_arrays_are_filled_and_nothing_beside_them(proto, load, g):
    model, inputs = load(proto), feed(g)
    names = [spec.name for spec in model.outputs][:-1]
    expected = baseline_results(proto, inputs)[:-1]
    guarded = [np.full(array.size + 2, 77, array.dtype) for array in expected]
    out = {n: m[1:-1].reshape(e.shape) for n, m, e in zip(names, guarded, expected, strict=True)}
    results = model.run(inputs, out=out)
    assert all(results[name] is out[name] for name in names)
    assert_close(list(out.values()), expected)
    assert all(memory[0] == memory[-1] == 77 for memory in guarded)


@pytest.mark.parametrize("keep_on_device", [False, True])
def test_buffers_on_both_sides(proto, load, device, g, keep_on_device):
    model, inputs = load(proto), feed(g)
    names = [spec.name for spec in model.outputs][:3]
    out = {names[0]: infini.DeviceArray.empty((3, 5), np.float32, device)}
    out[names[1]] = np.empty((3, 5), np.float32)
    results = model.run(inputs, outputs=names, out=out, keep_on_device=keep_on_device)
    assert isinstance(results[names[2]], np.ndarray) == (device == "cpu" or not keep_on_device)
    assert_close([*map(np.asarray, results.values())], baseline_results(proto, inputs)[:3])


def test_a_buffer_may_overlap_an_input(load, g):
    x, ids = g.input("x", [40, 40]), g.input("ids", [1], np.int64)
    outputs = g.MatMul(x, x), g.Gather(g.Neg(x), ids)
    model, memory = load(g.model(*outputs)), g.random(41, 40)
    before = memory.copy()
    out = {outputs[0]: memory[1:]}
    assert_fails(lambda: model.run({x: memory[:40], ids: [99]}, out=out), "Gather")
    np.testing.assert_array_equal(memory, before)
    results = model.run({x: memory[:40], ids: [5]}, out=out)
    assert_close([memory[1:], results[outputs[1]]], [before[:40] @ before[:40], -before[5:6]])


def test_a_type_that_numpy_lacks(g):
    y = g.Neg(g.input("x", [2], ml_dtypes.bfloat16))
    out = np.zeros(2, ml_dtypes.bfloat16)
    infini.load(g.model(y)).run({"x": [1.0, -2.0]}, out={y: out})
    assert out.tolist() == [-1, 2]


def test_bad_requests(proto, g):
    model, good = infini.load(proto), np.zeros((3, 5), np.float32)
    first, second, *_, sequence = (spec.name for spec in model.outputs)
    for options, message in [
        ({"outputs": ["odd"]}, 'no output "odd"'),
        ({"outputs": first}, "must be a list"),
        ({"outputs": []}, "one name or more"),
        ({"out": good}, "must be a dict"),
        ({"out": {"odd": good}}, 'no output "odd"'),
        ({"out": {first: good}, "outputs": [second]}, "not asked for"),
        ({"out": {first: good.tolist()}}, "must be an array"),
        ({"out": {first: np.float64(good)}}, "but is float64[3, 5]"),
        ({"out": {first: good.ravel()}}, "but is float32[15]"),
        ({"out": {first: good[:2]}}, "has the shape [2, 5], but these inputs give [3, 5]"),
        ({"out": {first: np.asfortranarray(good)}}, "must be dense"),
        ({"out": {first: np.broadcast_to(good, (3, 5))}}, "read-only"),
        ({"out": {first: good, second: good}}, "overlaps"),
        ({"out": {sequence: good}}, "cannot hold sequence"),
    ]:
        with pytest.raises(infini.InputError) as raised:
            model.run(feed(g), **options)
        assert message in str(raised.value)
    assert not good.any()
