from ops.declare import Output, op
from ops.dtypes import FLOATS, Tensor
from ops.layout import Along, Free, Layout, Shape, require_rank


def _matmul_layout(a: Shape, b: Shape) -> Layout:
    require_rank(a, [2], "as in [m, k]", "shapes.a")
    require_rank(b, [2], "as in [k, n]", "shapes.b")
    m, k, n = Free(a[0]), Along(a[1]), Free(b[1])
    return {"a": (m, k), "b": (k, n), "out": (m, n)}


@op(
    ["a", "b"],
    [Output(dtype=lambda dtype: "int32" if dtype == "int8" else dtype)],
    dtypes=(*FLOATS, "int8"),
    layout=_matmul_layout,
    example={"shapes": {"a": [33, 65], "b": [65, 37]}},
)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product of a [m, k] and b [k, n]. int8 gives int32."""
    return a @ b
