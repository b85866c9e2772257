"""Reading, cancelling and replaying results."""

import json
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Query, Response
from pydantic import BeforeValidator, Field
from starlette.concurrency import run_in_threadpool

from app.api.common import Running, json_response
from app.api.verify import ANSWERS, Waiting, submit
from app.schemas.request import Line, LowerName, Strict, VerifyRequest, lower
from app.schemas.result import Page, Refusal, Result, Status
from app.store.jobs import Filters
from ops.errors import shown

router = APIRouter(prefix="/results", tags=["results"], responses={404: {"model": Refusal}})

_Tick = Annotated[int, Field(ge=0, lt=1 << 63)]


class Listing(Strict):
    status: list[Annotated[Status, BeforeValidator(lower)]] = Field([], max_length=len(Status))
    op: LowerName | None = None
    label: list[Line] = Field([], max_length=10)
    """`name=value`, or `name` for any value. A result must match all that are given."""
    limit: int = Field(50, ge=1, le=1000)
    cursor: _Tick | None = None
    """An earlier page's `next`."""
    since: _Tick | None = None
    """An earlier page's `revision`: only the results that have changed since."""


def _found(content: str | None, result_id: str) -> str:
    if content is None:
        raise HTTPException(404, f"no result has the id {shown(result_id)}")
    return content


@router.get("", responses={200: {"model": Page}, 304: {"description": "Nothing has changed"}})
def list_results(
    listing: Annotated[Listing, Query()], service: Running, if_none_match: Annotated[str, Header()] = ""
) -> Response:
    """Newest first."""
    if if_none_match and (tag := f'"{service.store.revision()}"') in if_none_match:
        return Response(status_code=304, headers={"ETag": tag})
    labels = [
        (name, value if equals else None) for name, equals, value in (each.partition("=") for each in listing.label)
    ]
    page = service.store.page(
        Filters(listing.status, listing.op, labels), listing.limit, before=listing.cursor, since=listing.since
    )
    following = json.dumps(page.next and str(page.next))
    body = f'{{"items":[{",".join(page.briefs)}],"next":{following},"revision":{page.revision}}}'
    return json_response(body, headers={"ETag": f'"{page.revision}"', "Cache-Control": "no-cache"})


@router.get("/{result_id}", responses={200: {"model": Result}})
def get_result(result_id: str, service: Running) -> Response:
    return json_response(_found(service.store.result_json(result_id), result_id))


@router.get("/{result_id}/request", responses={200: {"model": VerifyRequest}})
def get_request(result_id: str, service: Running) -> Response:
    """The request as it was stored, with its seed."""
    return json_response(_found(service.store.request_json(result_id), result_id))


@router.get("/{result_id}/reproducer", responses={200: {"content": {"application/zip": {}}}}, response_class=Response)
def download_reproducer(result_id: str, service: Running) -> Response:
    """For a failure: the request, the source, and the failing trial's tensors as safetensors."""
    archive = service.store.reproducer(result_id)
    if archive is None:
        _found(service.store.result_json(result_id), result_id)
        raise HTTPException(404, "only a failed result has a reproducer")
    name = f'attachment; filename="kverify-{result_id}.zip"'
    return Response(archive, media_type="application/zip", headers={"Content-Disposition": name})


@router.post("/{result_id}/cancel", responses={200: {"model": Result}})
def cancel(result_id: str, service: Running) -> Response:
    """Stop a queued or running job. One that has finished keeps its verdict."""
    service.pool.cancel(result_id)
    return get_result(result_id, service)


@router.post("/{result_id}/replay", responses=ANSWERS)
async def replay(result_id: str, waiting: Annotated[Waiting, Query()], service: Running) -> Response:
    """Run the stored request again with its seed, as a new result."""
    stored = _found(await run_in_threadpool(service.store.request_json, result_id), result_id)
    return await submit(VerifyRequest.model_validate_json(stored), waiting, service)
