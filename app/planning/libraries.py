"""Prebuilt shared libraries, which are kept among the uploads."""

import os
import struct
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from app.planning import upload_folder
from app.schemas.kernel import Kernel
from ops import SpecError

PART = "library"
MOST_BYTES = 200 << 20
"""Of a kernel's libraries together."""

# From elf.h, for 64 bits and little-endian.
_MAGIC, _SHARED_OBJECT, _DYNAMIC_SYMBOLS = b"\x7fELF\x02\x01", 3, 11
_HEADER = struct.Struct("<16xH22xQ12xH2x")  # type, sections' offset, their count
_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, link
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_GLOBAL_FUNCTIONS = (0x12, 0x1A)  # plain, and chosen at load time
_MOST_SYMBOLS, _LONGEST_NAME = 1 << 17, 1000


def with_libraries(spec: dict[str, Any], files: Sequence[IO[bytes]], folder: Path) -> dict[str, Any]:
    """Stores the files, and gives the spec with their ids as `kernel.library`. Raises `SpecError`."""
    kernel = spec.get("kernel") or {}
    if not isinstance(kernel, dict):
        raise SpecError("kernel", "expected an object")
    if "library" in kernel:
        raise SpecError("kernel.library", "is given twice, in the spec and as a file")
    _check_size(sum(each.seek(0, os.SEEK_END) for each in files), PART)
    return spec | {"kernel": kernel | {"library": [_store(each, folder) for each in files]}}


def _check_size(size: int, field: str) -> None:
    if size > MOST_BYTES:
        raise SpecError(field, f"has {size:,} bytes, and the limit is {MOST_BYTES:,}; `strip` makes a library smaller")


def _store(file: IO[bytes], folder: Path) -> str:
    file.seek(0)
    _check_kind(content := file.read(), PART)
    return upload_folder.store(folder, lambda path: path.write_bytes(content))


def _check_kind(content: bytes, field: str) -> None:
    if (
        not content.startswith(_MAGIC)
        or len(content) < _HEADER.size
        or _HEADER.unpack_from(content)[0] != _SHARED_OBJECT
    ):
        raise SpecError(field, "expected a shared library for 64-bit Linux, as `cc -shared` makes")


def stored(kernel: Kernel, folder: Path) -> tuple[Path, ...]:
    """Raises `SpecError` for one that is not there."""
    paths = tuple(folder / each for each in dict.fromkeys(kernel.library))
    for path in paths:
        if not path.is_file():
            raise SpecError("kernel.library", f"no upload has the id {path.name}; post it as -F {PART}=@FILE")
    _check_size(sum(each.stat().st_size for each in paths), "kernel.library")
    for path in paths:
        functions_of(path)
    return paths


@lru_cache(maxsize=16)
def functions_of(library: Path) -> tuple[str, ...]:
    """Those that it exports, as far as it says. Raises `SpecError` for a file that is no library."""
    _check_kind(content := library.read_bytes(), "kernel.library")
    _, offset, count = _HEADER.unpack_from(content)
    try:
        sections = [_SECTION.unpack_from(content, offset + at * _SECTION.size) for at in range(count)]
        _, start, size, link = next((each for each in sections if each[0] == _DYNAMIC_SYMBOLS), (0, 0, 0, 0))
        symbols = _SYMBOL.iter_unpack(content[start : start + min(size, _MOST_SYMBOLS * _SYMBOL.size)])
        starts = [sections[link][1] + name for name, kind, section in symbols if kind in _GLOBAL_FUNCTIONS and section]
    except (struct.error, IndexError, OverflowError):
        raise SpecError("kernel.library", "is cut short or damaged") from None
    names = (content[at : at + _LONGEST_NAME].partition(b"\0")[0].decode(errors="replace") for at in starts)
    return tuple(name for name in names if name not in ("_init", "_fini"))
