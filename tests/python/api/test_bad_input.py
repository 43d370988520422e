"""Every fault raises infini.Error with the cause and the remedy."""

import infini
import numpy as np
import onnx
import pytest
from graphs import Graph, assert_fails

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (None, "no such file", "check the path"),
        (b"", "empty", "again"),
        (LFS_POINTER, "Git LFS pointer", "git lfs pull"),
        (b"hello, world\n", "not an ONNX model", ".onnx"),
        (b"\n<!DOCTYPE html>", "web page", "raw file"),
        (b"\xef\xbb\xbf<!-- Sign in -->\n<HTML>", "web page", "raw file"),
        (b'<?xml version="1.0"?>\n<net name="m">', "XML", "export"),
        (b'{"model_type": "llama"}', "not an ONNX model", ".onnx"),
        (b"PK\x03\x04" + bytes(40), "PyTorch checkpoint", "export"),
        (b'\x10\0\0\0\0\0\0\0{"w": {}}', "safetensors", "export"),
        (bytes(100), "not an ONNX model", ".onnx"),
    ],
)
def test_files_that_are_not_models(tmp_path, content, cause, remedy):
    path = tmp_path / "model.onnx"
    if content is not None:
        path.write_bytes(content)
    assert_fails(lambda: infini.load(path), str(path), cause, remedy)


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize(
    ("form", "text"),
    [("onnxtxt", "textual syntax"), ("textproto", "protobuf's text format"), ("json", "in JSON")],
)
def test_models_saved_as_text(linear, tmp_path, form, text):
    path = tmp_path / f"model.{form}"
    onnx.save(linear[0], path)
    assert_fails(lambda: infini.load(path), "an ONNX model in", text, f'format="{form}"')
    path.write_bytes(b"\xef\xbb\xbf# A note\r\n" + path.read_bytes())
    assert_fails(lambda: infini.load(path.read_bytes()), text)


def test_a_truncated_file(linear_path):
    linear_path.write_bytes(linear_path.read_bytes()[:-40])
    assert_fails(lambda: infini.load(linear_path), "truncated", "again")


def test_bad_arguments(linear_path):
    assert_fails(lambda: infini.load(linear_path.parent), "folder")
    assert_fails(lambda: infini.load(None), "NoneType", "a path, bytes")
    assert_fails(lambda: infini.load("a\0b"), "null character")
    assert_fails(lambda: infini.load(linear_path, device="gpu"), '"gpu"', "cpu, nvidia")
    assert_fails(lambda: infini.load(linear_path, device="cuda:99"), "device nvidia:99 ")
    for threads in (0, -1, 10**12, 1.5, "2"):
        assert_fails(lambda threads=threads: infini.load(linear_path, threads=threads), "threads")


def test_unknown_operators_are_listed_together(g):
    x = g.Frobnicate(g.Frobnicate(g.Relu(g.input("x", [2]))))
    proto = g.model(g.Relu(g.ImageDecoder(x), domain="com.example"))
    texts = (
        'Frobnicate (node "n1" and 1 more)',
        'ImageDecoder (node "n3")',
        "com.example.Relu",
        "export",
    )
    assert_fails(lambda: infini.load(proto), *texts)


@pytest.mark.parametrize(
    ("build", "texts"),
    [
        (lambda g, x: g.MatMul(x, g.random(5, 2)), ['MatMul (node "n0")', "inner sizes differ"]),
        (lambda g, x: g.Add(x, np.array([1])), ["float32", "int64"]),
        (lambda g, x: g.Greater(x, x, x), ["input 2"]),
        (lambda g, x: g.Gemm(x, g.random(4, 2), g.random(3, 1, 2)), ["input 2", "more axes"]),
        (lambda g, x: g.Range(0.0, 0.0, 0.0), ["step must not be 0"]),
        (lambda g, x: g.Relu(x, leak=0.1), ['attribute "leak"']),
        (lambda g, x: g.Softmax(x, axis=1.0), ['"axis" has the wrong type']),
        (lambda g, x: g.Squeeze(x, axes=[0]), ['attribute "axes"', "opset 20"]),
        (lambda g, x: g.Add(x, "nowhere"), ['"nowhere"']),
        (lambda g, x: g.Relu(g.Add(x, "n1_0")), ["cycle"]),
        (lambda g, x: g.Relu(x, outputs=2)[1], ["output 1"]),
        (lambda g, x: g.Cast(x, to=onnx.TensorProto.COMPLEX64), ["complex64 is not supported"]),
        (lambda g, x: g.Conv(x, g.random(1, 1, 1)), ["[?, 4]", "[1, 1, 1]"]),
    ],
)
def test_faulty_graphs(g, build, texts):
    proto = g.model(build(g, g.input("x", ["n", 4])))
    assert_fails(lambda: infini.load(proto), *texts)


@pytest.mark.parametrize("opset", [6, 1000])
def test_opsets_out_of_range(opset):
    g = Graph(opset)
    assert_fails(lambda: infini.load(g.model(g.Relu(g.input("x", [2])))), f"opset {opset}", "7 to")


def test_a_tensor_shorter_than_its_shape(linear):
    proto, _ = linear
    proto.graph.initializer[0].dims[0] = 2**40
    assert_fails(lambda: infini.load(proto), 'tensor "c0"', "48 are stored")


def test_faulty_external_data(linear, tmp_path):
    proto, _ = linear
    path, data = tmp_path / "model.onnx", tmp_path / "weights"
    onnx.save(proto, path, save_as_external_data=True, location=data.name, size_threshold=0)
    assert_fails(lambda: infini.load(path.read_bytes()), "by its path")
    data.write_bytes(data.read_bytes()[:20])
    assert_fails(lambda: infini.load(path), str(data), "20 bytes")
    data.write_bytes(LFS_POINTER)
    assert_fails(lambda: infini.load(path), str(data), "git lfs pull")
    data.unlink()
    assert_fails(lambda: infini.load(path), str(data), "missing")
    for location in ("../weights", str(data)):
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
        assert_fails(lambda: infini.load(path), "inside the model's folder")


ROW = np.ones((1, 4), np.float32)


@pytest.mark.parametrize(
    ("inputs", "texts"),
    [
        ({}, ['input "x" is missing', 'pass "x" as float32[batch, 4]']),
        ({"X": ROW}, ['no input "X"', '"x" is missing']),
        ({"x": ROW, "y": ROW}, ['no input "y"']),
        ({"x": ROW[0]}, ["float32[batch, 4]", "float32[4]", "batch axis"]),
        ({"x": ROW.T}, ["float32[4, 1]", "give axis 1 the size 4"]),
        ({"x": None}, ["NoneType"]),
        ({"x": [["a"] * 4]}, ["array of numbers"]),
        ({"x": [[1], [1, 2]]}, ["cannot be read as an array"]),
        ({"x": ROW * 1j}, ["complex"]),
        ({"x": np.full((1, 4), 1e300)}, ["1e+300"]),
        (ROW, ["dict by name", '"x"']),
    ],
)
def test_faulty_inputs_leave_the_model_usable(linear, inputs, texts):
    proto, function = linear
    model = infini.load(proto)
    assert_fails(lambda: model.run(inputs), *texts)
    np.testing.assert_allclose(model.run({"x": ROW})["y"], function(ROW), rtol=1e-5)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1.5, np.int64), (np.nan, np.int64), (2**31, np.int32), (-1, np.uint64), (2, bool)],
)
def test_a_conversion_may_not_change_an_integer(g, value, dtype):
    model = infini.load(g.model(g.input("x", [1], dtype)))
    assert_fails(lambda: model.run({"x": [value]}), "cannot hold")
    assert model.run({"x": [1.0]})["x"].tolist() == [1]


def test_inputs_that_disagree_are_named(g):
    model = infini.load(g.model(g.Add(g.input("ids", ["length"]), g.input("mask", ["length"]))))
    inputs = {"ids": g.random(7), "mask": g.random(5)}
    assert_fails(lambda: model.run(inputs), '"length" is 7 in input "ids" but 5 in input "mask"')


def test_bad_data_names_the_node(g):
    model = infini.load(g.model(g.Gather(g.random(10, 2), g.input("ids", ["n"], np.int64))))
    ids = np.r_[np.zeros(100_000, np.int64), 10]
    assert_fails(lambda: model.run({"ids": ids}), 'Gather (node "n0")', "index 10", "size 10")


@pytest.mark.parametrize("reader", ["Exp", "Identity"])
def test_a_size_that_cannot_be_allocated(g, reader):
    model = infini.load(g.model(getattr(g, reader)(g.Expand(1.0, g.input("shape", [2], np.int64)))))
    assert_fails(lambda: model.run({"shape": [2**19, 2**19]}), '(node "n', "out of memory")
    assert_fails(lambda: model.run({"shape": [2**25, 2**25]}), 'Expand (node "n0")', "1 TiB")
    assert_fails(lambda: model.run({"shape": [2**40, 2**40]}), 'Expand (node "n0")', "overflows")


def ints(*values):
    return np.array(values)


@pytest.mark.parametrize(
    ("build", "value", "text"),
    [
        (lambda g, x, n: g.Div(ints(4), n), 0, "division by zero"),
        (lambda g, x, n: g.Mod(ints(4), n), 0, "division by zero"),
        (lambda g, x, n: g.GatherElements(x, n), 3, "index 3"),
        (lambda g, x, n: g.GatherND(x, n), -4, "index -4"),
        (lambda g, x, n: g.ScatterElements(x, n, g.random(1)), 3, "index 3"),
        (lambda g, x, n: g.ScatterND(x, n, 1.0), 2**62, "out of range"),
        (lambda g, x, n: g.SequenceAt(g.SplitToSequence(x), n), 3, "position 3"),
        (lambda g, x, n: g.ConcatFromSequence(g.SplitToSequence(x, n), axis=0), 2, "do not split"),
        (lambda g, x, n: g.Tile(x, n), -1, "0 or more"),
        (lambda g, x, n: g.Tile(x, n), 2**62, "overflows"),
        (lambda g, x, n: g.Pad(x, g.Concat(n, n, axis=0)), -2, "negative shape"),
        (lambda g, x, n: g.Pad(x, g.Concat(n, n, axis=0)), 2**62, "overflows"),
        (lambda g, x, n: g.Resize(x, "", "", n), -1, "at least 0"),
        (lambda g, x, n: g.CumSum(x, n), 1, "axis 1"),
        (lambda g, x, n: g.TopK(x, n, outputs=2)[0], 4, "only 3"),
        (lambda g, x, n: g.RoiAlign(g.random(1, 1, 2, 2), g.random(1, 4), n), 1, "image 1"),
        (lambda g, x, n: g.DFT(g.random(1, 4, 1), n), 0, "at least 1"),
    ],
)
def test_bad_values_name_their_node(g, build, value, text):
    model = infini.load(g.model(build(g, g.random(3), g.input("n", [1], np.int64))))
    assert_fails(lambda: model.run({"n": [value]}), '(node "n', text)


def test_the_limit_on_rank(g):
    x = g.input("x", [1] * 64)
    assert infini.load(g.model(g.Relu(x))).outputs[0].shape == (1,) * 64
    assert_fails(lambda: infini.load(g.model(g.Unsqueeze(x, ints(0)))), "the limit is 64")


def test_a_model_that_holds_its_own_generation_loop(g):
    proto = g.model(g.BeamSearch(g.input("x", [1, 2], np.int32), domain="com.microsoft"))
    assert_fails(lambda: infini.load(proto), "BeamSearch", "load the decoder")


def test_an_uneven_split_needs_opset_18():
    g = Graph(13)
    assert_fails(lambda: infini.load(g.model(*g.Split(g.input("x", [5]), outputs=2))), "equal")
