"""Softmax, the norms, rotary embedding, reductions and pooling."""

import numpy as np
from elementwise_records import POLYNOMIAL, sigmoid
from record import ALL, EXACT, FLOATS, NUMBERS, TUNED, Call, Record, Tolerance
from windows import windows

SOFTMAX = Tolerance(16, "exp magnifies the rounding of a difference of up to 4")
NORM = Tolerance(8, "a sum, a root, a quotient and two products each round")
CENTRED = Tolerance(8, "the mean and the bias may cancel", terms=4)
ROTATION = Tolerance(2, "two products round before a sum that may cancel", terms=4)
SUM = Tolerance(8, "each of the partial sums rounds", terms=8)
ROWS = [(5,), (3, 37), (2, 3, 130), (0, 4)]


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def causal_softmax(x):
    rows, columns = x.shape[-2:]
    return softmax(np.where(np.tri(rows, columns, columns - rows), x, -np.inf))


def softmax_record(name, reference, tolerance, family):
    return Record(
        name,
        reference,
        lambda t: [*(Call(t(*shape)) for shape in ROWS), Call(t(2, 19, 3), 1)],
        lambda t: [(Call(t(2), 1), "axis 1")],
        FLOATS,
        tolerance,
        family,
        in_place=(0,),
    )


def layer_norm(x, weight=1, bias=0, axis=-1, eps=1e-5):
    axes = tuple(range(axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axes, keepdims=True) + eps) * weight + bias


def rms_norm(x, weight=None, eps=1e-6):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + eps) * (1 if weight is None else weight)


def add_rms_norm(x, residual, weight=None, eps=1e-6):
    return rms_norm(x + residual, weight, eps), x + residual


def rms_norm_samples(t):
    samples = [Call(t(*shape), t(shape[-1])) for shape in ROWS] + [Call(t(3, 9), None, 0.5)]
    if t.dtype in ("float16", "bfloat16"):
        samples += [Call(t(3, 37), t(37, dtype=dtype)) for dtype in TUNED]
    return samples


def add_rms_norm_samples(t):
    def sixteenths(*shape):  # No type has to round their sums.
        return t.indices(*shape, low=-32, high=32, dtype=t.dtype) / np.array(16, t.dtype)

    samples = [Call(sixteenths(*shape), sixteenths(*shape), t(shape[-1])) for shape in ROWS]
    return [*samples, Call(sixteenths(3, 9), sixteenths(3, 9), None, 0.5)]


def add_rms_norm_mistakes(t):
    return [(Call(t(2, 3), t(3), t(3)), "residual"), (Call(t(2, 3), t(2, 3), t(2)), "weight")]


def rope(x, positions, cos, sin, interleaved=False, inverse=False):
    pairs = cos.shape[1]
    first, second = (
        (np.s_[..., ::2], np.s_[..., 1::2])
        if interleaved
        else (np.s_[..., :pairs], np.s_[..., pairs:])
    )
    turn = (cos + (-1j if inverse else 1j) * sin)[positions][..., None, :]
    turned = (x[first] + 1j * x[second]) * turn
    result = np.empty_like(x)
    result[first], result[second] = turned.real, turned.imag
    return result


def rotary_embedding(positions, query, key, cache, head_size, is_neox, offset=0, inverse=False):
    def rotate(x):
        heads = x.reshape(
            *positions.shape, x.size // max(positions.size, 1) // head_size, head_size
        ).copy()
        part = heads[..., offset : offset + cache.shape[1]]
        part[...] = rope(part, positions, *np.split(cache, 2, 1), not is_neox, inverse)
        return heads.reshape(x.shape)

    return tuple(rotate(x) for x in (query, key) if x is not None)


def rotary_samples(t):
    def positions(*shape):
        return t.indices(*shape, low=0, high=9)

    table_type = "float32" if t.dtype in TUNED else t.dtype
    return [
        Call(positions(5), t(5, 4 * 36), t(5, 2 * 36), t(9, 36), 36, True),
        Call(positions(2, 3), t(2, 3, 4, 40), t(2, 3, 1, 40), t(9, 34), 40, False, 4),
        Call(positions(3), t(3, 2, 8), None, t(9, 6, dtype=table_type), 8, True, 2, True),
        Call(positions(0), t(0, 2, 8), t(0, 8), t(9, 8), 8, False),
    ]


def reduction(name, function, tolerance, family="reference", dtypes=NUMBERS):
    def reference(x, axes=None, keep_dims=True):
        distinct = None if axes is None else tuple({axis % x.ndim for axis in axes})
        return function(x, distinct, keepdims=keep_dims).astype(x.dtype)

    return Record(
        name,
        reference,
        lambda t: [
            Call(t(2, 3, 4)),
            Call(t(2, 3, 4), [0, -1], False),
            Call(t(3, 19), [1]),
            Call(t(0, 2), [1]),
            Call(t(2, 3), [1, -1]),
        ],
        lambda t: [(Call(t(2), [1]), "axis 1")],
        dtypes,
        tolerance,
        family,
    )


def pool(name, function, tolerance, dtypes):
    def reference(x, window, **placement):
        return function(windows(x, window, np.nan, **placement), tuple(range(-len(window), 0)))

    return Record(
        name,
        reference,
        lambda t: [
            Call(t(2, 19, 6, 7), window=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1]),
            Call(t(1, 3, 9), window=[2], dilations=[3]),
        ],
        lambda t: [(Call(t(1, 1, 4, 4), window=[2]), "window")],
        dtypes,
        tolerance,
        "vector",
    )


RECORDS = [
    softmax_record("softmax", softmax, SOFTMAX, "vector"),
    softmax_record(
        "log_softmax", lambda *arguments: np.log(softmax(*arguments)), CENTRED, "reference"
    ),
    Record(
        "causal_softmax",
        causal_softmax,
        lambda t: [
            Call(t(*shape)) for shape in [(1, 1), (5, 5), (2, 3, 70), (2, 2, 19, 20), (0, 3)]
        ],
        lambda t: [(Call(t(3, 2)), r"input .*\[3, 2\]"), (Call(t(3)), "input")],
        FLOATS,
        SOFTMAX,
        "vector",
        in_place=(0,),
    ),
    Record(
        "layer_norm",
        layer_norm,
        lambda t: [
            *(Call(t(*shape), t(shape[-1]), t(shape[-1])) for shape in ROWS),
            Call(t(2, 3, 9), axis=1, eps=0.5),
        ],
        lambda t: [(Call(t(2, 3), t(2)), "weight")],
        FLOATS,
        CENTRED,
        "vector",
        in_place=(0,),
    ),
    Record(
        "rms_norm",
        rms_norm,
        rms_norm_samples,
        lambda t: [
            (Call(t(2, 3), t(2)), "weight"),
            (Call(t(2, 3), t(3, dtype="int32")), "weight"),
            (Call(t(2, 3), eps=-1), "eps must be"),
        ],
        FLOATS,
        NORM,
        "vector",
        in_place=(0,),
    ),
    Record(
        "add_rms_norm",
        add_rms_norm,
        add_rms_norm_samples,
        add_rms_norm_mistakes,
        FLOATS,
        NORM,
        "vector",
        outputs=("out", "residual_out"),
        in_place=(0, 1),
    ),
    Record(
        "fused_add_rms_norm",
        add_rms_norm,
        add_rms_norm_samples,
        add_rms_norm_mistakes,
        FLOATS,
        NORM,
        "vector",
        outputs=(),
        updates=(0, 1),
    ),
    Record(
        "silu_and_mul",
        lambda x: np.prod(np.split(x, 2, -1), 0) * sigmoid(np.split(x, 2, -1)[0]),
        lambda t: [Call(t(*shape)) for shape in [(2,), (3, 74), (2, 3, 130), (0, 4)]],
        lambda t: [(Call(t(2, 3)), "input must end in an even size")],
        FLOATS,
        POLYNOMIAL,
        "vector",
    ),
    Record(
        "rope",
        rope,
        lambda t: [
            Call(
                t(2, 3, 4, 38),
                t.indices(3, low=0, high=9, dtype=dtype),
                t(9, 19),
                t(9, 19),
                interleaved,
            )
            for dtype, interleaved in [("int32", False), ("uint8", True)]
        ],
        lambda t: [
            (Call(t(2, 1, 4), np.array([0, 9]), t(9, 2), t(9, 2)), "positions holds 9"),
            (Call(t(2, 1, 4), np.array([0, 1]), t(9, 2), t(8, 2)), "sin"),
        ],
        FLOATS,
        ROTATION,
        "vector",
        in_place=(0,),
    ),
    Record(
        "rotary_embedding",
        rotary_embedding,
        rotary_samples,
        lambda t: [
            (Call(np.array([0, -1]), t(2, 8), t(2, 8), t(9, 8), 8, True), "positions holds -1"),
            (Call(np.array([0, 1]), t(2, 8), t(2, 9), t(9, 8), 8, True), "key must add"),
            (Call(np.array([0]), t(2, 8), None, t(9, 8), 8, True), "query must add"),
            (
                Call(np.array([0]), t(1, 8), t(1, 8, dtype="float16"), t(9, 8), 8, True),
                "key is float16",
            ),
            (Call(np.array([0, 1]), t(2, 8), None, t(9, 8), 8, True, 2), "rope_dim_offset 2"),
        ],
        FLOATS,
        ROTATION,
        "vector",
        outputs=(),
        updates=(1, 2),
    ),
    reduction("reduce_max", np.max, EXACT, "vector", dtypes=ALL),
    reduction("reduce_mean", np.mean, SUM, "vector"),
    reduction("reduce_min", np.min, EXACT, "vector", dtypes=ALL),
    reduction("reduce_prod", np.prod, Tolerance(24, "each of 24 factors rounds")),
    reduction("reduce_sum", np.sum, SUM, "vector"),
    pool("average_pool", np.nanmean, SUM, FLOATS),
    pool("max_pool", np.nanmax, EXACT, FLOATS),
]
