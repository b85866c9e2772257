"""The caller's tensors as uploads. Neither NumPy nor PyTorch is imported unless the caller has."""

import sys
from collections.abc import Mapping
from typing import Any

from kverify.errors import RequestError


def is_torch(value: Any) -> bool:
    return bool(sys.modules.get("torch")) and isinstance(value, sys.modules["torch"].Tensor)


def is_module(value: Any) -> bool:
    return bool(sys.modules.get("torch")) and isinstance(value, sys.modules["torch"].nn.Module)


def is_module_class(value: Any) -> bool:
    return (
        bool(sys.modules.get("torch")) and isinstance(value, type) and issubclass(value, sys.modules["torch"].nn.Module)
    )


def is_tensor(value: Any) -> bool:
    """PyTorch's, NumPy's, JAX's, CuPy's and the like."""
    return hasattr(value, "__dlpack__") and not isinstance(value, type)


def is_contiguous(tensor: Any) -> bool:
    if is_torch(tensor):
        return str(tensor.layout) == "torch.strided" and bool(tensor.is_contiguous())
    return bool(getattr(getattr(tensor, "flags", None), "c_contiguous", True))


def dtype_name(dtype: Any) -> Any:
    """For `torch.bfloat16`, `np.float16` and `x.dtype`. Anything else stays."""
    home = (dtype if isinstance(dtype, type) else type(dtype)).__module__.partition(".")[0]
    if isinstance(dtype, type) and home in ("numpy", "ml_dtypes", "jax"):
        return dtype.__name__
    is_dtype = type(dtype).__name__.lower().endswith("dtype") and home in ("torch", "numpy")
    return str(dtype).removeprefix("torch.") if is_dtype else dtype


def as_array(tensor: Any, field: str) -> Any:
    import ml_dtypes
    import numpy as np

    try:
        if not is_torch(tensor):
            array = np.asarray(
                tensor.get() if hasattr(tensor, "__cuda_array_interface__") and hasattr(tensor, "get") else tensor
            )
            return array.astype(array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype, order="C")
        torch, name = sys.modules["torch"], dtype_name(tensor.dtype)
        flat = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach()).reshape(-1)
        return flat.view(torch.uint8).numpy().view(getattr(ml_dtypes, name, name)).reshape(tuple(tensor.shape))
    except (TypeError, ValueError, RuntimeError) as error:
        raise RequestError(field, f"can't read this tensor's values: {error}") from None


def packed(tensors: Mapping[str, Any], part: str) -> bytes:
    """As safetensors."""
    import safetensors.numpy

    arrays = {name: as_array(each, f"{part}.{name}") for name, each in tensors.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biufV" or array.dtype.names:
            raise RequestError(f"{part}.{name}", f"expected real numbers or bools, got {array.dtype}")
    try:
        return safetensors.numpy.save(arrays)
    except safetensors.SafetensorError as error:
        raise RequestError(part, str(error)) from None
