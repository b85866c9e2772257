"""Steps that only rearrange elements. Each element keeps its bound."""

from typing import Any

from ops.bounds.array import Bounded, rule


@rule("reshape", "ravel", "transpose", "swapaxes", "moveaxis", "expand_dims", "squeeze", "broadcast_to", "flip")
def _move(function: Any, a: Bounded, *args: Any, **kwargs: Any) -> Bounded:
    return a.moved(lambda array: function(array, *args, **kwargs))
