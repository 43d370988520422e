"""ONNX's node tests again, in the other forms that a real model has them in."""

import copy
import re
import warnings
from pathlib import Path

import infini
import numpy as np
import onnx
import pytest
from expected_failures import REFUSED, WRONG_EXPECTATION
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

ROOT = Path(__file__).parents[3]
with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Making the cases overflows on purpose.
    CASES = [
        case
        for case in load_model_tests(kind="node")
        if case.name.removeprefix("test_") not in REFUSED | WRONG_EXPECTATION
    ]
# The only refusal that hiding a shape may bring.
NEEDS_MORE = re.compile("before the run")


def dynamic_sizes(graph, _):
    for info in graph.input:
        for axis in info.type.tensor_type.shape.dim:
            axis.dim_param = "all_one_name"


def unknown_ranks(graph, _):
    for info in graph.input:
        info.type.tensor_type.ClearField("shape")


def constant_inputs(graph, inputs):
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in inputs.items())
    del graph.input[:]
    inputs.clear()


def scattered_inputs(_, inputs):
    """In reverse order of axes, backwards, and with gaps."""
    for name, array in inputs.items():
        if array.ndim > 0:
            inputs[name] = np.zeros([2 * size for size in array.shape], array.dtype, "F")[
                (slice(None, None, -2),) * array.ndim
            ]
            inputs[name][...] = array


def arrays(values):
    return [
        numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v)
        for v in values
    ]


@pytest.mark.parametrize("vary", [dynamic_sizes, unknown_ranks, constant_inputs, scattered_inputs])
def test_all_cases(vary):
    failures, passes = [], 0
    for case in CASES:
        proto = copy.deepcopy(case.model)
        graph = proto.graph
        if not all(info.type.HasField("tensor_type") for info in [*graph.input, *graph.output]):
            continue
        given, expected = map(arrays, case.data_sets[0])
        inputs = {info.name: array for info, array in zip(graph.input, given, strict=True)}
        vary(graph, inputs)
        try:
            outputs = infini.load(proto, threads=2).run(inputs)
            Runner.assert_similar_outputs(
                expected, [outputs[info.name] for info in graph.output], case.rtol, case.atol
            )
            passes += 1
        except (infini.Error, AssertionError) as error:
            if vary not in (dynamic_sizes, unknown_ranks) or not NEEDS_MORE.search(str(error)):
                failures.append(f"{case.name}: {str(error)[:300]}")
    assert not failures, "\n".join(failures)
    assert passes >= (2010 if vary is unknown_ranks else 2050)


def test_the_documented_operators_are_the_supported_ones(g):
    table = (ROOT / "docs/operators.md").read_text().split("## ")[1]
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    outputs = [getattr(g, op_type)() for op_type in sorted(standard)]
    with pytest.raises(infini.Error, match="not supported") as raised:
        infini.load(g.model(*outputs))
    unknown = set(re.findall(r"(\w+) \(node", str(raised.value)))
    assert standard - unknown == set(re.findall(r"`([A-Z]\w+)`", table))
