"""Running a PyTorch reference on ordinary tensors, to learn what it takes and gives."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from app.references.check import names_in
from app.references.pytorch import arguments, domains, tasks
from app.references.pytorch.randomness import WAY_OUT, RandomError, RefusingRandomness
from app.references.pytorch.tensors import as_array, as_tensor, described
from app.references.source import Source, function_in
from ops.domains import Input
from ops.dtypes import Array, bits
from ops.errors import ReferenceFaultError, SpecError
from ops.own import invocation
from ops.own.calling import Calling
from ops.own.description import MOST_MODULE_TENSORS, OTHER_SAMPLES, Description, InferredDomain

Tensors = dict[str, Any]

_WORTH_THREADS = 1 << 20  # elements


@dataclass(frozen=True)
class Asked:
    """What the request says."""

    inputs: Mapping[str, Array]
    """Uploaded or drawn. A task has none."""
    uploaded: Collection[str]
    declared: Collection[str]
    """The inputs that have a domain already."""
    overwrites: Collection[str]
    """The inputs that hold no result afterwards."""
    dtype: str
    dtypes: Mapping[str, str]
    attrs: Mapping[str, Any]
    sizes: dict[str, int]
    backward: bool
    threads: int


class Describer:
    def __init__(self, source: Source, asked: Asked) -> None:
        self._asked = asked
        self._module = source.run(asked.sizes)
        self._entry = function_in(self._module, source.entry)
        self._checked = names_in(function_in(self._module, source.check, "check")) if source.check else []
        self._calling = Calling(arguments="", outputs=[], sizes=asked.sizes)
        self._target: Any = None
        self._inputs: Tensors = {}
        self._has_run = False
        self._threads = 1
        self._undefined = 0
        """How many NaNs it gives for its own inputs."""
        self._own: list[str] = []
        self._domains: dict[str, InferredDomain] = {}
        self._notes: list[str] = []

    def describe(self) -> tuple[Description, list[dict[str, Array]]]:
        """Also the values of its samples."""
        attrs = self._make_target()
        taken = self._take_arguments(attrs)
        self._take_state()
        if sum(each.numel() for each in self._inputs.values()) >= _WORTH_THREADS:
            self._threads = self._asked.threads
        outputs = self._take_outputs(taken)
        samples = self._infer_domains(taken)
        if self._asked.backward:
            outputs |= self._take_gradients(outputs)
        if (count := max(len(self._inputs), len(outputs))) > MOST_MODULE_TENSORS:
            raise ReferenceFaultError(f"it has {count:,} tensors, and the limit is {MOST_MODULE_TENSORS:,}")
        samples = [{name: self._inputs[name] for name in self._own}, *samples]
        description = Description(
            calling=self._calling,
            inputs={name: described(name, each) for name, each in self._inputs.items()},
            outputs={name: described(name, each) for name, each in outputs.items()},
            domains=self._domains,
            samples=[list(each) for each in samples],
            notes=self._notes,
        )
        return description, [{name: as_array(tensor) for name, tensor in each.items()} for each in samples]

    @property
    def _function(self) -> Any:
        return self._target.forward if isinstance(self._target, torch.nn.Module) else self._target

    def _make_target(self) -> dict[str, Any]:
        """Gives the attrs that are left for the call."""
        attrs = dict(self._asked.attrs)
        if isinstance(self._entry, type):
            self._calling.is_class = True
            values = tasks.init_inputs(self._module)
            names = [each.name for each in arguments.parameters_of(self._entry)]
            named = {name: attrs.pop(name) for name in list(attrs) if name in names}
            texts = arguments.from_values(self._entry, values), arguments.from_values(self._entry, named)
            self._calling.init_arguments = ", ".join(filter(None, texts))
        self._target = invocation.made(self._entry, self._calling)
        self._calling.training = getattr(self._target, "training", True)
        return attrs

    def _cast(self, name: str, tensor: Any) -> Any:
        """float32 is the default, which leaves a tensor as its maker wanted it."""
        dtype = getattr(torch, self._asked.dtypes.get(name, self._asked.dtype))
        wanted = tensor.is_floating_point() and dtype.is_floating_point and dtype != torch.float32
        return tensor.detach().to(dtype if wanted or name in self._asked.dtypes else tensor.dtype).contiguous()

    def _task_inputs(self, seed: int) -> tuple[str, Tensors]:
        tensors: Tensors = {}
        text = arguments.from_values(
            self._function, tasks.inputs(self._module, {**self._asked.attrs, **self._asked.sizes}, seed), tensors
        )
        if seed == 0 and (strided := [name for name, each in tensors.items() if not each.is_contiguous()]):
            self._notes.append(f"the kernel got {', '.join(strided)[:500]} contiguous, and not with the task's strides")
        return text, {name: self._cast(name, each) for name, each in tensors.items()}

    def _state(self) -> dict[str, Any]:
        if not isinstance(module := self._target, torch.nn.Module):
            return {}
        return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])

    def _take_arguments(self, attrs: Mapping[str, Any]) -> list[str]:
        """Gives the tensors among them."""
        if self._asked.inputs:
            parameters = [each.name for each in arguments.parameters_of(self._function)]
            state = {arguments.free_name(path, parameters) for path in self._state()}
            names = [name for name in self._asked.inputs if name not in state]
            self._inputs = {name: as_tensor(self._asked.inputs[name]) for name in names}
            self._calling.arguments = arguments.from_names(self._function, names, attrs)
        else:
            text, self._inputs = self._task_inputs(0)
            attrs = {} if tasks.is_gpu_modes(self._module) else attrs
            self._calling.arguments = ", ".join(filter(None, [text, arguments.from_values(self._function, attrs)]))
            self._own += self._inputs
        return list(self._inputs)

    def _take_state(self) -> None:
        """Tied parameters share an input. The request may give one by its name."""
        names: dict[int, str] = {}
        for path, tensor in self._state().items():
            if id(tensor) not in names:
                name = names[id(tensor)] = arguments.free_name(path, self._inputs)
                given = self._asked.inputs.get(name)
                if given is not None and given.shape != tensor.shape:
                    raise SpecError(f"shapes.{name}", f"expected {list(tensor.shape)}, got {list(given.shape)}")
                if given is not None and name in self._asked.uploaded:
                    self._inputs[name] = as_tensor(given)
                else:
                    self._inputs[name] = self._cast(name, tensor)
                    self._own.append(name)
                self._calling.fingerprints[name] = invocation.fingerprint(self._inputs[name])
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                infer = domains.of_parameter if is_parameter else partial(domains.of_buffer, path)
                self._domains[name] = infer(self._inputs[name])
            self._calling.state[path] = names[id(tensor)]
        if isinstance(module := self._target, torch.nn.Module):
            self._calling.buffers = [path for path, _ in module.named_buffers(remove_duplicate=False)]
            self._calling.attributes = [
                f"{prefix}.{name}".lstrip(".")
                for prefix, layer in module.named_modules()
                for name, each in vars(layer).items()
                if isinstance(each, torch.Tensor)
            ]
        if not self._inputs:
            raise ReferenceFaultError("get_inputs returns no tensor, which leaves nothing to verify")

    def _copies(self) -> Tensors:
        """Until a run has shown which inputs it changes, all are copied."""
        changed = self._calling.changed if self._has_run else self._inputs
        return {name: each.clone() if name in changed else each for name, each in self._inputs.items()}

    def _forward(self, tensors: Tensors) -> Any:
        with torch.no_grad(), _on_threads(self._threads):
            return invocation.forward(self._target, self._calling, tensors)

    def _first_run(self) -> tuple[Tensors, Any]:
        """Its inputs afterwards, and what it returned."""
        try:
            with RefusingRandomness():
                return (tensors := self._copies()), self._forward(tensors)
        except RandomError:
            if self._checks_all(returned := self._forward(tensors := self._copies())):
                return tensors, returned
            if not (isinstance(self._target, torch.nn.Module) and self._calling.training):
                raise
        self._calling.training = self._target.eval().training
        self._notes.append("both modules ran in eval mode, since the reference is random in training mode")
        return self._first_run()

    def _output_names(self, returned: Any) -> dict[tuple[str, ...], str]:
        names: dict[tuple[str, ...], str] = {}
        for path, _ in invocation.tensors_in(returned, sort=False):
            name = "_".join(path) if path and not path[0].isdigit() else f"out{'_'.join(path)}"
            name = f"{name}_out" if name in self._inputs else name
            names[path] = arguments.free_name(name, [*self._inputs, *self._asked.attrs, *names.values()])
        return names

    def _checks_all(self, returned: Any) -> bool:
        return not self._asked.backward and set(self._output_names(returned).values()) <= set(self._checked)

    def _take_outputs(self, taken: list[str]) -> Tensors:
        after, returned = self._first_run()
        found = dict(invocation.tensors_in(returned, sort=False))
        names = self._output_names(returned)
        self._calling.outputs = [names[path] for path, _ in invocation.tensors_in(returned)]
        self._calling.keys = invocation.keys_in(returned)
        self._calling.is_bare = isinstance(returned, torch.Tensor)
        self._calling.changed = [
            name for name, each in after.items() if each._version or not _same(each, self._inputs[name])
        ]
        self._has_run = True
        self._undefined = _undefined(returned)
        again = dict(invocation.tensors_in(self._forward(self._copies())))
        if not (self._checks_all(returned) or all(_same(each, again.get(path)) for path, each in found.items())):
            if self._threads > 1:  # they may add in another order each time
                self._threads = 1
                return self._take_outputs(taken)
            with RefusingRandomness(initialisers_too=True):
                self._forward(self._copies())
            raise ReferenceFaultError(f"it gave two results for the same inputs, which no kernel can match; {WAY_OUT}")
        outputs = {names[path]: each for path, each in found.items()}
        outputs |= self._take_written({name: after[name] for name in self._calling.changed if name in taken}, outputs)
        if tasks.is_gpu_modes(self._module):  # a kernel may use the room for a result, even if the reference does not
            rooms = [name for name in taken if not as_array(self._inputs[name]).any()]
            self._calling.changed = list(dict.fromkeys([*self._calling.changed, *rooms]))
        if not outputs:
            got = type(returned).__name__
            raise ReferenceFaultError(f"expected it to return a tensor, or a tuple, list or dict of them, got {got}")
        return outputs

    def _take_written(self, changed: Tensors, outputs: Tensors) -> Tensors:
        """An argument that it writes to is a result too. A task's own rules compare only what it returns."""
        returned = {(each.data_ptr(), each.numel()) for each in outputs.values()}
        for name, each in changed.items():
            if (each.data_ptr(), each.numel()) in returned or name in self._asked.overwrites:
                continue
            if self._asked.inputs:
                self._calling.written[name] = arguments.free_name(f"{name}_out", [*self._inputs, *outputs])
            else:
                self._notes.append(f"the task writes to {name}, which is not compared, since it is not returned")
        return {output: changed[name] for name, output in self._calling.written.items()}

    def _infer_domains(self, taken: list[str]) -> list[Tensors]:
        """Gives other samples of the inputs that only the task knows how to make."""
        is_task = not self._asked.inputs
        inferred = [
            name for name in taken if name not in self._asked.declared and (is_task or name in self._asked.uploaded)
        ]

        def is_defined_on(name: str, tensor: Any) -> bool:
            with contextlib.suppress(Exception):
                return _undefined(self._forward(self._copies() | {name: tensor})) <= self._undefined
            return False

        for name in inferred:
            if not (tensor := self._inputs[name]).is_floating_point():
                self._domains[name] = domains.of_integers(tensor)
            elif is_task and domains.has_structure(tensor):
                self._domains[name] = InferredDomain(given=True)
            else:
                self._domains[name] = domains.of_floats(tensor, partial(is_defined_on, name))
                if narrowed := Input(name, **self._domains[name].model_dump()).description:
                    self._notes.append(f"{name} stayed {narrowed}, since the reference is not defined beyond that")
        if not (given := [name for name in inferred if self._domains[name].given]):
            return []
        whose = "are made by the task" if is_task else "are the uploaded ones"
        self._notes.append(f"in every trial the values of {', '.join(given)[:500]} {whose}; `domains` frees them")
        others = [self._task_inputs(seed)[1] for seed in range(1, 1 + OTHER_SAMPLES * is_task)]
        return [
            {name: each[name] for name in given}
            for each in others
            if all(
                name in each and described(name, each[name]) == described(name, self._inputs[name]) for name in given
            )
        ]

    def _take_gradients(self, outputs: Tensors) -> Tensors:
        calling, state = self._calling, self._state()
        fixed = {calling.state[path] for path, each in state.items() if not each.requires_grad}
        sources = [name for name, each in self._inputs.items() if each.is_floating_point() and name not in fixed]
        tensors = {name: each.clone().requires_grad_(name in sources).clone() for name, each in self._inputs.items()}
        returned = invocation.tensors_in(invocation.forward(self._target, calling, tensors))
        ends = [name for name, (_, each) in zip(calling.outputs, returned, strict=True) if each.requires_grad]
        if not ends:
            raise SpecError("backward", "no output of the reference has a gradient; leave it out")
        for name in ends:
            cotangent = calling.cotangents[name] = arguments.free_name(f"{name}_grad", [*self._inputs, *outputs])
            self._inputs[cotangent] = torch.ones_like(outputs[name])
            self._domains[cotangent] = InferredDomain(finite=True)
        for name in sources:
            taken = [*self._inputs, *outputs, *calling.gradients.values()]
            calling.gradients[name] = arguments.free_name(f"{name}_grad", taken)
        found = invocation.outputs_of(self._target, calling, self._copies())
        calling.gradients = {name: output for name, output in calling.gradients.items() if found[output] is not None}
        return {name: found[name] for name in calling.gradients.values()}


@contextlib.contextmanager
def _on_threads(count: int) -> Iterator[None]:
    """Inputs and parameters are still made on one, so that they come out as in the kernel's process."""
    if count == (usual := torch.get_num_threads()):
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def _undefined(returned: Any) -> int:
    return sum(int(each.float().isnan().count_nonzero()) for _, each in invocation.tensors_in(returned))


def _same(first: Any, second: Any) -> bool:
    return second is not None and np.array_equal(bits(as_array(first)), bits(as_array(second)))
