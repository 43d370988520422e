"""A tiny Llama in safetensors or GGUF, and the same model in NumPy, in float64."""

import json

import checkpoints
import gguf
import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

VOCABULARY, HEADS, KEY_HEADS, LAYERS, CONTEXT = 262, 4, 2, 2, 512
GGUF_NAMES = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
#: Where the float16 scales lie in the blocks that the gguf package cannot write.
SCALE_OFFSETS = {"Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}


def random_weights(width=128):
    rng, size = np.random.default_rng(0), width // HEADS
    shapes = {"model.embed_tokens": (VOCABULARY, width), "model.norm": (width,)}
    for layer in range(LAYERS):
        own = {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            **{f"self_attn.{part}_proj": (width, width) for part in "qo"},
            **{f"self_attn.{part}_proj": (KEY_HEADS * size, width) for part in "kv"},
            **{f"mlp.{part}_proj": (width, width) for part in ("gate", "up", "down")},
        }
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in own.items()}
    shapes["lm_head"] = (VOCABULARY, width)
    return {
        f"{name}.weight": np.float32(
            rng.uniform(0.5, 1.5, shape)
            if len(shape) == 1
            else rng.normal(0, 1.5 / width**0.5, shape)
        )
        for name, shape in shapes.items()
    }


def log_probabilities(weights, ids):
    """Of the token after each of these."""
    w = {name.removesuffix(".weight"): np.float64(value) for name, value in weights.items()}
    x = w["model.embed_tokens"][list(ids)]
    size = x.shape[1] // HEADS
    turns = np.exp(1j * np.arange(len(x))[:, None] * 1e4 ** (-np.arange(0, size, 2) / size))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w[name]

    def heads(x, name):
        parts = (x @ w[name].T).reshape(len(x), -1, size).swapaxes(0, 1)
        return parts.repeat(HEADS // len(parts), axis=0)

    def rotated(x):
        return (x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns

    for layer in (f"model.layers.{index}" for index in range(LAYERS)):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(normed, f"{layer}.self_attn.{part}_proj") for part in "qkv")
        shares = np.tril(np.exp((rotated(q) @ rotated(k).conj().swapaxes(1, 2)).real / size**0.5))
        mixed = (shares @ v / shares.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(x.shape)
        x = x + mixed @ w[f"{layer}.self_attn.o_proj"].T
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (normed @ w[f"{layer}.mlp.{part}_proj"].T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{layer}.mlp.down_proj"].T
    logits = norm(x, "model.norm") @ w["lm_head"].T
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def greedy_tokens(weights, prompt, count):
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(log_probabilities(weights, ids)[-1].argmax()))
    return tuple(ids[len(prompt) :])


def write_safetensors(folder, dtype=np.float32, shards=1, tokenizer=None, **config):
    """Returns the weights as they were stored."""
    weights = {name: value.astype(dtype) for name, value in random_weights().items()}
    files = (
        [f"model-{index}.safetensors" for index in range(shards)]
        if shards > 1
        else ["model.safetensors"]
    )
    places = {name: files[index % shards] for index, name in enumerate(weights)}
    folder.mkdir(exist_ok=True)
    for file in files:
        save_file({name: weights[name] for name in weights if places[name] == file}, folder / file)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    sizes = {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": 128,
        "intermediate_size": 128,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": 1e-5,
        "eos_token_id": None,
    }
    (folder / "config.json").write_text(json.dumps(sizes | config))
    (folder / "chat_template.jinja").write_text(checkpoints.TEMPLATE)
    (tokenizer or checkpoints.byte_level()).save(str(folder / "tokenizer.json"))
    return weights


def blocks_of(weight, kind):
    if kind.name not in SCALE_OFFSETS:
        return gguf.quantize(weight, kind)
    rng = np.random.default_rng(weight.view(np.uint32)[0, 0])
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (weight.size // values, size), np.uint8)
    for offset in SCALE_OFFSETS[kind.name]:
        scales = np.float16(rng.uniform(-1e-4, 1e-4, (len(blocks), 1)))
        blocks[:, offset : offset + 2] = scales.view(np.uint8)
    return blocks.reshape(len(weight), -1)


def add_tokenizer(writer, pre="gpt-2"):
    ids = checkpoints.byte_level().get_vocab()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([3, 3, *[1] * (len(ids) - 2)])
    writer.add_token_merges(["a \xe4"])
    writer.add_bos_token_id(checkpoints.BOS)
    writer.add_eos_token_id(checkpoints.EOS)
    writer.add_chat_template(checkpoints.TEMPLATE)


def write_gguf(path, kind="Q8_0", parts=1, pre="gpt-2", **more):
    """Returns the weights that the gguf package reads from it."""
    kind, width = gguf.GGMLQuantizationType[kind], 256
    weights = random_weights(width)
    writer = gguf.GGUFWriter(
        path, "llama", split_max_tensors=-(-len(weights) // parts) * (parts > 1)
    )
    writer.add_context_length(CONTEXT)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    for key, value in more.items():
        writer.add_float32(f"llama.{key}", value)
    add_tokenizer(writer, pre)

    for name, weight in weights.items():
        key = GGUF_NAMES.get_name(name, [".weight"])
        if weight.ndim == 1:
            writer.add_tensor(key, weight)
            continue
        stored = blocks_of(weight, kind)
        weights[name] = gguf.dequantize(stored, kind)
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # Each head's halves take turns.
            halves = stored.reshape(-1, 2, width // HEADS // 2, stored.shape[1])
            stored = halves.swapaxes(1, 2).reshape(stored.shape)
        writer.add_tensor(key, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return weights


def run_together(model, answers):
    """As the server does. Returns the number of steps."""
    own, steps = [answer._answer for answer in answers], 0
    while own := [answer for answer in own if not answer.is_done]:
        model._backend.step(own)
        steps += 1
        assert steps < 2000
        for answer in own:
            answer.pieces.clear()
    return steps


HALVES = [np.float16, ml_dtypes.bfloat16]
