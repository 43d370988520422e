"""Chat templates, settings, and the errors that come before a model is loaded."""

import subprocess
import sys

import checkpoints
import infini
import pytest
import transformers
from checkpoints import BOS, EOS, TEMPLATE
from graphs import assert_fails

SPECIAL = {"bos_token": "<s>", "eos_token": "</s>"}
HELLO = [{"role": "user", "content": "é <b>"}]
NAMED = [{"name": "tool_use", "template": "no"}, {"name": "default", "template": TEMPLATE}]


def read(folder, **files):
    return checkpoints.read_tokenizer(checkpoints.write(folder, **files))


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
def test_templates_have_the_dialect_of_transformers(tmp_path, template, text):
    tokenizer = read(tmp_path, tokenizer_config={"chat_template": template})
    assert text_of(tokenizer.encode_prompt(HELLO, None)) == text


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


TOOL = {"content": "<tool>", "special": True, "normalized": False}


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config": {"added_tokens_decoder": {"262": TOOL}}},
        {"tokenizer_config": {"extra_special_tokens": {"tool_token": "<tool>"}}},
        {"tokenizer_config": {"tokenizer_class": "GPT2Tokenizer"}},
        {"config": {"model_type": "gpt2"}},
        {"tokenizer_config": SPECIAL, "special_tokens_map": {"eos_token": "<tool>"}},
        {"added_tokens": {"<tool>": 262}},
    ],
    ids=str,
)
def test_every_setting_gives_the_ids_of_transformers(tmp_path, files):
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE + "<tool>{{ tool_token }}<|endoftext|>")
    tokenizer, text = read(tmp_path, **files), "a<tool> <|endoftext|>"
    reference = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.encode_prompt(text, False) == reference.encode(text)
    assert reference.encode(text) != checkpoints.byte_level().encode(text).ids
    chat = reference.apply_chat_template(HELLO, add_generation_prompt=True)
    assert tokenizer.encode_prompt(HELLO, None) == chat["input_ids"]


def test_files_with_a_byte_order_mark(tmp_path):
    checkpoints.write(tmp_path, tokenizer_config=SPECIAL, config={"n_positions": 99})
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    for path in [*tmp_path.glob("*.json"), tmp_path / "chat_template.jinja"]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    ids = checkpoints.read_tokenizer(tmp_path).encode_prompt("a", None)
    assert text_of(ids) == "<s>[user]a</s>[assistant]"


def test_the_code_of_a_checkpoint_does_not_run(tmp_path):
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    tokenizer = read(
        tmp_path,
        config={"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}},
        tokenizer_config={
            "tokenizer_class": "Custom",
            "auto_map": {"AutoTokenizer": ["custom.Custom", None]},
        },
    )
    assert text_of(tokenizer.encode_prompt("a", None)) == "<s>a"
    assert not (tmp_path / "ran").exists()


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
        ("top_k", [-1, 2.0, True]),
        ("min_p", [-0.1, 1.1, float("nan")]),
        ("repetition_penalty", [0, float("inf"), "1"]),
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
        ("tokenizer_config.json", b'{"chat_template": 3}', "chat template failed"),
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


@pytest.mark.parametrize("module", ["transformers", "jinja2", "huggingface_hub", "onnx"])
def test_a_missing_package(tmp_path, llama, monkeypatch, module):
    checkpoints.write(tmp_path, llama, tokenizer_config={"chat_template": TEMPLATE})
    monkeypatch.setitem(sys.modules, module, None)
    source = "some/model" if module == "huggingface_hub" else tmp_path
    assert_fails(lambda: infini.generate(source, "hi"), 'pip install "infini-stack[generate]"')


def test_importing_infini_needs_no_extra():
    extra = {"transformers", "tokenizers", "jinja2", "huggingface_hub", "onnx"}
    code = f"import sys, infini.cli; assert not {extra} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
