"""What the noise test takes, and what it finds."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ops.blocks import Block
from ops.bounds import Allowance
from ops.dtypes import Array
from ops.evaluation import Expected
from ops.judging.criterion import TrialInputs
from ops.judging.residuals import Residuals


class Symptom(enum.Enum):
    LEANS = enum.auto()
    """The results are too large or too small throughout."""
    TOO_LARGE = enum.auto()
    """The errors are more than rounding every step explains."""
    HARMFUL_STEPS = enum.auto()
    """16-bit steps explain the errors, but cost far more than the output's own rounding."""
    OUTLIERS = enum.auto()
    """Some elements, or some rows, err far more than their noise."""


@dataclass
class Evaluations:
    """What the reference has made of one block so far. The excerpts of all its outputs share it."""

    expected: dict[str, Expected] = field(default_factory=dict)
    simulated: dict[tuple[Allowance, int], dict[str, Array]] = field(default_factory=dict)
    """By seed. Only the first few, if they are large."""


@dataclass(frozen=True)
class Excerpt:
    """One block of one launch."""

    inputs: TrialInputs
    outputs: Mapping[str, Array]
    block: Block
    residuals: Residuals
    """Of one output."""
    evaluations: Evaluations


@dataclass(frozen=True)
class Excess:
    """How an output fails the test. Noise is a share of an element's size plus `typical`."""

    symptom: Symptom
    times: float
    """The errors' root mean square, over the honest noise."""
    lean: float
    noise: float
    typical: float
    excerpts: Sequence[Excerpt]
    """Those that show it."""


class Outcome(NamedTuple):
    excess: Excess | None
    decisive: bool
    """Honest noise is so far below the values that a wrong result would have shown."""
    limit_used: float | None = None
    """The largest share that the errors take of any of the test's limits. None if they could not be measured."""
