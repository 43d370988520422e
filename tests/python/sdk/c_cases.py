"""A call of each C operator that is a composition, with its result by NumPy in float64."""

import math
from ctypes import c_bool, c_double, c_float, c_int, c_int64, c_size_t, c_ssize_t
from dataclasses import dataclass

import numpy as np
from infini.testing import Random
from infini.testing.records import experts as moe
from infini.testing.records import flash, sampling, serving, stateful
from infini.testing.records.quantized import mxfp4
from numpy.lib.stride_tricks import sliding_window_view

rng = np.random.default_rng(0)


@dataclass
class Out:
    """A tensor that is written. With `start`, it is read too."""

    expected: object
    dtype: str = None  # That of the test, if the values are floats.
    start: object = None
    is_described: bool = True


@dataclass
class Exact:
    """An input that keeps its type."""

    array: np.ndarray
    is_described: bool = True


#: A list that only the run takes, which is null.
NULL_LIST = Exact(None, is_described=False)


def r(*shape, low=-2, high=2):
    """Every float type holds these exactly."""
    return rng.integers(low * 32, high * 32, shape) / 32


def array_of(kind, *values):
    return (kind * len(values))(*values)


def case(op, *parameters, run=()):
    return op, parameters, run


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def softplus(x):
    return np.logaddexp(0, x)


erf, erfc, lgamma = (np.vectorize(f) for f in (math.erf, math.erfc, math.lgamma))


def inverse_erf(y):
    low, high = np.full_like(y, -6), np.full_like(y, 6)
    for _ in range(60):
        middle = (low + high) / 2
        low, high = np.where(erf(middle) < y, (middle, high), (low, middle))
    return low


def of_one_element():
    x, unit, positive = r(3, 7), r(3, 7, low=-1, high=1) / 2, r(3, 7, low=1)
    fraction = np.array([-2.5, -0.25, 0.125, 1, 3.5, 40])
    for op, values, result in [
        ("Acos", unit, np.arccos(unit)),
        ("Asin", unit, np.arcsin(unit)),
        ("Asinh", x, np.arcsinh(x)),
        ("Atanh", unit, np.arctanh(unit)),
        ("Digamma", fraction, (lgamma(fraction + 1e-5) - lgamma(fraction - 1e-5)) / 2e-5),
        ("Erf", x, erf(x)),
        ("Erfc", x, erfc(x)),
        ("Erfinv", unit * 1.5, inverse_erf(unit * 1.5)),
        ("Flipud", x, x[::-1]),
        ("Floor", x, np.floor(x)),
        ("Gelu", x, x * (1 + erf(x / 2**0.5)) / 2),
        ("GeluTanh", x, x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2),
        ("HardSwish", x, x * np.clip(x + 3, 0, 6) / 6),
        ("Log10", positive, np.log10(positive)),
        ("Log1p", unit, np.log1p(unit)),
        ("Ones", x, np.ones_like(x)),
        ("QuickGelu", x, x * sigmoid(1.702 * x)),
        ("Reciprocal", positive, 1 / positive),
        ("Relu", x, x.clip(0)),
        ("Relu6", 4 * x, (4 * x).clip(0, 6)),
        ("Selu", x, 1.05070098736 * np.where(x > 0, x, 1.67326324235 * np.expm1(x))),
        ("Sigmoid", x, sigmoid(x)),
        ("Silu", x, x * sigmoid(x)),
        ("Sinh", x, np.sinh(x)),
        ("Softsign", x, x / (1 + abs(x))),
        ("Tan", unit, np.tan(unit)),
        ("Tanh", x, np.tanh(x)),
        ("Tanhshrink", x, x - np.tanh(x)),
        ("Zeros", x, np.zeros_like(x)),
    ]:
        yield case(op, Out(result), values)
    yield case("HardTanh", Out(x.clip(-1, 0.5)), x, c_float(-1), c_float(0.5))
    yield case("MulScalar", Out(x * 2.5), x, run=[c_double(2.5)])
    soft = np.where(x > 1, x, softplus(2 * x) / 2)
    yield case("Softplus", Out(soft), x, c_float(2), c_float(2))


def of_several_elements():
    a, b, c = r(2, 3, 5), r(3, 5, low=1) * [1, -1, 1, -1, 1], r(5)
    special, other = (
        np.array([np.inf, -np.inf, np.nan, 0, 1]),
        np.array([np.inf, -np.inf, 1, 0, np.nan]),
    )
    with np.errstate(invalid="ignore"):
        for op, function in [
            ("Sub", np.subtract),
            ("FloorDivide", np.floor_divide),
            ("Fmin", np.fmin),
            ("Fmod", np.fmod),
            ("Hypot", np.hypot),
            ("LogAddExp", np.logaddexp),
            ("LogAddExp2", np.logaddexp2),
        ]:
            yield case(op, Out(function(a, b)), a, b)
            yield case(op, Out(function(special, other)), special, other)
    whole, shifts = rng.integers(-99, 99, 9, np.int32), rng.integers(1, 5, 9, np.int32)
    yield case("FloorDivide", Out(whole // -shifts), whole, -shifts)
    yield case("BitwiseRightShift", Out(whole >> shifts), whole, shifts)
    yield case("Ldexp", Out(np.ldexp(a, shifts[:5] - 3)), a, shifts[:5] - 3)
    yield case("Equal", Out(a.round() == b.round()), a.round(), b.round())
    yield case("Clip", Out(np.minimum(np.maximum(a, b), c)), a, b, c)
    yield case("Addcmul", Out(a + 0.5 * b * c), a, b, c, c_float(0.5))
    yield case("FloatPower", Out(abs(b) ** c), abs(b), c, c_float(0))
    yield case("FloatPower", Out(b**3), b, None, c_float(3))
    yield case("Lerp", Out(a + c * (b - a)), a, b, c, c_float(0))
    yield case("Lerp", Out(a + 0.25 * (b - a)), a, b, None, c_float(0.25))
    yield case("Prelu", Out(np.where(a < 0, a * c[:3, None], a)), a, c[:3])


def along_axes():
    x, weight, bias = r(3, 4, 5), r(5), r(5)
    axes, no, yes = [array_of(c_size_t, 0, 2), c_size_t(2)], c_bool(False), c_bool(True)
    yield case("Sum", Out(x.sum((0, 2))), x, *axes, no, run=[*axes, no])
    everything = [None, c_size_t(0), yes]
    yield case("Sum", Out(x.sum(keepdims=True)), x, *everything, run=everything)
    yield case("All", Out((x > -1.9).all((0, 2))), x > -1.9, *axes, no, run=[*axes, no])
    moments = [*axes, yes, no]
    variance = Out(x.var((0, 2), ddof=1))
    yield case("Var", variance, x, *moments, run=moments)
    yield case("VarMean", variance, Out(x.mean((0, 2))), x, *moments, run=moments)
    order, ranking = np.argsort(x, 1, kind="stable"), [c_size_t(2), c_size_t(1), no, yes]
    top = Out(np.sort(x, 1)[:, :2]), Out(order[:, :2], "int32")
    yield case("TopK", *top, x, *ranking, run=ranking)
    yield case("Kthvalue", Out(np.sort(x, 1)[:, 2]), Out(order[:, 2]), x, 3, 1, 0)
    yield case("Softmax", Out(softmax(x, 1)), x, 1)
    yield case("LogSoftmax", Out(np.log(softmax(x, 0)), "float32"), x, 0)
    yield case("Diff", Out(np.diff(x, 2, 1)), x, 1, 2)
    yield case("LPNorm", Out(x / np.linalg.norm(x, 3, 1, True)), x, 1, 3, c_float(1e-9))
    yield case("LogCumSumExp", Out(np.logaddexp.accumulate(x, 1)), x, 1, 0, 0)
    with np.errstate(divide="ignore"):
        later = np.log(np.exp(x) @ np.tri(5, k=-1))
    yield case("LogCumSumExp", Out(later), x, 2, 1, 1)
    for low, high in ((-1, 1), (0, 0)):
        counts = np.histogram(x, 4, (low, high) if low else None)[0]
        yield case("Histc", Out(counts, "float32"), x, c_int64(4), c_double(low), c_double(high))
    deviation = np.sqrt(x.var(-1) + 0.5)
    standard = (x - x.mean(-1, keepdims=True)) / deviation[..., None]
    outputs = Out(standard * weight + bias), Out(standard), Out(deviation)
    yield case("LayerNorm", *outputs, x, weight, bias, c_float(0.5))


def moving_elements():
    x, source, index = r(3, 4, 5), r(3, 2, 5), np.array([3, 1])
    yield case("BroadcastTo", Out(np.broadcast_to(x[:, :1], x.shape)), x[:, :1])
    yield case("Take", Out(x.take([[59, 0], [-2, 7]])), x, np.array([[59, 0], [-2, 7]]))
    copied, added = x.copy(), x.copy()
    copied[:, index] = source
    added[:, index] += 2 * source
    yield case("IndexCopy", Out(copied), x, c_int64(1), index, source)
    yield case("IndexAdd", Out(added), x, c_int64(1), index, source, c_float(2))
    indices = np.broadcast_to(index[:, None], source.shape)
    yield case("Scatter", Out(copied), x, indices, source, 1, 0)
    yield case("Scatter", Out(added), x, indices, 2 * source, 1, 1)
    pads = [array_of(c_int, 1, 2, 3, 0), c_size_t(16)]
    for mode, known_as in [
        ("constant",) * 2,
        ("reflect",) * 2,
        ("replicate", "edge"),
        ("circular", "wrap"),
    ]:
        padded = np.pad(x, ((0, 0), (3, 0), (1, 2)), known_as)
        yield case("Pad", Out(padded), x, *pads, mode.encode(), c_double(0))


def products():
    a, b, x, y = r(2, 3, 4), r(2, 4, 5), r(3), r(5)
    base, half, two = r(3, 5), c_float(0.5), c_float(2)
    yield case("Addbmm", Out(2 * base + 0.5 * (a @ b).sum(0)), base, a, b, half, two)
    yield case("Addr", Out(0.5 * base + 2 * np.outer(x, y)), base, x, y, half, two)
    yield case("Addr", Out(2 * np.outer(x, y)), base * np.nan, x, y, c_float(0), two)
    yield case("Inner", Out(np.inner(b, base)), b, base)
    yield case("Kron", Out(np.kron(a, base)), a, base)
    yield case("Vander", Out(np.vander(y, 3)), y, 3, 0)
    square = r(2, 3, 3) / 8 + np.eye(3)
    square = (square * 32).round() / 32
    for n in (0, 1, 5, -2):
        yield case("MatrixPower", Out(np.linalg.matrix_power(square, n)), square, n)
    for p in (0, 1, 2, 1.5, np.inf):
        distances = np.linalg.norm(b[0, :, None] - base, p, -1)
        yield case("Cdist", Out(distances), b[0], base, c_double(p))
    yield case("Dist", Out(np.linalg.norm(base - y)), base, y, c_double(2))


def blas():
    x, y, c, s = r(9), r(9), np.array(0.75), np.array(-0.5)
    yield case("Asum", x, Out(abs(x).sum()))
    yield case("Nrm2", x, Out(np.linalg.norm(x)))
    yield case("BlasAmax", x, Out(abs(x).argmax() + 1, "int32"))
    yield case("BlasAmin", x, Out(abs(x).argmin() + 1))
    yield case("BlasCopy", x, Out(x))
    yield case("BlasDot", x, y, Out(x @ y))
    yield case("Dot", Out([x @ y]), x, y)
    yield case("Axpy", c, x, Out(y + c * x, start=y))
    yield case("Scal", c, Out(c * x, start=x))
    yield case("Swap", Out(y, start=x), Out(x, start=y))
    yield case("Rot", Out(c * x + s * y, start=x), Out(c * y - s * x, start=y), c, s)
    for a, b, results in [
        (4, -3, (5, -0.6, 0.8, -0.6)),
        (3, -4, (-5, -5 / 3, -0.6, 0.8)),
        (0, 0, (0, 0, 1, 0)),
    ]:
        length, z, cosine, sine = map(np.float64, results)
        yield case("Rotg", Out(length, start=a), Out(z, start=b), Out(cosine), Out(sine))
    for flag, matrix in {
        -2: np.eye(2),
        -1: [[2, 4], [3, 5]],
        0: [[1, 4], [3, 1]],
        1: [[2, 1], [-1, 5]],
    }.items():
        new_x, new_y = np.array(matrix) @ [x, y]
        yield case("Rotm", Out(new_x, start=x), Out(new_y, start=y), np.array([flag, 2.0, 3, 4, 5]))


def pooled(x, axis, size, function):
    length = x.shape[axis]
    windows = (range(i * length // size, -(-(i + 1) * length // size)) for i in range(size))
    return np.stack([function(x.take(window, axis), axis) for window in windows], axis)


def resampled(x, positions_of):
    for axis, size in ((2, 7), (3, 4)):
        known = np.arange(x.shape[axis])
        at = positions_of(np.arange(size), size, x.shape[axis])
        x = np.apply_along_axis(lambda row, at=at, known=known: np.interp(at, known, row), axis, x)
    return x


def images():
    line, image, volume = r(2, 3, 11), r(2, 4, 5, 6), r(1, 2, 5, 4, 6)
    yield case("AdaptiveAvgPool1d", Out(pooled(line, 2, 4, np.mean)), line)
    yield case("AdaptiveMaxPool1d", Out(pooled(line, 2, 7, np.max)), line, c_size_t(7))
    means = pooled(pooled(pooled(volume, 2, 3, np.mean), 3, 5, np.mean), 4, 1, np.mean)
    yield case("AdaptiveAvgPool3D", Out(means), volume, array_of(c_size_t, 3, 5, 1))
    windows = sliding_window_view(np.pad(line, ((0, 0), (0, 0), (1, 1))), 3, 2)
    yield case("AvgPool1d", Out(windows[:, :, ::2].mean(-1)), line, *map(c_size_t, (3, 2, 1)))
    cubes = volume[:, :, :4].reshape(1, 2, 2, 2, 2, 2, 2, 3).mean((3, 5, 7))
    yield case("AvgPool3d", Out(cubes), volume, array_of(c_size_t, 2, 2, 3), None, None)

    padded = np.pad(image, ((0, 0), (0, 0), (1, 1), (0, 0)))
    patches = sliding_window_view(padded, (2, 5), (2, 3))[:, :, ::2, :, :, ::2]
    columns = patches.transpose(0, 1, 4, 5, 2, 3).reshape(2, 24, -1)
    lists = (2, 3), (2, 1), (1, 0), (1, 2)
    yield case("Unfold", Out(columns), image, *(array_of(c_int, *each) for each in lists))
    weight, bias = r(3, 4, 2, 3), r(3)
    result = np.einsum("nchwij,kcij->nkhw", patches, weight) + bias[:, None, None]
    settings = (array_of(c_ssize_t, *lists[index]) for index in (2, 1, 3))
    yield case("Conv", Out(result), image, weight, bias, *settings, c_size_t(2))

    shuffled = np.empty((2, 1, 10, 12))
    for channel in range(4):
        shuffled[:, 0, channel // 2 :: 2, channel % 2 :: 2] = image[:, channel]
    yield case("PixelShuffle", Out(shuffled), image, 2)
    yield case("UpsampleNearest", Out(resampled(image, lambda i, new, old: i * old // new)), image)
    aligned = resampled(image, lambda i, new, old: i * (old - 1) / (new - 1))
    yield case("UpsampleBilinear", Out(aligned), image, 1)
    centred = resampled(image, lambda i, new, old: (i + 0.5) * old / new - 0.5)
    yield case("Interpolate", Out(centred), image, b"bilinear", None, None, 0)
    yield case("Interpolate", Out(pooled(line, 2, 4, np.mean)), line, b"area", None, None, 0)
    theta = r(2, 2, 3)
    for aligns, (x, y) in enumerate([(0.75, 2 / 3), (1, 1)]):
        points = [*np.meshgrid(np.linspace(-x, x, 4), np.linspace(-y, y, 3)), np.ones((3, 4))]
        yield case("AffineGrid", Out(np.einsum("nij,jhw->nhwi", theta, points)), theta, aligns)


def losses():
    x, y, z, positive = r(4, 5), r(4, 5), r(4, 5), r(4, 5, low=1)
    gap, classes, half = abs(x - y), np.array([4, 0, 2, 2]), c_float(0.5)
    picked = x[range(4), classes]
    yield case("CrossEntropy", Out(np.log(np.exp(x).sum(1)) - picked), x, classes)
    huber = np.where(gap < 0.5, gap**2 / 2, (gap - 0.25) / 2)
    margins = (x - picked[:, None] + 0.5).clip(0) ** 2 * (np.arange(5) != classes[:, None])
    signs, share, weight = np.where(y > 0, 1.0, -1), positive - 1, positive[0]
    entropy = -(weight * share * np.log(sigmoid(x)) + (1 - share) * np.log(sigmoid(-x))) * positive
    gaussian = (np.log(2 * np.pi * positive.clip(1.5)) + gap**2 / positive.clip(1.5)) / 2

    def triplet(p, swaps):
        near, far, other = (np.linalg.norm(a - b + 1e-6, p, 1) for a, b in ((x, y), (x, z), (y, z)))
        return (near - (np.minimum(far, other) if swaps else far) + 0.5).clip(0)

    for op, each, parameters in [
        ("HuberLoss", huber, [x, y, half]),
        ("SmoothL1Loss", 2 * huber, [x, y, half]),
        ("HingeEmbeddingLoss", np.where(y > 0, x, (0.5 - x).clip(0)), [x, signs, c_double(0.5)]),
        ("GaussianNllLoss", gaussian, [x, y, positive, 1, c_double(1.5)]),
        ("MultiMarginLoss", margins.mean(1) * weight[classes], [x, classes, weight, 2, half]),
        ("BCEWithLogits", entropy, [x, share, positive, weight]),
        ("TripletMarginLoss", triplet(1, True), [x, y, z, half, 1, c_float(1e-6), 1]),
        ("TripletMarginWithDistanceLoss", triplet(2, False), [x, y, z, half, 0]),
    ]:
        for reduction, result in enumerate([each, each.mean(), each.sum()]):
            yield case(op, Out(result), *parameters, reduction)


def rms_norm(x, weight):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.5) * weight


def swiglu(x):
    gate, up = np.split(x, 2, -1)
    return gate * sigmoid(gate) * up


def layers():
    x, y, weight, half = r(3, 8), r(3, 8), r(8), c_float(0.5)
    yield case("AddRMSNorm", Out(rms_norm(x + y, weight)), Out(x + y), x, y, weight, half)
    yield case("SiluAndMul", Out(swiglu(x)), x)
    yield case("Embedding", Out(x[[2, 0, 2]]), np.int32([2, 0, 2]), x)
    yield case("SelectLastTokenHidden", Out(x[None, [0, 2]]), x[None], np.int32([0, 1, 3]))
    token = sampling.random_sample(weight, 0.75, 0.875, 5, 2)
    yield case(
        "RandomSample", Out(token), weight, run=[c_float(0.75), c_float(0.875), 5, c_float(2)]
    )
    up, down = r(6, 8) / 4, r(8, 3) / 4
    result = Out(swiglu(rms_norm(x, weight) @ up.T) @ down.T + y)
    yield case("FusedFFN", result, x, y, weight, up, down, half)
    yield case("FusedFFN", result, x, y, weight, up.T, down.T, half)
    gates = Out(-np.exp(weight) * softplus(x + y[0]), "float32"), Out(sigmoid(y), "float32")
    yield case("FusedGatedDeltaNetGating", *gates, weight, x, y, y[0], c_float(1), c_float(20))

    q, cos, sin, positions = r(3, 2, 10), r(6, 4), r(6, 4), rng.integers(0, 6, (3, 3))
    for interleaved, rows in enumerate([[0, 0, 1, 2], [0, 1, 2, 0]]):
        c, s = (table[positions[rows].T, range(4)][:, None] for table in (cos, sin))
        first, second = q[..., :4], q[..., 4:8]
        turned = np.dstack([first * c - second * s, second * c + first * s, q[..., 8:]])
        tensors = Out(turned.reshape(3, 20)), Out(turned[:, 0]), q.reshape(3, 20), q[:, 0]
        yield case("MRoPE", *tensors, cos, sin, positions, 10, 8, 2, 1, 1, c_bool(interleaved))


def caches():
    old, new, q = r(2, 3, 2, 6, 4), r(2, 3, 2, 4), r(3, 4, 4)

    def updated(results, starts):
        return [Out(result, start=start) for result, start in zip(results, starts, strict=True)]

    slots, past, appended = np.array([17, -1, 3]), np.array([5, 0, 2]), new[:, :, :, None]
    yield case("PagedCaching", *updated(serving.paged_caching(*new, slots, *old), old), *new, slots)
    yield case(
        "KVCaching", *updated(serving.kv_caching(*appended, past, *old), old), *appended, past
    )
    paged, half = [q, *old, np.array([[2, 0], [1, 1], [0, 2]]), np.array([9, 2, 12])], c_float(0.5)
    yield case(
        "PagedAttention", Out(serving.paged_attention(*paged, scale=0.5)), *paged, None, half
    )
    paged.append(np.array([0, 2, 2, 3]))
    result = serving.paged_attention_prefill(*paged, scale=0.5)
    yield case("PagedAttentionPrefill", Out(result), *paged, None, half)

    filled = serving.paged_caching(*new, np.arange(2, 5), *old[:, :1])
    result = serving.paged_attention_prefill(q, *filled, np.array([[0]]), [5], [0, 3])
    tensors = q.swapaxes(0, 1), *new.swapaxes(1, 2), *updated(np.array(filled)[:, 0], old[:, 0])
    yield case("Attention", Out(result), *tensors, c_size_t(2))


def sequences():
    q, k, v, lengths = r(2, 4, 3, 8), r(2, 2, 6, 8), r(2, 2, 6, 8), np.int32([6, 4])
    by_row = [x.swapaxes(1, 2) for x in (q, k, v)]
    result = flash.flash_attn_with_kvcache(
        *by_row, cache_seqlens=lengths, causal=True, softmax_scale=0.5
    )[0]
    yield case(
        "FlashAttention", Out(result.swapaxes(1, 2)), q, k, v, lengths, c_float(0.5), c_bool(True)
    )

    pool, x, weight, bias, states = stateful.in_pool(), r(1, 8, 5), r(5, 1, 4), r(5), r(5, 5, 3)
    result, final = stateful.causal_conv1d(x, weight, bias, states, **pool)
    yield case(
        "CausalConv1d", Out(result), Out(final, start=states), None, x, weight, bias, *pool.values()
    )
    inputs = (
        r(1, 8, 1, 4),
        r(1, 8, 1, 4),
        r(1, 8, 2, 3),
        r(1, 8, 2, high=0),
        r(1, 8, 2, low=0, high=1),
    )
    states = r(5, 2, 3, 4)
    result, final = stateful.gated_delta_rule(*inputs, states, **pool, use_qk_l2norm=True)
    outputs = Out(result), Out(final, start=states), None
    yield case("ChunkGatedDeltaRule", *outputs, *inputs, *pool.values(), c_bool(True), c_size_t(4))
    step = [x[:, :1] for x in inputs]
    result, final = stateful.gated_delta_rule(*step, states[:1])
    yield case(
        "RecurrentGatedDeltaRule",
        Out(result),
        states[:1],
        Out(final),
        *step,
        None,
        None,
        c_bool(False),
    )


def modified_rotations():
    """With the flags 0, 1 and -2, and with -1 for a negative weight and for a rescaled one."""
    for given, (*expected, param) in [
        ((2, 1, 2, 1), (16 / 9, 8 / 9, 2.25, [0, 0, -0.5, 0.25, 0])),
        ((1, 2, 3, 4), (64 / 41, 32 / 41, 5.125, [1, 0.375, 0, 0, 0.75])),
        ((1, 2, 3, 0), (1, 2, 3, [-2, 0, 0, 0, 0])),
        ((-1, 2, 3, 4), (0, 0, 0, [-1, 0, 0, 0, 0])),
        ((2**-24, 2**-24, 1, 1), (0.5, 0.5, 2**-11, [-1, *np.array([1, -1, 1, 1]) / 4096])),
    ]:
        starts = np.array(given, float)[:, None]
        updates = [Out([float(x)], start=start) for x, start in zip(expected, starts, strict=False)]
        yield case("Rotmg", *updates, starts[3], Out(np.array(param, float)))
    matrices = np.array([[[0, 2.0], [-3, 1]], [[0, 2], [3, 1]], [[1, 2], [2, 4]]])
    yield case("Logdet", Out([np.log(6), np.nan, -np.inf]), matrices)


def routed(scores, ranks, count, normalizes=True):
    experts = np.argsort(-ranks, 1, kind="stable")[:, :count]
    weights = np.take_along_axis(scores, experts, 1)
    return weights / (weights.sum(1, keepdims=True) if normalizes else 1), experts


def best_groups(ranks, groups, kept):
    grouped = ranks.reshape(len(ranks), groups, -1)
    places = np.argsort(np.argsort(-np.sort(grouped)[..., -2:].sum(-1)))
    return np.where(places[..., None] < kept, grouped, -9).reshape(ranks.shape)


def experts():
    logits, bias = r(3, 32), r(32, low=0, high=1)
    scores, two, given = sigmoid(logits), c_float(2), (logits, Exact(bias.astype(np.float32)))

    def outputs(weights, chosen, **options):
        return Out(weights, "float32", **options), Out(chosen, "int32", **options)

    plain = outputs(*routed(softmax(logits), logits, 3), is_described=False)
    yield case("Topksoftmax", *plain, logits, run=[c_size_t(3), 1])
    capped = softmax(2 * np.tanh(logits / 2))
    yield case(
        "MoeTopkSoftmax",
        *outputs(*routed(capped, capped + bias, 2, False)),
        *given,
        c_bool(False),
        two,
    )
    yield case("MoeTopkSigmoid", *outputs(*routed(scores, scores + bias, 2)), *given, c_bool(True))
    weights, chosen = routed(scores, best_groups(scores + bias, 8, 4), 7)
    yield case(
        "Topkrouter",
        *outputs(2 * weights, chosen, is_described=False),
        *given,
        run=[two, c_size_t(7)],
    )
    weights, chosen = routed(scores, best_groups(scores + bias, 4, 1), 3)
    shared = outputs(np.c_[2 * weights, [1] * 3], np.c_[chosen, [32] * 3])
    yield case("MoeFusedGate", *shared, *given, *map(c_size_t, (4, 1, 1)), two, c_bool(True))

    x, scales, chosen = r(3, 4), r(3, 2), np.int32([[0, 2], [1, 0], [2, 1]])
    w1, b1, b2 = r(3, 6, 4), r(3, 6), r(3, 4)
    yield case("MoeSum", Out(w1.sum(1)), w1)
    hidden = np.einsum("tkoi,ti->tko", w1[chosen], x) + b1[chosen]
    gate, up = np.split(hidden, 2, -1)
    bounded = 4 * np.tanh(gate / 4) * sigmoid(gate) * 25 * np.tanh(up / 25)
    for activation, active in enumerate([hidden * sigmoid(hidden), swiglu(hidden), bounded]):
        w2 = r(3, 4, active.shape[-1])
        each = np.einsum("tkoi,tki->tko", w2[chosen], active) + b2[chosen]
        result = Out((each * scales[..., None]).sum(1))
        yield case("FusedMoe", result, x, chosen, scales, w1, w2, b1, b2, activation)
    w2, renumbering = r(3, 4, 3), np.int32([1, -1, 0])
    for given in (None, renumbering):
        lists = [np.int32(each) for each in moe.moe_align_block_size(chosen, given, 3, 4)]
        expert_map = Exact(given, is_described=False) if given is not None else NULL_LIST
        yield case(
            "MoeAlign", *map(Out, lists), chosen, expert_map, c_size_t(3), c_size_t(4), run=[1]
        )
    result = Out(moe.fused_moe(x, chosen, scales, w1, w2, None, None))
    yield case("MoeFusedDense", result, x, w1, w2, scales, chosen, *lists)
    t = Random("float32")
    inputs = r(3, 32) / 8, chosen, scales, *mxfp4(t, 3, 64, 32), *mxfp4(t, 3, 32, 32)
    yield case("FusedMoeMxfp4", Out(moe.fused_moe_mxfp4(*inputs)), *inputs, 1)


def packed(codes, order=range(8)):
    groups = codes.reshape(len(codes), -1, 8)
    return (groups << 4 * np.array(order)).sum(-1).astype(np.uint32).view(np.int32)


def quantized():
    codes, zeros, scales = rng.integers(0, 16, (16, 24)), rng.integers(0, 16, (2, 24)), r(2, 24)
    groups, awq = np.arange(16) // 8, [0, 4, 1, 5, 2, 6, 3, 7]
    weight = Out((codes - zeros[groups]) * scales[groups])
    yield case("DequantizeAWQ", weight, packed(codes, awq), scales, packed(zeros, awq))
    groups = rng.permutation(groups)
    weight = Out((codes - zeros[groups] - 1) * scales[groups])
    yield case("DequantizeGPTQ", weight, packed(codes.T).T, scales, packed(zeros), groups)

    codes, exponents = rng.integers(0, 16, (3, 64)), rng.integers(124, 129, (3, 2), np.uint8)
    sizes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8]
    weight = np.where(codes < 8, sizes, -sizes) * np.repeat(2.0 ** (exponents - 127.0), 32, 1)
    stored, x, bias = (codes[:, ::2] + 16 * codes[:, 1::2]).astype(np.uint8), r(2, 64), r(3)
    yield case("Mxfp4Dequantize", Out(weight), stored, exponents)
    yield case(
        "LinearMxfp4", Out(0.5 * x @ weight.T + bias), x, stored, exponents, bias, c_float(0.5)
    )

    a, b = rng.integers(-128, 128, (2, 70), np.int8), rng.integers(-128, 128, (3, 70), np.int8).T
    row, column = Exact(np.float32([0.5, 0.25])), Exact(np.float32([1, 2, 3]) / 64)
    product = a.astype(int) @ b * row.array[:, None] * column.array + bias
    yield case("I8Gemm", Out(product), bias, a, row, b, column)
    yield case("PerTensorDequantI8", Out(a / 2), a, Exact(np.float32([0.5])), None)

    steps = np.array([[127, -3.25, 0.75, -127], [-126.0, 5, 7, 127]])
    x, scale = steps / [[1], [4]], Out([[1], [0.25]], "float32")
    yield case("PerChannelQuantI8", Out(steps.round(), "int8"), scale, None, x)
    x = np.array([[0, 255, 9.25], [-2, 61.75, 3]])
    affine = Out([[-128, 127, -119], [-128, 127, -108]], "int8")
    yield case("PerChannelQuantI8", affine, scale, Out([[-128], [-120]], "float32"), x)
    x, scale = np.array([254, -5, 1, 0.75]), np.array([2.0])
    for is_static, start in enumerate([scale * 0, scale]):
        outputs = Out([127, -3, 1, 0], "int8"), Out(scale, "float32", start)
        yield case("PerTensorQuantI8", *outputs, None, x, run=[c_bool(is_static)])


FAMILIES = [
    of_one_element,
    of_several_elements,
    along_axes,
    moving_elements,
    products,
    blas,
    images,
    losses,
    layers,
    caches,
    sequences,
    modified_rotations,
    experts,
    quantized,
]
CASES = [each for family in FAMILIES for each in family()]
