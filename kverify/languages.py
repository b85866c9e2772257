"""The language of a source whose request names none."""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

BY_SUFFIX = {
    ".c": "c",
    ".cc": "cpp",
    ".cpp": "cpp",
    ".cxx": "cpp",
    ".hpp": "cpp",
    ".cu": "cuda",
    ".cuh": "cuda",
    ".cl": "opencl",
    ".py": "python",
}
IN_PYTHON = ("python", "py", "torch", "pytorch", "triton", "tvm")

_COMPILER = re.compile(r"^(?:import|from) (triton|tvm)\b", re.MULTILINE)
_TORCH = re.compile(r"^(?:import|from) torch\b", re.MULTILINE)
_CANDIDATE = re.compile(r"^(?:class ModelNew\b|ModelNew *=)", re.MULTILINE)
_OF_TENSORS = {"cpu", "cuda", "is_cuda", "detach", "contiguous", "data_ptr", "numel", "numpy", "to", "new_empty"}
_LAUNCH_FIELDS = ("args", "grid", "block")


def with_language(holder: str, suffix: str, fields: Mapping[str, Any], request: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a kernel or a reference, whose `source` came from a file with this ending."""
    if "language" in fields:
        return dict(fields)
    source = fields["source"]
    language = _of_reference(source) if holder == "reference" else _of_kernel(source, suffix, fields, request)
    return {"language": language, **fields}


def converts_arrays(source: str) -> bool:
    """A NumPy kernel or reference may use PyTorch too, but it has to do that, and takes no argument for a tensor."""
    if ".from_numpy(" not in source:
        return False
    nodes = [node for each in _body(source) for node in ast.walk(each)]
    given = {each.arg for each in nodes if isinstance(each, ast.arg)}
    assigned = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return not any(
        isinstance(each, ast.Attribute)
        and each.attr in _OF_TENSORS
        and getattr(each.value, "id", "") in given - assigned
        for each in nodes
    )


def _body(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _of_reference(source: str) -> str:
    # KernelBench's form, or FlashInfer-Bench's.
    is_task = re.search(r"^def get_inputs\(|\A\s*\{", source, re.MULTILINE)
    return "torch" if is_task or (_TORCH.search(source) and not converts_arrays(source)) else "python"


def _of_kernel(source: str, suffix: str, fields: Mapping[str, Any], request: Mapping[str, Any]) -> str:
    if (language := BY_SUFFIX.get(suffix.lower(), "c")) != "python":
        return language
    compiler = found[1] if (found := _COMPILER.search(source)) else "python"
    if compiler == "tvm" or any(map(fields.get, _LAUNCH_FIELDS)):
        return compiler
    if _CANDIDATE.search(source) and not fields.get("entry"):
        return "torch"
    beside_torch = isinstance(reference := request.get("reference"), dict) and reference.get("language") == "torch"
    if not beside_torch and (converts_arrays(source) or not _TORCH.search(source)):
        return compiler
    names = [fields["entry"]] if fields.get("entry") else ["kernel", request.get("op")]
    returning = _returning(source, names)
    return "torch" if (beside_torch if returning is None else returning) else compiler


def _returning(source: str, names: list[Any]) -> bool | None:
    """Whether the entry returns its outputs. With no such name, whether one of several could. None if it is unseen."""
    defined = {each.name: each for each in _body(source) if isinstance(each, ast.FunctionDef | ast.ClassDef)}
    named = [defined[name] for name in names if isinstance(name, str) and name in defined]
    if not named and (len(names) == 1 or not defined):
        return None
    return any(isinstance(each, ast.ClassDef) or returns_outputs(each) for each in named[:1] or defined.values())


def returns_outputs(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> bool:
    """As opposed to writing them through its arguments."""
    required = function.args.args[: len(function.args.args) - len(function.args.defaults)]
    if any(each.arg == "out" for each in required):
        return False
    if isinstance(function, ast.Lambda):
        return True
    is_jit = any(re.search(r"\b(triton\.jit|^jit)\b", ast.unparse(each)) for each in function.decorator_list)
    return not is_jit and any(isinstance(each, ast.Return) and each.value for each in _own_nodes(function))


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.excepthandler | ast.match_case) and not isinstance(child, ast.FunctionDef):
            yield child
            yield from _own_nodes(child)
