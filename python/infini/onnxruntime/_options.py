"""The options of a session and of a run. What only tunes ONNX Runtime is accepted and unused."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from infini.onnxruntime._errors import InvalidArgument

# The beginnings of the keys that cannot change a result by more than rounding.
_TUNING_KEYS = (
    "disable_synchronize_execution_providers",
    "ep.dynamic.workload_type",
    "gpu_graph_id",
    "memory.",
    "mlas.disable_kleidiai",
    "optimization.disable_specified_optimizers",
    "optimization.enable_cast_chain_elimination",
    "optimization.enable_memory_optimizer",
    "session.allow_released_opsets_only",
    "session.disable_aot_function_inlining",
    "session.disable_double_qdq_remover",
    "session.disable_prepacking",
    "session.disable_quant_qdq",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.graph_optimizations_loop_level",
    "session.inter_op",
    "session.intra_op",
    "session.optimized_model_",
    "session.qdqisint8allowed",
    "session.save_",
    "session.strict_shape_type_inference",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_ort_model_bytes_",
    "session.x64quantprecision",
)
NO_CPU_FALLBACK = "session.disable_cpu_ep_fallback"
_PLAIN_VALUES = {"session.load_model_format": "ONNX"}


class GraphOptimizationLevel(enum.IntEnum):
    """Any level but the first gives all of Infini's rewrites."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Infini always runs one step at a time."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Infini always chooses its own."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def refuse(option: str) -> NoReturn:
    raise InvalidArgument(f"{option} could change the results, and Infini does not support it")


def _check_entry(key: str, value: str) -> None:
    is_off = value == _PLAIN_VALUES.get(key, "0")
    if not (is_off or key == NO_CPU_FALLBACK or key.startswith(_TUNING_KEYS)):
        refuse(f'the entry "{key}" = "{value}"')


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f'the options have no entry "{key}"')
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    """A run depends on the first two, "session.disable_cpu_ep_fallback" and the initializers."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _axis_sizes: list[tuple[str, str, int]] = field(default_factory=list, init=False)
    _initializers: dict[str, Any] = field(default_factory=dict, init=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Refuses a key that is not known to be harmless, unless it is turned off."""
        _check_entry(key, value)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """Returns what was added."""
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Only for `optimized_model_filepath`. In the session, the axis stays dynamic."""
        self._axis_sizes.append(("name", name, size))

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Only for `optimized_model_filepath`. In the session, the axis stays dynamic."""
        self._axis_sizes.append(("denotation", denotation, size))

    def add_initializer(self, name: str, value: Any) -> None:
        """The OrtValue replaces the model's initializer, as it is when the session is made."""
        if not hasattr(value, "is_tensor"):
            raise InvalidArgument(f'the initializer "{name}" must be an OrtValue')
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        """Adds each as `add_initializer` does."""
        if len(names) != len(values):
            raise InvalidArgument(f"there are {len(names)} names, but {len(values)} values")
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(self, *_: object) -> NoReturn:
        """Is refused."""
        refuse("add_external_initializers_from_files_in_memory")

    def register_custom_ops_library(self, *_: object) -> NoReturn:
        """Is refused."""
        refuse("register_custom_ops_library")


@dataclass(slots=True, eq=False)
class RunOptions:
    """Infini uses `terminate`, which it looks at before a run."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Refuses a key that is not known to be harmless, unless it is turned off."""
        _check_entry(key, value)
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """Returns what was added."""
        return _entry(self._entries, key)

    def add_active_adapter(self, *_: object) -> NoReturn:
        """Is refused."""
        refuse("add_active_adapter")
