"""The models of decoders.py are decoders, in ONNX Runtime's judgement."""

import decoders
import numpy as np
import pytest
from graphs import assert_close, baseline_results

IDS = [5, 17, 300, 2, 41, 8]
QWEN = {"biases": True, "head_norms": True, "tied": True, "bfloat16": True}


def logits_in_steps(proto):
    """Those of the last position, with the last token fed on its own."""
    outputs = baseline_results(proto, decoders.feed(proto, IDS[:-1]))
    return baseline_results(proto, decoders.feed(proto, IDS[-1:], outputs))[0]


def logits_at_once(proto):
    return baseline_results(proto, decoders.feed(proto, IDS))[0][:, -1:]


@pytest.mark.parametrize("fields", [{}, {"biases": True, "kv_heads": 4}, QWEN])
def test_the_forms_of_llama_agree(fields):
    expected = logits_at_once(decoders.llama(**fields))
    for form in (decoders.llama, decoders.merged, decoders.grouped_query):
        assert_close(logits_in_steps(form(**fields)), expected)


def test_the_forms_of_gpt2_agree():
    expected = logits_at_once(decoders.gpt2())
    assert_close(logits_in_steps(decoders.gpt2()), expected)
    assert_close(logits_in_steps(decoders.merged("gpt2", single_token=True)), expected)


@pytest.mark.parametrize("tied", [False, True])
def test_four_bits_are_near_the_float_weights(tied):
    exact = logits_at_once(decoders.grouped_query(tied=tied))
    rounded = logits_in_steps(decoders.grouped_query(bits=4, tied=tied))
    assert np.corrcoef(exact.ravel(), rounded.ravel())[0, 1] > 0.9
