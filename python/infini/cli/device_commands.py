"""What `infini devices`, `infini operators` and `infini check` do."""

from __future__ import annotations

import argparse
import platform
from collections import Counter

import infini
from infini import _conformance, _core
from infini.cli.terminal import show


def _print_status(status: infini.DeviceStatus) -> None:
    state = f"{status.count} device(s)" if status.count else f"absent: {status.reason}"
    show(f"{status.name:10} {state}")
    details = [f"tried {path}" for path in status.tried]
    if status.library:
        details.append(f"library {status.library}")
    if status.capabilities:
        details.append(f"has {', '.join(status.capabilities)}")
    for detail in details:
        show(f"{'':10}   {detail}")


def devices(arguments: argparse.Namespace) -> None:
    statuses = sorted(infini.devices(), key=lambda status: status.count == 0)
    if arguments.verbose:
        for status in statuses:
            _print_status(status)
        return
    show(f"{'device':10} {'count':>5}  status")
    for status in statuses:
        show(f"{status.name:10} {status.count:5}  {_short_status(status)}")
    show("pass --verbose for the libraries, and the paths that were tried")


def _short_status(status: infini.DeviceStatus) -> str:
    if status.count == 0:
        return "its library was not found" if status.tried else status.reason
    return f"ready, with {infini.cpu_instruction_set()}" if status.name == "cpu" else "ready"


def _support(operator: str, device: str) -> str:
    if _core.list_implementations(operator, device):
        return "kernel"
    return "decomposition" if _core.has_decomposition(operator) else "fallback"


def operators(_: argparse.Namespace) -> None:
    """The support table: how each device that is present runs each operator."""
    _core.load_cpu_modules()
    present = [status.name for status in infini.devices() if status.count]
    rows = [["operator", *present]]
    for name in sorted(_core.operator_names()):
        rows.append([name, *(_support(name, device) for device in present)])
    for name, *cells in rows:
        show(f"{name:24} {' '.join(f'{cell:14}' for cell in cells)}".rstrip())


def check(arguments: argparse.Namespace) -> None:
    """Each name is printed before its check runs, so a crash or a hang shows where it was."""
    print(
        f"infini {infini.__version__} on {platform.platform()}, checking {arguments.device}",
        flush=True,
    )
    _print_status(infini.DeviceStatus(*_core.device_status(arguments.device)))
    _core.check_runtime(arguments.device, _core.runtime_checks()[0])  # Refuses an absent device.
    print()
    results = []
    for part, name, run in _conformance.pending_checks(arguments.device):
        print(f"{part:9} {name:22} ", end="", flush=True)
        results.append(result := infini.CheckResult(part, name, *run()))
        outcome = "FAILED" if result.outcome == "failed" else result.outcome
        show(f"{outcome:14} {result.detail}".rstrip())

    counts = Counter(result.outcome for result in results)
    fallbacks = sum(result.outcome == "passed" and "cpu:" in result.detail for result in results)
    print(
        f"\n{counts['passed']} passed, {counts['failed']} failed, {counts['not supported']} not "
        f"supported; {fallbacks} operator(s) fell back to the CPU"
    )
    if counts["failed"]:
        raise infini.DeviceError(f"{arguments.device} failed {counts['failed']} check(s)")
