"""How ops are described to callers."""

from typing import Any

from kverify.results import Model


class OpBrief(Model):
    name: str
    aliases: list[str]
    """Other names that a request may give."""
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


class TensorDetail(Model):
    axes: list[str]
    """`x_1` stands for the size of axis 1 of x. Axes of one name have one size."""
    combined_axes: list[int]
    """Those along which the op combines elements."""
    sized: bool
    """A request must give its shape."""
    dtypes: dict[str, str]
    """Its own, by the request's `dtype`."""
    domain: str
    """The values that an input is tested on. Empty for all of them."""


class OpDetail(OpBrief):
    conventions: str
    """What holds for the op's whole family."""
    attrs: dict[str, AttrDetail]
    example: dict[str, Any]
    """A request that can be posted as it is."""
    tensors: dict[str, list[int]]
    """Each tensor's shape in the example."""
    tensor_details: dict[str, TensorDetail]
    starters: dict[str, dict[str, Any]]
    """By language, a `kernel` with the right signature and no body."""
    bundled_languages: list[str]
    """Those in which `"kernel": {"language": ..., "bundled": true}` is a right kernel."""


class DeviceDetail(Model):
    name: str
    kind: str
    description: str


class LanguageDetail(Model):
    name: str
    builds: bool
    devices: list[str]
    """Where it launches, the default first."""
    sanitize: bool
    hints: list[str]
    """What to install for whatever is missing."""


class Capabilities(Model):
    """What a machine can build and launch."""

    devices: list[DeviceDetail]
    languages: list[LanguageDetail]
