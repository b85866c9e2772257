"""The state of the blocks that run together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.virtual_gpu.checks.ordering import Clock, Warps
from app.virtual_gpu.datatypes import UNSIGNED, WARP, Array, Mask
from app.virtual_gpu.errors import Fault
from app.virtual_gpu.memory.global_memory import GlobalMemory
from app.virtual_gpu.memory.heap import Heap
from app.virtual_gpu.memory.local_memory import LocalMemory
from app.virtual_gpu.memory.shared_memory import SharedMemory
from app.virtual_gpu.memory.threads import Threads
from app.virtual_gpu.program import Program, aligned
from app.virtual_gpu.special_registers import GRID_REGISTERS, Dimensions, special_value


@dataclass
class Launch:
    program: Program
    grid: Dimensions
    block: Dimensions
    shared_bytes: int
    memory: GlobalMemory
    heap: Heap
    clock: Clock
    is_cooperative: bool
    printed: int = 0


@dataclass
class PendingCopy:
    """A `cp.async` whose data has not arrived."""

    threads: Threads
    addresses: Array
    data: Array
    commits: Array
    """How many groups each thread has committed since."""


class Batch:
    def __init__(self, launch: Launch, first_block: int, block_count: int) -> None:
        size = launch.block[0] * launch.block[1] * launch.block[2]
        self.launch = launch
        self.first_block = first_block
        self.shape = (block_count, aligned(size, WARP))
        threads = np.arange(self.shape[1])[None]
        self.existing: Array = threads < size
        self.lane: Array = (threads % WARP).astype(np.uint32)
        self.registers: list[Any] = [None] * launch.program.register_count
        blocks = first_block + np.arange(block_count)[:, None]
        for name, register in launch.program.specials.items():
            value = special_value(name, launch.grid, launch.block, launch.shared_bytes, blocks, threads)
            is_unset = name in GRID_REGISTERS and not launch.is_cooperative
            self.registers[register.number] = np.zeros_like(value) if is_unset else value
        self.memory = launch.memory
        self.warps = Warps(launch.clock, self.shape)
        self.shared = SharedMemory(launch.program, launch.shared_bytes, self.shape, self.warps, self.memory.doubts)
        self.local = LocalMemory(launch.program.local_bytes, self.shape)
        self.mask: Mask = None
        """The threads that execute the present instruction."""
        self.kept = 0
        """A bit for each register whose value the other threads still need."""
        self.carry: Array = np.zeros((1, 1), bool)
        self.clock = 0
        self.polls = 0
        """Counts the reads that may be waiting for another thread."""
        self.copies: list[PendingCopy] = []
        self.undefined: dict[int, Array] = {}
        """For registers that must not be used: the origin of each thread's value, or 0. See `undefined_values`."""
        self.races: list[Fault] = []
        """The reads that were races, and whose values are followed."""

    def resume(self) -> None:
        if order := self.memory.order:
            order.warps, order.first_block = self.warps, self.first_block

    def threads(self, line: int) -> Threads:
        return Threads(self.mask, self.shape, self.first_block, line)

    def write(self, number: int, value: Array) -> None:
        if self.kept and self.kept >> number & 1 and self.mask is not None:
            old = self.registers[number]
            if old is not None:
                bits = value.dtype if value.dtype == bool else UNSIGNED[value.itemsize]
                value = np.where(self.mask, value.view(bits), old.view(bits))
        self.registers[number] = value

    def by_warp(self, value: Array) -> Array:
        """As (blocks or 1, warps, lanes)."""
        if value.shape[1] == 1:
            value = np.broadcast_to(value, (len(value), self.shape[1]))
        return value.reshape(len(value), -1, WARP)

    def ballot(self, flags: Array) -> Array:
        """For each thread, a bit for each lane of its warp."""
        bits = np.packbits(self.by_warp(flags), axis=-1, bitorder="little").view(np.uint32)
        return np.repeat(bits[..., 0], WARP, axis=1)

    @property
    def active(self) -> Array:
        return self.existing if self.mask is None else self.mask
