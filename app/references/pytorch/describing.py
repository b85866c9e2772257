"""Running a PyTorch reference on ordinary tensors, to learn what it gives and where it is defined."""

import contextlib
from functools import partial
from typing import Any

import numpy as np
import torch

from app.references.check import names_in
from app.references.pytorch import arguments, domains, tasks
from app.references.pytorch.randomness import WAY_OUT, RandomError, RefusingRandomness
from app.references.pytorch.target import Asked, Target, Tensors
from app.references.pytorch.tensors import as_array, described
from app.references.source import Source, function_in
from ops.domains import Input
from ops.dtypes import Array, bits
from ops.errors import ReferenceFaultError, SpecError
from ops.own import invocation
from ops.own.description import MOST_MODULE_TENSORS, OTHER_SAMPLES, Description, InferredDomain


class Describer:
    def __init__(self, source: Source, asked: Asked) -> None:
        module = source.run(asked.sizes)
        entry = function_in(module, source.entry)
        self._asked = asked
        self._checked = names_in(function_in(module, source.check, "check")) if source.check else []
        self._target = Target(module, entry, asked)
        self._undefined = 0
        """How many NaNs it gives for its own inputs."""

    def describe(self) -> tuple[Description, list[dict[str, Array]]]:
        """Also the values of its samples."""
        target, outputs = self._target, self._take_outputs()
        samples = self._infer_domains()
        if self._asked.backward:
            outputs |= self._take_gradients(outputs)
        if (count := max(len(target.inputs), len(outputs))) > MOST_MODULE_TENSORS:
            raise ReferenceFaultError(f"it has {count:,} tensors, and the limit is {MOST_MODULE_TENSORS:,}")
        samples = [{name: target.inputs[name] for name in target.own}, *samples]
        description = Description(
            calling=target.calling,
            inputs={name: described(name, each) for name, each in target.inputs.items()},
            outputs={name: described(name, each) for name, each in outputs.items()},
            domains=target.domains,
            samples=[list(each) for each in samples],
            notes=target.notes,
        )
        return description, [{name: as_array(tensor) for name, tensor in each.items()} for each in samples]

    def _first_run(self) -> tuple[Tensors, Any]:
        """Its inputs afterwards, and what it returned."""
        target = self._target
        try:
            with RefusingRandomness():
                return (tensors := target.copies()), target.forward(tensors)
        except RandomError:
            if self._checks_all(returned := target.forward(tensors := target.copies())):
                return tensors, returned
            if not (isinstance(target.made, torch.nn.Module) and target.calling.training):
                raise
        target.calling.training = target.made.eval().training
        target.notes.append("both modules ran in eval mode, since the reference is random in training mode")
        return self._first_run()

    def _output_names(self, returned: Any) -> dict[tuple[str, ...], str]:
        names: dict[tuple[str, ...], str] = {}
        for path, _ in invocation.tensors_in(returned, sort=False):
            name = "_".join(path) if path and not path[0].isdigit() else f"out{'_'.join(path)}"
            name = f"{name}_out" if name in self._target.inputs else name
            names[path] = arguments.free_name(name, [*self._target.inputs, *self._asked.attrs, *names.values()])
        return names

    def _checks_all(self, returned: Any) -> bool:
        return not self._asked.backward and set(self._output_names(returned).values()) <= set(self._checked)

    def _take_outputs(self) -> Tensors:
        target, taken = self._target, self._target.taken
        after, returned = self._first_run()
        found = dict(invocation.tensors_in(returned, sort=False))
        names = self._output_names(returned)
        target.calling.outputs = [names[path] for path, _ in invocation.tensors_in(returned)]
        target.calling.keys = invocation.keys_in(returned)
        target.calling.is_bare = isinstance(returned, torch.Tensor)
        target.calling.changed = [
            name for name, each in after.items() if each._version or not _same(each, target.inputs[name])
        ]
        target.has_run = True
        self._undefined = _undefined(returned)
        again = dict(invocation.tensors_in(target.forward(target.copies())))
        if not (self._checks_all(returned) or all(_same(each, again.get(path)) for path, each in found.items())):
            if target.threads > 1:  # they may add in another order each time
                target.threads = 1
                return self._take_outputs()
            with RefusingRandomness(initialisers_too=True):
                target.forward(target.copies())
            raise ReferenceFaultError(f"it gave two results for the same inputs, which no kernel can match; {WAY_OUT}")
        outputs = {names[path]: each for path, each in found.items()}
        outputs |= self._take_written({name: after[name] for name in target.calling.changed if name in taken}, outputs)
        if tasks.is_gpu_modes(target.module):  # a kernel may use the room for a result, even if the reference does not
            rooms = [name for name in taken if not as_array(target.inputs[name]).any()]
            target.calling.changed = list(dict.fromkeys([*target.calling.changed, *rooms]))
        if not outputs:
            got = type(returned).__name__
            raise ReferenceFaultError(f"expected it to return a tensor, or a tuple, list or dict of them, got {got}")
        return outputs

    def _take_written(self, changed: Tensors, outputs: Tensors) -> Tensors:
        """An argument that it writes to is a result too. A task's own rules compare only what it returns."""
        target = self._target
        returned = {(each.data_ptr(), each.numel()) for each in outputs.values()}
        for name, each in changed.items():
            if (each.data_ptr(), each.numel()) in returned or name in self._asked.overwrites:
                continue
            if self._asked.inputs:
                target.calling.written[name] = arguments.free_name(f"{name}_out", [*target.inputs, *outputs])
            else:
                target.notes.append(f"the task writes to {name}, which is not compared, since it is not returned")
        return {output: changed[name] for name, output in target.calling.written.items()}

    def _infer_domains(self) -> list[Tensors]:
        """Gives other samples of the inputs that only the task knows how to make."""
        target = self._target
        is_task = not self._asked.inputs
        inferred = [
            name
            for name in target.taken
            if name not in self._asked.declared and (is_task or name in self._asked.uploaded)
        ]

        def is_defined_on(name: str, tensor: Any) -> bool:
            with contextlib.suppress(Exception):
                return _undefined(target.forward(target.copies() | {name: tensor})) <= self._undefined
            return False

        for name in inferred:
            if not (tensor := target.inputs[name]).is_floating_point():
                target.domains[name] = domains.of_integers(tensor)
            elif is_task and domains.has_structure(tensor):
                target.domains[name] = InferredDomain(given=True)
            else:
                target.domains[name] = domains.of_floats(tensor, partial(is_defined_on, name))
                if narrowed := Input(name, **target.domains[name].model_dump()).description:
                    target.notes.append(f"{name} stayed {narrowed}, since the reference is not defined beyond that")
        if not (given := [name for name in inferred if target.domains[name].given]):
            return []
        whose = "are made by the task" if is_task else "are the uploaded ones"
        target.notes.append(f"in every trial the values of {', '.join(given)[:500]} {whose}; `domains` frees them")
        others = [target.task_inputs(seed)[1] for seed in range(1, 1 + OTHER_SAMPLES * is_task)]
        return [
            {name: each[name] for name in given}
            for each in others
            if all(
                name in each and described(name, each[name]) == described(name, target.inputs[name]) for name in given
            )
        ]

    def _take_gradients(self, outputs: Tensors) -> Tensors:
        target = self._target
        calling, state = target.calling, target.state()
        fixed = {calling.state[path] for path, each in state.items() if not each.requires_grad}
        sources = [name for name, each in target.inputs.items() if each.is_floating_point() and name not in fixed]
        tensors = {name: each.clone().requires_grad_(name in sources).clone() for name, each in target.inputs.items()}
        returned = invocation.tensors_in(invocation.forward(target.made, calling, tensors))
        ends = [name for name, (_, each) in zip(calling.outputs, returned, strict=True) if each.requires_grad]
        if not ends:
            raise SpecError("backward", "no output of the reference has a gradient; leave it out")
        for name in ends:
            cotangent = calling.cotangents[name] = arguments.free_name(f"{name}_grad", [*target.inputs, *outputs])
            target.inputs[cotangent] = torch.ones_like(outputs[name])
            target.domains[cotangent] = InferredDomain(finite=True)
        for name in sources:
            taken = [*target.inputs, *outputs, *calling.gradients.values()]
            calling.gradients[name] = arguments.free_name(f"{name}_grad", taken)
        found = invocation.outputs_of(target.made, calling, target.copies())
        calling.gradients = {name: output for name, output in calling.gradients.items() if found[output] is not None}
        return {name: found[name] for name in calling.gradients.values()}


def _undefined(returned: Any) -> int:
    return sum(int(each.float().isnan().count_nonzero()) for _, each in invocation.tensors_in(returned))


def _same(first: Any, second: Any) -> bool:
    return second is not None and np.array_equal(bits(as_array(first)), bits(as_array(second)))
