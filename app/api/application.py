"""The FastAPI application, and how errors become answers."""

import logging
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError
from sqlalchemy.exc import SQLAlchemyError

from app.api import builds, catalogue, dashboard, operation, results, suites, verify
from app.api.access import Access
from app.api.common import RETRY, STORE_FAILED, json_response
from app.api.guard import DOCS_FILES, Guard
from app.api.metrics import Measured, Metrics
from app.dispatch.dispatcher import UnavailableError
from app.dispatch.service import QueueFullError, Service
from app.schemas.problems import from_pydantic, refusal
from kverify.results import Problem, Refusal
from ops import SpecError

logger = logging.getLogger(__name__)


async def _refuse(_: Request, error: Exception) -> Response:
    match error:
        case SpecError():
            return json_response(refusal(Problem(field=error.field, message=error.message)), 422)
        case ValidationError() | RequestValidationError():
            return json_response(from_pydantic(error.errors()), 422)
        case QueueFullError():
            return json_response(Refusal(detail=str(error)), 429, RETRY)
        case UnavailableError():
            location = {"Location": f"/results/{error.job_id}"} if error.job_id else {}
            return json_response(Refusal(detail=str(error)), 503, RETRY | location)
    logger.error("the store failed", exc_info=error)
    return json_response(Refusal(detail=STORE_FAILED), 503, RETRY)


def create_app(service: Service) -> FastAPI:
    access = Access(service.settings, service.store.engine)
    app = FastAPIOffline(
        title="kverify",
        summary="Tells whether a compute kernel is right.",
        version=version("kverify"),
        redoc_url=None,
        static_url=DOCS_FILES,
        # Only so that the docs page asks for the token. The guard checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if access.needs_token else [],
    )
    app.state.service = service
    app.state.metrics = Metrics(service)
    app.add_middleware(Guard, access=access, max_upload_bytes=service.settings.max_upload_bytes)
    app.add_middleware(Measured, metrics=app.state.metrics)
    for kind in (SpecError, ValidationError, RequestValidationError, QueueFullError, UnavailableError, SQLAlchemyError):
        app.add_exception_handler(kind, _refuse)
    for routes in (verify, builds, results, suites, catalogue, operation, dashboard):
        app.include_router(routes.router)
    app.mount(dashboard.PREFIX, dashboard.Files())
    return app
