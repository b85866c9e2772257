"""What a launch is made of, on a real NVIDIA GPU and on the virtual one. `about` is what the build says of itself."""

from collections.abc import Callable, Mapping
from typing import Any

from app.backends.forms import packed_forms
from app.backends.runtimes.mirror import packed
from app.sandbox.kernel_host import Call

Triple = tuple[int, int, int]


def _triple(x: int, y: int = 1, z: int = 1) -> Triple:
    return x, y, z


def dimensions(about: Mapping[str, Any], call: Call) -> tuple[Triple, Triple, int]:
    """The grid, the block, and the bytes of dynamic shared memory."""
    block = about.get("block") or call.block
    return _triple(*call.grid), _triple(*block), about.get("shared_bytes", call.shared_bytes)


def parameter_values(
    about: Mapping[str, Any], call: Call, pointers: Mapping[int, int], scratch: int, place: Callable[[bytes], int]
) -> list[bytes]:
    """`pointers` has the device's address for each tensor's address in this process. `place` gives a struct one."""
    values = [
        packed(each, declared) if each.shape is None else pointers[each.value].to_bytes(8, "little")
        for position, (each, declared) in enumerate(zip(call.arguments, about["types"], strict=True))
        if position not in about.get("built_in", ())
    ]
    values = packed_forms(about["forms"], values, place) if "forms" in about else values
    return values + [scratch.to_bytes(8, "little"), bytes(8)][: about.get("hidden", 0)]
