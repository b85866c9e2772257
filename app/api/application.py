"""The FastAPI application, and how errors become answers."""

import logging
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from app.api import builds, catalogue, dashboard, operation, results, suites, verify
from app.api.common import json_response
from app.api.guard import Guard
from app.dispatch.dispatcher import UnavailableError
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
        case UnavailableError():
            location = {"Location": f"/results/{error.job_id}"} if error.job_id else {}
            return json_response(Refusal(detail=str(error)), 503, _RETRY | location)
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
    for kind in (
        SpecError,
        ValidationError,
        RequestValidationError,
        QueueFullError,
        UnavailableError,
        OperationalError,
    ):
        app.add_exception_handler(kind, _refuse)
    for routes in (verify, builds, results, suites, catalogue, operation, dashboard):
        app.include_router(routes.router)
    app.mount(dashboard.PREFIX, dashboard.Files())
    return app
