"""RNN, GRU and LSTM against ONNX Runtime."""

import infini
import numpy as np
import pytest
from graphs import Fed, Graph, assert_close, check_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, HIDDEN = 6, 3, 5, 7


def operands(op_type, directions):
    g, rows = Graph(), GATES[op_type] * HIDDEN
    inputs = [
        Fed(g.random(STEPS, BATCH, FEATURES)),
        *(g.random(directions, *s) / 3 for s in [(rows, FEATURES), (rows, HIDDEN), (2 * rows,)]),
        Fed(np.array([STEPS, 1, 4], np.int32)),
        Fed(g.random(directions, BATCH, HIDDEN)),
    ]
    if op_type == "LSTM":
        inputs += [Fed(g.random(directions, BATCH, HIDDEN)), g.random(directions, 3 * HIDDEN)]
    return inputs


def check_layer(op_type, inputs, **options):
    outputs = 3 if op_type == "LSTM" else 2
    return check_node(op_type, *inputs, hidden_size=HIDDEN, outputs=outputs, **options)


@pytest.mark.parametrize("op_type", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("count", [3, 4, 5, 8])
def test_directions_lengths_and_states(op_type, direction, count):
    inputs = operands(op_type, 1 + (direction == "bidirectional"))[:count]
    model = check_layer(op_type, inputs, direction=direction)
    assert {step.kernel[:4] for step in model.steps() if step.op == "matmul"} == {"gemm"}


@pytest.mark.parametrize(
    ("op_type", "options"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.3}),
        ("LSTM", {"clip": 0.3}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu", "Softsign"], "clip": 0.9}),
        (
            "GRU",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "Sigmoid", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 0.8],
                "activation_beta": [0.4, 1.5],
            },
        ),
    ],
)
def test_options(op_type, options):
    check_layer(op_type, operands(op_type, 2), direction="bidirectional", **options)


def test_the_batch_may_come_first():
    def run(layout, x, hidden):
        g = Graph()
        inputs = operands("LSTM", 2)
        inputs = [g.input("x", x.shape), *inputs[1:4], "", hidden]
        outputs = g.LSTM(*inputs, direction="bidirectional", layout=layout, outputs=3)
        return infini.load(g.model(*outputs)).run({"x": x}).values()

    x, hidden = Graph().random(STEPS, BATCH, FEATURES), Graph().random(2, BATCH, HIDDEN)
    swapped = run(1, x.swapaxes(0, 1), hidden.swapaxes(0, 1))
    for actual, expected in zip(swapped, run(0, x, hidden), strict=True):
        assert_close(actual, np.moveaxis(expected, -2, 0))
