"""Imported by the references' fork server, so that no child has to load a library or compile a loop."""

import numpy as np
import scipy.special

from ops import jit
from ops.declare import Input
from ops.own.function import Function
from ops.warm_up import samples, simulate

for _case, _inputs in samples():
    _case.expect(_inputs)
    simulate(_case, _inputs)
_FLOAT32 = np.dtype("float32")
_function = Function(lambda x: scipy.special.erf(x).sum(-1), (Input("x"),), _FLOAT32, {"x": _FLOAT32}, {})
_function.survey({"x": (3, 5)}, 99, thorough=True, bounded=True)
jit.stop_caching()
