"""Comparing a launch's outputs with the reference, block by block."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from ops import Case, Expected, parts
from ops.blocks import Block, cut_to, index_in, part
from ops.dtypes import Array, DType, format_of, is_float, unwrapped
from ops.judging import residuals, scans, stats
from ops.judging.criterion import Criterion, TrialInputs, bound_shares
from ops.judging.repeated import Expect, RepeatedExpectations
from ops.judging.residuals import Residuals
from ops.judging.stats import Moments
from ops.threads import Threads
from ops.trials.values import Mapper

_Found = TypeVar("_Found")

_MOST_UNBOUNDED = 0.1
_LEAST_SHARP = 0.5
# About what a block's temporaries take, so that all together stay near the tensors' size.
_BYTES_FOR_A_THREAD = 32 << 20
_SHARES_WITHIN = (1 / 64, 1 / 16, 1 / 4, 1 / 2)
_SHARES_BEYOND = (2, 16, 256)


@dataclass
class Tally:
    """One output, over one block or over all."""

    size: int = 0
    wrong: int = 0
    unbounded: int = 0
    nonzero: int = 0
    sharp: int = 0
    bound_used: float = 0.0
    worst: tuple[int, ...] = ()
    """The index of the wrong element that is furthest out."""
    errors: list[tuple[float, float, float]] = field(default_factory=list)
    beyond: list[list[int]] = field(default_factory=list)
    """How many elements are past each edge of the histogram."""
    got: list[Moments] = field(default_factory=list)
    reference: list[Moments] = field(default_factory=list)
    residuals: list[Residuals] = field(default_factory=list)
    """One for each block, or for each of its parts."""

    def add(self, other: "Tally") -> None:
        if other.wrong and (not self.wrong or other.bound_used > self.bound_used):
            self.worst = other.worst
        self.size += other.size
        self.wrong += other.wrong
        self.unbounded += other.unbounded
        self.nonzero += other.nonzero
        self.sharp += other.sharp
        self.bound_used = max(self.bound_used, other.bound_used)
        self.errors += other.errors
        self.beyond += other.beyond
        self.got += other.got
        self.reference += other.reference
        self.residuals += other.residuals

    @property
    def histogram(self) -> list[tuple[float, int]]:
        """Each bin's upper edge, as a share of the bound, and how many elements fall in it."""
        counts = [more - fewer for more, fewer in pairwise([self.size, *map(sum, zip(*self.beyond, strict=True)), 0])]
        return list(zip([*_SHARES_WITHIN, 1, *_SHARES_BEYOND, np.inf], counts, strict=True))

    @property
    def all_zero(self) -> bool:
        """The reference has no value that a bound could be narrow or wide against."""
        return not self.nonzero and not self.unbounded

    @property
    def decisive(self) -> bool:
        return 0 < _LEAST_SHARP * self.nonzero <= self.sharp and self.unbounded <= _MOST_UNBOUNDED * self.size


def judge(
    case: Case,
    criterion: Criterion,
    inputs: TrialInputs,
    outputs: Mapping[str, Array],
    threads: Threads,
    *,
    with_stats: bool = False,
    with_residuals: bool = False,
    masks: Mapping[str, Array] | None = None,
    blocks: Sequence[Block] | None = None,
    known: dict[str, Expected] | None = None,
) -> dict[str, Tally]:
    """A tally for each output, over `blocks` or else over all. The wrong elements are marked in `masks`, if given.

    For a case of one block, `known` may hold what the criterion expects of it.
    """
    expect: Expect = partial(criterion.expect, case, inputs) if known is None else lambda _: known
    # A transform's bound depends on its whole block.
    if repetition := None if criterion.transforms else inputs.repetition:
        expect = RepeatedExpectations(case, repetition, expect, threads)

    def judge_part(block: Block) -> dict[str, Tally]:
        tallies = {}
        for name, canonical in expect(block).items():
            got, region = part(outputs[name], block[name]), block[name]
            flat = stats.scannable(got)
            scan = scans.compare(flat, canonical.value.ravel(), canonical.bound.ravel())
            expected = canonical
            # Floats that all lie within their bounds need no second look.
            if scan[0].size or not is_float(got.dtype) or case.has_many_answers(name):
                expected = criterion.given(case, name, canonical, cut_to(outputs, block), inputs, block)
            value, bound = expected.value.ravel(), expected.bound.ravel()
            scan = scan if expected is canonical else scans.compare(flat, value, bound)
            tallies[name], wrong = _tally(flat, got.dtype, Expected(value, bound), scan, criterion, with_stats)
            if (with_stats or with_residuals) and is_float(got.dtype):
                typical = residuals.typical_size(value, format_of(got.dtype))
                tallies[name].residuals.append(residuals.measure(flat, value, bound, format_of(got.dtype), typical))
            if wrong.size:
                tallies[name].worst = index_in(region, wrong[0])
                if masks is not None:
                    part(masks[name], region).flat[wrong] = True
        return tallies

    def parts_of(block: Block) -> list[Block]:
        return [block] if repetition else parts.of_block(case, block, transforms=criterion.transforms, sharing=True)

    spread = partial(threads.map, most=2 + case.nbytes // _BYTES_FOR_A_THREAD)
    totals: dict[str, Tally] = {}
    for tallies in _over_parts(judge_part, blocks or case.blocks, parts_of, spread):
        for name, tally in tallies.items():
            if totals.setdefault(name, tally) is not tally:
                totals[name].add(tally)
    return totals


def _over_parts(
    work: Callable[[Block], _Found], blocks: Sequence[Block], parts_of: Callable[[Block], list[Block]], spread: Mapper
) -> Iterator[_Found]:
    """In order. The threads share out the blocks, or each block's parts if those are more."""
    if len(blocks) > 1 and len(blocks) >= len(parts_of(blocks[0])):
        yield from chain(*spread(lambda block: [work(each) for each in parts_of(block)], blocks))
        return
    for first, *others in map(parts_of, blocks):
        yield work(first)  # alone, since it finds what they have in common
        yield from spread(work, others)


def _tally(
    flat: Array,
    dtype: DType,
    expected: Expected,
    scan: tuple[Array, int, int, int, float],
    criterion: Criterion,
    with_stats: bool,
) -> tuple[Tally, Array]:
    """Also the places of the wrong elements, with the worst first."""
    (value, bound), (wrong, unbounded, nonzero, sharp, used) = expected, scan
    if wrong.size:
        # The scan settles nearly every element. NaN, Inf and overflow take the whole rule.
        wrong = wrong[criterion.wrong(flat[wrong], Expected(value[wrong], bound[wrong]), dtype)]
    if wrong.size:
        shares = bound_shares(flat[wrong], Expected(value[wrong], bound[wrong]))
        worst = int(shares.argmax())
        wrong[[0, worst]], used = wrong[[worst, 0]], float(shares[worst])
    tally = Tally(flat.size, wrong.size, unbounded, nonzero, sharp, used)
    if with_stats:
        tally.errors.append(scans.largest_errors(flat, value, *_spacing(dtype)))
        within = [max(each, wrong.size) for each in scans.count_beyond(flat, value, bound, _SHARES_WITHIN)]
        beyond = [int(np.count_nonzero(shares > edge)) if wrong.size else 0 for edge in _SHARES_BEYOND]
        tally.beyond.append([*within, wrong.size, *beyond])
        tally.got.append(stats.moments(unwrapped(flat, dtype)))
        tally.reference.append(stats.moments(unwrapped(value, dtype)))
    return tally, wrong


def _spacing(dtype: DType) -> tuple[float, float]:
    """Between neighbouring values: at 1, and at 0."""
    if not is_float(dtype):
        return 0.0, 1.0
    at_one = 2 * format_of(dtype).roundoff
    return at_one, at_one * format_of(dtype).smallest_normal
