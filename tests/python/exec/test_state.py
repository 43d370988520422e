"""A state gives what feeding the outputs back by hand gives.

INFINI_RANDOM_STATES=20000 tries more seeds.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import decoders
import infini
import numpy as np
import pytest
from graphs import Graph, assert_close, assert_fails

SEEDS = int(os.environ.get("INFINI_RANDOM_STATES", "150"))


def follow(model, ties, first, later_inputs):
    """Compares a state with plain runs, and checks at the end that no array has changed."""
    state, held, seen = model.state(ties), first, []
    for step, inputs in enumerate(later_inputs):
        given = inputs if step else first | inputs
        seen += [(array, array.copy()) for array in given.values()]
        expected = model.run(held | inputs)
        held = {name: expected.pop(output) for output, name in ties.items()}
        actual = state.run(given)
        assert list(actual) == list(expected)
        seen += zip(actual.values(), expected.values(), strict=True)
        seen += [(state.read(name), array) for name, array in held.items()]
    for array, wanted in seen:
        np.testing.assert_array_equal(array, wanted, strict=True)
    return state


def rows(g, counts):
    return [{"x": g.random(2, count, 3)} for count in counts]


def declare(g, *names):
    return [g.input(name, [2, f"{name}_length", 3]) for name in names]


def test_an_empty_start_need_not_have_the_other_sizes(g, load):
    present = g.Concat(*(g.input(name, [None] * 3) for name in ("past", "x")), axis=1)
    nothing = {"x": g.random(1, 0, 1)}
    later = [nothing] * 4 + rows(g, [1, 2, 1])
    follow(load(g.model(present)), {present: "past"}, {"past": nothing["x"]}, later)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.bool_])
def test_growth_along_any_axis(g, axis, dtype, load, on_cpu):
    def part(length):
        shape = [2, 3, 2]
        shape[axis] = length
        return g.rng.integers(0, 2, shape).astype(dtype)

    past, x = (g.input(name, [None] * 3, dtype) for name in ("past", "x"))
    present = g.Concat(past, x, axis=axis)
    state = load(g.model(present)).state({present: past})
    parts = [part(length) for length in [1] * (250 if on_cpu else 70) + [0, 300, 2, 0, 64, 1]]
    state.run({"past": part(0), "x": part(0)})
    for count, added in enumerate(parts, start=1):
        assert state.run({"x": added}) == {}
        if count % 50 == 0 or count == len(parts):
            assert_close(state.read(past), np.concatenate(parts[:count], axis=axis), 0)


def test_a_computed_entry_is_written_in_place(g):
    past, x = declare(g, "past", "x")
    present = g.Concat(past, g.Relu(x), axis=1)
    state = infini.load(g.model(present)).state({present: past})
    state.run({"past": g.random(2, 0, 3), "x": g.random(2, 1, 3)})
    kernels = [state.steps(inputs)[-1].kernel for inputs in rows(g, [1] * 300)]
    assert kernels.count("in place") >= 295


def grown(g, past, *parts):
    return g.Concat(past, *(parts or ["x"]), axis=1)


def in_a_branch(g, build):
    then, otherwise = g.inner(f"then{len(g.nodes)}."), g.inner(f"else{len(g.nodes)}.")
    is_positive = g.Greater(g.ReduceSum("x", keepdims=0), 0.0)
    bodies = then.graph(build(then)), otherwise.graph(otherwise.Identity("a"))
    return g.If(is_positive, then_branch=bodies[0], else_branch=bodies[1])


def in_a_loop(g, start):
    body = g.inner(f"body{len(g.nodes)}.")
    body.input(body.prefix + "i", [], np.int64)
    go, carried = body.input(body.prefix + "go", [], bool), body.input(body.prefix + "v", None)
    added = body.Sub("x", body.ReduceMax(body.Concat("a", "x", axis=1)))
    return g.Loop(np.array(2), "", start, body=body.graph(go, grown(body, carried, added)))


def window(g, x, start, end=2**62):
    return g.Slice(x, [start], [end], [1])


# The next a, the next b, and any outputs that are not tied.
UPDATES = {
    "recurrent": lambda g: [g.Tanh(g.Add("a", g.ReduceSum("x", [1]))), g.Neg("b")],
    "unchanged": lambda g: [g.Identity("a"), g.Identity("b")],
    "prepended": lambda g: [grown(g, "x", "a"), grown(g, "x", "b", "x")],
    "sliding": lambda g: [window(g, grown(g, "a"), -5), grown(g, window(g, "b", -4))],
    "rewound": lambda g: [grown(g, window(g, "a", 0, -1), "x", "x"), grown(g, "b")],
    "swapped": lambda g: [g.Identity("b"), g.Identity("a")],
    "swapped and grown": lambda g: [grown(g, "b"), grown(g, "a", g.Neg("x"))],
    "grown in turns": lambda g: [g.Identity("b"), grown(g, "a")],
    "forked": lambda g: [grown(g, "a"), grown(g, "a", g.Neg("x"))],
    "twins": lambda g: [both := grown(g, "a"), g.Identity(both), grown(g, "b", g.Neg("x"))],
    "lagging": lambda g: [grown(g, "a"), g.Identity("a"), grown(g, "b", g.Neg("x"))],
    "passed on": lambda g: [grown(g, "a"), grown(g, "b"), g.Identity("a"), window(g, "b", 1)],
    "also returned": lambda g: [both := grown(g, "a"), grown(g, "b"), g.Identity(both)],
    "extended twice": lambda g: [grown(g, "a"), g.Neg("b"), grown(g, "a", g.Neg("x"))],
    "extended on the side": lambda g: [g.Identity("a"), grown(g, "b"), grown(g, "b", "a")],
    "nested": lambda g: [inner := grown(g, "a", g.Relu("x")), grown(g, inner, g.Neg("x"))],
    "with its own end": lambda g: [grown(g, "a", window(g, "a", -1), "x"), grown(g, "b")],
    "in a branch": lambda g: [in_a_branch(g, lambda inner: grown(inner, "a")), grown(g, "b")],
    "read in a branch": lambda g: [
        grown(g, "a"),
        in_a_branch(g, lambda i: grown(i, "a", "x", "x")),
    ],
    "in a loop": lambda g: [in_a_loop(g, "a"), grown(g, "b")],
    "read in a loop": lambda g: [grown(g, "a"), grown(g, "b"), in_a_loop(g, "a")],
}


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("optimize", [True, False])
def test_updates(g, update, optimize, load, on_cpu):
    declare(g, "a", "b", "x")
    outputs = UPDATES[update](g)
    model = load(g.model(*outputs), optimize=optimize)
    first = {"a": g.random(2, 2, 3), "b": g.random(2, 3, 3)}
    counts = [1, 1, 2, 1, 1, 30, 1, 40, 1, 1] * (3 if on_cpu else 1)
    follow(model, {outputs[0]: "a", outputs[1]: "b"}, first, rows(g, counts))


def random_update(g, values):
    def pick(choices):
        return choices[g.rng.integers(len(choices))]

    x, added = pick(values), pick(["x", g.Neg("x"), window(g, pick(values), -2)])
    forms = [lambda: grown(g, x, added)] * 5 + [
        lambda: grown(g, added, x),
        lambda: g.Identity(x),
        lambda: g.Neg(x),
        lambda: window(g, x, pick([0, 1, -3])),
        lambda: in_a_branch(g, lambda inner: grown(inner, x, added)),
        lambda: in_a_loop(g, x),
    ]
    return pick(forms)()


def test_random_updates(load, on_cpu):
    for seed in range(SEEDS if on_cpu else SEEDS // 10):
        g = Graph(seed=seed)
        names = declare(g, "a", "b", "c", "x")[:3]
        values = list(names)
        for _ in range(g.rng.integers(1, 6)):
            values.append(random_update(g, values))
        outputs = [g.Identity(str(value)) for value in g.rng.choice(values, 5)]
        first = {name: g.random(2, 2, 3) for name in names}
        inputs = rows(g, g.rng.choice([1, 1, 1, 2, 40], 10))
        try:
            follow(load(g.model(*outputs)), dict(zip(outputs, names, strict=False)), first, inputs)
        except (AssertionError, infini.Error) as error:
            pytest.fail(f"seed {seed}: {error}")


@pytest.fixture
def cache(g, load):
    """A model that extends `past` and then looks up `index` in it, and its ties."""
    past, x = declare(g, "past", "x")
    present = grown(g, past, g.Neg(x))
    y = g.Gather(present, g.input("index", [], np.int64), axis=1)
    return load(g.model(present, y)), {present: past}


def started(g, model, ties):
    state = model.state(ties)
    state.run({"past": g.random(2, 1, 3), "x": g.random(2, 1, 3), "index": 0})
    state.run({"x": g.random(2, 1, 3), "index": 0})
    return state


@pytest.mark.parametrize(
    "changes",
    [{"index": 99}, {"x": np.zeros((3, 1, 3))}, {"y": 0}, {"past": np.ones((2, 1, 3)), "index": 2}],
)
def test_after_an_error_the_state_is_as_it_was(g, cache, changes):
    state, inputs = started(g, *cache), {"x": g.random(2, 1, 3), "index": 0}
    before = state.read("past")
    assert_fails(lambda: state.run(inputs | changes))
    assert_close(state.read("past"), before, 0)
    state.run(inputs)
    assert_close(state.read("past"), np.concatenate([before, -inputs["x"]], axis=1), 0)


def test_an_error_keeps_the_entries_that_the_run_counted_on(g, load):
    """A later node fails, with the whole length and then with a shorter one."""
    q, past = g.input("q", [1, 1, 16]), g.input("past", [1, 1, "held", 16])
    lengths = g.input("last", [1], np.int32), g.input("total", [], np.int32)
    options = {"num_heads": 1, "kv_num_heads": 1, "domain": "com.microsoft", "outputs": 3}
    y, keys, _ = g.GroupQueryAttention(q, q, q, past, past, *lengths, **options)
    picked = g.Gather(y, g.input("index", [], np.int64))
    state = load(g.model(picked, keys)).state({keys: past})

    def inputs(last, total, index=0):
        return {"q": g.random(1, 1, 16), "last": [last], "total": total, "index": index}

    state.run(inputs(3, 4) | {"past": g.random(1, 1, 3, 16)})
    state.run(inputs(4, 5))
    before = state.read(past)
    for kept in (5, 2):
        assert_fails(lambda kept=kept: state.run(inputs(kept, 6, index=9)), "Gather")
        assert state.read(past).shape == before.shape
        assert_close(state.read(past)[:, :, :kept], before[:, :, :kept], 0)


def test_a_given_input_replaces_what_is_held(g, cache):
    state, x = started(g, *cache), g.random(2, 1, 3)
    buffer = g.random(2, 9, 3)
    before = buffer.copy()
    state.run({"past": buffer[:, :2], "x": x, "index": 0})
    state.run({"x": x, "index": 0})
    assert_close(buffer, before, 0)
    buffer[:] = 0
    assert_close(state.read("past"), np.concatenate([before[:, :2], -x, -x], axis=1), 0)


def test_what_is_held_shares_no_memory_with_the_caller(g, load):
    a, x = declare(g, "a", "x")
    outputs = g.Identity(x), g.Identity(x), g.Identity(a)
    state, first = load(g.model(*outputs)).state({outputs[0]: a}), g.random(2, 1, 3)
    given = first.copy()
    for array in [*state.run({"a": given, "x": given}).values(), given, state.read(a)]:
        array[:] = 0
    assert_close(state.read(a), first, 0)


def test_reset(g, cache):
    state, inputs = started(g, *cache), {"x": g.random(2, 1, 3), "index": 0}
    state.reset()
    assert_fails(lambda: state.read("past"), "holds nothing")
    assert_fails(lambda: state.run(inputs), "past")
    state.run(inputs | {"past": g.random(2, 0, 3)})
    assert_close(state.read("past"), -inputs["x"], 0)


def test_states_of_one_model_in_several_threads(load, on_cpu):
    proto = decoders.llama(layers=1)
    model = load(proto)

    def decode(length):
        state, logits = model.state(decoders.ties(proto)), []
        state.run(decoders.feed(proto, range(length)))
        for past in range(length, length + (80 if on_cpu else 3)):
            mask = np.ones((1, past + 1), np.int64)
            inputs = {"input_ids": [[past]], "position_ids": [[past]], "attention_mask": mask}
            logits.append(state.run(inputs)["logits"])
        return logits

    lengths = [1, 2, 9, 9]
    with ThreadPoolExecutor(len(lengths)) as pool:
        together = list(pool.map(decode, lengths))
    assert_close(together, [decode(length) for length in lengths], 0)


def test_bad_ties(g):
    a, b = declare(g, "a", "b")
    first, second, shape = g.Neg(a), g.Neg(b), g.Shape(a)
    model = infini.load(g.model(first, second, shape))
    assert_fails(lambda: model.state({"missing": a}), "missing")
    assert_fails(lambda: model.state({first: "missing"}), "missing")
    assert_fails(lambda: model.state({a: first}))
    assert_fails(lambda: model.state({shape: a}), "one type")
    assert_fails(lambda: model.state({first: a, second: a}), "two outputs")
    assert_fails(lambda: model.state([(first, a)]), "dict")
    assert_fails(lambda: model.state({first: a}).read(b), '"b"')


def test_an_output_that_does_not_fit_its_input(g, load):
    (a,) = declare(g, "a")
    taller = g.Concat(a, a, axis=0)
    state = load(g.model(taller)).state({taller: a})
    state.run({"a": g.random(2, 1, 3)})
    assert_fails(lambda: state.run({}), '"a"')
