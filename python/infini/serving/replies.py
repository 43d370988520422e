"""Writes answers as OpenAI's completions and chat completions, whole or as a stream of events."""

from __future__ import annotations

import json
import time
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from infini.generation.tokenizer import Tokenizer
from infini.serving.errors import failure
from infini.serving.worker import Job, Update

Json = dict[str, Any]

# JSON has no minus infinity, and this is what OpenAI writes for it.
_LOWEST_LOGPROB = -9999.0


class Reply(ABC):
    _ID_PREFIX: str
    _WHOLE: str
    _CHUNK: str

    def __init__(self, job: Job, tokenizer: Tokenizer, model: str, has_logprobs: bool) -> None:
        self.job, self._tokenizer, self._has_logprobs = job, tokenizer, has_logprobs
        self._head = {
            "id": f"{self._ID_PREFIX}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }

    async def whole(self, choices_per_prompt: int) -> Json:
        choices = [self._choice(update) async for update in self._updates()]
        choices.sort(key=lambda choice: choice["index"])
        usage = self._usage(choices_per_prompt)
        return {**self._head, "object": self._WHOLE, "choices": choices, "usage": usage}

    async def events(self, choices_per_prompt: int, has_usage: bool) -> AsyncIterator[str]:
        def event(data: Json) -> str:
            return f"data: {json.dumps(data)}\n\n"

        head = {**self._head, "object": self._CHUNK}
        try:
            async for update in self._updates():
                yield event({**head, "choices": [self._choice(update)]})
        except Exception as error:  # The status has been sent.
            yield event(failure(error).body())
            return
        if has_usage:
            yield event({**head, "choices": [], "usage": self._usage(choices_per_prompt)})
        yield "data: [DONE]\n\n"

    async def _updates(self) -> AsyncIterator[Update]:
        async for update in self.job.updates():
            if update.is_last and (error := self.job.answers[update.index].error):
                raise error
            yield update

    def _choice(self, update: Update) -> Json:
        answer, reason = self.job.answers[update.index], None
        if update.is_last and answer.stop_reason in ("max_tokens", "context"):
            reason = "length"
        elif update.is_last:
            reason = "tool_calls" if answer.tool_calls else "stop"
        return {
            "index": update.index,
            **self._content(update),
            "logprobs": self._logprobs(update) if self._has_logprobs else None,
            "finish_reason": reason,
        }

    def _usage(self, choices_per_prompt: int) -> Json:
        firsts = self.job.answers[::choices_per_prompt]
        prompt = sum(len(answer.prompt) for answer in firsts)
        generated = sum(len(answer.tokens) for answer in self.job.answers)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": generated,
            "total_tokens": prompt + generated,
            "prompt_tokens_details": {"cached_tokens": sum(a.reused_tokens for a in firsts)},
        }

    def _token(self, token: int, logprob: float) -> Json:
        spelling = self._tokenizer.bytes_of(token)
        return {
            "token": spelling.decode(errors="backslashreplace"),
            "logprob": max(logprob, _LOWEST_LOGPROB),
            "bytes": [*spelling],
        }

    @abstractmethod
    def _content(self, update: Update) -> Json: ...

    @abstractmethod
    def _logprobs(self, update: Update) -> Json: ...


class ChatReply(Reply):
    _ID_PREFIX, _WHOLE, _CHUNK = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, job: Job, tokenizer: Tokenizer, model: str, has_logprobs: bool) -> None:
        super().__init__(job, tokenizer, model, has_logprobs)
        self._begun: set[int] = set()

    def _content(self, update: Update) -> Json:
        message: Json = {} if update.index in self._begun else {"role": "assistant"}
        self._begun.add(update.index)
        message["content"] = update.text or (None if update.tool_calls else "")
        for index, call in update.tool_calls.items():
            function = {
                "name": call.name,
                "arguments": call.arguments_json,
            }
            entry = {
                "id": f"call_{uuid.uuid4().hex[:24]}",
                "type": "function",
                "function": function,
            }
            place = {"index": index} if self.job.streams else {}
            message.setdefault("tool_calls", []).append({**place, **entry})
        return {"delta" if self.job.streams else "message": message}

    def _logprobs(self, update: Update) -> Json:
        content = [
            {
                **self._token(each.token, each.logprob),
                "top_logprobs": [self._token(*other) for other in each.top],
            }
            for each in update.logprobs
        ]
        return {"content": content}


class CompletionReply(Reply):
    _ID_PREFIX, _WHOLE, _CHUNK = "cmpl", "text_completion", "text_completion"

    def __init__(self, job: Job, tokenizer: Tokenizer, model: str, has_logprobs: bool) -> None:
        super().__init__(job, tokenizer, model, has_logprobs)
        self._offsets: Counter[int] = Counter()

    def _content(self, update: Update) -> Json:
        return {"text": update.text}

    def _logprobs(self, update: Update) -> Json:
        lists: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}
        for each in update.logprobs:
            own = self._token(each.token, each.logprob)
            top = [self._token(*other) for other in each.top]
            lists["tokens"].append(own["token"])
            lists["token_logprobs"].append(own["logprob"])
            lists["top_logprobs"].append(
                {other["token"]: other["logprob"] for other in [*top, own]}
            )
            lists["text_offset"].append(self._offsets[update.index])
            # Each character has one byte that does not continue another.
            self._offsets[update.index] += sum(byte >> 6 != 2 for byte in own["bytes"])
        return lists
