"""A worker process: it takes one request at a time from its parent, and answers with a verdict."""

import contextlib
import gc
import logging
import math
import os
import select
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import TypeVar

import numpy as np

from app import logs
from app.backends.devices import Device
from app.caches.reference_cache import Scope
from app.planning import upload_checks
from app.planning.admission import Admission, admit, admit_build
from app.planning.described import tell_how_it_ran
from app.planning.plan import Plan, make_plan
from app.planning.seeds import task_of
from app.references.confined import ConfinedReference
from app.sandbox import scratch
from app.sandbox.children import KilledError, SandboxError
from app.sandbox.fork_server import CHANNEL
from app.schemas.orders import MoreMemoryNeeded, Order
from app.schemas.report import Report
from app.schemas.request import BuildRequest, Request, VerifyRequest
from app.settings import Settings
from app.worker.build_only import build_only
from app.worker.job import Job
from app.worker.launch.inputs import InputSource
from app.worker.resources import MEMORY_KEPT_S, Resources
from app.worker.tuning.search import tune
from app.worker.uploaded_outputs import check_expected
from kverify.results import BuildResult, Status, Verdict
from ops.errors import ReferenceFaultError, SpecError
from ops.plugins import load_plugins

logger = logging.getLogger(__name__)

_Answer = TypeVar("_Answer")


@contextlib.contextmanager
def _planned(
    request: Request, resources: Resources, admitted: Callable[..., Admission], cache: Scope
) -> Iterator[Plan]:
    settings = resources.settings
    with contextlib.closing(ConfinedReference(request, resources.references, settings, cache)) as reference:
        yield make_plan(admitted(request, settings, reference, upload_checks.load(request, settings)))


def _summary(error: Exception, what: str) -> str:
    if isinstance(error, ReferenceFaultError):
        return f"the reference failed{f' at line {error.line}' if error.line else ''}: {error}"
    if isinstance(error, SpecError):
        return str(error)
    logger.error("a %s ended in an error", what, exc_info=error)
    cause = ": ".join(filter(None, [scratch.lack_of_room(), str(error) or type(error).__name__]))
    return f"the service could not finish this {what}: {cause}"


def _twice_if_killed(work: Callable[[], _Answer]) -> _Answer:
    try:
        return work()
    except KilledError as error:
        logger.warning("%s; trying once more", error)
    return work()


def verify(
    request: VerifyRequest, resources: Resources, reserved_bytes: float = math.inf
) -> tuple[Verdict, bytes | None]:
    """The verdict and, for a failure, its reproducer. A fault of ours is an `error`, never the kernel's."""
    try:
        return _twice_if_killed(lambda: _verify(request, resources, reserved_bytes))
    except MoreMemoryNeeded:
        raise
    except Exception as error:
        summary, line = _summary(error, "job"), error.line if isinstance(error, ReferenceFaultError) else None
        return Verdict(
            status=Status.ERROR,
            summary=summary,
            reference_line=line,
            sandbox=resources.settings.sandbox,
            confinement=resources.jail.confinement,
        ), None


def _device_for(plan: Plan, resources: Resources) -> contextlib.AbstractContextManager[Device]:
    if plan.devices[0].api == "cuda":
        resources.open_ahead(plan.backend, plan.program, resources.locks.by_preference(plan.devices)[0])
    return resources.locks.using(plan.devices)


def _verify(request: VerifyRequest, resources: Resources, reserved_bytes: float) -> tuple[Verdict, bytes | None]:
    cache = resources.reference_cache.for_job(task_of(request))
    # NaN and overflow are what the trials are made of.
    with (
        np.errstate(all="ignore"),
        _planned(request, resources, admit, cache) as plan,
        _device_for(plan, resources) as device,
    ):
        plan.check_reserved(reserved_bytes)
        check_expected(plan, resources.threads)
        source = InputSource(plan, resources.threads, cache)
        if plan.candidates:
            verdict, reproducer = tune(plan, resources, device, source)
        else:
            verdict, reproducer = Job(plan, resources, device, source).run()
        tell_how_it_ran(plan.case, request, verdict)
        return verdict, reproducer


def build(request: Request, resources: Resources) -> BuildResult:
    admitted = admit_build if isinstance(request, BuildRequest) else admit
    try:
        cache = resources.reference_cache.for_job(task_of(request))
        with resources.locks.working(), _planned(request, resources, admitted, cache) as plan:
            return _twice_if_killed(lambda: build_only(plan, resources))
    except Exception as error:
        return BuildResult(status="error", summary=_summary(error, "build"))


def _answer(order: Order, resources: Resources) -> tuple[Report | BuildResult, bytes | None] | MoreMemoryNeeded:
    if order.builds_only:
        return build(order.request, resources), None
    assert isinstance(order.request, VerifyRequest)
    try:
        verdict, reproducer = verify(order.request, resources, order.reserved_bytes)
        return Report.of(verdict), reproducer
    except MoreMemoryNeeded as needed:
        return needed
    except ValueError as error:
        return Report(Status.ERROR, _summary(error, "job")), None


def main(_: Callable[[], None]) -> None:
    os.set_inheritable(CHANNEL, False)
    parent = Connection(CHANNEL)
    settings: Settings = parent.recv()
    logs.configure(settings)
    try:
        load_plugins(settings.plugins)
        resources = Resources(settings)
    except (SandboxError, SpecError, OSError) as error:
        parent.send(str(error))
        return
    # Shows that the whole path works, before any caller waits on it.
    trial_run = verify(VerifyRequest(op="bias_add", shape=[3, 5]), resources)[0]
    parent.send(None if trial_run.status is Status.PASSED else f"a bundled kernel did not pass: {trial_run.summary}")
    gc.freeze()
    try:
        with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(resources):
            _serve(parent, resources)
    except Exception:
        logger.exception("a worker ended, and will be replaced")


def _serve(parent: Connection, resources: Resources) -> None:
    arrivals = select.poll()
    arrivals.register(parent, select.POLLIN)
    while True:
        with resources.locks.working():
            resources.tidy()
        if not arrivals.poll(MEMORY_KEPT_S * 1000):
            resources.rest()
        order: Order = parent.recv()
        with logs.about(order.job_id):
            parent.send(_answer(order, resources))
