"""Tool calls, which are JSON between two tags, as Qwen and Hermes write them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from infini._core import InputError

OPENING, CLOSING = "<tool_call>", "</tool_call>"

_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}
_INSTRUCTIONS = f"""You can call these tools:
%s

To call one, write its name and its arguments as JSON in these tags:
{OPENING}
{{"name": "...", "arguments": {{...}}}}
{CLOSING}"""


@dataclass(frozen=True)
class ToolCall:
    """A call that the model asks for. Its arguments fit the tool's schema."""

    name: str
    arguments: dict[str, Any]
    #: As the model wrote them. Parsing may change a number, such as 9e999.
    arguments_json: str = field(default="", compare=False, repr=False)


class Tools:
    """The tools of a request, and how the model may use them. Both are spelled as OpenAI does."""

    def __init__(self, tools: object, choice: object = None, parallel: bool = True) -> None:
        if not isinstance(tools, list | tuple) or not tools:
            raise InputError(f"tools must be a list of one tool or more, but is {tools!r}")
        self.definitions = [*tools]
        #: The schema of the arguments of each tool that may be called.
        self.callable = dict(map(_name_and_schema, tools))
        if len(self.callable) < len(tools):
            raise InputError("two tools have the same name")
        self.is_required = choice not in (None, "auto", "none")
        self.may_repeat = parallel
        if choice == "none":
            self.callable = {}
        elif self.is_required and choice != "required":
            name = _function_in(choice).get("name")
            if not isinstance(name, str) or name not in self.callable:
                raise InputError(
                    'tool_choice must be "auto", "none", "required" or one of the tools, as in '
                    f'{{"type": "function", "function": {{"name": ...}}}}, but is {choice!r}'
                )
            self.callable, self.may_repeat = {name: self.callable[name]}, False


def _function_in(entry: object) -> Mapping[str, Any]:
    function = entry.get("function") if isinstance(entry, Mapping) else None
    return function if isinstance(function, Mapping) else {}


def _name_and_schema(tool: object) -> tuple[str, Mapping[str, Any]]:
    function = _function_in(tool)
    name, schema = function.get("name"), function.get("parameters") or _NO_ARGUMENTS
    if not (isinstance(name, str) and name and isinstance(schema, Mapping)):
        raise InputError(
            'a tool must be like {"type": "function", "function": {"name": "f", "parameters": '
            f"SCHEMA}}}}, but is {tool!r}"
        )
    if schema.get("type", "object") != "object":
        raise InputError(f'the parameters of the tool {name!r} must have the type "object"')
    # Few schemas say so, but a tool takes no other arguments than those that it lists.
    lists_all = "properties" in schema and schema.keys().isdisjoint(
        ("allOf", "anyOf", "oneOf", "$ref")
    )
    closed = {"additionalProperties": False} if lists_all else {}
    return name, {"type": "object", **closed, **schema}


def template_writes_calls(template: str) -> bool:
    """Qwen 3.5 has these tags too, but no JSON between them."""
    return OPENING in template and "<function=" not in template


def with_parsed_calls(message: Mapping[str, Any]) -> dict[str, Any]:
    """Templates take a call's arguments as a dict, and OpenAI's clients send their JSON."""
    if not message.get("tool_calls"):
        return dict(message)
    try:
        calls = [{**call, "function": {**call["function"]}} for call in message["tool_calls"]]
        for function in (call["function"] for call in calls):
            arguments = function["arguments"] or {}
            parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
            function.update(name=str(function["name"]), arguments=parsed)
    except (TypeError, LookupError, ValueError, RecursionError) as error:
        raise InputError(
            f"a message's tool_calls must each be a function's name and JSON arguments: {error}"
        ) from None
    return {**message, "content": message.get("content") or "", "tool_calls": calls}


def spelled_out(
    messages: Sequence[Mapping[str, Any]], tools: Sequence[Any] | None
) -> list[Mapping[str, Any]]:
    """For a template that lacks these calls: the tools, calls and results as ordinary messages."""
    plain: list[dict[str, Any]] = []
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            result = f"<tool_response>\n{message['content']}\n</tool_response>"
            if index > 0 and messages[index - 1]["role"] == "tool":
                plain[-1]["content"] += f"\n{result}"
            else:
                plain.append({"role": "user", "content": result})
        elif message.get("tool_calls"):
            calls = [_call_text(call["function"]) for call in message["tool_calls"]]
            content = "\n".join(filter(None, [message["content"], *calls]))
            plain.append({"role": message["role"], "content": content})
        else:
            plain.append(dict(message))
    if tools:
        listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
        own = f"{plain.pop(0)['content']}\n\n" if plain[0]["role"] == "system" else ""
        plain.insert(0, {"role": "system", "content": own + _INSTRUCTIONS % listed})
    return [*plain]


def _call_text(function: Mapping[str, Any]) -> str:
    call = {key: function[key] for key in ("name", "arguments")}
    return f"{OPENING}\n{json.dumps(call, ensure_ascii=False)}\n{CLOSING}"


class ToolCallFilter:
    """Passes the text around an answer's calls, and collects those. A grammar keeps them valid."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._held = ""

    def add(self, piece: str) -> str:
        self._held += piece
        passed = ""
        while (start := self._held.find(OPENING)) >= 0:
            passed += self._held[:start].rstrip()
            self._held = self._held[start:]
            if not self._take_call():
                return passed
        # White space waits too, since that before a call is dropped.
        tag = self._held.rfind("<")
        is_open = tag >= 0 and OPENING.startswith(self._held[tag:])
        safe = (self._held[:tag] if is_open else self._held).rstrip()
        self._held = self._held[len(safe) :]
        return passed + safe

    def finish(self) -> str:
        """Returns what was held back, such as a call that a limit has cut short."""
        return self._held.rstrip() if self.calls else self._held

    def _take_call(self) -> bool:
        body = self._held.removeprefix(OPENING).lstrip()
        if CLOSING not in body:
            return False
        try:
            call, end = json.JSONDecoder().raw_decode(body)
        except ValueError:  # That tag was inside a string.
            return False
        _, tag, rest = body[end:].partition(CLOSING)
        if tag:
            written = body[: end - 1].partition(', "arguments": ')[2]
            self.calls.append(ToolCall(call["name"], call["arguments"], written))
            self._held = rest
        return bool(tag)
