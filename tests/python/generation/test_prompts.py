"""Chat templates, settings, and the errors that come before a model is loaded."""

import subprocess
import sys

import checkpoints
import infini
import pytest
from checkpoints import BOS, EOS, TEMPLATE
from graphs import assert_fails
from infini._generation import chat
from infini._generation.checkpoint import find_checkpoint
from infini._generation.tokenizer import Tokenizer

SPECIAL = {"bos_token": {"content": "<s>"}, "eos_token": "</s>"}
HELLO = [{"role": "user", "content": "é <b>"}]
NAMED = [{"name": "tool_use", "template": "no"}, {"name": "default", "template": TEMPLATE}]


def read(folder, **files):
    return Tokenizer(find_checkpoint(checkpoints.write(folder, **files)))


def text_of(ids):
    return checkpoints.byte_level().decode(ids, skip_special_tokens=False)


@pytest.mark.parametrize("template", [TEMPLATE, NAMED, "the file comes first"])
def test_a_chat_has_one_beginning(tmp_path, template):
    if template == "the file comes first":
        (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    tokenizer = read(
        tmp_path, tokenizer_config={"chat_template": template}, special_tokens_map=SPECIAL
    )
    for prompt in (HELLO, "é <b>"):
        assert text_of(tokenizer.encode_prompt(prompt, None)) == "<s>[user]é <b></s>[assistant]"
    assert text_of(tokenizer.encode_prompt("plain", False)) == "<s>plain"


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("  {% if true %}\nx\n  {% endif %}\n", "x\n"),
        ("{% for n in [1, 2] %}{{ n }}{% break %}{% endfor %}", "1"),
        ("{{ messages[0] | tojson }}", '{"role": "user", "content": "é <b>"}'),
        ("a {%- generation %}b{% endgeneration -%} c", "abc"),
        ("{{ strftime_now('%Y') | length }} {{ tools is none }}", "4 True"),
    ],
)
def test_templates_have_the_dialect_of_transformers(template, text):
    assert chat.render(template, HELLO, {}) == text


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% if %}", "TemplateSyntaxError"),
        ("{{ 1 // 0 }}", "ZeroDivisionError"),
        ("{{ messages.__class__.__name__ }}", "SecurityError"),
        ("{{ messages.clear() }}", "SecurityError"),
    ],
)
def test_templates_that_fail(tmp_path, template, text):
    checkpoints.write(tmp_path, tokenizer_config={"chat_template": template})
    assert_fails(lambda: infini.generate(tmp_path, "hi"), "chat template failed", text)


def test_stop_tokens_come_from_every_file(tmp_path):
    tokenizer = read(
        tmp_path,
        config={"eos_token_id": 7},
        generation_config={"eos_token_id": [8, 9]},
        genai_config={"model": {"eos_token_id": 10}},
        tokenizer_config=SPECIAL,
    )
    assert tokenizer.stop_ids == {EOS, 7, 8, 9, 10}


@pytest.mark.parametrize(
    ("files", "length"),
    [
        ({"config": {"n_positions": 30}, "tokenizer_config": {"model_max_length": 99}}, 30),
        ({"config": {"text_config": {"max_position_embeddings": 31}}}, 31),
        ({"genai_config": {"model": {"context_length": 32}}}, 32),
        ({"tokenizer_config": {"model_max_length": 33}}, 33),
        ({"tokenizer_config": {"model_max_length": 10**30}}, None),
    ],
)
def test_context_length(tmp_path, files, length):
    assert read(tmp_path, **files).context_length == length


def test_a_prompt_is_never_cut_or_padded(tmp_path):
    reference = checkpoints.byte_level()
    reference.enable_truncation(3)
    reference.enable_padding(length=20, pad_id=BOS)
    assert text_of(read(tmp_path, tokenizer=reference).encode_prompt("whole", None)) == "<s>whole"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("temperature", [-0.1, float("nan"), float("inf"), True, "1"]),
        ("top_p", [0, 1.01, float("nan"), True]),
        ("top_k", [0, -1, 2.0, True]),
        ("seed", [-1, 0.5, False]),
        ("max_tokens", [0, 1.5, True]),
        ("stop", ["", [""], [3], 3]),
        ("chat", ["yes", 1]),
    ],
)
def test_bad_values_come_before_the_files(tmp_path, name, values):
    for value in values:
        with pytest.raises(infini.Error, match=f"^{name} must be"):
            infini.generate(tmp_path / "absent", "hi", **{name: value})


@pytest.mark.parametrize(
    ("prompt", "options", "text"),
    [
        ("", {}, "the prompt is empty"),
        ([], {}, "the prompt is empty"),
        ([{"role": "user", "content": ""}], {}, "the prompt is empty"),
        (b"hi", {}, "not bytes"),
        (["hi"], {}, "message 0 must be like"),
        ([{"role": "user"}], {}, "message 0 must be like"),
        (HELLO, {"chat": False}, "needs the chat template"),
        (HELLO, {}, "no chat template"),
        ("hi", {"chat": True}, "no chat template"),
        ("\udcff", {}, "not valid Unicode"),
        ("x" * 9, {}, "the prompt has 10 tokens, but the model's context holds 10"),
    ],
)
def test_bad_prompts_come_before_the_model(tmp_path, prompt, options, text):
    checkpoints.write(tmp_path, config={"max_position_embeddings": 10})
    assert_fails(lambda: infini.generate(tmp_path, prompt, **options), text)


@pytest.mark.parametrize(
    ("file", "content", "text"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", b"{}", "not a valid tokenizer"),
        ("config.json", b'{"a": ', 'config.json" is not valid JSON'),
        ("config.json", b"[]", "must hold a JSON object"),
        ("config.json", b'{"is_encoder_decoder": true}', "encoder-decoder"),
        ("generation_config.json", b'{"eos_token_id": "2"}', "eos_token_id in generation_config"),
        ("tokenizer_config.json", b'{"chat_template": 3}', "must be text"),
        ("chat_template.jinja", b"\xff", "cannot read"),
        ("model.onnx", None, "optimum-cli export onnx"),
    ],
)
def test_damaged_checkpoints(tmp_path, file, content, text):
    checkpoints.write(tmp_path)
    if content is None:
        (tmp_path / file).unlink()
    else:
        (tmp_path / file).write_bytes(content)
    assert_fails(lambda: infini.generate(tmp_path, "hi"), text)


@pytest.mark.parametrize("module", ["tokenizers", "jinja2.sandbox", "huggingface_hub"])
def test_a_missing_package(tmp_path, monkeypatch, module):
    checkpoints.write(tmp_path, tokenizer_config={"chat_template": TEMPLATE})
    chat._environment.cache_clear()
    monkeypatch.setitem(sys.modules, module, None)
    source = "some/model" if module == "huggingface_hub" else tmp_path
    assert_fails(lambda: infini.generate(source, "hi"), 'pip install "infini-stack[generate]"')


def test_importing_infini_needs_no_extra():
    extra = {"tokenizers", "jinja2", "huggingface_hub"}
    code = f"import sys, infini.cli; assert not {extra} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
