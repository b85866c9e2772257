"""Symbols that no file defines. A kernel links without them, and fails only if it reaches one."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from app.backends.base import Built
from app.backends.project import at_place
from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import OBSTACLE, REFUSED, KernelFaultError

SOURCE = "unresolved.c"
LINKER_FLAG = "-Wl,-z,defs,--no-demangle,--allow-shlib-undefined"

_TEXT = Path(__file__).with_name(SOURCE).read_text()
# As GNU ld, gold and lld say it.
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|(?:hidden |internal )?symbol: )([A-Za-z_][\w.$]*)['\n]", re.A)
_LARGEST_PAGE = 64 << 10
_ROOM_BYTES = 64 << 20


def named_in(log: str) -> list[str]:
    return list(dict.fromkeys(_UNDEFINED.findall(log)))


def stand_ins(
    symbols: Mapping[str, str], left_out: Built | None, obstacle: str | None = None, visibility: str = "hidden"
) -> dict[str, str]:
    """The files that define them. `symbols` has each one's name in the source, by its name for the linker."""
    # Large, so that an index into a table stays within the table's own slot.
    slot = max(_ROOM_BYTES // len(symbols) // _LARGEST_PAGE, 1) * _LARGEST_PAGE
    assembly = [".pushsection .bss", f".balign {_LARGEST_PAGE}", "kverify_slots_start:"]
    for name in symbols:
        assembly += [f".globl {name}", f".{visibility} {name}", f"{name}: .skip {slot}"]
    replies = ", ".join(_text(_reply(each, left_out)) for each in symbols.values())
    obstacle = left_out.obstacle if left_out else obstacle
    header = [
        f"enum {{ CHANNEL = {CHANNEL}, SLOT_BYTES = {slot} }};",
        f"static const struct text replies[] = {{{replies}}};",
        f"static const struct text obstacle = {_text(OBSTACLE + obstacle.encode() if obstacle else b'')};",
        f"__asm__({json.dumps(chr(10).join([*assembly, '.popsection']))});",
    ]
    return {SOURCE: _TEXT, "unresolved.h": "\n".join(header)}


def _reply(name: str, left_out: Built | None) -> bytes:
    reached = f"it reached {name[:300]}, which nothing defines"
    if not left_out:
        return (
            REFUSED + KernelFaultError(f"the kernel does not link: {reached}; add that file to kernel.files").encoded()
        )
    error = left_out.error.removeprefix(at_place("", left_out.line, left_out.file))[:500]
    problem = f"{error} (so the kernel was linked without that source, and {reached})"
    return REFUSED + KernelFaultError(problem, left_out.line, file=left_out.file).encoded()


def _text(content: bytes) -> str:
    """As a `struct text`."""
    escaped = "".join(f"\\{byte:03o}" for byte in content)
    return f'{{"{escaped}", {len(content)}}}'
