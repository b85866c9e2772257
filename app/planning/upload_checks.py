"""A request's own tensors, and whether they fit its case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.planning.tensor_files import TensorFile, read_tensors
from app.schemas.request import Request
from app.settings import Settings
from ops import Case, SpecError
from ops.domain_checks import check_values
from ops.domains import Input, reads_as_signed
from ops.dtypes import Array, DType, bits, format_of, is_float
from ops.errors import unknown
from ops.trials.values import settled


@dataclass(frozen=True)
class Uploaded:
    inputs: Mapping[str, Array]
    expected: Mapping[str, Array]
    others: Sequence[Mapping[str, Array]] = ()
    """For more trials: other values of the inputs that only a task's `get_inputs` knows how to make."""

    def check_inputs(self, case: Case, *, special_values: bool, has_reference: bool) -> None:
        for name, tensor in self.inputs.items():
            _check_fit("inputs", name, tensor, case, tensor.dtype == case.dtypes.get(name))
            declared = settled(case, case.op.inputs[case.inputs.index(name)])
            _check_domain(declared, tensor, case, special_values, has_reference)
        if self.expected and (missing := [name for name in case.inputs if name not in self.inputs]):
            raise SpecError(f"inputs.{missing[0]}", "is required, since `expected` holds the result of all the inputs")

    def named_for(self, case: Case) -> "Uploaded":
        """`out` stands for the only output, whatever that is called."""
        is_lone = len(case.outputs) == 1 and self.expected.keys() == {"out"}
        return replace(self, expected={case.outputs[0]: self.expected["out"]}) if is_lone else self

    def check_expected(self, case: Case) -> None:
        for name, tensor in self.expected.items():
            _check_fit("expected", name, tensor, case, name in case.dtypes and _holds(tensor.dtype, case.dtypes[name]))
        if self.expected and (missing := [name for name in case.outputs if name not in self.expected]):
            raise SpecError(f"expected.{missing[0]}", "is required; give every output, or none")


def stored_files(request: Request, settings: Settings) -> dict[str, Path]:
    """By part. Raises `SpecError` for one that is not there."""
    ids = request.uploads.model_dump(exclude_none=True) if request.uploads else {}
    for part, upload in ids.items():
        if not (settings.uploads_dir / upload).is_file():
            raise SpecError(f"uploads.{part}", f"no upload has the id {upload}; post it as -F {part}=@FILE")
    return {part: settings.uploads_dir / upload for part, upload in ids.items()}


def load(request: Request, settings: Settings) -> Uploaded | None:
    parts = {}
    for part, path in stored_files(request, settings).items():
        with path.open("rb") as content:
            parts[part] = read_tensors(TensorFile(path.name, content), part, path.stat().st_size)
    return Uploaded(parts["inputs"], parts.get("expected", {})) if parts else None


def _holds(given: DType, wanted: DType) -> bool:
    if is_float(given) and is_float(wanted):
        return format_of(given).holds(format_of(wanted))
    return given == wanted or (given == np.int64 and wanted.kind in "iu")


def _check_fit(part: str, name: str, tensor: Array, case: Case, dtype_fits: bool) -> None:
    field, names = f"{part}.{name}", case.inputs if part == "inputs" else case.outputs
    if name not in names:
        raise SpecError(field, unknown("input" if part == "inputs" else "output", name, names))
    if tensor.shape != case.shapes[name]:
        raise SpecError(field, f"expected shape {list(case.shapes[name])}, got {list(tensor.shape)}")
    if not dtype_fits:
        wanted = f"{case.dtypes[name]}{' or wider' * (part == 'expected')}"
        raise SpecError(field, f"expected {wanted}, got {tensor.dtype}; convert it, or set dtype or dtypes.{name}")
    if tensor.dtype.kind == "b" and bits(tensor).max(initial=0) > 1:
        raise SpecError(field, "expected each bool to be the byte 0 or 1")


def _check_domain(declared: Input, tensor: Array, case: Case, special_values: bool, has_reference: bool) -> None:
    is_signed = declared.name in reads_as_signed(case.op.inputs, case.dtypes) and not declared.is_index
    if is_signed and has_reference and (most := tensor.max(initial=0)) >= 1 << 63:
        problem = "beside integers of another dtype, a reference gets uint64 as int64"
        raise SpecError(
            f"inputs.{declared.name}", f"expected values below 2^63, got {most}: {problem}; make them all uint64"
        )
    check_values(declared, tensor, case.shapes, case.attrs, special_values=special_values)
