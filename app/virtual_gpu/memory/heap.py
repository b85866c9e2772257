"""What `malloc` on the device hands out. It outlasts a launch."""

import numpy as np

from app.virtual_gpu.errors import Fault
from app.virtual_gpu.memory.global_memory import Allocation, GlobalMemory
from app.virtual_gpu.program import aligned

_START = 0x7E40 << 48
_BYTES = 8 << 20  # the driver's default
_GAP = 4096


class Heap:
    """No address is used twice, so a use after `free` is outside all memory."""

    def __init__(self) -> None:
        self.blocks: dict[int, Allocation] = {}
        self._top, self._used = _START, 0

    def allocate(self, size: int, memory: GlobalMemory) -> int:
        if self._used + size > _BYTES:
            return 0
        address, self._top = self._top, aligned(self._top + size + _GAP, _GAP)
        self._used += size
        self.blocks[address] = Allocation("a block from malloc", address, np.full(size, 0xFF, np.uint8))
        memory.add(self.blocks[address])
        return address

    def free(self, address: int, memory: GlobalMemory) -> None:
        if address in self.blocks:
            self._used -= self.blocks.pop(address).content.size
            memory.remove(address)
        elif address:
            raise Fault("trap", "free() was given a pointer that malloc() did not return, or that was freed already")
