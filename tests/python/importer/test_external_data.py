"""Where external data may lie, and how it may be described."""

import resource

import infini
import numpy as np
import onnx
import pytest
from graphs import assert_close, assert_fails


def refer(tensor, **entries):
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


@pytest.fixture
def lay_out(g, tmp_path):
    """Makes files and links: a value is "model", "data", "" for an empty file, or "-> TARGET".

    Returns a function that checks the first of them, whose data is named "sub/w".
    """
    weight = g.random(5)
    proto = g.model(g.Neg(weight))
    refer(proto.graph.initializer[0], location="sub/w")
    contents = {"model": proto.SerializeToString(), "data": weight.tobytes(), "": b""}

    def make(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content in contents:
                path.write_bytes(contents[content])
            else:
                path.symlink_to(tmp_path / content.removeprefix("-> "))
        first = tmp_path / next(iter(files))
        return lambda: assert_close(list(infini.load(first).run({}).values()), [-weight], 0)

    return make


REPOSITORY = "hub/models--owner--name"
SNAPSHOT = f"{REPOSITORY}/snapshots/abc/onnx"
CACHE = {
    f"{SNAPSHOT}/m.onnx": f"-> {REPOSITORY}/blobs/1",
    f"{SNAPSHOT}/sub/w": f"-> {REPOSITORY}/blobs/2",
    f"{REPOSITORY}/blobs/1": "model",
    f"{REPOSITORY}/blobs/2": "data",
}
MARKER = {"hub/blobs/.huggingface-shared-blobs": ""}
SHARED_MODEL = {f"{REPOSITORY}/blobs/1": "-> hub/blobs/aa/1", "hub/blobs/aa/1": "model"}
SHARED_DATA = {f"{REPOSITORY}/blobs/2": "-> hub/blobs/bb/2", "hub/blobs/bb/2": "data"}


@pytest.mark.parametrize(
    "files",
    [
        {"a/m.onnx": "model", "a/sub/w": "-> a/real", "a/real": "data"},
        {"a/m.onnx": "-> b/m.onnx", "a/sub": "-> b/sub", "b/m.onnx": "model", "b/sub/w": "data"},
        CACHE,
        CACHE | MARKER | SHARED_MODEL,
        CACHE | MARKER | SHARED_DATA,
        CACHE | MARKER | SHARED_MODEL | SHARED_DATA,
    ],
)
def test_links_that_stay_with_the_model(lay_out, files):
    lay_out(files)()


def test_the_folder_itself_may_be_a_link(lay_out):
    lay_out({"real/m.onnx": "model", "real/sub/w": "data", "a": "-> real"})
    lay_out({"a/again.onnx": "model"})()


@pytest.mark.parametrize(
    "files",
    [
        {"a/m.onnx": "model", "a/sub/w": "-> w", "w": "data"},
        {"a/m.onnx": "model", "a/sub": "-> b", "b/w": "data"},
        {"a/m.onnx": "model", "a/sub/w": "-> a/next", "a/next": "-> ab/w", "ab/w": "data"},
        {"a/m.onnx": "model", "a/sub/w": "-> blobs/w", "blobs/w": "data"},
        CACHE | SHARED_DATA,
        CACHE | MARKER | {f"{REPOSITORY}/blobs/2": "-> token", "token": "data"},
        CACHE | {f"{SNAPSHOT}/sub/w": "-> hub/other/blobs/2", "hub/other/blobs/2": "data"},
        {
            f"{SNAPSHOT}/m.onnx": "model",
            f"{SNAPSHOT}/sub/w": f"-> {REPOSITORY}/blobs/w",
            f"{REPOSITORY}/blobs": "-> private",
            "private/w": "data",
        },
    ],
)
def test_links_that_leave_it(lay_out, files):
    assert_fails(lay_out(files), "sub/w", "a link leads it to", "inside the model's folder")


def test_a_link_that_leads_nowhere(lay_out):
    assert_fails(lay_out({"a/m.onnx": "model", "a/sub/w": "-> a/gone"}), "sub/w", "missing")


def test_a_length_of_0_means_the_size_of_the_tensor(g, tmp_path):
    weights = [g.random(3), g.random(0)]
    proto = g.model(*map(g.Neg, weights))
    for tensor in proto.graph.initializer:
        refer(tensor, location="w", offset=2, length=0)
    (tmp_path / "w").write_bytes(b".." + weights[0].tobytes() + b"....")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    outputs = infini.load(tmp_path / "m.onnx").run({})
    assert_close(list(outputs.values()), [-weight for weight in weights], 0)


def test_more_files_than_a_process_may_open(g, tmp_path):
    weights = g.random(300, 2)
    y = g.Concat(*weights, axis=0)
    options = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(g.model(y), tmp_path / "m.onnx", save_as_external_data=True, **options)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        model = infini.load(tmp_path / "m.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert_close(model.run({})[y], weights.ravel(), 0)


@pytest.mark.parametrize("step", [0, 4])
def test_tensors_may_be_the_same_bytes_but_not_multiply_a_file(g, tmp_path, step):
    values = g.random(1100)
    y = g.Concat(*[values[:1000]] * 100, axis=0)
    proto = g.model(y)
    for index, tensor in enumerate(proto.graph.initializer):
        refer(tensor, location="w", offset=index * step)
    (tmp_path / "w").write_bytes(values.tobytes())
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    if step == 0:
        assert_close(infini.load(tmp_path / "m.onnx").run({})[y], np.tile(values[:1000], 100), 0)
    else:
        assert_fails(lambda: infini.load(tmp_path / "m.onnx"), "tensors overlap")
