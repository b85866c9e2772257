"""`verify` and `check`, with their async and batch forms."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from types import EllipsisType
from typing import Any, Unpack

from pydantic import ValidationError

from kverify import observing, places
from kverify.answer import Result
from kverify.client import Client, Post
from kverify.errors import CheckError, RequestError, ServiceError
from kverify.keywords import Code, Keywords
from kverify.preparing import Request, prepare

Verifiable = Code | Request | EllipsisType
"""With none, it is the op's bundled kernel."""

_AT_ONCE = 16


def verify(kernel: Verifiable = ..., **keywords: Unpack[Keywords]) -> Result:
    """The result, whatever the verdict. Raises `RequestError` and `ServiceError`."""
    __tracebackhide__ = True
    return _Job(kernel, keywords).run()


def check(kernel: Verifiable = ..., **keywords: Unpack[Keywords]) -> Result:
    """As `verify`, but anything other than a pass raises `CheckError`, which is an `AssertionError`."""
    __tracebackhide__ = True
    return _passed(verify(kernel, **keywords))


def verify_async(kernel: Verifiable = ..., **keywords: Unpack[Keywords]) -> Coroutine[Any, Any, Result]:
    """As `verify`. The arguments are read at once, and cancelling the task cancels the job."""
    return _Job(kernel, keywords).awaited()


def check_async(kernel: Verifiable = ..., **keywords: Unpack[Keywords]) -> Coroutine[Any, Any, Result]:
    """As `check`."""
    job = _Job(kernel, keywords)

    async def checked() -> Result:
        __tracebackhide__ = True
        return _passed(await job.awaited())

    return checked()


def verify_many(kernels: Iterable[Code | Request], **keywords: Unpack[Keywords]) -> list[Result]:
    """Several at once, with the results in their order. Each is a kernel for these keywords, or `prepare`'s result."""
    jobs = [_Job(each, keywords) for each in kernels]
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        futures = [threads.submit(job.run) for job in jobs]
        try:
            return [each.result() for each in futures]
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            for job, future in zip(jobs, futures, strict=True):
                if future.running():
                    job.cancel()
            raise


def _passed(result: Result) -> Result:
    __tracebackhide__ = True
    if not result.passed:
        raise CheckError(result)
    return result


class _Job:
    def __init__(self, kernel: Verifiable, keywords: Keywords) -> None:
        __tracebackhide__ = True
        if isinstance(kernel, Request) and keywords:
            raise RequestError(next(iter(keywords)), "can't be added to a prepared request; give it to `prepare`")
        self._request = kernel if isinstance(kernel, Request) else prepare(kernel, **keywords)
        self._post = Post(self._request.spec, self._request.uploads)

    def run(self) -> Result:
        __tracebackhide__ = True
        with contextlib.closing(Client(self._request.server)) as client:
            answer = client.verify(self._post)
        places.relocate(answer, self._request.places)
        try:
            result = Result.model_validate(answer)
        except ValidationError as error:
            raise ServiceError(f"{client.url} runs another version of kverify; install that one ({error})") from None
        result.notes += self._request.notes
        observing.announce(result)
        return result

    def cancel(self) -> None:
        with contextlib.closing(Client(self._request.server)) as client:
            client.cancel(self._post)

    async def awaited(self) -> Result:
        try:
            return await asyncio.to_thread(self.run)
        except asyncio.CancelledError:
            # Not in the loop's own threads, which may all be waiting for jobs.
            with ThreadPoolExecutor(1) as thread:
                await asyncio.wrap_future(thread.submit(self.cancel))
            raise
