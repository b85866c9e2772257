"""Finding the step at which a reference draws random numbers.

A function may build a layer and then replace its weights. Initialisers therefore count only if they reach the result.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ops.errors import ReferenceFaultError

WAY_OUT = "make the random values an input, or give reference.check to assert what every right result has in common"

_INITIALISERS = ("uniform_", "normal_")


class RandomError(ReferenceFaultError):
    pass


class RefusingRandomness(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, *, initialisers_too: bool = False) -> None:
        super().__init__()
        self._allowed = () if initialisers_too else _INITIALISERS

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        options = options or {}
        if torch.Tag.nondeterministic_seeded not in op.tags or op.overloadpacket.__name__ in self._allowed:
            return op(*args, **options)
        # Attention has that tag even with no dropout.
        before = torch.get_rng_state()
        result = op(*args, **options)
        if not torch.equal(before, torch.get_rng_state()):
            raise RandomError(f"it draws random numbers ({op.overloadpacket}), which no kernel can match; {WAY_OUT}")
        return result


class WithoutInitialisers(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        if getattr(function, "__name__", "").endswith(_INITIALISERS):
            return args[0] if args else options["tensor"]
        return function(*args, **options or {})
