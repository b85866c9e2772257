"""What the reference's process does with a source in PyTorch."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from app.backends.runtimes.pytorch import cuda_answers
from app.backends.runtimes.pytorch.fake_cuda import FakeCuda
from app.backends.runtimes.virtual_device import Streams
from app.references.pytorch.randomness import WithoutInitialisers
from app.references.pytorch.shrinking import Sizes, shrunk
from app.references.pytorch.tensors import as_array, as_tensor
from app.references.pytorch.work import measured
from app.references.source import Source
from ops.dtypes import DType, as_operand
from ops.errors import SpecError, unknown
from ops.own import aten, invocation, task_file
from ops.own.calling import Calling
from ops.own.description import Budget


def fake_cuda_if_named(source: Source) -> None:
    """For the rest of the process. It slows every call of PyTorch's."""
    if any("cuda" in text for text in (source.text, *source.files.values())):
        cuda_answers.install(Streams())
        FakeCuda().__enter__()


def task_sizes(source: Source, chosen: Sizes, budget: Budget, limit: Budget) -> Sizes:
    """Those that differ from the task's own. Beside `chosen` ones, the rest change only if they are past `limit`."""
    written = task_file.written_sizes(source.text)
    for name in chosen:
        if "[" in name and name not in written:
            raise SpecError(f"sizes.{name}", unknown("size", name, written))
    sizes = {name: size for name, size in chosen.items() if size != written.get(name)}
    work = measured(source, sizes)
    if task_file.may_shrink(source.text) and work.cost(limit if chosen else budget) > 1:
        whole = {name for name in chosen if "[" not in name}
        free = {
            name: size
            for name, size in written.items()
            if name not in chosen and task_file.place_of(name)[0] not in whole
        }
        smaller, work = shrunk(free, lambda changed: measured(source, {**sizes, **changed}), work, budget)
        sizes |= smaller
    if work.held > limit.elements:
        raise SpecError(
            "sizes",
            f"at {task_file.sizes_text(sizes) or 'its own sizes'}, the task's inputs and parameters hold {work.held:,} "
            f"elements, and the limit is {limit.elements:,}; choose smaller ones, or name more sizes at module level",
        )
    return sizes


def on_arrays(
    entry: Any, calling: Calling, dtypes: Mapping[str, DType], checked: Collection[str]
) -> Callable[..., dict[str, Any]]:
    """The reference as a function of arrays by name, like one in NumPy."""
    call = partial(invocation.outputs_of, invocation.made(entry, calling), calling)

    def without_initialisers(tensors: dict[str, Any]) -> dict[str, Any]:
        with WithoutInitialisers():
            return call(tensors)

    def natively(**inputs: Any) -> dict[str, Any]:
        """Nothing is compared, so it needs no bound, and may be random."""
        outputs = call({name: as_tensor(np.asarray(each, dtypes[name])) for name, each in inputs.items()})
        return {name: as_operand(as_array(each)) for name, each in outputs.items()}

    if all(name in checked for name in (*calling.outputs, *calling.written.values(), *calling.gradients.values())):
        return natively
    return lambda **inputs: aten.evaluate(without_initialisers, inputs, dtypes)
