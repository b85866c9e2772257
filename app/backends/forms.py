"""How a kernel's arguments are made from a program's parameters, which are single scalars and tensors."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple


class Struct(NamedTuple):
    """JSON keeps it as a list, from which `Struct(*listed)` makes it again."""

    members: Sequence["Form"]
    by_pointer: bool
    type_name: str
    """As the source calls it, or empty."""


Form = int | Struct | None
"""A parameter by its position, a struct, or a null pointer."""

_POINTER_BYTES = 8


def within(forms: Sequence[Form]) -> Iterator[Form]:
    """Each form, and every member at any depth."""
    for form in forms:
        yield form
        if form is not None and not isinstance(form, int):
            yield from within(Struct(*form).members)


def packed_forms(forms: Sequence[Form], values: Sequence[bytes], place: Callable[[bytes], int]) -> list[bytes]:
    """`values` has each parameter's bytes. `place` puts a struct in the device's memory, and gives its address."""
    return [_packed(form, values, place)[0] for form in forms]


def _packed(form: Form, values: Sequence[bytes], place: Callable[[bytes], int]) -> tuple[bytes, int]:
    """As C lays it out, with its alignment."""
    if form is None:
        return bytes(_POINTER_BYTES), _POINTER_BYTES
    if isinstance(form, int):
        return values[form], len(values[form])
    struct, content, widest = Struct(*form), b"", 1
    for member, alignment in (_packed(each, values, place) for each in struct.members):
        content += bytes(-len(content) % alignment) + member
        widest = max(widest, alignment)
    content += bytes(-len(content) % widest)
    if struct.by_pointer:
        return place(content).to_bytes(_POINTER_BYTES, "little"), _POINTER_BYTES
    return content, widest
