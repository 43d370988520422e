"""Run by test_python_calls.py, where PyTorch is installed."""

import infini
import pytest
import torch
from infini import ops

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
    x.to_sparse(),
    x.to("meta"),
    x.to(torch.complex64),
):
    with pytest.raises(infini.Error, match=r"^abs: input "):
        ops.abs(unusable)
with pytest.raises(infini.Error, match="out has shape"):
    ops.abs(x, x[0].expand(4, 6))
