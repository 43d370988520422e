"""What needs a real GPU: PyTorch in the same process, and tensors beyond 32-bit indices."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from graphs import assert_close
from infini import DeviceArray, ops
from on_cuda import load

CYCLES_OF_DELAY = 200_000_000


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def late_ones(*shape):
    """Ones that are zeros until the current stream has caught up."""
    x = torch.zeros(shape, device="cuda")
    torch.cuda._sleep(CYCLES_OF_DELAY)
    return x.add_(1)


@pytest.fixture(params=["default", "side"])
def stream(request):
    chosen = torch.cuda.Stream() if request.param == "side" else torch.cuda.default_stream()
    with torch.cuda.stream(chosen):
        yield chosen


def test_an_operator_joins_pytorchs_stream(stream):
    assert ops.neg(late_ones(1000), fallback=False).sum().item() == -1000


def test_a_model_follows_pytorchs_stream_and_hands_its_output_over(stream, linear):
    proto, function = linear
    model = load(proto)
    for _ in range(3):
        output = model.run({"x": late_ones(2, 4)}, keep_on_device=True)["y"]
        tensor = torch.from_dlpack(output)
        assert tensor.data_ptr() == output.data_ptr()
        del output
        assert_close(tensor.cpu().numpy(), function(torch.ones(2, 4)))


def test_pytorch_can_capture_operators():
    x, weight = torch.randn(2, 64, 64, device="cuda")
    ops.softmax(ops.matmul(x, weight))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = ops.softmax(ops.matmul(x, weight))
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, (x @ weight).softmax(-1), rtol=1e-4, atol=1e-5)


def test_a_release_leaves_a_capture_of_pytorch_valid(stream):
    x = torch.ones(4, device="cuda")
    lent = [torch.from_dlpack(DeviceArray([1.0], "cuda")) for _ in range(2)]
    graph = torch.cuda.CUDAGraph()
    with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph):
        del lent[0]
        pool.submit(lent.clear).result()
        y = x + 1
    graph.replay()
    assert y.tolist() == [2] * 4


def test_a_matmul_is_the_first_call_of_a_thread():
    x, y = torch.ones(2, 64, 64, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ops.matmul, x, x, out=y, fallback=False).result()
    assert y.min() == 64


def test_bad_data_fails_a_graph_of_pytorch():
    code = """if True:
        import infini, torch
        table, indices = torch.ones(5, 4, device="cuda"), torch.tensor([5], device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            infini.ops.gather(table, indices)
        graph.replay()
        torch.cuda.synchronize()
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert b"device-side assert" in result.stderr


def test_the_libraries_still_serve_pytorch():
    x, weight = torch.randn(1, 8, 9, 9, device="cuda"), torch.randn(8, 8, 3, 3, device="cuda")
    ours = ops.conv(x, weight, fallback=False)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        torch.testing.assert_close(ours, torch.conv2d(x, weight), rtol=1e-4, atol=1e-4)


def test_pytorch_may_be_imported_after_the_libraries_are_in_use():
    code = """if True:
        import infini, numpy
        x = infini.DeviceArray(numpy.ones((8, 8, 3, 3), "float32"), "cuda")
        infini.ops.conv(x, x, fallback=False), infini.ops.matmul(x, x, fallback=False)
        import torch
        y = torch.from_dlpack(x)
        assert torch.conv2d(y, y).max() == 72 and (y @ y).max() == 3
        assert torch.backends.cudnn.version()
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(torch.cuda.mem_get_info()[0] < 24 << 30, reason="it needs 24 GiB")
def test_more_elements_than_32_bits_count():
    x = torch.rand(2**16 + 3, 2**15 + 8, dtype=torch.float16, device="cuda")
    x[-1] += 2
    row, last = x[0].clone(), torch.tensor([len(x) - 1], device="cuda")
    torch.testing.assert_close(ops.add(x, row)[-2:], x[-2:] + row)
    torch.testing.assert_close(ops.softmax(x)[-2:], x[-2:].softmax(-1))
    torch.testing.assert_close(ops.reduce_max(x, [0]).flatten(), x.amax(0))
    torch.testing.assert_close(ops.gather(x, last), x[-1:])
