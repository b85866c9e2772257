"""A worker process: it takes one request at a time from its parent, and answers with a verdict."""

import contextlib
import gc
import logging
import os
import select
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

import numpy as np

from app.planning import uploaded
from app.planning.plan import Plan, make_plan
from app.sandbox.children import SandboxError
from app.sandbox.fork_server import CHANNEL
from app.schemas.request import BuildRequest, VerifyRequest
from app.schemas.result import BuildResult, Status, Verdict
from app.settings import Settings
from app.worker.build import build_only
from app.worker.golden import check_expected
from app.worker.job import Job
from app.worker.reference_process import ConfinedReference
from app.worker.tuning import tune
from app.worker.workshop import MEMORY_KEPT_S, Workshop
from ops.errors import ReferenceFaultError, SpecError
from ops.plugins import load_plugins

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def _planned(request: VerifyRequest, workshop: Workshop) -> Iterator[Plan]:
    with contextlib.closing(ConfinedReference(request, workshop)) as reference:
        yield make_plan(request, workshop.settings, reference, uploaded.load(request, workshop.settings))


def _summary(error: Exception, what: str) -> str:
    if isinstance(error, ReferenceFaultError):
        return f"the reference failed{f' at line {error.line}' if error.line else ''}: {error}"
    if isinstance(error, SpecError):
        return str(error)
    logger.error("a %s ended in an error", what, exc_info=error)
    return f"the service could not finish this {what}: {str(error) or type(error).__name__}"


def verify(request: VerifyRequest, workshop: Workshop) -> tuple[Verdict, bytes | None]:
    """The verdict and, for a failure, its reproducer. A fault of ours is an `error`, never the kernel's."""
    try:
        # NaN and overflow are what the trials are made of.
        with (
            np.errstate(all="ignore"),
            _planned(request, workshop) as plan,
            workshop.locks.using(plan.devices) as device,
        ):
            check_expected(plan, workshop.threads)
            return tune(plan, workshop, device) if plan.candidates else Job(plan, workshop, device).run()
    except Exception as error:
        summary, line = _summary(error, "job"), error.line if isinstance(error, ReferenceFaultError) else None
        return Verdict(
            status=Status.ERROR, summary=summary, reference_line=line, sandbox=workshop.settings.sandbox
        ), None


def build(request: BuildRequest, workshop: Workshop) -> BuildResult:
    try:
        with workshop.locks.working(), _planned(request, workshop) as plan:
            return build_only(plan, workshop)
    except Exception as error:
        return BuildResult(status="error", summary=_summary(error, "build"))


def main(_: Callable[[], None]) -> None:
    os.set_inheritable(CHANNEL, False)
    parent = Connection(CHANNEL)
    settings: Settings = parent.recv()
    try:
        load_plugins(settings.plugins)
        workshop = Workshop(settings)
    except (SandboxError, SpecError) as error:
        parent.send(str(error))
        return
    # Shows that the whole path works, before any caller waits on it.
    trial_run = verify(VerifyRequest(op="bias_add", shape=[3, 5]), workshop)[0]
    parent.send(None if trial_run.status is Status.PASSED else f"a bundled kernel did not pass: {trial_run.summary}")
    gc.freeze()
    with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(workshop):
        _serve(parent, workshop)


def _serve(parent: Connection, workshop: Workshop) -> None:
    arrivals = select.poll()
    arrivals.register(parent, select.POLLIN)
    while True:
        with workshop.locks.working():
            workshop.tidy()
        if not arrivals.poll(MEMORY_KEPT_S * 1000):
            workshop.rest()
        request = parent.recv()
        parent.send(
            (build(request, workshop), None) if isinstance(request, BuildRequest) else verify(request, workshop)
        )
