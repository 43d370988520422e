"""Decoders that switch their rotary tables at some length, against runs of ONNX Runtime."""

import tracemalloc

import decoders
import ml_dtypes
import numpy as np
import onnx
import pytest
from checkpoints import load_decoder
from graphs import Graph, assert_close, baseline_results
from infini.generation import outline
from onnx import TensorProto, helper

IDS = [5, 17, 300, 2, 41, 8, 99, 120, 7, 64, 3]
LIMIT = np.int64(5)
ONE, TWO = np.int64(1), np.int64(2)
EXTERNAL = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}


def size(g, name, axis):
    return g.Gather(g.Shape(name), np.int64(axis))


def mask_length(g):
    return size(g, "attention_mask", 1)


def cast(g, value, to=TensorProto.INT64):
    return g.Cast(value, to=to)


def branch(g, condition, long, short):
    """Each of `long` and `short` writes its result in the graph that it is given."""
    bodies = {}
    for name, write in (("then_branch", long), ("else_branch", short)):
        body = g.inner(name)
        bodies[name] = body.graph(write(body))
    return g.If(condition, **bodies)


def by_if(g, is_long, positions):
    factor = branch(g, is_long, lambda b: b.Identity(TWO), lambda b: b.Identity(ONE))
    return g.Mul(positions, factor)


def by_where(g, is_long, positions):
    return g.Where(is_long, g.Mul(positions, TWO), positions)


def by_table(g, is_long, positions):
    tables = np.outer([1, 2], np.arange(200))
    return g.Gather(g.Gather(tables, cast(g, is_long)), positions)


def by_tables_in_branches(g, is_long, positions):
    def table(factor):
        value = onnx.numpy_helper.from_array(factor * np.arange(200), f"table{factor}")
        return lambda body: body.Gather(body.Constant(value=value), positions)

    return branch(g, is_long, table(2), table(1))


# Each is true for more than 5 tokens.
CONDITIONS = {
    "greater": lambda g: g.Greater(mask_length(g), LIMIT),
    "greater_or_equal": lambda g: g.GreaterOrEqual(mask_length(g), LIMIT + 1),
    "swapped_less": lambda g: g.Less(LIMIT, mask_length(g)),
    "not_less_or_equal": lambda g: g.Not(g.LessOrEqual(mask_length(g), LIMIT)),
    "offset": lambda g: g.Greater(g.Sub(mask_length(g), LIMIT), np.int64(0)),
    "as_float": lambda g: g.Greater(g.Div(cast(g, mask_length(g), TensorProto.FLOAT), 5.0), 1.0),
    "last_position": lambda g: g.GreaterOrEqual(g.ReduceMax("position_ids", keepdims=0), LIMIT),
    "mask_sum": lambda g: g.Greater(g.ReduceSum("attention_mask", keepdims=0), LIMIT),
    "cache_and_ids": lambda g: g.Greater(
        g.Add(size(g, "past_key_values.0.key", 2), size(g, "input_ids", 1)), LIMIT
    ),
    "no_comparison": lambda g: cast(
        g, g.Sub(g.Max(mask_length(g), LIMIT), LIMIT), TensorProto.BOOL
    ),
}
SWITCHES = [by_if, by_where, by_table, by_tables_in_branches]


def rewire(graph, name, write):
    """What read the input `name` now reads the value that `write` adds."""
    g = Graph(opset=18, prefix="switch.")
    result = write(g)
    for node in graph.node:
        node.input[:] = [result if entry == name else entry for entry in node.input]
    for index, node in enumerate(g.nodes):
        graph.node.insert(index, node)
    graph.initializer.extend(g.initializers)


def long_rope(condition=CONDITIONS["greater"], switch=by_if):
    """Where the condition holds, all positions count double, much as in a LongRoPE model."""
    proto = decoders.llama()
    rewire(proto.graph, "position_ids", lambda g: switch(g, condition(g), "position_ids"))
    return proto


def assert_follows_whole_runs(proto, decoder, series=([4, 5, 6, 7], [2, 10, 11], [11])):
    for ends in series:
        for end in ends:
            expected = baseline_results(proto, decoders.feed(proto, IDS[:end]))[0][0, -1]
            assert_close(decoder.feed(IDS[decoder.length : end]), expected, 1e-4)
        decoder.reset()


def thresholds(decoder, end=100):
    return decoder._model.thresholds(0, end)


@pytest.mark.parametrize(
    ("condition", "switch"),
    [*((name, by_if) for name in CONDITIONS), *(("swapped_less", way) for way in SWITCHES[1:])],
)
def test_every_spelling(condition, switch):
    proto = long_rope(CONDITIONS[condition], switch)
    decoder = load_decoder(proto, chunk=2)
    assert_follows_whole_runs(proto, decoder)
    assert thresholds(decoder) == [5]


@pytest.mark.parametrize("limits", [[1], [2], [3], [4], [8], [3, 4, 9], [63, 64, 65, 99]], ids=str)
def test_thresholds_at_any_length(limits):
    def scaled(g):
        passed = g.ReduceSum(cast(g, g.Greater(mask_length(g), np.int64(limits))), keepdims=0)
        return g.Mul(g.Add("position_ids", ONE), g.Add(passed, ONE))

    proto = decoders.llama()
    rewire(proto.graph, "position_ids", scaled)
    decoder = load_decoder(proto, chunk=2)
    assert_follows_whole_runs(proto, decoder, [range(1, 12), [11]])
    assert thresholds(decoder) == limits


@pytest.mark.parametrize("switch", [by_table, by_tables_in_branches])
def test_tables_in_external_data(switch):
    proto = long_rope(switch=switch)
    assert thresholds(load_decoder(proto, **EXTERNAL)) == [5]


def test_a_switch_inside_a_merged_export():
    proto = decoders.merged()
    for body in proto.graph.node[-1].attribute:
        rewire(body.g, "position_ids", lambda g: by_if(g, CONDITIONS["greater"](g), "position_ids"))
    assert_follows_whole_runs(proto, load_decoder(proto))


def test_a_switch_inside_a_function():
    """The function also reads the tokens, so from outside all its results seem to."""
    body = Graph(opset=18)
    results = [by_where(body, CONDITIONS["greater"](body), "position_ids"), body.Abs("input_ids")]
    constants = [helper.make_node("Constant", [], [t.name], value=t) for t in body.initializers]
    inputs, proto = ["input_ids", "attention_mask", "position_ids"], decoders.llama()
    opsets = [helper.make_opsetid("", 18)]
    proto.functions.append(
        helper.make_function("local", "Scale", inputs, results, constants + body.nodes, opsets)
    )
    rewire(proto.graph, "position_ids", lambda g: g.Scale(*inputs, outputs=2)[0])
    proto.graph.node[0].domain = "local"
    assert_follows_whole_runs(proto, load_decoder(proto, chunk=2))


def test_tables_that_go_to_group_query_attention():
    """As onnxruntime-genai's builder writes Phi-3."""
    proto = decoders.grouped_query(bits=4, tied=True)
    attention = next(node for node in proto.graph.node if node.op_type == "GroupQueryAttention")
    sines = attention.input[8]
    rewire(
        proto.graph,
        sines,
        lambda g: branch(
            g, CONDITIONS["greater"](g), lambda b: b.Neg(sines), lambda b: b.Identity(sines)
        ),
    )
    decoder = load_decoder(proto, chunk=2)
    assert_follows_whole_runs(proto, decoder)
    assert thresholds(decoder) == [5]


@pytest.mark.parametrize(
    "form", [decoders.llama, decoders.gpt2, decoders.merged, decoders.grouped_query]
)
def test_plain_decoders_have_none(form):
    assert thresholds(load_decoder(form(context=100)), end=300) == []


@pytest.mark.parametrize("dtype", [np.float16, np.int8, ml_dtypes.int4])
def test_a_length_that_is_read_from_an_embedding(dtype):
    def condition(g):
        table = g.constant(np.ones((320, 64), dtype))
        rows = g.Gather(table, "input_ids") if dtype != ml_dtypes.int4 else quantised_rows(g, table)
        return g.Greater(g.Add(size(g, rows, 1), size(g, "past_key_values.0.key", 2)), LIMIT)

    def quantised_rows(g, table):
        rows = g.GatherBlockQuantized(table, "input_ids", g.random(320, 2), block_size=32)
        g.nodes[-1].domain = "com.microsoft"
        return rows

    assert thresholds(load_decoder(long_rope(condition))) == [5]


def test_weights_stay_in_the_file(tmp_path):
    proto, path = decoders.llama(vocabulary=20000), tmp_path / "model.onnx"
    onnx.save(proto, path)
    tracemalloc.start()
    read = outline.read_outline(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, read.ByteSize()) < proto.ByteSize() / 100

    assert read.graph.node == proto.graph.node
    for tensor, original in zip(read.graph.initializer, proto.graph.initializer, strict=True):
        outline.load_data(tensor, tmp_path)
        assert (tensor.dims, tensor.raw_data) == (original.dims, original.raw_data)
