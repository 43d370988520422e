import checkpoints
import decoders
import pytest


@pytest.fixture(scope="session")
def llama():
    return decoders.llama(layers=1)


@pytest.fixture
def folder(tmp_path, llama):
    """A checkpoint with no chat template, stop token or context length."""
    return checkpoints.write(tmp_path, llama)
