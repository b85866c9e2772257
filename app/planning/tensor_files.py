"""Reading the files in which people save tensors. Nothing is ever unpickled."""

import io
import math
import re
import tokenize
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO, NamedTuple

import numpy as np
import safetensors
from numpy.lib import format as npy

from ops import SpecError, dtypes
from ops.dtypes import Array, DType
from ops.errors import shown

_MOST_TENSORS = 64
_CHUNK = 1 << 24
_MOST_HEADER_BYTES = 1 << 20
_FORMATS = "safetensors, .npy or .npz"
_SAFETENSORS_NAMES = {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
_DAMAGE = (ValueError, EOFError, OSError, RuntimeError, SyntaxError, TypeError, OverflowError, tokenize.TokenError)


class TensorFile(NamedTuple):
    name: str
    content: IO[bytes]


def read_tensors(file: TensorFile, field: str, room: int) -> dict[str, Array]:
    """By name; a .npy has its file's. They may take `room` bytes once unpacked. Raises `SpecError`."""
    start = file.content.read(9)
    file.content.seek(0)
    try:
        if start.startswith(npy.MAGIC_PREFIX):
            return {PurePosixPath(file.name.replace("\\", "/")).stem: _npy(file.content, field, room)}
        if start[8:] == b"{" and int.from_bytes(start[:8], "little") <= _MOST_HEADER_BYTES:
            return _safetensors(file.content, field, room)
        if start.startswith(b"PK"):
            return _npz(file.content, field, room)
    except SpecError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError) as error:
        raise SpecError(field, f"{shown(file.name)} is truncated or damaged: {shown(str(error))}") from None
    raise SpecError(field, f"expected {_FORMATS}, and {shown(file.name)} is none of them; pickles are never read")


def _check_room(size: int, field: str, room: int) -> None:
    if size > room:
        raise SpecError(field, f"unpacks to {size:,} bytes or more, and the limit leaves {room:,}")


def _dtype(name: str, field: str) -> DType:
    if dtypes.canonical(name) not in dtypes.EVERY:
        raise SpecError(field, f"holds {shown(name)}; expected one of {', '.join(dtypes.EVERY)}")
    return dtypes.parse(name, field)


def _npy_header(content: IO[bytes]) -> tuple[tuple[int, ...], bool, DType]:
    is_first_version = npy.read_magic(content) == (1, 0)
    length = content.read(2 if is_first_version else 4)
    header = content.read(min(int.from_bytes(length, "little"), _MOST_HEADER_BYTES))
    # NumPy saves float8_e5m2 as a float of one byte, which it can't read back.
    readable = re.sub(rb"'[<>|]f1'", b"'|u1'", header)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, fortran_order, saved = read(io.BytesIO(length + readable))
    is_e5m2 = readable != header and saved == np.uint8
    return shape, fortran_order, dtypes.parse("float8_e5m2", "dtype") if is_e5m2 else saved


def _npy(content: IO[bytes], field: str, room: int) -> Array:
    """The header is checked first, since NumPy would allocate whatever it claims."""
    shape, fortran_order, saved = _npy_header(content)
    # NumPy saves bfloat16 and float8_e4m3fn as bare bytes, which only the request can give a dtype.
    raw = saved.kind == "V" and saved.fields is None and saved.itemsize <= 2
    dtype = saved if raw else _dtype(saved.name, field)
    _check_room(math.prod(shape) * saved.itemsize, field, room)
    flat = np.empty(math.prod(shape) * saved.itemsize, np.uint8)
    for at in range(0, flat.size, _CHUNK):
        chunk = flat[at : at + _CHUNK]
        if len(data := content.read(chunk.size)) < chunk.size:
            raise EOFError(f"it ends after {at + len(data):,} of {flat.size:,} bytes of data")
        chunk[:] = np.frombuffer(data, np.uint8)
    if content.read(1):
        raise ValueError("there are bytes after the array")
    return flat.view(saved).reshape(shape, order="F" if fortran_order else "C").astype(dtype, "C", copy=False)


def _npz(content: IO[bytes], field: str, room: int) -> dict[str, Array]:
    with zipfile.ZipFile(content) as zipped:
        members = zipped.infolist()
        if len(members) > _MOST_TENSORS:
            raise SpecError(field, f"holds {len(members):,} files, and the limit is {_MOST_TENSORS}")
        _check_room(sum(each.file_size for each in members), field, room)
        tensors: dict[str, Array] = {}
        for member in members:
            name = member.filename.removesuffix(".npy")
            # Python unpacks the other methods with no limit on what one read gives.
            if name == member.filename or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                problem = f"{shown(name)} is not as np.savez writes it; torch.save's pickles are never read"
                raise SpecError(field, f"expected {_FORMATS}, and {problem}")
            if name in tensors:
                raise SpecError(field, f"holds {shown(name)} twice")
            with zipped.open(member) as array:
                tensors[name] = _npy(array, field, room)
            room -= tensors[name].nbytes
        return tensors


def _safetensors(content: IO[bytes], field: str, room: int) -> dict[str, Array]:
    _check_room(content.seek(0, 2), field, room)
    content.seek(0)
    tensors = {}
    # Its NumPy loader knows neither bfloat16 nor float8.
    found = safetensors.deserialize(content.read())  # type: ignore[no-untyped-call]
    for name, tensor in sorted(found, key=lambda each: each[0]):
        dtype = _dtype(_SAFETENSORS_NAMES.get(tensor["dtype"], tensor["dtype"]), field)
        tensors[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    return tensors
