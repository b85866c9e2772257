"""Layout rules written as patterns, so that an op states its shapes in a line.

    axes(a="... m K", b="... K n", out="... m n")

| Word | Axis |
|---|---|
| `m` | `Free` |
| `K` | `Along` |
| `_h` | neither: each block sees it whole |
| `3` | of that size |
| `...` | any number of free axes |
| `<` and `>` | the free axes before and after the attr `axis` |

A keyword that holds a function derives that word's size, from the attrs and the sizes by their words. A pattern may be
a dict that the attr `data_format` chooses from. A tensor whose name starts with `_` is an intermediate that
blocks must keep small. Where its shape is awkward to write, `temporary` gives its elements for the smallest block.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ops.errors import SpecError
from ops.layout import Along, Dims, Free, Layout, Shape, free, require_rank, rows, sizes
from ops.memory import with_temporary

Pattern = str | Mapping[str, str]
Rule = Callable[..., Layout]

_GROUPS = ("...", "<", ">")


def axes(
    *,
    check: Callable[[Any], object] | None = None,
    temporary: Callable[[Any], int] | None = None,
    **words: Pattern | Callable[[Any], int],
) -> Rule:
    """`check` may raise `SpecError`. It sees what the functions see, before they run."""
    derived = {word: each for word, each in words.items() if callable(each)}
    patterns = {name: each for name, each in words.items() if not callable(each)}
    sized, seen = [], set(derived)
    for name, pattern in patterns.items():
        used = (pattern if isinstance(pattern, str) else pattern["NCHW"]).split()
        if new := {word for word in used if not word.isdigit()} - seen:
            sized.append(name)
            seen |= new

    def rule(*shapes: Shape, **attrs: Any) -> Layout:
        chosen = {name: (p if isinstance(p, str) else p[attrs["data_format"]]).split() for name, p in patterns.items()}
        bound: dict[str, Dims] = {}
        for name, shape in zip(sized, shapes, strict=True):
            field = "shape" if len(sized) == 1 else f"shapes.{name}"
            for word, dims in _matched(chosen[name], shape, attrs, field):
                bound.setdefault(word, dims)
        known = SimpleNamespace(**attrs, **{word: sizes(bound[word])[0] for word in bound if word not in _GROUPS})
        if check:
            check(known)
        needed = {word for pattern in chosen.values() for word in pattern}
        bound |= {word: (_dim(word, size(known)),) for word, size in derived.items() if word in needed}
        layout: Layout = {
            name: tuple(dim for word in pattern for dim in ((int(word),) if word.isdigit() else bound[word]))
            for name, pattern in chosen.items()
        }
        return with_temporary(layout, temporary(known)) if temporary else layout

    return _taking(rule, sized)


def _dim(word: str, size: int) -> Free | Along | int:
    return size if word[0] == "_" or word.isdigit() else Along(size) if word[0].isupper() else Free(size)


def _matched(pattern: list[str], shape: Shape, attrs: Mapping[str, Any], field: str) -> list[tuple[str, Dims]]:
    why = f"as in [{', '.join(word.lstrip('_') for word in pattern)}]"
    if "<" in pattern:
        dims, _ = rows(shape, attrs["axis"])
        axis = attrs["axis"] % len(shape)
        return [("<", dims[:axis]), (pattern[1], (_dim(pattern[1], shape[axis]),)), (">", dims[axis + 1 :])]
    found: list[tuple[str, Dims]] = []
    if "..." in pattern:
        at, extra = pattern.index("..."), len(shape) - len(pattern) + 1
        if extra < 0:
            raise SpecError(field, f"expected rank {len(pattern) - 1} or more {why}, got {list(shape)}")
        found.append(("...", free(shape[at : at + extra])))
        pattern, shape = pattern[:at] + pattern[at + 1 :], shape[:at] + shape[at + extra :]
    require_rank(shape, [len(pattern)], why, field)
    return found + [(word, (_dim(word, size),)) for word, size in zip(pattern, shape, strict=True)]


def rowwise(*tensors: str, reduced: Sequence[str] = (), empty: bool = False) -> Rule:
    """Tensors of one shape with rows along the attr `axis`. The `reduced` ones have one value for each row."""
    patterns: dict[str, Any] = dict.fromkeys(tensors, "< N >") | dict.fromkeys(reduced, "< >")
    return axes(check=None if empty else filled("N"), **patterns)


def broadcast(*inputs: str, outputs: Sequence[str] = ("out",)) -> Rule:
    """NumPy's broadcasting. A shape that is left out is the first input's."""

    def rule(first: Shape, *others: Shape | None, **attrs: Any) -> Layout:
        shapes, whole = [first, *(first if each is None else each for each in others)], first
        for name, shape in zip(inputs, shapes, strict=True):
            try:
                whole = np.broadcast_shapes(whole, shape)
            except ValueError:
                raise SpecError(f"shapes.{name}", f"{list(shape)} does not broadcast with {list(whole)}") from None
        dims = free(whole)
        return {
            name: tuple(dims[axis] if shape[axis] == whole[axis] else 1 for axis in range(-len(shape), 0))
            for name, shape in zip(inputs, shapes, strict=True)
        } | dict.fromkeys(outputs, dims)

    return _taking(rule, inputs[:1], inputs[1:])


def _taking(rule: Any, required: Sequence[str], optional: Sequence[str] = ()) -> Rule:
    """An op reads the shapes that its layout rule needs off the rule's signature."""
    parameter = inspect.Parameter
    rule.__signature__ = inspect.Signature(
        [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in required]
        + [parameter(name, parameter.POSITIONAL_OR_KEYWORD, default=None) for name in optional]
        + [parameter("attrs", parameter.VAR_KEYWORD)]
    )
    taking: Rule = rule
    return taking


def require(holds: object, field: str, message: str) -> None:
    if not holds:
        raise SpecError(field, message)


def quotient(size: int, divisor: int, what: str, field: str = "shape") -> int:
    require(divisor and size % divisor == 0, field, f"expected {what} to be a multiple of {divisor}, got {size}")
    return size // divisor


def filled(*words: str) -> Callable[[Any], None]:
    """A check for an op that means nothing when one of these axes is empty."""

    def check(known: Any) -> None:
        for word in words:
            require(getattr(known, word), "shape", f"expected at least one element along {word}")

    return check
