import numpy as np

from ops.attrs import Epsilon, Number
from ops.axes import axes, filled
from ops.bounds import root
from ops.declare import Output, op, sample
from ops.domains import Drawing, Input, Structure, finite
from ops.dtypes import FLOATS, Array, Tensor
from ops.stitching import long_product, tiled_product

_FACTOR = 1 << 12
_AB = sample({"a": [33, 65], "b": [65, 37]})


@op(
    ["a", "b"],
    [Output(dtype=lambda dtype: "int32" if dtype == "int8" else dtype)],
    dtypes=(*FLOATS, "int8"),
    layout=axes(a="m K", b="K n", out="m n"),
    example=_AB,
    in_parts=True,
)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product of a [m, k] and b [k, n]. int8 gives int32."""
    return long_product(a, b)


@op(
    ["a", "b"],
    layout=axes(a="... m K", b="... K n", out="... m n"),
    example=sample({"a": [3, 17, 33], "b": [3, 33, 19]}),
    also=["batchmatmul", "bmm"],
    in_parts=True,
)
def batch_matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix products of a [..., m, k] and b [..., k, n], whose leading axes are equal."""
    return long_product(a, b)


@op(
    ["x", "w", "bias"],
    layout=axes(x="... K", w="n K", bias="n", out="... n"),
    example=sample({"x": [33, 65], "w": [37, 65]}),
    also=["linear", "fc"],
    in_parts=True,
)
def dense(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    """x w^T + bias, for x [..., k] and w [n, k]."""
    return long_product(x, w.T) + bias


@op(
    finite("a", "b", "c"),
    layout=axes(a="m K", b="K n", c="m n", out="m n"),
    example=_AB | {"attrs": {"alpha": 0.7, "beta": -1.5}},
    in_parts=True,
)
def gemm(a: Tensor, b: Tensor, c: Tensor, *, alpha: Number = 1.0, beta: Number = 1.0) -> Tensor:
    """alpha a b + beta c."""
    return alpha * long_product(a, b) + beta * c


@op(["a", "x"], layout=axes(a="m K", x="K", out="m"))
def matvec(a: Tensor, x: Tensor) -> Tensor:
    """The product of a [m, k] and the vector x [k]."""
    return a @ x


@op(["x", "y"], layout=axes(x="... K", y="... K", out="..."), in_parts=True)
def dot(x: Tensor, y: Tensor) -> Tensor:
    """The sum of x y over the last axis."""
    return (x * y).sum(-1)


@op(["x", "y"], layout=axes(x="m", y="n", out="m n"), example=sample({"x": [33], "y": [65]}))
def outer(x: Tensor, y: Tensor) -> Tensor:
    """out[i, j] = x[i] y[j]."""
    return np.outer(x, y)


@op(["x", "y"], layout=axes(x="... 3", y="... 3", out="... 3"), example=sample([333, 3]))
def cross(x: Tensor, y: Tensor) -> Tensor:
    """The cross product over the last axis."""
    return x[..., [1, 2, 0]] * y[..., [2, 0, 1]] - x[..., [2, 0, 1]] * y[..., [1, 2, 0]]


@op(
    ["a", "b", "dy"],
    ["da", "db"],
    layout=axes(a="M K", b="K N", dy="M N", da="M K", db="K N"),
    example=_AB,
    in_parts=True,
)
def matmul_grad(a: Tensor, b: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of matmul: dy b^T and a^T dy."""
    return tiled_product(dy, b.T), tiled_product(a.T, dy)


@op(finite("x", "y"), layout=axes(x="... K", y="... K", out="..."), in_parts=True)
def cosine_similarity(x: Tensor, y: Tensor, *, epsilon: Epsilon = 1e-8) -> Tensor:
    """sum(x y) / (max(|x|, epsilon) max(|y|, epsilon)) over the last axis, where |x| is the Euclidean norm."""
    x, y = (each / np.maximum(root(np.square(each).sum(-1, keepdims=True)), epsilon) for each in (x, y))
    return (x * y).sum(-1)


def _draw_definite(matrices: Array, drawing: Drawing) -> None:
    """Well conditioned, but for a scaling of rows and columns. Whole numbers keep the product the same on any BLAS."""
    size = matrices.shape[-1]
    factors = (drawing.below(2 * _FACTOR + 1, matrices.shape) - _FACTOR).astype(np.float64)
    scales = np.exp2(drawing.below(33, (*matrices.shape[:-1], 1)) - 16.0) if drawing.is_wide else np.ones((1, 1))
    matrices[...] = (factors @ factors.mT * (3 / _FACTOR**2 / size) + np.eye(size)) * scales * scales.mT


def _are_definite(matrices: Array, *_: object) -> object:
    is_symmetric = np.isfinite(matrices).all() and (matrices == matrices.mT).all()
    return is_symmetric and (np.linalg.eigvalsh(matrices.astype(np.float64)) > 0).all()


@op(
    [Input("a", structure=Structure("symmetric and positive definite", _draw_definite, _are_definite))],
    dtypes=("float32", "float64"),
    layout=axes(check=filled("_n"), a="... _n _n", out="... _n _n"),
    example=sample([3, 13, 13]),
)
def cholesky(a: Tensor) -> Tensor:
    """The lower triangular matrix with a positive diagonal for which out out^T = a. It is 0 above the diagonal."""
    out = np.zeros_like(a)
    for at in range(a.shape[-1]):
        column = a[..., at:, at] - (out[..., at:, :at] @ out[..., at, :at, None])[..., 0]
        out[..., at, at] = pivot = np.sqrt(column[..., 0])
        out[..., at + 1 :, at] = column[..., 1:] / pivot[..., None]
    return out
