"""Functions of single elements, and chains of them."""

import numpy as np
from onnx import helper

from bench.sweep.case import Case, Tensor, indices, node, real, single, uniform, value, weight

IMAGE = (1, 64, 56, 56)
TOKENS = (1, 384, 768)


def image(dtype: str = "float32", low: float = -3, high: float = 3) -> Tensor:
    return uniform(*IMAGE, low=low, high=high, dtype=dtype)


def unary() -> list[Case]:
    anywhere = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
        IsInf IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
        Softplus Softsign Tanh ThresholdedRelu"""
    return [
        *(single(op, image()) for op in anywhere.split()),
        *(single(op, image(low=-0.99, high=0.99)) for op in ("Acos", "Asin", "Atanh", "Tan")),
        *(single(op, image(low=1, high=50)) for op in ("Acosh", "Log", "Sqrt")),
        single("Gelu tanh", uniform(*TOKENS), approximate="tanh"),
        single("Swish", image(), opset=24),
        single("Clip", image(), real(0), real(6)),
        single("Not", image("bool")),
        single("BitwiseNot int32", image("int32")),
        *(single(f"{op} float64", image("float64", low=0.1)) for op in ("Exp", "Log", "Tanh")),
        single("Sigmoid float16", image("float16")),
        single("Abs int32", image("int32")),
        single("Clip int64", image("int64"), value(10), value(50)),
    ]


def binary() -> list[Case]:
    floats = "Add Sub Mul Div Max Min Mean Sum Equal Greater GreaterOrEqual Less LessOrEqual"
    typed = {
        "Add": ("float64", "float16", "int64", "int32", "uint8"),
        "Mul": ("float64", "int64", "int32"),
        "Div": ("int64", "int32"),
        "Mod": ("int64",),
        "Max": ("int64",),
        "Equal": ("int64", "int32"),
        "Less": ("int64",),
        "And": ("bool",),
        "Or": ("bool",),
        "Xor": ("bool",),
        "BitwiseAnd": ("int32",),
        "BitwiseOr": ("uint8",),
        "BitwiseXor": ("int64",),
    }
    return [
        *(single(op, image(), image()) for op in floats.split()),
        *(single(f"{op} {t}", image(t), image(t)) for op, types in typed.items() for t in types),
        single("Mod", image(), image(low=0.5), fmod=1),
        single("BitShift uint32", image("uint32"), value(3, "uint32"), direction="LEFT"),
        single("Pow", image(low=0.1), image()),
        *(single(f"Pow by {power}", image(low=0), real(power)) for power in (2, 3, 0.5, 0.3)),
        single("Where", image("bool"), image(), image()),
        single("Where int64", image("bool"), image("int64"), value(0)),
    ]


def broadcasts() -> list[Case]:
    return [
        single("Add a bias", uniform(*TOKENS), weight(768)),
        single("Add to a last axis of 3", uniform(1, 320, 320, 3), weight(3)),
        single("Mul by a number", image(), real(0.5)),
        single("Mul by channel", image(), uniform(1, 64, 1, 1)),
        single("Mul by channel, 7x7", uniform(1, 960, 7, 7), uniform(1, 960, 1, 1)),
        single("Mul of boxes by a column", uniform(25200, 4), uniform(25200, 1)),
        single("Sub of all pairs", uniform(300, 1, 2), uniform(1, 300, 2)),
        single("Greater than a number", image(), real(0.5)),
        single("PRelu", image(), weight(64, 1, 1)),
        single(
            "Where a mask",
            uniform(1, 1, 128, 128, dtype="bool"),
            uniform(1, 12, 128, 128),
            real(-1e4),
        ),
    ]


def casts() -> list[Case]:
    def cast(source: str, target: str) -> Case:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        return single(f"Cast {source} to {target}", image(source, low=0), to=to)

    others = ("bool", "uint8", "int32", "int64", "float16", "float64")
    zero = value(128, "uint8")
    return [
        *(cast(other, "float32") for other in others),
        *(cast("float32", other) for other in others),
        cast("int64", "int32"),
        cast("bool", "int64"),
        single("QuantizeLinear", image(), real(0.05), zero),
        single("DequantizeLinear", indices(*IMAGE, high=256, dtype="uint8"), real(0.05), zero),
        single("DynamicQuantizeLinear", uniform(*TOKENS), outputs=3),
    ]


def chains() -> list[Case]:
    normalise = [
        node("Cast", "x0", "a", to=1),
        node("Div", "a x1", "b"),
        node("Sub", "b x2", "c"),
        node("Mul", "c x3", "y0"),
    ]
    snake = [
        node("Mul", "x0 x1", "a"),
        node("Sin", "a", "b"),
        node("Mul", "b b", "c"),
        node("Mul", "c x2", "d"),
        node("Add", "x0 d", "y0"),
    ]
    distance = [node("Sub", "x0 x1", "a"), node("Mul", "a a", "b"), node("ReduceSum", "b x2", "y0")]
    pixels = uniform(1, 320, 320, 3, dtype="uint8")
    return [
        Case("Chain: normalise an image", normalise, [pixels, real(255), weight(3), weight(3)]),
        Case("Chain: snake", snake, [uniform(1, 128, 4000), weight(128, 1), weight(128, 1)]),
        Case("Chain: distances", distance, [uniform(1000, 384), uniform(384), value([-1])]),
    ]


CASES = [*unary(), *binary(), *broadcasts(), *casts(), *chains()]
