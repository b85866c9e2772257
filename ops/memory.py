"""How much memory a case's reference takes, beside the tensors themselves."""

import math
from collections.abc import Collection

from ops.layout import Free, Layout, sizes, uncut

# A piece up to this size is an ordinary block. Every job has room for those.
_ORDINARY_ELEMENTS = 1 << 18
# For each element of a piece: its value and its bound in float64, and the temporaries of a step.
_INPUT_BYTES, _OUTPUT_BYTES, _INTERMEDIATE_BYTES = 12, 36, 48
_BYTES_TO_LIST_A_BLOCK = 4096


def with_temporary(layout: Layout, elements: int) -> Layout:
    """For a reference that makes a temporary of this size from its smallest block.

    If that outgrows the block's tensors, it becomes an intermediate of the layout. Blocks then keep it small.
    """
    free = dict.fromkeys(dim for dims in layout.values() for dim in dims if isinstance(dim, Free))
    if elements <= sum(uncut(dims) for dims in layout.values() if free.keys() <= set(dims)):
        return layout
    return layout | {"_temporary": (*free, elements)}


def reference_bytes(layout: Layout, inputs: Collection[str], *, in_parts: bool = False) -> int:
    """An estimate for the piece that can't be cut, good to a factor of about two. It is 0 for ordinary blocks.

    For an op that is evaluated `in_parts`, only its intermediates count, and not their axes that are `Along`.
    """
    total = 0
    for name, dims in layout.items():
        is_intermediate, elements = name.startswith("_"), uncut(dims)
        held = math.prod(dim for dim in dims if isinstance(dim, int)) if in_parts else elements
        if held > _ORDINARY_ELEMENTS and (is_intermediate or not in_parts):
            each = _INTERMEDIATE_BYTES if is_intermediate else _INPUT_BYTES if name in inputs else _OUTPUT_BYTES
            total += held * each
        if is_intermediate:  # small tensors can make very many blocks, as in attention
            total += math.prod(sizes(dims)) // max(elements, _ORDINARY_ELEMENTS) * _BYTES_TO_LIST_A_BLOCK
    return total
