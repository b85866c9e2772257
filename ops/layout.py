"""How an op's tensors line up, axis by axis.

A layout gives each tensor a tuple of dimensions, of three kinds:

- `Free`: positions along it don't affect each other, so the work may be cut there. Tensors that hold the same `Free`
  object are cut together.
- `Along`: the op combines the elements along it. Trials treat such a run of elements as a row.
- a plain number: neither. Each block sees it whole.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

from ops.errors import SpecError

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Free:
    size: int


@dataclass(frozen=True)
class Along:
    size: int


Dims = tuple[Free | Along | int, ...]
Layout = dict[str, Dims]


def free(shape: Shape) -> Dims:
    return tuple(Free(size) for size in shape)


def sizes(dims: Dims) -> Shape:
    return tuple([dim if isinstance(dim, int) else dim.size for dim in dims])


def uncut(dims: Dims) -> int:
    """A tensor's elements in the smallest block."""
    return math.prod(sizes(tuple(dim for dim in dims if not isinstance(dim, Free))))


def require_rank(shape: Shape, ranks: Collection[int], why: str, field: str = "shape") -> None:
    if len(shape) not in ranks:
        expected = " or ".join(map(str, ranks))
        raise SpecError(field, f"expected rank {expected} {why}, got rank {len(shape)}: {list(shape)}")


def rows(shape: Shape, axis: int) -> tuple[Dims, Dims]:
    """The dimensions of a tensor whose rows run along `axis`, and of one value for each row."""
    if not shape:
        raise SpecError("shape", "expected rank 1 or more, got []")
    if not -len(shape) <= axis < len(shape):
        raise SpecError("attrs.axis", f"expected {-len(shape)} to {len(shape) - 1} for rank {len(shape)}, got {axis}")
    axis %= len(shape)
    before, after = free(shape[:axis]), free(shape[axis + 1 :])
    return (*before, Along(shape[axis]), *after), (*before, *after)


def filled_rows(shape: Shape, axis: int) -> tuple[Dims, Dims]:
    """As `rows`, for an op that means nothing on an empty row."""
    dims = rows(shape, axis)
    if shape[axis] == 0:
        raise SpecError("shape", f"expected at least one element along axis {axis}, got {list(shape)}")
    return dims
