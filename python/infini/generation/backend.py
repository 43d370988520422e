"""What computes the logits of answers, and how one is loaded for a checkpoint."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from infini._core import InputError
from infini._model import Model
from infini.distributed import Group
from infini.generation.answer import Answer
from infini.generation.architectures import Architecture
from infini.generation.architectures.config import Config
from infini.generation.checkpoint import Checkpoint
from infini.generation.decoder import load_decoder
from infini.generation.decoder_pool import DecoderPool
from infini.generation.paged_model import PagedModel, architecture_of
from infini.generation.ranks import States
from infini.generation.sampling import check_whole_number
from infini.generation.scheduler import Scheduler
from infini.generation.settings import Settings

DEFAULT_MAX_SEQUENCES = 32


class Backend(Protocol):
    model: Model
    states: States
    #: The most tokens of one sequence that its cache can hold, if it has a limit.
    context_length: int | None
    max_sequences: int
    #: How often an answer has had to give up its part of the cache.
    preemptions: int

    @property
    def vocabulary(self) -> int | None: ...

    @property
    def cache_usage(self) -> float: ...

    def step(self, answers: Sequence[Answer]) -> None:
        """Advances these answers, and frees what the finished ones hold. Threads may share it."""


@dataclass(frozen=True)
class LoadOptions:
    """As `infini.load_text_model` describes them."""

    device: str = "cpu"
    threads: int | None = None
    weights: str | None = None
    precision: str | None = None
    cache_bytes: int | None = None
    max_sequences: int = DEFAULT_MAX_SEQUENCES
    architecture: Architecture | None = None
    group: Group | None = None

    def __post_init__(self) -> None:
        check_whole_number("cache_bytes", self.cache_bytes, 1)
        check_whole_number("max_sequences", self.max_sequences or 0, 1)

    def for_engine(self, default_precision: str = "highest") -> dict[str, Any]:
        precision = default_precision if self.precision is None else self.precision
        return {
            "device": self.device,
            "threads": self.threads,
            "weights": self.weights,
            "precision": precision,
            "group": self.group,
        }


def load_backend(checkpoint: Checkpoint, settings: Settings, options: LoadOptions) -> Backend:
    if checkpoint.format == "onnx":
        if options.architecture is not None or options.cache_bytes is not None:
            raise InputError(
                f"an architecture and a size for the cache need safetensors or GGUF, but "
                f'"{checkpoint.name}" runs from {checkpoint.model_file}; see file= or --file'
            )
        model = load_decoder(checkpoint.fetch_model(), **options.for_engine())
        return DecoderPool(model, options.max_sequences)

    source = "the metadata" if checkpoint.format == "gguf" else "config.json"
    config = Config.complete(settings.config, f'{source} of "{checkpoint.name}"')
    architecture = options.architecture or architecture_of(config, checkpoint.name)
    weights = checkpoint.fetch_weights()
    is_cpu = options.device.lower().startswith("cpu")
    # A GPU's tensor cores need both factors in 16 bits, where a CPU widens the weights for free.
    rounds = any(
        stored.is_quantized or (not is_cpu and stored.encoding in ("float16", "bfloat16"))
        for stored in weights.tensors.values()
    )
    paged = PagedModel(
        weights,
        config,
        architecture,
        context_length=settings.context_length or config["max_position_embeddings"],
        cache_bytes=options.cache_bytes,
        max_sequences=options.max_sequences,
        load_options=options.for_engine("medium" if rounds else "highest"),
        samples=not is_cpu,
    )
    return Scheduler(paged)
