"""From a spec and tensor files to a request that names stored uploads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import safetensors.numpy

import ops
from app.planning import libraries, upload_folder
from app.planning.admission import admit
from app.planning.cases import check_taken, input_names
from app.planning.plan import check_ahead
from app.planning.tensor_files import TensorFile, read_tensors
from app.planning.upload_checks import Uploaded
from app.schemas.reference import Uploads
from app.schemas.request import VerifyRequest
from app.settings import Settings
from ops import SpecError, dtypes
from ops.dtypes import Array
from ops.errors import shown, unknown
from ops.plugins import load_plugins

PARTS = (*Uploads.model_fields, libraries.PART)

_NOT_YET_STORED = "0" * 64


def request_with_uploads(
    spec: dict[str, Any], files: Mapping[str, Sequence[TensorFile]], settings: Settings
) -> VerifyRequest:
    """`files` is by part. Tensors are stored only if the request is valid. Raises `SpecError` and `ValidationError`."""
    if prebuilt := files.get(libraries.PART):
        spec = libraries.with_libraries(spec, [content for _, content in prebuilt], settings.uploads_dir)
    files = {part: each for part, each in files.items() if each and part != libraries.PART}
    if not files:
        return VerifyRequest.model_validate(spec)
    if "uploads" in spec:
        raise SpecError("uploads", "is given twice, in the spec and as files")
    if "inputs" not in files:
        raise SpecError("inputs", "is required beside `expected`, as in -F inputs=@inputs.safetensors")
    spec = spec | {"uploads": dict.fromkeys(files, _NOT_YET_STORED)}
    request = VerifyRequest.model_validate(spec)
    load_plugins(settings.plugins)
    op = ops.get(request.op) if request.op else None
    names = {
        "inputs": [each.name for each in op.inputs] if op else input_names(request),
        "expected": [each.name for each in op.outputs] if op else ["out"],
    }
    tensors: dict[str, dict[str, Array]] = {}
    for part in files:
        used = sum(each.nbytes for held in tensors.values() for each in held.values())
        room = min(settings.max_upload_bytes, settings.max_tensor_bytes) - used
        tensors[part] = _gathered(part, files[part], names[part], request, room)
    request = VerifyRequest.model_validate(spec | _taken_from(tensors["inputs"], names["inputs"], request, op))
    check_ahead(admit(request, settings, uploaded=Uploaded(tensors["inputs"], tensors.get("expected", {}))))
    ids = {part: _store(each, settings) for part, each in tensors.items()}
    return request.model_copy(update={"uploads": Uploads(**ids)})


def _gathered(
    part: str, files: Sequence[TensorFile], names: Sequence[str], request: VerifyRequest, room: int
) -> dict[str, Array]:
    tensors: dict[str, Array] = {}
    # As `numpy.savez` names what it is given by position.
    by_position = {f"arr_{at}": name for at, name in enumerate(names) if f"arr_{at}" not in names}
    for file in files:
        read = read_tensors(file, part, room - sum(each.nbytes for each in tensors.values()))
        for name, tensor in read.items():
            # A lone .npy needs no name where there is only one tensor that it can be.
            if len(files) == len(read) == len(names) == 1 and file.name.lower().endswith(f"{name.lower()}.npy"):
                name = names[0]
            name = by_position.get(name, name)
            if not name.isidentifier() or len(name) > 100:
                raise SpecError(part, f"expected each tensor to have the name of the one it fills, got {shown(name)}")
            if name in tensors:
                raise SpecError(f"{part}.{name}", "is given twice")
            tensors[name] = _typed(tensor, f"{part}.{name}", request.dtypes.get(name, request.dtype))
    if not tensors:
        raise SpecError(part, "holds no tensor")
    return tensors


def _typed(tensor: Array, field: str, dtype_name: str) -> Array:
    if tensor.dtype.type is not np.void:
        return tensor
    dtype = dtypes.parse(dtype_name, "dtype")
    if dtype.name not in ("bfloat16", *dtypes.FLOAT8) or dtype.itemsize != tensor.itemsize:
        raise SpecError(field, "holds bare bytes, as NumPy saves bfloat16 and float8; say which in dtype or dtypes")
    return tensor.view(dtype)


def _taken_from(
    inputs: Mapping[str, Array], names: Sequence[str], request: VerifyRequest, op: ops.Op | None
) -> dict[str, Any]:
    """The shapes that the request leaves out, and the dtypes if it gives no `dtype`."""
    if not op:
        check_taken(request, "inputs", inputs)
    elif others := [name for name in inputs if name not in names]:
        raise SpecError(f"inputs.{others[0]}", unknown("input", others[0], names))
    names = list(dict.fromkeys([*names, *inputs]))
    given = [*request.shapes, *(names[:1] if request.shape is not None else ())]
    sized = [name for name in (op.sized_inputs if op else names) if name in inputs]
    shapes = {name: list(inputs[name].shape) for name in sized if name not in given}
    taken: dict[str, Any] = {"shapes": request.shapes | shapes}
    if "dtype" in request.model_fields_set:
        return taken
    own = {each.name: each.dtype for each in op.inputs if each.dtype} if op else {}
    found = {name: inputs[name].dtype.name for name in names if name in inputs and name not in request.dtypes}
    # A given table of integers says nothing about the inputs that are drawn beside it.
    tables = [name for name, domain in request.domains.items() if domain.given and not op and len(inputs) < len(names)]
    ordinary = [
        dtype for name, dtype in found.items() if name not in own and (dtype in dtypes.FLOATS or name not in tables)
    ]
    main = next(iter([each for each in ordinary if each in dtypes.FLOATS and not op] + ordinary), request.dtype)
    differing = {name: dtype for name, dtype in found.items() if dtype != own.get(name, main)}
    return taken | {"dtype": main, "dtypes": differing | request.dtypes}


def _store(tensors: dict[str, Array], settings: Settings) -> str:
    try:
        return upload_folder.store(settings.uploads_dir, lambda path: safetensors.numpy.save_file(tensors, path))
    except safetensors.SafetensorError as error:
        raise OSError(f"an upload can't be stored: {error}") from error
