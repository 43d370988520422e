"""Pretrained models of many kinds: where each comes from, and an input for it."""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from bench.models.published import MINILM, minilm_inputs

FOLDER = Path("build/models/pretrained")
Arrays = dict[str, NDArray[Any]]


@dataclass
class Case:
    """An ONNX file with an input."""

    path: str
    inputs: Arrays
    #: Rounding flips in a quantised model, so outputs are compared by their cosine.
    is_quantised: bool = False
    #: For a model with a chaotic step: writes the model without it, which is compared instead.
    exact_part: Callable[[], str] | None = None
    #: The outputs of PyTorch in float64, for a model that float32 cannot compute closely.
    in_float64: Callable[[], list[NDArray[Any]]] | None = field(default=None, repr=False)


class Named(torch.nn.Module):
    """Calls a transformers model with positional inputs, and returns the named results."""

    def __init__(self, model: torch.nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.input_names, self.output_names = model, inputs, outputs

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.input_names, inputs, strict=True)))
        return tuple(result[name] for name in self.output_names)


def exported(name: str, load: Callable[[], Any], inputs: Arrays, outputs: list[str]) -> Case:
    """Exports the model unless its file is there. Batches and token counts are dynamic."""

    def module() -> Named:
        model = load()
        model.config.use_cache = False
        return Named(model, list(inputs), outputs).eval()

    def in_float64() -> list[NDArray[Any]]:
        tensors = [torch.from_numpy(array) for array in inputs.values()]
        with torch.no_grad():
            wide = [t.double() if t.is_floating_point() else t for t in tensors]
            return [result.numpy() for result in module().double()(*wide)]

    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        axes = {
            key: {0: "batch", 1: f"{key}_length"} if array.ndim == 2 else {0: "batch"}
            for key, array in inputs.items()
        }
        content: Any = io.BytesIO()
        with torch.no_grad():
            torch.onnx.export(
                module(),
                tuple(torch.from_numpy(array) for array in inputs.values()),
                content,
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes=axes,
                opset_version=17,
                dynamo=False,
            )
        path.write_bytes(content.getvalue())
    return Case(str(path), inputs, in_float64=in_float64)


def tokens(length: int, low: int = 1000, high: int = 20000) -> NDArray[np.int64]:
    return np.random.default_rng(length).integers(low, high, (1, length))


def text(length: int) -> Arrays:
    return {"input_ids": tokens(length), "attention_mask": np.ones((1, length), np.int64)}


def noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def loader(kind: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(transformers, kind).from_pretrained(name)


def distilbert() -> Case:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    load = loader("AutoModelForSequenceClassification", name)
    return exported("distilbert_sst2", load, text(128), ["logits"])


def gpt2() -> Case:
    load = loader("AutoModelForCausalLM", "openai-community/gpt2")
    return exported("gpt2", load, text(64), ["logits"])


def t5_small() -> Case:
    load = loader("AutoModelForSeq2SeqLM", "google-t5/t5-small")
    return exported("t5_small", load, text(64) | {"decoder_input_ids": tokens(16)}, ["logits"])


def whisper_encoder() -> Case:
    load = loader("WhisperModel", "openai/whisper-tiny")
    inputs: Arrays = {"input_features": noise(1, 80, 3000) / 2}
    return exported("whisper_encoder", lambda: load().encoder, inputs, ["last_hidden_state"])


def whisper_decoder() -> Case:
    load = loader("WhisperModel", "openai/whisper-tiny")
    inputs: Arrays = text(32) | {"encoder_hidden_states": noise(1, 1500, 384)}
    return exported("whisper_decoder", lambda: load().decoder, inputs, ["last_hidden_state"])


def vit_base() -> Case:
    load = loader("AutoModelForImageClassification", "google/vit-base-patch16-224")
    return exported("vit_base", load, {"pixel_values": noise(1, 3, 224, 224)}, ["logits"])


def detr() -> Case:
    load = loader("AutoModelForObjectDetection", "facebook/detr-resnet-50")
    inputs: Arrays = {"pixel_values": noise(1, 3, 480, 640)}
    return exported("detr_resnet50", load, inputs, ["logits", "pred_boxes"])


def wav2vec2() -> Case:
    load = loader("AutoModelForCTC", "facebook/wav2vec2-base-960h")
    return exported("wav2vec2_base", load, {"input_values": noise(1, 48000)}, ["logits"])


def piper() -> Case:
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    inputs: Arrays = {
        "input": tokens(60, 14, 100),
        "input_lengths": np.array([60]),
        "scales": np.array([0, 1, 0], np.float32),  # Noise, length, and noise of durations.
    }
    return Case(hf_hub_download("rhasspy/piper-voices", file), inputs)


def with_fixed_phases(path: str, inputs: Arrays) -> str:
    """Writes Kokoro with its source's spectrum as a constant, and the source as a further output.

    The spectrum has the phases of bins that hold only rounding noise, which the rest amplifies:
    ONNX Runtime's own audio changes completely when its optimisations are turned off.
    """
    source = "/decoder/decoder/generator/m_source/l_sin_gen/Resize_1_output_0"
    spectrum = "/decoder/decoder/generator/Concat_3_output_0"
    model = onnx.load(path)
    model.graph.output.append(onnx.ValueInfoProto(name=spectrum))
    (values,) = onnxruntime.InferenceSession(model.SerializeToString()).run([spectrum], inputs)
    model.graph.output[-1].name = source
    model.graph.node.remove(next(node for node in model.graph.node if spectrum in node.output))
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, spectrum))
    FOLDER.mkdir(parents=True, exist_ok=True)
    onnx.save(model, FOLDER / "kokoro_fixed_phases.onnx")
    return str(FOLDER / "kokoro_fixed_phases.onnx")


def kokoro() -> Case:
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    inputs: Arrays = {
        "input_ids": np.pad(tokens(24, 43, 68), ((0, 0), (1, 1))),
        "style": noise(1, 256) / 8,
        "speed": np.ones(1, np.float32),
    }
    return Case(path, inputs, exact_part=lambda: with_fixed_phases(path, inputs))


def minilm_int8() -> Case:
    path = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    return Case(path, dict(minilm_inputs(1, 128)), is_quantised=True)


CASES: dict[str, Callable[[], Case]] = {
    case.__name__: case
    for case in (
        *(distilbert, gpt2, t5_small, whisper_encoder, whisper_decoder, vit_base),
        *(detr, wav2vec2, piper, kokoro, minilm_int8),
    )
}
