"""Safetensors and GGUF run as they are, and a damaged one says what is wrong."""

import json
import shutil

import checkpoints
import infini
import numpy as np
import pytest
import tiny_llama
from graphs import assert_fails
from infini.generation import step_inputs
from infini.generation.architectures import llama
from infini.generation.architectures.config import Config
from infini.generation.checkpoint import find_checkpoint
from infini.generation.formats.gguf_files import GgufFiles
from infini.generation.formats.gguf_tokenizer import tokenizer_in
from infini.generation.paged_model import Chunk

PROMPT = "The quick brown fox jumps over the lazy dog"
QUANTIZED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]


def assert_follows(model, weights, tolerance=1e-5):
    """The tolerance is of the root mean square error."""
    options = {"temperature": 0, "logprobs": tiny_llama.VOCABULARY, "logit_bias": {1: -100}}
    answer = infini.generate(model, PROMPT, max_tokens=6, **options)
    "".join(answer)
    expected = tiny_llama.log_probabilities(weights, answer.prompt_tokens + answer.tokens[:-1])
    actual = [[logprob for _, logprob in sorted(each.top)] for each in answer.logprobs]
    assert np.sqrt(np.mean((actual - expected[-6:]) ** 2)) < tolerance


def steps_of(model):
    paged = model._backend._model
    return paged._state().steps(step_inputs.pack(paged.inputs([Chunk([2, 3, 4], 0, [0], 1, True)])))


def kernels_of_last_matmul(model):
    return [step.kernel for step in steps_of(model) if step.op == "matmul"][-2].partition(".")[0]


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, *tiny_llama.HALVES])
def test_safetensors(tmp_path, dtype, shards):
    weights = tiny_llama.write_safetensors(tmp_path, dtype, shards)
    model = infini.load_text_model(tmp_path, threads=1)
    assert_follows(model, weights)
    if dtype != np.float32:
        assert kernels_of_last_matmul(model) == f"{np.dtype(dtype).name}_panels"


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", *QUANTIZED])
def test_gguf(tmp_path, kind):
    weights = tiny_llama.write_gguf(tmp_path / "tiny.gguf", kind)
    exact = infini.load_text_model(tmp_path, threads=1, precision="highest")
    assert_follows(exact, weights)
    if kind in QUANTIZED:
        usual = infini.load_text_model(tmp_path / "tiny.gguf", threads=1)
        assert_follows(usual, weights, tolerance=0.1)
        assert [*map(kernels_of_last_matmul, (exact, usual))] == ["blocks", "int8_blocks"]


@pytest.mark.parametrize("precision", ["highest", "medium"])
def test_no_step_copies_the_cache(tmp_path, precision):
    tiny_llama.write_safetensors(tmp_path)
    steps = steps_of(infini.load_text_model(tmp_path, precision=precision))
    (cache,) = {step.result for step in steps if step.op == "write_cache"}
    assert cache.startswith("float32" if precision == "highest" else "float16")
    assert {step.op for step in steps if step.result.endswith(cache[7:])} == {"write_cache"}


def test_a_head_counts_even_if_the_config_ties_it(tmp_path):
    weights = tiny_llama.write_safetensors(tmp_path, tie_word_embeddings=True)
    assert_follows(infini.load_text_model(tmp_path), weights)


@pytest.mark.parametrize("config", [{"is_causal": False}, {"unknown": 0}], ids=str)
def test_a_setting_that_looks_switched_off_is_checked_too(tmp_path, config):
    tiny_llama.write_safetensors(tmp_path, **config)
    assert_fails(lambda: infini.load_text_model(tmp_path), *config)


def test_gemma_without_a_window_has_no_local_layers():
    sizes = {
        "block_count": 7,
        "embedding_length": 8,
        "attention.head_count": 2,
        "context_length": 9,
    }
    metadata = {f"gemma3.{key}": size for key, size in sizes.items()}
    files = GgufFiles(
        None, metadata | {"general.architecture": "gemma3"}, {"token_embd.weight": np.zeros((5, 8))}
    )
    assert Config.complete(files.config(), "")["layer_types"] == ["full_attention"] * 7


def test_sentence_piece_puts_spaces_as_llama_cpp_does():
    tokens = ["<s>", "\u2581", "a", "\u2581a"]
    fields = {"model": "llama", "tokens": tokens, "scores": [0] * 4, "token_type": [3, 1, 1, 1]}
    metadata = {f"tokenizer.ggml.{key}": value for key, value in fields.items()}
    assert tokenizer_in(GgufFiles(None, metadata, {})).encode(" a<s>a") == [1, 3, 0, 3]


def test_weights_that_are_quantised_at_load(tmp_path):
    weights = tiny_llama.write_safetensors(tmp_path, tiny_llama.HALVES[1])
    model = infini.load_text_model(tmp_path, weights="int8", precision="medium")
    assert_follows(model, weights, tolerance=0.1)
    assert kernels_of_last_matmul(model) == "int8_blocks"


def test_a_gguf_in_parts(tmp_path):
    weights = tiny_llama.write_gguf(tmp_path / "tiny.gguf", "F16", parts=3)
    assert_follows(infini.load_text_model(tmp_path), weights)
    (tmp_path / "tiny-00002-of-00003.gguf").unlink()
    assert_fails(lambda: infini.load_text_model(tmp_path), 'lacks "tiny-00002-of-00003.gguf"')


def test_onnx_comes_before_safetensors_and_that_before_gguf(tmp_path):
    for file in ("a.gguf", "model.safetensors", "sub/b.onnx"):
        assert find_checkpoint(checkpoints.write(tmp_path, file=file)).model_file == file
    assert find_checkpoint(tmp_path, "a.gguf").format == "gguf"


def test_a_tokenizer_beside_a_gguf_counts_only_if_it_is_needed(tmp_path):
    weights = tiny_llama.write_gguf(tmp_path / "known.gguf", "F32")
    tiny_llama.write_gguf(tmp_path / "new.gguf", "F32", pre="novel")
    assert_fails(lambda: infini.load_text_model(tmp_path / "new.gguf"), '"novel"', "tokenizer.json")
    checkpoints.sentence_piece().save(str(tmp_path / "tokenizer.json"))
    assert_follows(infini.load_text_model(tmp_path / "known.gguf"), weights)
    assert_fails(lambda: infini.load_text_model(tmp_path / "new.gguf"), "another vocabulary")
    checkpoints.byte_level().save(str(tmp_path / "tokenizer.json"))
    assert_follows(infini.load_text_model(tmp_path / "new.gguf"), weights)


def test_an_architecture_of_ones_own(tmp_path):
    own = {"model_type": "mine", "hidden_act": "silu", "rope_parameters": {"rope_theta": 1e4}}
    weights = tiny_llama.write_safetensors(tmp_path, **own)
    assert_fails(lambda: infini.load_text_model(tmp_path), "'mine'", "qwen3", "optimum-cli")
    assert_follows(infini.load_text_model(tmp_path, architecture=llama.build), weights)


@pytest.mark.parametrize(
    ("config", "text"),
    [
        ({"logit_scale": 0.5}, "logit_scale"),
        ({"hidden_act": "mish"}, "hidden_act"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 2.0, "mscale": 2.0}}, "mscale"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"num_hidden_layers": 1}, "model.layers.1."),
        ({"num_hidden_layers": 3}, 'lacks the tensor "model.layers.2.'),
        ({"intermediate_size": 64}, "gate_proj.weight"),
    ],
)
def test_a_config_that_is_not_understood_or_does_not_fit(tmp_path, config, text):
    tiny_llama.write_safetensors(tmp_path, **config)
    assert_fails(lambda: infini.load_text_model(tmp_path), text)


def test_gguf_metadata_that_is_not_understood(tmp_path):
    tiny_llama.write_gguf(tmp_path / "tiny.gguf", logit_scale=0.5)
    assert_fails(lambda: infini.load_text_model(tmp_path), "llama.logit_scale")


@pytest.mark.parametrize("file", ["model.safetensors", "tiny.gguf"])
@pytest.mark.parametrize("kept", [0, 10, 1000, -100])
def test_a_truncated_file_is_named(tmp_path, file, kept):
    tiny_llama.write_safetensors(tmp_path)
    tiny_llama.write_gguf(tmp_path / "tiny.gguf")
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:kept])
    texts = ['tensor "', "cut short by 100 bytes"] if kept < 0 else []
    assert_fails(lambda: infini.load_text_model(tmp_path, file=file), file, *texts)


def test_an_index_names_only_files_beside_it(tmp_path):
    tiny_llama.write_safetensors(tmp_path / "model", shards=2)
    shutil.move(tmp_path / "model/model-1.safetensors", tmp_path)
    assert_fails(lambda: infini.load_text_model(tmp_path / "model"), 'lacks "model-1.safetensors"')
    index = {"weight_map": {"x": "../model-1.safetensors"}}
    (tmp_path / "model/model.safetensors.index.json").write_text(json.dumps(index))
    assert_fails(lambda: infini.load_text_model(tmp_path / "model"), "not a valid index")
