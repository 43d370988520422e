"""What this machine offers."""

from __future__ import annotations

from dataclasses import dataclass

from infini import _core


@dataclass(frozen=True)
class DeviceStatus:
    """One kind of device: how many are present, and if none, why."""

    name: str
    count: int
    reason: str


def devices() -> list[DeviceStatus]:
    """Returns one entry per kind of device, present or not."""
    return [DeviceStatus(*entry) for entry in _core.devices()]


def cpu_instruction_set() -> str:
    """Returns the instruction set of the CPU kernels, such as "avx2".

    It is the best that the CPU has, at most the one named by the variable INFINI_CPU_ISA.
    """
    return _core.cpu_instruction_set()
