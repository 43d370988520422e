"""The token-level loop, against runs of ONNX Runtime over the whole sequence."""

import decoders
import numpy as np
import onnx
import pytest
from checkpoints import load_decoder as load
from graphs import assert_close, assert_fails, baseline_results
from onnx import TensorProto, helper

IDS = [5, 17, 300, 2, 41, 8, 99, 120, 7, 64, 3]
FORMS = {
    "llama": decoders.llama,
    "qwen": lambda: decoders.llama(biases=True, head_norms=True, tied=True, bfloat16=True),
    "gpt2": decoders.gpt2,
    "merged": lambda: decoders.merged(single_token=True),
    "grouped_query": decoders.grouped_query,
    "four_bits": lambda: decoders.grouped_query(bits=4, tied=True),
}


def baseline_logits(proto):
    return baseline_results(proto, decoders.feed(proto, IDS))[0][0]


def copy_of(proto):
    return onnx.load_from_string(proto.SerializeToString())


def declared(proto, name):
    values = [*proto.graph.input, *proto.graph.output]
    return next(value.type.tensor_type for value in values if value.name == name)


def retype(proto, name, element_type):
    """Changes the type of an input or an output, with a Cast to or from the old one."""
    inner, old = f"{name}.inner", declared(proto, name).elem_type
    declared(proto, name).elem_type = element_type
    for node in proto.graph.node:
        for names in (node.input, node.output):
            names[:] = [inner if entry == name else entry for entry in names]
    if any(value.name == name for value in proto.graph.input):
        proto.graph.node.insert(0, helper.make_node("Cast", [name], [inner], to=old))
    else:
        proto.graph.node.append(helper.make_node("Cast", [inner], [name], to=element_type))


@pytest.mark.parametrize("form", FORMS)
def test_logits_with_chunked_prefill(form):
    proto = FORMS[form]()
    expected, decoder = baseline_logits(proto), load(proto, chunk=3)
    for ends in ([7, 8, 11], [1, 2]):
        for end in ends:
            assert_close(decoder.feed(IDS[decoder.length : end]), expected[end - 1], 1e-4)
        decoder.reset()


def test_int32_inputs_and_a_float16_kv_cache(llama):
    proto = copy_of(llama)
    for name in ("input_ids", "attention_mask", "position_ids"):
        retype(proto, name, TensorProto.INT32)
    ties = decoders.ties(proto)
    for name in ("logits", *ties, *ties.values()):
        retype(proto, name, TensorProto.FLOAT16)
    assert_close(load(proto, chunk=4).feed(IDS), baseline_logits(llama)[-1], 5e-3)


def test_other_inputs(llama):
    """The positions are made of all three, so each must have the right value."""
    proto = copy_of(llama)
    del proto.graph.input[2]
    shapes = {"cache_position": ["n"], "token_type_ids": [1, "n"], "num_logits_to_keep": []}
    for name, shape in shapes.items():
        proto.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, shape))
    nodes = [
        helper.make_node("Add", ["cache_position", "token_type_ids"], ["sum"]),
        helper.make_node("Mul", ["sum", "num_logits_to_keep"], ["position_ids"]),
    ]
    for index, node in enumerate(nodes):
        proto.graph.node.insert(index, node)
    assert_close(load(proto, chunk=4).feed(IDS), baseline_logits(llama)[-1], 1e-4)


def test_a_model_that_takes_one_token(llama):
    proto = copy_of(llama)
    for name in ("input_ids", "position_ids", "logits"):
        declared(proto, name).shape.dim[1].dim_value = 1
    assert_close(load(proto).feed(IDS), baseline_logits(llama)[-1], 1e-4)


def test_bad_ids_leave_the_cache_alone(llama):
    decoder = load(llama)
    assert_fails(lambda: decoder.feed([]), "no tokens")
    assert_fails(lambda: decoder.feed([3, -1]), "negative")
    assert_fails(lambda: decoder.feed([3, 320]), "token 320", "vocabulary of 320")
    assert_close(decoder.feed(IDS), baseline_logits(llama)[-1], 1e-4)


def test_models_that_cannot_decode(llama, g):
    g.Gather(g.random(9, 4), g.input("input_ids", ["batch", "length"], np.int64))
    g.nodes[-1].output[0] = "logits"
    assert_fails(lambda: load(g.model("logits")), "with a KV cache", "text-generation-with-past")

    proto = copy_of(llama)
    proto.graph.input.append(helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [3]))
    assert_fails(lambda: load(proto), 'also needs "pixels"')

    proto = copy_of(llama)
    del proto.graph.output[-1]
    assert_fails(lambda: load(proto), 'lacks "present.0.value"')

    proto = copy_of(llama)
    for name in decoders.ties(proto).values():
        declared(proto, name).shape.dim[2].dim_value = 16
    assert_fails(lambda: load(proto), "a KV cache that grows")


def test_an_input_that_may_be_a_count_or_indices_is_refused(llama):
    proto = copy_of(llama)
    proto.graph.input.append(
        helper.make_tensor_value_info("logits_to_keep", TensorProto.INT64, [1])
    )
    assert_fails(lambda: load(proto), "also needs", "logits_to_keep")
