"""Products of sizes and errors. They only enter a bound, so large ones are taken in float32, at twice the speed."""

from typing import NamedTuple

import numpy as np

from ops.blocks import cuts
from ops.dtypes import Array, flat_doubles
from ops.jit import compiled

# Between these, no product of two underflows float32, and no sum of those overflows it.
_SMALLEST, _LARGEST = 2.0**-60, 2.0**55
_LEAST_NARROWED = 1 << 14  # elements
# Each of these two widens a result by 0.1% at most.
_TERMS_AT_ONCE = 1 << 13
_MOST_RAISED = 2.0**-10


class Sizes(NamedTuple):
    """The absolute values of one operand of a product."""

    signed: Array
    for_infinity: float
    """What an infinity counts as. A NaN counts as 0."""
    narrow: Array
    """In float32, with any that are tiny raised to `_SMALLEST`."""
    largest: float
    """Of those that are finite."""
    is_raised: bool

    @classmethod
    def of(cls, signed: Array, for_infinity: float = 0.0) -> "Sizes":
        transposed = signed.ndim > 1 and signed.strides[-2] < signed.strides[-1]
        rows = signed.mT if transposed else signed
        narrow = np.empty(rows.shape, np.float32)
        found = _narrow(flat_doubles(rows), for_infinity, narrow.ravel())
        return cls(signed, for_infinity, narrow.mT if transposed else narrow, *found)

    @property
    def wide(self) -> Array:
        sizes = np.abs(self.signed)
        return np.asarray(sizes if self.for_infinity else np.where(sizes < np.inf, sizes, 0))


@compiled
def _narrow(signed: Array, for_infinity: float, sizes: Array) -> tuple[float, bool]:
    """Also the largest that is finite, and whether any was raised."""
    largest = raised = 0
    for i in range(signed.size):
        size = abs(signed[i])
        finite = np.float64(size if size < np.inf else 0.0)
        is_tiny = (size > 0) & (size < _SMALLEST)
        sizes[i] = for_infinity if size == np.inf else _SMALLEST if is_tiny else finite
        # Sizes are ordered as their bits are, and a maximum of integers vectorises.
        largest, raised = max(largest, int(finite.view(np.int64))), raised + is_tiny
    return np.int64(largest).view(np.float64), raised > 0


def product_of(a: Array, b: Array) -> Array:
    """`a @ b`. NumPy takes that of a column and a row one element at a time."""
    return np.asarray(a * b if min(a.ndim, b.ndim) > 1 and a.shape[-1] == b.shape[-2] == 1 else a @ b)


def upper_product(a: Sizes, b: Sizes, *, whole: bool = False) -> Array:
    """No less than a @ b, and at most 0.3% more. Of `whole` numbers it is exact."""
    terms, largest = a.narrow.shape[-1], max(a.largest, b.largest)
    if max(a.narrow.size, b.narrow.size) < _LEAST_NARROWED or largest > _LARGEST:
        return product_of(a.wide, b.wide)
    product = _in_float32(a.narrow, b.narrow)
    if whole:
        return product if product.max(initial=0) < 2.0**24 else product_of(a.wide, b.wide)
    if a.is_raised or b.is_raised:
        raised = terms * _SMALLEST * (a.is_raised * max(b.largest, _SMALLEST) + b.is_raised * max(a.largest, _SMALLEST))
        if ((product > 0) & (product < raised / _MOST_RAISED)).any():
            return product_of(a.wide, b.wide)
    # Rounded up by the most that float32 can have lost.
    product *= 1 + (min(terms, _TERMS_AT_ONCE) + 6) * 2.0**-23
    return product


def _in_float32(a: Array, b: Array) -> Array:
    if a.shape[-1] <= _TERMS_AT_ONCE:
        return product_of(a, b)
    runs = cuts(a.shape[-1], _TERMS_AT_ONCE)
    return np.asarray(sum(np.float64(a[..., cut] @ (b[..., cut, :] if b.ndim > 1 else b[cut])) for cut in runs))
