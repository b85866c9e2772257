"""Results as the service keeps them: each is one run of a case, and may belong to a suite."""

import hashlib
import json
from collections import Counter
from datetime import datetime
from typing import Any

from pydantic import Field, computed_field

from kverify.results import Brief, FindingKind, Model, Result, Status

_AS_EXPECTED = {Status.FAILED: Status.PASSED, Status.PASSED: Status.FAILED}


def case_key(*identity: object) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]


class Place(Model):
    case: str
    """The same in every run of this case, whatever its source is by then."""
    problem: str | None = None
    """The same for all kernels that compute the same thing, whatever their names and languages."""
    replay_of: str | None = None
    """The result that this one ran again. A replay says nothing of its case's current state."""
    suite: str | None = None
    group: str | None = None
    name: str | None = None
    tags: list[str] = Field(default_factory=list)
    xfail: str | None = None
    """Why its suite expects it to fail."""


class Listed(Brief, Place):
    """A result as it is listed, with the figures that runs are compared by."""

    finding: FindingKind | None
    device: str | None
    bound_used: float | None
    total_ms: float | None
    timing: dict[str, Any] | None


class Record(Result, Place):
    """A whole result."""


class ResultPage(Model):
    items: list[Listed]
    next: str | None
    """The `cursor` for the following page."""
    revision: int
    """The `since` that gives whatever changes after this page."""


class SuiteBrief(Model):
    id: str
    name: str
    labels: dict[str, str]
    created_at: datetime
    counts: dict[Status, int]
    xfail: dict[Status, int] = Field(default_factory=dict)
    """How many of `counts` were expected to fail."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        """`passed` only if every case passed, or failed as it was expected to."""
        if self.counts.keys() == {Status.QUEUED}:
            return Status.QUEUED
        if Status.QUEUED in self.counts:
            return Status.RUNNING
        gravest = (Status.RUNNING, Status.FAILED, Status.ERROR, Status.INCONCLUSIVE, Status.CANCELLED, Status.PASSED)
        met = {*self._ordinary, *(_AS_EXPECTED.get(each, each) for each in self.xfail)}
        return next((each for each in gravest if each in met), Status.ERROR)

    @property
    def _ordinary(self) -> Counter[Status]:
        return Counter(self.counts) - Counter({each: self.xfail.get(each, 0) for each in _AS_EXPECTED})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        counts = [(self._ordinary[each], each.value) for each in Status]
        counts += [(self.xfail.get(Status.FAILED, 0), "failed as expected")]
        counts += [(self.xfail.get(Status.PASSED, 0), "passed unexpectedly")]
        return ", ".join(f"{count:,} {words}" for count, words in counts if count)


class SuiteRun(SuiteBrief):
    revision: int
    """The `since` that gives only the cases that change after this answer."""
    cases: list[Listed]


class SuitePage(Model):
    items: list[SuiteBrief]
    next: str | None


class Bases(Model):
    items: list[SuiteBrief]
    """Newest first."""
    default: str | None
    """The id of the main branch's latest complete run, or else of the latest complete one."""


class Period(Model):
    start: datetime
    passed: int = 0
    total: int = 0


class GridCell(Model):
    op: str
    dtype: str
    counts: dict[Status, int]
    """Of each case's latest verdict that is no replay's."""


class Overview(Model):
    verdicts: int
    """How many of the latest verdicts this covers."""
    period_s: int
    periods: list[Period]
    grid: list[GridCell]
