"""What the server tells Prometheus."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from infini.generation.answer import Answer
from infini.generation.backend import Backend

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"infini_{name}", text, labels, registry=registry)

        self.requests = counter("requests", "Requests to the model, by HTTP status", "status")
        self.prompt_tokens = counter("prompt_tokens", "Tokens of prompts and embedded texts")
        self._reused = counter("reused_tokens", "Tokens of prompts that the KV cache had")
        self._generated = counter("generated_tokens", "Tokens of answers")
        self._answers = counter("answers", "Answers, by how they ended", "end")
        self.in_progress = Gauge(
            "infini_requests_in_progress", "Requests that run or wait", registry=registry
        )
        self.first_token_seconds = Histogram(
            "infini_time_to_first_token_seconds",
            "The time in the queue and in prefill",
            buckets=_SECONDS,
            registry=registry,
        )

    def watch(self, backend: Backend) -> None:
        self.registry.register(_CacheCollector(backend))

    def count(self, answer: Answer) -> None:
        """For one that has ended."""
        self._answers.labels(answer.stop_reason or ("error" if answer.error else "cancelled")).inc()
        self.prompt_tokens.inc(len(answer.prompt))
        self._reused.inc(answer.reused_tokens)
        self._generated.inc(len(answer.tokens))


class _CacheCollector(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "infini_kv_cache_usage_ratio",
            "The share of the KV cache that answers in progress hold",
            self._backend.cache_usage,
        )
        yield CounterMetricFamily(
            "infini_preemptions",
            "Answers that gave up their KV cache, to be computed again",
            self._backend.preemptions,
        )
