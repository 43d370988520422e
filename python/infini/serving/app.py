"""The routes of the server."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from infini.generation.api import TextModel
from infini.generation.encoder import TextEncoder
from infini.serving.access import Access, AccessMiddleware
from infini.serving.bodies import Body, ChatBody, CompletionBody, EmbeddingBody, GenerationBody
from infini.serving.errors import ApiError, failure, refusal
from infini.serving.metrics import Metrics
from infini.serving.replies import ChatReply, CompletionReply
from infini.serving.worker import Job, Worker

_BODY_SECONDS = 60
#: What nginx logs for a client that has gone.
_CLIENT_GONE = 499


@dataclass(frozen=True)
class Capacity:
    #: The most requests that run or wait.
    requests: int
    body_bytes: int


class Service:
    """One model, under one name."""

    def __init__(self, model: TextModel | TextEncoder, name: str, capacity: Capacity) -> None:
        self._model, self._name, self._capacity = model, name, capacity
        self._created = int(time.time())
        self._in_progress = 0
        self._metrics = Metrics()
        self._metrics.in_progress.set_function(lambda: self._in_progress)
        self._encoding = asyncio.Lock()  # Each text takes all the model's threads.
        self._worker = None
        if isinstance(model, TextModel):
            self._metrics.watch(model._backend)
            self._worker = Worker(model._backend, self._metrics)

    def app(self, access: Access) -> Starlette:
        def post(path: str, form: type[Body], respond: Callable[..., Awaitable[None]]) -> Route:
            return Route(path, _Endpoint(self, form, respond), methods=["POST"])

        routes = [
            Route("/health", self._health),
            Route("/metrics", self._scrape),
            Route("/v1/models", self._list_models),
            Route("/v1/models/{name:path}", self._get_model),
            post("/v1/chat/completions", ChatBody, self._complete),
            post("/v1/completions", CompletionBody, self._complete),
            post("/v1/embeddings", EmbeddingBody, self._embed),
        ]
        middleware = [Middleware(AccessMiddleware, access)]
        if access.origins:
            cors = Middleware(
                CORSMiddleware, access.origins, allow_methods=["*"], allow_headers=["*"]
            )
            middleware.insert(0, cors)

        async def refuse(request: Request, error: Exception) -> Response:
            return refusal(error).response()

        handlers = {HTTPException: refuse, ApiError: refuse}
        return Starlette(routes=routes, middleware=middleware, exception_handlers=handlers)

    def stop(self) -> None:
        if self._worker is not None:
            self._worker.stop()

    async def _health(self, request: Request) -> Response:
        if self._worker is not None and not self._worker.is_alive:
            raise ApiError(503, "the model has stopped")
        return JSONResponse({"status": "ok"})

    async def _scrape(self, request: Request) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def _list_models(self, request: Request) -> Response:
        return JSONResponse({"object": "list", "data": [self._describe(None)]})

    async def _get_model(self, request: Request) -> Response:
        return JSONResponse(self._describe(request.path_params["name"]))

    def _describe(self, name: str | None) -> dict[str, Any]:
        if name not in (None, self._name):
            message = f"this server has the model {self._name!r}, and not {name!r}"
            raise ApiError(404, message, "model_not_found", "model")
        return {
            "id": self._name,
            "object": "model",
            "created": self._created,
            "owned_by": "infini",
            "max_model_len": self._model.context_length,
        }

    async def handle(
        self,
        request: Request,
        send: Send,
        form: type[Body],
        respond: Callable[..., Awaitable[None]],
    ) -> None:
        """Answers a request to the model. If its client goes, the work on it ends."""
        status = 200
        try:
            content = await self._read(request)
            async with self._place_in_queue():
                body = await run_in_threadpool(form.model_validate_json, content)
                self._describe(body.model)
                await _unless_disconnected(request.receive, respond(body, request, send))
        except ClientDisconnect:
            status = _CLIENT_GONE
            await Response(status_code=status)(request.scope, request.receive, send)
        except Exception as error:
            response = refusal(error).response()
            status = response.status_code
            await response(request.scope, request.receive, send)
        self._metrics.requests.labels(status).inc()

    async def _read(self, request: Request) -> bytearray:
        most = self._capacity.body_bytes
        too_large = ApiError(413, f"the body is larger than {most} bytes", "request_too_large")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large

        async def read() -> bytearray:
            content = bytearray()
            async for chunk in request.stream():
                content += chunk
                if len(content) > most:
                    raise too_large
            return content

        try:
            return await asyncio.wait_for(read(), _BODY_SECONDS)
        except asyncio.TimeoutError:
            raise ApiError(408, f"the body did not arrive in {_BODY_SECONDS} seconds") from None

    @contextlib.asynccontextmanager
    async def _place_in_queue(self) -> AsyncIterator[None]:
        if self._in_progress >= self._capacity.requests:
            raise ApiError(429, "the queue is full; try again later", "queue_full")
        self._in_progress += 1
        try:
            yield
        finally:
            self._in_progress -= 1

    async def _complete(self, body: GenerationBody, request: Request, send: Send) -> None:
        model = self._model
        if not isinstance(model, TextModel) or self._worker is None:
            raise ApiError(400, f"{self._name!r} is an encoder, and gives only embeddings")
        asked = body.requests()
        has_logprobs = asked[0].logprobs is not None

        def start() -> list[Any]:
            if has_logprobs:
                model._tokenizer.bytes_of(0)  # The first call is too slow for the event loop.
            return [*map(model._answer, asked)]

        job = Job(await run_in_threadpool(start), bool(body.stream))
        reply_type = ChatReply if isinstance(body, ChatBody) else CompletionReply
        reply = reply_type(job, model._tokenizer, self._name, has_logprobs)
        self._worker.submit(job)
        try:
            if job.streams:
                has_usage = body.stream_options is not None and body.stream_options.include_usage
                events = reply.events(body.n or 1, bool(has_usage))
                stream = StreamingResponse(
                    events, headers={"Cache-Control": "no-cache"}, media_type="text/event-stream"
                )
                await stream.stream_response(send)
            else:
                whole = await _computed(reply.whole(body.n or 1))
                await JSONResponse(whole)(request.scope, request.receive, send)
        finally:
            job.cancel()

    async def _embed(self, body: EmbeddingBody, request: Request, send: Send) -> None:
        encoder = self._model
        if not isinstance(encoder, TextEncoder):
            raise ApiError(400, f"{self._name!r} generates text; embeddings need an encoder")
        texts = await run_in_threadpool(lambda: [*map(encoder.encode, body.texts())])
        data = []
        for index, ids in enumerate(texts):
            async with self._encoding:
                vector = await _computed(run_in_threadpool(encoder.embed, ids))
            if body.dimensions not in (None, len(vector)):
                raise ApiError(400, f"this model has {len(vector)} dimensions", param="dimensions")
            is_packed = body.encoding_format == "base64"
            values = base64.b64encode(vector.tobytes()).decode() if is_packed else vector.tolist()
            data.append({"object": "embedding", "index": index, "embedding": values})
        count = sum(map(len, texts))
        self._metrics.prompt_tokens.inc(count)
        usage = {"prompt_tokens": count, "total_tokens": count}
        whole = {"object": "list", "data": data, "model": self._name, "usage": usage}
        await JSONResponse(whole)(request.scope, request.receive, send)


@dataclass(frozen=True)
class _Endpoint:
    """Starlette hands an object the connection, so a request lasts until its reply is sent."""

    service: Service
    form: type[Body]
    respond: Callable[..., Awaitable[None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.service.handle(Request(scope, receive), send, self.form, self.respond)


async def _computed(result: Awaitable[Any]) -> Any:
    """An error from here on is not the request's fault."""
    try:
        return await result
    except Exception as error:
        raise failure(error) from None


async def _unless_disconnected(receive: Receive, work: Awaitable[None]) -> None:
    """Once the body has been read, the only message that can come is that the client has gone."""
    task, watcher = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([task, watcher], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        task.result()
    finally:
        task.cancel()
        watcher.cancel()
