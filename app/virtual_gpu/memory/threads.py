"""Who makes an access, and the helpers that every state space needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from app.virtual_gpu.datatypes import UNSIGNED, Array, Mask, both
from app.virtual_gpu.errors import Access, Fault

Strength = Literal["plain", "volatile", "signal", "guess"]
"""A signal may be a flag or a lock. A volatile access carries data, which the lanes of a warp pass on in lockstep.
A guess is a load that a compare-and-swap will check."""
_UNITS: dict[int, np.dtype[Any]] = {**UNSIGNED, 16: np.dtype("V16"), 32: np.dtype("V32")}


@dataclass
class Threads:
    mask: Mask
    shape: tuple[int, int]
    first_block: int
    line: int

    def among(self, mask: Array) -> "Threads":
        return Threads(both(self.mask, mask), self.shape, self.first_block, self.line)

    @cached_property
    def _positions(self) -> Array:
        return np.flatnonzero(self._whole(both(self.mask, np.ones((1, 1), bool))))

    def pick(self, value: Array) -> Array:
        """The value of each thread that takes part, in one dimension."""
        if self.mask is None:
            return self._whole(value).reshape(-1)
        if value.shape == self.shape:
            return value.take(self._positions)
        if value.size == 1:
            return value.reshape(1).repeat(len(self._positions))
        if 8 * len(self._positions) > self.shape[0] * self.shape[1]:
            return self._whole(value).take(self._positions)
        rows, columns = np.divmod(self._positions, self.shape[1])
        return value.take(columns if len(value) == 1 else rows)

    def _whole(self, value: Array) -> Array:
        if value.shape == self.shape:
            return value
        whole = np.empty(self.shape, value.dtype)
        whole[...] = value
        return whole

    def spread(self, values: Array) -> Array:
        """The inverse of `pick`, with zeros for the others."""
        if self.mask is None:
            return values.reshape(self.shape)
        result = np.zeros(self.shape, values.dtype)
        result.reshape(-1)[self._positions] = values
        return result

    def harmless(self, addresses: Array) -> Array:
        """Gives the threads that take no part the address of one that does."""
        if self.mask is None or addresses.size == 1:
            return addresses
        mask = self.mask
        for axis in (0, 1):
            if addresses.shape[axis] == 1 < mask.shape[axis]:
                mask = np.logical_or.reduce(mask, axis=axis, keepdims=True)
        if mask.all():
            return addresses
        row, column = divmod(int(mask.argmax()), mask.shape[1])
        return np.where(mask, addresses, addresses[row, column])

    @property
    def rows(self) -> Array:
        return np.arange(self.shape[0])[:, None]

    @property
    def columns(self) -> Array:
        return np.arange(self.shape[1])[None]


def unit(size: int) -> np.dtype[Any]:
    """The type in which `size` bytes are moved."""
    return _UNITS[size]


def check_alignment(addresses: Array, size: int, access: Access, space: str) -> None:
    if size > 1 and int(np.bitwise_or.reduce(addresses, axis=None)) & (size - 1):
        address = int(addresses[addresses & (size - 1) != 0][0])
        raise Fault(
            "misaligned",
            f"a {access} of {size} bytes in {space} memory is misaligned: its address is {address % size} past "
            f"a multiple of {size}",
            address=address,
            access=access,
            space=space,
        )


def out_of_bounds(address: int, size: int, access: Access, space: str, regions: list[tuple[str, int, int]]) -> Fault:
    """Names the nearest region, given as its name, start and size."""
    message = f"a {access} of {size} bytes at address {address:#x} is outside all {space} memory of the kernel"
    if regions:
        name, start, length = min(regions, key=lambda each: max(each[1] - address, address - each[1] - each[2]))
        if abs(address - start) < length + (1 << 36):
            where = "before the start" if address < start else "past the end"
            name = name if space == "global" else f"{name} in {space} memory"
            message = (
                f"a {access} of {size} bytes goes {where} of {name}: at byte {address - start:,} of its {length:,}"
            )
    return Fault("out_of_bounds", message, address=address, access=access, space=space)
