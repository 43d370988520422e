"""`infini.load` and `Model`, used as intended."""

import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import infini
import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import assert_close, check
from onnx import helper


def test_loads_from_a_path_bytes_or_a_proto(g, linear, linear_path):
    proto, function = linear
    x = g.random(5, 4)
    data = proto.SerializeToString()
    for source in (linear_path, str(linear_path), data, memoryview(data), proto):
        assert_close(infini.load(source).run({"x": x})["y"], function(x))


def test_describes_itself(linear):
    model = infini.load(linear[0], threads=3)
    assert model.inputs == [infini.TensorSpec("x", np.dtype(np.float32), ("batch", 4))]
    assert model.outputs == [infini.TensorSpec("y", np.dtype(np.float32), (None, 3))]
    assert model.threads == 3
    row = model.explain().splitlines()[1].split()
    assert row[1:4] == ["matmul", f"gemm.{infini.cpu_instruction_set()}", "cpu:0"]
    assert " ".join(row[4:]) == "MatMul n0 + Add n1 + Relu n2"


def test_explain_says_why_a_tuned_kernel_declined(g):
    model = infini.load(g.model(g.DFT(g.input("x", [1, 4, 2], np.float64))))
    assert "reference" in model.explain()
    assert "needs float32, float16 or bfloat16, not float64" in model.explain()


def test_devices_say_why_they_are_absent():
    cpu, *others = infini.devices()
    assert (cpu.name, cpu.count) == ("cpu", 1)
    assert all((device.count == 0) == bool(device.reason) for device in others)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field_of_records(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", np.uint8)])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        read_only,
        unaligned,
        field_of_records,
        lambda x: x[::-1, ::-1],
        lambda x: np.repeat(x, 3, axis=1)[:, ::3],
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: field_of_records(x[:1, :1]).repeat(4, axis=1),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float64),
        lambda x: x.tolist(),
    ],
)
def test_any_arrangement_is_an_ordinary_input(g, linear, arrange):
    proto, function = linear
    model = infini.load(proto)
    model.run({"x": g.random(6, 4)})
    x = arrange(g.random(6, 4))
    before = np.array(x)
    assert_close(model.run({"x": x})["y"], function(x))
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    "dtype", [bool, np.int8, np.uint16, np.int32, np.uint64, np.float16, ml_dtypes.bfloat16, float]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_every_type_and_rank_crosses_both_ways(g, dtype, shape):
    y = g.Transpose(g.input("x", shape, dtype))
    x = np.asarray(g.rng.integers(0, 100, shape)).astype(dtype)
    result = infini.load(g.model(y)).run({"x": x})[y]
    assert (result.dtype, result.shape) == (x.dtype, x.T.shape)
    assert result.tobytes() == x.T.tobytes()


def test_outputs_are_fresh_ordered_and_outlive_the_model(g):
    x, weight = g.input("x", [3]), g.constant(g.random(3))
    total = g.Add(x, weight)
    names = [total, x, weight, g.Identity(total)]
    model, value = infini.load(g.model(*names)), g.random(3)
    first = model.run({"x": value})
    assert list(first) == names
    expected = {name: array.copy() for name, array in first.items()}
    for array in model.run({"x": value}).values():
        array.fill(7)
    later = model.run({"x": value})
    del model
    gc.collect()
    for name in names:
        np.testing.assert_array_equal(first[name], expected[name])
        np.testing.assert_array_equal(later[name], expected[name])
    assert not np.shares_memory(first[names[0]], first[names[3]])


@pytest.mark.parametrize("ir_version", [3, 10])
def test_an_initializer_that_is_an_input_is_a_default(g, ir_version):
    weight, other, x = g.random(3, 2), g.random(3, 2), g.random(1, 3)
    y = g.MatMul(g.input("x", [1, 3]), g.input(g.constant(weight, "w"), [3, 2]))
    proto = g.model(y)
    proto.ir_version = ir_version
    model = infini.load(proto)
    assert [spec.name for spec in model.inputs] == ["x"]
    assert [spec.name for spec in model.optional_inputs] == (["w"] if ir_version > 3 else [])
    if ir_version > 3:
        assert_close(model.run({"x": x, "w": other})[y], x @ other)
    assert_close(model.run({"x": x})[y], x @ weight)


def test_nodes_may_come_in_any_order(g, linear):
    proto, _ = linear
    proto.graph.node.reverse()
    check(proto, {"x": g.random(2, 4)})


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint64, bool])
def test_weights_in_typed_fields(g, dtype):
    values = np.array([-3, 0, 2, 101]).astype(dtype)
    onnx_type = helper.np_dtype_to_tensor_dtype(values.dtype)
    g.initializers.append(helper.make_tensor("w", onnx_type, [4], values, raw=False))
    np.testing.assert_array_equal(infini.load(g.model("w")).run({})["w"], values, strict=True)


def test_files_may_be_overwritten_once_loaded(g, tmp_path):
    table, weight = g.random(3000, 8), g.random(8, 8)
    y = g.MatMul(g.Gather(table, g.input("ids", [2], np.int64)), weight)
    onnx.save(g.model(y), tmp_path / "inline.onnx")
    onnx.save(g.model(y), tmp_path / "outer.onnx", save_as_external_data=True, size_threshold=0)
    models = [infini.load(path) for path in tmp_path.glob("*.onnx")]
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    for model in models:
        assert_close(model.run({"ids": [5, 2999]})[y], table[[5, 2999]] @ weight)


def test_external_data_is_found_beside_a_symlinked_model(g, linear, tmp_path):
    proto, function = linear
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(proto, blobs / "1", save_as_external_data=True, location="data", size_threshold=0)
    (snapshot / "model.onnx").symlink_to(blobs / "1")
    (snapshot / "data").symlink_to((blobs / "data").rename(blobs / "2"))
    x = g.random(2, 4)
    assert_close(infini.load(snapshot / "model.onnx").run({"x": x})["y"], function(x))


def test_threads_do_not_change_the_bits(g):
    image = g.Conv(g.input("x", [2, 16, 30, 30]), g.random(80, 16, 3, 3))
    y = g.Softmax(g.MatMul(g.Flatten(g.GlobalAveragePool(image)), g.random(80, 900)))
    inputs = {"x": g.random(2, 16, 30, 30)}
    results = [infini.load(g.model(image, y), threads=n).run(inputs) for n in (1, 2, 7)]
    assert len({b"".join(array.tobytes() for array in r.values()) for r in results}) == 1


def test_python_threads_share_a_model(g, linear):
    proto, function = linear
    model = infini.load(proto, threads=2)
    batches = [g.random(500 * (1 + index % 40), 4) for index in range(120)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model.run({"x": x})["y"], batches))
    for x, result in zip(batches, results, strict=True):
        assert_close(result, function(x))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_works_in_a_child_forked_while_another_thread_runs_it(g, linear):
    proto, function = linear
    model, x = infini.load(proto, threads=2), g.random(50_000, 4)
    expected, stop = function(x), threading.Event()

    def plan_new_shapes():
        while not stop.is_set():
            for rows in range(100):
                model.run({"x": x[:rows]})

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(plan_new_shapes)
        try:
            for _ in range(40):
                child = multiprocessing.get_context("fork").Process(
                    target=lambda: assert_close(model.run({"x": x})["y"], expected), daemon=True
                )
                child.start()
                child.join(60)
                assert child.exitcode == 0
        finally:
            stop.set()
    busy.result()


def test_output_shapes_need_no_run(g):
    x = g.input("x", ["n", 3, "h", 8])
    pooled = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    model = infini.load(g.model(pooled, g.Reshape(pooled, [-1, 6]), g.NonZero(x)))
    shapes = model.output_shapes({"x": (10**6, 3, 7, 8)})
    assert list(shapes.values()) == [(10**6, 3, 3, 4), (6 * 10**6, 6), None]
    for bad, message in [
        ({}, "missing"),
        ({"x": [1]}, "4 axes"),
        ({"x": [-1] * 4}, "cannot have"),
        ({"x": 3}, "whole"),
    ]:
        with pytest.raises(infini.Error, match=message):
            model.output_shapes(bad)


def test_a_build_without_pytorchs_kernels_says_so():
    with pytest.raises(infini.Error, match="WITH_TORCH=ON"):
        infini._core.load_torch_module()
