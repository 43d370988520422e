"""Writes the fuzzer's first inputs: ONNX's node tests, also with their inputs as constants."""

import copy
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

MAX_BYTES = 6000


def with_constant_inputs(case):
    """So that mutations reach the values too."""
    model = copy.deepcopy(case.model)
    for info, value in zip(model.graph.input, case.data_sets[0][0], strict=True):
        if info.type.HasField("tensor_type"):
            is_proto = isinstance(value, onnx.TensorProto)
            tensor = value if is_proto else onnx.numpy_helper.from_array(np.asarray(value))
            model.graph.initializer.append(tensor)
            model.graph.initializer[-1].name = info.name
    return model


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for case in load_model_tests(kind="node"):
        for suffix, model in {"plain": case.model, "constant": with_constant_inputs(case)}.items():
            if model.ByteSize() <= MAX_BYTES:
                (folder / f"{case.name}.{suffix}").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
