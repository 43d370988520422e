"""Run by test_python_calls.py, where PyTorch is installed."""

import infini
import numpy as np
import onnx.parser
import pytest
import torch
from infini import ops

torch.manual_seed(0)
x = torch.randn(4, 6)
weight = torch.nn.Parameter(torch.randn(5, 6))
torch.testing.assert_close(ops.linear(x, weight), x @ weight.T)
for dtype in (torch.bfloat16, torch.float16, torch.int8, torch.bool):
    torch.testing.assert_close(ops.cast(x.T, dtype), x.T.to(dtype), rtol=0, atol=0)
assert ops.reshape(x, x.T.shape).shape == (6, 4)
assert ops.cat([x, x.numpy()]).shape == (8, 6)
assert ops.abs(x[:0]).shape == (0, 6)

expected = -x[:, 1::2]
ops.neg(x[:, 1::2], x[:, ::2])
assert torch.equal(x[:, ::2], expected)

negated = x.to(torch.complex64).conj().imag
for unusable in (
    negated,
    negated.detach(),
    torch._neg_view(x),
    torch._neg_view(x).detach(),
    x.to(torch.complex64).conj(),
    x.to_sparse(),
    x.to("meta"),
    x.to(torch.complex64),
):
    with pytest.raises(infini.Error, match=r"^abs: input "):
        ops.abs(unusable)
with pytest.raises(infini.Error, match="out has shape"):
    ops.abs(x, x[0].expand(4, 6))


def versions_added(call, *tensors):
    before = [tensor._version for tensor in tensors]
    call(*tensors)
    return [tensor._version - version for tensor, version in zip(tensors, before, strict=True)]


def ones(count):
    return [torch.ones(2, 4) for _ in range(count)]


def rotate(query, key, table):
    ops.rotary_embedding(torch.arange(2), query, key, table, 4, True)


# Whatever is written gets a new version, and nothing else does.
assert versions_added(ops.add, *ones(2)) == [0, 0]
assert versions_added(ops.add, *ones(3)) == [0, 0, 1]
assert versions_added(ops.Add(*ones(3)), *ones(3)) == [0, 0, 1]
assert versions_added(lambda a, b: ops.abs(a[0], out=b[1]), *ones(2)) == [0, 1]
assert versions_added(lambda a, b: ops.abs(a.numpy(), out=b.detach()), *ones(2)) == [0, 1]
assert versions_added(lambda a, b: ops.fused_add_rms_norm(a, b, None, 1e-6), *ones(2)) == [1, 1]
assert versions_added(lambda a, b, *o: ops.add_rms_norm(a, b, None, *o), *ones(4)) == [0, 0, 1, 1]
assert versions_added(lambda a, b, c: ops.gemm(a, b.T, 1.0, 1.0, c[:, :2]), *ones(3)) == [0, 0, 1]
assert versions_added(rotate, *ones(3)) == [1, 1, 0]
with torch.inference_mode():
    assert ops.neg(*ones(2)).sum() == -8

saved, parameter = torch.ones(3), torch.nn.Parameter(torch.ones(3))
loss = (parameter * saved).sum()
ops.add(saved, saved, out=saved)
with pytest.raises(RuntimeError, match="modified by an inplace operation"):
    loss.backward()

# Nothing has saved this one, but its history no longer describes it.
for part in (lambda tensor: tensor, lambda tensor: tensor[1:], lambda tensor: tensor.chunk(3)[0]):
    hidden = parameter * -2
    earlier = hidden.sum()
    ops.relu(part(hidden), out=part(hidden))
    assert not part(hidden).any()
    with pytest.raises(infini.Error, match="overwrote"):
        hidden.sum().backward()
    assert torch.autograd.grad(earlier, parameter)[0].tolist() == [-2, -2, -2]
ops.add(parameter, parameter, out=parameter)  # As an optimiser does.
assert torch.autograd.grad((parameter**2).sum(), parameter)[0].tolist() == [4, 4, 4]

original = torch.ones(3)
ops.neg(original, out=torch._lazy_clone(original))  # They share memory until one is written.
assert original.tolist() == [1, 1, 1]

model = infini.load(
    onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 20]> g (float[n, m] x) => (float[n, m] y) {y = Neg(x)}'
    )
)
for view in (negated, negated.detach(), torch._neg_view(x).detach(), torch._neg_view(x.bfloat16())):
    np.testing.assert_array_equal(model.run({"x": view})["y"], -view.resolve_neg().float().numpy())


def shrunk(view_of, size):
    view = view_of(torch.ones(1000, 4))
    view.untyped_storage().resize_(size)
    return view


for view_of, needed in [
    (lambda tensor: tensor, 16000),
    (lambda tensor: tensor[500:], 16000),
    (lambda tensor: tensor[2:9, ::2].T, 140),
    (lambda tensor: tensor[7].expand(3, 4), 128),
]:
    for call in [
        ops.neg,
        lambda view: ops.cat([view, view]),
        lambda view: model.run({"x": view})["y"],
        lambda view: infini.DeviceArray(view, "cpu").numpy(),
    ]:
        assert (abs(call(shrunk(view_of, needed))) == 1).all()
        for size in (needed - 1, 0):
            with pytest.raises(infini.Error, match="freed or shrunk"):
                call(shrunk(view_of, size))
with pytest.raises(infini.Error, match=r"^neg: out .* freed or shrunk"):
    ops.neg(torch.ones(4), shrunk(lambda tensor: tensor[9], 0))
with pytest.raises(infini.Error, match=r'^input "x" .* freed or shrunk'):
    model.run({"x": [shrunk(lambda tensor: tensor[9], 0)]})

array = infini.DeviceArray(np.float32([1, 2]), "cpu")
assert torch.from_dlpack(array).data_ptr() == array.data_ptr()
assert torch.from_dlpack(array, copy=True).data_ptr() != array.data_ptr()
