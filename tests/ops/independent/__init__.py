"""Implementations of the ops that share no code with the references. Each takes torch tensors, then every attr."""

from tests.ops.independent.composed import COMPOSED
from tests.ops.independent.engines import ENGINES
from tests.ops.independent.formats import FORMATS
from tests.ops.independent.kernels import KERNELS
from tests.ops.independent.loops import LOOPS

EVERY_CHECK = KERNELS | COMPOSED | LOOPS | FORMATS | ENGINES
