"""The finding for one output's wrong values."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from app.worker.diagnosis import noise, what, when
from app.worker.diagnosis.containment import optional
from app.worker.diagnosis.evidence import Evidence
from app.worker.diagnosis.fitting import Explanation, Fitting
from app.worker.diagnosis.relaunches import Cause
from app.worker.regions import error_map, locate, share_of
from kverify.results import Finding, FindingKind
from ops.dtypes import Array
from ops.judging.noise_outcome import Excess
from ops.trials.plan import Kind, Trial

# In the other trials, values are planted by position, so a pattern of positions would say nothing about the kernel.
_EVENLY_DRAWN = (Kind.TYPICAL, Kind.WIDE, Kind.DENSE, Kind.TINY, Kind.UPLOADED)


class Remedy(NamedTuple):
    what: str
    fields: dict[str, JsonValue]
    proves: bool = True
    """False if nothing fails with these fields, but the verdict is inconclusive."""


@dataclass
class Mismatch:
    evidence: Evidence
    marks: Array
    """Over the whole output."""
    trial: Trial
    cause: Cause | None
    excess: Excess | None
    noisy: noise.Marked | None
    """Both are set if it was the noise test that failed."""

    @cached_property
    def plain(self) -> str | None:
        if self.cause is Cause.READS_OUTPUT:
            return (
                "they depend on what the output held before the launch (is it added to, but never cleared? "
                "If the caller clears it, say so in kernel.zeroed)"
            )
        if self.trial.kind is Kind.UNREAD and np.isnan(self.evidence.got[self.evidence.wrong]).all():
            return "a NaN that the reference never reads reaches the output (is it multiplied by 0, and not skipped?)"
        with optional("what is plain to see"):
            return what.plain_to_see(self.evidence)
        return None

    @cached_property
    def fitting(self) -> Fitting:
        return Fitting(self.evidence)

    @cached_property
    def explanation(self) -> Explanation | None:
        """A mistake that accounts for the whole output."""
        with optional("a likely mistake"):
            return None if self.plain else self.fitting.explanation
        return None

    @cached_property
    def pattern(self) -> str | None:
        with optional("a pattern"):
            if not self.plain and (not self.explanation or self.explanation.is_roundabout):
                return what.pattern(self.evidence)
        return None

    def finding(self, remedy: Remedy | None) -> Finding:
        evidence, count = self.evidence, int(np.count_nonzero(self.marks))
        finding = Finding(
            kind=FindingKind.MISMATCH,
            message="",
            tensor=evidence.name,
            count=count,
            what=self.plain or self.pattern or (self.explanation.text if self.explanation else None),
            worst=evidence.worst,
            error_map=error_map(self.marks),
        )
        with optional("a place"):
            finding.where = self._where()
        parts = [when.example(evidence)]
        if remedy:
            parts.append(self._apply(remedy, finding))
        where = finding.where and (finding.where if finding.where.startswith("only") else f"in {finding.where}")
        head = ", ".join(filter(None, [self._head(count), where]))
        finding.message = "; ".join([": ".join(filter(None, [finding.tensor, head, finding.what])), *parts])
        if self.excess:
            finding.what = finding.what or self._head(count)
        return finding

    def _head(self, count: int) -> str:
        if not self.excess:
            return f"{share_of(self.marks)} {'is' if count == 1 else 'are'} wrong"
        # A mistake's errors may happen to be as large as those of 16-bit steps.
        if not (self.cause or self.plain or self.pattern):
            with optional("blaming 16-bit steps"):
                if (blame := noise.harmful_steps(self.excess)) and not self.fitting.is_systematic:
                    return blame
        return noise.symptom(self.excess)

    def _apply(self, remedy: Remedy, finding: Finding) -> str:
        if "special_values" in remedy.fields:
            finding.kind, finding.what = FindingKind.SPECIAL_VALUES, finding.what or remedy.what
        elif not finding.what or ("precision" in remedy.fields and self.explanation):
            finding.what = remedy.what
        else:
            finding.what = f"{finding.what} ({remedy.what})"
        if not remedy.proves:
            return f"with {json.dumps(remedy.fields)[1:-1]} nothing fails, but the bound is too wide to prove anything"
        finding.accepted_with = remedy.fields
        return f"it passes with {json.dumps(remedy.fields)[1:-1]}"

    def _where(self) -> str | None:
        evidence, marks = self.evidence, self.marks
        if self.noisy and not (self.noisy.stand_out and evidence.count > 1):
            return None
        # A fault that is everywhere may leave a wide bound in a few places only. Those would be a false trail.
        if np.count_nonzero(evidence.suspect) > 1.5 * evidence.count + evidence.wrong.size / 500:
            if evidence.wrong.shape != marks.shape:
                return None
            marks = evidence.suspect
            evidence = replace(evidence, wrong=marks)
        is_everywhere = self.explanation is not None and not self.pattern
        place = locate(marks) if self.trial.kind in _EVENLY_DRAWN and not is_everywhere else None
        return place or when.condition(evidence, on_result=not is_everywhere)
