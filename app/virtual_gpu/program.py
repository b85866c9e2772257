"""A kernel's instructions, with every name resolved."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from app.virtual_gpu.datatypes import DTYPES

WINDOWS = {"shared": 0x7E10 << 48, "local": 0x7E20 << 48, "const": 0x7E30 << 48}
"""Where each state space lies among generic addresses. Parameters and a module's variables are in the last."""
WINDOW_BYTES = 1 << 32
DYNAMIC_SHARED_START = 1024
_CARRY = -1
"""Stands for the carry flag among the numbers of registers."""


class Register(NamedTuple):
    number: int
    size: int
    negated: bool = False


class Address(NamedTuple):
    base: Register | None
    offset: int
    space: str | None
    """Known if the address names a variable."""


class Region(NamedTuple):
    name: str
    start: int
    size: int


Operand = Any
"""A Register, an Address, an int, a NumPy float, a list of operands, or None for `_`."""


@dataclass(slots=True, eq=False)
class Instruction:
    name: str
    modifiers: list[str]
    operands: list[Operand]
    guard: Register | None
    line: int
    targets: list[int] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    last_uses: list[int] = field(default_factory=list)
    """Registers whose values this thread never needs again."""
    step: Any = None
    """What executes it, made when it is first reached."""

    @property
    def types(self) -> list[str]:
        return [each for each in self.modifiers if each in DTYPES]

    @property
    def reaches_memory(self) -> bool:
        """Any that can change."""
        return any(isinstance(each, Address) and each.space != "const" for each in self.operands)

    def option(self, *choices: str) -> str | None:
        return next((each for each in self.modifiers if each in choices), None)

    def __str__(self) -> str:
        return ".".join([self.name, *self.modifiers])


class Deciding(NamedTuple):
    """What a program's branches depend on."""

    registers: set[int]
    reads_memory: bool
    """Or the clock."""


@dataclass
class Program:
    instructions: list[Instruction] = field(default_factory=list)
    register_count: int = 0
    specials: dict[str, Register] = field(default_factory=dict)
    shared: list[Region] = field(default_factory=list)
    dynamic_shared: str | None = None
    local_bytes: int = 0
    is_triton: bool = False

    @property
    def static_shared_bytes(self) -> int:
        return sum(each.size for each in self.shared if each.start > DYNAMIC_SHARED_START)

    @property
    def may_sync_grid(self) -> bool:
        return "%envreg1" in self.specials

    @cached_property
    def deciding(self) -> Deciding:
        return self._depended_on(self._branches())

    @cached_property
    def loop_state(self) -> set[int]:
        """The registers that can end a loop. One may do so by way of memory, as when it sets a shared flag."""
        if not self.deciding.reads_memory:
            return self.deciding.registers
        stores = [each for each in self._in_loops() if each.name not in ("ld", "ldu") and each.reaches_memory]
        return self._depended_on([*self._branches(), *stores]).registers

    def _branches(self) -> list[Instruction]:
        return [each for each in self.instructions if each.name in ("bra", "exit", "bar", "barrier")]

    def _in_loops(self) -> Iterator[Instruction]:
        """Those that a branch jumps back over."""
        start = len(self.instructions)
        for position, each in reversed(list(enumerate(self.instructions))):
            start = min([start, *each.targets])
            if start <= position:
                yield each

    def _depended_on(self, users: list[Instruction]) -> Deciding:
        writers = defaultdict(list)
        for each in self.instructions:
            for number in each.writes + [_CARRY] * ("cc" in each.modifiers):
                writers[number].append(each)
        pending = [number for each in users for number in each.reads]
        registers, reads_memory = set(), False
        while pending:
            if (number := pending.pop()) not in registers:
                registers.add(number)
                for each in writers[number]:
                    pending += each.reads + [_CARRY] * (each.name in ("addc", "subc", "madc"))
                    reads_memory |= each.name == "clock" or each.reaches_memory
        return Deciding(registers - {_CARRY}, reads_memory)

    @cached_property
    def watches_other_blocks(self) -> bool:
        """Whether it reads what may be a flag or a counter in global memory, and branches on that."""
        return any(
            (each.name == "atom" or (each.name == "ld" and each.option("relaxed", "acquire")))
            and not each.option("shared", "guess")
            and not self.deciding.registers.isdisjoint(each.writes)
            for each in self.instructions
        )


def literal(text: str) -> Operand:
    if text[:2] in ("0f", "0F"):
        return np.uint32(int(text[2:], 16)).view(np.float32)
    if text[:2] in ("0d", "0D"):
        return np.uint64(int(text[2:], 16)).view(np.float64)
    if re.fullmatch(r"-?0[0-7]+", text):
        return int(text, 8)
    try:
        return int(text.rstrip("U"), 0)
    except ValueError:
        return np.float64(text)


def aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment
