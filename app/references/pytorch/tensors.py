"""Between NumPy's arrays and PyTorch's tensors, bit for bit."""

from typing import Any

import numpy as np
import torch

from ops.dtypes import EVERY, Array
from ops.errors import ReferenceFaultError
from ops.own.description import Tensor


def described(name: str, tensor: Any) -> Tensor:
    dtype = str(tensor.dtype).removeprefix("torch.")
    if dtype not in EVERY or tensor.layout != torch.strided:
        what = dtype if dtype not in EVERY else str(tensor.layout)
        raise ReferenceFaultError(f"{name} is a tensor of {what}; expected a dense one of {', '.join(EVERY)}")
    return Tensor(shape=tuple(tensor.shape), dtype=dtype)


def as_tensor(array: Array) -> Any:
    """A copy."""
    tensor = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name))
    as_array(tensor)[...] = array
    return tensor


def as_array(tensor: Any) -> Array:
    """A view, if the tensor is contiguous."""
    raw = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
    return np.ndarray(tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."), raw)
