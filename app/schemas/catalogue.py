"""How ops are described to callers."""

from typing import Any

from app.schemas.result import Model


class OpBrief(Model):
    name: str
    formula: str
    inputs: list[str]
    outputs: list[str]
    dtypes: list[str]
    bundled: bool
    """Whether a request may leave `kernel` out."""


class OpList(Model):
    items: list[OpBrief]


class AttrDetail(Model):
    expected: str
    required: bool
    default: Any


class OpDetail(OpBrief):
    attrs: dict[str, AttrDetail]
    example: dict[str, Any]
    """A request that can be posted as it is."""
    tensors: dict[str, list[int]]
    """Each tensor's shape in the example."""
    starters: dict[str, dict[str, Any]]
    """By language, a `kernel` with the right signature and no body."""
