"""Convolution, pooling, sampling and detection."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.sweep.case import Case, Tensor, indices, real, single, uniform, value, weight

IMAGE = uniform(1, 64, 56, 56)
RGB = uniform(1, 3, 320, 320)


def conv(
    name: str, shape: tuple[int, ...], outputs: int, window: int, group: int = 1, **more: Any
) -> Case:
    """With a bias, and padding that keeps the size."""
    rank = len(shape) - 1
    filters = weight(outputs, shape[0] // group, *[window] * rank)
    pad = window // 2 * more.get("dilations", [1])[0]
    operands = (uniform(1, *shape), filters, weight(outputs))
    return single(f"Conv {name}", *operands, group=group, pads=[pad] * 2 * rank, **more)


def transposed(
    name: str, shape: tuple[int, ...], outputs: int, window: int, stride: int, group: int = 1
) -> Case:
    rank = len(shape) - 1
    filters = weight(shape[0], outputs // group, *[window] * rank)
    settings = {"strides": [stride] * rank, "pads": [(window - stride) // 2] * 2 * rank}
    operands = (uniform(1, *shape), filters, weight(outputs))
    return single(f"ConvTranspose {name}", *operands, group=group, **settings)


def convolutions() -> list[Case]:
    bytes_in = indices(1, 64, 56, 56, high=256, dtype="uint8")
    bytes_of_filters = indices(64, 64, 3, 3, low=-60, high=60, dtype="int8").constant()
    scale, zero = real(0.02), value(128, "uint8")
    of_filters = (bytes_of_filters, real(0.001), value(0, "int8"))
    return [
        conv("3x3", (64, 56, 56), 64, 3),
        conv("3x3", (64, 56, 56), 64, 3).channels_last(),
        conv("1x1", (128, 28, 28), 256, 1),
        conv("7x7 stem", (3, 224, 224), 64, 7, strides=[2, 2]),
        conv("dilated", (64, 40, 40), 64, 3, dilations=[4, 4]),
        conv("to 3 channels", (32, 128, 128), 3, 3),
        conv("1x1 to 1 channel", (32, 128, 128), 1, 1),
        conv("of one channel", (1, 512, 512), 1, 5),
        conv("groups of 4", (128, 56, 56), 128, 3, group=32),
        conv("groups of 8", (128, 28, 28), 128, 3, group=16),
        conv("groups of 16", (320, 14, 14), 320, 3, group=20),
        conv("depthwise", (96, 56, 56), 96, 3, group=96),
        conv("depthwise", (96, 56, 56), 96, 3, group=96).channels_last(),
        conv("depthwise with a multiplier", (32, 56, 56), 64, 3, group=32),
        conv("depthwise blur of RGB", (3, 320, 320), 3, 5, group=3),
        conv("1-D", (128, 1000), 128, 7),
        conv("1-D depthwise", (256, 500), 256, 31, group=256),
        conv("1-D of a waveform", (1, 16000), 64, 11, strides=[5]),
        conv("3-D", (16, 16, 32, 32), 32, 3),
        transposed("2x2", (128, 32, 32), 64, 2, 2),
        transposed("4x4", (128, 32, 32), 64, 4, 2),
        transposed("to 3 channels", (64, 64, 64), 3, 4, 2),
        transposed("depthwise", (64, 40, 40), 64, 4, 2, group=64),
        transposed("1-D", (256, 200), 128, 16, 8),
        single("DeformConv", uniform(1, 32, 40, 40), weight(32, 32, 3, 3), uniform(1, 18, 38, 38)),
        single("ConvInteger", bytes_in, bytes_of_filters, zero),
        single("QLinearConv", bytes_in, scale, zero, *of_filters, scale, zero, tolerance=1e-2),
    ]


def pools() -> list[Case]:
    halving: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
    stem: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    same: dict[str, Any] = {"kernel_shape": [3, 3], "pads": [1] * 4}
    return [
        single("MaxPool 3x3", uniform(1, 64, 112, 112), **stem),
        single("MaxPool 2x2", IMAGE, **halving),
        single("MaxPool 2x2", IMAGE, **halving).channels_last(),
        single("MaxPool 5x5", uniform(1, 256, 20, 20), kernel_shape=[5, 5], pads=[2] * 4),
        single("MaxPool of one channel", uniform(1, 1, 512, 512), **same),
        single("MaxPool with indices", IMAGE, outputs=2, **halving),
        single("MaxPool uint8", uniform(1, 64, 112, 112, dtype="uint8"), **stem),
        single("MaxPool 1-D", uniform(1, 64, 4000), kernel_shape=[3], strides=[3]),
        single("MaxPool 3-D", uniform(1, 32, 16, 32, 32), kernel_shape=[2] * 3, strides=[2] * 3),
        single("AveragePool 2x2", IMAGE, **halving),
        single("AveragePool 3x3", uniform(1, 192, 35, 35), **same),
        single("AveragePool of RGB", RGB, **halving),
        single("LpPool", IMAGE, **halving),
    ]


def samplers() -> list[Case]:
    double = real([1, 1, 2, 2])
    small = value([1, 3, 224, 224])
    features = uniform(1, 64, 40, 40)
    grid = uniform(1, 56, 56, 2, low=-1.1, high=1.1)
    flow = uniform(1, 320, 320, 2, low=-1, high=1)
    return [
        single("Resize nearest", features, None, double),
        single("Resize nearest", features, None, double).channels_last(),
        single("Resize linear", features, None, double, mode="linear"),
        single("Resize linear", features, None, double, mode="linear").channels_last(),
        single(
            "Resize linear by 8", uniform(1, 21, 32, 32), None, real([1, 1, 8, 8]), mode="linear"
        ),
        single("Resize linear, down", RGB, None, None, small, mode="linear"),
        single("Resize with antialiasing", RGB, None, None, small, mode="linear", antialias=1),
        single("Resize cubic", uniform(1, 3, 160, 160), None, double, mode="cubic"),
        single("Resize nearest uint8", uniform(1, 3, 320, 320, dtype="uint8"), None, double),
        single("GridSample", IMAGE, grid),
        single("GridSample of RGB", RGB, flow, padding_mode="border"),
        single("GridSample nearest", IMAGE, grid, mode="nearest"),
    ]


def boxes(rng: np.random.Generator, count: int, size: float) -> NDArray[np.float32]:
    corners = rng.uniform(0, 0.7 * size, (count, 2))
    far_corners = corners + rng.uniform(0.05 * size, 0.3 * size, (count, 2))
    return np.concatenate([corners, far_corners], 1).astype(np.float32)


def detection() -> list[Case]:
    features = uniform(1, 256, 50, 50)
    regions = Tensor(lambda rng: boxes(rng, 100, 50))
    numbered = Tensor(lambda rng: np.pad(boxes(rng, 100, 50), ((0, 0), (1, 0))))
    candidates = Tensor(lambda rng: boxes(rng, 3000, 320)[None])
    by_class = Tensor(lambda rng: rng.random((1, 80, 3000), np.float32) ** 20)
    pooled: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    return [
        single("RoiAlign", features, regions, indices(100, high=1), **pooled),
        single("MaxRoiPool", features, numbered, pooled_shape=[7, 7], tolerance=0.1),
        single("NonMaxSuppression", candidates, uniform(1, 1, 3000), value([3000]), real([0.5])),
        single(
            "NonMaxSuppression by class",
            candidates,
            by_class,
            value([100]),
            real([0.5]),
            real([0.25]),
        ),
    ]


CASES = [*convolutions(), *pools(), *samplers(), *detection()]
