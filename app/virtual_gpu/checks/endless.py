"""Proves that threads will never leave a loop: all that their branches depend on is as it was a round ago."""

import zlib
from collections.abc import Hashable, Iterable

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import Array
from app.virtual_gpu.errors import Fault


def _digest(arrays: Iterable[Array | None]) -> list[int]:
    return [-1 if each is None else zlib.crc32(np.ascontiguousarray(each).view(np.uint8).data) for each in arrays]


class Repetition:
    """Looks at one point of the schedule, each time that it comes round."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._control: object = None
        self._memory: object = None

    def recurs(self, masks: Iterable[Array], place: Hashable = None) -> bool:
        batch, program = self._batch, self._batch.launch.program
        control = place, _digest([*masks, *(batch.registers[each] for each in program.loop_state)])
        if control != self._control:
            self._control, self._memory = control, None
            return False
        if not program.deciding.reads_memory:
            return True
        memory = (
            batch.memory.changes,
            batch.clock,
            len(batch.copies),
            _digest([batch.shared.content, batch.local.content]),
        )
        is_same, self._memory = memory == self._memory, memory
        return is_same


def endless_loop(line: int) -> Fault:
    message = "the launch never ends: no thread that can run changes what this loop tests"
    return Fault("endless", message, line=line)
