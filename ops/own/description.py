"""What a PyTorch reference takes and gives. Only running it shows that, since a module has tensors of its own."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from ops.dtypes import EVERY
from ops.own.calling import Calling

MOST_MODULE_TENSORS = 4096
OTHER_SAMPLES = 3

TensorName = Annotated[str, Field(pattern=r"^[^\W\d_]\w*$", max_length=200)]
TensorShape = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(max_length=32)]


class Budget(NamedTuple):
    """The work that one run of a task may take, in elements that are read or computed."""

    elements: int
    flops_per_element: int
    """So many operations of a matrix product count as one."""


class Tensor(BaseModel):
    shape: TensorShape
    dtype: Annotated[str, Field(pattern=f"^({'|'.join(EVERY)})$")]


class InferredDomain(BaseModel):
    """An input's domain, as far as its own values tell it. The fields are those of `Input`."""

    positive: bool = False
    low: float = -math.inf
    high: float = math.inf
    below: int | None = None
    also: tuple[int, ...] = ()
    distinct: bool = False
    finite: bool = False
    given: bool = False
    scalar: bool = False
    around: tuple[float, float] | None = None


class Description(BaseModel):
    """It comes from the reference's process, so it is checked like any input."""

    calling: Calling
    inputs: dict[TensorName, Tensor] = Field(min_length=1, max_length=MOST_MODULE_TENSORS)
    outputs: dict[TensorName, Tensor] = Field(min_length=1, max_length=MOST_MODULE_TENSORS)
    domains: dict[str, InferredDomain]
    samples: list[list[str]] = Field(min_length=1, max_length=1 + OTHER_SAMPLES)
    """The inputs for which it has values of its own: those of the first trial, then others for the `given` ones."""
    notes: list[Annotated[str, Field(max_length=1000)]] = Field([], max_length=MOST_MODULE_TENSORS)

    @property
    def nbytes(self) -> int:
        tensors = [*self.inputs.values(), *self.outputs.values()]
        return sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in tensors)
