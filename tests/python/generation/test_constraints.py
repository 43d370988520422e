"""The settings of a generation config that are not about sampling."""

import warnings

import checkpoints
import decoders
import infini
import pytest
from checkpoints import baseline_tokens
from graphs import assert_fails, baseline_results

PROMPT = "Once upon a time"
IDS = tuple(checkpoints.byte_level().encode(PROMPT).ids)


def answer_of(folder, llama, config, prompt=PROMPT, **options):
    checkpoints.write(folder, llama, generation_config=config)
    answer = infini.generate(folder, prompt, max_tokens=6, **options)
    list(answer)
    return answer


@pytest.mark.parametrize(
    "config",
    [{"min_new_tokens": 6}, {"min_length": len(IDS) + 6}, {"min_new_tokens": 6, "min_length": 1}],
    ids=str,
)
def test_no_stop_token_comes_before_the_least_length(tmp_path, llama, config):
    (stop,) = baseline_tokens(llama, IDS, 1)
    expected = []
    for _ in range(6):
        logits = baseline_results(llama, decoders.feed(llama, [*IDS, *expected]))[0][0, -1]
        logits[stop] = -1e30
        expected.append(int(logits.argmax()))
    config = config | {"eos_token_id": stop}
    assert answer_of(tmp_path, llama, config).tokens == tuple(expected)
    assert answer_of(tmp_path, llama, config, temperature=0).tokens == ()


@pytest.mark.parametrize(
    "config", [{"min_length": len(IDS)}, {"min_new_tokens": 0, "min_length": 99}], ids=str
)
def test_a_stop_token_may_come_at_the_least_length(tmp_path, llama, config):
    (stop,) = baseline_tokens(llama, IDS, 1)
    assert answer_of(tmp_path, llama, config | {"eos_token_id": stop}).tokens == ()


def test_a_forced_last_token(tmp_path, llama):
    answer = answer_of(tmp_path, llama, {"forced_eos_token_id": [77]})
    assert answer.tokens == (*baseline_tokens(llama, IDS, 5), 77)


def test_a_first_token_is_forced_only_after_a_prompt_of_one(tmp_path, llama):
    tokenizer = checkpoints.byte_level()
    tokenizer.post_processor = None
    checkpoints.write(tmp_path, llama, tokenizer, generation_config={"forced_bos_token_id": 77})
    for prompt, forced in [("b", (77,)), ("bb", ())]:
        answer = infini.generate(tmp_path, prompt, max_tokens=4)
        list(answer)
        rest = baseline_tokens(llama, answer.prompt_tokens + forced, 4 - len(forced))
        assert answer.tokens == forced + rest


@pytest.mark.parametrize(
    "config", [{"min_length": -1}, {"min_new_tokens": 2.5}, {"forced_eos_token_id": 10**6}], ids=str
)
def test_a_bad_value_is_an_error(tmp_path, llama, config):
    assert_fails(lambda: answer_of(tmp_path, llama, config), "generation config")


def test_every_setting_that_is_not_applied_is_named(tmp_path, llama):
    config = {
        "exponential_decay_length_penalty": [2, 1.5],
        "guidance_scale": 3.0,
        "num_beams": 4,
        "of_a_later_release": True,
    }
    with pytest.warns(UserWarning, match=f"sets {', '.join(config)}, which") as caught:
        answer_of(tmp_path, llama, config)
    assert caught[0].filename == __file__


def test_settings_that_change_nothing_give_no_warning(tmp_path, llama):
    config = {"num_beams": 1, "typical_p": 1.0, "suppress_tokens": [], "max_length": 4096}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        answer = answer_of(tmp_path, llama, config | {"pad_token_id": 3, "use_cache": True})
    assert answer.tokens == baseline_tokens(llama, IDS, 6)
