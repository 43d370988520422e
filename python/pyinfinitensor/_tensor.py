"""The tensors and operators of a graph."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
import onnx
from infini import DeviceArray, InputError, _tensors
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from pyinfinitensor._expansions import EXPANSIONS

# A value is replaced and never changed, so any number of tensors may share it.
Value: TypeAlias = NDArray[Any] | DeviceArray | onnx.TensorProto
Shape: TypeAlias = tuple[int, ...]

_STANDARD_TYPES = sorted({schema.name for schema in onnx.defs.get_all_schemas()} - {*EXPANSIONS})
OpTypeId = enum.Enum("OpTypeId", ["Unknown", *_STANDARD_TYPES, *EXPANSIONS])  # type: ignore[misc]

_fuids = itertools.count(1)


def as_array(value: Value) -> NDArray[Any]:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.numpy() if isinstance(value, DeviceArray) else value


def numpy_type(dtype: int) -> np.dtype[Any]:
    if dtype not in helper.get_all_tensor_dtypes() or dtype == onnx.TensorProto.STRING:
        raise InputError(f"{dtype!r} is not the ONNX number of a numeric type")
    return helper.tensor_dtype_to_np_dtype(dtype)


class Owner(Protocol):
    """What a tensor needs from its graph."""

    def _note_change(self) -> None:
        """The graph must be loaded again before its next run."""

    def _infer_shape(self, tensor: Tensor) -> None:
        """Sets the shape of a tensor that an operator makes."""

    def _infer_types(self) -> None:
        """Sets the type of every such tensor."""

    def _recompute(self, tensor: Tensor) -> None:
        """Sets the value that it had in the last run, if there was one."""


class Tensor:
    """A value of a graph. It holds zeros until something is copied in or computed."""

    def __init__(self, graph: Owner, name: str) -> None:
        self._graph, self._name, self._fuid = graph, name, next(_fuids)
        # For a tensor that an operator makes, these three are found when they are asked for.
        self._shape: Shape | None = None
        self._dtype: np.dtype[Any] | None = None
        self._value: Value | None = None
        self._source: Operator | None = None
        self._has_target = self._is_weight = self._is_output = False

    def shape(self) -> list[int]:
        """Returns the sizes. One that depends on data is known only after a run."""
        if self._shape is None:
            self._graph._infer_shape(self)
        return list(self._shape or ())

    def dtype(self) -> int:
        """Returns the ONNX number of its type."""
        return int(helper.np_dtype_to_tensor_dtype(self._numpy_type()))

    def fuid(self) -> int:
        """Returns a number that no other tensor has."""
        return self._fuid

    def src(self) -> Operator | None:
        """Returns the operator that makes it."""
        return self._source

    def has_target(self) -> bool:
        """Returns whether an operator reads it."""
        return self._has_target

    def set_weight(self) -> None:
        """Makes it a constant, which is faster in a run and slower to change."""
        self._set_role(is_weight=self._source is None)

    def set_input(self) -> None:
        """Undoes `set_weight`."""
        self._set_role(is_weight=False)

    def set_output(self) -> None:
        """Has every run keep its value, though operators read it."""
        self._is_output = True
        self._graph._note_change()

    def copyin_numpy(self, array: ArrayLike) -> None:
        """Copies from an array of exactly its shape and type, with any strides."""
        given = _tensors.as_array(array)
        self._require("copyin_numpy", given.dtype.newbyteorder("="), given.shape)
        self._assign(np.array(given, self._numpy_type(), order="C"))

    def copyout_numpy(self) -> NDArray[Any]:
        """Returns a fresh array in C order."""
        return np.array(as_array(self._current()), order="C")

    def copy_data(self, other: Tensor) -> None:
        """Copies from a tensor of the same type and number of elements."""
        if not isinstance(other, Tensor):
            raise InputError(f"copy_data needs a Tensor, not {type(other).__name__}")
        value = other._current()
        if other.shape() != self.shape() and np.prod(other.shape()) == np.prod(self.shape()):
            self.copyin_numpy(as_array(value).reshape(self.shape()))
            return
        self._require("copy_data", other._numpy_type(), other.shape())
        self._assign(as_array(value) if isinstance(value, onnx.TensorProto) else value)

    def copyin_float(self, values: Sequence[float]) -> None:
        """Copies from a flat list, into a float32 tensor."""
        self._copy_in("copyin_float", np.float32, np.float32, values)

    def copyin_float16(self, values: Sequence[int]) -> None:
        """Copies from a flat list of the elements' bits."""
        self._copy_in("copyin_float16", np.float16, np.uint16, values)

    def copyin_int8(self, values: Sequence[int]) -> None:
        """Copies from a flat list."""
        self._copy_in("copyin_int8", np.int8, np.int8, values)

    def copyin_uint8(self, values: Sequence[int]) -> None:
        """Copies from a flat list."""
        self._copy_in("copyin_uint8", np.uint8, np.uint8, values)

    def copyin_int32(self, values: Sequence[int]) -> None:
        """Copies from a flat list."""
        self._copy_in("copyin_int32", np.int32, np.int32, values)

    def copyin_int64(self, values: Sequence[int]) -> None:
        """Copies from a flat list."""
        self._copy_in("copyin_int64", np.int64, np.int64, values)

    def copyout_float(self) -> list[float]:
        """Returns the elements of a float32 tensor, as a flat list."""
        return self._copy_out("copyout_float", np.float32, np.float32)

    def copyout_float16(self) -> list[int]:
        """Returns the elements' bits, as a flat list."""
        return self._copy_out("copyout_float16", np.float16, np.uint16)

    def copyout_int8(self) -> list[int]:
        """Returns a flat list."""
        return self._copy_out("copyout_int8", np.int8, np.int8)

    def copyout_uint8(self) -> list[int]:
        """Returns a flat list."""
        return self._copy_out("copyout_uint8", np.uint8, np.uint8)

    def copyout_int32(self) -> list[int]:
        """Returns a flat list."""
        return self._copy_out("copyout_int32", np.int32, np.int32)

    def copyout_int64(self) -> list[int]:
        """Returns a flat list."""
        return self._copy_out("copyout_int64", np.int64, np.int64)

    def printData(self) -> None:
        """Prints its elements."""
        print(self.copyout_numpy())

    def __repr__(self) -> str:
        return f'<Tensor "{self._name}", fuid {self._fuid}>'

    def _numpy_type(self) -> np.dtype[Any]:
        if self._dtype is None:
            self._graph._infer_types()
        return np.dtype(self._dtype)

    def _current(self) -> Value:
        if self._value is None and self._source is not None:
            self._graph._recompute(self)
        return np.zeros(self.shape(), self._numpy_type()) if self._value is None else self._value

    def _assign(self, value: Value) -> None:
        self._value = value
        if self._is_weight:
            self._graph._note_change()

    def _set_role(self, is_weight: bool) -> None:
        if is_weight != self._is_weight:
            self._is_weight = is_weight
            if isinstance(self._value, onnx.TensorProto):
                self._value = as_array(self._value)
            self._graph._note_change()

    def _require(self, method: str, dtype: np.dtype[Any], shape: Sequence[int]) -> None:
        if (dtype, list(shape)) != (self._numpy_type(), self.shape()):
            raise InputError(
                f'{method}: tensor "{self._name}" is {self._numpy_type()}{self.shape()}, which '
                f"{dtype}{list(shape)} does not fit"
            )

    def _copy_in(self, method: str, dtype: type, listed_as: type, values: Sequence[Any]) -> None:
        given = np.asarray(values)
        fits = given.size == np.prod(self.shape())
        self._require(method, np.dtype(dtype), self.shape() if fits else given.shape)
        is_whole = given.dtype.kind in "biu" or given.size == 0
        if not (is_whole or (given.dtype.kind == "f" and listed_as is np.float32)):
            raise InputError(
                f"{method} needs a list of {np.dtype(listed_as)}, not of {given.dtype}"
            )
        converted: NDArray[Any] = given.astype(listed_as)
        if listed_as is not np.float32 and (changed := converted != given).any():
            raise InputError(
                f"{method}: {np.dtype(listed_as)} cannot hold {given[changed].flat[0]}"
            )
        self._assign(converted.reshape(self.shape()).view(dtype))

    def _copy_out(self, method: str, dtype: type, listed_as: type) -> list[Any]:
        array = self.copyout_numpy()
        self._require(method, np.dtype(dtype), array.shape)
        return list(array.ravel().view(listed_as).tolist())


def tensor_dtype(tensor: Tensor) -> int:
    """Returns the ONNX number of its type."""
    return tensor.dtype()


@dataclass(frozen=True)
class OpType:
    """The kind of an operator."""

    _id: Any

    def id(self) -> Any:
        """Returns a member of OpTypeId."""
        return self._id


@dataclass(eq=False, repr=False)
class Operator:
    """An operator as it was given, before any fusion."""

    _name: str
    _type: str
    _inputs: list[Tensor]
    _outputs: list[Tensor]
    # What it is in standard ONNX.
    _nodes: list[onnx.NodeProto]
    _constants: list[onnx.TensorProto] = field(default_factory=list)
    # What its bodies read.
    _captured: list[Tensor] = field(default_factory=list)
    # The inputs that it writes to, by the names of their new values.
    _updates: dict[str, Tensor] = field(default_factory=dict)

    def op_type(self) -> OpType:
        """Returns its kind."""
        return OpType(OpTypeId.__members__.get(self._type, OpTypeId["Unknown"]))

    def inputs(self) -> list[Tensor]:
        """Returns the tensors that it reads."""
        return list(self._inputs)

    def outputs(self) -> list[Tensor]:
        """Returns those that it makes."""
        return list(self._outputs)

    def __repr__(self) -> str:
        return f'<Operator {self._type} "{self._name}">'
