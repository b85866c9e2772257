"""Reading, cancelling and replaying results."""

import json
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BeforeValidator, Field
from starlette.concurrency import run_in_threadpool

from app.api.common import (
    Fresh,
    IdempotencyKey,
    Labelled,
    Paging,
    Running,
    Tick,
    Waiting,
    found,
    json_response,
    stored_result,
)
from app.api.verify import ANSWERS, answer
from app.schemas.fields import DTypeName, LowerName, lower
from app.schemas.history import Overview, Place, Record, ResultPage
from app.schemas.request import VerifyRequest
from app.store import listings
from kverify.results import Refusal, Status

router = APIRouter(prefix="/results", tags=["results"], responses={404: {"model": Refusal}})

_UNCHANGED = {"description": "Nothing has changed"}


class Filtering(Labelled):
    status: list[Annotated[Status, BeforeValidator(lower)]] = Field([], max_length=len(Status))
    op: LowerName | None = None
    dtype: DTypeName | None = None
    case: LowerName | None = None
    """A result's `case`: that case's history."""
    suite: LowerName | None = None
    """A suite's id."""
    replays: bool = True
    """False leaves them out."""

    def filters(self) -> listings.Filters:
        labels = listings.label_filters(self.label, parts=self.parts)
        return listings.Filters(
            self.status, self.op, self.dtype, self.case, self.suite, labels, replays=self.replays, parts=self.parts
        )


class Listing(Filtering, Paging):
    since: Tick | None = None
    """An earlier page's `revision`: only the results that have changed since."""


@router.get("", responses={200: {"model": ResultPage}, 304: _UNCHANGED})
def list_results(listing: Annotated[Listing, Query()], service: Running, headers: Fresh) -> Response:
    """Newest first."""
    page = listings.page(service.store, listing.filters(), listing.limit, before=listing.cursor, since=listing.since)
    following = json.dumps(page.next and str(page.next))
    body = f'{{"items":[{",".join(page.briefs)}],"next":{following},"revision":{page.revision}}}'
    return json_response(body, headers=headers)


@router.get("/overview", responses={200: {"model": Overview}, 304: _UNCHANGED})
def get_overview(filtering: Annotated[Filtering, Query()], service: Running, headers: Fresh) -> Response:
    """The pass rate over time and the verdicts by op and dtype, of the latest 2,000 that match, less replays."""
    return json_response(listings.overview(service.store, filtering.filters()), headers=headers)


@router.get("/{result_id}", responses={200: {"model": Record}})
def get_result(result_id: str, service: Running) -> Response:
    return json_response(found(service.store.result_json(result_id), "result", result_id))


@router.get("/{result_id}/request", responses={200: {"model": VerifyRequest}})
def get_request(result_id: str, service: Running) -> Response:
    """The request as it was stored, with its seed."""
    return json_response(found(service.store.request_json(result_id), "result", result_id))


@router.get("/{result_id}/reproducer", responses={200: {"content": {"application/zip": {}}}}, response_class=Response)
def download_reproducer(result_id: str, service: Running) -> Response:
    """For a failure: the request, the source, and the failing trial's tensors as safetensors."""
    archive = service.store.reproducer(result_id)
    if archive is None:
        found(service.store.result_json(result_id), "result", result_id)
        raise HTTPException(404, "only a failed result has a reproducer")
    name = f'attachment; filename="kverify-{result_id}.zip"'
    return Response(archive, media_type="application/zip", headers={"Content-Disposition": name})


@router.post("/{result_id}/cancel", responses={200: {"model": Record}})
def cancel(result_id: str, service: Running) -> Response:
    """Stop a queued or running job. One that has finished keeps its verdict."""
    service.dispatcher.cancel([result_id])
    return get_result(result_id, service)


@router.post("/{result_id}/replay", responses=ANSWERS)
async def replay(
    result_id: str, waiting: Annotated[Waiting, Query()], service: Running, idempotency_key: IdempotencyKey = None
) -> Response:
    """Run the stored request again with its seed, as a new result of the same case that is marked `replay_of`."""
    original = vars(await stored_result(service, result_id))
    place = Place.model_validate(original | {"suite": None, "replay_of": result_id})
    stored = found(await run_in_threadpool(service.store.request_json, result_id), "result", result_id)
    replay_id = await run_in_threadpool(lambda: service.submit(VerifyRequest.stored(stored), idempotency_key, place))
    return await answer(replay_id, waiting, service)
