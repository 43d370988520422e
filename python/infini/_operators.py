"""What `infini.ops` is made of."""

import operator
from collections.abc import Container
from typing import Any, ClassVar

from infini import _core, _signatures


class Operator:
    """An operator that has checked its arguments and chosen its kernel.

    Build it with the arguments of its function, then call it with tensors of the same types,
    shapes and strides. It keeps its settings, unless a call gives them all anew.
    Any number of threads may call it at once.
    """

    _name: ClassVar[str]

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._prepared = _core.Prepared(self._name, (*arguments, *named.values()), tuple(named))

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._prepared.run((*arguments, *named.values()), tuple(named))

    def workspace_size_in_bytes(self) -> int:
        """The scratch memory that a call uses. The library provides it."""
        return self._prepared.workspace_bytes()

    @classmethod
    def active_implementation_indices(cls, device: str) -> list[int]:
        """The values of `implementation_index` that have a kernel on a device, such as "cpu"."""
        return _core.list_implementations(cls._name, device)

    @classmethod
    def clear_cache(cls) -> None:
        """Drops what this thread has prepared for the operator, or on this base class for all."""
        for each in cls.__subclasses__() if cls is Operator else [cls]:
            if hasattr(each, "_name"):
                _core.clear_cache(each._name)


def last_kernel() -> str:
    """The kernel that served this thread's last call, such as "gemm.avx2".

    After a fallback from another device it starts with "cpu:".
    """
    return _core.last_kernel()


def get_num_threads() -> int:
    """The most CPU threads that one call uses."""
    return _core.thread_count()


def set_num_threads(count: int) -> None:
    """Sets that number for the whole process. It starts as INFINI_NUM_THREADS, or all cores."""
    _core.set_thread_count(operator.index(count))


def define_all(known: Container[str] = ()) -> dict[str, Any]:
    """The function and the class of every operator that is not known, by name."""
    defined: dict[str, Any] = {}
    for function in map(_signatures.Function.of, _core.describe_functions()):
        if function.name in known:
            continue
        defined[function.name] = _core.make_function(function.name, function.builtin_docstring())
        defined[function.class_name] = type(
            function.class_name,
            (Operator,),
            {
                "_name": function.name,
                "__doc__": function.class_docstring(),
                "__module__": "infini.ops",
            },
        )
    return defined


def find_in_modules(name: str, namespace: dict[str, Any]) -> Any:
    """Adds the operators that modules have registered to the namespace, and gives one of them."""
    if not name.startswith("_"):
        _core.load_cpu_modules()
        namespace.update(define_all(known=namespace))
    if name not in namespace:
        raise AttributeError(f"module 'infini.ops' has no attribute '{name}'")
    return namespace[name]
