"""Submitting jobs."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.api.common import Running, json_response
from app.api.examples import EXAMPLES
from app.api.guard import MAX_BODY_BYTES
from app.dispatch.service import Service
from app.schemas.reading import read_spec, with_source
from app.schemas.request import Strict, VerifyRequest
from app.schemas.result import Refusal, Result, Status
from ops import SpecError
from ops.errors import unknown

router = APIRouter(tags=["verify"])

_PARTS = ("spec", "source")
_FILE = {"type": "string", "format": "binary"}
# The body is read by hand, since curl labels JSON as a form. So it is described by hand too.
_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"$ref": "#/components/schemas/VerifyRequest"}, "examples": EXAMPLES},
        "multipart/form-data": {
            "schema": {"type": "object", "required": ["spec"], "properties": dict.fromkeys(_PARTS, _FILE)}
        },
    },
}
ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": Result, "description": "The result, whatever the verdict"},
    202: {"model": Result, "description": "Stored and queued (`wait=false`)"},
    412: {"model": Result, "description": "It did not pass (`gate=true`)"},
    422: {"model": Refusal, "description": "The request is invalid, too large, or no worker can serve it"},
}


class Waiting(Strict):
    wait: bool = True
    """False answers 202 at once, with the result's address in `Location`."""
    gate: bool = False
    """True answers 412 unless the kernel passed, for `curl --fail-with-body`."""


@router.post("/verify", responses=ANSWERS, openapi_extra={"requestBody": _BODY})
async def verify(request: Request, waiting: Annotated[Waiting, Query()], service: Running) -> Response:
    """Build a kernel, launch it, and compare it with the op's reference."""
    return await submit(VerifyRequest.model_validate(await _spec(request)), waiting, service)


async def submit(request: VerifyRequest, waiting: Waiting, service: Service) -> Response:
    if waiting.gate and not waiting.wait:
        raise SpecError("gate", "needs the verdict, so it can't go with wait=false")
    ticket = await run_in_threadpool(service.submit, request)
    location = {"Location": f"/results/{ticket.result.id}"}
    if not waiting.wait:
        return json_response(ticket.result, 202, location)
    result = await asyncio.wrap_future(ticket.done)
    return json_response(result, 412 if waiting.gate and result.status is not Status.PASSED else 200, location)


async def _spec(request: Request) -> dict[str, Any]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return read_spec(await request.body())
    parts: dict[str, tuple[bytes, str | None]] = {}
    async with request.form(max_files=8, max_fields=8, max_part_size=MAX_BODY_BYTES) as form:
        for name, part in form.multi_items():
            if name not in _PARTS or name in parts:
                raise SpecError(name[:100], "is given twice" if name in parts else unknown("form part", name, _PARTS))
            parts[name] = (await part.read(), part.filename) if isinstance(part, UploadFile) else (part.encode(), None)
    if "spec" not in parts:
        raise SpecError("spec", "is required, as in -F spec=@spec.json")
    spec = read_spec(parts["spec"][0], "spec")
    return with_source(spec, *parts["source"]) if "source" in parts else spec
