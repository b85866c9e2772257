from ops.bounds import summed
from ops.declare import op
from ops.dtypes import Tensor
from ops.layout import Along, Free, Layout, Shape, require_rank
from ops.windows import Pad, Pair, slide

_EXAMPLE = {"shape": [2, 2, 10, 12, 16], "attrs": {"kernel": [3, 3], "stride": [2, 2], "pad": "SAME"}}


def _pool_layout(x: Shape, *, kernel: Pair, stride: Pair, pad: Pad) -> Layout:
    require_rank(x, [5], "as in [N, C1, H, W, C0]")
    n, c1, c0 = Free(x[0]), Free(x[1]), Free(x[4])
    down, across = slide(x[2:4], kernel, stride, pad)
    return {"x": (n, c1, Along(x[2]), Along(x[3]), c0), "out": (n, c1, Along(down.count), Along(across.count), c0)}


def _pool_grad_layout(x: Shape, *, kernel: Pair, stride: Pair, pad: Pad) -> Layout:
    forward = _pool_layout(x, kernel=kernel, stride=stride, pad=pad)
    return {"x": forward["x"], "dy": forward["out"], "out": forward["x"]}


@op(layout=_pool_layout, example=_EXAMPLE)
def avgpool(x: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID") -> Tensor:
    """The mean of each window of x [N, C1, H, W, C0]. Padding counts in the divisor. SAME gives ceil(size / stride)
    outputs, with the odd pad cell at the end."""
    down, across = slide(x.shape[2:4], kernel, stride, pad)
    area = kernel[0] * kernel[1]
    return summed(x, lambda cells: across.gather(down.gather(cells, 2), 3), area) / area


@op(["x", "dy"], layout=_pool_grad_layout, example=_EXAMPLE)
def avgpool_grad(x: Tensor, dy: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID") -> Tensor:
    """The gradient of avgpool: each dy spreads dy / (kh kw) over its window. Cells under no window are 0."""
    down, across = slide(x.shape[2:4], kernel, stride, pad)
    shares = dy / (kernel[0] * kernel[1])
    overlap = down.overlap * across.overlap
    return summed(shares, lambda cells: down.scatter(across.scatter(cells, 3), 2), overlap, scatter=True)
