import numpy as np

from ops.declare import op
from ops.dtypes import Tensor
from ops.layout import Free, Layout, Shape, free, require_rank


def _triangle_layout(x: Shape) -> Layout:
    require_rank(x, [1, 2], "for triangle")
    dims = free(x)
    return {"x": dims, "out": dims if len(x) == 2 else (Free(x[0]), *dims)}


@op(layout=_triangle_layout, positions=True)
def triangle(x: Tensor, row: Tensor, column: Tensor, *, const_value: float = 0.0, lower: bool = True) -> Tensor:
    """Keeps x where column <= row (lower) or column >= row; the rest is const_value. x is any rectangle, or a vector
    that is repeated as the rows of a square."""
    return np.where(column <= row if lower else column >= row, x, const_value)
