"""Where ONNX Runtime defines its classes."""

from infini.onnxruntime._io_binding import IOBinding
from infini.onnxruntime._session import InferenceSession
from infini.onnxruntime._values import OrtDevice, OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session"]
