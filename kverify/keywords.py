"""The keywords of `verify` and `check`. A test holds them to the service's own models."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

PathName = str | PathLike[str]
Code = Callable[..., Any] | PathName | Mapping[str, Any]
"""A function or a module, the path of a file, a source's text, or the fields of `kernel` or `reference`."""
DType = Any
"""A name, or a dtype of PyTorch or NumPy."""
Define = bool | int | float | str


class KernelKeywords(TypedDict, total=False):
    language: str
    entry: str
    files: Sequence[PathName] | Mapping[str, str]
    """More files to send, with wildcards; or else every file's text, by its path."""
    optional_files: Sequence[str]
    include: Sequence[PathName]
    compile_commands: PathName | Literal[False]
    path: str
    args: Sequence[str | None]
    defines: Mapping[str, Define]
    options: Sequence[str]
    inplace: Mapping[str, str]
    returns: str
    init: str
    zeroed: Sequence[str]
    library: str | Sequence[str]
    overwrites: Sequence[str]
    supports: Mapping[str, Any]
    grid: Sequence[int | str]
    block: Sequence[int | str]
    shared_bytes: int | str


class Keywords(KernelKeywords, total=False):
    server: str | None
    """Default: `KVERIFY_SERVER`, or else the private service."""
    op: str
    reference: Code
    check: Callable[..., Any] | str
    """`reference.check`: a function of the inputs and the outputs, by name, that asserts."""
    baseline: Code
    inputs: Any
    """The first trial: a tensor, or a tuple or a dict of the arguments."""
    expected: Any
    """The outputs for `inputs`: a tensor, or a tuple or a dict of them."""
    uploads: Mapping[str, str]
    shape: Sequence[int]
    shapes: Mapping[str, Sequence[int]]
    dtype: DType
    dtypes: Mapping[str, DType]
    attrs: Mapping[str, Any]
    domains: Mapping[str, Mapping[str, Any]]
    sizes: Mapping[str, int]
    backward: bool
    dynamic: bool
    precision: DType
    strict: bool
    allow: Sequence[Literal["fast_math", "transforms"]]
    tolerance: Mapping[str, float]
    special_values: bool
    sanitize: bool
    benchmark: bool
    thorough: bool
    tune: Mapping[str, Sequence[Define]]
    restrictions: Sequence[str]
    budget: int
    seed: int
    device: Any
    """A name, or a `torch.device`."""
    timeout_s: float
    labels: Mapping[str, str | int]
