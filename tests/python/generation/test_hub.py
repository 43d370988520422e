"""Checkpoints by name, through the hub's real client and a mock of its server."""

import shutil

import checkpoints
import huggingface_hub
import infini
import onnx
import pytest
from graphs import assert_fails
from huggingface_hub import constants
from infini.generation import hub as hub_module
from infini.generation.checkpoint import find_checkpoint
from mock_hub import NAME, RESTRICTED, Hub


@pytest.fixture
def hub(tmp_path, llama, monkeypatch):
    folder = checkpoints.write(tmp_path / "hub", file="onnx/model.onnx", config={"n_positions": 20})
    copy = onnx.load_from_string(llama.SerializeToString())
    onnx.save(
        copy, folder / "onnx/model.onnx", save_as_external_data=True, location="model.onnx_data"
    )
    for other in ("model.safetensors", "onnx/model_q4.onnx", "onnx/model_q4.onnx_data"):
        (folder / other).write_text(other)

    server = Hub(folder)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(huggingface_hub.model_info.__self__, "endpoint", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    huggingface_hub.close_session()
    yield server
    server.close()
    huggingface_hub.close_session()


@pytest.fixture(scope="module")
def expected(llama):
    return checkpoints.baseline_tokens(llama, checkpoints.byte_level().encode("hi").ids, 3)


def tokens():
    answer = infini.generate(NAME, "hi", max_tokens=3)
    list(answer)
    return answer.tokens


def test_only_what_is_needed_is_downloaded(hub, expected):
    assert tokens() == expected
    needed = ["config.json", "onnx/model.onnx", "onnx/model.onnx_data", "tokenizer.json"]
    assert sorted(hub.downloads) == needed


@pytest.mark.parametrize("state", ["up", "stalled", "failing"])
def test_a_cached_model_costs_one_request(hub, expected, monkeypatch, state):
    tokens()
    if state == "stalled":
        monkeypatch.setattr(hub_module, "_SECONDS_IF_CACHED", 0.5)
    hub.state, hub.requests = state, []
    assert tokens() == expected
    assert len(hub.requests) <= 1


def test_a_cached_model_with_no_connection(hub, expected, monkeypatch):
    tokens()
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        hub.requests = []
        assert (tokens(), hub.requests) == (expected, [])
    hub.close()
    assert tokens() == expected


def test_a_stalled_hub_and_no_cache(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.1)
    hub.state = "stalled"
    assert_fails(tokens, "is not a folder", "Timeout")


def test_a_new_commit_replaces_the_cached_one(hub):
    tokens()
    hub.commit = "b" * 40
    (hub.folder / "config.json").write_text('{"n_positions": 30}')
    assert infini.load_text_model(NAME).context_length == 30
    hub.close()
    assert infini.load_text_model(NAME).context_length == 30


def test_an_error_keeps_its_remedy(hub):
    hub.state = "gated"
    assert_fails(tokens, "cannot download", RESTRICTED)


def test_a_name_that_the_hub_lacks(hub):
    assert_fails(lambda: find_checkpoint("someone/else"), "is not a folder", "Repository Not Found")


def test_another_file_is_not_taken_for_the_usual_one(hub):
    find_checkpoint(NAME, "./onnx/model_q4.onnx").fetch_model()
    assert sorted(hub.downloads) == ["onnx/model_q4.onnx", "onnx/model_q4.onnx_data"]
    assert_fails(lambda: find_checkpoint(NAME, "q4.onnx"), "onnx/model.onnx, onnx/model_q4")

    hub.state = "failing"
    assert_fails(tokens, "cache lacks model.onnx", "503", "may choose onnx/model_q4.onnx")
    assert_fails(lambda: find_checkpoint(NAME, "onnx/model.onnx"), "cache lacks onnx/model.onnx")
    assert find_checkpoint(NAME, "onnx/model_q4.onnx").fetch_model().name == "model_q4.onnx"


def test_a_model_two_folders_down(hub, expected):
    (hub.folder / "onnx/model_q4.onnx").unlink()
    (hub.folder / "cpu").mkdir()
    (hub.folder / "onnx").rename(hub.folder / "cpu/float")
    assert tokens() == expected


def test_a_broken_link_in_the_cache(hub, expected):
    tokens()
    find_checkpoint(NAME).find("config.json").resolve().unlink()
    hub.state = "failing"
    assert_fails(tokens, 'config.json" is a broken link')
    hub.state = "up"
    assert tokens() == expected


def test_an_unknown_architecture_gives_the_export_commands(hub):
    shutil.rmtree(hub.folder / "onnx")
    assert_fails(
        tokens,
        "python3 -m venv export-env",
        'export-env/bin/pip install "optimum-onnx[onnxruntime]"',
        f"export-env/bin/optimum-cli export onnx --model {NAME} --task text-generation-with-past",
    )
    assert "model.safetensors" not in hub.downloads


def test_a_long_prompt_downloads_no_weights(hub):
    assert_fails(lambda: infini.generate(NAME, "x" * 30), "context holds 20")
    assert sorted(hub.downloads) == ["config.json", "tokenizer.json"]


def test_a_download_that_fails(hub):
    checkpoint = find_checkpoint(NAME)
    (hub.folder / "onnx/model.onnx").unlink()
    assert_fails(checkpoint.fetch_model, 'cannot download "onnx/model.onnx"')
