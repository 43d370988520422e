"""What `make run` shows, without a model hub."""

import importlib
from pathlib import Path

import numpy as np
import onnx
import pytest
import tokenizers


@pytest.fixture
def demo(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    return importlib.import_module("rank_sentences")


def test_it_ranks_sentences(g, demo, tmp_path, monkeypatch, capsys):
    words = {word: index for index, word in enumerate(["?", "red", "apple", "blue", "sky"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    for name in ("attention_mask", "token_type_ids", "input_ids"):
        g.input(name, ["batch", "length"], np.int64)
    g.Gather(np.eye(5, dtype=np.float32), "input_ids")
    g.nodes[-1].output[0] = "last_hidden_state"
    onnx.save(g.model("last_hidden_state"), tmp_path / "model.onnx")

    monkeypatch.setattr(demo, "hf_hub_download", lambda _, name: str(tmp_path / Path(name).name))
    monkeypatch.setattr("sys.argv", ["demo", "apple", "blue sky", "red apple"])
    demo.main()
    assert "0.707  red apple\n   0.000  blue sky" in capsys.readouterr().out


def test_it_says_so_if_the_hub_is_out_of_reach(demo, monkeypatch, capsys):
    def refuse(*_):
        raise ConnectionError

    monkeypatch.setattr(demo, "hf_hub_download", refuse)
    demo.main()
    output = capsys.readouterr().out
    assert "could not be downloaded" in output
    assert "sky over land: found a horizontal edge" in output
