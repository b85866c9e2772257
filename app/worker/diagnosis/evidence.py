"""The part of a failed launch that is studied closely."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.schemas.result import Element
from app.worker.standard import Standard, bound_shares
from ops import Case, Expected, blocks
from ops.blocks import Block, part
from ops.dtypes import Array, DType, as_operand, widened

_STUDIED_ELEMENTS = 1 << 20
_WORST_LISTED = 5


@dataclass(frozen=True)
class Evidence:
    """One output's wrong elements, in the whole case if that is small, else in the block around the worst of them."""

    case: Case
    standard: Standard
    whole_inputs: Mapping[str, Array]
    name: str
    block: Block
    got: Array
    wrong: Array

    @classmethod
    def around(
        cls,
        case: Case,
        standard: Standard,
        inputs: Mapping[str, Array],
        name: str,
        output: Array,
        marks: Array,
        index: tuple[int, ...],
    ) -> "Evidence":
        if not marks[index]:
            index = tuple(map(int, np.unravel_index(marks.argmax(), marks.shape)))
        block = blocks.around(case.layout, _STUDIED_ELEMENTS, name, index)
        return cls(case, standard, inputs, name, block, widened(part(output, block[name])), part(marks, block[name]))

    @property
    def dtype(self) -> DType:
        return self.case.dtypes[self.name]

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.wrong))

    @cached_property
    def expected(self) -> Expected:
        canonical = self.standard.expect(self.case, self.whole_inputs, self.block)[self.name]
        return self.case.with_ties(self.name, canonical, self.got, self.inputs)

    @cached_property
    def inputs(self) -> dict[str, Array]:
        return {name: as_operand(part(tensor, self.block[name])) for name, tensor in self.whole_inputs.items()}

    @cached_property
    def aligned_inputs(self) -> dict[str, Array]:
        """The inputs that have one element for each of the output's."""
        layout = self.case.layout
        return {name: tensor for name, tensor in self.inputs.items() if layout[name] == layout[self.name]}

    def evaluated_on(self, changed: Mapping[str, Array], case: Case | None = None) -> Expected:
        """What would be expected here of other inputs, or of another case with the same shapes."""
        origin = self.block[self.case.outputs[0]]
        return self.standard.expect_block(case or self.case, self.inputs | dict(changed), origin)[self.name]

    def fits(self, other: Expected) -> bool:
        """Whether the wrong elements would be right, and not for want of a bound, if that were expected."""
        refuted = self.standard.wrong(self.got, other, self.dtype)
        unbounded = int(np.count_nonzero(np.isinf(other.bound) & self.wrong))
        return not (refuted & self.wrong).any() and unbounded <= self.count // 2

    def fits_everywhere(self, other: Expected) -> bool:
        """As `fits`, and the elements that are right stay so."""
        return self.fits(other) and not self.standard.wrong(self.got, other, self.dtype).any()

    def behind(self, index: tuple[int, ...]) -> dict[str, Array]:
        """The input elements that an element of the whole output can depend on."""
        block = blocks.around(self.case.layout, 1, self.name, index)
        return {name: part(tensor, block[name]) for name, tensor in self.whole_inputs.items()}

    @cached_property
    def worst(self) -> list[Element]:
        places = np.flatnonzero(self.wrong)
        shares = bound_shares(self.got, self.expected).reshape(-1)[places]
        elements = []
        for place in places[np.argsort(-shares, kind="stable")[:_WORST_LISTED]]:
            local = np.unravel_index(place, self.got.shape)
            index = tuple(int(at) + cut.start for at, cut in zip(local, self.block[self.name], strict=True))
            inputs = {name: widened(values).item() for name, values in self.behind(index).items() if values.size == 1}
            value, bound = (each[local].item() for each in self.expected)
            elements.append(
                Element(index=list(index), got=self.got[local].item(), expected=value, bound=bound, inputs=inputs)
            )
        return elements
