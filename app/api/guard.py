"""Who may call, and how much they may send. Checked before any route."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api import dashboard

MAX_BODY_BYTES = 8 << 20

_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json", "/suites/schema.json")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                self._admit(scope, Headers(scope=scope))
        except HTTPException as refused:
            await JSONResponse({"detail": refused.detail}, refused.status_code, refused.headers)(scope, receive, send)
            return
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received)
            return message

        await self._app(scope, limited, send)

    def _admit(self, scope: Scope, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        # With no token, a page whose own name resolves to 127.0.0.1 would count as the same site.
        if not self._token and not is_loopback(_host_name(host)):
            raise HTTPException(403, "Host: expected localhost or a loopback address; other names need KVERIFY_TOKEN")
        if _is_cross_site(scope["method"], host, headers):
            raise HTTPException(403, "Origin: requests from other sites are refused")
        if self._token and scope["path"] not in _OPEN_PATHS and not scope["path"].startswith(f"{dashboard.PREFIX}/"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(
                given.strip().encode("latin-1"), self._token.encode()
            ):
                raise HTTPException(401, "Authorization: expected the bearer token", {"WWW-Authenticate": "Bearer"})
        _check_size(int(headers.get("content-length", 0)))


def _host_name(host: str) -> str | None:
    try:
        return None if "@" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _is_cross_site(method: str, host: str, headers: Headers) -> bool:
    if "origin" in headers and headers["origin"].lower().partition("://")[2] != host:
        return True
    # Following a link from a CI page is fine: the linking page can't read the answer.
    following_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not following_link


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"body: is larger than the limit of {MAX_BODY_BYTES:,} bytes")
