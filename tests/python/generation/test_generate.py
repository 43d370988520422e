"""`infini.generate` and `infini generate`, against ONNX Runtime's tokens."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import checkpoints
import decoders
import infini
import numpy as np
import pytest
from checkpoints import TEMPLATE, baseline_tokens
from graphs import assert_fails, baseline_results
from infini.cli import main
from infini.generation.decoder import Decoder
from onnx import numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers
from tokenizers import decoders as text_decoders

TOKENIZER = checkpoints.byte_level()
PROMPT = "Once upon a time"
IDS = tuple(TOKENIZER.encode(PROMPT).ids)


@pytest.fixture(scope="module")
def expected(llama):
    return baseline_tokens(llama, IDS, 24)


def finished(*arguments, **options):
    answer = infini.generate(*arguments, **options)
    return "".join(answer), answer


def test_greedy_text(folder, expected):
    answer = infini.generate(folder, PROMPT, max_tokens=24)
    assert (answer.prompt_tokens, answer.tokens, answer.stop_reason) == (IDS, (), None)
    assert (answer.prompt_tokens_per_second, answer.tokens_per_second) == (None, None)
    pieces = [next(answer)]
    assert 0 < len(answer.tokens) < 24

    pieces += answer
    assert all(pieces)
    assert "".join(pieces) == TOKENIZER.decode(expected)
    assert (answer.tokens, answer.stop_reason) == (expected, "max_tokens")
    assert min(answer.prompt_tokens_per_second, answer.tokens_per_second) > 0
    assert list(answer) == []


def test_answers_share_a_model(folder, llama, expected):
    model = infini.load_text_model(folder, threads=1)
    assert (model.model.threads, model.context_length) == (1, None)
    first, second = (infini.generate(model, prompt, max_tokens=24) for prompt in (PROMPT, "b"))
    for _ in range(25):
        next(first, None)
        next(second, None)
    assert first.tokens == expected
    assert second.tokens == baseline_tokens(llama, second.prompt_tokens, 24)


def test_a_prompt_of_several_prefill_chunks(folder, llama):
    _, answer = finished(folder, PROMPT * 35, max_tokens=2)
    assert answer.tokens == baseline_tokens(llama, answer.prompt_tokens, 2)


@pytest.mark.parametrize("place", [0, 5])
def test_a_stop_token(tmp_path, llama, expected, place):
    checkpoints.write(tmp_path, llama, generation_config={"eos_token_id": [expected[place]]})
    text, answer = finished(tmp_path, PROMPT)
    before = expected[: expected.index(expected[place])]
    assert (text, answer.tokens) == (TOKENIZER.decode(before), before)
    assert answer.stop_reason == "stop_token"


def test_a_stop_text(folder, expected):
    whole = TOKENIZER.decode(expected)
    text, answer = finished(folder, PROMPT, stop=["absent", whole[4:7]])
    assert (text, answer.stop_reason) == (whole.partition(whole[4:7])[0], "stop_text")
    assert finished(folder, PROMPT, max_tokens=24, stop=whole[-2:] + "absent")[0] == whole


def test_the_end_of_the_context(tmp_path):
    proto = decoders.gpt2(layers=1, context=20)
    checkpoints.write(tmp_path, proto, config={"n_positions": 20})
    _, answer = finished(tmp_path, PROMPT, max_tokens=None)
    assert (answer.tokens, answer.stop_reason) == (baseline_tokens(proto, IDS, 3), "context")


def test_a_seed_repeats_an_answer(folder):
    model = infini.load_text_model(folder)
    texts = [finished(model, PROMPT, max_tokens=12, top_p=0.99, seed=s)[0] for s in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


SAMPLING = {"temperature": 3.0, "top_k": 30, "top_p": 0.9, "repetition_penalty": 1.5}
SAMPLES = {"do_sample": True, **SAMPLING}


@pytest.mark.parametrize(
    "files",
    [
        {"generation_config": SAMPLES, "config": {"do_sample": True, "top_k": 2}},
        {"config": SAMPLES},
        {"genai_config": {"search": SAMPLES | {"max_length": 2048}}, "config": {}},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_checkpoint_that_samples(folder, llama, command, expected, files):
    text, wanted = finished(folder, PROMPT, max_tokens=24, seed=1, **SAMPLING)
    assert wanted.tokens != expected

    checkpoints.write(folder, llama, **files)
    for model in (folder, infini.load_text_model(folder)):
        assert finished(model, PROMPT, max_tokens=24, seed=1)[1].tokens == wanted.tokens
        assert finished(model, PROMPT, max_tokens=24, temperature=0)[1].tokens == expected
    assert command("--max-tokens=24", "--seed=1").out == text + "\n"
    assert command("--max-tokens=24", "--temperature=0").out == TOKENIZER.decode(expected) + "\n"


def test_greedy_search_in_a_genai_config_does_not_cut_sampling(folder, llama):
    text, _ = finished(folder, PROMPT, max_tokens=24, temperature=3, seed=1)
    checkpoints.write(folder, llama, genai_config={"search": {"do_sample": False, "top_k": 1}})
    assert finished(folder, PROMPT, max_tokens=24, temperature=3, seed=1)[0] == text


def test_the_repetition_penalty_covers_the_prompt_and_the_answer(folder, llama):
    ids = list(IDS)
    for _ in range(24):
        logits = baseline_results(llama, decoders.feed(llama, ids))[0][0, -1]
        for token in set(ids):
            logits[token] = min(logits[token] / 3, logits[token] * 3)
        ids.append(int(logits.argmax()))
    _, answer = finished(folder, PROMPT, max_tokens=24, repetition_penalty=3)
    assert answer.tokens == tuple(ids[len(IDS) :])


def test_the_first_word_keeps_its_space(tmp_path, llama):
    words = Tokenizer(models.WordLevel({f"▁w{index}": index for index in range(320)}, "▁w0"))
    words.pre_tokenizer, words.decoder = pre_tokenizers.Metaspace(), text_decoders.Metaspace()
    text, _ = finished(checkpoints.write(tmp_path, llama, words), "w1 w2", max_tokens=2)
    assert text == " w{} w{}".format(*baseline_tokens(llama, [1, 2], 2))


def test_nan_logits_end_the_answer(tmp_path):
    proto = decoders.llama(layers=1)
    head = next(weight for weight in proto.graph.initializer if weight.name == "head")
    values = numpy_helper.to_array(head).copy()
    values[0, 9] = np.nan
    head.CopyFrom(numpy_helper.from_array(values, "head"))
    answer = infini.generate(checkpoints.write(tmp_path, proto), PROMPT)
    assert_fails(lambda: next(answer), "a logit of nan")
    assert (list(answer), answer.tokens) == ([], ())


def test_models_are_refused_at_the_call(tmp_path, linear):
    checkpoints.write(tmp_path, linear[0])
    assert_fails(lambda: infini.generate(tmp_path, PROMPT), "not a decoder")
    with pytest.raises(infini.UnsupportedError, match="not a decoder"):
        infini.load_text_model(tmp_path)
    with pytest.raises(infini.InputError, match="threads"):
        infini.load_text_model(tmp_path, threads=0)
    checkpoints.write(tmp_path, decoders.llama(layers=1, vocabulary=8))
    assert_fails(lambda: infini.generate(tmp_path, PROMPT), "may belong to another model")


@pytest.fixture
def command(folder, capsys):
    def run(*arguments, status=0):
        assert main(["generate", str(folder), "--prompt", PROMPT, *arguments]) == status
        return capsys.readouterr()

    return run


def test_the_command_streams_text_and_reports_speed(command, folder, expected):
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    out, err = command("--raw", "--max-tokens", "24", "--threads", "1")
    assert out == TOKENIZER.decode(expected) + "\n"
    rate = r"[\d.]+ tokens/s"
    assert re.fullmatch(f"prompt: 17 tokens, {rate}; answer: 24 tokens, {rate}; .*tokens\n", err)


def test_the_command_passes_its_options_on(command, folder, llama):
    checkpoints.write(folder, file="model.onnx")
    checkpoints.write(folder, llama, file="other.onnx")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    options = {"max_tokens": 20, "temperature": 3, "top_k": 30, "top_p": 0.8, "seed": 4}
    options |= {"min_p": 0.2, "repetition_penalty": 1.5}
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": PROMPT}]
    model = infini.load_text_model(folder, file="other.onnx", weights="int8")
    text, _ = finished(model, messages, **options)

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags += ["--system=Be brief", "--file=other.onnx", "--weights=int8", f"--stop={text[8:11]}"]
    assert command(*flags).out == text.partition(text[8:11])[0] + "\n"


def test_the_command_reports_errors(command):
    assert command("--top-p", "nan", status=1).err.startswith("infini: top_p must be")
    assert "abacus" in command("--device", "abacus", status=1).err


def test_ctrl_c_keeps_the_text_so_far(command, monkeypatch, expected):
    feed = Decoder.feed

    def interrupted(self, ids):
        if self.length == len(IDS) + 9:
            raise KeyboardInterrupt
        return feed(self, ids)

    monkeypatch.setattr(Decoder, "feed", interrupted)
    out, err = command(status=130)
    assert out == TOKENIZER.decode(expected[:10]).rstrip("\ufffd") + "\n"
    assert "answer: 10 tokens" in err


def test_only_a_terminal_gets_escapes(command, monkeypatch):
    text = "a\t\x1b[2J\n"
    monkeypatch.setattr(infini.Generation, "__iter__", lambda answer: iter(text))
    assert command().out == text
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert command().out == "a\t\\x1b[2J\n"


def test_a_closed_pipe(command, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w", encoding="utf-8") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert command(status=141).err == ""


def test_a_second_reader_gets_an_error_and_takes_nothing(folder, expected, monkeypatch):
    answer, feed = infini.generate(folder, PROMPT, max_tokens=24), Decoder.feed

    def feed_while_another_reads(decoder, ids):
        with ThreadPoolExecutor(1) as pool:
            assert_fails(pool.submit(next, answer).result, "another thread")
        return feed(decoder, ids)

    monkeypatch.setattr(Decoder, "feed", feed_while_another_reads)
    assert "".join(answer) == TOKENIZER.decode(expected)


def test_the_command_does_not_import_pytorch(folder, tmp_path_factory):
    packages = tmp_path_factory.mktemp("packages")
    (packages / "torch.py").write_text("__version__ = '2.99.0'\nprint('PyTorch was imported')")
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    result = subprocess.run(
        [sys.executable, "-m", "infini", "generate", folder, "--prompt", PROMPT, "--max-tokens=2"],
        env=os.environ | {"PYTHONPATH": str(packages)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "PyTorch" not in result.stdout + result.stderr


def test_output_that_cannot_be_written(folder):
    command = [sys.executable, "-m", "infini", "generate", folder, "--prompt", PROMPT]
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "No space left" in result.stderr
