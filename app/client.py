"""Calling a kverify service."""

import json
from typing import Any

import httpx

_CONNECT_TIMEOUT_S = 10


class ServiceError(Exception):
    """The service could not be reached, or refused the request."""


def verify(server: str, spec: dict[str, Any], token: str | None = None) -> dict[str, Any]:
    """Post a request and wait for its result, whatever the verdict."""
    url = f"{server if '://' in server else f'http://{server}'}".rstrip("/")
    try:
        reply = httpx.post(
            f"{url}/verify",
            content=json.dumps(spec),
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S),
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServiceError(f"no answer from {url}: {error}") from error
    try:
        answer: dict[str, Any] = reply.json()
        if reply.status_code == httpx.codes.OK and "status" in answer and "passed" in answer:
            return answer
        raise ServiceError(answer["detail"])
    except (ValueError, KeyError, TypeError):
        raise ServiceError(f"{url} answered {reply.status_code}, but not as kverify does") from None
