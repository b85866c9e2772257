"""The part of a failed launch that is studied closely."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.worker.diagnosis import honest
from app.worker.diagnosis.containment import Patience
from app.worker.diagnosis.honest import Problem
from app.worker.launch.launcher import Launched
from kverify.results import Element
from ops import Case, Expected, blocks, parts
from ops.blocks import Block, part
from ops.bounds import Step
from ops.dtypes import Array, DType, as_operand, is_float, unwrapped, widened
from ops.judging.criterion import Criterion, TrialInputs, bound_shares, distance
from ops.judging.unbounded import short_of_overflow
from ops.layout import Free, sizes

GUESSED_LEAST, FITTED_LEAST = 3, 6
"""With fewer elements to go by, a guess proves nothing, nor does a constant that is fitted to them."""
_STUDIED_WHOLE, _STUDIED_BLOCK = 1 << 20, 1 << 18
_PROBED_BLOCKS, _PROBED_OUTPUTS = (1 << 15, 1 << 17), 256
_MOST_WORK = 1 << 21
_PRODUCTS_PER_ELEMENT = 256  # take about as long as one element of an elementwise reference
_SAMPLED = 256
_WORST_LISTED = 5
_DEVIATIONS = 10


class NoiseLimit(NamedTuple):
    """What stands in for the bound after a failed noise test: a share of an element's size plus `typical`."""

    share: float
    typical: float


@dataclass(frozen=True)
class Evidence:
    """One output's wrong elements: in the whole case if that is small, else in the block or part with the worst."""

    case: Case
    criterion: Criterion
    whole_inputs: TrialInputs
    name: str
    block: Block
    got: Array
    wrong: Array
    patience: Patience
    limit: NoiseLimit | None = None
    beside: Mapping[str, Array] = field(default_factory=dict)
    """The block's other outputs, where they decide which of many answers is right."""

    @classmethod
    def around(
        cls,
        launched: Launched,
        criterion: Criterion,
        name: str,
        marks: Array,
        index: tuple[int, ...],
        patience: Patience,
    ) -> "Evidence":
        """It copies its part of the output, and keeps a view of the marks."""
        case = launched.setup.case
        small = max(map(case.size, case.shapes)) <= _STUDIED_WHOLE
        block = blocks.around(case.layout, _STUDIED_WHOLE if small else _STUDIED_BLOCK, name, index)
        if _work(case, block, name) > _MOST_WORK:  # no guess will be tried, so no whole row is needed
            candidates = parts.of_output(case, block, name, transforms=criterion.transforms)
            block = next(each for each in candidates if blocks.holds(each[name], index))
        got = widened(part(launched.outputs[name], block[name]).copy())
        others = [each for each in case.outputs if each != name and case.has_many_answers(name)]
        beside = {each: part(launched.outputs[each], block[each]).copy() for each in others}
        wrong = part(marks, block[name])
        return cls(case, criterion, launched.inputs, name, block, got, wrong, patience, beside=beside)

    @property
    def dtype(self) -> DType:
        return self.case.dtypes[self.name]

    @cached_property
    def work(self) -> int:
        return _work(self.case, self.block, self.name)

    @property
    def is_affordable(self) -> bool:
        """A guess needs whole rows, and changed copies of a very long one would take many times the tensors' memory."""
        return self.work <= _MOST_WORK and self.case.evaluator is not None and not self.patience.has_run_out

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.wrong))

    @cached_property
    def bounded(self) -> Expected:
        canonical = self.expected_under(self.criterion)
        outputs = {**self.beside, self.name: self.got}
        return self.criterion.given(self.case, self.name, canonical, outputs, self.whole_inputs, self.block)

    @cached_property
    def expected(self) -> Expected:
        """With the margin that the wrong elements exceed."""
        value, bound = self.bounded
        return Expected(value, self.limit.share * (np.abs(value) + self.limit.typical) if self.limit else bound)

    @cached_property
    def deviation(self) -> Array:
        if not self.is_affordable:
            return honest.rough_deviation(self.expected)
        with self.patience.spending():
            return honest.deviation(self.problem, self.criterion, self.bounded)

    @cached_property
    def narrowed(self) -> Expected:
        """With the bound cut to what honest noise can reach."""
        return Expected(self.bounded.value, np.minimum(self.bounded.bound, _DEVIATIONS * self.deviation))

    @cached_property
    def suspect(self) -> Array:
        """The wrong elements, and those that only a wide bound lets pass."""
        return np.asarray(self.wrong | self.criterion.wrong(self.got, self.narrowed, self.dtype))

    @property
    def problem(self) -> Problem:
        return Problem(self.case, self.inputs, self.block[self.case.outputs[0]], self.name)

    @cached_property
    def inputs(self) -> dict[str, Array]:
        """Widened, so that a guess can change them freely, if any guess is affordable."""
        tensors = self._cut_to(self.block)
        return {name: as_operand(each) for name, each in tensors.items()} if self.work <= _MOST_WORK else tensors

    @cached_property
    def aligned_inputs(self) -> dict[str, Array]:
        """The inputs that have one element for each of the output's."""
        layout, region = self.case.layout, self.block[self.name]
        aligned = (name for name in self.case.inputs if layout[name] == layout[self.name])
        return {name: as_operand(part(self.whole_inputs.tensors[name], region)) for name in aligned}

    @cached_property
    def probe(self) -> "Evidence":
        """A small block around the worst element, on which a guess is cheap to try."""
        around = (
            blocks.around(self.case.layout, each, self.name, tuple(self.worst[0].index)) for each in _PROBED_BLOCKS
        )
        block = next((each for each in around if blocks.size(each[self.name]) >= _PROBED_OUTPUTS), self.block)
        # Halving leaves edges that need not line up with those of a larger block.
        block = {name: tuple(map(_overlap, region, self.block[name])) for name, region in block.items()}
        if block == self.block:
            return self
        within = blocks.within(block[self.name], self.block[self.name])
        return replace(self, block=block, got=part(self.got, within), wrong=part(self.wrong, within))

    def expected_under(self, criterion: Criterion) -> Expected:
        return criterion.expect(self.case, self.whole_inputs, self.block)[self.name]

    @cached_property
    def _sample(self) -> Array:
        """The places of a few wrong elements, which are enough to refute most guesses."""
        return np.flatnonzero(self.wrong)[:: max(self.count // _SAMPLED, 1)].copy()

    def fits(self, other: Expected) -> bool:
        """Whether the wrong elements would be right, and not for want of a bound, if that were expected."""
        got, value, bound = (each.flat[self._sample] for each in (self.got, *other))
        if self.criterion.wrong(got, Expected(value, bound), self.dtype).any():
            return False
        if np.median(distance(got, value)) > np.median(distance(got, self.bounded.value.flat[self._sample])) / 2:
            return False
        unbounded = int(np.count_nonzero(np.isinf(other.bound) & self.wrong))
        return not self._refutes(other) and unbounded <= self.count // 2

    def _refutes(self, other: Expected) -> bool:
        return bool((self.criterion.wrong(self.got, other, self.dtype) & self.wrong).any())

    def behind(self, index: tuple[int, ...]) -> dict[str, Array]:
        """The input elements that an element of the whole output can depend on."""
        return self._cut_to(blocks.around(self.case.layout, 1, self.name, index))

    def _cut_to(self, block: Block) -> dict[str, Array]:
        return blocks.cut_to(self.whole_inputs.tensors, block)

    @cached_property
    def worst(self) -> list[Element]:
        places = np.flatnonzero(self.wrong)
        shares = bound_shares(self.got, self.expected).reshape(-1)[places]
        elements = []
        for place in places[np.argsort(-shares, kind="stable")[:_WORST_LISTED]]:
            local = np.unravel_index(place, self.got.shape)
            index = blocks.index_in(self.block[self.name], place)
            inputs = {
                name: unwrapped(widened(values), values.dtype).item()
                for name, values in self.behind(index).items()
                if values.size == 1
            }
            got, value = (unwrapped(each[local], self.dtype).item() for each in (self.got, self.expected.value))
            bound = self.expected.bound[local].item()
            if is_float(self.dtype) and bound == short_of_overflow(self.expected.value[local], self.dtype):
                bound = math.inf  # any number would have passed
            elements.append(Element(index=list(index), got=got, expected=value, bound=bound, inputs=inputs))
        return elements


def _work(case: Case, block: Block, output: str) -> int:
    """About what running the reference on the block costs, in elements."""
    layout = case.layout
    cuts = {dim: cut for name, region in block.items() for dim, cut in zip(layout[name], region, strict=True)}
    free: dict[object, int] = {dim: cut.stop - cut.start for dim, cut in cuts.items() if isinstance(dim, Free)}
    # Intermediates, such as attention's scores, are in the layout but not in the block.
    counts = {name: math.prod(map(free.get, dims, sizes(dims))) for name, dims in layout.items()}
    if Step.PRODUCT not in case.steps:
        return max(counts.values())
    uncut = [dim for dims in layout.values() for dim in dims if not isinstance(dim, Free)]
    products = counts[output] * max(sizes(tuple(uncut)), default=1) * len(case.outputs)
    # Where products feed an exponential, each of their results takes many steps.
    per_element = _PRODUCTS_PER_ELEMENT // (4 if Step.EXPONENTIAL in case.steps else 1)
    return max(*counts.values(), products // per_element)


def _overlap(first: slice, second: slice) -> slice:
    return slice(max(first.start, second.start), min(first.stop, second.stop))
