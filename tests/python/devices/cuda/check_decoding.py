"""Decoders on "cuda" need no fallback, and their caches never leave it."""

import decoders
import infini
import pytest
from graphs import assert_close
from on_cuda import load

# Wide enough for the weights to be stored in 16 bits.
SIZES = {"hidden": 128, "head_size": 32, "intermediate": 160, "kv_heads": 4, "bfloat16": True}
FORMS = {
    "llama": lambda: decoders.llama(tied=True, **SIZES | {"kv_heads": 2}),
    "qwen": lambda: decoders.llama(biases=True, head_norms=True, **SIZES),
    "gpt2": lambda: decoders.gpt2(tied=True, **SIZES),
    "merged": lambda: decoders.merged(tied=True, **SIZES),
    "grouped": lambda: decoders.grouped_query(**SIZES | {"kv_heads": 2}),
    "4 bits": lambda: decoders.grouped_query(bits=4, tied=True, **SIZES),
}


@pytest.mark.parametrize("weights", [None, "int4"])
@pytest.mark.parametrize("form", FORMS)
def test_a_step_stays_on_the_device(form, weights):
    proto = FORMS[form]()
    options = {"weights": weights, "last_position": ["logits"]}
    on_host = infini.load(proto, **options)
    state = load(proto, **options).state(decoders.ties(proto))
    expected = None
    for ids in ([1, 2, 3, 4, 5, 6], [7], [8], [9]):
        inputs = decoders.feed(proto, ids, expected, head_size=32)
        fresh = decoders.without_caches(inputs)
        is_first, expected = expected is None, list(on_host.run(inputs).values())
        if ids != [9]:
            assert_close(state.run(inputs if is_first else fresh)["logits"], expected[0], 1e-4)

    steps = state.steps(fresh)
    assert {"few_rows.cuda", "split_keys.cuda", "norm.cuda"} <= {step.kernel for step in steps}
    assert not [step for step in steps if step.kernel == "transfer" and ", 32]" in step.result]
    for name, cache in zip(decoders.ties(proto).values(), expected[1:], strict=True):
        assert_close(state.read(name), cache, 1e-4)
