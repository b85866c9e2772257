"""One call's backward pass."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from app.backends.runtimes.pytorch.tensors import same_bits, wrong_output
from ops.own.calling import Calling


class Backward:
    """Kernels save memory by writing gradients over tensors that training is done with. That is no modified input."""

    def __init__(self, calling: Calling, inputs: Mapping[str, Tensor], *, timed: bool) -> None:
        self._calling = calling
        self._timed = timed
        self._inputs = {
            name: inputs[name] for name in (*calling.gradients, *calling.cotangents.values()) if name in inputs
        }
        self._before = {name: each.clone() for name, each in self._inputs.items()}
        self._changed_by_forward: set[str] = set()

    def run(self, outputs: Mapping[str, Tensor], leaves: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The outputs and the gradients."""
        calling = self._calling
        cotangents = [self._inputs[name] for name in calling.cotangents.values()]
        for name, cotangent in zip(calling.cotangents, cotangents, strict=True):
            if outputs[name].shape != cotangent.shape:
                raise wrong_output(
                    f"{name}: expected the shape {list(cotangent.shape)}, got {list(outputs[name].shape)}"
                )
            if not outputs[name].requires_grad:
                raise wrong_output(f"{name} has no gradient, and the reference's has; is it a torch.autograd.Function?")
        with _disable_current_modes():
            kept = {name: each.detach().clone() for name, each in outputs.items()}
            self._changed_by_forward = set() if self._timed else self._changed()
        ends = [outputs[name] for name in calling.cotangents]
        found = torch.autograd.grad(ends, [*leaves.values()], cotangents, materialize_grads=True)
        return kept | dict(zip(calling.gradients.values(), found, strict=True))

    def restore(self, results: Mapping[str, Tensor]) -> list[str]:
        """Once the results are stored. Gives the inputs that had been written over."""
        holds_gradient = {
            name
            for name, gradient in self._calling.gradients.items()
            if name in self._inputs and results[gradient].data_ptr() == self._inputs[name].data_ptr()
        }
        reused = sorted(self._changed() - (self._changed_by_forward - holds_gradient))
        for name in reused:
            self._inputs[name].copy_(self._before[name])
        return reused

    def _changed(self) -> set[str]:
        return {name for name, each in self._inputs.items() if not same_bits(each, self._before[name])}
