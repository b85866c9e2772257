"""The linear recurrence behind scans, without a call from Python for each of its steps."""

import numpy as np

from ops.bounds import compiled_rules
from ops.bounds.arithmetic import Step, record
from ops.bounds.array import Bounded, numbered
from ops.bounds.elementwise import regrouping, rounding_of
from ops.bounds.functions import FUNCTIONS
from ops.dtypes import Tensor


def recurrence(decays: Tensor, terms: Tensor, state: Tensor) -> Tensor:
    """`state = decays[step] * state + terms[step]` after each step along the first axis. No operand is broadcast."""
    if isinstance(state, Bounded) and (states := _compiled(decays, terms, state)) is not None:
        return numbered(states, (decays, terms, state))
    return np.stack([state := decay * state + term for decay, term in zip(decays, terms, strict=True)])


def _compiled(decays: Bounded, terms: Bounded, state: Bounded) -> Bounded | None:
    """The same bounds, unless a step needs more than the compiled rules."""
    arithmetic = state.arithmetic
    if arithmetic.simulation or decays.summands or terms.summands or state.summands:
        return None
    record(Step.ROUNDING)
    first = max(each.additions for each in (decays, terms, state)) + 1
    regroupings = np.array([regrouping(first + step, arithmetic) for step in range(len(terms))])
    intervals = ((each.value, each.error) for each in (decays, terms, state))
    found = compiled_rules.recurred(
        *intervals, rounding=rounding_of(FUNCTIONS["add"], arithmetic), regroupings=regroupings
    )
    if found is None:
        return None
    states = Bounded(*found, arithmetic)
    states.additions = first + len(terms) - 1
    return states
