"""Whole decoders, a prompt and then token by token, against ONNX Runtime."""

import functools
from collections import Counter

import decoders
import infini
import numpy as np
import onnxruntime
import pytest
from graphs import assert_close, computing_ops

LAYERS = decoders.Config.layers
WIDE = {"hidden": 128, "head_size": 32, "intermediate": 160, "layers": 1}
FORMS = {
    "llama": decoders.llama,
    "llama with biases": functools.partial(decoders.llama, biases=True, kv_heads=4),
    "llama with head norms": functools.partial(decoders.llama, head_norms=True, kv_heads=1),
    "tied llama": functools.partial(decoders.llama, tied=True),
    "bfloat16 llama": functools.partial(decoders.llama, tied=True, bfloat16=True, **WIDE),
    "gpt2": functools.partial(decoders.gpt2, tied=True),
    "bfloat16 gpt2": functools.partial(decoders.gpt2, bfloat16=True, **WIDE),
    "merged llama": functools.partial(decoders.merged, tied=True, bfloat16=True),
    "merged gpt2": functools.partial(decoders.merged, "gpt2", single_token=True),
    "grouped": functools.partial(decoders.grouped_query, tied=True, bfloat16=True),
    "grouped with norms": functools.partial(decoders.grouped_query, biases=True, head_norms=True),
    "4 bits": functools.partial(decoders.grouped_query, bits=4),
    "tied 4 bits": functools.partial(decoders.grouped_query, bits=4, tied=True),
}
PROMPT = 7


def baseline_session(proto):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def tokens(rng, batch, length):
    return rng.integers(0, decoders.Config.vocabulary, (batch, length))


def decode_and_compare(proto, model, prompt_mask, steps):
    """The mask has zeros at the padding, whose logits and new cache entries mean nothing."""
    rng, ties = np.random.default_rng(0), decoders.ties(proto)
    baseline, state = baseline_session(proto), model.state(ties)
    mask, length, expected = prompt_mask, PROMPT, None
    for step in range(steps):
        inputs = decoders.feed(proto, tokens(rng, len(mask), length), expected)
        inputs["attention_mask"] = mask
        if "position_ids" in inputs:
            inputs["position_ids"] = np.maximum(mask.cumsum(axis=1) - 1, 0)[:, -length:]
        expected = baseline.run(None, inputs)

        logits = state.run(decoders.without_caches(inputs) if step else inputs)["logits"]
        held = [logits, *(state.read(name) for name in ties.values())]
        is_real = mask[:, -length:] == 1
        entries = mask[:, None, :, None].astype(np.float32) if step == 0 else np.float32(1)
        for actual in (list(model.run(inputs).values()), held):
            assert_close(actual[0][is_real], expected[0][is_real], 1e-4)
            for cache, wanted in zip(actual[1:], expected[1:], strict=True):
                assert_close(cache * entries, wanted * entries, 1e-4)
        mask, length = np.pad(mask, [(0, 0), (0, 1)], constant_values=1), 1


@pytest.mark.parametrize("form", FORMS)
def test_one_sequence(form, load, on_cpu):
    proto = FORMS[form]()
    decode_and_compare(proto, load(proto), np.ones((1, PROMPT), np.int64), 75 if on_cpu else 4)


@pytest.mark.parametrize("form", FORMS)
def test_a_padded_batch(form, load, on_cpu):
    proto = FORMS[form]()
    mask = (np.arange(PROMPT) < np.array([[3], [PROMPT], [1]])).astype(np.int64)
    pads_at_the_end = any(node.op_type == "GroupQueryAttention" for node in proto.graph.node)
    mask = mask if pads_at_the_end else mask[:, ::-1].copy()
    decode_and_compare(proto, load(proto), mask, 12 if on_cpu else 3)


@pytest.mark.parametrize("form", FORMS)
def test_only_the_last_logits(form, load):
    proto = FORMS[form]()
    inputs = decoders.feed(proto, tokens(np.random.default_rng(0), 2, PROMPT))
    logits, *caches = baseline_session(proto).run(None, inputs)
    actual = load(proto, last_position=["logits"]).run(inputs)
    assert_close(list(actual.values()), [logits[:, -1:], *caches], 1e-4)


def steps_of_a_later_token(proto):
    state, outputs = infini.load(proto).state(decoders.ties(proto)), None
    baseline = baseline_session(proto)
    for ids in ([1, 2, 3], [4], [5]):
        inputs = decoders.feed(proto, ids, outputs)
        steps = state.steps(decoders.without_caches(inputs) if outputs else inputs)
        outputs = baseline.run(None, inputs)
    return [step for step in steps if step.kernel not in ("view", "shape")]


def gating_ops(steps):
    return [step.op for step in steps if any(node.startswith("Sigmoid") for node in step.nodes)]


@pytest.mark.parametrize("form", ["llama", "tied llama", "merged llama"])
def test_a_llama_step_is_fused(form):
    steps = steps_of_a_later_token(FORMS[form]())
    counts = Counter(step.op for step in steps)
    assert counts["rms_norm"] == 2 * LAYERS + 1
    assert counts["rope"] == 2 * LAYERS
    assert gating_ops(steps) == ["matmul"] * LAYERS
    assert counts["attention"] == LAYERS
    assert counts["where"] == 1
    assert not counts.keys() & {"softmax", "reduce_mean", "neg", "sigmoid"}
    assert not [step for step in steps if step.op == "copy" and ", 5, 16]" in step.result]


@pytest.mark.parametrize("form", ["grouped", "tied 4 bits"])
def test_a_grouped_query_step_is_fused(form):
    steps = steps_of_a_later_token(FORMS[form]())
    counts = Counter(step.op for step in steps)
    assert counts["rope"] == counts["extend_cache"] == 2 * LAYERS
    assert counts["attention"] == len(gating_ops(steps)) == LAYERS
    assert counts["get_rows"] == 1


def test_a_gpt2_step_is_fused():
    proto = decoders.gpt2()
    counts = Counter(computing_ops(infini.load(proto), decoders.feed(proto, [1, 2, 3])))
    assert counts["attention"] == LAYERS
    assert counts["where"] == 1
    assert not counts.keys() & {"softmax", "tanh"}
