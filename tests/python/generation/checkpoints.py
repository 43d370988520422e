"""Writes tiny checkpoints, and generates from them in ONNX Runtime."""

import json
import tempfile
from pathlib import Path

import decoders
import onnx
import onnxruntime
from infini.generation import decoder
from infini.generation.checkpoint import find_checkpoint
from infini.generation.settings import read_settings
from infini.generation.tokenizer import Tokenizer as PromptTokenizer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from tokenizers import decoders as text_decoders

BOS, EOS = 0, 1
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "[{{ message.role }}]{{ message.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)


def _tokenizer(pieces, **options):
    vocabulary = {piece: index for index, piece in enumerate(["<s>", "</s>", *pieces])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], **options))
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", BOS)]
    )
    return tokenizer


def byte_level():
    """As GPT-2's. The longer pieces begin or end inside a character, or are U+FFFD itself."""
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spelled = spell.pre_tokenize_str("a中文 \ufffd")[0][0]
    longer = [spelled[:2], spelled[2:5], spelled[5:8], spelled[8:]]
    tokenizer = _tokenizer([*sorted(spell.alphabet()), *longer])
    tokenizer.pre_tokenizer, tokenizer.decoder = spell, text_decoders.ByteLevel()
    return tokenizer


def sentence_piece():
    """As Llama 2's: a space is added in front, and unknown characters are spelled in bytes."""
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "▁▁", "▁the", "a", "b", "é"]
    tokenizer = _tokenizer(pieces, byte_fallback=True)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = text_decoders.Sequence(
        [
            text_decoders.Replace("▁", " "),
            text_decoders.ByteFallback(),
            text_decoders.Fuse(),
            text_decoders.Strip(" ", left=1),
        ]
    )
    return tokenizer


def metaspace():
    tokenizer = _tokenizer(["▁", "▁▁", "▁the", "a", "b", "é"])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = text_decoders.Metaspace()
    return tokenizer


def write(folder, proto=None, tokenizer=None, file="model.onnx", **json_files):
    """Without a proto, the model's file is one that cannot be loaded."""
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_bytes(b"not a model" if proto is None else proto.SerializeToString())
    (tokenizer or byte_level()).save(str(folder / "tokenizer.json"))
    for name, content in json_files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def read_tokenizer(folder):
    return PromptTokenizer(read_settings(find_checkpoint(folder)))


def load_decoder(proto, chunk=decoder.PREFILL_CHUNK, **saving):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(onnx.load_from_string(proto.SerializeToString()), path, **saving)
        return decoder.Decoder(decoder.load_decoder(path, threads=1), chunk)


def baseline_tokens(proto, prompt, count):
    """Greedy tokens. Each comes from a run over the whole sequence, with no KV cache."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    ids = list(prompt)
    for _ in range(count):
        (logits,) = session.run(["logits"], decoders.feed(proto, ids))
        ids.append(int(logits[0, -1].argmax()))
    return tuple(ids[len(prompt) :])
