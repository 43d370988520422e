"""Errors in OpenAI's form."""

from __future__ import annotations

import logging
from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from infini._core import Error
from infini.generation.tokenizer import ContextError

# A message may quote a value of any size.
_LONGEST_MESSAGE = 1000
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {
            "error": {
                "message": str(self)[:_LONGEST_MESSAGE].encode(errors="replace").decode(),
                "type": "rate_limit_error" if self.status == 429 else kind,
                "param": self.param,
                "code": self.code,
            }
        }

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))


def refusal(error: Exception) -> ApiError:
    """For an error in reading or checking a request."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        return ApiError(error.status_code, error.detail)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        param = str(first["loc"][0]) if place else None
        return ApiError(400, f"{place or 'the body'}: {first['msg']}", param=param)
    if isinstance(error, Error):
        code = "context_length_exceeded" if isinstance(error, ContextError) else None
        return ApiError(400, str(error), code)
    return failure(error)


def failure(error: Exception) -> ApiError:
    """For an error in computing the answer to a good request."""
    logging.getLogger("uvicorn.error").error("a request failed: %r", error)
    return ApiError(
        500, str(error) if isinstance(error, Error) else "the server failed; see its log"
    )
