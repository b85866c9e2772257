"""Finding the step at which a reference draws random numbers."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ops.errors import ReferenceFaultError

WAY_OUT = "make the random values an input, or give reference.check to assert what every right result has in common"


class RandomError(ReferenceFaultError):
    pass


class RefusingRandomness(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        options = options or {}
        # Attention has this tag even with no dropout.
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return op(*args, **options)
        before = torch.get_rng_state()
        result = op(*args, **options)
        if not torch.equal(before, torch.get_rng_state()):
            raise RandomError(f"it draws random numbers ({op.overloadpacket}), which no kernel can match; {WAY_OUT}")
        return result
