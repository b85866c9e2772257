"""The inputs that a kernel is tried on. They follow from a case and a seed alone, bit for bit."""

from ops.trials.drawing import draw
from ops.trials.plan import Trial, plan

__all__ = ["Trial", "draw", "plan"]
