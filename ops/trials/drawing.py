"""Filling a case's inputs for one trial."""

import itertools
import math

import numpy as np

from ops.case import Case
from ops.domains import Drawing
from ops.dtypes import Array, bits, name_of
from ops.layout import Shape
from ops.trials import indices, infinities, noise, peaks, scores, unread
from ops.trials.plan import Kind, Trial, plantings
from ops.trials.planting import Rows, Sprinkling
from ops.trials.repetition import repetition_of
from ops.trials.values import Domain, Mapper, Values, domains, fill

# So few that their sum is exact even in bfloat16. Half stand at the same places in every row, where a dot product's
# two operands meet, and half move from row to row.
_SPARSE_TERMS = 24
_MOST_COPIES = 8
_VALUES = {Kind.WIDE: Values.WIDE, Kind.SPARSE: Values.SMALL_INTEGERS, Kind.DENSE: Values.SIGNS}


def draw(
    case: Case, trial: Trial, seed: int, into: dict[str, Array] | None = None, mapper: Mapper = map
) -> dict[str, Array]:
    """The trial's inputs by name. `mapper` may spread the work over threads; the values stay the same."""
    inputs = into or {name: np.empty(case.shapes[name], case.dtypes[name]) for name in case.inputs}
    if repetition := repetition_of(case, trial, seed):
        _draw(repetition.original, trial, seed, repetition.original_part(inputs), mapper, case)
        repetition.spread(inputs, mapper)
    else:
        _draw(case, trial, seed, inputs, mapper, case)
    return inputs


def _draw(case: Case, trial: Trial, seed: int, inputs: dict[str, Array], mapper: Mapper, whole: Case) -> None:
    """The trials were planned for `whole`, of which `case` may be a part."""
    planted, trial_name = plantings(case, trial.kind), trial.name
    places = noise.stream(seed, trial_name)
    for name, domain in domains(case).items():
        tensor, key = inputs[name], noise.stream(seed, trial_name, name)
        if name in case.given:
            tensor[...] = case.given[name]
            continue
        if domain.declared.is_index:
            indices.draw(case, domain.declared, tensor, trial, key)
            continue
        values = _values(whole, trial, domain)
        if values is Values.SMALL_INTEGERS and tensor.size:
            _draw_sparse(tensor, Rows.along(case, name), domain, key, places, mapper)
        else:
            fill(tensor, values, domain, key, mapper)
        if values is Values.WIDE and domain.every_value.size:
            _plant_every_value(tensor, domain.every_value, trial.turn, noise.stream(seed, name))
        if trial.kind is Kind.PEAKS and not domain.declared.scalar and (rows := Rows.along(case, name)) and rows.count:
            peaks.plant(case, tensor, rows, domain, trial.turn)
        if name in planted:
            planted[name].plant(tensor, domain, trial.turn, places)
        if trial.carries and isinstance(edges := plantings(case, trial.carries.kind).get(name), Sprinkling):
            if edges.is_thin:
                edges.plant(tensor, domain, trial.carries.turn, places)
            else:
                edges.plant_ends(tensor, domain, trial.carries.turn)
        if domain.declared.structure and tensor.size:
            domain.declared.structure.impose(tensor, _drawing(case, trial, key))
    match trial.kind:
        case Kind.SCORES:
            scores.rounds(whole)[trial.turn].plant(case, inputs)
        case Kind.INFINITIES:
            infinities.plant(case, inputs, trial.turn)
        case Kind.UNREAD:
            unread.rounds(case)[trial.turn].plant(case, inputs)


def _drawing(case: Case, trial: Trial, key: np.uint64) -> Drawing:
    calls = itertools.count()

    def below(limit: int, shape: Shape) -> Array:
        return noise.below(limit, math.prod(shape), noise.stream(int(key), next(calls))).reshape(shape)

    is_typical = trial.kind in (Kind.TYPICAL, Kind.UNSEEN, Kind.UPLOADED)
    return Drawing(below, is_typical, trial.kind is Kind.WIDE, trial.kind.is_special, case.shapes, case.attrs)


def _values(case: Case, trial: Trial, domain: Domain) -> Values:
    if trial.kind in (Kind.SPARSE, Kind.DENSE) and (around := domain.declared.around) and not around[0]:
        return Values.SIGNS  # times a power of two, which keeps sums exact
    if domain.declared.scalar:
        return Values.SETTING
    if trial.kind is Kind.TINY and name_of(domain.dtype) == "float16":
        return Values.TINY
    if trial.kind is Kind.SCORES and domain.declared.name in scores.rounds(case)[trial.turn].keys:
        return Values.LEVEL
    return _VALUES.get(trial.kind, Values.TYPICAL)


def _plant_every_value(tensor: Array, values: Array, turn: int, key: np.uint64) -> None:
    """Each a few times, in up to half of the tensor. A small tensor goes on with them in its next round."""
    count = values.size * min(max(tensor.size // (2 * values.size), 1), _MOST_COPIES)
    order = np.argsort(noise.below(1 << 62, count, key)) % values.size
    slots = np.arange(min(count, tensor.size))
    tensor.reshape(-1)[slots] = values[order[(slots + turn * slots.size) % count]]


def _draw_sparse(
    tensor: Array, rows: Rows | None, domain: Domain, key: np.uint64, places: np.uint64, mapper: Mapper
) -> None:
    """Small integers, so that sums are exact, and never zero at the ends, where terms get lost."""
    if rows is None:
        fill(tensor, Values.SMALL_INTEGERS, domain, key, mapper)
        tensor.reshape(-1)[[0, -1]] = domain.admit(np.array([-3.0]))
        return

    view, half = rows.of(tensor), _SPARSE_TERMS // 2
    shared = np.array([0, rows.length - 1])
    if rows.length <= 4 * _SPARSE_TERMS or not domain.holds_zero:
        fill(tensor, Values.SMALL_INTEGERS, domain, key, mapper)
    else:
        bits(tensor).fill(0)
        shared = np.union1d(shared, noise.below(rows.length, half - 2, places))
        moving = noise.below(rows.length, rows.count * half, ~key).reshape(rows.outer, half, rows.inner)
        terms = fill(np.empty(moving.shape, tensor.dtype), Values.NONZERO_INTEGERS, domain, key)
        np.put_along_axis(view, moving, terms, axis=1)
    terms = np.empty((rows.outer, shared.size, rows.inner), tensor.dtype)
    view[:, shared, :] = fill(terms, Values.NONZERO_INTEGERS, domain, key ^ places, mapper)
