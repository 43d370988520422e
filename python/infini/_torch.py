"""What PyTorch's tensors need beyond their memory. PyTorch is never imported here."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from infini._core import InputError, UnsupportedError


def is_torch_class(kind: type) -> bool:
    return issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ()))


def check_storage(tensor: Any) -> None:
    """PyTorch keeps a tensor's shape when its storage is freed, and `numpy()` does not check."""
    if tensor.numel() == 0:
        return
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size()
    if (held := tensor.untyped_storage().nbytes()) < needed:
        raise InputError(
            f"it needs {needed} bytes of its storage, which was freed or shrunk and has {held}"
        )


def library_path() -> bytes:
    return os.fsencode(sys.modules["torch"]._C.__file__)


def version_incrementer() -> Callable[[tuple[Any]], object]:
    """Returns what notes a write to the one tensor in a tuple."""
    torch = sys.modules["torch"]
    if torch.__version__ < "2.6":
        return lambda tensors: torch.autograd.graph.increment_version(*tensors)
    # The public function only calls this one, and takes three times as long.
    incrementer: Callable[[tuple[Any]], object] = torch._C._increment_version
    return incrementer


@functools.cache
def _overwriting_function() -> Any:
    class OverwrittenByInfini(sys.modules["torch"].autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, tensor: Any) -> Any:
            context.mark_dirty(tensor)
            return tensor

        @staticmethod
        def backward(_context: Any, _gradient: Any) -> None:
            raise UnsupportedError(
                "the gradient passes through a tensor that an operator of infini.ops overwrote, "
                "and those have no derivatives; use PyTorch's operator there"
            )

    return OverwrittenByInfini


def end_history(tensor: Any) -> None:
    """Makes it an error to differentiate the tensor's new values as if they were its old ones."""
    base = tensor if tensor._base is None else tensor._base
    if base.grad_fn is not None and sys.modules["torch"].is_grad_enabled():
        _overwriting_function().apply(base)
