"""NumPy arrays of the declared types take a short way through `run`, which must not show."""

import gc

import infini
import numpy as np
import pytest
from graphs import assert_fails


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        unaligned,
        lambda x: x[::-1, ::2],
        lambda x: x[:0],
        lambda x: np.broadcast_to(x[:1], x.shape),
        lambda x: x.astype(x.dtype.newbyteorder()),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
def test_any_arrangement_of_an_input_gives_the_same_outputs(g, arrange, dtype):
    model = infini.load(g.model(g.Neg(g.input("x", ["n", "m"], dtype))))
    x = arrange((g.random(5, 6) * 9).astype(dtype))
    (y,) = model.run({"x": x}).values()
    np.testing.assert_array_equal(y, -x.astype(dtype), strict=True)


def test_outputs_are_writable_arrays_that_outlive_the_model(g):
    x = g.input("x", [2, 3])
    model = infini.load(g.model(g.Identity(x), g.Transpose(x), g.ReduceMax(x, keepdims=0)))
    array = g.random(2, 3)
    before = array.copy()
    first, second = (list(model.run({"x": array}).values()) for _ in range(2))
    del model
    gc.collect()
    for output in first:
        output[...] = 0
    np.testing.assert_equal([array, *second], [before, before, before.T, before.max()])


def test_only_outputs_that_nobody_holds_are_written_again(g):
    x = g.input("x", [300, 200])
    model = infini.load(g.model(g.Neg(x), g.Abs(x)))
    held, addresses = [], set()
    for run in range(12):
        array = g.random(300, 200)
        negated, absolute = model.run({"x": array}).values()
        addresses.add(absolute.ctypes.data)
        if run % 3 == 0:
            held.append((negated[::2].T, -array[::2].T))  # A view alone keeps the memory.
    for view, expected in held:
        np.testing.assert_array_equal(view, expected)
    assert len(addresses) < 12


def test_wrong_inputs_are_named(g):
    model = infini.load(g.model(g.Neg(g.input("x", [2, 3]))))
    assert_fails(lambda: model.run({"y": g.random(2, 3)}), '"y"')
    assert_fails(lambda: model.run({"x": g.random(3, 2)}), '"x"', "[3, 2]")
