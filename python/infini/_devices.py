"""What this machine offers."""

from __future__ import annotations

import importlib.util
import os
import sys
from dataclasses import dataclass

from infini import _core

TORCH_IMPLEMENTATION = 8


class FallbackWarning(UserWarning):
    """An operator, or a part of a model, runs on the CPU, since its device has no kernel."""


@dataclass(frozen=True)
class DeviceStatus:
    """One kind of device: how many are present, and if none, why."""

    name: str
    count: int
    reason: str
    #: The vendor's library, if one was found; else the places where it was looked for.
    library: str = ""
    tried: tuple[str, ...] = ()
    #: What its driver offers beyond memory, copies and streams, such as "events".
    capabilities: tuple[str, ...] = ()


def devices() -> list[DeviceStatus]:
    """Returns one entry per kind of device, present or not.

    It starts every vendor's runtime that it finds, and a forked child cannot use some of those.
    """
    return [DeviceStatus(*entry) for entry in _core.devices()]


def load_module(path: str | os.PathLike[str]) -> None:
    """Adds the kernels and operators of a shared library, for models and calls from now on."""
    _core.load_module(path)


def load_torch() -> None:
    """Adds PyTorch's kernels, as implementation index 8. It needs a build with WITH_TORCH.

    From now on they serve any operator that a device has no kernel of Infini's for.
    """
    if importlib.util.find_spec("torch") is not None:
        importlib.import_module("torch")  # With it come its devices' libraries and plug-ins.
    _core.load_torch_module()


def cpu_instruction_set() -> str:
    """Returns the instruction set of the CPU kernels, such as "avx2".

    It is the best that the CPU has, at most the one named by the variable INFINI_CPU_ISA.
    """
    return _core.cpu_instruction_set()


def add_pip_libraries() -> None:
    """Lets the runtime find NVIDIA's pip packages. PyTorch uses those, and the two must agree."""
    for folder in sys.path:
        root = os.path.abspath(os.path.join(folder, "nvidia"))
        if folder and os.path.isdir(root):
            _core.add_sdk_root("nvidia", root)
