"""Makes a model from calls, with no file."""

from __future__ import annotations

import functools
import operator
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from infini import _core
from infini._binding import as_words, encoded
from infini._core import InputError
from infini._devices import FallbackWarning
from infini._model import Model
from infini._options import LoadOptions
from infini._tensors import TensorSpec, as_array, as_input, dtype_named

#: A list is of sizes or axes: whole numbers and integer values, joined into one int64 tensor.
Operand: TypeAlias = "GraphValue | float | NDArray[Any] | np.generic | Sequence[GraphValue | int]"


@dataclass(frozen=True)
class _Schema:
    summary: str
    #: "required", "optional" or "repeated", by name.
    inputs: dict[str, str]
    defaults: dict[str, Any]

    def text(self, name: str) -> str:
        forms = {"required": "{}", "optional": "{}=None", "repeated": "*{}"}
        parameters = [forms[presence].format(key) for key, presence in self.inputs.items()]
        parameters += [f"{key}={default!r}" for key, default in self.defaults.items()]
        return f"{name}({', '.join(parameters)}): {self.summary}"


def _schemas() -> dict[str, _Schema]:
    return {
        name: _Schema(summary, dict(inputs), defaults)
        for name, summary, inputs, defaults in _core.describe_operators()
    }


def _int64(number: Any, what: str) -> int:
    if not hasattr(number, "__index__") or np.ndim(number) > 0 or not -(2**63) <= number < 2**63:
        raise InputError(f"{what} must be a whole number that fits an int64, but is {number!r}")
    return operator.index(number)


def _type_name(dtype: DTypeLike) -> str:
    try:
        return (dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)).name
    except (TypeError, ValueError, AttributeError):
        raise InputError(f"{dtype!r} is no element type") from None


def _attribute(name: str, value: Any) -> _core._Attribute:
    def number(item: Any) -> int | float:
        if isinstance(item, float | np.floating):
            return float(item)
        return _int64(bool(item) if isinstance(item, np.bool_) else item, f'attribute "{name}"')

    if isinstance(value, str):
        return value
    if isinstance(value, np.dtype | type):
        return _type_name(value)
    if not isinstance(value, list | tuple | range):
        return number(value)
    numbers = [number(item) for item in value]
    return numbers if all(isinstance(n, int) for n in numbers) else [float(n) for n in numbers]


class GraphBuilder:
    """Makes a `Model` from calls, with no file. It is experimental, and may change in any release.

    It takes the options of `infini.load`. Each call checks types and shapes at once, and after its
    error the graph is as it was. It serves one call at a time.
    """

    def __init__(self, device: str = "cpu", **options: Any) -> None:
        self._core = _core.GraphBuilder(LoadOptions(device, **options).to_core())

    @staticmethod
    def operators() -> dict[str, str]:
        """Returns the inputs, attributes and meaning of each operator that `apply` takes."""
        return {name: schema.text(name) for name, schema in _schemas().items()}

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None]) -> GraphValue:
        """Adds an input. A dynamic axis is a name or None, and axes of one name must be equal."""
        if not isinstance(name, str):
            raise InputError(f"an input's name must be a string, but is {name!r}")
        if not isinstance(shape, list | tuple):
            raise InputError(f'input "{name}": the shape must be a list, but is {shape!r}')
        axes: list[int | bytes] = [
            encoded(axis or "") if isinstance(axis, str | None) else _int64(axis, "a size")
            for axis in shape
        ]
        return GraphValue(self, self._core.input(encoded(name), _type_name(dtype), axes))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> GraphValue:
        """Adds a copy of an array. A `dtype` converts it by the rules for a model's inputs."""
        if dtype is None:
            try:
                value = as_array(value)
            except (TypeError, ValueError, RuntimeError, BufferError) as error:
                raise InputError(f"a constant cannot be read as an array: {error}") from None
            dtype = value.dtype
            if dtype.kind in "OSU" or dtype.itemsize > 8:
                raise InputError(f"a constant must hold real numbers or booleans, not {dtype}")
        name = _type_name(dtype)
        array = as_input(value, TensorSpec("constant", dtype_named(name), None))
        return GraphValue(self, self._core.constant(name, as_words(array)))

    def constant_in_file(
        self, path: str | os.PathLike[str], offset: int, dtype: DTypeLike, shape: Sequence[int]
    ) -> GraphValue:
        """Adds a dense tensor that lies in a file, and is read only when it is needed."""
        if _int64(offset, "the offset") < 0:
            raise InputError(f"the offset cannot be negative, but is {offset}")
        sizes = [_int64(size, "a size") for size in shape]
        core = self._core.constant_in_file(os.fsencode(path), int(offset), _type_name(dtype), sizes)
        return GraphValue(self, core)

    def apply(self, op: str, /, *inputs: Operand | None, **named: Any) -> GraphValue:
        """Adds a core operator, and returns its first output.

        Args:
            op: One of `operators()`.
            inputs: Values, arrays, numbers, lists of sizes or axes, or None for an omitted one. A
                number takes the type of the last value among the data inputs, and must fit it.
            named: Attributes, and further inputs by name.
        """
        return self.apply_for_all(op, *inputs, **named)[0]

    def apply_for_all(self, op: str, /, *inputs: Operand | None, **named: Any) -> list[GraphValue]:
        """As `apply`, for all the outputs of an operator such as `top_k`."""
        if not isinstance(op, str):
            raise InputError(f"an operator is given by its name, not as {op!r}")
        given = list(inputs)
        for position, name in enumerate(self._input_names.get(op, ()) if named else ()):
            if name not in named:
                continue
            if position < len(inputs):
                raise InputError(f'{op}: the input "{name}" is given twice')
            given += [None] * (position - len(given)) + [named.pop(name)]
        attributes = [(name, _attribute(name, value)) for name, value in named.items()]
        results = self._core.apply(op, [self._operand(each) for each in given], attributes)
        return [GraphValue(self, result) for result in results]

    def build(self, outputs: Mapping[str, GraphValue]) -> Model:
        """Optimises and compiles what these outputs need, and returns the model.

        The model takes over the graph, so any later call is an error.
        """
        if not isinstance(outputs, Mapping) or not all(
            isinstance(value, GraphValue) for value in outputs.values()
        ):
            raise InputError(f"the outputs must be a dict of values by name, but are {outputs!r}")
        core, warning = self._core.build([(encoded(n), v._core) for n, v in outputs.items()])
        if warning:
            warnings.warn(warning, FallbackWarning, stacklevel=2)
        return Model(core)

    @functools.cached_property
    def _input_names(self) -> dict[str, list[str]]:
        return {name: list(schema.inputs) for name, schema in _schemas().items()}

    def _operand(self, given: Any) -> _core._Operand:
        if given is None:
            return None
        if isinstance(given, GraphValue):
            return given._core
        if isinstance(given, float):
            return float(given)
        if isinstance(given, int):
            return _int64(given, "an integer")
        if isinstance(given, list | tuple | range):
            if any(isinstance(part, float) for part in given):
                raise InputError(f"a list holds sizes or axes; give {given!r} as an array")
            return self._core.join(
                [
                    part._core if isinstance(part, GraphValue) else _int64(part, "a list's item")
                    for part in given
                ]
            )
        return self.constant(given)._core


class GraphValue:
    """A tensor of a `GraphBuilder`: an input, a constant or an operator's result.

    Arithmetic and comparisons add operators, which broadcast as in NumPy.
    """

    # NumPy then leaves `array + value` to the methods here.
    __array_ufunc__ = None

    def __init__(self, builder: GraphBuilder, core: _core.GraphValue) -> None:
        self._builder, self._core = builder, core

    @property
    def builder(self) -> GraphBuilder:
        """The graph that it belongs to."""
        return self._builder

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return dtype_named(self._core.dtype())

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """Its sizes as far as they are known, as in `TensorSpec`."""
        return self._core.shape()

    def size(self, axis: int) -> GraphValue:
        """Returns the size of an axis, as an int64 value of shape [1]."""
        return GraphValue(self._builder, self._core.size(_int64(axis, "the axis")))

    def reshape(self, shape: Sequence[GraphValue | int]) -> GraphValue:
        """Returns it in another shape. One size may be -1, and 0 means 0."""
        return self._builder.apply("reshape", self, shape, allow_zero=True)

    def transpose(self, permutation: Sequence[int]) -> GraphValue:
        """Returns it with its axes in this order."""
        return self._builder.apply("transpose", self, permutation=permutation)

    def cast(self, to: DTypeLike) -> GraphValue:
        """Returns it in another element type."""
        return GraphValue(self._builder, self._core.cast(_type_name(to)))

    def __add__(self, other: Operand) -> GraphValue:
        return self._builder.apply("add", self, other)

    def __radd__(self, other: Operand) -> GraphValue:
        return self._builder.apply("add", other, self)

    def __sub__(self, other: Operand) -> GraphValue:
        return self._builder.apply("sub", self, other)

    def __rsub__(self, other: Operand) -> GraphValue:
        return self._builder.apply("sub", other, self)

    def __mul__(self, other: Operand) -> GraphValue:
        return self._builder.apply("mul", self, other)

    def __rmul__(self, other: Operand) -> GraphValue:
        return self._builder.apply("mul", other, self)

    def __truediv__(self, other: Operand) -> GraphValue:
        return self._builder.apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> GraphValue:
        return self._builder.apply("div", other, self)

    def __pow__(self, other: Operand) -> GraphValue:
        return self._builder.apply("pow", self, other)

    def __rpow__(self, other: Operand) -> GraphValue:
        return self._builder.apply("pow", other, self)

    def __matmul__(self, other: Operand) -> GraphValue:
        return self._builder.apply("matmul", self, other)

    def __rmatmul__(self, other: Operand) -> GraphValue:
        return self._builder.apply("matmul", other, self)

    def __lt__(self, other: Operand) -> GraphValue:
        return self._builder.apply("less", self, other)

    def __le__(self, other: Operand) -> GraphValue:
        return self._builder.apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> GraphValue:
        return self._builder.apply("less", other, self)

    def __ge__(self, other: Operand) -> GraphValue:
        return self._builder.apply("less_equal", other, self)

    def __eq__(self, other: Operand) -> GraphValue:  # type: ignore[override]
        return self._builder.apply("equal", self, other)

    def __ne__(self, other: Operand) -> GraphValue:  # type: ignore[override]
        return self._builder.apply("logical_not", self == other)

    # By identity, as for PyTorch's tensors, so that a value can be a key.
    __hash__ = object.__hash__

    def __neg__(self) -> GraphValue:
        return self._builder.apply("neg", self)

    def __bool__(self) -> NoReturn:
        raise InputError('a value has no elements until the run; choose with the operator "where"')

    def __repr__(self) -> str:
        return f"<infini.GraphValue {TensorSpec('', self.dtype, self.shape).type_text()}>"
