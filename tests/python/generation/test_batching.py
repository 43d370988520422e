"""Answers that share steps and a KV cache are those that each would get alone."""

import gc
from concurrent.futures import ThreadPoolExecutor

import checkpoints
import decoders
import infini
import numpy as np
import pytest
import tiny_llama
from graphs import assert_fails
from infini.generation.paged_model import PagedModel
from safetensors.numpy import save_file
from tiny_llama import run_together

#: Of float32 keys and values, for 16 tokens.
BLOCK_BYTES = 16 * tiny_llama.LAYERS * 2 * tiny_llama.KEY_HEADS * 32 * 4


@pytest.fixture
def weights(tmp_path):
    return tiny_llama.write_safetensors(tmp_path)


def text(length, seed=0):
    return "".join(np.random.default_rng([length, seed]).choice([*"abcdefgh"], length))


def start(model, prompt, count=20):
    return infini.generate(model, prompt, chat=False, max_tokens=count, temperature=0)


def assert_greedy(weights, answer, count=20):
    ids = answer.prompt_tokens + answer.tokens
    assert answer.tokens == tuple(
        tiny_llama.log_probabilities(weights, ids[:-1])[-count:].argmax(-1)
    )


def test_a_step_serves_them_all_and_long_prompts_go_in_chunks(tmp_path, weights):
    model = infini.load_text_model(tmp_path, threads=1)
    model._backend._step_tokens = 64
    answers = [start(model, text(length)) for length in (3, 15, 16, 200)]
    assert run_together(model, answers) == 20 + 3
    for answer in answers:
        assert_greedy(weights, answer)
    assert model._backend.cache_usage == 0


@pytest.mark.parametrize(("blocks", "sequences"), [(5, 32), (9, 32), (64, 2)])
def test_when_the_cache_is_full_none_is_lost(tmp_path, weights, blocks, sequences):
    model = infini.load_text_model(
        tmp_path, cache_bytes=blocks * BLOCK_BYTES, max_sequences=sequences
    )
    answers = [start(model, text(length), 50) for length in (3, 20, 9, 28, 14, 1)]
    run_together(model, answers)
    for answer in answers:
        assert_greedy(weights, answer, 50)
    assert (model._backend.preemptions > 0) == (blocks < 64)
    assert model._backend.cache_usage == 0


def test_a_small_cache_shortens_the_context(tmp_path, weights):
    model = infini.load_text_model(tmp_path, cache_bytes=2 * BLOCK_BYTES + 1)
    assert model.context_length == 32
    assert_fails(lambda: start(model, text(40)), "context holds 32")
    answer = start(model, text(20))
    "".join(answer)
    assert (answer.stop_reason, len(answer.tokens)) == ("context", 11)
    assert_fails(lambda: infini.load_text_model(tmp_path, cache_bytes=9), f"least {BLOCK_BYTES}")


def test_threads_share_a_model(tmp_path, weights):
    model = infini.load_text_model(tmp_path, cache_bytes=12 * BLOCK_BYTES)
    answers = [start(model, text(5 * length)) for length in range(1, 13)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map("".join, answers))
    for answer in answers:
        assert_greedy(weights, answer)


def test_an_answer_that_is_not_read_does_not_block_others(tmp_path, weights):
    model = infini.load_text_model(tmp_path, cache_bytes=4 * BLOCK_BYTES, max_sequences=1)
    first, second = start(model, text(30)), start(model, text(31))
    next(first)
    "".join(second)
    "".join(first)
    assert_greedy(weights, first)
    assert_greedy(weights, second)


def test_one_that_is_dropped_or_closed_frees_its_blocks(tmp_path, weights):
    model = infini.load_text_model(tmp_path)
    answers = [start(model, text(30), 200), start(model, text(31), 200)]
    next(answers[0]), next(answers[1])
    answers[0].close()
    del answers[1]
    gc.collect()
    model._backend.step([])
    assert model._backend.cache_usage == 0


def test_only_a_shared_start_is_reused(tmp_path, weights):
    model, shared = infini.load_text_model(tmp_path), text(70)
    for prompt, reused in [
        (shared, 0),
        (shared, 64),
        (shared[:40] + text(30), 32),
        ("x" + shared[1:], 0),
    ]:
        answer = start(model, prompt)
        "".join(answer)
        assert answer.reused_tokens == reused
        assert_greedy(weights, answer)


@pytest.mark.parametrize("form", [decoders.llama, decoders.gpt2, decoders.grouped_query])
def test_an_onnx_decoder_reuses_a_conversations_start(tmp_path, form):
    proto = form(layers=1, context=100)
    model, shared = infini.load_text_model(checkpoints.write(tmp_path, proto)), text(30)
    for prompt, reused in [
        (shared, 0),
        (shared + "0123", 31),
        (shared[:25], 25),
        ("x" + shared, 0),
    ]:
        answer = start(model, prompt, 5)
        "".join(answer)
        assert answer.reused_tokens == reused
        assert answer.tokens == checkpoints.baseline_tokens(proto, answer.prompt_tokens, 5)


def test_nan_in_one_answer_reaches_no_other(tmp_path, weights):
    damaged = {name: value.copy() for name, value in weights.items()}
    damaged["model.embed_tokens.weight"][checkpoints.BOS] = np.nan
    save_file(damaged, tmp_path / "model.safetensors")
    tokenizer = checkpoints.byte_level()
    tokenizer.post_processor = None
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    model = infini.load_text_model(tmp_path, cache_bytes=6 * BLOCK_BYTES)
    bad, *good = (
        start(model, prompt, 8) for prompt in ("<s>" + text(40), text(5), text(33), text(6))
    )
    run_together(model, [bad, *good])
    assert_fails(lambda: next(bad), "logit of nan")
    for answer in good:
        assert_greedy(weights, answer, 8)


def test_a_step_that_fails_ends_only_the_answer_at_fault(tmp_path, weights, monkeypatch):
    model, run = infini.load_text_model(tmp_path), PagedModel.run

    def failing(paged, chunks):
        if any(len(chunk.tokens) == 31 for chunk in chunks):
            raise infini.OutOfMemoryError("no room")
        return run(paged, chunks)

    monkeypatch.setattr(PagedModel, "run", failing)
    answers = [start(model, text(length)) for length in (5, 30, 7)]
    run_together(model, answers)
    assert_fails(lambda: next(answers[1]), "no room")
    assert_greedy(weights, answers[0])
    assert_greedy(weights, answers[2])


def test_a_sequence_that_grows_changes_no_shape(tmp_path, weights, monkeypatch):
    """A plan is made for each set of shapes."""
    shapes, run = set(), infini.State.run

    def noting(state, inputs):
        shapes.add(tuple(array.shape for array in inputs.values()))
        return run(state, inputs)

    monkeypatch.setattr(infini.State, "run", noting)
    "".join(start(infini.load_text_model(tmp_path), text(5), 100))
    assert len(shapes) == 2
