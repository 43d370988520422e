"""Execution providers, as Infini's devices."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from infini import _core
from infini._devices import FallbackWarning
from infini.onnxruntime._errors import InvalidArgument
from infini.onnxruntime._options import refuse

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_KNOWN_CUDA_OPTIONS = frozenset(
    """device_id use_tf32 arena_extend_strategy cudnn_conv1d_pad_to_nc1d cudnn_conv_algo_search
    cudnn_conv_use_max_workspace do_copy_in_default_stream enable_cuda_graph
    enable_skip_layer_norm_strict_mode fuse_conv_bias gpu_mem_limit prefer_nhwc sdpa_kernel
    tunable_op_enable tunable_op_max_tuning_duration_ms tunable_op_tuning_enable use_arena
    use_ep_level_unified_stream""".split()  # noqa: SIM905
)

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class Provider:
    name: str
    options: dict[str, str]

    @property
    def device(self) -> str:
        return f"cuda:{self.options.get('device_id', 0)}" if self.name == CUDA else "cpu"

    @property
    def allows_tf32(self) -> bool:
        return self.options.get("use_tf32") in ("1", "True")


def _why_absent(name: str) -> str:
    """Empty for a provider that is present."""
    if name != CUDA:
        return "" if name == CPU else "Infini has no such provider"
    _, count, reason, *_ = _core.device_status("cuda")
    if count == 0:
        return reason
    return "" if _core.list_implementations("matmul", "cuda") else "the CUDA kernels are not built"


def get_all_providers() -> list[str]:
    """Returns the providers that Infini knows, the preferred one first."""
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """Returns those that work on this machine."""
    return [name for name in get_all_providers() if not _why_absent(name)]


def get_device() -> str:
    """Returns "GPU" if the CUDA provider is available, and else "CPU"."""
    return "CPU" if _why_absent(CUDA) else "GPU"


def _paired(providers: Providers, options: Sequence[Mapping[str, Any]] | None) -> list[Any]:
    if isinstance(providers, str):
        raise InvalidArgument(f'providers must be a list, as in ["{providers}"]')
    if not options:
        return [(entry, {}) if isinstance(entry, str) else entry for entry in providers]
    are_names = all(isinstance(name, str) for name in providers)
    are_dicts = all(isinstance(given, Mapping) for given in options)
    if len(options) != len(providers) or not (are_names and are_dicts):
        raise InvalidArgument("provider_options needs one dict for each name in providers")
    return list(zip(providers, options, strict=True))


def choose(providers: Providers | None, options: Sequence[Mapping[str, Any]] | None) -> Provider:
    """The first that is present, or else the CPU. It warns of those that it passes over."""
    for name, given in _paired(providers or [], options):
        if reason := _why_absent(name):
            warnings.warn(f"{name} is not available: {reason}", FallbackWarning, stacklevel=3)
            continue
        if name == CPU:  # None of its options changes a result.
            break
        for key in given.keys() - _KNOWN_CUDA_OPTIONS:
            refuse(f'the option "{key}" of {name}')
        return Provider(name, {key: str(value) for key, value in given.items()})
    return Provider(CPU, {})
