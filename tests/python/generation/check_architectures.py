"""Each architecture against transformers, on tiny random weights. It needs PyTorch."""

import json
import threading

import checkpoints
import gguf
import infini
import numpy as np
import pytest
import tiny_llama
import torch
import transformers
from infini.generation.backend import LoadOptions
from infini.generation.checkpoint import find_checkpoint
from infini.generation.encoder import TextEncoder
from infini.generation.settings import read_settings

SMALL = {
    "vocab_size": 270,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "bos_token_id": 0,
    "eos_token_id": None,
    "pad_token_id": None,
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
SHARED = {**EXPERTS, "shared_expert_intermediate_size": 48}
DELTA = {
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 24,
}
GEMMA = {
    "head_dim": 32,
    "sliding_window": 20,
    "query_pre_attn_scalar": 24,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
}


def rope(kind, **more):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, "factor": 4.0, **more}}


CASES = {
    "llama": ("llama", {}),
    "llama-tied-biased": (
        "llama",
        {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 24},
    ),
    "llama-linear": ("llama", rope("linear")),
    "llama-dynamic": ("llama", rope("dynamic")),
    "llama-llama3": (
        "llama",
        rope(
            "llama3", low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64
        ),
    ),
    "llama-yarn": ("llama", rope("yarn", original_max_position_embeddings=64)),
    "mistral": ("mistral", {"sliding_window": 20}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 2}),
    "qwen3": ("qwen3", {"head_dim": 32, "tie_word_embeddings": True}),
    "qwen3_moe": ("qwen3_moe", {**EXPERTS, "norm_topk_prob": True, "mlp_only_layers": [1]}),
    "qwen3_moe-unnormalised": ("qwen3_moe", {**EXPERTS, "decoder_sparse_step": 2}),
    "gemma3": ("gemma3_text", {**GEMMA, "final_logit_softcapping": 3.0}),
    "qwen3_next": ("qwen3_next", {**SHARED, **DELTA}),
    "qwen3_5": ("qwen3_5_text", DELTA),
    "qwen3_5_moe": ("qwen3_5_moe_text", {**SHARED, **DELTA}),
}


def randomized(model, dtype):
    """Norms and biases start as ones and zeros, which would hide a wrong use of them."""
    with torch.no_grad():
        for parameter in model.parameters():
            scale = 0.3 if parameter.ndim == 1 else 1.5 * parameter.shape[-1] ** -0.5
            parameter.add_(torch.randn_like(parameter) * scale)
            parameter.copy_(parameter.to(dtype))
    return model.eval()


def saved(model, folder, dtype):
    randomized(model, dtype).save_pretrained(folder, max_shard_size="200KB")
    if dtype != torch.float32:
        type(model).from_pretrained(folder, dtype=dtype).save_pretrained(
            folder, max_shard_size="200KB"
        )
    checkpoints.byte_level().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "TokenizersBackend"})
    )
    return model


def decoder(case, folder, dtype):
    torch.manual_seed(0)
    model_type, own = CASES[case]
    values = SMALL | own
    if model_type == "qwen3_5_moe_text":
        del values["intermediate_size"]
    config = transformers.AutoConfig.for_model(model_type, **values)
    return saved(transformers.AutoModelForCausalLM.from_config(config), folder, dtype)


def assert_follows(reference, answer):
    ids = torch.tensor([answer.prompt_tokens + answer.tokens[:-1]])
    with torch.no_grad():
        expected = reference(ids).logits[0, len(answer.prompt_tokens) - 1 :].log_softmax(-1).numpy()
    assert answer.tokens == tuple(expected.argmax(-1))
    actual = [[logprob for _, logprob in sorted(each.top)] for each in answer.logprobs]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def prompt(length):
    return "".join(np.random.default_rng(length).choice([*"abcdefgh ,."], length))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_alone_and_in_a_batch(case, dtype, tmp_path):
    reference, model = decoder(case, tmp_path, dtype), infini.load_text_model(tmp_path, threads=1)
    model._backend._step_tokens = 40
    answers = [
        infini.generate(model, prompt(length), max_tokens=12, temperature=0, logprobs=270)
        for length in (70, 1, 33, 70, 100)
    ]
    "".join(answers[0])
    readers = [threading.Thread(target="".join, args=[answer]) for answer in answers[1:]]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    for answer in answers:
        assert len(answer.tokens) == 12
        assert_follows(reference, answer)


GGUF_CASES = {
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 32, "tie_word_embeddings": True}),
    "qwen3moe": ("qwen3_moe", {**EXPERTS, "norm_topk_prob": True}),
    "gemma3": (
        "gemma3_text",
        {
            "head_dim": 32,
            "query_pre_attn_scalar": 32,
            "sliding_window": 20,
            "num_hidden_layers": 7,
        },
    ),
}


def add_sizes(writer, config):
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    rotary = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_rope_freq_base(rotary["rope_theta"])
    if hasattr(config, "head_dim"):
        writer.add_key_length(config.head_dim)
    if config.sliding_window:
        writer.add_sliding_window(config.sliding_window)
    if config.model_type == "qwen3_moe":
        writer.add_expert_count(config.num_local_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)


def separate_weights(model):
    """Views of the parameters, with an expert's gate and up projections apart."""
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if name.endswith("gate_up_proj"):
            for part, half in zip(("gate", "up"), np.split(weight, 2, axis=1), strict=True):
                yield f"{name.replace('gate_up', part)}.weight", half
        else:
            yield f"{name}.weight" if name.endswith("down_proj") else name, weight


def write_gguf(model, path, architecture, kind):
    """Also gives `model` the weights that the file holds."""
    writer, kind = gguf.GGUFWriter(path, architecture), gguf.GGMLQuantizationType[kind]
    add_sizes(writer, model.config)
    tiny_llama.add_tokenizer(writer)
    (known,) = (key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(known, model.config.num_hidden_layers)
    for name, weight in separate_weights(model):
        key = names.get_name(name, [".weight", ".bias"])
        if weight.ndim == 1 or "ffn_gate_inp" in key:  # Norms, biases and routers stay float32.
            writer.add_tensor(key, weight + 1 if architecture == "gemma3" else weight)
            continue
        stored = gguf.quantize(weight.copy(), kind)
        writer.add_tensor(key, stored, raw_dtype=kind)
        weight[...] = gguf.dequantize(stored, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("kind", ["F32", "F16", "Q8_0", "Q4_0"])
@pytest.mark.parametrize("architecture", GGUF_CASES)
def test_gguf(architecture, kind, tmp_path):
    torch.manual_seed(0)
    model_type, own = GGUF_CASES[architecture]
    config = transformers.AutoConfig.for_model(model_type, **SMALL | own | {"vocab_size": 262})
    reference = randomized(transformers.AutoModelForCausalLM.from_config(config), torch.float32)
    write_gguf(reference, tmp_path / "tiny.gguf", architecture, kind)
    model = infini.load_text_model(tmp_path, threads=1, precision="highest")
    for length in (1, 70):
        answer = infini.generate(model, prompt(length), max_tokens=12, temperature=0, logprobs=262)
        "".join(answer)
        assert_follows(reference, answer)


@pytest.mark.parametrize("model_type", ["gemma3", "qwen3_5"])
def test_the_text_model_of_a_multimodal_checkpoint(model_type, tmp_path):
    torch.manual_seed(0)
    vision = {"hidden_size": 16, "intermediate_size": 16}
    if model_type == "gemma3":
        vision |= {
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "image_size": 32,
            "patch_size": 2,
        }
    else:
        vision |= {"depth": 1, "num_heads": 2, "out_hidden_size": 64}
    text = SMALL | (GEMMA if model_type == "gemma3" else DELTA)
    config = transformers.AutoConfig.for_model(model_type, text_config=text, vision_config=vision)
    reference = saved(
        transformers.AutoModelForImageTextToText.from_config(config), tmp_path, torch.float32
    )
    answer = infini.generate(tmp_path, prompt(40), max_tokens=5, temperature=0, logprobs=270)
    "".join(answer)
    assert_follows(reference, answer)


@pytest.mark.parametrize("kind", [transformers.AutoModel, transformers.AutoModelForMaskedLM])
@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta"])
def test_encoders(model_type, kind, tmp_path):
    torch.manual_seed(0)
    values = {key: value for key, value in SMALL.items() if key != "num_key_value_heads"}
    config = transformers.AutoConfig.for_model(model_type, **values | {"pad_token_id": 1})
    reference = saved(kind.from_config(config), tmp_path, torch.float32).base_model
    checkpoint = find_checkpoint(tmp_path)
    encoder = TextEncoder(checkpoint, read_settings(checkpoint), LoadOptions(threads=1))
    ids = encoder.encode(prompt(50))
    with torch.no_grad():
        mean = reference(torch.tensor([ids])).last_hidden_state[0].mean(0)
    np.testing.assert_allclose(encoder.embed(ids), mean / mean.norm(), atol=1e-5)
