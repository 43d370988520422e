"""The layers that every architecture is written in. Activations are float32."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import UnsupportedError
from infini._graph_builder import GraphBuilder, GraphValue
from infini.generation.architectures.config import Config
from infini.generation.formats.weights import Stored, Weights

_ENCODINGS = [
    "float32",
    "float16",
    "bfloat16",
    *(f"gguf:{name}" for name in ("q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k")),
]
_ACTIVATIONS = {
    "silu": "silu",
    "swish": "silu",
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}
# Copies of what is computed, and the parts of a checkpoint that do not serve text.
_UNUSED_TENSORS = re.compile(
    r".*\.(inv_freq|position_ids)|(model\.)?(visual|vision_tower|multi_modal_projector|mtp)\..*"
)


class Network:
    """A graph that is being written from a checkpoint. Layers are named as in transformers."""

    def __init__(self, weights: Weights, config: Config, /, **load_options: Any) -> None:
        self.graph = GraphBuilder(**load_options)
        self.weights = weights
        self.config = config
        self._matrices: dict[Stored, GraphValue] = {}

    def apply(self, op: str, /, *inputs: Any, **named: Any) -> GraphValue:
        return self.graph.apply(op, *inputs, **named)

    def array(self, name: str, *shape: int | None) -> NDArray[np.float32]:
        """Reads a small tensor, which must have this shape."""
        return self._supported(self.weights.get(name, shape)).floats()

    def embed(self, ids: GraphValue, name: str, rows: int, width: int) -> GraphValue:
        stored = self.weights.get(f"{name}.weight", (rows, width))
        if stored.is_quantized:
            return self.apply(
                "get_rows", self.matrix(stored), indices=ids, encoding=stored.encoding, k=width
            )
        return self.apply("gather", self.matrix(stored).cast("float32"), ids)

    def linear(self, x: GraphValue, name: str, outputs: int, has_bias: bool = False) -> GraphValue:
        stored = self.weights.get(f"{name}.weight", (outputs, width_of(x)))
        bias = self.array(f"{name}.bias", outputs) if has_bias else None
        if stored.is_quantized:
            return self.apply(
                "matmul", x, self.matrix(stored), bias, encoding=stored.encoding, k=width_of(x)
            )
        # The engine takes the cast and the transposition into the kernel, and widens nothing.
        return self.apply("matmul", x, self.matrix(stored).cast("float32").transpose([1, 0]), bias)

    def rms_norm(self, x: GraphValue, name: str, adds_one: bool = False) -> GraphValue:
        weight = self.array(f"{name}.weight", width_of(x))
        if adds_one and not self.weights.norms_include_one:
            weight += 1
        return self.apply("rms_norm", x, weight, eps=float(self.config["rms_norm_eps"]))

    def activate(self, x: GraphValue, key: str = "hidden_act") -> GraphValue:
        """By the function that this key of the config names."""
        return self.apply(_ACTIVATIONS[self.config.choice(key, _ACTIVATIONS)], x)

    def gated_mlp(
        self,
        x: GraphValue,
        name: str,
        width: int,
        has_bias: bool = False,
        activation: str = "hidden_act",
    ) -> GraphValue:
        gate, up = (
            self.linear(x, f"{name}.{part}_proj", width, has_bias) for part in ("gate", "up")
        )
        return self.linear(
            self.activate(gate, activation) * up, f"{name}.down_proj", width_of(x), has_bias
        )

    def split(self, x: GraphValue, *widths: int) -> list[GraphValue]:
        """Along the last axis."""
        ends = np.cumsum(widths).tolist()
        return [
            self.apply("slice", x, [end - width], [end], [-1])
            for width, end in zip(widths, ends, strict=True)
        ]

    def matrix(self, stored: Stored) -> GraphValue:
        """As it is stored, with all but its last axis as rows. It is read only at the build."""
        if stored not in self._matrices:
            rows = math.prod(self._supported(stored).shape[:-1])
            width = stored.size // max(rows, 1) if stored.is_quantized else stored.shape[-1]
            dtype = "uint8" if stored.is_quantized else stored.encoding
            self._matrices[stored] = self.graph.constant_in_file(
                stored.path, stored.offset, dtype, [rows, width]
            )
        return self._matrices[stored]

    def refuse_unread(self) -> None:
        """Raises an error if the checkpoint holds anything that the architecture has left out."""
        self.config.refuse_unread()
        for stored in self.weights.unread():
            if not _UNUSED_TENSORS.fullmatch(stored.name):
                raise UnsupportedError(f"{stored} has no place in this architecture")

    @staticmethod
    def _supported(stored: Stored) -> Stored:
        if stored.encoding not in _ENCODINGS:
            raise UnsupportedError(
                f"{stored} is {stored.encoding}, but Infini reads only {', '.join(_ENCODINGS)}"
            )
        return stored


def width_of(x: GraphValue) -> int:
    """The size of the last axis, which must be fixed."""
    size = (x.shape or (None,))[-1]
    if not isinstance(size, int):
        raise UnsupportedError(f"{x!r} must end in a fixed size")
    return size
