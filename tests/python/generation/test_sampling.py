"""Sampling, by its distribution."""

import numpy as np
import pytest
from graphs import assert_fails
from infini.generation.sampling import Sampler, Sampling

LOGITS = np.float32([0.3, 2.0, -np.inf, 1.1, -0.7, 1.6, -3.0, 0.9, -9.0])
DRAWS = 4000


def make_sampler(**options):
    return Sampler(Sampling(**options))


def distribution(temperature=1.0, top_k=None, top_p=1.0, min_p=0.0):
    """By the definitions, with a full sort."""
    order = np.argsort(-LOGITS)[: top_k or None]
    shares = np.exp(LOGITS[order].astype(np.float64) / temperature)
    shares /= shares.sum()
    shares[np.cumsum(shares) - shares >= top_p] = 0
    shares[shares < min_p * shares.max()] = 0
    result = np.zeros(len(LOGITS))
    result[order] = shares / shares.sum()
    return result


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1},
        {"temperature": 0.5},
        {"top_k": 3},
        {"top_k": 100, "top_p": 1},
        {"top_k": 0},
        {"min_p": 0.35},
        {"top_k": 5, "top_p": 0.97, "min_p": 0.35, "temperature": 1.2},
        {"top_p": 0.7},
        {"top_p": 0.97},
        {"temperature": 2.5, "top_k": 6, "top_p": 0.6},
    ],
    ids=str,
)
def test_distribution(options):
    sampler, expected = make_sampler(**options, seed=1), distribution(**options)
    counts = np.bincount([sampler.choose(LOGITS) for _ in range(DRAWS)], minlength=len(LOGITS))
    deviation = np.sqrt(DRAWS * expected * (1 - expected))
    assert np.all(np.abs(counts - DRAWS * expected) <= 4.5 * deviation)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [{}, {"temperature": 0, "top_k": 5}, {"temperature": 1e-300}, {"top_k": 1}, {"top_p": 1e-12}],
    ids=str,
)
def test_extremes_are_greedy(options):
    sampler = make_sampler(**options)
    assert {sampler.choose(LOGITS) for _ in range(20)} == {1}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("temperature", [1e300, 10**400, np.float16(1000)])
def test_the_hottest_draw_skips_only_what_is_ruled_out(temperature):
    sampler = make_sampler(temperature=temperature, seed=0)
    assert {sampler.choose(LOGITS) for _ in range(200)} == set(range(len(LOGITS))) - {2}


@pytest.mark.parametrize("top_p", [1e-12, 0.5])
def test_tokens_that_tie_at_the_cut_all_stay(top_p):
    sampler = make_sampler(top_p=top_p, seed=0)
    assert {sampler.choose(np.zeros(3, np.float32)) for _ in range(60)} == {0, 1, 2}


@pytest.mark.parametrize("options", [{}, {"temperature": 1}, {"top_k": 1}], ids=str)
@pytest.mark.parametrize("logits", [[3, np.nan, 1], [0, np.inf], [-np.inf, -np.inf]], ids=str)
def test_logits_that_are_not_numbers(options, logits):
    assert_fails(
        lambda: make_sampler(**options).choose(np.float32(logits)), "the model gave a logit"
    )


def test_the_repetition_penalty_counts_each_fed_token_once():
    sampler = make_sampler(repetition_penalty=2)
    assert sampler.choose(np.float32([3, 2, 1]), [0, 0]) == 1
    assert sampler.choose(np.float32([3, 2, 1]), [1]) == 0
    assert sampler.choose(np.float32([-1, -2, -1.5]), [0]) == 2


SAMPLES = {"do_sample": True, "temperature": 0.7, "top_p": 0.8, "repetition_penalty": 1.1}
DOES_NOT = SAMPLES | {"do_sample": False}
FILLED = {"temperature": 0.7, "top_p": 0.8, "repetition_penalty": 1.1}


@pytest.mark.parametrize(
    ("config", "given", "used"),
    [
        ({}, {}, {}),
        ({}, {"temperature": 2}, {}),
        ({"do_sample": True}, {}, {"temperature": 1, "top_k": 50}),
        (
            {"do_sample": True, "top_k": 0, "min_p": 0.1},
            {},
            {"temperature": 1, "top_k": 0, "min_p": 0.1},
        ),
        (SAMPLES, {"seed": 3}, FILLED | {"top_k": 50}),
        (SAMPLES, {"top_p": 1, "top_k": 0, "repetition_penalty": 1}, {"temperature": 0.7}),
        (SAMPLES, {"temperature": 0}, {}),
        (DOES_NOT, {}, {"repetition_penalty": 1.1}),
        (DOES_NOT, {"top_k": 3}, FILLED),
    ],
)
def test_a_checkpoint_fills_what_the_caller_leaves_open(config, given, used):
    assert Sampling(**given).with_defaults(config) == Sampling(**given, **used)


def test_a_bad_default_is_an_error_unless_it_is_replaced():
    config = {"do_sample": True, "top_p": 0}
    assert_fails(lambda: Sampling().with_defaults(config), "generation config, top_p must be")
    assert Sampling(top_p=0.5).with_defaults(config).top_p == 0.5
