"""Each operator, beside the fastest way that we know to write it in eager PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from infini import ops
from torch import Tensor
from torch.nn import functional

HIDDEN = 4096
HEAD_SIZE = 128
EPS = 1e-6
# The operators that PyTorch composes from several, whose geometric mean is reported.
FUSED = (
    "rms_norm",
    "add_rms_norm",
    "fused_add_rms_norm",
    "swiglu",
    "silu_and_mul",
    "causal_softmax",
    "rotary_embedding",
)

Pair = tuple[Callable[[], Any], Callable[[], Any]]


class Cases:
    """A method per operator gives Infini's call and PyTorch's, which write to separate tensors."""

    def __init__(self, rows: int, dtype: torch.dtype) -> None:
        self.rows, self.dtype = rows, dtype
        self.x, self.y = self.random(rows, HIDDEN), self.random(rows, HIDDEN)
        self.weight = self.random(HIDDEN)
        self.own, self.baseline = torch.empty_like(self.x), torch.empty_like(self.x)

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape).to(self.dtype)

    def _alike(self, name: str, *arguments: Any) -> Pair:
        return (
            partial(getattr(ops, name), *arguments, out=self.own),
            partial(getattr(torch, name), *arguments, out=self.baseline),
        )

    def add(self) -> Pair:
        return self._alike("add", self.x, self.y)

    def mul(self) -> Pair:
        return self._alike("mul", self.x, self.y)

    def abs(self) -> Pair:
        return self._alike("abs", self.x)

    def clamp(self) -> Pair:
        return self._alike("clamp", self.x, -1.0, 1.0)

    def exp(self) -> Pair:
        return self._alike("exp", self.x)

    def cast(self) -> Pair:
        to = torch.float16 if self.dtype == torch.float32 else torch.float32
        return partial(ops.cast, self.x, self.own.to(to)), partial(
            self.baseline.to(to).copy_, self.x
        )

    def cat(self) -> Pair:
        self.own, self.baseline = (self.random(self.rows, 2 * HIDDEN) for _ in range(2))
        return self._alike("cat", [self.x, self.y], 1)

    def gemm(self) -> Pair:
        b = self.random(HIDDEN, HIDDEN)
        return (
            partial(ops.gemm, self.x, b, self.y, 0.5, 2.0, out=self.own),
            partial(torch.addmm, self.y, self.x, b, alpha=0.5, beta=2.0, out=self.baseline),
        )

    def matmul(self) -> Pair:
        return self._alike("matmul", self.x, self.random(HIDDEN, HIDDEN))

    def linear(self) -> Pair:
        weight = self.random(HIDDEN, HIDDEN)
        return (
            partial(ops.linear, self.x, weight, self.weight, self.own),
            partial(torch.addmm, self.weight, self.x, weight.T, out=self.baseline),
        )

    def _torch_rms_norm(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, (HIDDEN,), self.weight, EPS)

    def rms_norm(self) -> Pair:
        return partial(ops.rms_norm, self.x, self.weight, EPS, self.own), partial(
            self._torch_rms_norm, self.x
        )

    def add_rms_norm(self) -> Pair:
        total = torch.empty_like(self.x)
        return (
            lambda: ops.add_rms_norm(self.x, self.y, self.weight, EPS, self.own, total)[0],
            lambda: self._torch_rms_norm(torch.add(self.x, self.y, out=self.baseline)),
        )

    def fused_add_rms_norm(self) -> Pair:
        x, residual = self.x.clone(), self.y.clone()
        return (
            lambda: ops.fused_add_rms_norm(x, residual, self.weight, EPS) or x,
            lambda: self._torch_rms_norm(self.y.add_(self.x)),
        )

    def swiglu(self) -> Pair:
        return partial(ops.swiglu, self.x, self.y, self.own), lambda: functional.silu(self.y).mul_(
            self.x
        )

    def silu_and_mul(self) -> Pair:
        both = self.random(self.rows, 2 * HIDDEN)
        gate, up = both.chunk(2, -1)
        return partial(ops.silu_and_mul, both, self.own), lambda: functional.silu(gate).mul_(up)

    def causal_softmax(self) -> Pair:
        mask = torch.full_like(self.x, -torch.inf).triu(HIDDEN - self.rows + 1)
        return (
            partial(ops.causal_softmax, self.x, self.own),
            lambda: torch.softmax(torch.add(self.x, mask, out=self.baseline), -1),
        )

    def rotary_embedding(self) -> Pair:
        positions = torch.randperm(2048)[: self.rows]
        angles = torch.randn(2048, HEAD_SIZE // 2)
        cache = torch.cat([angles.cos(), angles.sin()], -1).to(self.dtype)
        query, key = self.x.clone(), self.y.clone()

        def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> None:
            first, second = x.view(self.rows, -1, HEAD_SIZE).chunk(2, -1)
            rotated = first * sin
            first.mul_(cos).addcmul_(second, sin, value=-1)
            torch.addcmul(rotated, second, cos, out=second)

        def baseline() -> Tensor:
            cos, sin = cache.index_select(0, positions).unsqueeze(1).chunk(2, -1)
            rotate(self.x, cos, sin)
            rotate(self.y, cos, sin)
            return self.x

        return (
            lambda: ops.rotary_embedding(positions, query, key, cache, HEAD_SIZE, True) or query,
            baseline,
        )


NAMES = [name for name in vars(Cases) if name in ops.__all__]
