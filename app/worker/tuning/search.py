"""Verifying and timing each combination of a `tune`, and choosing the fastest that is right."""

from collections import deque

from app.backends.devices import Device
from app.planning.plan import Plan
from app.planning.tuning import space_size
from app.schemas.request import Request
from app.worker.job import Job
from app.worker.launch.inputs import InputSource
from app.worker.resources import Resources
from app.worker.stopwatch import Stopwatch
from kverify.results import Candidate, Choice, Status, Tuning, Verdict

_RANKS = {Status.PASSED: 0, Status.INCONCLUSIVE: 1, Status.ERROR: 2, Status.FAILED: 3}


def tune(plan: Plan, resources: Resources, device: Device, source: InputSource) -> tuple[Verdict, bytes | None]:
    """The best candidate's verdict, with the table. If none passes, the first of those that came nearest."""
    stopwatch = Stopwatch()
    with stopwatch.stage("build"):
        jobs = deque(Job(each, resources, device, source) for _, each in plan.candidates)
        for job in jobs:  # all of them first, so that no compiler runs beside a timed launch
            job.builds.first.wait()
    table: list[Candidate] = []
    best: tuple[Candidate, Verdict, bytes | None] | None = None
    for defines, _ in plan.candidates:
        verdict, reproducer = jobs.popleft().run(brief=best is not None)
        table.append(Candidate(defines=defines, status=verdict.status, summary=verdict.summary, timing=verdict.timing))
        if best is None or _rank(table[-1]) < _rank(best[0]):
            best = (table[-1], verdict, reproducer)
    assert best is not None
    chosen, verdict, reproducer = best
    passed = sum(each.status is Status.PASSED for each in table)
    winner = Choice(defines=chosen.defines, timing=chosen.timing) if chosen.timing else None
    verdict.tuning = Tuning(best=winner, candidates=table, combinations=space_size(plan.request))
    setting = ", ".join(f"{name}={value}" for name, value in chosen.defines.items())
    tally = f"{passed or 'none'} of {len(table)} candidates passed{_left_out(plan.request, len(table))}"
    if chosen.timing:
        verdict.summary = f"{tally}; the fastest is {setting}, at {chosen.timing.median_ms:.3g} ms"
    elif passed:
        verdict.summary = f"{tally}; the virtual GPU gives no times, so none is best"
    else:
        verdict.summary = f"{tally}; with {setting}, {verdict.summary}"
    verdict.timings_ms = stopwatch.milliseconds()
    return verdict, reproducer


def _left_out(request: Request, tried: int) -> str:
    if (left := space_size(request) - tried) == 0:
        return ""
    limits = {"`restrictions`": bool(request.restrictions), f"a `budget` of {tried}": tried == request.budget}
    why = " and ".join(limit for limit, applies in limits.items() if applies)
    return f", and {left:,} of the {left + tried:,} combinations went untried, under {why}"


def _rank(candidate: Candidate) -> tuple[int, float]:
    return _RANKS[candidate.status], candidate.timing.median_ms if candidate.timing else 0
