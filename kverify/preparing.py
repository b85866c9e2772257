"""From a call's arguments to what is posted."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import EllipsisType
from typing import Any, Unpack

from kverify import languages, tensors
from kverify.callables import packing
from kverify.callables.calls import Call
from kverify.client import Upload
from kverify.errors import RequestError
from kverify.keywords import Code, KernelKeywords, Keywords
from kverify.places import Places
from kverify.projects.collecting import from_file, from_python

_PATH = re.compile(r"[^\n(){};=]*\.[\w+]{1,5}|[\w./\\-]+")
_PYTHON = re.compile(r"^(?:def \w+\(|class \w+.*:$|import \w|from [\w.]+ import )", re.MULTILINE)


@dataclass(frozen=True)
class Request:
    """All that a call sends, as it stood when the call was made."""

    spec: dict[str, Any]
    """The JSON that `POST /verify` gets."""
    server: str | None = field(repr=False)
    uploads: list[Upload] = field(repr=False)
    places: dict[str, Places] = field(repr=False)
    notes: list[str] = field(repr=False)
    """For its result, on what did not travel."""


def prepare(kernel: Code | EllipsisType = ..., **keywords: Unpack[Keywords]) -> Request:
    """What `verify` would send. Nothing runs. Raises `RequestError`."""
    if kernel is None:  # as after a failed import, when the bundled kernel's pass would be taken for the caller's
        raise RequestError("kernel", "is None; to verify an op's bundled kernel, leave it out")
    spec: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    server = spec.pop("server", None) or os.environ.get("KVERIFY_SERVER")
    own = {name: spec.pop(name) for name in KernelKeywords.__annotations__ if name in spec}
    reference, baseline = (spec.pop(name, None) for name in ("reference", "baseline"))
    given = {"reference": reference, "kernel": None if kernel is ... else kernel, "baseline": baseline}
    inputs, expected, check = (spec.pop(name, None) for name in ("inputs", "expected", "check"))
    more = {"reference": {"check": check} if check else {}, "kernel": own, "baseline": {}}
    if callable(check) and not callable(reference):
        raise RequestError("check", "needs a function as `reference`; with a source, name a function in that source")
    call = _call(reference, inputs, spec)
    parameters = _uploaded_parameters(reference, call)
    uploaded = {name: each for name, each in (call.tensors if call else {}).items() if each is not ...} | parameters
    places, uploads = {}, _uploads("inputs", uploaded) + _uploads("expected", _by_name(expected))
    for holder, code in given.items():
        if callable(code) and holder == "reference":
            spec[holder], places[holder] = packing.as_reference(
                code, more[holder], call, [*parameters.values()], kernel
            )
        elif callable(code):
            blank = _replaced_parameters(code, reference)
            spec[holder], places[holder] = packing.as_kernel(code, holder, more[holder], spec, call or Call(), blank)
        elif code is not None or more[holder]:
            places[holder] = _add_text_or_file(spec, holder, code, more[holder], uploads)
            if call and call.not_plain and spec[holder].get("language") == "torch":
                raise RequestError(holder, "a source takes only tensors and plain values as `inputs`; pass a function")
    return Request(_as_json(spec), server, uploads, places, _layout_notes(uploaded))


def _layout_notes(inputs: Mapping[str, Any]) -> list[str]:
    strided = [name for name, each in inputs.items() if not tensors.is_contiguous(each)]
    remedy = 'supports={"strides": True} tries other layouts'
    return [f"the kernel got contiguous copies of {', '.join(strided)}, not your strides; {remedy}"] if strided else []


def _call(reference: Any, inputs: Any, spec: dict[str, Any]) -> Call | None:
    """Puts its shapes and attrs in the spec. None for a task, which has its own inputs."""
    for name in ("shapes", "attrs"):
        if not isinstance(spec.get(name, {}), Mapping):
            raise RequestError(name, f"expected a dict, got {spec[name]!r:.80}")
    declared = dict.fromkeys(spec.get("shapes", ()), ...) | dict(spec.get("attrs", {}))
    if not callable(reference):
        call = Call.of(() if inputs is None else inputs, None, {})
        if (reference is not None or "op" in spec) and (others := call.not_plain):
            problem = (
                "expected a tensor, or a finite number, a text or a list of them, unless `reference` is a function"
            )
            raise RequestError(f"inputs.{others[0]}", problem)
        attrs = dict(spec.get("attrs", {})) | call.attrs
    elif inputs is None and not {"shape", "shapes"} & spec.keys() and packing.task_functions(reference):
        return None
    else:
        call = Call.of({} if inputs is None else inputs, reference, declared)
        shapes = {name: list(each.shape) for name, each in call.tensors.items() if each is not ...}
        first = dict.fromkeys(list(call.tensors)[:1], spec.pop("shape")) if "shape" in spec and call.tensors else {}
        known = shapes | first | dict(spec.get("shapes", {}))
        if missing := [name for name in call.tensors if name not in known]:
            raise RequestError(
                f"shapes.{missing[0]}", f"is required, or else `inputs`: the reference takes {missing[0]}"
            )
        spec["shapes"] = {name: known[name] for name in call.tensors}
        attrs = call.attrs  # any other value is written into the sources
    spec.pop("attrs", None)
    spec |= {"attrs": attrs} if attrs else {}
    return call


def _uploaded_parameters(reference: Any, call: Call | None) -> dict[str, Any]:
    """They are inputs to the service, named after their paths. It makes others where it makes the inputs too."""
    if not tensors.is_module(reference) or not call or not any(each is not ... for each in call.tensors.values()):
        return {}
    named = {
        re.sub(r"^(?=\d)", "p", path.replace(".", "_").lstrip("_")): each for path, each in reference.named_parameters()
    }
    return {name: each for name, each in named.items() if name not in call.tensors | call.attrs}


def _replaced_parameters(kernel: Any, reference: Any) -> list[Any]:
    """A kernel's module gets the reference's parameters, so its own values need not travel."""
    if not tensors.is_module(kernel) or not tensors.is_module(reference):
        return []
    own, theirs = ([each.shape for each in module.parameters()] for module in (kernel, reference))
    return list(kernel.parameters()) if own == theirs else []


def _by_name(expected: Any) -> dict[str, Any]:
    if isinstance(expected, Mapping | None):
        return dict(expected or {})
    return {f"arr_{at}": each for at, each in enumerate(expected if isinstance(expected, tuple | list) else [expected])}


def _uploads(part: str, named: Mapping[str, Any]) -> list[Upload]:
    return [(part, (f"{part}.safetensors", tensors.packed(named, part)))] if named else []


def _add_text_or_file(
    spec: dict[str, Any], holder: str, code: Any, more: Mapping[str, Any], uploads: list[Upload]
) -> Places:
    if isinstance(code, os.PathLike) or (isinstance(code, str) and _PATH.fullmatch(code)):
        fields: dict[str, Any] = {"file": code}
    elif isinstance(code, str):
        fields = {"source": code}
    elif isinstance(code, Mapping | None):
        fields = {"bundled": True} if code is None and holder == "kernel" else dict(code or {})
    else:
        raise RequestError(holder, f"expected a function, a module, a path or a source, got {code!r:.80}")
    fields |= more
    if "file" in fields:
        collected = from_file(Path(fields["file"]), holder, fields, spec)
        uploads += collected.uploads
    elif isinstance(code, str) and (holder == "reference" or _is_python(code, fields)):
        collected = from_python(code, holder, fields, [Path.cwd()])
        collected.fields = languages.with_language(holder, ".py", collected.fields, spec)
    else:
        spec[holder] = fields
        return Places()
    spec[holder] = collected.fields
    return Places(collected.origins)


def _is_python(text: str, fields: Mapping[str, Any]) -> bool:
    if "language" in fields:
        return str(fields["language"]).lower() in languages.IN_PYTHON
    return bool(_PYTHON.search(text))


def _as_json(spec: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if (name := tensors.dtype_name(value)) is not value:
            return name
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, set | frozenset | range):
            return sorted(value)
        if type(value).__name__ == "device":
            return str(value)
        return value.tolist()

    made = {}
    for name, value in spec.items():
        try:
            made[name] = json.loads(json.dumps(value, default=plain))
        except (TypeError, ValueError, AttributeError):
            raise RequestError(name, f"expected numbers, text, or lists and dicts of them, got {value!r:.80}") from None
    return made
