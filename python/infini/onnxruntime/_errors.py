"""ONNX Runtime's exceptions. Each that is raised is also one of the kinds of `infini.Error`."""

import contextlib
from collections.abc import Iterator

from infini._core import (
    DeviceError,
    Error,
    InputError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)


class Fail(Error):
    """A model cannot be loaded or run."""


class InvalidArgument(InputError, ValueError):
    """An input, an output's name or an option is wrong."""


class NoSuchFile(ModelError):
    """The model's file does not exist."""


# ONNX Runtime draws the lines between these elsewhere than Infini, so each catches any Fail.
EngineError = EPFail = InvalidGraph = InvalidProtobuf = ModelLoaded = NoModel = Fail
NotImplemented = RuntimeException = Fail
DeviceReset = ModelLoadCanceled = ModelRequiresCompilation = NotFound = Fail


class ModelFail(Fail, ModelError):
    """The model's file is damaged or invalid."""


class UnsupportedFail(Fail, UnsupportedError):
    """Infini cannot run the model, or not on this device."""


class InputFail(Fail, InputError):
    """An operator refuses what the inputs lead to, or a call comes at the wrong time."""


class DeviceFail(Fail, DeviceError):
    """The device is absent, or has failed."""


class OutOfMemoryFail(Fail, OutOfMemoryError):
    """The host or the device has too little memory."""


FAILS: dict[type[Error], type[Fail]] = {
    ModelError: ModelFail,
    UnsupportedError: UnsupportedFail,
    InputError: InputFail,
    DeviceError: DeviceFail,
    OutOfMemoryError: OutOfMemoryFail,
}


def retyped(error: Error, kind: type[Error] | None = None) -> Error:
    """Without a `kind`, it becomes the Fail of its own."""
    kind = kind or next(fail for own, fail in FAILS.items() if isinstance(error, own))
    result = kind(*error.args)
    result.vendor_code = error.vendor_code
    return result


@contextlib.contextmanager
def retyping(kind: type[Error] | None = None) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise retyped(error, kind) from None
