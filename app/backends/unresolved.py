"""Symbols that no file defines. A kernel links without them, and fails only if it reaches one."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import REFUSED, KernelFaultError

SOURCE = "unresolved.c"
LINKER_FLAG = "-Wl,-z,defs,--no-demangle,--allow-shlib-undefined"

_TEXT = Path(__file__).with_name(SOURCE).read_text()
# As GNU ld, gold and lld say it.
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|(?:hidden |internal )?symbol: )([A-Za-z_][\w.$]*)['\n]", re.A)
_LARGEST_PAGE = 64 << 10
_ROOM_BYTES = 64 << 20


def named_in(log: str) -> list[str]:
    return list(dict.fromkeys(_UNDEFINED.findall(log)))


def _does_not_link(name: str) -> bytes:
    problem = f"the kernel does not link: it reached {name}, which nothing defines; add that file to kernel.files"
    return REFUSED + KernelFaultError(problem).encoded()


def stand_ins(symbols: Mapping[str, str], reply: Callable[[str], bytes] = _does_not_link) -> dict[str, str]:
    """The files that define them. `symbols` has each one's name in the source, by its name for the linker."""
    # Large, so that an index into a table stays within the table's own slot.
    slot = max(_ROOM_BYTES // len(symbols) // _LARGEST_PAGE, 1) * _LARGEST_PAGE
    assembly = [".pushsection .bss", f".balign {_LARGEST_PAGE}", "kverify_slots_start:"]
    for name in symbols:
        assembly += [f".globl {name}", f".hidden {name}", f"{name}: .skip {slot}"]
    replies = [json.dumps(reply(name[:300]).decode()) for name in symbols.values()]
    header = [
        f"enum {{ CHANNEL = {CHANNEL}, SLOT_BYTES = {slot} }};",
        f"static const char *const replies[] = {{{', '.join(replies)}}};",
        f"__asm__({json.dumps(chr(10).join([*assembly, '.popsection']))});",
    ]
    return {SOURCE: _TEXT, "unresolved.h": "\n".join(header)}
