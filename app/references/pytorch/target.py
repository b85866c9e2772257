"""A PyTorch reference that is ready to call: its function or module, its arguments and its parameters."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import torch

from app.references.pytorch import arguments, domains, tasks
from app.references.pytorch.tensors import as_tensor
from ops.dtypes import Array
from ops.errors import ReferenceFaultError, SpecError
from ops.own import invocation
from ops.own.calling import Calling
from ops.own.description import InferredDomain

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


class Target:
    def __init__(self, module: ModuleType, entry: Any, asked: Asked) -> None:
        self._asked = asked
        self._entry = entry
        self.module = module
        self.calling = Calling(arguments="", outputs=[], sizes=asked.sizes)
        self.made: Any = None
        """The function, or an instance of the class."""
        self.inputs: Tensors = {}
        self.own: list[str] = []
        """The inputs whose values the reference made itself."""
        self.domains: dict[str, InferredDomain] = {}
        self.notes: list[str] = []
        self.has_run = False
        self.taken = self._take_arguments(self._make())
        """The inputs that are arguments of the call."""
        self._take_state()
        is_large = sum(each.numel() for each in self.inputs.values()) >= _WORTH_THREADS
        self.threads = asked.threads if is_large else 1

    @property
    def _function(self) -> Any:
        return self.made.forward if isinstance(self.made, torch.nn.Module) else self.made

    def _make(self) -> dict[str, Any]:
        """Gives the attrs that are left for the call."""
        attrs = dict(self._asked.attrs)
        if isinstance(self._entry, type):
            self.calling.is_class = True
            values = tasks.init_inputs(self.module)
            names = [each.name for each in arguments.parameters_of(self._entry)]
            named = {name: attrs.pop(name) for name in list(attrs) if name in names}
            texts = arguments.from_values(self._entry, values), arguments.from_values(self._entry, named)
            self.calling.init_arguments = ", ".join(filter(None, texts))
        self.made = invocation.made(self._entry, self.calling)
        self.calling.training = getattr(self.made, "training", True)
        return attrs

    def _cast(self, name: str, tensor: Any) -> Any:
        """float32 is the default, which leaves a tensor as its maker wanted it."""
        dtype = getattr(torch, self._asked.dtypes.get(name, self._asked.dtype))
        wanted = tensor.is_floating_point() and dtype.is_floating_point and dtype != torch.float32
        return tensor.detach().to(dtype if wanted or name in self._asked.dtypes else tensor.dtype).contiguous()

    def task_inputs(self, seed: int) -> tuple[str, Tensors]:
        tensors: Tensors = {}
        text = arguments.from_values(
            self._function, tasks.inputs(self.module, {**self._asked.attrs, **self._asked.sizes}, seed), tensors
        )
        if seed == 0 and (strided := [name for name, each in tensors.items() if not each.is_contiguous()]):
            self.notes.append(f"the kernel got {', '.join(strided)[:500]} contiguous, and not with the task's strides")
        return text, {name: self._cast(name, each) for name, each in tensors.items()}

    def state(self) -> dict[str, Any]:
        if not isinstance(module := self.made, torch.nn.Module):
            return {}
        return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])

    def _take_arguments(self, attrs: Mapping[str, Any]) -> list[str]:
        """Gives the tensors among them."""
        if self._asked.inputs:
            parameters = [each.name for each in arguments.parameters_of(self._function)]
            state = {arguments.free_name(path, parameters) for path in self.state()}
            names = [name for name in self._asked.inputs if name not in state]
            self.inputs = {name: as_tensor(self._asked.inputs[name]) for name in names}
            self.calling.arguments = arguments.from_names(self._function, names, attrs)
        else:
            text, self.inputs = self.task_inputs(0)
            attrs = {} if tasks.is_gpu_modes(self.module) else attrs
            self.calling.arguments = ", ".join(filter(None, [text, arguments.from_values(self._function, attrs)]))
            self.own += self.inputs
        return list(self.inputs)

    def _take_state(self) -> None:
        """Tied parameters share an input. The request may give one by its name."""
        names: dict[int, str] = {}
        for path, tensor in self.state().items():
            if id(tensor) not in names:
                name = names[id(tensor)] = arguments.free_name(path, self.inputs)
                given = self._asked.inputs.get(name)
                if given is not None and given.shape != tensor.shape:
                    raise SpecError(f"shapes.{name}", f"expected {list(tensor.shape)}, got {list(given.shape)}")
                if given is not None and name in self._asked.uploaded:
                    self.inputs[name] = as_tensor(given)
                else:
                    self.inputs[name] = self._cast(name, tensor)
                    self.own.append(name)
                self.calling.fingerprints[name] = invocation.fingerprint(self.inputs[name])
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                infer = domains.of_parameter if is_parameter else partial(domains.of_buffer, path)
                self.domains[name] = infer(self.inputs[name])
            self.calling.state[path] = names[id(tensor)]
        if isinstance(module := self.made, torch.nn.Module):
            self.calling.buffers = [path for path, _ in module.named_buffers(remove_duplicate=False)]
            self.calling.attributes = [
                f"{prefix}.{name}".lstrip(".")
                for prefix, layer in module.named_modules()
                for name, each in vars(layer).items()
                if isinstance(each, torch.Tensor)
            ]
        if not self.inputs:
            raise ReferenceFaultError("get_inputs returns no tensor, which leaves nothing to verify")

    def copies(self) -> Tensors:
        """Until a run has shown which inputs it changes, all are copied."""
        changed = self.calling.changed if self.has_run else self.inputs
        return {name: each.clone() if name in changed else each for name, each in self.inputs.items()}

    def forward(self, tensors: Tensors) -> Any:
        with torch.no_grad(), _on_threads(self.threads):
            return invocation.forward(self.made, self.calling, tensors)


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
