"""A large trial that repeats the rows of a smaller one, so that the reference has only those to compute.

Most trials are about values, and a million elements hold as many kinds of value as any number. The kernel still runs
at full size, and every output is compared. Rows are repeated in a random order, so no stride meets equal ones only.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ops import blocks
from ops.bounds import Step
from ops.case import Case, OpCase
from ops.dtypes import Array
from ops.layout import Dims, Free, sizes
from ops.trials import noise, peaks, runs
from ops.trials.plan import Kind, Trial, plantings
from ops.trials.planting import Rows, work
from ops.trials.values import Domain, Mapper, domains, settled

_ORIGINAL_ELEMENTS = 1 << 20
_MOST_OUTPUT_ELEMENTS = 1 << 21  # their expected values are held whole
_ROWS_OF_SCORES = 32
_LEAST_RUNS = 4
_ELEMENTS_FOR_A_THREAD = 1 << 19
# The noise test needs independent values, and unread elements are found for the whole case.
_NEVER_REPEATED = (Kind.UPLOADED, Kind.TYPICAL, Kind.UNSEEN, Kind.UNREAD)


@dataclass(frozen=True, eq=False)
class Repetition:
    """A *place* is an index along the first `rank` axes, taken as one. The reference treats all places alike."""

    original: Case
    """The first `period` places. After them come runs of `run` places, each a copy of some among those."""
    rank: int
    names: frozenset[str]
    """The tensors that have those axes."""
    count: int
    period: int
    run: int
    starts: list[int]

    def sources(self, first: int, stop: int) -> Iterator[slice]:
        """The original places that those from `first` up to `stop` repeat."""
        if first < self.period:
            yield slice(first, min(stop, self.period))
            first = self.period
        while first < stop:
            number, within = divmod(first - self.period, self.run)
            start, length = self.starts[number] + within, min(self.run - within, stop - first)
            yield slice(start, start + length)
            first += length

    def original_part(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """Views."""
        return {
            name: blocks.part(each, tuple(map(slice, self.original.shapes[name]))) for name, each in tensors.items()
        }

    def spread(self, tensors: Mapping[str, Array], mapper: Mapper) -> None:
        """Fills contiguous tensors from their original part."""
        repeated = [each.reshape(self.count, -1) for name, each in tensors.items() if name in self.names]
        step = -(-_ELEMENTS_FOR_A_THREAD * self.count // max((each.size for each in repeated), default=1))

        def copy(first: int) -> None:
            stop = min(first + step, self.count)
            sources = list(self.sources(first, stop))
            for each in repeated:
                np.concatenate([each[source] for source in sources], out=each[first:stop])

        list(mapper(copy, list(range(self.period, self.count, step))))


def repetition_of(case: Case, trial: Trial, seed: int) -> Repetition | None:
    if trial.kind in _NEVER_REPEATED or work(case) < 2 * _ORIGINAL_ELEMENTS:
        return None
    # A function may be wrong for one rare value. A product adds up so many that fewer rows lose little.
    if trial.kind is Kind.WIDE and Step.PRODUCT not in case.steps:
        return None
    return _repetition(case, trial, seed)


@lru_cache(maxsize=8)
def _repetition(case: Case, trial: Trial, seed: int) -> Repetition | None:
    # The noise test judges all of a deep reference's trials, and a check may count on independent rows.
    if Step.DEEP in case.steps or case.checked or not (found := _original(case, trial.kind)):
        return None
    original, rank, names = found
    count, period = (math.prod(each.shapes[case.outputs[0]][:rank]) for each in (case, original))
    run = min(_block_places(case, rank), -(-period // _LEAST_RUNS))
    copies = -(-(count - period) // run)
    starts = noise.below(period - run + 1, copies, noise.stream(seed, trial.name, "runs")).tolist()
    # A tensor ends as its original does, since that is where patterns for the remainder loop stand.
    starts[-1] = period - (count - period - (copies - 1) * run)
    return Repetition(original, rank, names, count, period, run, starts)


def _original(case: Case, kind: Kind) -> tuple[Case, int, frozenset[str]] | None:
    """The smallest leading part that holds all of the trial's patterns, if that is at most half of the case."""
    leading, best = case.layout[case.outputs[0]], None
    for rank in range(1, len(leading) + 1):
        names = _sharing(case, leading[:rank])
        if not names:
            break
        *outer, last = sizes(leading[:rank])
        count = math.prod(outer) * last
        period = _places_needed(case, kind, names, count)
        if period > (_LEAST_RUNS - 1) * (step := _block_places(case, rank)):
            period = -(-period // step) * step  # each block then copies one run, whose expected values it need not copy
        if period <= last and 2 * period <= count:
            best = rank, names, period
    if best is None:
        return None
    rank, names, period = best
    smaller: dict[object, Free] = {dim: Free(1) for dim in leading[: rank - 1]} | {leading[rank - 1]: Free(period)}
    layout = {name: tuple(smaller.get(dim, dim) for dim in dims) for name, dims in case.layout.items()}
    original = replace(case, layout=layout, known_steps=case.steps)
    if sum(map(original.size, case.outputs)) > _MOST_OUTPUT_ELEMENTS or _limits(original) != _limits(case):
        return None
    return original, rank, names


def _block_places(case: Case, rank: int) -> int:
    return blocks.size(case.blocks[0][case.outputs[0]][:rank])


def _sharing(case: Case, axes: Dims) -> frozenset[str]:
    """The tensors that begin with these axes, if any of their places could stand for any other."""
    if not all(isinstance(dim, Free) and dim.size for dim in axes):
        return frozenset()
    if isinstance(case, OpCase) and any(map(case.op.reads_position, range(len(axes)))):
        return frozenset()
    names = frozenset(name for name in case.shapes if any(dim in axes for dim in case.layout[name]))
    lined_up = names >= set(case.outputs) and all(case.layout[name][: len(axes)] == axes for name in names)
    is_bound = any(
        each.structure or (each.name in names and (each.given or each.distinct or each.offsets is not None))
        for each in case.op.inputs
    )
    return names if lined_up and not is_bound and all(map(case.size, names)) else frozenset()


def _places_needed(case: Case, kind: Kind, names: frozenset[str], count: int) -> int:
    """Two at least, so that a mix-up among them shows."""
    first = case.layout[case.outputs[0]][0]
    largest = max(math.prod(sizes(dims)) for dims in case.layout.values() if first in dims)
    shares = [_ORIGINAL_ELEMENTS / largest]
    shares += [each.rows_needed / each.rows.count for name, each in plantings(case, kind).items() if name in names]
    for name in names.intersection(case.inputs):
        shares.append(_values_needed(case, kind, domains(case)[name]) / case.size(name))
        if rows := Rows.along(case, name):
            shares.append(_rows_needed(kind, rows.length) * (1 + (np.dtype(bool) in case.dtypes.values())) / rows.count)
    return max(math.ceil(max(shares) * count), 2)


def _values_needed(case: Case, kind: Kind, domain: Domain) -> int:
    """An input with one value for each row, such as a length, runs short of them long before the others do."""
    if domain.declared.lengths is not None and kind in (Kind.EDGES, Kind.SPECIAL):
        return runs.seam_count(domain.declared.index_ends(case.shapes, case.attrs)[1])
    return domain.every_value.size if kind is Kind.WIDE and not domain.declared.is_index else 0


def _rows_needed(kind: Kind, length: int) -> int:
    """For patterns that move from row to row. Beside a mask, each takes two."""
    if kind is Kind.PEAKS:
        return len(peaks.likely_places(length)) + length
    return _ROWS_OF_SCORES if kind is Kind.SCORES else 1


def _limits(case: Case) -> list[object]:
    return [
        (settled(case, each), each.is_index and each.index_ends(case.shapes, case.attrs)) for each in case.op.inputs
    ]
