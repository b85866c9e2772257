"""Imported by the references' fork server, so that no child has to load a library or compile a loop."""

import gc

import numpy as np
import scipy.special

from ops import jit
from ops.declare import Input
from ops.dtypes import Tensor
from ops.own.function import Function


def _sample(x: Tensor) -> Tensor:
    y = np.exp(x - x.max(-1, keepdims=True)) * x + 0.1 * x[0] - scipy.special.erf(x / 3) ** 2
    y = y + (x[0] * 0.1 + x[:1]) * np.broadcast_to(y[0], (1, 5))  # a broadcast bound is read-only: another signature
    y = y + np.rint(x).sum()  # whole numbers take a path of their own
    return np.tanh(y @ y.T) / np.sqrt(np.log(2 + np.square(y).mean(-1, keepdims=True))) + y.sum()


for _dtype in map(np.dtype, ("float8_e5m2", "float16", "float32", "float64")):
    Function(_sample, (Input("x"),), _dtype, {"x": _dtype}, {}).survey({"x": (3, 5)}, 99, thorough=True, bounded=True)
jit.stop_caching()
gc.freeze()  # or a child's collector would copy every page that holds an object
