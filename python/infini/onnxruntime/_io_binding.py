"""IOBinding: inputs and outputs that stay in the caller's memory from run to run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from infini import DeviceArray, Model, TensorSpec
from infini.onnxruntime._errors import InputFail, InvalidArgument, retyping
from infini.onnxruntime._values import OrtValue, device_named, tensor_at


class _Session(Protocol):
    @property
    def model(self) -> Model: ...

    def _run(self, names: list[str], feed: Mapping[str, Any], **options: Any) -> dict[str, Any]: ...


def _spec_named(name: str, specs: list[TensorSpec], kind: str) -> TensorSpec:
    for spec in specs:
        if spec.name == name:
            return spec
    raise InvalidArgument(
        f'the model has no {kind} "{name}"; its {kind}s are {[spec.name for spec in specs]}'
    )


def _checked(value: object, spec: TensorSpec) -> OrtValue:
    """Bound memory is used as it is, so its type must be the model's."""
    if not isinstance(value, OrtValue):
        raise InvalidArgument(f'"{spec.name}" needs an OrtValue, not {type(value).__name__}')
    if value.is_tensor() and value._dtype() != spec.dtype:
        raise InvalidArgument(
            f'"{spec.name}" is {spec.type_text()}, but is bound to {value._dtype()}{value.shape()}'
        )
    return value


class IOBinding:
    """From `InferenceSession.io_binding`. It serves one run at a time."""

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._input_specs = session.model.inputs + session.model.optional_inputs
        self._output_specs = session.model.outputs
        self._inputs: dict[str, OrtValue] = {}
        #: In the order of their binding: memory to fill, or the device of a fresh result.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Each run reads the array as it is then."""
        array = np.asarray(arr_on_cpu)
        self.bind_ortvalue_input(
            name, OrtValue(array.astype(object) if array.dtype.kind in "SU" else array)
        )

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory must be dense, and last as long as it is bound."""
        device = device_named(device_type, device_id)
        with retyping(InvalidArgument):
            tensor = tensor_at(buffer_ptr, shape, element_type, device)
        self.bind_ortvalue_input(name, OrtValue(tensor))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Each run reads the value as it is then."""
        self._inputs[name] = _checked(ortvalue, _spec_named(name, self._input_specs, "input"))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a fresh result on that device."""
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[_spec_named(name, self._output_specs, "output").name] = device
            self._results.pop(name, None)
            return
        if shape is None:
            raise InvalidArgument(f'the buffer for output "{name}" needs its type and shape')
        with retyping(InvalidArgument):
            tensor = tensor_at(buffer_ptr, shape, element_type, device)
        self.bind_ortvalue_output(name, OrtValue(tensor))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Each run fills the value, which must have the result's shape."""
        spec = _spec_named(name, self._output_specs, "output")
        self._outputs[name] = self._results[name] = _checked(ortvalue, spec)

    def get_outputs(self) -> list[OrtValue]:
        """Returns the last run's results, in the order in which they were bound."""
        if self._results.keys() != self._outputs.keys():
            raise InputFail("there are no outputs before run_with_iobinding has succeeded")
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Returns copies of the same."""
        return [
            np.array(value.numpy()) if value.is_tensor() else value._value
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        """Unbinds them all."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Unbinds them all."""
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Does nothing: a run comes after the work of the device's default stream."""

    def synchronize_outputs(self) -> None:
        """Does nothing: the outputs are complete when a run returns."""

    def _run(self, session: _Session) -> None:
        if session is not self._session:
            raise InvalidArgument("the binding belongs to another session")
        if not self._outputs:
            raise InvalidArgument("no output is bound")
        places = {name: place for name, place in self._outputs.items() if isinstance(place, str)}
        buffers = {n: v._value for n, v in self._outputs.items() if isinstance(v, OrtValue)}
        for name in places:
            self._results.pop(name, None)
        results = session._run(
            list(self._outputs),
            self._inputs,
            out=buffers or None,
            keep_on_device=any(place != "cpu" for place in places.values()),
        )
        with retyping():
            for name, place in places.items():
                self._results[name] = OrtValue(_moved(results[name], place))


def _moved(result: Any, device: str) -> Any:
    if isinstance(result, DeviceArray) and result.device != device:
        result = result.numpy()
    is_numeric = isinstance(result, np.ndarray) and result.dtype.kind != "O"
    return DeviceArray(result, device) if is_numeric and device != "cpu" else result
