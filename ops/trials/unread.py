"""NaN in the elements that the reference never reads, such as padding or the unused tail of a page.

A kernel that multiplies them by zero is right until one is NaN. Lengths, indices and masks decide which they are, so
those are made alike everywhere. What is read is then a box or a triangle, and a few runs of the reference find its
sides.
"""

import bisect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ops import blocks
from ops.bounds import Step
from ops.case import Case, OpCase
from ops.dtypes import Array, is_float
from ops.errors import ReferenceFaultError
from ops.layout import Free
from ops.trials import noise
from ops.trials.values import Domain, Values, domains, fill

Slab = tuple[Any, ...]
"""An index that cuts one axis, or takes a triangle of the last two."""

_SHORT = 3  # elements: less than any vector or page
_MOST_PROBED = 1 << 22  # elements
_MOST_PROBED_TWICE = 1 << 18


@dataclass(frozen=True)
class Round:
    is_long: bool
    """Lengths end within a later block, and not within the first."""
    slabs: tuple[tuple[str, Slab], ...]

    def plant(self, case: Case, inputs: Mapping[str, Array]) -> None:
        _steer(case, inputs, self.is_long)
        for name, slab in self.slabs:
            inputs[name][slab] = np.nan


@lru_cache(maxsize=8)
def rounds(case: Case) -> tuple[Round, ...]:
    """Those in which something is left unread. They are the same for every seed."""
    is_steered = any(map(_steers, domains(case).values()))
    is_elementwise = all(isinstance(dim, Free) or dim == 1 for name in case.inputs for dim in case.layout[name])
    # Only a request's own reference may leave out a fixed part, such as padding up to an attr.
    may_skip = is_steered or not (is_elementwise or isinstance(case, OpCase))
    if not (may_skip and _poisonable(case) and all(map(case.size, case.shapes))):
        return ()
    # A large gather is not worth another pass.
    if len(case.blocks) > 1 and Step.ROUNDING not in case.steps:
        return ()
    elements = sum(blocks.size(case.blocks[0][name]) for name in case.inputs)
    if elements > _MOST_PROBED:
        return ()
    is_small = len(case.blocks) == 1 and elements <= _MOST_PROBED_TWICE and Step.ROUNDING in case.steps
    lengths = (False, True) if is_steered and is_small else (False,)
    found = (Round(is_long, tuple(_unread(case, is_long))) for is_long in lengths)
    return tuple(each for each in found if each.slabs)


def _steers(domain: Domain) -> bool:
    declared = domain.declared
    is_limited = declared.is_index or declared.has_range or declared.integer_limit is not None
    return not declared.given and (domain.dtype.kind == "b" or (not domain.is_float and is_limited))


def _poisonable(case: Case) -> list[str]:
    return [
        each.name
        for each in case.op.inputs
        if is_float(case.dtypes[each.name]) and (each.stale or not each.finite) and not each.given
    ]


def _length(low: int, high: int, is_long: bool) -> int:
    """An odd number short of the top of a range, as far as the range allows."""
    low = max(low, min(high, 0))
    wanted = (low + (high - low) * 5 // 8 if is_long else max(low, _SHORT)) | 1
    return max(min(wanted, high - 1), low)


def _steer(case: Case, inputs: Mapping[str, Array], is_long: bool) -> None:
    """Masks hold a run from the start of their last axis, distinct indices and offsets count up, and other integers are
    equal."""
    for name, domain in domains(case).items():
        if not _steers(domain):
            continue
        tensor, declared, width = inputs[name], domain.declared, case.shapes[name][-1:]
        low, high = max(domain.ends[0], domain.limits[0]), min(domain.ends[1], domain.limits[1])
        places = np.arange(tensor.shape[-1]) if width else 0
        if declared.is_index:
            first, last = declared.index_ends(case.shapes, case.attrs)
            if declared.offsets is not None:
                tensor[...] = places * last // max(width[0] - 1, 1)
            else:
                tensor[...] = first + places if declared.distinct else _length(first, last, is_long)
        elif (low, high) == (0, 1):
            tensor[...] = places < _length(1, max(width, default=1), is_long)
        else:
            tensor[...] = domain.admit(np.array([_length(int(low), int(high), is_long)], np.float64))[0]


def _unread(case: Case, is_long: bool) -> Iterator[tuple[str, Slab]]:
    """Found in the first block, along the axes that it holds whole."""
    block = case.blocks[0]
    inputs = {
        name: fill(
            np.empty([cut.stop - cut.start for cut in block[name]], domain.dtype),
            Values.SETTING if domain.declared.scalar else Values.TYPICAL,
            domain,
            noise.stream("unread", name),
        )
        for name, domain in domains(case).items()
    }
    inputs |= blocks.cut_to(case.given, block)
    _steer(case, inputs, is_long)

    def results() -> list[Array] | None:
        try:
            return list(case.reference(inputs, block[case.outputs[0]]).values())
        except ReferenceFaultError as error:
            if error.fatal:
                raise
            return None

    if (before := results()) is None:
        return

    def is_unread(name: str, slab: Slab) -> bool:
        """If it is, its NaNs stay, so that all the slabs that are found are harmless together too."""
        tensor = inputs[name]
        kept, tensor[slab] = tensor[slab].copy(), np.nan
        after = results()
        if after is not None and all(map(partial(np.array_equal, equal_nan=True), before, after)):
            return True
        tensor[slab] = kept
        return False

    for name in _poisonable(case):
        if is_unread(name, (...,)):
            yield name, (...,)
            continue
        shape, probe = case.shapes[name], partial(is_unread, name)
        for axis, size in enumerate(shape):
            if size > 1 and inputs[name].shape[axis] == size:
                yield from ((name, slab) for slab in _ends(probe, axis, size))
        if len(shape) > 1 and shape[-1] == shape[-2] > 1 and inputs[name].shape[-2:] == shape[-2:]:
            yield from ((name, slab) for slab in _triangles(probe, shape[-1]))


def _triangles(is_unread: Callable[[Slab], bool], size: int) -> Iterator[Slab]:
    lower = np.tri(size, k=-1, dtype=bool)
    return filter(is_unread, ((..., part) for part in (lower, lower.T, np.eye(size, dtype=bool))))


def _ends(is_unread: Callable[[Slab], bool], axis: int, size: int) -> Iterator[Slab]:
    """The longest unread runs at an axis's start and at its end."""

    def slab(start: int, stop: int) -> Slab:
        return (*(slice(None),) * axis, slice(start, stop))

    if is_unread(slab(0, 1)):
        yield slab(0, _first(lambda stop: not is_unread(slab(0, stop + 1)), size - 1))
    if is_unread(slab(size - 1, size)):
        yield slab(_first(lambda start: is_unread(slab(start, size)), size - 1), size)


def _first(holds: Callable[[int], bool], last: int) -> int:
    """The first number from 1 at which it holds, given that it does at `last`. It is quick to find a small one."""
    low, high = 1, 2
    while high < last and not holds(high):
        low, high = high + 1, 2 * high
    return bisect.bisect_left(range(last), True, low, min(high, last), key=holds)
