"""The tensors among an op's arguments or results. PyTorch's own `_pytree` takes longer than a small op."""

from collections.abc import Callable, Iterator
from typing import Any

import torch


def replaced(change: Callable[[Any], Any], nested: Any, kind: type = torch.Tensor) -> Any:
    """An op's arguments or results, with each of a kind changed."""
    if isinstance(nested, kind):
        return change(nested)
    if isinstance(nested, list | tuple):
        return tuple(replaced(change, each, kind) for each in nested)
    if isinstance(nested, dict):
        return {name: replaced(change, each, kind) for name, each in nested.items()}
    return nested


def among(nested: Any, kind: type = torch.Tensor) -> Iterator[Any]:
    if isinstance(nested, kind):
        yield nested
    elif isinstance(nested, list | tuple | dict):
        for each in nested.values() if isinstance(nested, dict) else nested:
            yield from among(each, kind)
