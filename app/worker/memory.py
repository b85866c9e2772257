"""The inputs and expected values that a tuning job's candidates share, as far as memory allows."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from app.worker.standard import Standard
from app.worker.threads import Threads
from ops import Case, Expected, trials
from ops.blocks import Block
from ops.dtypes import Array
from ops.trials import Trial

_EXPECTED_BYTES = 16  # a value and a bound


class _Kept(dict[str, Array]):
    """One trial's inputs, and what is expected of them by block."""

    def __init__(self, inputs: Mapping[str, Array]) -> None:
        super().__init__(inputs)
        self.expected: dict[str, dict[str, Expected]] = {}


@dataclass(frozen=True)
class _Remembering(Standard):
    def expect(self, case: Case, inputs: Mapping[str, Array], block: Block) -> dict[str, Expected]:
        if not isinstance(inputs, _Kept):
            return super().expect(case, inputs, block)
        key = repr(block)
        if key not in inputs.expected:
            inputs.expected[key] = super().expect(case, inputs, block)
        return inputs.expected[key]


class Memory:
    """All its users must have the same op, seed and standard."""

    def __init__(self, seed: int, room: int, threads: Threads) -> None:
        self._seed = seed
        self._room = room
        self._threads = threads
        self._kept: dict[object, _Kept] = {}

    def inputs(self, case: Case, trial: Trial) -> dict[str, Array] | None:
        """None once there is no room to keep them."""
        key = (*case.shapes.values(), trial)
        if key not in self._kept:
            size = case.nbytes + _EXPECTED_BYTES * sum(map(case.size, case.outputs))
            if size > self._room:
                return None
            self._room -= size
            self._kept[key] = _Kept(trials.draw(case, trial, self._seed, None, self._threads.map))
        return self._kept[key]

    def remembering(self, standard: Standard) -> Standard:
        return _Remembering(**{each.name: getattr(standard, each.name) for each in fields(standard)})
