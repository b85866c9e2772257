"""Submitting jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.api.common import IdempotencyKey, Running, Waiting, json_response, stored_result, verdict_of
from app.api.examples import EXAMPLES
from app.api.guard import MAX_BODY_BYTES
from app.dispatch.service import Service
from app.schemas.history import Record
from app.schemas.reading import read_spec, with_source
from app.schemas.request import VerifyRequest
from app.schemas.result import Refusal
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
    200: {"model": Record, "description": "The result, whatever the verdict"},
    202: {"model": Record, "description": "Stored and queued (`wait=false`)"},
    412: {"model": Record, "description": "It did not pass (`gate=true`)"},
    422: {"model": Refusal, "description": "The request is invalid, too large, or no worker can serve it"},
}


@router.post("/verify", responses=ANSWERS, openapi_extra={"requestBody": _BODY})
async def verify(
    request: Request, waiting: Annotated[Waiting, Query()], service: Running, idempotency_key: IdempotencyKey = None
) -> Response:
    """Build a kernel, launch it, and compare it with the op's reference."""
    checked = VerifyRequest.model_validate(await _spec(request))
    return await answer(await run_in_threadpool(service.submit, checked, idempotency_key), waiting, service)


async def answer(job_id: str, waiting: Waiting, service: Service) -> Response:
    result = await (verdict_of if waiting.wait else stored_result)(service, job_id)
    return json_response(result, waiting.status(passed=result.passed), {"Location": f"/results/{job_id}"})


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
