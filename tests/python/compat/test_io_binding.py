"""IOBinding and OrtValue. Each script runs on ONNX Runtime and on our module."""

import infini.onnxruntime as ours
import numpy as np
import onnxruntime as theirs
import pytest
from graphs import assert_close, assert_fails
from onnx import TensorProto


@pytest.fixture
def data(g):
    x = g.input("x", ["batch", 4])
    g.MatMul(x, g.random(4, 3))
    g.Neg(x)
    g.ArgMax(x)
    for node, name in zip(g.nodes, ("y", "negated", "best"), strict=True):
        node.output[0] = name
    return g.model("y", "negated", "best").SerializeToString()


def test_bound_memory_is_read_and_written_in_each_run(data, g):
    first, second = g.random(2, 4), g.random(2, 4)

    def script(ort):
        session = ort.InferenceSession(data)
        x, y, seen = first.copy(), np.empty((2, 3), np.float32), []
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("best")
        binding.bind_output("y", "cpu", 0, TensorProto.FLOAT, y.shape, y.ctypes.data)
        for values in (first, second):
            x[:] = values
            session.run_with_iobinding(binding)
            seen += [y.copy(), *binding.copy_outputs_to_cpu()]
        assert binding.get_outputs()[1].data_ptr() == y.ctypes.data

        binding.clear_binding_outputs()
        value = ort.OrtValue.ortvalue_from_shape_and_type([1, 4], np.float32)
        binding.bind_cpu_input("x", first[:1])
        binding.bind_ortvalue_output("negated", value)
        session.run_with_iobinding(binding, ort.RunOptions())
        return [*seen, value.numpy()]

    assert_close(script(ours), script(theirs))


def test_values(data, g):
    array, update = g.random(2, 4), g.random(2, 4)

    def script(ort):
        x = array.copy()
        value = ort.OrtValue.ortvalue_from_numpy(x)
        value.update_inplace(update)
        assert value.data_ptr() == x.ctypes.data
        session = ort.InferenceSession(data)
        (best,) = session.run_with_ort_values(["best"], {"x": value})
        bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([1]), TensorProto.BFLOAT16)
        questions = "shape data_type element_type device_name tensor_size_in_bytes has_value"
        questions += " is_tensor is_tensor_sequence is_sparse_tensor"
        answers = [getattr(v, name)() for name in questions.split() for v in (value, best, bits)]
        shared = np.from_dlpack(ort.OrtValue.from_dlpack(x)) if ort is ours else x
        return answers, [shared, np.asarray(best), *session.run(["y"], {"x": value})]

    (answers, arrays), (expected_answers, expected_arrays) = script(ours), script(theirs)
    assert answers == expected_answers
    assert_close(arrays, expected_arrays)


def test_one_buffer_as_past_and_present(g):
    cache, step = g.input("cache", [4]), g.input("step", [1], np.int64)
    present = g.ScatterElements(cache, step, g.ReduceSum(cache))
    session = ours.InferenceSession(g.model(present).SerializeToString())
    value, binding = (
        ours.OrtValue.ortvalue_from_numpy(np.float32([1, 0, 0, 0])),
        session.io_binding(),
    )
    binding.bind_ortvalue_input(cache, value)
    binding.bind_ortvalue_output(present, value)
    for index in (1, 2, 3):
        binding.bind_cpu_input(step, np.array([index]))
        session.run_with_iobinding(binding)
    assert value.numpy().tolist() == [1, 1, 2, 4]


def test_bad_bindings(data, g):
    session, x = ours.InferenceSession(data), g.random(2, 4)
    binding, address = session.io_binding(), x.ctypes.data
    value = ours.OrtValue.ortvalue_from_numpy(x)
    for action, message in [
        (lambda: binding.bind_cpu_input("z", x), 'no input "z"'),
        (lambda: binding.bind_output("z"), 'no output "z"'),
        (lambda: binding.bind_cpu_input("x", np.float64(x)), "is bound to float64[2, 4]"),
        (lambda: binding.bind_ortvalue_output("best", value), "int64[1, 4], but is bound to"),
        (lambda: binding.bind_ortvalue_input("x", x), "needs an OrtValue"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [2, 4], 0), "must be an address"),
        (lambda: binding.bind_input("x", "cpu", 0, object, [2, 4], address), "numeric types"),
        (lambda: binding.bind_input("x", "cpu", 0, 1, [-2, 4], address), "negative"),
        (lambda: binding.bind_input("x", "dml", 0, 1, [2, 4], address), "device type"),
        (lambda: binding.bind_output("y", buffer_ptr=address), "type and shape"),
        (lambda: value.update_inplace(x[:1]), "the update is float32[1, 4]"),
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: ours.InferenceSession(data).run_with_iobinding(binding), "another session"),
    ]:
        assert_fails(action, message)

    small = np.zeros((1, 3), np.float32)
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", ours.OrtValue.ortvalue_from_numpy(small))
    binding.bind_output("best")
    assert_fails(lambda: session.run_with_iobinding(binding), '"y" has the shape [1, 3]', "[2, 3]")
    assert not small.any()
    assert_fails(binding.get_outputs, "no outputs before")


def test_memory_on_a_gpu(data, g, device):
    if device != "nvidia":
        pytest.skip("it needs CUDAExecutionProvider")
    x = g.random(2, 4)
    session = ours.InferenceSession(data, providers=["CUDAExecutionProvider"])
    given = ours.OrtValue.ortvalue_from_numpy(np.zeros_like(x), "cuda")
    given.update_inplace(x)
    y = ours.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, "cuda")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, given.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, y.shape(), y.data_ptr())
    binding.bind_output("negated", "cuda")
    binding.bind_output("best")
    session.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == ["cuda", "cuda", "cpu"]
    expected = theirs.InferenceSession(data).run(None, {"x": x})
    assert_close([y.numpy(), *binding.copy_outputs_to_cpu()], [expected[0], *expected])
