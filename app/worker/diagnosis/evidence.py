"""The part of a failed launch that is studied closely."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.schemas.result import Element
from app.worker.launch.launcher import Launched
from ops import Case, Expected, blocks
from ops.blocks import Block, part
from ops.dtypes import Array, DType, as_operand, unwrapped, widened
from ops.judging.criterion import Criterion, TrialInputs, bound_shares

_STUDIED_WHOLE, _STUDIED_BLOCK = 1 << 20, 1 << 18
_MOST_CHANGED = 1 << 22
_SAMPLED = 256
_WORST_LISTED = 5

Changes = Mapping[str, Callable[[Array], Array]]
"""What to do to some of the inputs."""


@dataclass(frozen=True)
class Evidence:
    """One output's wrong elements, in the whole case if that is small, else in the block around the worst of them."""

    case: Case
    criterion: Criterion
    whole_inputs: TrialInputs
    name: str
    block: Block
    got: Array
    wrong: Array

    @classmethod
    def around(
        cls, launched: Launched, criterion: Criterion, name: str, marks: Array, index: tuple[int, ...]
    ) -> "Evidence":
        """It copies its part of the output, and keeps a view of the marks."""
        case = launched.setup.case
        small = max(map(case.size, case.shapes)) <= _STUDIED_WHOLE
        block = blocks.around(case.layout, _STUDIED_WHOLE if small else _STUDIED_BLOCK, name, index)
        got = widened(part(launched.outputs[name], block[name]).copy())
        return cls(case, criterion, launched.inputs, name, block, got, part(marks, block[name]))

    @property
    def dtype(self) -> DType:
        return self.case.dtypes[self.name]

    @property
    def inputs_are_few(self) -> bool:
        """A row is never cut, and changed copies of a very long one would take many times the tensors' memory."""
        return all(blocks.size(self.block[name]) <= _MOST_CHANGED for name in self.case.inputs)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.wrong))

    @cached_property
    def expected(self) -> Expected:
        canonical = self.expected_under(self.criterion)
        return self.criterion.given(self.case, self.name, canonical, self.got, self.whole_inputs, self.block)

    @cached_property
    def inputs(self) -> dict[str, Array]:
        return {name: as_operand(tensor) for name, tensor in self._cut_to(self.block).items()}

    @cached_property
    def aligned_inputs(self) -> dict[str, Array]:
        """The inputs that have one element for each of the output's."""
        layout = self.case.layout
        return {name: tensor for name, tensor in self.inputs.items() if layout[name] == layout[self.name]}

    @cached_property
    def spot(self) -> "Evidence":
        """The smallest block around the worst element, on which a guess is cheap to try."""
        block = blocks.around(self.case.layout, 1, self.name, tuple(self.worst[0].index))
        within = tuple(
            slice(cut.start - outer.start, cut.stop - outer.start)
            for cut, outer in zip(block[self.name], self.block[self.name], strict=True)
        )
        return replace(self, block=block, got=part(self.got, within), wrong=part(self.wrong, within))

    def expected_under(self, criterion: Criterion) -> Expected:
        return criterion.expect(self.case, self.whole_inputs, self.block)[self.name]

    def _expected_if(self, changes: Changes, case: Case) -> Expected:
        inputs = self.inputs | {name: change(self.inputs[name]) for name, change in changes.items()}
        return self.criterion.expect_block(case, inputs, self.block[case.outputs[0]])[self.name]

    @cached_property
    def _sample(self) -> Array:
        """The places of a few wrong elements, which are enough to refute most guesses."""
        return np.flatnonzero(self.wrong)[:: max(self.count // _SAMPLED, 1)].copy()

    def fits(self, other: Expected) -> bool:
        """Whether the wrong elements would be right, and not for want of a bound, if that were expected."""
        got, value, bound = (each.flat[self._sample] for each in (self.got, *other))
        if self.criterion.wrong(got, Expected(value, bound), self.dtype).any():
            return False
        unbounded = int(np.count_nonzero(np.isinf(other.bound) & self.wrong))
        return not self._refutes(other) and unbounded <= self.count // 2

    def fits_if(self, changes: Changes, case: Case | None = None, *, everywhere: bool = False) -> bool:
        """`fits`, for other inputs or another case with the same shapes. `everywhere`: right elements stay so."""
        if self.spot._refutes(self.spot._expected_if(changes, case or self.case)):
            return False
        other = self._expected_if(changes, case or self.case)
        return self.fits(other) and not (everywhere and self.criterion.wrong(self.got, other, self.dtype).any())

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
            index = tuple(int(at) + cut.start for at, cut in zip(local, self.block[self.name], strict=True))
            inputs = {
                name: unwrapped(widened(values), values.dtype).item()
                for name, values in self.behind(index).items()
                if values.size == 1
            }
            got, value = (unwrapped(each[local], self.dtype).item() for each in (self.got, self.expected.value))
            bound = self.expected.bound[local].item()
            elements.append(Element(index=list(index), got=got, expected=value, bound=bound, inputs=inputs))
        return elements
