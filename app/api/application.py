"""The FastAPI application, and how errors become answers."""

import logging
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from app.api import catalogue, dashboard, results, suites, verify
from app.api.common import json_response
from app.api.guard import Guard
from app.backends.devices import processor
from app.backends.registry import installed
from app.dispatch.dispatcher import StoppingError
from app.dispatch.service import QueueFullError, Service
from app.schemas.problems import from_pydantic, refusal
from app.schemas.result import Problem, Refusal
from ops import SpecError

logger = logging.getLogger(__name__)

_RETRY = {"Retry-After": "5"}


async def _refuse(_: Request, error: Exception) -> Response:
    match error:
        case SpecError():
            return json_response(refusal(Problem(field=error.field, message=error.message)), 422)
        case ValidationError() | RequestValidationError():
            return json_response(from_pydantic(error.errors()), 422)
        case QueueFullError():
            return json_response(Refusal(detail=str(error)), 429, _RETRY)
        case StoppingError():
            detail = f"the service is stopping; job {error} is stored, and runs after the next start"
            return json_response(Refusal(detail=detail), 503, _RETRY | {"Location": f"/results/{error}"})
    logger.error("the store failed", exc_info=error)
    return json_response(Refusal(detail="the store can't be used just now; is its disk full?"), 503, _RETRY)


def create_app(service: Service) -> FastAPI:
    token = service.settings.token
    app = FastAPI(
        title="kverify",
        summary="Tells whether a compute kernel is right.",
        version=version("kverify"),
        redoc_url=None,
        # Only so that the docs page asks for the token. The guard checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
    )
    app.state.service = service
    app.add_middleware(Guard, token=token.get_secret_value() if token else None)
    for kind in (SpecError, ValidationError, RequestValidationError, QueueFullError, StoppingError, OperationalError):
        app.add_exception_handler(kind, _refuse)
    for router in (verify.router, results.router, suites.router, catalogue.router, dashboard.router):
        app.include_router(router)
    app.mount(dashboard.PREFIX, dashboard.Files())

    @app.get("/health", tags=["service"])
    async def health() -> dict[str, Any]:
        counts = service.dispatcher.counts()
        return {
            "status": "ok",
            "version": app.version,
            "sandbox": service.settings.sandbox,
            "languages": list(installed(service.settings)),
            "workers": service.settings.workers,
            "devices": [f"cpu: {processor().get('model name', 'unknown')}"],
            "queued": counts.queued_alone + counts.queued_in_suites,
            "running": counts.running,
        }

    return app
