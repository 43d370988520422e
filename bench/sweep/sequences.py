"""Matrix products, attention, recurrent layers, signals, and the cost of a call."""

from typing import Any

from onnx import TensorProto, helper

from bench.sweep.case import Case, indices, node, real, single, uniform, value, weight


def products() -> list[Case]:
    def typed(dtype: str) -> Case:
        return single(
            f"MatMul {dtype}", uniform(128, 256, dtype=dtype), uniform(256, 256, dtype=dtype)
        )

    heads = uniform(1, 12, 128, 64)
    table = weight(128, 32)
    rows = indices(128, 768, high=256, dtype="uint8")
    columns = indices(768, 768, low=-60, high=60, dtype="int8").constant()
    scale, zero = real(0.02), value(128, "uint8")
    of_columns = (columns, real(0.001), value(0, "int8"))
    return [
        single("MatMul by a weight", uniform(128, 768), weight(768, 768)),
        single("MatMul of one row", uniform(1, 768), weight(768, 768)),
        single("MatMul by a vector", uniform(1000, 384), uniform(384)),
        single("MatMul of heads", heads, uniform(1, 12, 64, 128)),
        single("MatMul of 3x3 matrices", uniform(5000, 3, 3), uniform(5000, 3, 3)),
        single("MatMul of points", uniform(50000, 3), weight(3, 3)),
        *map(typed, ("float64", "int32", "int64")),
        single("Gemm", uniform(64, 1024), weight(1000, 1024), weight(1000), transB=1),
        single("MatMulInteger", rows, columns, zero),
        single("QLinearMatMul", rows, scale, zero, *of_columns, scale, zero, tolerance=1e-2),
        single("Einsum of heads", heads, heads, equation="bhid,bhjd->bhij"),
        single(
            "Einsum of masks",
            uniform(1, 100, 64),
            uniform(1, 64, 64, 64),
            equation="bqc,bchw->bqhw",
        ),
        single("Einsum of rows", uniform(1000, 256), uniform(1000, 256), equation="ij,ij->i"),
        single("Det", uniform(5000, 3, 3)),
        single("Attention", heads, heads, heads, is_causal=1, opset=23),
        single("RotaryEmbedding", heads, table, table, indices(1, 128, high=128), opset=23),
    ]


def recurrent(op: str, steps: int, batch: int, hidden: int, both: bool = False) -> Case:
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * hidden
    directions = 2 if both else 1
    settings: dict[str, Any] = {"linear_before_reset": 1} if op == "GRU" else {}
    return single(
        f"{op} of {hidden} units, {steps} steps of {batch}" + ", both ways" * both,
        uniform(steps, batch, hidden),
        weight(directions, gates, hidden),
        weight(directions, gates, hidden),
        weight(directions, 2 * gates),
        outputs=2,
        hidden_size=hidden,
        direction="bidirectional" if both else "forward",
        **settings,
    )


def signals() -> list[Case]:
    audio = uniform(1, 48000, 1)
    return [
        single("STFT of 512", audio, value(128), weight(512), value(512)),
        single("STFT of 400", audio, value(160), weight(400), value(400)),
        single("DFT of real frames", uniform(100, 1024, 1), onesided=1),
        single("DFT of a long signal", uniform(1, 65536, 2)),
        single("DFT inverse", uniform(100, 512, 2), inverse=1),
    ]


def overheads() -> list[Case]:
    def declare(name: str, dtype: int = TensorProto.FLOAT, shape: tuple[int, ...] = (16,)) -> Any:
        return helper.make_tensor_value_info(name, dtype, shape)

    counter = declare("i", TensorProto.INT64, ())
    flags = [declare(name, TensorProto.BOOL, ()) for name in ("go", "on")]
    steps = [node("Identity", "go", "on"), node("Add", "sum x2", "next")]
    body = helper.make_graph(
        steps, "body", [counter, flags[0], declare("sum")], [flags[1], declare("next")]
    )
    loop = helper.make_node("Loop", ["x0", "", "x1"], ["y0"], body=body)

    steps = [node("Add", "sum row", "next"), node("Neg", "next", "out")]
    body = helper.make_graph(
        steps, "body", [declare("sum"), declare("row")], [declare("next"), declare("out")]
    )

    def branch(op: str) -> Any:
        return helper.make_graph([node(op, "x1", op)], op, [], [declare(op)])

    choice = node("If", "x0", "y0", then_branch=branch("Neg"), else_branch=branch("Abs"))
    return [
        Case("Loop of 1000 trips", [loop], [value(1000), uniform(16), uniform(16)]),
        single(
            "Scan of 1000 rows",
            uniform(16),
            uniform(1000, 16),
            outputs=2,
            body=body,
            num_scan_inputs=1,
        ),
        Case("If", [choice], [uniform(dtype="bool"), uniform(16)]),
        single("Relu of 16 elements", uniform(16)),
        single("Sum of 4 tiny inputs", *[uniform(16)] * 4),
    ]


CASES = [
    *products(),
    recurrent("LSTM", 100, 1, 64),
    recurrent("LSTM", 50, 1, 256, both=True),
    recurrent("LSTM", 50, 16, 128),
    recurrent("LSTM", 1, 1, 128),
    recurrent("GRU", 100, 1, 16),
    recurrent("GRU", 100, 1, 256),
    recurrent("GRU", 30, 32, 64, both=True),
    recurrent("RNN", 100, 4, 128),
    *signals(),
    *overheads(),
]
