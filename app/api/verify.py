"""Submitting jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.api.common import IdempotencyKey, Running, Waiting, json_response, stored_result, verdict_of
from app.api.examples import EXAMPLES
from app.api.guard import MAX_BODY_BYTES
from app.dispatch.service import Service
from app.planning import uploading
from app.planning.tensor_files import TensorFile
from app.schemas.history import Record
from app.schemas.reading import read_spec, with_reference, with_source
from app.schemas.request import VerifyRequest
from app.schemas.result import Refusal
from app.settings import Settings
from ops import SpecError
from ops.errors import unknown

router = APIRouter(tags=["verify"])

_PARTS = ("spec", "source", "reference", *uploading.PARTS)
_MOST_FILES = 72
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
    """Build a kernel, launch it, and compare it with the op's reference or with your own."""
    checked = await _request(request, service.settings)
    return await answer(await run_in_threadpool(service.submit, checked, idempotency_key), waiting, service)


async def answer(job_id: str, waiting: Waiting, service: Service) -> Response:
    result = await (verdict_of if waiting.wait else stored_result)(service, job_id)
    return json_response(result, waiting.status(passed=result.passed), {"Location": f"/results/{job_id}"})


async def _request(request: Request, settings: Settings) -> VerifyRequest:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return VerifyRequest.model_validate(read_spec(await request.body()))
    texts: dict[str, tuple[bytes, str | None]] = {}
    files: dict[str, list[TensorFile]] = {name: [] for name in uploading.PARTS}
    async with request.form(max_files=_MOST_FILES, max_fields=8, max_part_size=MAX_BODY_BYTES) as form:
        for name, part in form.multi_items():
            if name not in _PARTS or name in texts:
                raise SpecError(name[:100], "is given twice" if name in texts else unknown("form part", name, _PARTS))
            if name not in files:
                texts[name] = await _text(name, part)
            elif isinstance(part, UploadFile):
                files[name].append(TensorFile(part.filename or "", part.file))
            else:
                raise SpecError(name, f"expected a file, as in -F {name}=@{name}.safetensors")
        if "spec" not in texts:
            raise SpecError("spec", "is required, as in -F spec=@spec.json")
        spec = read_spec(texts["spec"][0], "spec")
        spec = with_source(spec, *texts["source"]) if "source" in texts else spec
        spec = with_reference(spec, texts["reference"][0]) if "reference" in texts else spec
        try:
            return await run_in_threadpool(uploading.request_with_uploads, spec, files, settings)
        except OSError as error:
            raise HTTPException(503, "the upload can't be stored just now; is the disk full?") from error


async def _text(name: str, part: UploadFile | str) -> tuple[bytes, str | None]:
    """With its file's name. Only tensors may use the room that a multipart body has."""
    if isinstance(part, str):
        return part.encode(), None
    if len(content := await part.read(MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"{name}: is larger than the limit of {MAX_BODY_BYTES:,} bytes")
    return content, part.filename
