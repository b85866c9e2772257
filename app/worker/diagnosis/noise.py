"""The finding for an output whose elements all lie within their bounds, but whose errors are no honest noise."""

from app.schemas.result import Finding, FindingKind
from ops.judging.noise import Excess, Symptom


def finding(name: str, excess: Excess) -> Finding:
    what = {
        Symptom.LEANS: f"the results are {abs(excess.lean):.2%} too {'large' if excess.lean > 0 else 'small'}",
        Symptom.TOO_LARGE: f"the errors are {excess.times:.3g} times an honest kernel's rounding noise",
        Symptom.HARMFUL_STEPS: f"the errors are {excess.times:.3g} times those of a kernel that computes in float32",
        Symptom.OUTLIERS: "some elements err far more than their rounding noise",
    }[excess.symptom]
    return Finding(kind=FindingKind.MISMATCH, message=f"{name}: {what}", tensor=name, what=what)
