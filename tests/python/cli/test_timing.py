"""The timing harness, on a clock that only the timed calls advance."""

import pytest
from infini import _timing


class Clock:
    def __init__(self):
        self.now, self.log = 0, []

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.call("-", seconds)()

    def call(self, name, seconds):
        def advance():
            self.log.append(name)
            self.now += seconds

        return advance


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(_timing, "time", clock := Clock())
    return clock


def test_calls_warm_up_and_then_take_turns_in_blocks_after_a_pause(clock):
    method = _timing.Method(rounds=2, warm_up_seconds=0, block_seconds=4, pause_seconds=9)
    times = _timing.time_calls([clock.call("a", 2), clock.call("b", 5)], method)
    assert times == [[2, 2], [5, 5]]
    assert "".join(clock.log).split("-") == ["", "aa", "bb", "aaa", "bb", "bb", "aaa"]


def test_a_sample_includes_the_wait_for_a_device(clock):
    method = _timing.Method(
        rounds=1,
        warm_up_seconds=0,
        block_seconds=0,
        pause_seconds=0,
        calls_per_sample=4,
        synchronize=clock.call("w", 8),
    )
    assert _timing.time_calls([clock.call("a", 1)], method) == [[3]]
    assert "".join(clock.log) == "aaaaw" * 2


def test_a_ratio_is_taken_within_each_round():
    """The ratio of the medians would be 3."""
    assert _timing.median_ratio([2, 6, 20], [1, 2, 10]) == 2
