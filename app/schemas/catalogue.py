"""How ops are described to callers."""

from typing import Any

from kverify.results import Model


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
