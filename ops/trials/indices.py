"""Indices: spread evenly, or crowded so that writes collide and counters run high."""

import numpy as np

from ops.bounds import Step
from ops.case import Case
from ops.domains import Input
from ops.dtypes import Array
from ops.trials import noise, runs
from ops.trials.plan import Kind, Trial

_ONE_SENTINEL_IN = 4


def draw(case: Case, declared: Input, tensor: Array, trial: Trial, key: np.uint64) -> None:
    if not tensor.size:
        return
    kind, (first, last) = trial.kind, declared.index_ends(case.shapes, case.attrs)
    limit = last - first + 1
    if declared.offsets is not None:
        # Two lists of offsets then have their empty runs at different places.
        shift = [each.name for each in case.op.inputs if each.offsets is not None].index(declared.name) + trial.turn
        drawn = runs.offsets(tensor.shape, last, kind, shift, key, shortest=int(declared.distinct))
    elif declared.distinct:
        drawn = first + _distinct(tensor, limit, kind, key)
    elif declared.lengths is not None:
        drawn = runs.lengths(tensor.size, first, last, trial, key).reshape(tensor.shape)
    # Only where the terms are small integers, whose sum stays exact even if each addition rounds to 16 bits.
    elif kind is (Kind.DENSE if Step.SUM in case.steps else Kind.SPARSE):
        drawn = np.array(first + limit * 3 // 7)
    else:
        drawn = first + _repeating(tensor.size, limit, kind, key).reshape(tensor.shape)
    tensor[...] = drawn
    if declared.also:
        _plant_sentinels(tensor, np.array(declared.sentinels(case.attrs)), trial, ~key)


def _plant_sentinels(tensor: Array, sentinels: Array, trial: Trial, key: np.uint64) -> None:
    """Here and there, then as padding at the end of each row, and in one trial for each of them everywhere."""
    if trial.kind is Kind.SENTINELS:
        tensor[...] = sentinels[trial.turn % sentinels.size]
        return
    chosen = noise.below(_ONE_SENTINEL_IN, tensor.size, key) == 0
    if trial.kind is Kind.SCALES:
        width = tensor.shape[-1] if tensor.ndim else 1
        chosen = np.arange(tensor.size) % width >= width - max(width // _ONE_SENTINEL_IN, 1)
    elif trial.kind is Kind.SPARSE:
        chosen[0] = True
    else:
        chosen[[0, -1]] = False  # they hold the ends of the range
    tensor.reshape(-1)[chosen] = np.resize(sentinels, np.count_nonzero(chosen))


def _repeating(count: int, limit: int, kind: Kind, key: np.uint64) -> Array:
    drawn = noise.below(2, count, key) * (limit - 1) if kind is Kind.SPARSE else noise.below(limit, count, key)
    if kind is Kind.SCALES:
        # Runs of equal neighbours, however large the limit is.
        drawn = np.sort(drawn[: -(-count // 2)]).repeat(2)[:count]
    if kind not in (Kind.TYPICAL, Kind.UNSEEN):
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
