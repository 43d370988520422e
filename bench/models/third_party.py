"""Runs programs from PyPI unchanged, on ONNX Runtime and with our module in its place."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from infini import _baseline
from numpy.typing import NDArray

from bench.models.published import MINILM, minilm_path

TOLERANCE = 1e-3
SENTENCES = ["The kettle is on.", "A long walk by the river clears the head better than sleep."]


def embeddings() -> NDArray[Any]:
    from fastembed import TextEmbedding  # noqa: PLC0415 - only once the engine is chosen
    from fastembed.common.model_description import ModelSource, PoolingType  # noqa: PLC0415

    for file in ("config", "tokenizer", "tokenizer_config", "special_tokens_map"):
        hf_hub_download(MINILM, f"{file}.json")
    TextEmbedding.add_custom_model(
        MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384, "onnx/model.onnx"
    )
    model = TextEmbedding(
        MINILM, specific_model_path=str(Path(minilm_path()).parents[1]), threads=2
    )
    return np.array(list(model.embed(SENTENCES)))


def speech() -> NDArray[Any]:
    from piper import PiperVoice, SynthesisConfig  # noqa: PLC0415

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", file + end) for end in ("", ".json"))
    )
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = voice.synthesize(" ".join(SENTENCES), without_noise)
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


PROGRAMS: dict[str, Callable[[], NDArray[Any]]] = {"fastembed": embeddings, "piper-tts": speech}


def run(program: str, engine: str, path: str) -> None:
    if engine == "infini.onnxruntime":
        import infini.onnxruntime  # noqa: PLC0415

        infini.onnxruntime.stand_in()
    np.save(path, PROGRAMS[program]())
    if sys.modules["onnxruntime"].__name__ != engine:
        raise SystemExit(f"{program} did not run on {engine}")


def main() -> int:
    errors = []
    for program in PROGRAMS:
        results = []
        for engine in ("infini.onnxruntime", "onnxruntime"):
            with tempfile.NamedTemporaryFile(suffix=".npy") as file:
                command = [sys.executable, "-m", __spec__.name, program, engine, file.name]
                subprocess.run(command, check=True)
                results.append(np.load(file.name))
        errors.append(_baseline.relative_error(*results))
        print(f"{program}: {list(results[0].shape)}, relative L2 error {errors[-1]:.1e}")
    return 0 if max(errors) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:]) if sys.argv[1:] else main())
