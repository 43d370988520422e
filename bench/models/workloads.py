"""What is timed: a file, and the inputs that one timed run goes through."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from infini._baseline import Arrays
from onnxruntime import quantization

from bench.models.export import export
from bench.models.packaged import PACKAGED
from bench.models.pretrained_cases import piper
from bench.models.published import MINILM, minilm_inputs, minilm_path
from bench.models.quantized_layers import WIDTH, write_quantized_layers
from bench.models.recipes import BENCHMARK_SET, FURTHER_SET
from bench.models.task_recipes import TASK_SET


@dataclass
class Workload:
    path: str
    inputs: list[Arrays]
    #: Random weights leave a network less well conditioned than trained ones do.
    tolerance: float = 5e-4


# In a quantised network, one value that rounds the other way changes all later layers.
QUANTISED_TOLERANCE = 0.2


def exported(name: str, exporter: str, folder: Path) -> Workload:
    return Workload(str(export(name, exporter, folder)), [dict(np.load(folder / f"{name}.npz"))])


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: list[Arrays]) -> None:
        self.left = iter(inputs)

    def get_next(self) -> Arrays | None:
        return next(self.left, None)


def statically_quantized(name: str) -> Callable[[str, Path], Workload]:
    """A QDQ model from ONNX Runtime's quantiser, with the uint8 activations that suit it best."""

    def workload(exporter: str, folder: Path) -> Workload:
        floats = exported(name, exporter, folder)
        path = folder / f"{name}_int8.{exporter}.onnx"
        if not path.exists():
            quantization.quantize_static(
                floats.path,
                path,
                Calibration(floats.inputs),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
            )
        return Workload(str(path), floats.inputs, QUANTISED_TOLERANCE)

    return workload


def bert_base_int8(exporter: str, folder: Path) -> Workload:
    """Quantised dynamically, as ONNX Runtime advises for transformers."""
    floats = exported("bert_base", exporter, folder)
    path = folder / f"bert_base_int8.{exporter}.onnx"
    if not path.exists():
        quantization.quantize_dynamic(floats.path, path)
    return Workload(str(path), floats.inputs, QUANTISED_TOLERANCE)


def minilm_int8(*_: object) -> Workload:
    path = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    return Workload(path, [minilm_inputs(1, 128)], QUANTISED_TOLERANCE)


def quantized_layers(name: str, quantizes_activations: bool) -> Callable[[str, Path], Workload]:
    def workload(_exporter: str, folder: Path) -> Workload:
        path = folder / f"{name}.onnx"
        if not path.exists():
            write_quantized_layers(path, quantizes_activations)
        row = np.random.default_rng(0).standard_normal((1, WIDTH), np.float32)
        return Workload(str(path), [{"x0": row}], QUANTISED_TOLERANCE)

    return workload


def minilm(*shapes: tuple[int, int]) -> Callable[..., Workload]:
    return lambda *_: Workload(minilm_path(), [minilm_inputs(*shape) for shape in shapes], 1e-4)


def packaged(name: str) -> Callable[[str, Path], Workload]:
    return lambda _, folder: Workload(str(PACKAGED[name].path(folder)), [PACKAGED[name].inputs])


def piper_voice(*_: object) -> Workload:
    case = piper()
    return Workload(case.path, [case.inputs])


RANDOM_LENGTHS = np.random.default_rng(0).integers(5, 257, 100)
SPECIAL: dict[str, Callable[[str, Path], Workload]] = {
    **{name: packaged(name) for name in PACKAGED},
    "piper": piper_voice,
    "minilm_pretrained": minilm((1, 128)),
    "minilm_batch8": minilm((8, 128)),
    "minilm_512_tokens": minilm((1, 512)),
    "minilm_100_random_lengths": minilm(*((1, int(length)) for length in RANDOM_LENGTHS)),
    "minilm_int8": minilm_int8,
    "bert_base_int8": bert_base_int8,
    "resnet50_int8": statically_quantized("resnet50"),
    "mobilenet_v2_int8": statically_quantized("mobilenet_v2"),
    "layers_qdq": quantized_layers("layers_qdq", quantizes_activations=True),
    "layers_weight_only": quantized_layers("layers_weight_only", quantizes_activations=False),
}
MAIN = [name for name in BENCHMARK_SET if name != "smollm2_step"]
CLASSIFIERS = [name for name in FURTHER_SET if name != "resnet50_batch8"]
WIDE = [*MAIN, *CLASSIFIERS, *TASK_SET, *PACKAGED, "piper", "minilm_pretrained"]
INT8 = ["resnet50_int8", "mobilenet_v2_int8", "minilm_int8", "bert_base_int8"]
GROUPS = {
    "main": MAIN,
    "wide": WIDE,
    "int8": INT8,
    "transformers": ["vit_b16", "minilm_l6", "bert_base", "whisper_tiny_encoder"],
    "further": [name for name in (*FURTHER_SET, *SPECIAL) if name not in (*WIDE, *INT8)],
}


def workloads(names: list[str], exporter: str, folder: Path) -> dict[str, Workload]:
    """A name is that of a group or of one workload."""
    members = [member for name in names for member in GROUPS.get(name, [name])]
    return {
        name: SPECIAL[name](exporter, folder)
        if name in SPECIAL
        else exported(name, exporter, folder)
        for name in members
    }
