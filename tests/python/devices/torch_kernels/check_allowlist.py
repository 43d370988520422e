"""A build of PyTorch's kernels with INFINI_TORCH_OPERATORS=abs;clamp;exp."""

import infini
import numpy as np
from infini import ops


def test_it_has_just_those(g):
    names = infini._core.operator_names()
    served = [name for name in names if 8 in infini._core.list_implementations(name, "cpu")]
    assert served == ["abs", "clamp", "exp"]
    x, on_torch = g.random(9), {"implementation_index": 8}
    y = ops.exp(ops.clamp(ops.abs(x, **on_torch), 0.5, 1.0, **on_torch), **on_torch)
    np.testing.assert_allclose(y, np.exp(np.clip(abs(x), 0.5, 1)), 1e-6)
