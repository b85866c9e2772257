"""Deciding whether a kernel's outputs are right."""

from ops.judging.compare import Tally, judge
from ops.judging.criterion import Criterion, Tolerance, TrialInputs

__all__ = ["Criterion", "Tally", "Tolerance", "TrialInputs", "judge"]
