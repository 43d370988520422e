"""Tiny language models with random weights, in the forms that exporters write.

Each builder takes the fields of `Config` by name. With the same fields, `llama`, `merged` and
`grouped_query` hold the same weights, and so compute the same function.
"""

import zlib
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from graphs import Graph
from onnx import TensorProto, helper

EPSILON = 1e-5
BLOCK = 32
END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Config:
    vocabulary: int = 320
    hidden: int = 64
    layers: int = 2
    heads: int = 4
    #: GPT-2 ignores this, `biases` and `head_norms`.
    kv_heads: int = 2
    head_size: int = 16
    intermediate: int = 96
    #: The rows of the tables of positions, where the form has any.
    context: int = 128
    #: On the query, key and value projections, as in Qwen2.
    biases: bool = False
    #: RMS norms on each head of the query and key, as in Qwen3.
    head_norms: bool = False
    #: The last product's weight is the transposed embedding table.
    tied: bool = False
    #: Weights are stored as float32, but are exact in bfloat16.
    bfloat16: bool = False
    seed: int = 0

    def random(self, name, *shape, scale=1.0, mean=0.0):
        """The values depend on the name, and not on the order of the calls."""
        rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        values = (mean + scale * rng.standard_normal(shape, np.float32)).astype(np.float32)
        return values.astype(ml_dtypes.bfloat16).astype(np.float32) if self.bfloat16 else values

    def matrix(self, name, rows, columns):
        return self.random(name, rows, columns, scale=rows**-0.5)

    def bias(self, name, size):
        return self.random(f"{name}.bias", size, scale=0.2)

    def gain(self, name, size):
        return self.random(name, size, scale=0.1, mean=1.0)

    def embedding(self):
        return self.random("embedding", self.vocabulary, self.hidden, scale=0.3)

    def head(self):
        if self.tied:
            return np.ascontiguousarray(self.embedding().T)
        return self.random("head", self.hidden, self.vocabulary, scale=0.3)

    def projections(self):
        """The widths of the query, key and value."""
        kv_width = self.kv_heads * self.head_size
        return {"q": self.heads * self.head_size, "k": kv_width, "v": kv_width}

    def frequencies(self):
        return (10000.0 ** (-np.arange(0, self.head_size, 2) / self.head_size)).astype(np.float32)


def llama(**fields):
    """Llama or Qwen in plain operators, as optimum writes them."""
    return _with_cache(_Llama, Config(**fields))


def gpt2(**fields):
    """GPT-2, as optimum writes it."""
    return _with_cache(_Gpt2, Config(**fields))


def merged(family="llama", single_token=False, **fields):
    """An If on `use_cache_branch` around two decoders, which share the outer graph's weights.

    With `single_token`, the branch with a cache refuses more than one token, as older exports do.
    """
    form, config = {"llama": _Llama, "gpt2": _Gpt2}[family], Config(**fields)
    outer = Graph(opset=18)
    heads = form.cache_heads(config)
    _declare_inputs(outer, config, heads, config.head_size)
    outer.input("use_cache_branch", [1], np.bool_)

    branches = {}
    for name, has_past in (("then_branch", True), ("else_branch", False)):
        g = outer.inner(f"{name}.")
        ids = "input_ids"
        if has_past and single_token:
            ids = g.Reshape(ids, g.Concat(g.Shape(ids, end=1), [1], axis=0))
        results = form(g, config, outer, has_past).build(ids)
        branches[name] = g.graph(*results)
    results = outer.If("use_cache_branch", outputs=1 + 2 * config.layers, **branches)
    return _finish(outer, config, results, heads, config.head_size)


def grouped_query(bits=None, accuracy_level=0, **fields):
    """Llama or Qwen in com.microsoft operators, as onnxruntime-genai writes them.

    With `bits=4` the products are MatMulNBits, and a tied table is read by GatherBlockQuantized.
    An `accuracy_level` of 4 lets an engine round the activations of those products to int8.
    """
    config, g = Config(**fields), Graph(opset=21)
    _declare_inputs(g, config, config.kv_heads, "kv_cache_dim", position_ids=False)
    results = _GroupedQuery(g, config, bits, accuracy_level).build()
    return _finish(g, config, results, config.kv_heads, "kv_cache_dim")


def ties(proto):
    """The input that each cache output is fed back to."""
    names = [output.name for output in proto.graph.output[1:]]
    return {name: name.replace("present", "past_key_values") for name in names}


def without_caches(inputs):
    return {name: value for name, value in inputs.items() if not name.startswith("past")}


def feed(proto, ids, outputs=None, head_size=Config.head_size):
    """The inputs for `ids`, [batch, length], after a run that gave the list `outputs`, if any.

    `head_size` is used only where the model leaves it open.
    """
    ids = np.atleast_2d(np.asarray(ids, np.int64))
    batch, length = ids.shape
    declared = {value.name: value.type.tensor_type.shape.dim for value in proto.graph.input}
    names = list(ties(proto).values())
    if outputs is None:
        _, heads, _, size = (axis.dim_value for axis in declared[names[0]])
        caches = [np.zeros((batch, heads, 0, size or head_size), np.float32)] * len(names)
    else:
        caches = outputs[1:]
    past = caches[0].shape[2]
    inputs = {
        "input_ids": ids,
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        "use_cache_branch": np.array([past > 0]),
        **dict(zip(names, caches, strict=True)),
    }
    return {name: inputs[name] for name in declared}


def _cache_names(prefix, config):
    kinds = ("key", "value")
    return [f"{prefix}.{layer}.{kind}" for layer in range(config.layers) for kind in kinds]


def _declare_inputs(g, config, heads, head_size, position_ids=True):
    g.input("input_ids", ["batch_size", "sequence_length"], np.int64)
    g.input("attention_mask", ["batch_size", "total_sequence_length"], np.int64)
    if position_ids:
        g.input("position_ids", ["batch_size", "sequence_length"], np.int64)
    for name in _cache_names("past_key_values", config):
        g.input(name, ["batch_size", heads, "past_sequence_length", head_size])


def _finish(g, config, results, heads, head_size):
    """Gives the logits and the caches their usual names and shapes."""
    names = ["logits", *_cache_names("present", config)]
    renamed = dict(zip(results, names, strict=True))
    for node in g.nodes:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]

    proto = g.model(*names)
    for output in proto.graph.output:
        shape = ["batch_size", heads, "total_sequence_length", head_size]
        if output.name == "logits":
            shape = ["batch_size", "sequence_length", config.vocabulary]
        output.CopyFrom(helper.make_tensor_value_info(output.name, TensorProto.FLOAT, shape))
    return proto


def _with_cache(form, config):
    g, heads = Graph(opset=18), form.cache_heads(config)
    _declare_inputs(g, config, heads, config.head_size)
    results = form(g, config, g, has_past=True).build("input_ids")
    return _finish(g, config, results, heads, config.head_size)


class _Decomposed:
    """What optimum's exports share. Nodes go into `g`, and weights into `owner`."""

    def __init__(self, g, config, owner, has_past):
        self.g, self.config, self.owner, self.has_past = g, config, owner, has_past
        self.presents = []

    def weight(self, name, values):
        if all(stored.name != name for stored in self.owner.initializers):
            self.owner.constant(values, name)
        return name

    def size(self, x, axis):
        return self.g.Gather(self.g.Shape(x), np.int64(axis), axis=0)

    def shape(self, *sizes):
        """Joins numbers and computed scalars."""
        parts = [self.g.Unsqueeze(s, [0]) if isinstance(s, str) else [s] for s in sizes]
        return self.g.Concat(*parts, axis=0)

    def expand(self, x, shape):
        """PyTorch's expand, where -1 keeps a size."""
        g = self.g
        shape = g.Reshape(shape, [-1])
        one = helper.make_tensor("value", TensorProto.INT64, [1], [1])
        ones = g.ConstantOfShape(g.Shape(shape), value=one)
        return g.Expand(x, g.Where(g.Equal(shape, g.Mul(ones, np.int64(-1))), ones, shape))

    def mask(self, x):
        """[batch, 1, length, total]: true for a key that is neither later nor padding."""
        g, zero, one = self.g, np.int64(0), np.int64(1)
        batch, length = self.size(x, 0), self.size(x, 1)
        past = self.size("past_key_values.0.key", 2) if self.has_past else zero
        total = g.Add(past, length)
        queries = g.Unsqueeze(g.Range(past, total, one), [0, 1, 3])
        keys = g.Unsqueeze(g.Range(zero, total, one), [0, 1, 2])
        rows = g.Unsqueeze(g.Range(zero, batch, one), [1, 2, 3])

        present = g.Cast("attention_mask", to=TensorProto.BOOL)
        places = g.Add(keys, g.Mul(rows, g.Gather(g.Shape(present), [1], axis=0)))
        picked = g.Gather(g.Flatten(present, axis=2), places, axis=0)
        picked = g.Reshape(g.Reshape(picked, [-1]), g.Shape(places))
        allowed = g.And(g.LessOrEqual(keys, queries), picked)
        return self.expand(allowed, self.shape(batch, -1, length, total))

    def split_heads(self, x):
        """To [batch, length, heads, head size]."""
        shape = self.shape(self.size(x, 0), self.size(x, 1), -1, self.config.head_size)
        return self.g.Reshape(x, shape)

    def heads_first(self, x):
        return self.g.Transpose(x, perm=[0, 2, 1, 3])

    def cached(self, x, layer, kind):
        if self.has_past:
            x = self.g.Concat(f"past_key_values.{layer}.{kind}", x, axis=-2)
        self.presents.append(x)
        return x

    def attend(self, q, k, v, mask):
        g, root_scale = self.g, self.config.head_size**-0.25
        mask = g.Slice(mask, [0], g.Unsqueeze(self.size(k, 2), [0]), [3], [1])
        transposed = g.Transpose(k, perm=[0, 1, 3, 2])
        scores = g.MatMul(g.Mul(q, root_scale), g.Mul(transposed, root_scale))
        bias = g.Where(mask, np.float32([0]), np.float32([-np.inf]))
        shares = g.Softmax(g.Add(scores, bias), axis=-1)
        shares = g.Where(g.IsNaN(shares), np.float32([0]), shares)
        y = self.heads_first(g.MatMul(shares, v))
        return g.Reshape(y, self.shape(self.size(y, 0), self.size(y, 1), -1))


class _Llama(_Decomposed):
    @staticmethod
    def cache_heads(config):
        return config.kv_heads

    def build(self, ids):
        g, config = self.g, self.config
        x = g.Gather(self.weight("embedding", config.embedding()), ids)
        mask, angles = self.mask(x), self.angles()
        for layer in range(config.layers):
            normed = self.norm(x, f"{layer}.norm1", config.hidden)
            x = g.Add(x, self.attention(normed, layer, mask, angles))
            x = g.Add(x, self.feed_forward(self.norm(x, f"{layer}.norm2", config.hidden), layer))
        x = self.norm(x, "norm", config.hidden)
        return [g.MatMul(x, self.weight("head", config.head())), *self.presents]

    def linear(self, x, name, rows, columns):
        return self.g.MatMul(x, self.weight(name, self.config.matrix(name, rows, columns)))

    def norm(self, x, name, size):
        g = self.g
        x = g.Cast(x, to=TensorProto.FLOAT)
        root = g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1], keepdims=1), EPSILON))
        scaled = g.Cast(g.Mul(x, g.Div(1.0, root)), to=TensorProto.FLOAT)
        return g.Mul(self.weight(name, self.config.gain(name, size)), scaled)

    def angles(self):
        """The cosines and sines, [batch, length, head size]."""
        g = self.g
        shape = self.shape(self.size("position_ids", 0), -1, 1)
        frequencies = self.expand(self.config.frequencies().reshape(1, -1, 1), shape)
        positions = g.Cast(g.Unsqueeze("position_ids", [1]), to=TensorProto.FLOAT)
        half = g.Transpose(g.MatMul(frequencies, positions), perm=[0, 2, 1])
        whole = g.Concat(half, half, axis=-1)
        return g.Mul(g.Cos(whole), 1.0), g.Mul(g.Sin(whole), 1.0)

    def rotate(self, x, cos, sin):
        g = self.g
        middle = g.Unsqueeze(g.Div(self.size(x, 3), np.int64(2)), [0])
        first, second = g.Slice(x, [0], middle, [3], [1]), g.Slice(x, middle, [END], [3], [1])
        return g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(second), first, axis=-1), sin))

    def repeat(self, x):
        """Gives each query head a copy of its key or value head."""
        g, group = self.g, self.config.heads // self.config.kv_heads
        if group == 1:
            return x
        batch, heads, total, size = (self.size(x, axis) for axis in range(4))
        copies = self.expand(g.Unsqueeze(x, [2]), self.shape(batch, heads, group, total, size))
        return g.Reshape(copies, self.shape(batch, g.Mul(heads, np.int64(group)), total, size))

    def project(self, x, layer, kind):
        config, name = self.config, f"{layer}.{kind}"
        width = config.projections()[kind]
        y = self.linear(x, name, config.hidden, width)
        if config.biases:
            y = self.g.Add(self.weight(f"{name}.bias", config.bias(name, width)), y)
        y = self.split_heads(y)
        if config.head_norms and kind != "v":
            y = self.norm(y, f"{name}.norm", config.head_size)
        return self.heads_first(y)

    def attention(self, x, layer, mask, angles):
        config = self.config
        q, k, v = (self.project(x, layer, kind) for kind in "qkv")
        cos, sin = (self.g.Unsqueeze(table, [1]) for table in angles)
        q, k = self.rotate(q, cos, sin), self.rotate(k, cos, sin)
        k, v = self.cached(k, layer, "key"), self.cached(v, layer, "value")
        y = self.attend(q, self.repeat(k), self.repeat(v), mask)
        return self.linear(y, f"{layer}.o", config.projections()["q"], config.hidden)

    def feed_forward(self, x, layer):
        g, hidden, wide = self.g, self.config.hidden, self.config.intermediate
        gate = self.linear(x, f"{layer}.gate", hidden, wide)
        gated = g.Mul(g.Mul(gate, g.Sigmoid(gate)), self.linear(x, f"{layer}.up", hidden, wide))
        return self.linear(gated, f"{layer}.down", wide, hidden)


class _Gpt2(_Decomposed):
    @staticmethod
    def cache_heads(config):
        return config.heads

    def build(self, ids):
        g, config = self.g, self.config
        places = config.random("positions", config.context, config.hidden, scale=0.3)
        tokens = g.Gather(self.weight("embedding", config.embedding()), ids)
        x = g.Add(tokens, g.Gather(self.weight("positions", places), "position_ids"))
        mask = self.mask(tokens)
        for layer in range(config.layers):
            x = g.Add(self.attention(self.norm(x, f"{layer}.norm1"), layer, mask), x)
            x = g.Add(x, self.feed_forward(self.norm(x, f"{layer}.norm2"), layer))
        x = g.Reshape(self.norm(x, "norm"), self.shape(-1, self.size(ids, 1), config.hidden))
        return [g.MatMul(x, self.weight("head", config.head())), *self.presents]

    def linear(self, x, name, rows, columns):
        g, config = self.g, self.config
        weight = self.weight(name, config.matrix(name, rows, columns))
        bias = self.weight(f"{name}.bias", config.bias(name, columns))
        y = g.Gemm(g.Reshape(x, self.shape(-1, self.size(x, 2))), weight, bias)
        return g.Reshape(y, self.shape(self.size(x, 0), self.size(x, 1), columns))

    def norm(self, x, name):
        gain = self.weight(name, self.config.gain(name, self.config.hidden))
        bias = self.weight(f"{name}.bias", self.config.bias(name, self.config.hidden))
        return self.g.LayerNormalization(x, gain, bias, axis=-1, epsilon=EPSILON)

    def attention(self, x, layer, mask):
        hidden, width = self.config.hidden, self.config.projections()["q"]
        packed = self.linear(x, f"{layer}.qkv", hidden, 3 * width)
        parts = self.g.Split(packed, [width] * 3, axis=2, outputs=3)
        q, k, v = (self.heads_first(self.split_heads(part)) for part in parts)
        y = self.attend(q, self.cached(k, layer, "key"), self.cached(v, layer, "value"), mask)
        return self.linear(y, f"{layer}.o", width, hidden)

    def feed_forward(self, x, layer):
        g, hidden, wide = self.g, self.config.hidden, self.config.intermediate
        x = self.linear(x, f"{layer}.up", hidden, wide)
        inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
        activated = g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))
        return self.linear(activated, f"{layer}.down", wide, hidden)


def _four_bits(matrix):
    """The codes, [columns, blocks, BLOCK / 2], and the scales of MatMulNBits. Zero's code is 8."""
    rows, columns = matrix.shape
    blocks = np.pad(matrix.T, [(0, 0), (0, -rows % BLOCK)]).reshape(columns, -1, BLOCK)
    scales = np.abs(blocks).max(axis=-1) / np.float32(7)
    codes = (np.rint(blocks / scales[..., None]) + 8).astype(np.uint8)
    return codes[..., 0::2] | codes[..., 1::2] << 4, scales


class _GroupedQuery:
    def __init__(self, g, config, bits, accuracy_level):
        assert bits in (None, 4)
        self.g, self.config, self.bits, self.accuracy_level = g, config, bits, accuracy_level
        self.presents = []

        last = g.Sub(g.ReduceSum("attention_mask", [1], keepdims=0), [1])
        total = g.Gather(g.Shape("attention_mask"), np.int64(1), axis=0)
        self.lengths = [g.Cast(value, to=TensorProto.INT32) for value in (last, total)]
        angles = np.outer(np.arange(config.context, dtype=np.float32), config.frequencies())
        self.tables = [g.constant(np.cos(angles), "cos"), g.constant(np.sin(angles), "sin")]

    def build(self):
        config = self.config
        head = self.store(config.head())
        x = self.embed(head)
        normed = self.norm(x, "0.norm1", config.hidden)
        for layer in range(config.layers):
            normed, x = self.skip_norm(x, self.attention(normed, layer), f"{layer}.norm2")
            following = f"{layer + 1}.norm1" if layer + 1 < config.layers else "norm"
            normed, x = self.skip_norm(x, self.feed_forward(normed, layer), following)
        return [self.multiply(normed, head, config.hidden, config.vocabulary), *self.presents]

    def microsoft(self, op_type, *inputs, **attributes):
        return getattr(self.g, op_type)(*inputs, domain="com.microsoft", **attributes)

    def store(self, matrix):
        return [self.g.constant(part) for part in (_four_bits(matrix) if self.bits else [matrix])]

    def multiply(self, x, stored, rows, columns):
        if not self.bits:
            return self.g.MatMul(x, *stored)
        attributes = {"bits": 4, "block_size": BLOCK, "accuracy_level": self.accuracy_level}
        return self.microsoft("MatMulNBits", x, *stored, K=rows, N=columns, **attributes)

    def linear(self, x, matrix):
        return self.multiply(x, self.store(matrix), *matrix.shape)

    def embed(self, head):
        g, config = self.g, self.config
        if not config.tied:
            return g.Gather(config.embedding(), "input_ids")
        if not self.bits:
            return g.Gather(g.Transpose(*head, perm=[1, 0]), "input_ids")
        codes = g.Reshape(head[0], [config.vocabulary, config.hidden // 2])
        attributes = {"bits": 4, "block_size": BLOCK, "gather_axis": 0, "quantize_axis": 1}
        return self.microsoft("GatherBlockQuantized", codes, "input_ids", head[1], **attributes)

    def norm(self, x, name, size):
        gain = self.config.gain(name, size)
        return self.g.SimplifiedLayerNormalization(x, gain, epsilon=EPSILON, axis=-1, stash_type=1)

    def skip_norm(self, x, update, name):
        """The normalised sum, and the sum."""
        gain = self.config.gain(name, self.config.hidden)
        normed, _, _, total = self.microsoft(
            "SkipSimplifiedLayerNormalization", x, update, gain, epsilon=EPSILON, outputs=4
        )
        self.g.nodes[-1].output[1:3] = ["", ""]
        return normed, total

    def project(self, x, layer, kinds):
        """One product for all of `kinds`, side by side."""
        config = self.config
        widths = {f"{layer}.{kind}": config.projections()[kind] for kind in kinds}
        matrices = [config.matrix(name, config.hidden, width) for name, width in widths.items()]
        y = self.linear(x, np.hstack(matrices))
        if config.biases:
            y = self.g.Add(y, np.hstack([config.bias(*entry) for entry in widths.items()]))
        return y

    def normed_heads(self, x, layer, kind):
        g, size = self.g, self.config.head_size
        heads = g.Reshape(self.project(x, layer, kind), [0, -1, size])
        normed = self.norm(heads, f"{layer}.{kind}.norm", size)
        return g.Reshape(normed, [0, -1, self.config.projections()[kind]])

    def attention(self, x, layer):
        config = self.config
        if config.head_norms:
            q, k = (self.normed_heads(x, layer, kind) for kind in "qk")
            qkv = [q, k, self.project(x, layer, "v")]
        else:
            qkv = [self.project(x, layer, "qkv"), "", ""]
        y, *presents = self.microsoft(
            "GroupQueryAttention",
            *qkv,
            f"past_key_values.{layer}.key",
            f"past_key_values.{layer}.value",
            *self.lengths,
            *self.tables,
            num_heads=config.heads,
            kv_num_heads=config.kv_heads,
            scale=config.head_size**-0.5,
            local_window_size=-1,
            softcap=0.0,
            do_rotary=1,
            rotary_interleaved=0,
            outputs=3,
        )
        self.presents += presents
        return self.linear(y, config.matrix(f"{layer}.o", config.projections()["q"], config.hidden))

    def feed_forward(self, x, layer):
        g, config = self.g, self.config
        gate = self.linear(x, config.matrix(f"{layer}.gate", config.hidden, config.intermediate))
        up = self.linear(x, config.matrix(f"{layer}.up", config.hidden, config.intermediate))
        gated = g.Mul(g.Mul(gate, g.Sigmoid(gate)), up)
        return self.linear(
            gated, config.matrix(f"{layer}.down", config.intermediate, config.hidden)
        )
