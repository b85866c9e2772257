"""Filling a case's inputs for one trial."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ops.bounds import Step
from ops.case import Case
from ops.dtypes import Array, bits
from ops.trials import noise, peaks
from ops.trials.plan import Kind, Trial, plantings
from ops.trials.planting import Rows
from ops.trials.values import Domain, Values, domain_of, table

Mapper = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]

_CHUNK = 1 << 18
# So few that their sum is exact even in bfloat16. Half stand at the same places in every row, where a dot product's
# two operands meet, and half move from row to row.
_SPARSE_TERMS = 24
_VALUES = {
    Kind.WIDE: Values.WIDE,
    Kind.TINY: Values.TINY,
    Kind.SPARSE: Values.SMALL_INTEGERS,
    Kind.DENSE: Values.SIGNS,
}


def draw(
    case: Case, trial: Trial, seed: int, into: dict[str, Array] | None = None, mapper: Mapper = map
) -> dict[str, Array]:
    """The trial's inputs by name. `mapper` may spread the work over threads; the values stay the same."""
    inputs = into or {name: np.empty(case.shapes[name], case.dtypes[name]) for name in case.inputs}
    planted = plantings(case, trial.kind)
    places = noise.stream(seed, trial.name)
    for declared in case.op.inputs:
        name, tensor = declared.name, inputs[declared.name]
        domain = domain_of(declared, tensor.dtype, Step.ROUNDING in case.steps)
        key = noise.stream(seed, trial.name, name)
        if declared.below is not None:
            _draw_indices(tensor, declared.index_limit(case.shapes, case.attrs), declared.distinct, trial.kind, key)
            continue
        values = Values.SETTING if declared.scalar else _VALUES.get(trial.kind, Values.TYPICAL)
        if values is Values.SMALL_INTEGERS and tensor.size:
            _draw_sparse(tensor, Rows.along(case, name), domain, key, places, mapper)
        else:
            _fill(tensor, values, domain, key, mapper)
        if trial.kind is Kind.PEAKS and (rows := Rows.along(case, name)) and rows.count:
            peaks.plant(tensor, rows, domain, trial.turn)
        if name in planted:
            planted[name].plant(tensor, domain, trial.turn, places)
    return inputs


def _fill(tensor: Array, values: Values, domain: Domain, key: np.uint64, mapper: Mapper = map) -> Array:
    chunk = partial(_fill_chunk, bits(tensor).reshape(-1), key, *table(values, domain))
    list(mapper(chunk, list(range(0, tensor.size, _CHUNK))))
    return tensor


def _fill_chunk(flat: Array, key: np.uint64, entries: Array, loose_bits: np.uint64, start: int) -> None:
    noise.pick(flat[start : start + _CHUNK], key, start, entries, loose_bits)


def _draw_indices(tensor: Array, limit: int, distinct: bool, kind: Kind, key: np.uint64) -> None:
    """Uniform, with both ends present. In the sparse trial they crowd onto the ends, so that writes collide."""
    if not tensor.size:
        return
    if distinct:
        length = tensor.shape[-1] if tensor.ndim else 1
        orders = np.argsort(noise.below(1 << 62, tensor.size // length * limit, key).reshape(-1, limit))
        tensor[...] = orders[:, :length].reshape(tensor.shape)
        return
    drawn = (
        noise.below(2, tensor.size, key) * (limit - 1) if kind is Kind.SPARSE else noise.below(limit, tensor.size, key)
    )
    if kind is not Kind.TYPICAL:
        drawn[[0, -1]] = (limit - 1, 0) if kind is Kind.WIDE else (0, limit - 1)
    tensor[...] = drawn.reshape(tensor.shape)


def _draw_sparse(
    tensor: Array, rows: Rows | None, domain: Domain, key: np.uint64, places: np.uint64, mapper: Mapper
) -> None:
    """Small integers, so that sums are exact, and never zero at the ends, where terms get lost."""
    if rows is None:
        _fill(tensor, Values.SMALL_INTEGERS, domain, key, mapper)
        tensor.reshape(-1)[[0, -1]] = domain.admit(np.array([-3.0]))
        return

    view, half = rows.of(tensor), _SPARSE_TERMS // 2
    shared = np.array([0, rows.length - 1])
    if rows.length <= 4 * _SPARSE_TERMS or not domain.holds_zero:
        _fill(tensor, Values.SMALL_INTEGERS, domain, key, mapper)
    else:
        bits(tensor).fill(0)
        shared = np.union1d(shared, noise.below(rows.length, half - 2, places))
        moving = noise.below(rows.length, rows.count * half, ~key).reshape(rows.outer, half, rows.inner)
        terms = _fill(np.empty(moving.shape, tensor.dtype), Values.NONZERO_INTEGERS, domain, key)
        np.put_along_axis(view, moving, terms, axis=1)
    terms = np.empty((rows.outer, shared.size, rows.inner), tensor.dtype)
    view[:, shared, :] = _fill(terms, Values.NONZERO_INTEGERS, domain, key ^ places, mapper)
