"""Operators on NumPy, PyTorch and DLPack tensors, which are never copied.

Each function returns its outputs, and allocates those that are left out. `gemm` has the class
`Gemm` beside it, which prepares a call once, and so on. Every failure is an `infini.Error`.
"""

from infini._operators import Operator, define_all, get_num_threads, last_kernel, set_num_threads

_defined = define_all()
globals().update(_defined)
__all__ = ["Operator", "get_num_threads", "last_kernel", "set_num_threads"]
__all__.extend(_defined)
del define_all
