"""Writes the fuzzer's first inputs: ONNX's test models, also with their inputs as constants."""

import sys
from pathlib import Path

import onnx

MAX_BYTES = 6000
DATA = Path(onnx.__file__).parent / "backend/test/data"


def with_constant_inputs(model, data):
    """So that mutations reach the values too."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    for index, info in enumerate(i for i in model.graph.input if i.name not in defaults):
        if info.type.HasField("tensor_type"):
            model.graph.initializer.append(onnx.load_tensor(data / f"input_{index}.pb"))
            model.graph.initializer[-1].name = info.name
    return model


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for case in [*DATA.glob("node/*"), *DATA.glob("simple/*")]:
        plain = (case / "model.onnx").read_bytes()
        model = with_constant_inputs(onnx.load_from_string(plain), case / "test_data_set_0")
        for suffix, content in {"plain": plain, "constant": model.SerializeToString()}.items():
            if len(content) <= MAX_BYTES:
                (folder / f"{case.name}.{suffix}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
