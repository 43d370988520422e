"""What the operators ask Python about other libraries' objects. PyTorch is never imported here."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import ml_dtypes  # noqa: F401  # It teaches NumPy the name "bfloat16".
import numpy as np

from infini._device_array import DeviceArray
from infini._devices import FallbackWarning
from infini._torch import is_torch_class


def _type_name(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


def _place_of(tensor: Any) -> tuple[str, int | None]:
    if isinstance(tensor, DeviceArray):
        return tensor.device, tensor.stream
    device = f"{tensor.device.type}:{tensor.device.index or 0}"
    if is_torch_class(type(tensor)) and tensor.is_cuda:
        return device, sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream
    return device, None


def describe_tensor(tensor: Any) -> tuple[int, list[int], list[int], str, str, int | None]:
    """The address, shape, strides, type, device and stream of one with PyTorch's accessors."""
    dtype = _type_name(tensor.dtype)
    return tensor.data_ptr(), [*tensor.shape], [*tensor.stride()], dtype, *_place_of(tensor)


def warn_of_fallback(operator: str, device: str) -> None:
    warnings.warn(
        f"{operator} falls back from {device} to the CPU; pass fallback=False for the reason, or "
        "fallback=True if that is meant",
        FallbackWarning,
        stacklevel=2,
    )


def export_dlpack(tensor: Any) -> object:
    try:
        return tensor.__dlpack__(max_version=(1, 0))
    except TypeError:  # It knows only DLPack 0.x.
        return tensor.__dlpack__()


def simplify(value: object) -> object:
    """A plain number, string or list that means the same, or else the value itself."""
    if isinstance(value, np.generic):
        item = value.item()
        return item if isinstance(item, int | float) else value
    if isinstance(value, range):
        return list(value)
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, type) and issubclass(value, np.generic | int | float):
        return np.dtype(value).name
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].dtype):
        return _type_name(value)
    return value


def allocate(like: Any, shape: Sequence[int], dtype: str, is_on_cpu: bool, stream: int) -> object:
    """A PyTorch tensor or a DeviceArray beside one, or else a NumPy array. None if none will do."""
    if isinstance(like, list | tuple):
        like = like[0]
    if isinstance(like, DeviceArray):
        return DeviceArray.empty(shape, dtype, like.device, stream)
    if is_torch_class(type(like)):
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    return np.empty(shape, dtype) if is_on_cpu else None
