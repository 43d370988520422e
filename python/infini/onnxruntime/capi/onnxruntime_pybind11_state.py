"""ONNX Runtime's exceptions. Each is an `infini.Error` too."""

from infini._core import Error


class Fail(Error):
    """A model cannot be loaded or run."""


class InvalidArgument(Error, ValueError):
    """An input, an output's name or an option is wrong."""


class NoSuchFile(Error):
    """The model's file does not exist."""


# Infini does not tell these apart.
EngineError = EPFail = InvalidGraph = InvalidProtobuf = ModelLoaded = NoModel = Fail
NotImplemented = RuntimeException = Fail
