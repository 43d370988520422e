"""Programs from PyPI as their users call them. Each imports ONNX Runtime only once it is called."""

# ruff: noqa: PLC0415
from __future__ import annotations

import importlib.util
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from bench.models.published import MINILM, minilm_path

SENTENCES = ["The kettle is on.", "A long walk by the river clears the head better than sleep."]
SPEECH_RATE = 22050


@dataclass
class Result:
    """The numbers must be close to ONNX Runtime's, and the texts equal."""

    numbers: Any
    texts: list[str] = field(default_factory=list)


def _picture_of(lines: list[str], width: int) -> bytes:
    picture = Image.new("RGB", (width, 16 + 48 * len(lines)), "white")
    for index, line in enumerate(lines):
        font = ImageFont.load_default(30)
        ImageDraw.Draw(picture).text((12, 12 + 48 * index), line, "black", font)
    file = io.BytesIO()
    picture.save(file, "png")
    return file.getvalue()


def _spoken(text: str) -> NDArray[np.float32]:
    from piper import PiperVoice, SynthesisConfig

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", file + end) for end in ("", ".json"))
    )
    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def embedder() -> Result:
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = SentenceTransformer(name, backend="onnx", model_kwargs={"export": True})
    return Result(model.encode(SENTENCES))


def reranker() -> Result:
    from sentence_transformers import CrossEncoder

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    model = CrossEncoder(name, backend="onnx", model_kwargs={"export": True})
    ranked = model.rank("What helps you think?", SENTENCES, return_documents=True)
    return Result([each["score"] for each in ranked], [each["text"] for each in ranked])


def generator() -> Result:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    name = "distilbert/distilgpt2"
    model = ORTModelForCausalLM.from_pretrained(name, export=True, use_io_binding=True)
    tokenizer = AutoTokenizer.from_pretrained(name)
    prompt = tokenizer(SENTENCES[1], return_tensors="pt")
    made = model.generate(
        **prompt, max_new_tokens=20, output_logits=True, return_dict_in_generate=True
    )
    return Result([step.numpy() for step in made.logits], tokenizer.batch_decode(made.sequences))


def fastembed() -> Result:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    for file in ("config", "tokenizer", "tokenizer_config", "special_tokens_map"):
        hf_hub_download(MINILM, f"{file}.json")
    TextEmbedding.add_custom_model(
        MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384, "onnx/model.onnx"
    )
    folder = str(Path(minilm_path()).parents[1])
    return Result(list(TextEmbedding(MINILM, specific_model_path=folder).embed(SENTENCES)))


def rapidocr() -> Result:
    from rapidocr import RapidOCR

    read = RapidOCR()(_picture_of(SENTENCES, 900))
    return Result(read.scores, [*read.txts, str(read.boxes.tolist())])


def magika() -> Result:
    from magika import Magika

    files = [
        Path(__file__).read_bytes(),
        json.dumps(SENTENCES * 9).encode(),
        _picture_of(["a"], 99),
    ]
    found = [Magika().identify_bytes(content) for content in files]
    return Result([each.score for each in found], [str(each.output.label) for each in found])


def silero_vad() -> Result:
    import torch
    from scipy.signal import resample_poly
    from silero_vad import get_speech_timestamps, load_silero_vad

    pause = np.zeros(SPEECH_RATE, np.float32)
    sound = np.concatenate([part for text in SENTENCES for part in (pause, _spoken(text))])
    audio = torch.from_numpy(resample_poly(sound, 16000, SPEECH_RATE))
    model = load_silero_vad(onnx=True)
    return Result(model.audio_forward(audio, 16000), [str(get_speech_timestamps(audio, model))])


def nudenet() -> Result:
    from nudenet import NudeDetector

    portrait = Path(importlib.util.find_spec("skimage").origin).parent / "data/astronaut.png"
    found = NudeDetector().detect(str(portrait))
    return Result([each["score"] for each in found], [f"{f['class']} {f['box']}" for f in found])


def ddddocr() -> Result:
    from ddddocr import DdddOcr

    picture = _picture_of(["k7wd3"], 120)
    read = DdddOcr(show_ad=False).classification(picture, probability=True)
    other = DdddOcr(beta=True, show_ad=False).classification(picture)
    return Result(read["probabilities"], [read["text"], other])


def piper() -> Result:
    return Result(_spoken(" ".join(SENTENCES)))


PROGRAMS: dict[str, Callable[[], Result]] = {
    each.__name__: each
    for each in (
        *(embedder, reranker, generator, fastembed, rapidocr),
        *(magika, silero_vad, nudenet, ddddocr, piper),
    )
}
