"""Small random models for every operator, in every type that ONNX allows it.

Their inputs hold special values and lie in memory in any order, and some have no elements.
"""

import infini
import numpy as np
from graphs import Graph
from infini._loading import load_core
from infini._options import LoadOptions
from onnx import TensorProto, defs

FLOATS = ("float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
# The CPU computes a model's 16-bit floats in float32, so bfloat16 would add nothing.
TYPES = (*FLOATS, "float16", *INTEGERS, "bool")
OPSET = 23
NEWER = ("Expm1", "Log1p", "LogCumSumExp", "BitCast")
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0]

CASES = {}


class Case(Graph):
    """A graph that makes the arrays for its inputs too."""

    def __init__(self, op_type, dtype, seed):
        super().__init__(29 if op_type in NEWER else OPSET, seed)
        self.op_type, self.dtype, self.seed = op_type, np.dtype(dtype), seed
        self.arrays = {}

    def node(self, *inputs, **attributes):
        """Adds the node under test."""
        return getattr(self, self.op_type)(*inputs, **attributes)

    def choose(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def shape(self, rank=None, may_be_empty=True):
        """With at most one long axis, which spans several vectors."""
        sizes = [self.choose(1, 2, 3, 4, 5, 9) for _ in range(rank or self.between(1, 4))]
        axis = self.between(0, len(sizes) - 1)
        sizes[axis] = self.choose(16, 19, 37, 64, 70, 150, 0 if may_be_empty else 33)
        return sizes

    def axis(self, shape):
        return self.between(-len(shape), len(shape) - 1)

    def values(self, *shape, dtype=None, is_finite=False):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "b":
            return self.rng.random(shape) < 0.5
        if dtype.kind == "f":
            # Quarters make ties.
            values = self.rng.uniform(-4, 4, shape)
            values = np.asarray(np.round(values * 4) / 4 if self.seed % 3 == 2 else values, dtype)
            special = np.array(SPECIAL, dtype)
        else:
            limits = np.iinfo(dtype)
            values = self.rng.integers(max(limits.min, -20), 20, shape, dtype)
            special = np.array([limits.min, limits.max], dtype)
        if is_finite or self.seed % 2 == 0:
            return values
        share = min(3 / max(values.size, 1) + 0.003, 0.3)
        return np.where(self.rng.random(shape) < share, self.rng.choice(special, shape), values)

    def feed(self, array):
        """An input. In the graph it is perhaps transposed, or every other element of an axis."""
        array = np.asarray(array)
        order = self.rng.permutation(array.ndim) if self.choose(0, 1) else np.arange(array.ndim)
        stored = array.transpose(order)
        is_stepped = array.ndim > 0 and self.choose(0, 0, 0, 1)
        if is_stepped:
            stored = stored.repeat(2, -1)
        name = f"x{len(self.arrays)}"
        self.arrays[name] = stored.copy()
        is_dynamic = self.seed % 4 == 3
        self.input(name, [None] * array.ndim if is_dynamic else stored.shape, array.dtype)
        if is_stepped:
            name = self.Slice(name, *np.array([[0], [2**31], [-1], [2]]))
        return self.Transpose(name, perm=np.argsort(order).tolist()) if array.ndim > 1 else name

    def x(self, *shape, **options):
        return self.feed(self.values(*shape, **options))

    def broadcastable(self, shape):
        return [self.choose(size, size, size, 1) for size in shape[self.choose(0, 0, 1, 4) :]]


def types_of(op_type, position):
    if op_type in NEWER:
        return FLOATS
    schema = defs.get_schema(op_type, OPSET)
    allowed = schema.inputs[position].types if schema.inputs else {"tensor(float)"}
    names = {"float32": "float", "float64": "double"}
    return [dtype for dtype in TYPES if f"tensor({names.get(dtype, dtype)})" in allowed]


def case(op_types, units=0, terms=0, typed_input=0):
    """Adds a function that builds a graph for each operator.

    Results may differ by `units` roundings of their own size, or else of the size `terms`. With 0
    they must be equal, even in the signs of zeros.
    """

    def register(build):
        for op_type in op_types.split():
            CASES[op_type] = (build, types_of(op_type, typed_input), units, terms)
        return build

    return register


def build_case(op_type, dtype, seed):
    """The model and its inputs."""
    g = Case(op_type, dtype, seed)
    results = CASES[op_type][0](g)
    return g.model(*(results if isinstance(results, list) else [results])), g.arrays


def load_on_reference_kernels(proto):
    options = LoadOptions("cpu", 1, optimize=False).to_core()
    options.reference_kernels = True
    return infini.Model(load_core(proto, options)[0])


@case("Abs Neg Ceil Floor Round Sign Relu Not BitwiseNot IsNaN IsInf Sqrt Reciprocal Identity")
@case(
    "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Sin Sinh Tan Tanh Expm1 Log1p", units=8
)
@case("LeakyRelu Sigmoid Softplus Softsign Shrink ThresholdedRelu", units=8)
@case("Celu Elu Gelu HardSigmoid HardSwish Mish Selu", units=8, terms=1)
def unary(g):
    return g.node(g.x(*g.shape()))


@case("Add Sub Mul Max Min Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor Sum")
@case("BitwiseAnd BitwiseOr BitwiseXor PRelu Mean")
def binary(g):
    shape = g.shape()
    return g.node(g.x(*shape), g.x(*g.broadcastable(shape)))


@case("Div Mod")
def division(g):
    shape = g.shape()
    divisor = g.values(*g.broadcastable(shape))
    if g.dtype.kind != "f" and g.seed != 0:
        divisor = np.where(divisor == 0, 3, divisor).astype(g.dtype)
    form = {"fmod": 1 if g.dtype.kind == "f" else g.choose(0, 1)} if g.op_type == "Mod" else {}
    return g.node(g.x(*shape), g.feed(divisor), **form)


@case("Pow", units=8)
def power(g):
    shape = g.shape()
    if g.dtype.kind != "f":
        exponent = g.rng.integers(0, 4, shape).astype(g.dtype)
        return g.node(g.x(*shape, is_finite=True), g.feed(exponent))
    constant = np.array(g.choose(2, 3, 0.5, -1, 0.3), g.dtype)
    return g.node(g.x(*shape), constant if g.choose(0, 0, 1) else g.x(*g.broadcastable(shape)))


@case("BitShift")
def shift(g):
    shape = g.shape()
    return g.node(g.x(*shape), g.x(*shape), direction=g.choose("LEFT", "RIGHT"))


@case("Clip")
def clip(g):
    bounds = [g.choose(g.constant, g.feed)(g.values(is_finite=True)) for _ in range(2)]
    return g.node(g.x(*g.shape()), *bounds)


@case("Where", typed_input=1)
def where(g):
    shape = g.shape()
    return g.node(
        g.x(*g.broadcastable(shape), dtype=bool), g.x(*shape), g.x(*g.broadcastable(shape))
    )


@case("CastLike")
def cast(g):
    values = g.values(*g.shape())
    if g.dtype.name in FLOATS:
        values = values * (2 ** g.rng.uniform(0, g.choose(7, 20, 28, 64), values.shape)).astype(
            g.dtype
        )
    x = g.feed(values)
    return [g.node(x, np.zeros(1, dtype)) for dtype in TYPES]


@case("BitCast")
def reinterpret(g):
    return g.node(
        g.x(*g.shape()), to=TensorProto.INT32 if g.dtype.itemsize == 4 else TensorProto.INT64
    )


@case("QuantizeLinear")
def quantize(g):
    shape = g.shape(2, may_be_empty=False)
    form = g.choose([], [shape[1]])
    zero = g.values(*form, dtype=g.choose("int8", "uint8", "int16"), is_finite=True)
    return g.node(g.x(*shape), np.full(form, 0.125 if g.dtype.kind == "f" else 2, g.dtype), zero)


@case("DequantizeLinear")
def dequantize(g):
    shape = g.shape(2, may_be_empty=False)
    form = g.choose([], [shape[1]])
    zero = np.zeros(form, g.dtype) if g.dtype == np.int32 else g.values(*form, is_finite=True)
    return g.node(g.x(*shape), np.full(form, 0.3, np.float32), zero)


@case("DynamicQuantizeLinear")
def quantize_dynamically(g):
    return g.node(g.x(*g.shape(may_be_empty=False), is_finite=True), outputs=3)


@case("Range")
def count(g):
    return g.node(*(g.feed(g.dtype.type(n)) for n in (g.between(-9, 9), g.between(0, 300), 3)))


@case("RandomUniformLike RandomNormalLike", units=16, terms=1)
def draw(g):
    return g.node(g.x(*g.shape()), seed=1.0, dtype=1)


@case("Transpose")
def transpose(g):
    shape = g.choose(g.shape(), [g.between(1, 70), g.between(1, 300)])
    return g.node(g.x(*shape), perm=g.rng.permutation(len(shape)).tolist())


@case("Concat")
def concat(g):
    shape = g.shape()
    axis = g.axis(shape)
    parts = []
    for _ in range(g.between(2, 4)):
        shape[axis] = g.choose(0, 1, 3, 20)
        parts.append(g.x(*shape))
    return g.node(*parts, axis=axis)


@case("Pad")
def pad(g):
    shape = g.shape(may_be_empty=False)
    pads = g.rng.integers(0, 4, 2 * len(shape))
    mode = g.choose("constant", "edge", "reflect", "wrap")
    if mode == "constant":
        pads[g.between(0, len(pads) - 1)] = -1
    return g.node(g.x(*shape), pads, g.feed(g.values()), mode=mode)


@case("Tile")
def tile(g):
    shape = g.shape()
    return g.node(g.x(*shape), g.rng.integers(1, 4, len(shape)))


@case("Expand")
def expand(g):
    shape = g.shape()
    return g.node(g.x(*g.broadcastable(shape)), np.array(shape))


@case("Trilu")
def triangle(g):
    return g.node(g.x(*g.shape(3)), np.array(g.between(-3, 3)), upper=g.choose(0, 1))


def indices_into(g, size, *shape):
    """With seed 0, one is out of range."""
    indices = g.rng.integers(-size, size, shape)
    if g.seed == 0 and indices.size:
        indices.flat[g.between(0, indices.size - 1)] = g.choose(size, -size - 1)
    return indices


@case("Gather")
def gather(g):
    shape = g.shape(may_be_empty=False)
    axis = g.axis(shape)
    indices = indices_into(g, shape[axis], *g.choose([], [7], [2, 30], [0], [300]))
    return g.node(g.x(*shape), g.feed(indices.astype(g.choose("int32", "int64"))), axis=axis)


def reduction_of_scatter(g):
    return g.choose("none", "none", "max", "min", *([] if g.dtype == bool else ["add", "mul"]))


@case("GatherElements ScatterElements")
def index_elements(g):
    shape = g.shape(may_be_empty=False)
    axis, x = g.axis(shape), g.x(*shape)
    size, shape[axis] = shape[axis], g.choose(0, 1, 5, 40)
    indices = g.feed(indices_into(g, size, *shape).astype(g.choose("int32", "int64")))
    if g.op_type == "GatherElements":
        return g.node(x, indices, axis=axis)
    return g.node(x, indices, g.x(*shape), axis=axis, reduction=reduction_of_scatter(g))


@case("GatherND ScatterND")
def index_points(g):
    shape = g.shape(may_be_empty=False)
    depth, points = g.between(1, len(shape)), g.choose(1, 6, 300)
    indices = g.feed(np.stack([indices_into(g, size, points) for size in shape[:depth]], -1))
    if g.op_type == "GatherND":
        return g.node(g.x(*shape), indices)
    updates = g.x(points, *shape[depth:])
    return g.node(g.x(*shape), indices, updates, reduction=reduction_of_scatter(g))


@case("ReverseSequence")
def reverse(g):
    shape, batch_axis = g.shape(3, may_be_empty=False), g.choose(0, 1)
    lengths = g.rng.integers(0, shape[1 - batch_axis] + 1, shape[batch_axis])
    return g.node(g.x(*shape), g.feed(lengths), batch_axis=batch_axis, time_axis=1 - batch_axis)


@case("NonZero")
def nonzero(g):
    shape = g.shape()
    return g.node(g.feed(np.where(g.values(*shape, dtype=bool), g.values(*shape), g.dtype.type(0))))


@case("Unique")
def unique(g):
    along = {"axis": 0} if g.seed == 2 else {}
    return g.node(g.x(*g.shape(2)), outputs=4, sorted=g.choose(0, 1), **along)


@case("TopK")
def top_k(g):
    shape = g.choose(g.shape(), [3, 700])
    axis = g.axis(shape)
    k = g.choose(g.between(0, shape[axis]), min(shape[axis], g.choose(2, 30)))
    return g.node(g.x(*shape), np.array([k]), axis=axis, largest=g.choose(0, 1), outputs=2)


@case("ArgMax ArgMin")
def arg_extreme(g):
    shape = g.shape(may_be_empty=False)
    return g.node(g.x(*shape), axis=g.axis(shape), select_last_index=g.choose(0, 1))


@case("ReduceMax ReduceMin", units=0.1)  # Either zero may win a tie.
@case("ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp", units=32, terms=16)
def reduce(g):
    shape = g.shape()
    axes = g.rng.permutation(len(shape))[: g.between(1, len(shape))]
    return g.node(g.x(*shape, is_finite=g.dtype.kind != "f"), axes, keepdims=g.choose(0, 1))


@case("ReduceProd", units=64)
def product(g):
    shape = [g.choose(3, 40), g.choose(2, 37)]
    values = g.values(*shape)
    factors = values / 8 + 1 if g.dtype.kind == "f" else values
    return g.node(g.feed(factors), np.array([g.axis(shape)]))


@case("CumSum", units=1)
def running_sum(g):
    shape = g.shape()
    form = {"exclusive": g.choose(0, 1), "reverse": g.choose(0, 1)}
    return g.node(g.x(*shape), np.array(g.axis(shape)), **form)


@case("LogCumSumExp", units=1)
def running_log_sum(g):
    return g.node(g.x(*g.shape()), axis=0)


@case("Softmax Hardmax LogSoftmax", units=32)
def softmax(g):
    shape = g.shape(may_be_empty=g.op_type != "Hardmax")
    return g.node(g.x(*shape), axis=g.axis(shape))


@case("LayerNormalization RMSNormalization", units=32, terms=4)
def normalize_rows(g):
    shape = [g.between(1, 9), g.choose(5, 19, 150)]
    return g.node(g.x(*shape), g.values(shape[1], is_finite=True))


@case("InstanceNormalization GroupNormalization BatchNormalization", units=32, terms=16)
def normalize_images(g):
    groups = g.choose(1, 2, 5)
    channels = groups * g.choose(1, 3, 8)
    x = g.x(g.between(1, 2), channels, *g.choose([40], [3, 5], [19, 20]))
    weights = [g.values(channels, is_finite=True) for _ in range(4)]
    if g.op_type == "BatchNormalization":
        return g.node(x, *weights[:3], np.abs(weights[3]) + 1)
    form = {"num_groups": groups} if g.op_type == "GroupNormalization" else {}
    return g.node(x, *weights[:2], **form)


def window_over(g, rank):
    """The sizes of an image, of a window, and how the window moves."""
    window = [g.choose(1, 2, 3, 3, 4) for _ in range(rank)]
    sizes = [g.between(7, 11) for _ in range(rank - 1)] + [g.choose(7, 12, 37, 130)]
    return sizes, window, {
        "strides": [g.choose(1, 1, 2, 3) for _ in window],
        "dilations": [g.choose(1, 1, 2) for _ in window],
        "pads": [g.between(0, size - 1) for size in window * 2],
    }  # fmt: skip


@case("MaxPool", units=0.1)  # Either zero may win a tie.
@case("AveragePool LpPool", units=16, terms=4)
def pool(g):
    sizes, window, form = window_over(g, g.choose(1, 2, 2, 3))
    if g.op_type == "AveragePool":
        form["count_include_pad"] = g.choose(0, 1)
    outputs = 2 if g.op_type == "MaxPool" and g.choose(0, 0, 1) else 1
    x = g.x(g.between(1, 2), g.choose(1, 3, 19), *sizes)
    return g.node(x, kernel_shape=window, ceil_mode=g.choose(0, 1), outputs=outputs, **form)


@case("Conv ConvTranspose", units=32, terms=256)
def convolve(g):
    sizes, window, form = window_over(g, g.choose(1, 2, 2, 2, 3))
    groups, inputs, filters = g.choose(
        (1, 1, 1), (1, 3, 3), (1, 5, 20), (1, 18, 2), (3, 1, 1), (19, 1, 1), (9, 1, 2), (4, 2, 3)
    )
    per_group = [inputs, filters] if g.op_type == "ConvTranspose" else [filters, inputs]
    weight = g.values(groups * per_group[0], per_group[1], *window, is_finite=True)
    bias = g.choose("", g.values(groups * filters, is_finite=True))
    x = g.x(g.between(1, 2), groups * inputs, *sizes)
    return g.node(x, g.choose(g.constant, g.feed)(weight), bias, group=groups, **form)


@case("Col2Im", units=16, terms=8)
def overlap(g):
    sizes, window, form = window_over(g, 2)
    spans = (np.array(window) - 1) * form["dilations"] + 1
    places = (sizes + np.add(form["pads"][:2], form["pads"][2:]) - spans) // form["strides"] + 1
    dtype = g.dtype if g.dtype.kind == "f" else "float32"  # It takes no other.
    x = g.x(2, g.choose(1, 3) * np.prod(window), np.prod(places), dtype=dtype)
    return g.node(x, np.array(sizes), np.array(window), **form)


@case("Resize", units=16, terms=8)
def resize(g):
    shape = [g.between(1, 2), g.choose(1, 3, 19), g.between(1, 9), g.choose(2, 7, 40)]
    sizes = np.array([*shape[:2], g.between(1, 20), g.choose(1, 14, 80)])
    mode = "nearest" if g.dtype == bool else g.choose("nearest", "linear", "cubic")
    mapping = g.choose("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")
    region = ""
    if g.seed == 2:
        mapping, region = "tf_crop_and_resize", np.float32([0, 0, 0.1, -0.2, 1, 1, 0.9, 0.8])
    form = {"mode": mode, "coordinate_transformation_mode": mapping}
    antialias = 0 if mode == "nearest" else g.choose(0, 1)
    x = g.x(*shape, is_finite=g.dtype.kind != "f")
    return g.node(x, region, "", sizes, antialias=antialias, **form)


@case("GridSample", units=256, terms=4)
def sample_grid(g):
    sizes = [50, 60] if g.seed == 2 else g.choose([5, 9], [1, 20], [3, 4, 5])
    grid = g.values(2, *[g.choose(3, 11) for _ in sizes], len(sizes), dtype="float32") / 3
    mode = g.choose("nearest", "linear", "cubic") if g.dtype.kind == "f" else "nearest"
    form = {"padding_mode": g.choose("zeros", "border", "reflection"), "mode": mode}
    x = g.x(2, g.choose(1, 3, 19), *sizes)
    return g.node(x, g.feed(grid), align_corners=g.choose(0, 1), **form)


@case("RoiAlign", units=64, terms=4)
def align_regions(g):
    corners = g.rng.uniform(-2, 12, (6, 2))
    regions = np.concatenate([corners, corners + g.rng.uniform(0, 9, (6, 2))], 1).astype(g.dtype)
    form = {"output_height": 3, "output_width": 2, "sampling_ratio": g.choose(0, 2)}
    x, images = g.x(2, g.choose(1, 19), 11, 13), g.rng.integers(0, 2, 6)
    return g.node(x, g.feed(regions), images, mode="max" if g.seed == 2 else "avg", **form)


@case("NonMaxSuppression")
def suppress(g):
    boxes = g.choose(0, 5, 300)
    limits = [np.array([g.choose(3, 1000)]), np.float32([g.choose(0, 0.25, 0.5)]), np.float32([-1])]
    form = {"center_point_box": g.choose(0, 1)}
    return g.node(g.x(2, boxes, 4), g.x(2, 3, boxes), *limits[: g.between(2, 3)], **form)


@case("MatMul", units=32, terms=64)
def multiply(g):
    rows, depth, columns = (g.choose(1, 3, 7, 20, 70, 150) for _ in range(3))
    right = g.choose(g.constant, g.feed)(g.values(depth, columns))
    return g.node(g.x(g.choose(1, 2), rows, g.choose(depth)), right)


@case("Det", units=64, terms=64)
def determinant(g):
    return g.node(g.x(2, 3, 3, is_finite=True))


@case("DFT", units=16, terms=128)
def transform(g):
    length = 74 if g.seed == 2 else g.choose(1, 2, 8, 15, 49, 64, 100, 186, 400)
    parts = g.choose(1, 2)
    form = {"onesided": g.choose(0, 1)} if parts == 1 else {"inverse": g.choose(0, 1)}
    x = g.x(
        g.choose(1, 3, 19), g.choose(length, length + 3, length // 2 + 1), parts, is_finite=True
    )
    return g.node(x, np.array(length), np.array(1), **form)


@case("RNN GRU LSTM", units=256, terms=1)
def recur(g):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[g.op_type]
    direction = g.choose("forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, size = g.between(1, 6), g.choose(1, 2, 13), g.choose(3, 16, 37)
    form = {"linear_before_reset": g.choose(0, 1)} if gates == 3 else {}
    shapes = [(ways, gates * size, 5), (ways, gates * size, size), (ways, 2 * gates * size)]
    keep = g.choose(g.constant, g.constant, g.feed)
    weights = [keep(g.values(*shape, is_finite=True) / 16) for shape in shapes]
    lengths = g.feed(g.rng.integers(0, steps + 1, batch, np.int32)) if g.choose(0, 1) else ""
    states = [g.x(ways, batch, size, is_finite=True) for _ in range(g.between(0, 1 + gates // 4))]
    form.update(direction=direction, hidden_size=size, outputs=2 + gates // 4)
    return g.node(g.x(steps, batch, 5), *weights, lengths, *states, **form)
