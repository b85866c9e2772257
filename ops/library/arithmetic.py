from typing import Literal

from ops.declare import Output, op
from ops.domains import Input
from ops.dtypes import FLOATS, Tensor
from ops.errors import SpecError
from ops.layout import Layout, Shape, free, require_rank

DataFormat = Literal["DefaultFormat", "NCHW", "NHWC", "NC1HWC0"]


def _bias_layout(x: Shape, *, data_format: DataFormat) -> Layout:
    dims = free(x)
    if data_format == "NHWC":
        if not x:
            raise SpecError("shape", "expected rank 1 or more for NHWC, got []")
        return {"x": dims, "bias": (dims[-1],), "out": dims}
    if data_format == "NC1HWC0":
        require_rank(x, [5], "for NC1HWC0")
        return {"x": dims, "bias": (1, dims[1], 1, 1, dims[4]), "out": dims}
    require_rank(x, [2, 4], f"for {data_format}")
    return {"x": dims, "bias": (dims[1],), "out": dims}


@op(["x", "bias"], layout=_bias_layout, example={"shape": [2, 8, 9, 11], "attrs": {"data_format": "NCHW"}})
def bias_add(x: Tensor, bias: Tensor, *, data_format: DataFormat = "DefaultFormat") -> Tensor:
    """x + bias. DefaultFormat and NCHW (rank 2 or 4) have the bias on axis 1, NHWC on the last axis, and NC1HWC0
    (rank 5) takes a bias of shape [1, C1, 1, 1, C0]."""
    if data_format in ("DefaultFormat", "NCHW") and x.ndim == 4:
        bias = bias[:, None, None]
    return x + bias


@op(
    [Input("y", integer_limit=1000), Input("dy", integer_limit=1000)],
    [Output(saturates=True)],
    dtypes=(*FLOATS, "int8", "int32"),
)
def inv_grad(y: Tensor, dy: Tensor) -> Tensor:
    """-y^2 dy: the gradient of y = 1 / x. int8 saturates. int32 is exact, with inputs within 1000 of zero."""
    return -(y * y) * dy
