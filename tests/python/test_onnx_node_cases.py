"""ONNX's own node tests, for every operator that docs/operators.md lists."""

import re
import warnings
from pathlib import Path

import infini
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

ROOT = Path(__file__).parents[2]
CASES = Path(onnx.__file__).parent / "backend/test/data/node"

# What a case may be refused for. Anything else must give the expected values.
KNOWN_LIMITS = re.compile(
    r"element type (string|float8\w+|float4\w+|u?int[24]) is not supported"
    r"|only tensors are supported|training mode|MaxPool .* output 1|uses opset [1-6],"
)


def documented_operators():
    table = (ROOT / "docs/operators.md").read_text().split("## ")[1]
    return set(re.findall(r"`([A-Z]\w+)`", table))


def cases_by_operators():
    for folder in sorted(CASES.iterdir()):
        graph = onnx.load(folder / "model.onnx").graph
        yield folder, {node.op_type for node in graph.node}


DOCUMENTED = documented_operators()
COVERED = [folder for folder, operators in cases_by_operators() if operators <= DOCUMENTED]


def tensors(folder, prefix):
    paths = sorted(folder.glob(f"{prefix}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


@pytest.mark.parametrize("folder", COVERED, ids=lambda folder: folder.name)
def test_node_case(folder):
    try:
        model = infini.load(folder / "model.onnx")
    except infini.Error as error:
        if KNOWN_LIMITS.search(str(error)):
            pytest.skip(str(error))
        raise
    for data in folder.glob("test_data_set_*"):
        names = [spec.name for spec in model.inputs]
        outputs = model.run(dict(zip(names, tensors(data, "input"), strict=True)))
        for actual, expected in zip(outputs.values(), tensors(data, "output"), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            # The suite's own tolerances; two units in the last place for the half types.
            rtol = {"bfloat16": 2**-6, "float16": 2**-9}.get(expected.dtype.name, 1e-3)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)
                wide = [array.astype(np.float64) for array in (actual, expected)]
            np.testing.assert_allclose(*wide, rtol=rtol, atol=1e-7)


def test_the_documented_operators_are_the_supported_ones(g):
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    outputs = [getattr(g, op_type)() for op_type in sorted(standard)]
    with pytest.raises(infini.Error, match="not supported") as raised:
        infini.load(g.model(*outputs))
    unknown = set(re.findall(r"(\w+) \(node", str(raised.value)))
    assert standard - unknown == DOCUMENTED
