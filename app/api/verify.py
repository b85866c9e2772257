"""Submitting jobs."""

from contextlib import nullcontext
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.body import PARTS, Body, posted
from app.api.common import IdempotencyKey, Waiting, json_response, service_of, state_of, verdict_of
from app.api.examples import EXAMPLES
from app.dispatch.service import Service
from app.planning import upload_intake
from app.schemas.history import Record
from app.schemas.request import VerifyRequest
from kverify.results import Refusal, Status

router = APIRouter(tags=["verify"])

_FILE = {"type": "string", "format": "binary"}
# The body is read by hand, since curl labels JSON as a form. So it is described by hand too.
_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"$ref": "#/components/schemas/VerifyRequest"}, "examples": EXAMPLES},
        "multipart/form-data": {
            "schema": {"type": "object", "required": ["spec"], "properties": dict.fromkeys(PARTS, _FILE)}
        },
    },
}
ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": Record, "description": "The result, whatever the verdict"},
    202: {"model": Record, "description": "Stored and queued (`wait=false`)"},
    412: {"model": Record, "description": "It did not pass (`gate=true`)"},
    422: {"model": Refusal, "description": "The request is invalid, too large, or no worker can serve it"},
}


@router.post("/verify", responses=ANSWERS, openapi_extra={"requestBody": _BODY})
async def verify(
    request: Request, waiting: Annotated[Waiting, Query()], idempotency_key: IdempotencyKey = None
) -> Response:
    """Build a kernel, launch it, and compare it with the op's reference or with your own."""
    service = await service_of(request)  # as a dependency, it would show in a small job's time
    async with posted(request) as body:
        if body.files:
            checked = await run_in_threadpool(_with_uploads, body, service)
        else:
            checked = await body.read_as(VerifyRequest)
    with service.head_start(checked) if body.is_short and not idempotency_key else nullcontext() as begun:
        job_id = await run_in_threadpool(service.submit, checked, idempotency_key, head_start=begun)
    return await answer(job_id, waiting, service)


def _with_uploads(body: Body, service: Service) -> VerifyRequest:
    try:
        return upload_intake.request_with_uploads(body.spec(), body.files, service.settings)
    except OSError as error:
        raise HTTPException(503, "the upload can't be stored just now; is the disk full?") from error


async def answer(job_id: str, waiting: Waiting, service: Service) -> Response:
    result = await (verdict_of if waiting.wait else state_of)(service, job_id)
    status = waiting.status(passed=result.status is Status.PASSED)
    return json_response(result.json, status, {"Location": f"/results/{job_id}"})
