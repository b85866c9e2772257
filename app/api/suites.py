"""Submitting, reading and comparing suites."""

import json
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.common import (
    Fresh,
    IdempotencyKey,
    Paging,
    Running,
    Tick,
    Waiting,
    found,
    json_response,
    verdict_of,
)
from app.dispatch.service import Service
from app.schemas.fields import Line, Name, Strict
from app.schemas.history import Bases, SuitePage, SuiteRun
from app.schemas.limits import MOST_POSTED_SUITE_VALUES
from app.schemas.reading import read_spec
from app.schemas.suite import suite_schema
from app.store import suites
from app.store.listings import label_filters
from app.suites import reports
from app.suites.comparison import compare
from app.suites.expansion import Fields
from kverify.results import Refusal

router = APIRouter(prefix="/suites", tags=["suites"], responses={404: {"model": Refusal}})

# A suite can take seconds to check. These have threads of their own, so that other calls always get one.
_CHECKED_AT_ONCE = CapacityLimiter(4)
_EXAMPLE = {
    "name": "smoke",
    "defaults": {"shape": [33, 35]},
    "matrix": {"dtype": ["float16", "float32"]},
    "cases": [{"op": "bias_add"}, {"op": "softmax", "attrs": {"axis": 0}}],
}
_SCHEMA = {"type": "object", "description": "As `/suites/schema.json` describes it."}
_BODY = {"required": True, "content": {"application/json": {"schema": _SCHEMA, "example": _EXAMPLE}}}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": SuiteRun, "description": "Every case has finished"},
    202: {"model": SuiteRun, "description": "Stored and queued (`wait=false`)"},
    412: {"model": SuiteRun, "description": "Not every case passed (`gate=true`)"},
    422: {"model": Refusal, "description": "A case is invalid, and none was run"},
}


class SuiteListing(Paging):
    name: Name | None = None


class Changes(Strict):
    since: Tick = 0
    """An earlier answer's `revision`: only the cases that have changed since."""


class Baseline(Strict):
    base: Line = ""
    """A run's id, or a label such as `branch=main` for the latest complete earlier run with it. Default: with any."""


def _run_json(service: Service, suite_id: str, since: int = 0) -> str:
    return found(suites.run_json(service.store, suite_id, since), "suite", suite_id)


@router.post("", responses=_ANSWERS, openapi_extra={"requestBody": _BODY})
async def submit_suite(
    request: Request, waiting: Annotated[Waiting, Query()], service: Running, idempotency_key: IdempotencyKey = None
) -> Response:
    """Check every case, then run them in parallel."""
    body = await request.body()

    def submit() -> str:
        return service.submit_suite(read_spec(body, "body", MOST_POSTED_SUITE_VALUES), idempotency_key)

    suite_id = await to_thread.run_sync(submit, limiter=_CHECKED_AT_ONCE)
    while waiting.wait and (left := await run_in_threadpool(suites.unfinished_jobs, service.store, suite_id)):
        await verdict_of(service, left[-1])
    run = await run_in_threadpool(_run_json, service, suite_id)
    status = waiting.status(passed=waiting.gate and (await run_in_threadpool(json.loads, run))["passed"])
    return json_response(run, status, {"Location": f"/suites/{suite_id}"})


@router.get("", responses={200: {"model": SuitePage}})
def list_suites(listing: Annotated[SuiteListing, Query()], service: Running, headers: Fresh) -> Response:
    """Newest first."""
    labels = label_filters(listing.label, parts=listing.parts)
    page = suites.page(service.store, listing.name, labels, listing.limit, listing.cursor, parts=listing.parts)
    return json_response(page, headers=headers)


@router.get("/schema.json")
def get_schema() -> Fields:
    """The JSON Schema of a suite file, for editors."""
    return suite_schema()


@router.get("/{suite_id}", responses={200: {"model": SuiteRun}})
def get_suite(suite_id: str, changes: Annotated[Changes, Query()], service: Running, headers: Fresh) -> Response:
    return json_response(_run_json(service, suite_id, changes.since), headers=headers)


@router.post("/{suite_id}/cancel", responses={200: {"model": SuiteRun}})
def cancel_suite(suite_id: str, service: Running) -> Response:
    """Stop the cases that have no verdict yet."""
    service.cancel_suite(suite_id)
    return json_response(_run_json(service, suite_id))


@router.get("/{suite_id}/junit.xml", responses={200: {"content": {"application/xml": {}}}}, response_class=Response)
def get_junit(suite_id: str, service: Running) -> Response:
    run = json.loads(_run_json(service, suite_id))
    reports.add_details(run, lambda job: json.loads(found(service.store.result_json(job), "result", job)))
    return Response(reports.junit(run), media_type="application/xml")


@router.get("/{suite_id}/summary.md", responses={200: {"content": {"text/markdown": {}}}}, response_class=Response)
def get_markdown(suite_id: str, service: Running) -> Response:
    return Response(reports.markdown(json.loads(_run_json(service, suite_id))), media_type="text/markdown")


@router.get("/{suite_id}/bases")
def list_bases(suite_id: str, service: Running) -> Bases:
    """The earlier runs that this one can be compared with: the latest 50, and the main branch's."""
    _run_json(service, suite_id, since=service.store.revision())
    return suites.bases(service.store, suite_id)


@router.get("/{suite_id}/compare")
def compare_suites(suite_id: str, baseline: Annotated[Baseline, Query()], service: Running, headers: Fresh) -> Response:
    """What newly fails, what was fixed, and what became less accurate or slower beyond noise."""
    head = json.loads(_run_json(service, suite_id))
    base_id: str | None = baseline.base
    if not base_id or "=" in base_id:
        base_id = suites.earlier_run(service.store, suite_id, label_filters([base_id] if base_id else []))
    if base_id is None:
        raise HTTPException(404, f"this suite has no earlier complete run{baseline.base and ' with that label'}")
    return json_response(json.dumps(compare(json.loads(_run_json(service, base_id)), head)), headers=headers)
