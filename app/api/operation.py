"""What operators and their tools ask: liveness, readiness, workers and metrics."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from app.api.common import Running
from app.backends.capabilities import combined
from app.backends.devices import cpu
from app.backends.registry import installed
from app.schemas.workers import Workers
from kverify.results import Refusal

router = APIRouter(tags=["service"])


@router.get("/health")
async def health(request: Request, service: Running) -> dict[str, Any]:
    """Liveness. It asks neither the store nor a driver."""
    counts = service.dispatcher.counts()
    return {
        "status": "ok",
        "version": request.app.version,
        "sandbox": service.settings.sandbox,
        "languages": list(installed(service.settings)),
        "workers": counts.workers,
        "devices": [] if service.settings.database_url else [f"cpu: {cpu().description}"],
        "queued": counts.queued,
        "running": counts.running,
    }


@router.get("/ready", responses={503: {"model": Refusal}})
def ready(service: Running) -> dict[str, str]:
    """Readiness: the store answers, jobs can run, and the service is not stopping."""
    service.store.revision()
    if service.dispatcher.stopping:
        raise HTTPException(503, "the service is stopping")
    if not service.dispatcher.is_whole:
        raise HTTPException(503, "a thread that jobs depend on has ended; see the log, and restart the service")
    return {"status": "ready"}


@router.get("/workers")
def workers(service: Running) -> Workers:
    """The devices and languages that work, what to install for the rest, and the queue's depth."""
    hosts = service.dispatcher.hosts()
    counts = service.dispatcher.counts()
    return Workers(
        **vars(combined(hosts)), queued=counts.queued, running=counts.running, workers=counts.workers, hosts=hosts
    )


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)
