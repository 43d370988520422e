"""Small convolutional and transformer models, each with a maker of inputs for a size."""

import numpy as np
from graphs import Graph
from onnx import helper

VOCABULARY, WIDTH, HEADS = 50, 32, 4


def convolutional(dtype=np.float32):
    """A stem, a residual block, a depthwise block with squeeze and excitation, and a join."""
    g = Graph()

    def weight(*shape):
        return (g.random(*shape) / np.sqrt(np.prod(shape[1:]))).astype(dtype)

    def conv(x, inputs, outputs, size, **options):
        filters = weight(outputs, inputs, size, size)
        return g.Conv(x, filters, weight(outputs), pads=[size // 2] * 4, **options)

    x = g.Relu(conv(g.input("x", ["n", 3, "h", "w"], dtype), 3, 16, 5, strides=[2, 2]))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.Relu(g.Add(conv(g.Relu(conv(x, 16, 8, 1)), 8, 16, 3), x))
    wide = g.HardSwish(conv(x, 1, 16, 3, group=16))
    gate = g.Sigmoid(conv(g.GlobalAveragePool(wide), 16, 16, 1))
    x = g.Concat(g.Mul(wide, gate), conv(x, 8, 8, 3, group=2), axis=1)
    pooled = g.Flatten(g.GlobalAveragePool(x))
    proto = g.model(g.Softmax(g.Gemm(pooled, weight(10, 24), weight(10), transB=1)), x)
    return proto, lambda size: {"x": g.random(1 + size % 2, 3, size, size + 3).astype(dtype)}


def transformer(dtype=np.float32):
    """Two encoder layers as exporters spell them, with a mask and a slice of learnt positions."""
    g = Graph()
    onnx_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def weight(*shape):
        return (g.random(*shape) / np.sqrt(shape[0])).astype(dtype)

    def dense(x, inputs=WIDTH, outputs=WIDTH):
        return g.Add(g.MatMul(x, weight(inputs, outputs)), weight(outputs))

    def norm(x):
        return g.LayerNormalization(x, 1 + weight(WIDTH), weight(WIDTH))

    def heads(x, order):
        return g.Transpose(g.Reshape(dense(x), [0, 0, HEADS, WIDTH // HEADS]), perm=order)

    ids = g.input("ids", ["n", "length"], np.int64)
    mask = g.Cast(g.input("mask", ["n", "length"], np.int64), to=onnx_type)
    bias = g.Unsqueeze(g.Mul(g.Sub(dtype(1), mask), dtype(-1e4)), [1, 2])
    positions = g.Slice(weight(512, WIDTH), [0], g.Shape(ids, start=1), [0])
    x = norm(g.Add(g.Gather(weight(VOCABULARY, WIDTH), ids), positions))
    for _ in range(2):
        scores = g.Mul(g.MatMul(heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), dtype(0.25))
        mixed = g.MatMul(g.Softmax(g.Add(scores, bias)), heads(x, [0, 2, 1, 3]))
        x = norm(g.Add(dense(g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])), x))
        x = norm(g.Add(dense(g.Gelu(dense(x, WIDTH, 80)), 80, WIDTH), x))

    def inputs(size):
        shape = (1 + size % 2, size)
        is_seen = (g.rng.random(shape) < 0.8) | (np.arange(size) == 0)
        return {"ids": g.rng.integers(0, VOCABULARY, shape), "mask": is_seen.astype(np.int64)}

    return g.model(x), inputs


NETWORKS = (convolutional, transformer)
