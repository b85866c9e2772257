"""Calling a kverify service. Calls are repeated through a dropped connection or a restart, and run no job twice."""

import contextlib
import json
import os
import re
import ssl
import sys
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx

from kverify.errors import RequestError, ServiceError

Fields = dict[str, Any]
Upload = tuple[str, tuple[str, bytes]]
"""A form's part, with its file's name and content."""

RETRY_S = 120
_CONNECT_TIMEOUT_S = 10
_READ_TIMEOUT_S = 120
# An address that has never answered is more likely mistyped than restarting.
_FIRST_CONTACT_S = 10
_LONGEST_PAUSE_S = 2.0
_PASSING_STATUSES = (429, 502, 503, 504)
_PASSING_ERRORS = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)


@dataclass(frozen=True)
class Post:
    """One request, to be run once however often it is sent."""

    spec: Fields
    uploads: Sequence[Upload] = ()
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


class Client:
    """Raises `ServiceError`, or `RequestError` for a request that is refused as invalid."""

    def __init__(self, server: str | None, retry_s: float = RETRY_S) -> None:
        """With no `server`, it calls the private service."""
        token = os.environ.get("KVERIFY_TOKEN") if server else None
        transport = None if server else _private_transport()
        server = server or "localhost"
        self._address = (server if "://" in server else f"http://{server}").rstrip("/")
        self.url = "the private service" if transport else re.sub(r"//[^/]*@", "//", self._address)
        """For messages and reports, which get shared: it leaves out a proxy's user and password."""
        self._retry_s = retry_s
        self._reached = False
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            # Loading the certificates takes longer than a small job, and plain HTTP has no use for them.
            verify=not self._address.startswith("http://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def verify(self, post: Post) -> Fields:
        """Waits for the result, whatever the verdict. Ctrl-C cancels the job."""
        try:
            return self._call("POST", "/verify", "passed", post, timeout_s=None)
        except KeyboardInterrupt:
            self.cancel(post)
            raise

    def cancel(self, post: Post) -> None:
        """Tried once. Posting it again is the way to learn its id."""
        with contextlib.suppress(ServiceError, RequestError):
            job = self._call("POST", "/verify?wait=false", "id", post, _CONNECT_TIMEOUT_S, retries=False)
            self._call("POST", f"/results/{job['id']}/cancel", "id", None, _CONNECT_TIMEOUT_S, retries=False)

    def result(self, job_id: str) -> Fields:
        return self._call("GET", f"/results/{quote(job_id, safe='')}", "passed")

    def submit_suite(self, suite: Fields) -> Fields:
        return self._call("POST", "/suites?wait=false", "cases", Post(suite))

    def suite(self, suite_id: str, since: int = 0) -> Fields:
        return self._call("GET", f"/suites/{quote(suite_id, safe='')}?since={since}", "cases")

    def cancel_suite(self, suite_id: str) -> None:
        """Tried once: whoever pressed Ctrl-C is waiting."""
        path = f"/suites/{quote(suite_id, safe='')}/cancel"
        self._call("POST", path, "cases", timeout_s=_CONNECT_TIMEOUT_S, retries=False)

    def compare(self, base: str, head: str) -> Fields:
        return self._call("GET", f"/suites/{quote(head, safe='')}/compare?base={quote(base, safe='')}", "regressed")

    def _call(
        self,
        method: str,
        path: str,
        expected: str,
        post: Post | None = None,
        timeout_s: int | None = _READ_TIMEOUT_S,
        retries: bool = True,
    ) -> Fields:
        content, files = (json.dumps(post.spec).encode(), post.uploads) if post else (None, ())
        headers = {"Idempotency-Key": post.key} if post else {}
        if content and files:
            files, content = [("spec", ("spec.json", content)), *files], None
        elif content:
            headers["Content-Type"] = "application/json"
        try:
            request = self._http.build_request(
                method,
                self._address + path,
                content=content,
                files=files or None,
                headers=headers,
                timeout=httpx.Timeout(timeout_s, connect=_CONNECT_TIMEOUT_S),
            )
            reply = self._send(request, self._retry_s if retries else 0)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ServiceError(f"no answer from {self.url}: {error}") from error
        try:
            answer: Fields = reply.json()
            if reply.is_success and expected in answer:
                return answer
            problems = [(each["field"], each["message"]) for each in answer.get("errors", ())]
            detail = str(answer["detail"])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ServiceError(f"{self.url} answered {reply.status_code}, but not as kverify does") from None
        if problems:
            field_name = problems[0][0]
            raise RequestError(
                field_name, problems[0][1] if len(problems) == 1 else detail.removeprefix(f"{field_name}: ")
            )
        if reply.status_code == 413:
            raise RequestError("body", detail.removeprefix("body: "))
        hint = "; set KVERIFY_TOKEN" if reply.status_code == httpx.codes.UNAUTHORIZED else ""
        raise ServiceError(detail + hint)

    def _send(self, request: httpx.Request, retry_s: float) -> httpx.Response:
        first_failure, pause_s = None, 0.1
        while True:
            outcome: httpx.Response | Exception
            try:
                outcome = self._http.send(request)
            except _PASSING_ERRORS as error:
                outcome = error
            self._reached |= not isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout)
            first_failure = first_failure or time.monotonic()
            patience_s = retry_s if self._reached else min(retry_s, _FIRST_CONTACT_S)
            giving_up = time.monotonic() + pause_s > first_failure + patience_s
            if isinstance(outcome, httpx.Response):
                if giving_up or outcome.status_code not in _PASSING_STATUSES:
                    return outcome
            elif giving_up:
                raise outcome
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def _private_transport() -> httpx.BaseTransport:
    if not sys.platform.startswith("linux"):
        raise ServiceError("kernels run only on Linux; name a service in KVERIFY_SERVER")
    from kverify.private import Transport

    return Transport()
