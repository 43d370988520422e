"""Operators on NumPy, PyTorch and DLPack tensors, which are never copied.

Each function returns its outputs, and allocates those that are left out. `gemm` has the class
`Gemm` beside it, which prepares a call once, and so on. Every failure is an `infini.Error`.
"""

from infini import _operators
from infini._operators import Operator, get_num_threads, last_kernel, set_num_threads

_defined = _operators.define_all()
globals().update(_defined)
__all__ = ["Operator", "get_num_threads", "last_kernel", "set_num_threads"]
__all__.extend(_defined)


def __getattr__(name: str) -> object:
    return _operators.find_in_modules(name, globals())
