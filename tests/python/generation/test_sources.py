"""Finding a checkpoint's files in a folder."""

import checkpoints
import infini
import pytest
from graphs import assert_fails
from infini.generation.checkpoint import find_checkpoint


def test_sources_that_do_not_exist(tmp_path):
    for path in ("./absent", "absent.onnx", "a/b/c", "", tmp_path / "absent"):
        with pytest.raises(infini.Error, match="there is no folder or file"):
            find_checkpoint(path)
    assert_fails(lambda: find_checkpoint(b"model"), "from bytes", "load_text_model")
    assert_fails(lambda: find_checkpoint(tmp_path, 3), "file must be")


@pytest.mark.parametrize(
    "file",
    [
        "model.onnx",
        "tokenizer.json",
        "config.json",
        "generation_config.json",
        "genai_config.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
        "chat_template.jinja",
    ],
)
def test_a_broken_link_is_named(folder, file):
    """As in a snapshot that was copied out of the hub's cache."""
    (folder / file).unlink(missing_ok=True)
    (folder / file).symlink_to("../../blobs/1234")
    for source in (folder, folder / "model.onnx"):
        assert_fails(
            lambda source=source: infini.generate(source, "hi"),
            f'{file}" is a broken link to "../../blobs/1234"',
        )


def test_the_exporters_environment_is_not_searched(tmp_path):
    for file in ("out/a.onnx", "export-env/lib/b.onnx", ".cache/x/c.onnx"):
        checkpoints.write(tmp_path, file=file)
    (tmp_path / "export-env/pyvenv.cfg").touch()
    assert find_checkpoint(tmp_path).model_file == "out/a.onnx"


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (["a.onnx"], "a.onnx"),
        (["cpu/int4/a.onnx"], "cpu/int4/a.onnx"),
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
