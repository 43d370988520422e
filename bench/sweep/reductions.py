"""Reductions, norms, and operators that rank or find elements."""

import numpy as np

from bench.sweep.case import Case, Tensor, indices, single, uniform, value, weight

IMAGE = uniform(1, 64, 56, 56)
MATRIX = uniform(384, 768)
POSITIVE = uniform(384, 768, low=0.9, high=1.1)
CLASSES = uniform(1, 21, 128, 128)


def reductions() -> list[Case]:
    kinds = ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
    return [
        *(single(f"Reduce{kind} of rows", POSITIVE, value([1])) for kind in kinds),
        *(single(f"Reduce{kind} of columns", MATRIX, value([0])) for kind in ("Sum", "Max")),
        single("ReduceSum of all", POSITIVE),
        single("ReduceSum of a short last axis", uniform(100000, 3), value([1])),
        single("ReduceMean of channels", IMAGE, value([1])),
        single("ReduceSum int64", uniform(384, 768, dtype="int64"), value([1])),
        single("ReduceSum float64", uniform(384, 768, dtype="float64"), value([1])),
        single("ReduceMax int32", uniform(384, 768, dtype="int32"), value([1])),
        *(single(f"Global{kind}Pool", IMAGE) for kind in ("Average", "Max", "Lp")),
        single("GlobalAveragePool 7x7", uniform(1, 2048, 7, 7)),
        single("CumSum of rows", MATRIX, value(1)),
        single("CumSum of columns", MATRIX, value(0)),
        single("CumSum int64", uniform(8, 4096, dtype="int64"), value(1)),
    ]


def norms() -> list[Case]:
    variances = uniform(64, low=0.5).constant()
    labels = indices(384, high=768)
    return [
        single("Softmax", uniform(12, 128, 128)),
        single("Softmax of a vocabulary", uniform(1, 50257)),
        single("Softmax of channels", CLASSES, axis=1),
        single("Softmax of pairs", uniform(16800, 2)),
        single("LogSoftmax", MATRIX),
        single("LogSoftmax of channels", CLASSES, axis=1),
        single("Hardmax", MATRIX),
        single("LayerNormalization", MATRIX, weight(768), weight(768)),
        single("LayerNormalization of short rows", uniform(8192, 32), weight(32), weight(32)),
        single("RMSNormalization", MATRIX, weight(768), opset=23),
        single("BatchNormalization", IMAGE, weight(64), weight(64), weight(64), variances),
        single("InstanceNormalization", IMAGE, weight(64), weight(64)),
        single("InstanceNormalization", IMAGE, weight(64), weight(64)).channels_last(),
        single("GroupNormalization", IMAGE, weight(64), weight(64), num_groups=8),
        single("LpNormalization", MATRIX),
        single("MeanVarianceNormalization", IMAGE),
        single("LRN", IMAGE, size=5),
        single("SoftmaxCrossEntropyLoss", MATRIX, labels),
        single("NegativeLogLikelihoodLoss", MATRIX, labels),
    ]


def rankings() -> list[Case]:
    sparse = Tensor(lambda rng: (rng.random((512, 512)) < 0.05).astype(np.float32))
    return [
        single("ArgMax of rows", MATRIX, axis=1),
        single("ArgMax of a vocabulary", uniform(1, 50257), axis=1),
        single("ArgMax of channels", CLASSES, axis=1),
        single("ArgMin of short rows", uniform(20000, 8), axis=1),
        single("TopK of rows", uniform(256, 1000), value([5]), outputs=2),
        single("TopK of a long row", uniform(1, 200000), value([300]), outputs=2),
        single("TopK of experts", uniform(2048, 8), value([2]), outputs=2),
        single("TopK as a sort", uniform(20000), value([20000]), outputs=2),
        single("NonZero", sparse),
        single("NonZero bool", uniform(512, 512, dtype="bool")),
        single("Unique", indices(50000, high=1000), outputs=4),
    ]


CASES = [*reductions(), *norms(), *rankings()]
