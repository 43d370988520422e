"""Calls of every operator, for `check_device`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infini._tensors import dtype_named


class Sample(NamedTuple):
    operator: str
    arguments: tuple[Any, ...]
    named: dict[str, Any]


_UNARY = """abs ceil copy cos erf exp floor gelu gelu_tanh hard_sigmoid hard_swish is_nan leaky_relu
    log neg reciprocal relu replace_nan sigmoid silu sin softplus sqrt tanh causal_softmax
    log_softmax softmax silu_and_mul flatten squeeze transpose count_nonzero"""
_BINARY = "add div equal less less_equal maximum minimum mul pow sub swiglu layer_norm rms_norm"
_REDUCTIONS = "reduce_max reduce_mean reduce_min reduce_prod reduce_sum"


def samples(type_name: str) -> list[Sample]:
    """Sizes that no vector or warp divides, and values at which every function is defined."""
    dtype = dtype_named(type_name)
    generator = np.random.default_rng(0)

    def floats(*shape: int) -> NDArray[Any]:
        return generator.uniform(0.25, 1.75, shape).astype(dtype)

    def signed(*shape: int) -> NDArray[Any]:
        return generator.uniform(-1, 1, shape).astype(dtype)

    def flags(*shape: int) -> NDArray[Any]:
        return generator.random(shape) < 0.5

    def indices(*shape: int) -> NDArray[Any]:
        return generator.integers(0, 5, shape)

    def call(operator: str, *arguments: Any, **named: Any) -> Sample:
        return Sample(operator, arguments, named)

    def each(operators: str, arguments: Callable[[], tuple[Any, ...]]) -> list[Sample]:
        return [call(operator, *arguments()) for operator in operators.split()]

    window = {"window": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    return [
        *each(_UNARY, lambda: (floats(3, 5, 74),)),
        *each("abs gelu leaky_relu relu silu tanh", lambda: (signed(74, 5).T,)),
        *each(_BINARY, lambda: (floats(3, 5, 74), floats(74))),
        *each(_REDUCTIONS, lambda: (floats(3, 5, 74), [0, 1])),
        *each("logical_and logical_or logical_xor", lambda: (flags(5, 74), flags(74))),
        *each(
            "add_rms_norm fused_add_rms_norm", lambda: (signed(5, 74), signed(5, 74), floats(74))
        ),
        *each("cat concat", lambda: ([signed(3, 74), signed(3, 5)], 1)),
        *each("gather gather_elements gather_nd", lambda: (signed(5, 74), indices(7, 2))),
        call("add", signed(5, 74), signed(5, 1), 0.5),
        call(
            "attention",
            signed(2, 4, 9, 16),
            signed(2, 2, 21, 16),
            signed(2, 2, 21, 16),
            causal=True,
        ),
        call("average_pool", signed(2, 19, 9, 7), **window),
        call("cast", signed(5, 74), "float64"),
        call("clamp", signed(5, 74), -0.5, 0.25),
        call("clamp", signed(5, 74), signed(74), floats(5, 1)),
        call("conv", signed(2, 5, 9, 7), signed(19, 5, 3, 3), signed(19), pads=[1, 1, 1, 1]),
        call("conv", signed(2, 19, 9, 7), signed(19, 1, 3, 3), groups=19, strides=[2, 2]),
        call("expand", signed(5, 1), [3, 5, 74]),
        call("gemm", signed(37, 21), signed(74, 21), signed(74), 0.5, 2.0, False, True),
        call("linear", signed(2, 21), signed(74, 21), signed(74)),
        call("logical_not", flags(5, 74)),
        call("matmul", signed(3, 37, 21), signed(3, 21, 74)),
        call("max_pool", signed(2, 19, 9, 7), **window),
        call("multiply_add", signed(5, 74), signed(74), signed(74), "relu"),
        call("nonzero", np.tri(5, dtype=dtype), 15),
        call("range", 3, 200, 7),
        call("reshape", signed(74, 6).T, [-1, 4]),
        call("rope", signed(7, 3, 38), indices(7), signed(5, 19), signed(5, 19), True),
        call("rotary_embedding", indices(7), signed(7, 76), signed(7, 38), signed(5, 38), 38, True),
        call("slice", signed(5, 74), [70], [2], [1], [-3]),
        call("top_k", signed(5, 74), 9),
        call("unsqueeze", signed(5, 74), [1]),
        call("where", flags(5, 74), signed(5, 74), signed(74)),
    ]
