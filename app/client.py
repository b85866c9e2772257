"""Calling a kverify service. Calls are repeated through a dropped connection or a restart, and run no job twice."""

import json
import re
import ssl
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from ops.errors import SpecError

Fields = dict[str, Any]

_CONNECT_TIMEOUT_S = 10
_READ_TIMEOUT_S = 120
# An address that has never answered is more likely mistyped than restarting.
_FIRST_CONTACT_S = 10
_LONGEST_PAUSE_S = 2.0
_PASSING_STATUSES = (429, 502, 503, 504)
_PASSING_ERRORS = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)


class ServiceError(Exception):
    """The service could not be reached, or refused the request."""


class Client:
    """Raises `ServiceError`, or `SpecError` for a request that is refused as invalid."""

    def __init__(self, server: str, token: str | None = None, retry_s: float = 0) -> None:
        self._address = (server if "://" in server else f"http://{server}").rstrip("/")
        self.url = re.sub(r"//[^/]*@", "//", self._address)
        """For messages and reports, which get shared: it leaves out a proxy's user and password."""
        self._retry_s = retry_s
        self._reached = False
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            # Loading the certificates takes longer than a small job, and plain HTTP has no use for them.
            verify=not self.url.startswith("http://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        self._http.close()

    def verify(self, spec: Fields, tensors: Mapping[str, Sequence[Path]] | None = None) -> Fields:
        """Post a request and wait for its result, whatever the verdict. `tensors` has files by their form part."""
        files = [(part, (path.name, path.read_bytes())) for part, paths in (tensors or {}).items() for path in paths]
        return self._call("POST", "/verify", "passed", body=spec, files=files, timeout_s=None)

    def result(self, job_id: str) -> Fields:
        return self._call("GET", f"/results/{quote(job_id, safe='')}", "passed")

    def submit_suite(self, suite: Fields) -> Fields:
        return self._call("POST", "/suites?wait=false", "cases", body=suite)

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
        body: Fields | None = None,
        files: Sequence[tuple[str, tuple[str, bytes]]] = (),
        timeout_s: int | None = _READ_TIMEOUT_S,
        retries: bool = True,
    ) -> Fields:
        content = None if body is None else json.dumps(body).encode()
        headers = {"Idempotency-Key": uuid.uuid4().hex} if content else {}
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
        if len(problems) == 1:
            raise SpecError(*problems[0])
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
