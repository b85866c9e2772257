"""Checking what is posted, and making tickets of it."""

import base64
import contextlib
import io
import os
import time
import uuid
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime

from pydantic import ValidationError

from app.dispatch.dispatcher import BuildTicket, Dispatcher, HeadStart, StoppingError, Ticket
from app.dispatch.queue_names import queue_name_of
from app.planning.admission import Admission, admit, admit_build
from app.planning.libraries import with_libraries
from app.planning.plan import check_ahead, tuning_deadline
from app.planning.tuning import most_candidates
from app.schemas.history import Place, Record, SuiteBrief, case_key
from app.schemas.problems import first_problem
from app.schemas.reading import with_source
from app.schemas.request import BuildRequest, Request, VerifyRequest
from app.schemas.suite import CaseHead, SuiteHead
from app.settings import Settings
from app.store.jobs import StoredJob
from app.suites.expansion import MOST_SUITE_CHARACTERS, SOURCE_HOLDERS, Fields, SuiteCase, expand, typed
from kverify.projects.collecting import is_library
from kverify.results import Result, Status
from ops.dtypes import name_of
from ops.errors import SpecError, shown

_MOST_SUITE_CANDIDATES = 100_000
_LONGEST_SUITE_CHECK_S = 30
_CASES_OF_A_LONG_SUITE = 32


def is_quick_to_plan(request: VerifyRequest) -> bool:
    """Whether a worker may well do that twice, for the sake of starting early."""
    return bool(request.op) and not (request.tune or request.uploads)


def _fetch(request: Request, dispatcher: Dispatcher) -> None:
    dispatcher.fetch(request)
    for upload in request.upload_ids:
        with contextlib.suppress(FileNotFoundError):
            os.utime(dispatcher.settings.uploads_dir / upload)  # pruning goes by last use


def build_ticket(request: BuildRequest, dispatcher: Dispatcher) -> BuildTicket:
    """Raises `SpecError`."""
    _fetch(request, dispatcher)
    admission = admit_build(request, dispatcher.settings)
    check_ahead(admission)
    return BuildTicket(request.model_copy(update={"kernel": admission.request.kernel}), queue_name_of(admission))


def ticket_for(
    request: VerifyRequest,
    dispatcher: Dispatcher,
    place: Place | None = None,
    deadline: float | None = None,
    head_start: HeadStart | None = None,
) -> Ticket:
    """Raises `SpecError`. The job holds its kernel's source, not its id, so that it runs anywhere and at any time."""
    _fetch(request, dispatcher)
    admission = admit(request, dispatcher.settings)
    build = _build_key(admission, deadline)
    queued = admission.queued_result(head_start.order.job_id if head_start else None)
    result = Record(**vars(queued), **vars(place_of(admission, queued, place)))
    job = StoredJob(request.model_copy(update={"kernel": admission.request.kernel, "seed": admission.seed}), result)
    return Ticket(job, admission.memory_bytes, build, queue_name_of(admission), head_start=head_start)


def resumed(jobs: Sequence[StoredJob], settings: Settings) -> list[Ticket]:
    tickets, deadline = [Ticket(job) for job in jobs], tuning_deadline()
    for ticket in tickets:
        # Under new settings it may be invalid. Its worker will say so, and the service must start.
        with contextlib.suppress(Exception):
            admission = admit(ticket.job.request, settings)
            ticket.memory_bytes, ticket.build = admission.memory_bytes, _build_key(admission, deadline)
    return tickets


def _build_key(admission: Admission, deadline: float | None) -> Hashable:
    program = check_ahead(admission, deadline)
    settings = repr((program.defines, program.options, program.alignment, program.problem, program.specialisation))
    sources = (program.source, *program.files.items(), *program.libraries)
    return hash((program.language, sources, program.entry, program.parameters, program.device, settings))


def place_of(admission: Admission, queued: Result, place: Place | None = None) -> Place:
    """With no name to go by, a case is what it computes, and in which language."""
    types = {name: name_of(dtype) for name, dtype in admission.case.dtypes.items()}
    computed = (queued.op, dict(admission.case.shapes), types, queued.attrs)
    standard = _own_standard(admission.request)
    if place is None:
        key = case_key(*computed, queued.language)
        place = Place(case=case_key(key, standard) if standard else key)
    return place.model_copy(update={"problem": case_key(*computed, standard)})


def _own_standard(request: Request) -> Fields:
    """What a kernel is judged by where no op's name says it. The spacing of a source does not count."""
    if request.reference:
        standard = request.reference.model_dump(mode="json", exclude_defaults=True)
        standard |= request.model_dump(include={"sizes", "backward"}, exclude_defaults=True)
        return standard | {"source": request.reference.source.removeprefix("\ufeff").split()}
    return {"expected": request.uploads.expected} if request.uploads and not request.op else {}


class _SuiteCost:
    """A short suite can expand to a great deal."""

    def __init__(self) -> None:
        self._characters = self._candidates = 0
        self._started = time.thread_time()

    def add(self, request: Request, origin: str) -> None:
        self._characters += len(request.model_dump_json())
        self._candidates += most_candidates(request)
        for used, most, unit in (
            (self._characters, MOST_SUITE_CHARACTERS, "characters, counting a source once for each case"),
            (self._candidates, _MOST_SUITE_CANDIDATES, "candidates to tune, counting each case's `budget`"),
            (time.thread_time() - self._started, _LONGEST_SUITE_CHECK_S, "seconds to check its cases"),
        ):
            if used > most:
                raise SpecError(origin, f"takes the suite past the limit of {most:,} {unit}; split it")


def suite_tickets(body: Fields, dispatcher: Dispatcher) -> tuple[SuiteBrief, list[Ticket]]:
    """Raises `SpecError` for the first invalid case."""
    try:
        head = SuiteHead.model_validate({name: body[name] for name in SuiteHead.model_fields if name in body})
        labels = VerifyRequest.model_validate({"op": "any", "labels": typed(body, "labels", dict, "")}).labels
    except ValidationError as error:
        raise first_problem(error.errors()) from None
    suite_id, files = uuid.uuid4().hex, typed(body, "files", dict, "")
    tickets: list[Ticket] = []
    cost, deadline = _SuiteCost(), tuning_deadline()
    for case in expand(body, head.name):
        if dispatcher.stopping:
            raise StoppingError
        try:
            ticket = _case_ticket(case, suite_id, files, dispatcher, deadline)
        except (SpecError, ValidationError) as error:
            problem = error if isinstance(error, SpecError) else first_problem(error.errors())
            raise SpecError(f"{case.origin}.{problem.field}", f"{problem.message} (in {shown(case.name)})") from None
        ticket.job.fail_fast = head.fail_fast
        tickets.append(ticket)
        cost.add(ticket.job.request, case.origin)
        if len(tickets) == _CASES_OF_A_LONG_SUITE and is_quick_to_plan(first := tickets[0].job.request):
            tickets[0].built_ahead = dispatcher.build_ahead(first)
    counts = {Status.QUEUED: len(tickets)}
    brief = SuiteBrief(id=suite_id, name=head.name, labels=labels, created_at=datetime.now(UTC), counts=counts)
    if expected := sum(bool(each.job.result.xfail) for each in tickets):
        brief.xfail = {Status.QUEUED: expected}
    return brief, tickets


def _case_ticket(case: SuiteCase, suite_id: str, files: Fields, dispatcher: Dispatcher, deadline: float) -> Ticket:
    head = CaseHead(name=case.name, group=case.group, tags=case.tags, xfail=case.xfail)
    place = Place(case=case_key(head.group, head.name), suite=suite_id, **vars(head))
    request = _with_files(case.request, files, dispatcher.settings)
    return ticket_for(VerifyRequest.model_validate(request), dispatcher, place, deadline)


def _with_files(request: Fields, files: Fields, settings: Settings) -> Fields:
    """A `file` is only ever looked up in what was posted, never on this machine."""

    def posted(file: object, field: str) -> str:
        if not isinstance(file, str) or not isinstance(text := files.get(file), str):
            raise SpecError(field, f"{shown(file)} is not in `files`; add its text, or use `kverify run`")
        return text

    for holder in SOURCE_HOLDERS:
        if not isinstance(request.get(holder), dict):
            continue
        request = request | {holder: (fields := dict(request[holder]))}
        if isinstance(own := fields.get("files"), dict):
            fields["files"] = {
                path: posted(each.get("file"), f"{holder}.files") if isinstance(each, dict) else each
                for path, each in own.items()
            }
        if "file" in fields:
            text = posted(file := fields.pop("file"), f"{holder}.file")
            is_prebuilt = holder == "kernel" and is_library(file)
            request = (
                _with_library(request, text, settings) if is_prebuilt else with_source(request, text, file, holder)
            )
    return request


def _with_library(request: Fields, text: str, settings: Settings) -> Fields:
    try:
        content = base64.b64decode(text)
    except ValueError:
        raise SpecError("kernel.file", "expected a library's bytes in `files`, as base64") from None
    return with_libraries(request, [io.BytesIO(content)], settings.uploads_dir)
