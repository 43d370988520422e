"""Operators that move elements, or make them."""

import numpy as np

from bench.sweep.case import Case, Tensor, indices, node, real, single, uniform, value, weight

IMAGE = uniform(1, 64, 56, 56)


def transposes() -> list[Case]:
    shuffle = [
        node("Reshape", "x0 x1", "a"),
        node("Transpose", "a", "b", perm=[0, 2, 1, 3, 4]),
        node("Reshape", "b x2", "y0"),
    ]
    shapes = [value([1, 2, 58, 28, 28]), value([1, 116, 28, 28])]
    return [
        *(
            single(f"Transpose a {dtype} matrix", uniform(768, 640, dtype=dtype))
            for dtype in ("float32", "uint8", "float16", "int64")
        ),
        single("Transpose to NHWC", IMAGE, perm=[0, 2, 3, 1]),
        single("Transpose to NCHW", uniform(1, 56, 56, 64), perm=[0, 3, 1, 2]),
        single("Transpose RGB to NCHW", uniform(1, 320, 320, 3), perm=[0, 3, 1, 2]),
        single(
            "Transpose uint8 RGB to NCHW", uniform(1, 640, 640, 3, dtype="uint8"), perm=[0, 3, 1, 2]
        ),
        single("Transpose RGB to NHWC", uniform(1, 3, 320, 320), perm=[0, 2, 3, 1]),
        single("Transpose heads", uniform(1, 384, 12, 64), perm=[0, 2, 1, 3]),
        single("Transpose keys", uniform(1, 384, 12, 64), perm=[0, 2, 3, 1]),
        Case("Channel shuffle", shuffle, [uniform(1, 116, 28, 28), *shapes]),
        single("DepthToSpace", IMAGE, blocksize=2, mode="CRD"),
        single("SpaceToDepth", uniform(1, 3, 320, 320), blocksize=2),
    ]


def copies() -> list[Case]:
    pads = value([0, 0, 1, 1, 0, 0, 1, 1])
    return [
        single("Concat channels", IMAGE, IMAGE, axis=1),
        single("Concat a short last axis", *[uniform(25200, 2)] * 2, uniform(25200, 1), axis=1),
        single("Split the last axis", uniform(1, 128, 2304), axis=-1, num_outputs=3, outputs=3),
        single("Slice boxes", uniform(1, 25200, 85), value([0]), value([4]), value([2])),
        single("Slice with a step", IMAGE, *map(value, ([0, 0], [56, 56], [2, 3], [2, 2]))),
        single("Slice backwards", IMAGE, *map(value, ([-1], [-99], [3], [-1]))),
        *(
            single(f"Pad {mode}", IMAGE, pads, mode=mode)
            for mode in ("constant", "reflect", "edge")
        ),
        single("CenterCropPad", uniform(320, 320, 3), value([224, 224]), axes=[0, 1]),
        single("Tile rows", uniform(1, 100, 256), value([8, 1, 1])),
        single("Tile the last axis", uniform(8400, 1), value([1, 32])),
        single("Expand", uniform(1, 64, 1, 1), value([1, 64, 56, 56])),
        single("Trilu", uniform(4, 256, 256), upper=0),
        single("ReverseSequence", uniform(100, 8, 256), indices(8, low=1, high=101)),
        single("Col2Im", uniform(1, 16 * 9, 54 * 54), value([56, 56]), value([3, 3])),
        single(
            "TensorScatter",
            uniform(1, 4, 512, 64),
            uniform(1, 4, 8, 64),
            indices(1, high=500),
            opset=24,
        ),
    ]


def by_index() -> list[Case]:
    matrix = uniform(512, 512)
    shuffled = Tensor(lambda rng: rng.random((512, 512)).argsort(1)[:, :256].copy())
    rows = Tensor(lambda rng: rng.permutation(2000)[:500, None])
    points = Tensor(lambda rng: np.stack(np.divmod(rng.permutation(512 * 512)[:50000], 512), 1))
    unpooled = Tensor(
        lambda rng: np.arange(64 * 28 * 28).reshape(1, 64, 28, 28) * 4 + rng.integers(4)
    )
    return [
        single("Gather embeddings", weight(30000, 384), indices(1, 512, high=30000)),
        single("Gather columns", matrix, indices(256, high=512), axis=1),
        single("Gather boxes", uniform(25200, 4), indices(10000, high=25200)),
        single("Gather one column", uniform(25200, 6), value(4), axis=1),
        single("GatherElements", matrix, indices(512, 256, high=512), axis=1),
        single("GatherElements of rows", matrix, indices(256, 512, high=512), axis=0),
        single("GatherND rows", uniform(2000, 256), rows),
        single("GatherND points", matrix, points),
        single("ScatterElements", matrix, shuffled, uniform(512, 256), axis=1),
        single(
            "ScatterElements add",
            matrix,
            indices(256, 512, high=512),
            uniform(256, 512),
            reduction="add",
        ),
        single("ScatterND rows", uniform(2000, 256), rows, uniform(500, 256)),
        single("ScatterND points", matrix, points, uniform(50000)),
        single("MaxUnpool", uniform(1, 64, 28, 28), unpooled, kernel_shape=[2, 2], strides=[2, 2]),
        single("Compress", uniform(25200, 6), uniform(25200, dtype="bool"), axis=0),
        single("OneHot", indices(1, 1024, high=256), value(256), real([0, 1])),
    ]


def generators() -> list[Case]:
    def given(content: object) -> Tensor:
        return Tensor(lambda _: np.array(content, np.int64))

    return [
        single("ConstantOfShape", given([1, 64, 56, 56])),
        single("Range", given(0), given(50000), given(1)),
        single("AffineGrid", uniform(1, 2, 3), value([1, 3, 256, 256])),
        single("RandomNormalLike", IMAGE, tolerance=None),
        single("RandomUniformLike", IMAGE, tolerance=None),
        single("Bernoulli", uniform(1, 64, 56, 56, low=0, high=1), tolerance=None),
        single("Multinomial", uniform(1, 32000), tolerance=None),
    ]


CASES = [*transposes(), *copies(), *by_index(), *generators()]
