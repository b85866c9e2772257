"""Indices: spread evenly, or crowded so that writes collide and counters run high."""

import numpy as np

from ops.bounds import Step
from ops.case import Case
from ops.domains import Input
from ops.dtypes import Array
from ops.trials import noise
from ops.trials.plan import Kind


def draw(case: Case, declared: Input, tensor: Array, kind: Kind, key: np.uint64) -> None:
    if not tensor.size:
        return
    limit = declared.index_limit(case.shapes, case.attrs)
    if declared.distinct:
        tensor[...] = _distinct(tensor, limit, kind, key)
    # Only where the terms are small integers, whose sum stays exact even if each addition rounds to 16 bits.
    elif kind is (Kind.DENSE if Step.SUM in case.steps else Kind.SPARSE):
        tensor[...] = limit * 3 // 7
    else:
        tensor[...] = _repeating(tensor.size, limit, kind, key).reshape(tensor.shape)


def _repeating(count: int, limit: int, kind: Kind, key: np.uint64) -> Array:
    drawn = noise.below(2, count, key) * (limit - 1) if kind is Kind.SPARSE else noise.below(limit, count, key)
    if kind is Kind.SCALES:
        # Runs of equal neighbours, however large the limit is.
        drawn = np.sort(drawn[: -(-count // 2)]).repeat(2)[:count]
    if kind is not Kind.TYPICAL:
        drawn[[0, -1]] = (limit - 1, 0) if kind is Kind.WIDE else (0, limit - 1)
    elif count > 1:
        drawn[0] = limit - 1  # other strides are tried on this trial, and the last row is where an offset wraps
    return drawn


def _distinct(tensor: Array, limit: int, kind: Kind, key: np.uint64) -> Array:
    """Shuffled, or else a run from either end of the range."""
    length = tensor.shape[-1] if tensor.ndim else 1
    if kind in (Kind.SPARSE, Kind.SCALES):
        run = np.arange(length).reshape(tensor.shape[-1:])
        return run if kind is Kind.SPARSE else limit - 1 - run
    orders = np.argsort(noise.below(1 << 62, tensor.size // length * limit, key).reshape(-1, limit))
    return orders[:, :length].reshape(tensor.shape)
