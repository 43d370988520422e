"""Finding a checkpoint's files, in folders and on a mock of the hub."""

import shutil

import checkpoints
import huggingface_hub.constants
import infini
import onnx
import pytest
from graphs import assert_fails
from infini._generation.checkpoint import find_checkpoint

NAME = "someone/tiny"


class Hub:
    """Serves a folder into a cache that the real client can read."""

    def __init__(self, root):
        self.served, self.cache = root / "served", root / "cache"
        self.downloads, self.online = [], True

    def list_repo_files(self, name):
        if not self.online or name != NAME:
            raise OSError("no answer\nmore detail")
        paths = self.served.rglob("*")
        return [path.relative_to(self.served).as_posix() for path in paths if path.is_file()]

    def hf_hub_download(self, name, file):
        assert self.online
        self.downloads.append(file)
        entry, commit = self.cache / "models--someone--tiny", "a" * 40
        path = entry / "snapshots" / commit / file
        for parent in (path.parent, entry / "refs"):
            parent.mkdir(parents=True, exist_ok=True)
        (entry / "refs/main").write_text(commit)
        return str(shutil.copy(self.served / file, path))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock = Hub(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(mock.cache))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", mock.list_repo_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.hf_hub_download)
    checkpoints.write(mock.served, file="onnx/model.onnx", config={"n_positions": 20})
    for other in ("model.safetensors", "onnx/model_q4.onnx", "onnx/model_q4.onnx_data"):
        (mock.served / other).write_text("other weights")
    return mock


def tokens(source):
    answer = infini.generate(source, "hi", max_tokens=3)
    list(answer)
    return answer.tokens


def test_only_what_is_needed_is_downloaded_and_then_works_offline(hub, llama):
    expected = checkpoints.peer_tokens(llama, checkpoints.byte_level().encode("hi").ids, 3)
    onnx.save(
        onnx.load_from_string(llama.SerializeToString()),
        hub.served / "onnx/model.onnx",
        save_as_external_data=True,
        location="model.onnx_data",
    )
    assert tokens(NAME) == expected
    needed = ["config.json", "onnx/model.onnx", "onnx/model.onnx_data", "tokenizer.json"]
    assert sorted(hub.downloads) == needed

    hub.online = False
    assert tokens(NAME) == expected
    assert_fails(lambda: find_checkpoint(NAME, "onnx/model_q4.onnx"), "cache lacks", "no answer")


def test_another_file_of_a_repository(hub):
    find_checkpoint(NAME, "./onnx/model_q4.onnx").fetch_model()
    assert sorted(hub.downloads) == ["onnx/model_q4.onnx", "onnx/model_q4.onnx_data"]
    assert_fails(lambda: find_checkpoint(NAME, "q4.onnx"), "are onnx/model.onnx, onnx/model_q4")


def test_a_repository_without_onnx_gives_the_export_command(hub):
    shutil.rmtree(hub.served / "onnx")
    assert_fails(
        lambda: infini.generate(NAME, "hi"),
        'pip install "optimum-onnx"',
        f"optimum-cli export onnx --model {NAME} --task text-generation-with-past FOLDER",
    )
    assert hub.downloads == []


def test_a_long_prompt_downloads_no_weights(hub):
    assert_fails(lambda: infini.generate(NAME, "x" * 30), "context holds 20")
    assert sorted(hub.downloads) == ["config.json", "tokenizer.json"]


def test_a_download_that_fails(hub):
    checkpoint = find_checkpoint(NAME)
    (hub.served / "onnx/model.onnx").unlink()
    assert_fails(checkpoint.fetch_model, 'cannot download "onnx/model.onnx"')


def test_sources_that_do_not_exist(hub, tmp_path):
    assert_fails(lambda: find_checkpoint("someone/else"), "is not a folder", "OSError: no answer)")
    for path in ("./absent", "absent.onnx", "a/b/c", "", tmp_path / "absent"):
        with pytest.raises(infini.Error, match="there is no folder or file"):
            find_checkpoint(path)
    assert_fails(lambda: find_checkpoint(b"model"), "from bytes", "load_text_model")
    assert_fails(lambda: find_checkpoint(tmp_path, 3), "file must be")


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (["a.onnx"], "a.onnx"),
        (["a.onnx", "onnx/model.onnx", "model.onnx"], "model.onnx"),
        (["decoder_model.onnx", "decoder_model_merged.onnx"], "decoder_model_merged.onnx"),
    ],
)
def test_the_choice_of_file(tmp_path, files, chosen):
    for file in files:
        checkpoints.write(tmp_path, file=file)
    assert find_checkpoint(tmp_path).fetch_model() == tmp_path / chosen


def test_several_unusual_files(tmp_path):
    for file in ("a.onnx", "b.onnx"):
        checkpoints.write(tmp_path, file=file)
    assert_fails(lambda: find_checkpoint(tmp_path), "--file: a.onnx, b.onnx")
    assert find_checkpoint(tmp_path, "b.onnx").fetch_model() == tmp_path / "b.onnx"
    assert_fails(lambda: find_checkpoint(tmp_path / "a.onnx", "b.onnx"), "is a file already")


def test_the_nearest_settings_are_used(tmp_path):
    checkpoints.write(tmp_path, file="onnx/a.onnx", config={})
    (tmp_path / "onnx/config.json").write_text("{}")
    checkpoint = find_checkpoint(tmp_path / "onnx/a.onnx")
    assert checkpoint.find("config.json") == tmp_path / "onnx/config.json"
    assert checkpoint.find("tokenizer.json") == tmp_path / "tokenizer.json"


def test_a_file_outside_the_checkpoint(folder):
    for file in (f"../{folder.name}/model.onnx", folder / "model.onnx"):
        assert_fails(lambda file=file: find_checkpoint(folder, file), "inside the checkpoint")
