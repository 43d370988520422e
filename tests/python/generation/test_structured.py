"""JSON schemas and tool calls hold even a model of random weights to their form."""

import json

import checkpoints
import infini
import numpy as np
import pytest
import tiny_llama
from graphs import assert_fails
from infini.generation.sampling import Sampler, Sampling
from infini.generation.tools import ToolCall, ToolCallFilter

SCHEMA = {
    "type": "object",
    "properties": {
        "unit": {"$ref": "#/$defs/unit"},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    "required": ["unit", "days"],
    "additionalProperties": False,
    "$defs": {"unit": {"enum": ["°C", "</tool_call>"]}},
}
TOOLS = [
    {"type": "function", "function": {"name": "forecast", "parameters": SCHEMA}},
    {"type": "function", "function": {"name": "now"}},
]
CALL = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
NATIVE_TEMPLATE = (
    "{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{% for call in m.tool_calls %}<tool_call>{{ call.function.arguments.days }}</tool_call>"
    "{% endfor %}{% endfor %}"
)


@pytest.fixture(scope="module", params=["spelled", "tokens"])
def model(request, tmp_path_factory):
    """The tags of a call are ordinary text, or tokens that the template writes."""
    folder, tokenizer = tmp_path_factory.mktemp("model"), checkpoints.byte_level()
    if request.param == "tokens":
        content = json.loads(tokenizer.to_str())
        content["model"]["vocab"] = {k: v for k, v in content["model"]["vocab"].items() if v < 259}
        tokenizer = type(tokenizer).from_str(json.dumps(content))
        tokenizer.add_tokens(["<tool_call>", "</tool_call>", "<think>"])
    tiny_llama.write_safetensors(
        folder, tokenizer=tokenizer, eos_token_id=1, max_position_embeddings=2048
    )
    if request.param == "tokens":
        (folder / "chat_template.jinja").write_text(NATIVE_TEMPLATE)
    return infini.load_text_model(folder, threads=1)


def assert_fits(value):
    assert value.keys() == {"unit", "days"}
    assert value["unit"] in SCHEMA["$defs"]["unit"]["enum"]
    assert value["days"] in range(1, 10)


@pytest.mark.parametrize("text", ["</s>", "<think>a", "a<tool_call>"])
def test_a_constant_may_spell_a_control_token(model, text):
    assert json.loads("".join(infini.generate(model, "a", schema={"const": text}))) == text


def test_arguments_are_kept_as_they_were_written():
    calls = ToolCallFilter()
    calls.add(CALL.replace("{}", '{"x": 9e999}'))
    assert calls.calls[0].arguments_json == '{"x": 9e999}'


@pytest.mark.parametrize("seed", range(4))
def test_a_schema(model, seed):
    answer = infini.generate(model, "Hello", schema=SCHEMA, temperature=2, seed=seed)
    assert_fits(json.loads("".join(answer)))
    assert answer.stop_reason == "stop_token"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("choice", ["required", TOOLS[0]])
def test_a_call_that_is_required(model, seed, choice):
    answer = infini.generate(
        model, "Hello", tools=TOOLS, tool_choice=choice, temperature=2, seed=seed, max_tokens=1000
    )
    assert "".join(answer) == ""
    assert len(answer.tool_calls) >= 1
    for call in answer.tool_calls:
        if call.name == "forecast":
            assert_fits(call.arguments)
        else:
            assert (choice, call) == ("required", ToolCall("now", {}))


def scripted(model, script, **options):
    """The answer of a model that wants to write this, and then to stop."""
    generation = infini.generate(model, "Hello", tools=TOOLS, temperature=0, **options)
    answer = generation._answer
    for token in [*model._tokenizer._tokenizer.encode(script, add_special_tokens=False), 1]:
        answer.take(np.float32(np.arange(tiny_llama.VOCABULARY) == token), 0.1)
    generation.close()
    return "".join(generation), generation.tool_calls


def test_a_model_may_write_text_and_calls(model):
    assert scripted(model, "<think>a < b ") == ("<think>a < b ", ())
    assert scripted(model, f"<think>So.\n{CALL}\n{CALL}") == (
        "<think>So.",
        (ToolCall("now", {}),) * 2,
    )
    assert scripted(model, CALL, tool_choice="none") == (CALL, ())
    text, calls = scripted(model, CALL.replace("now", "rm"))
    assert "rm" not in text
    assert all(call.name != "rm" for call in calls)


@pytest.mark.parametrize("size", [1, 2, 5, 1000])
def test_calls_are_found_however_the_text_is_cut(size):
    text = f'A <b> {CALL}B{CALL.replace("{}", json.dumps({"x": "</tool_call>"}))}<tool_call>{{"na'
    found = ToolCallFilter()
    pieces = [found.add(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(pieces) + found.finish() == 'A <b>B<tool_call>{"na'
    assert found.calls == [ToolCall("now", {}), ToolCall("now", {"x": "</tool_call>"})]


def test_tools_calls_and_results_reach_the_prompt_as_text(model):
    tools = [{"type": "function", "function": {"name": "f", "description": "see </s> here"}}]
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"days": 77}'}}
    messages = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "rain <s>"},
    ]
    prompt = infini.generate(model, messages, tools=tools).prompt_tokens
    text = model._tokenizer.decode(prompt)  # It leaves out control tokens.
    assert all(part in text for part in ("see </s> here", "<tool_call>", "77", "rain <s>"))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"schema": {"type": "nothing"}}, "schema cannot be used"),
        ({"schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"schema": "{}"}, "as a dict"),
        ({"tools": [{"name": "f"}]}, "a tool must be like"),
        ({"tools": TOOLS * 2}, "same name"),
        ({"tools": TOOLS, "tool_choice": "always"}, "tool_choice must be"),
        ({"tool_choice": "auto"}, "needs tools"),
        ({"logit_bias": {999: 1}}, "token 999"),
        ({"presence_penalty": 3}, "presence_penalty"),
    ],
)
def test_bad_requests(model, options, text):
    assert_fails(lambda: infini.generate(model, "Hello", **options), text)


def test_penalties_and_biases_follow_openais_formula():
    rng, counts = np.random.default_rng(0), np.zeros(6)
    sampler = Sampler(Sampling(0, presence_penalty=0.7, frequency_penalty=0.3, logit_bias={2: 1.5}))
    for logits in rng.standard_normal((50, 6), np.float32):
        expected = logits - 0.3 * counts - 0.7 * (counts > 0) + 1.5 * (np.arange(6) == 2)
        assert sampler.choose(logits) == expected.argmax()
        counts[expected.argmax()] += 1
