"""Who may use the server."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from infini.serving.errors import ApiError


@dataclass(frozen=True)
class Access:
    api_key: str | None = None
    #: The origins of the web pages that may call it.
    origins: Sequence[str] = ()
    #: The names under which it may be called without a key, besides localhost and IP addresses.
    hosts: Sequence[str] = ()

    def check(self, headers: Headers, needs_key: bool) -> None:
        # A browser sends a simple POST to any origin without asking, so CORS alone is too late.
        origin = headers.get("origin")
        if origin is not None and origin not in self.origins:
            raise ApiError(403, "requests from web pages are refused; see --allow-origin")
        if self.api_key is None:
            # A page could point its own name at this address, and so be of the same origin.
            if not self._is_own(headers.get("host", "localhost")):
                raise ApiError(403, "the Host header is not this server's; see --allow-host")
        elif needs_key:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(key.strip().encode("latin-1"), self.api_key.encode())
            if scheme.lower() != "bearer" or not is_right:
                raise ApiError(401, "the API key is missing or wrong", "invalid_api_key")

    def _is_own(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in ("localhost", *map(str.lower, self.hosts)):
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


class AccessMiddleware:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._access.check(Headers(scope=scope), needs_key=scope["path"] != "/health")
        except ApiError as error:
            await error.response()(scope, receive, send)
        else:
            await self._app(scope, receive, send)
