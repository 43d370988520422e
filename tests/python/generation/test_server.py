"""`infini serve`, through OpenAI's own client."""

import contextlib
import http.client
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import checkpoints
import infini
import numpy as np
import openai
import pytest
import tiny_llama
import uvicorn
from graphs import Graph
from infini.cli import main, serve
from infini.generation.paged_model import PagedModel
from prometheus_client.parser import text_string_to_metric_families
from test_structured import SCHEMA, TOOLS, assert_fits

HELLO = [{"role": "user", "content": "Hello"}]
CHAT = "/v1/chat/completions"


class Server:
    def __init__(self, port, key):
        self.port, self.key = port, key
        self.client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{port}/v1",
            api_key=key or "none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def chat(self, **options):
        return self.client.chat.completions.create(
            **{"model": "tiny", "messages": HELLO, "max_tokens": 20, **options}
        )

    def send(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def request(self, path, body=None, **headers):
        with contextlib.closing(self.send(path, body, **headers)) as connection:
            response = connection.getresponse()
            return response.status, response.read()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("/metrics")[1].decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if (s.name, s.labels) == (f"infini_{name}", labels))

    def wait_for(self, value, name, **labels):
        deadline = time.monotonic() + 60
        while self.metric(name, **labels) != value:
            assert time.monotonic() < deadline, name
            time.sleep(0.01)


@contextlib.contextmanager
def serving(folder, *options, key=None):
    """Runs the command on a thread, where a test can reach into the model."""
    started, run = [], uvicorn.Server.run
    is_ready = threading.Event()

    def noting(server, sockets):
        started.extend([server, sockets[0].getsockname()[1]])
        is_ready.set()
        run(server, sockets)

    def command():
        keyed = ["--api-key", key] if key else []
        main(["serve", str(folder), "--port=0", "--name=tiny", "--threads=1", *keyed, *options])
        is_ready.set()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.Server, "run", noting)
        patch.delenv("INFINI_API_KEY", raising=False)
        thread = threading.Thread(target=command)
        thread.start()
        is_ready.wait()
    try:
        yield Server(started[1], key)
    finally:
        started[0].should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    tiny_llama.write_safetensors(folder, max_position_embeddings=1024)
    return folder


@pytest.fixture(scope="module")
def local(tiny):
    return infini.load_text_model(tiny)


@pytest.fixture(scope="module")
def server(tiny):
    with serving(tiny, "--max-body=64K", "--max-sequences=4", "--max-queue=4") as server:
        yield server


@pytest.fixture
def held(monkeypatch):
    """No step runs until it is set."""
    gate, run = threading.Event(), PagedModel.run
    monkeypatch.setattr(PagedModel, "run", lambda *given: gate.wait() and run(*given))
    yield gate
    gate.set()


def test_models_and_health(server):
    assert [model.id for model in server.client.models.list()] == ["tiny"]
    assert server.client.models.retrieve("tiny").max_model_len == 1024
    assert server.request("/health")[0] == 200


def test_a_chat_whole_and_streamed(server, local):
    options = {"temperature": 1.5, "seed": 3, "top_p": 0.9, "frequency_penalty": 0.5}
    expected = infini.generate(local, HELLO, max_tokens=20, logprobs=2, **options)
    text = "".join(expected)
    options |= {"logprobs": True, "top_logprobs": 2}

    whole = server.chat(**options)
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (text, "length")
    assert whole.usage.total_tokens == len(expected.prompt_tokens) + 20
    *chunks, last = server.chat(stream=True, stream_options={"include_usage": True}, **options)
    choices = [chunk.choices[0] for chunk in chunks]
    assert "".join(choice.delta.content for choice in choices) == text
    assert (choices[0].delta.role, choices[-1].finish_reason) == ("assistant", "length")
    assert last.usage.prompt_tokens_details.cached_tokens == 16

    streamed = [entry for choice in choices for entry in choice.logprobs.content]
    for entries in (whole.choices[0].logprobs.content, streamed):
        logprobs = [each.logprob for each in expected.logprobs]
        np.testing.assert_allclose([entry.logprob for entry in entries], logprobs, atol=1e-4)
        assert {len(entry.top_logprobs) for entry in entries} == {2}


def test_completions_of_several_prompts(server, local):
    reply = server.client.completions.create(model="tiny", prompt=["ab", "cde"], n=2, logprobs=1)
    expected = [
        "".join(infini.generate(local, p, chat=False, max_tokens=16)) for p in ("ab", "cde")
    ]
    assert [choice.text for choice in reply.choices] == [expected[0]] * 2 + [expected[1]] * 2
    assert (reply.usage.prompt_tokens, len(reply.choices[3].logprobs.tokens)) == (3 + 4, 16)
    ids = checkpoints.byte_level().encode("ab").ids
    chunks = server.client.completions.create(model="tiny", prompt=ids, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected[0]


def test_a_response_format(server):
    form = {"type": "json_schema", "json_schema": {"name": "weather", "schema": SCHEMA}}
    (choice,) = server.chat(response_format=form, max_tokens=100).choices
    assert choice.finish_reason == "stop"
    assert_fits(json.loads(choice.message.content))
    assert server.chat(response_format={"type": "json_object"}).choices[0].message.content[0] == "{"


def test_a_tool_call_and_its_result(server):
    options = {"tools": TOOLS, "tool_choice": TOOLS[0], "max_tokens": 200}
    (choice,) = server.chat(**options).choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "forecast")
    assert_fits(json.loads(call.function.arguments))
    with server.client.chat.completions.stream(model="tiny", messages=HELLO, **options) as stream:
        (streamed,) = stream.get_final_completion().choices[0].message.tool_calls
    assert streamed.function.arguments == call.function.arguments
    result = {"role": "tool", "tool_call_id": call.id, "content": "rain"}
    assert server.chat(messages=[*HELLO, choice.message, result], tools=TOOLS).choices


def test_many_clients_get_their_own_answers(server, local):
    prompts = [[{"role": "user", "content": "ab" * count}] for count in range(1, 17)]
    with ThreadPoolExecutor(4) as clients:
        replies = list(clients.map(lambda messages: server.chat(messages=messages), prompts))
    for messages, reply in zip(prompts, replies, strict=True):
        assert reply.choices[0].message.content == "".join(
            infini.generate(local, messages, max_tokens=20)
        )


def body(**fields):
    return json.dumps({"messages": HELLO, **fields})


@pytest.mark.parametrize(
    ("path", "content", "status", "text"),
    [
        (CHAT, "{", 400, "Invalid JSON"),
        (CHAT, b"\xff", 400, "Invalid JSON"),
        (CHAT, "[" * 50_000, 400, "Invalid JSON"),
        (CHAT, body(messages=[{"role": "user", "content": "\ud800"}]), 400, "Invalid JSON"),
        (CHAT, body(model="other"), 404, "model_not_found"),
        (CHAT, body(messages=[]), 400, "empty"),
        (CHAT, body(messages=[{"role": "user"}]), 400, "message 0"),
        (CHAT, body(messages=[{"role": "user", "content": [{"type": "image_url"}]}]), 400, "text"),
        (CHAT, body(messages=[{"role": "user", "content": "x" * 2000}]), 400, "context_length_ex"),
        (CHAT, body(messages=[{"role": "user", "content": "x" * 60_000}]), 400, "over 1024 tokens"),
        (CHAT, body(user="x" * 70_000), 413, "request_too_large"),
        (CHAT, iter([b" " * 40_000] * 2), 413, "request_too_large"),
        (CHAT, body(temperature=-1), 400, "temperature"),
        (CHAT, body(max_tokens=0), 400, "max_tokens"),
        (CHAT, body(audio={}), 400, "audio"),
        (CHAT, None, 405, "Not Allowed"),
        ("/v1/completions", json.dumps({"prompt": [9999]}), 400, "token 9999"),
        ("/v1/completions", json.dumps({"prompt": [-1]}), 400, "negative"),
        ("/v1/completions", json.dumps({"prompt": [2**70]}), 400, "vocabulary"),
        (
            CHAT,
            body(messages=[{"role": "system", "content": "x" * 60_000}]),
            400,
            "over 1024 tokens",
        ),
        (
            CHAT,
            body(response_format={"type": "json_schema", "json_schema": {"schema": {"$ref": "#"}}}),
            400,
            "schema",
        ),
        ("/v1/embeddings", json.dumps({"input": "x"}), 400, "need an encoder"),
        ("/v1/nothing", None, 404, "Not Found"),
        ("/v1/models/other", None, 404, "model_not_found"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_requests_get_openais_errors(server, path, content, status, text):
    actual, reply = server.request(path, content)
    assert json.loads(reply)["error"].keys() == {"message", "type", "param", "code"}
    assert (actual, text in reply.decode()) == (status, True), reply


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_and_clients_that_go(server, held, stream):
    cancelled = server.metric("answers_total", end="cancelled")
    server.wait_for(0, "requests_in_progress")
    connections = [server.send(CHAT, body(stream=stream)) for _ in range(8)]
    server.wait_for(8, "requests_in_progress")
    with pytest.raises(openai.RateLimitError, match="queue is full"):
        server.chat()
    for connection in connections:
        connection.close()
    server.wait_for(0, "requests_in_progress")
    held.set()
    assert server.chat().choices[0].finish_reason == "length"
    server.wait_for(0, "kv_cache_usage_ratio")
    assert server.metric("answers_total", end="cancelled") > cancelled


def test_a_failure_is_that_requests_alone(server, monkeypatch):
    def failing(paged, chunks):
        raise RuntimeError("a secret path")

    with monkeypatch.context() as patch:
        patch.setattr(PagedModel, "run", failing)
        with pytest.raises(openai.InternalServerError, match="see its log"):
            server.chat()
        with pytest.raises(openai.APIError, match="see its log"):
            list(server.chat(stream=True))
    assert server.chat().choices


def test_web_pages_are_refused(server):
    for path, content in [(CHAT, body(max_tokens=1)), ("/v1/models", None)]:
        assert server.request(path, content, Origin="https://example.com")[0] == 403
        assert server.request(path, content, Origin="null")[0] == 403
        assert server.request(path, content, Host="example.com")[0] == 403
        assert server.request(path, content, Host="localhost:1")[0] == 200


def test_a_key_and_an_allowed_origin(tiny):
    with serving(tiny, "--allow-origin=https://example.com", key="secret") as server:
        assert server.chat().choices
        assert server.request("/health")[0] == 200
        for headers in ({}, {"Authorization": "Bearer secre"}, {"Authorization": "Bearer é"}):
            assert server.request("/metrics", **headers)[0] == 401
            assert server.request(CHAT, body(), **headers)[0] == 401
        for origin, status in [("https://example.com", 200), ("https://example.org", 403)]:
            assert (
                server.request("/v1/models", Origin=origin, Authorization="Bearer secret")[0]
                == status
            )


def test_another_address_needs_a_key(tiny, capsys, monkeypatch):
    monkeypatch.delenv("INFINI_API_KEY", raising=False)
    monkeypatch.setattr(serve, "_load", None)
    assert main(["serve", str(tiny), "--host=0.0.0.0", "--port=0"]) == 1
    assert "--no-api-key" in capsys.readouterr().err
    assert main(["serve", str(tiny), "--api-key="]) == 1
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", str(tiny), f"--port={taken.getsockname()[1]}"]) == 1
    assert "in use" in capsys.readouterr().err


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token"])
def test_embeddings(tmp_path, pooling):
    g = Graph()
    table = g.random(tiny_llama.VOCABULARY, 8)
    proto = g.model(g.Gather(table, g.input("input_ids", [1, "tokens"], np.int64)))
    proto.graph.output[0].name = proto.graph.node[-1].output[0] = "last_hidden_state"
    modules = [
        {"type": f"sentence_transformers.models.{name}"} for name in ("Transformer", "Pooling")
    ]
    checkpoints.write(
        tmp_path,
        proto,
        config={"model_type": "mpnet"},
        modules=modules,
        sentence_bert_config={"max_seq_length": 9},
        tokenizer_config={"tokenizer_class": "TokenizersBackend"},
    )
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
    states = [table[checkpoints.byte_level().encode(text).ids] for text in ("ab", "cdefg")]
    expected = [each.mean(0) if pooling == "mean_tokens" else each[0] for each in states]
    with serving(tmp_path) as server:
        for options in ({}, {"encoding_format": "float"}):
            reply = server.client.embeddings.create(model="tiny", input=["ab", "cdefg"], **options)
            np.testing.assert_allclose([each.embedding for each in reply.data], expected, atol=1e-6)
        assert reply.usage.prompt_tokens == 9
        with pytest.raises(openai.BadRequestError, match="has 11 tokens"):
            server.client.embeddings.create(model="tiny", input="0123456789")
        with pytest.raises(openai.BadRequestError, match="is an encoder"):
            server.chat()


def test_chat_in_a_terminal_keeps_the_conversation(tiny, local, monkeypatch, capsys):
    lines = iter(["Hello", "", "More", "/reset", "Hello", "/exit"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(lines))
    assert main(["chat", str(tiny), "--max-tokens=5"]) == 0
    first = "".join(infini.generate(local, HELLO, max_tokens=5))
    later = [*HELLO, {"role": "assistant", "content": first}, {"role": "user", "content": "More"}]
    second = "".join(infini.generate(local, later, max_tokens=5))
    assert capsys.readouterr().out == f"{first}\n{second}\n{first}\n"
