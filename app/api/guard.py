"""Who may call, and how much they may send. Checked before any route."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from sqlalchemy.exc import SQLAlchemyError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api import dashboard
from app.api.access import Access
from app.api.common import RETRY, STORE_FAILED

MAX_BODY_BYTES = 32 << 20
DOCS_FILES = "/docs/files"

_OPEN_FOLDERS = (f"{dashboard.PREFIX}/", f"{DOCS_FILES}/")
_OPEN_PATHS = ("/", "/health", "/ready", "/docs", "/openapi.json", "/suites/schema.json")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, access: Access, max_upload_bytes: int) -> None:
        self._app = app
        self._access = access
        self._max_upload_bytes = max(max_upload_bytes, MAX_BODY_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        multipart = headers.get("content-type", "").lower().startswith("multipart/form-data")
        uploads = multipart and (scope["method"], scope["path"]) == ("POST", "/verify")
        most = self._max_upload_bytes if uploads else MAX_BODY_BYTES
        try:
            await self._admit(scope, headers)
            _check_size(int(headers.get("content-length", 0)), most)
        except HTTPException as refused:
            await JSONResponse({"detail": refused.detail}, refused.status_code, refused.headers)(scope, receive, send)
            return
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, most)
            return message

        await self._app(scope, limited, send)

    async def _admit(self, scope: Scope, headers: Headers) -> None:
        is_open = scope["path"] in _OPEN_PATHS or scope["path"].startswith(_OPEN_FOLDERS)
        if not is_open:
            try:
                await self._access.refresh()
            except SQLAlchemyError:
                raise HTTPException(503, STORE_FAILED, RETRY) from None
        host = headers.get("host", "").lower()
        # With no token, a page whose own name resolves to 127.0.0.1 would count as the same site.
        if not self._access.needs_token and not _names_loopback(host):
            raise HTTPException(403, "Host: expected localhost or a loopback address; other names need KVERIFY_TOKEN")
        if _is_cross_site(scope["method"], host, headers):
            raise HTTPException(403, "Origin: requests from other sites are refused")
        if not is_open:
            self._access.check(headers.get("authorization", ""), writes=scope["method"] not in ("GET", "HEAD"))
        if "\0" in scope["path"]:  # PostgreSQL can't even compare such an id
            raise HTTPException(404, "no path has a NUL in it")


@lru_cache(maxsize=8)
def _names_loopback(host: str) -> bool:
    try:
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        return False


def _is_cross_site(method: str, host: str, headers: Headers) -> bool:
    if "origin" in headers and headers["origin"].lower().partition("://")[2] != host:
        return True
    # Following a link from a CI page is fine: the linking page can't read the answer.
    following_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not following_link


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise HTTPException(413, f"body: is larger than the limit of {most:,} bytes")
