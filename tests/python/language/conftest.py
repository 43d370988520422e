import warnings

import infini
import pytest


@pytest.fixture
def load(device, prefer):
    """`infini.load` on the device under test."""

    def load_there(model, threads=2, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", infini.FallbackWarning)
            return infini.load(model, device, threads, prefer=prefer, **options)

    return load_there


@pytest.fixture
def on_cpu(device, prefer):
    """Whether `load` uses Infini's own CPU kernels."""
    return device == "cpu" and prefer is None
