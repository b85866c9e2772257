"""PyTorch code as a function of NumPy-like arrays, so that it gets the same bound and noise as any other reference.

The code runs eagerly on tensors that hold no data of their own. Each ATen op that it reaches is, in this order, a rule
in `rules` that is written in NumPy, one of PyTorch's decompositions into other ops, or `unmapped`.
"""

from collections.abc import Callable, Mapping
from typing import Any

from ops.dtypes import DType, Tensor
from ops.own.tracing import Traced

TorchFunction = Callable[[dict[str, Any]], Mapping[str, Any]]


def evaluate(function: TorchFunction, inputs: Mapping[str, Tensor], dtypes: Mapping[str, DType]) -> dict[str, Tensor]:
    """`function` takes and returns PyTorch tensors by name. `dtypes` has those that it is to see in its inputs.

    The inputs are all plain, all `Bounded` or all `Traced`, and so are the results. Neither the inputs nor any real
    tensor that the function holds is ever changed. An op that can't be evaluated raises `ReferenceFaultError`.
    """
    from ops.own.aten import cutting, interpreter  # PyTorch takes a second to import

    run = cutting.traced if any(isinstance(each, Traced) for each in inputs.values()) else interpreter.interpret
    return run(function, inputs, dtypes)
