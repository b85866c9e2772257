"""A verdict as its worker hands it over. The service stores most of it unread, which is much of a small job's time."""

from datetime import UTC, datetime
from typing import Any, NamedTuple, Self, TypeVar

from app.schemas.history import Listed, Record
from kverify.results import Brief, Result, Status, Verdict

_DETAILS = set(Verdict.model_fields) - set(Brief.model_fields)

_Result = TypeVar("_Result", bound=Result)


class Details(NamedTuple):
    """All of a verdict but its status and its summary."""

    text: str
    """A JSON object."""
    figures: dict[str, Any]
    """What a listing shows of them."""

    @classmethod
    def of(cls, verdict: Verdict) -> Self:
        """Raises `ValueError` for text that is no Unicode."""
        timing = verdict.timing or (verdict.tuning and verdict.tuning.best and verdict.tuning.best.timing)
        used = (each.bound_used for each in verdict.trials if each.bound_used is not None)
        figures = {
            "finding": verdict.findings[0].kind if verdict.findings else None,
            "device": verdict.device,
            "bound_used": max(used, default=None),
            "total_ms": verdict.timings_ms.get("total"),
            "timing": timing and timing.model_dump(),
        }
        return cls(verdict.model_dump_json(include=_DETAILS), figures)

    def json_with(self, outline: Result) -> str:
        """The whole result."""
        return f"{outline.model_dump_json(exclude=_DETAILS).removesuffix('}')},{self.text.removeprefix('{')}"

    def listed_with(self, outline: Record) -> Listed:
        return Listed.model_validate(vars(outline) | self.figures)


NO_DETAILS = Details.of(Verdict(status=Status.QUEUED, summary=""))


class Report(NamedTuple):
    status: Status
    summary: str
    details: Details = NO_DETAILS
    inputs: dict[str, Any] | None = None
    """Their `shape` and `dtype`. For a task, only running it shows those."""

    @classmethod
    def of(cls, verdict: Verdict) -> Self:
        """Raises `ValueError` for text that is no Unicode."""
        inputs = None
        if tensors := list(verdict.tensors.values()):
            main = next((each for each in tensors if "float" in each.dtype), tensors[0])
            inputs = {"shape": tensors[0].shape, "dtype": main.dtype}
        return cls(verdict.status, verdict.summary, Details.of(verdict), inputs)

    def outline(self, queued: _Result, *, has_reproducer: bool = False) -> _Result:
        """The finished result, still without its details."""
        link = f"/results/{queued.id}/reproducer" if has_reproducer else None
        known = {"status": self.status, "summary": self.summary, "finished_at": datetime.now(UTC), "reproducer": link}
        return queued.model_copy(update=known | (self.inputs if self.inputs and queued.op.startswith("task:") else {}))
