"""What the routes share."""

import asyncio
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Request, Response
from pydantic import BaseModel, Field, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError
from starlette.concurrency import run_in_threadpool

from app.dispatch.service import Service
from app.schemas.fields import Line, Strict
from app.schemas.history import Record
from app.store.jobs import StoredResult
from kverify.results import UNFINISHED
from ops.errors import shown

RETRY = {"Retry-After": "5"}
STORE_FAILED = "the store can't be used just now; is its database down, or its disk full?"

_RECHECK_S = 0.05


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Running = Annotated[Service, Depends(service_of)]
Tick = Annotated[int, Field(ge=0, lt=1 << 63)]
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="Posting again with the same key gives the first call's job."),
]


class Waiting(Strict):
    wait: bool = True
    """False answers 202 at once, with the result's address in `Location`."""
    gate: bool = False
    """True answers 412 unless it passed, for `curl --fail-with-body`."""

    @field_validator("gate")
    @classmethod
    def _needs_waiting(cls, gate: bool, others: ValidationInfo) -> bool:
        if gate and others.data.get("wait") is False:
            raise PydanticCustomError("gate", "needs the verdict, so it can't go with wait=false")
        return gate

    def status(self, *, passed: bool) -> int:
        return 202 if not self.wait else 412 if self.gate and not passed else 200


class Labelled(Strict):
    label: list[Line] = Field([], max_length=10)
    """`name=value`, or `name` for any value. All that are given must match."""
    parts: bool = False
    """True lets a filter match any part of an op, a dtype, a name or a label, in any case."""


class Paging(Labelled):
    limit: int = Field(50, ge=1, le=1000)
    cursor: Tick | None = None
    """An earlier page's `next`."""


def json_response(content: BaseModel | str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    text = content if isinstance(content, str) else content.model_dump_json()
    return Response(text, status, headers, media_type="application/json")


def found(content: str | None, what: str, given_id: str) -> str:
    if content is None:
        raise HTTPException(404, f"no {what} has the id {shown(given_id)}")
    return content


def _fresh(service: Running, if_none_match: Annotated[str, Header()] = "") -> dict[str, str]:
    """Answers 304 if nothing at all was written since the caller's copy. Otherwise, the headers for a new one."""
    headers = {"ETag": f'"{service.store.revision()}"', "Cache-Control": "no-cache"}
    if headers["ETag"] in if_none_match:
        raise HTTPException(304, headers=headers)
    return headers


Fresh = Annotated[dict[str, str], Depends(_fresh)]


async def stored_result(service: Service, job_id: str) -> Record:
    text = await run_in_threadpool(service.store.result_json, job_id)
    return Record.model_validate_json(found(text, "result", job_id))


async def state_of(service: Service, job_id: str) -> StoredResult:
    result = await stored_result(service, job_id)
    return StoredResult(result.status, result.model_dump_json())


async def verdict_of(service: Service, job_id: str) -> StoredResult:
    while not (watched := service.dispatcher.watch(job_id)):
        if (result := await state_of(service, job_id)).status not in UNFINISHED:
            return result
        await asyncio.sleep(_RECHECK_S)
    return await asyncio.wrap_future(watched)
