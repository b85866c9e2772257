"""Building a kernel without launching it."""

import asyncio

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.body import posted
from app.api.common import Running, json_response
from app.api.examples import EXAMPLES
from app.schemas.request import BuildRequest
from kverify.results import BuildResult, Refusal
from ops import SpecError

router = APIRouter(tags=["verify"])

_SCHEMA = {"type": "object", "description": "A request as for `/verify`, and perhaps an `arch` such as `sm_90`."}
_CONTENT = {"schema": _SCHEMA, "example": EXAMPLES["submitted"]["value"]}


@router.post(
    "/builds",
    responses={200: {"model": BuildResult}, 422: {"model": Refusal}},
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": _CONTENT}}},
)
async def build(request: Request, service: Running) -> Response:
    """The log, the generated source, and an id for `"kernel": {"id": ...}`. Never a pass."""
    async with posted(request) as body:
        if body.files:
            raise SpecError(next(iter(body.files)), "needs a launch; post tensors and libraries to /verify")
        checked = await body.read_as(BuildRequest)
    pending = await run_in_threadpool(service.build, checked)
    return json_response(await asyncio.wrap_future(pending))
