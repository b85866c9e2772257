"""A request's `domains` as declarations. Each field is either honoured or refused."""

from dataclasses import replace

from app.schemas.reference import Domain
from app.schemas.request import Request
from ops import Op, SpecError, get
from ops.domains import Input
from ops.dtypes import is_float, parse
from ops.errors import shown, unknown

_EXCLUDED = {
    "offsets": ("below", "low", "high", "positive", "nonzero", "integer_limit", "scalar"),
    "below": ("scalar",),
    "given": ("scalar", "integer_limit"),
}
_NEEDED = {"also": ("below",), "distinct": ("below", "offsets")}


def own_input(name: str, request: Request) -> Input:
    """Of the request's own reference. Raises `SpecError`."""
    fields = request.domains.get(name, Domain()).model_dump(exclude_defaults=True)
    for field, excluded in _EXCLUDED.items():
        if field in fields and (other := next((each for each in excluded if each in fields), None)):
            raise SpecError(f"domains.{name}.{other}", f"can't be combined with `{field}`")
    for field, needed in _NEEDED.items():
        if field in fields and fields.keys().isdisjoint(needed):
            raise SpecError(f"domains.{name}.{field}", f"needs `{'` or `'.join(needed)}`")
    limits = fields.keys() & {"below", "offsets"}
    for field in limits:
        attr = fields[field][1] if isinstance(fields[field], tuple) else fields[field]
        if isinstance(attr, str) and type(request.attrs.get(attr)) is not int:
            raise SpecError(f"domains.{name}.{field}", f"expected {shown(attr)} to be an attr that holds an integer")
    if "integer_limit" in fields and not limits:
        dtype = parse(request.dtypes[name], f"dtypes.{name}") if name in request.dtypes else None
        if is_float(dtype or parse(request.dtype, "dtype")):
            raise SpecError(f"domains.{name}.integer_limit", "is for integers; give a float `low` and `high`")
    return _with_upload(Input(name, **fields, dtype="int64" if limits else None), request)


def narrowed_op(name: str, request: Request) -> Op:
    """An op of the catalogue, with the inputs that the request gives or narrows. Raises `SpecError`."""
    op = get(name)
    names = [each.name for each in op.inputs]
    for named in request.domains:
        if named not in names:
            raise SpecError(f"domains.{named}", unknown("input", named, names))
    return replace(op, inputs=tuple(_narrowed(each, request) for each in op.inputs)) if request.domains else op


def _narrowed(declared: Input, request: Request) -> Input:
    fields = request.domains.get(declared.name, Domain()).model_dump(exclude_defaults=True)
    ranged = declared.is_index and declared.offsets is None
    allowed = ["given", *(["distinct"] if declared.is_index else []), *(["low", "high"] if ranged else [])]
    for field in fields:
        if field not in allowed:
            problem = f"an op of the catalogue declares its own; {declared.name} takes only {', '.join(allowed)}"
            raise SpecError(f"{declared.field}.{field}", problem)
    fields["low"] = max(declared.low, fields.get("low", declared.low))
    fields["high"] = min(declared.high, fields.get("high", declared.high))
    return _with_upload(replace(declared, **fields), request)


def _with_upload(declared: Input, request: Request) -> Input:
    may_have_its_own = request.reference and request.reference.language == "torch"
    if declared.given and not (request.uploads or may_have_its_own):
        raise SpecError(f"{declared.field}.given", "needs the tensor; post it as -F inputs=@FILE")
    return declared
