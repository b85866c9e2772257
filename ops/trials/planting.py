"""Where patterns go in a tensor. Small tensors take several rounds to meet them all."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ops.blocks import around
from ops.bounds import Step
from ops.case import Case
from ops.dtypes import Array, as_operand, is_float
from ops.errors import ReferenceFaultError
from ops.layout import Along, sizes
from ops.trials import noise, patterns
from ops.trials.patterns import Canvas, Pattern
from ops.trials.values import Domain

# Faults that depend on a value seldom depend on its place too, so a large tensor is planted in a sample of its rows.
_PLANTED_ELEMENTS = 1 << 16
_PLANTED_ROWS = 2048
_ALL_PLANTED = 256
_MOST_COPIED = 1 << 18
_ENDS = 2
_RUN = 64  # elements of an elementwise input that share a scale: a whole vector, however wide


@lru_cache(maxsize=8)
def work(case: Case) -> int:
    """The elements of its largest tensor or intermediate, which is about what a trial costs."""
    return max(1, *(math.prod(sizes(dims)) for dims in case.layout.values()))


@dataclass(frozen=True)
class Rows:
    """A tensor seen as [outer, length, inner], with rows along the middle axis."""

    outer: int
    length: int
    inner: int

    @classmethod
    def along(cls, case: Case, name: str) -> "Rows | None":
        """The rows that the op combines, if it combines any elements of this tensor."""
        axes = [axis for axis, dim in enumerate(case.layout[name]) if isinstance(dim, Along)]
        if not axes:
            return None
        shape, first, stop = case.shapes[name], axes[0], axes[-1] + 1
        return cls(math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:]))

    @property
    def count(self) -> int:
        return self.outer * self.inner if self.length else 0

    def of(self, tensor: Array) -> Array:
        """A view. It is aligned to the tensor's end, where vector kernels have their remainder loop."""
        flat = tensor.reshape(-1)
        return flat[flat.size - self.count * self.length :].reshape(self.outer, self.length, self.inner)


@dataclass(frozen=True)
class Planting:
    rows: Rows
    cycle: tuple[Pattern, ...]
    """Successive rows take these in turn."""

    @property
    def rounds(self) -> int:
        return -(-len(self.cycle) // count) if (count := self.rows.count) else 1

    @property
    def rows_needed(self) -> int:
        """For a smaller tensor to hold all that this one does."""
        return len(self.cycle)

    def plant(self, tensor: Array, domain: Domain, turn: int, key: np.uint64) -> None:
        rows, period, chosen = self.rows, len(self.cycle), self._chosen(key)
        if not chosen.size:
            return
        view, (outer, inner) = rows.of(tensor), np.divmod(chosen, rows.inner)
        first = turn * chosen.size % period
        cycle = (self.cycle[first:] + self.cycle[:first])[: chosen.size]
        if chosen.size * rows.length > _MOST_COPIED:
            for slot, (at, within) in enumerate(zip(outer, inner, strict=True)):
                cycle[slot % period](Canvas(view[at, None, :, within], domain, admitted=True))
            return
        matrix = as_operand(view[outer, :, inner]).astype(domain.exact_type, copy=False)
        for slot, pattern in enumerate(cycle):
            pattern(Canvas(matrix[slot::period], domain))
        view[outer, :, inner] = domain.admit(matrix)

    def _chosen(self, key: np.uint64) -> Array:
        """Rows that are spread over the tensor."""
        total = self.rows.count
        sample = min(_PLANTED_ROWS, _PLANTED_ELEMENTS // max(self.rows.length, 1), max(total // 16, _ALL_PLANTED))
        count = min(total, max(len(self.cycle), sample))
        if count == total:
            return np.arange(count)
        return np.arange(0, count * total, total) // count + noise.below(total // count, count, key)


@dataclass(frozen=True)
class Sprinkling(Planting):
    """Single elements, each of which a pattern sets to a constant or leaves alone."""

    ends: tuple[Pattern, ...] = ()
    """The tensor's first and last elements take one of these in each round."""

    @property
    def rows_needed(self) -> int:
        return len(self.cycle) + _ENDS * bool(self.ends)

    @property
    def is_thin(self) -> bool:
        """Whether at least half of the elements keep their own values."""
        return self.rows.count >= 2 * _ALL_PLANTED

    def plant(self, tensor: Array, domain: Domain, turn: int, key: np.uint64) -> None:
        flat, chosen, (values, is_set) = tensor.reshape(-1), self._chosen(key), _constants(self.cycle, domain)
        slots = np.arange(turn * chosen.size, (turn + 1) * chosen.size) % len(self.cycle)
        planted = is_set[slots]
        flat[chosen[planted]] = values[slots[planted]]
        self.plant_ends(tensor, domain, turn)

    def plant_ends(self, tensor: Array, domain: Domain, turn: int) -> None:
        if self.ends:
            flat = tensor.reshape(-1)
            flat[0] = flat[-1] = _constants(self.ends, domain)[0][turn % len(self.ends)]


@lru_cache(maxsize=256)
def _constants(cycle: tuple[Pattern, ...], domain: Domain) -> tuple[Array, Array]:
    """What each pattern writes, and whether it writes at all."""
    values = np.zeros((len(cycle), 1, 1), domain.exact_type)
    for pattern, value in zip(cycle, values, strict=True):
        pattern(Canvas(value, domain))
    return domain.admit(values.reshape(-1)), np.array([each is not patterns.plain for each in cycle])


def scales(case: Case, name: str) -> Planting:
    size = case.size(name)
    run = max(1, min(_RUN, size // len(patterns.SCALES)))
    return Planting(Rows.along(case, name) or Rows(size // run, run, 1), patterns.SCALES)


def edges(case: Case, name: str, special: bool) -> Planting:
    if rows := Rows.along(case, name):
        cycle = patterns.FINITE_ROW_EDGES + (patterns.SPECIAL_ROW_EDGES if special else ())
        cycle += () if is_float(case.dtypes[name]) else patterns.INTEGER_ROW_EDGES
        # Each input starts elsewhere in the cycle, so that one's NaN does not always hide another's.
        start = 7 * case.inputs.index(name) % len(cycle)
        return Planting(rows, cycle[start:] + cycle[:start])

    values = (patterns.SPECIAL_EDGES if special else ()) + patterns.FINITE_EDGES
    partners = [each for each in case.inputs if case.layout[each] == case.layout[name]]
    nans = patterns.OTHER_NANS + (patterns.SIGNALLING_NANS if _converts_nan(case) else ()) if special else ()
    cycle = _combinations(values, nans, partners.index(name), len(partners))
    size = case.size(name)
    ends = (patterns.SPECIAL_EDGES if special else patterns.FINITE_EDGES[-3:]) if size >= len(cycle) + _ENDS else ()
    return Sprinkling(Rows(size, 1, 1), cycle, ends)


def _converts_nan(case: Case) -> bool:
    """Whether the op only converts or classifies, and a NaN shows in its result.

    No other op meets a signalling NaN, since C's own fmax and pow treat one otherwise than a quiet one.
    """
    name, output = case.inputs[0], case.outputs[0]
    is_plain = len(case.inputs) == 1 and not case.steps & {Step.ROUNDING, Step.SUM}
    if not (is_plain and case.size(output) and case.dtypes[output] != case.dtypes[name]):
        return False
    block = around(case.layout, 1, output, (0,) * len(case.shapes[output]))
    nans = np.full([cut.stop - cut.start for cut in block[name]], np.nan, case.dtypes[name])
    try:
        result = case.reference({name: nans}, block[output])[output]
    except ReferenceFaultError as error:
        if error.fatal:
            raise
        return False
    return case.dtypes[output].kind == "b" or bool(np.isnan(result).all())


@lru_cache(maxsize=64)
def _combinations(
    values: tuple[Pattern, ...], unpaired: tuple[Pattern, ...], position: int, partners: int
) -> tuple[Pattern, ...]:
    """Each edge value in each of the inputs that line up, alone. Then all of them at once, in pairs and near-ties."""
    idle = (patterns.plain,) * len(values + unpaired)
    if partners == 1:
        return values + unpaired + patterns.ROUNDING_TIES + idle[:4]
    alone = idle * position + values + unpaired + idle * (partners - position - 1)
    shifts = range(len(values))
    pairs = tuple(values[(slot + shift * position) % len(values)] for shift in shifts for slot in shifts)
    return alone + pairs + patterns.NEIGHBOURS[:: -1 if position % 2 else 1]
