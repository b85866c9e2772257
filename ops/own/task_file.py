"""The text of a task file.

KernelBench's has a module, `get_inputs`, and sizes at module level. GPU MODE's has `ref_kernel`, and `generate_input`,
which takes the sizes. A size is named like its variable. One in a tuple or a list is named like `input_shape[0]`.
"""

import ast
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

_NAMED_CALLS = 4
_LIBRARIES = ("torch", "nn", "F")
_PLUMBING = re.compile(r"parameter|sequential|module\w*|rand\w*|zeros\w*|ones\w*|empty\w*|tensor|no_grad|\w+_")
_OPERATORS: dict[type, str] = {ast.MatMult: "matmul", ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_LITERAL = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Tuple, ast.List, ast.Load)


def statements(source: str) -> list[ast.stmt]:
    """None of a source that can't be parsed. Whoever runs it reports that."""
    try:
        return ast.parse(source.removeprefix("\ufeff")).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def defines(source: str, name: str) -> bool:
    """At module level, as far as the text shows."""
    return bool(
        re.search(rf"^\ufeff?(?:(?:def|class)\s+{name}\b|{name}\s*[:=]|from .* import .*\b{name}\b)", source, re.M)
    )


def is_task(source: str) -> bool:
    return defines(source, "get_inputs") or defines(source, "generate_input")


def may_shrink(source: str) -> bool:
    """The caller gives GPU MODE's sizes. What its files set at module level is part of the problem."""
    return defines(source, "get_inputs")


def default_entry(source: str) -> str:
    return next((name for name in ("Model", "reference", "ref_kernel") if defines(source, name)), "reference")


def title(source: str) -> str:
    """The first PyTorch layers and functions that its model uses, as in `conv2d+relu`."""
    classes = [
        each
        for each in statements(source)
        if isinstance(each, ast.ClassDef) or getattr(each, "name", "") == "ref_kernel"
    ]
    calls = [node.func for each in classes for node in ast.walk(each) if isinstance(node, ast.Call)]
    names = [
        each.attr.lower()
        for each in sorted(calls, key=lambda each: (each.lineno, -each.col_offset))
        if isinstance(each, ast.Attribute) and _root(each) in _LIBRARIES and not _PLUMBING.fullmatch(each.attr.lower())
    ]
    operators = (_OPERATORS.get(type(node)) for each in classes for node in ast.walk(each))
    return "+".join([*dict.fromkeys(names or filter(None, operators))][:_NAMED_CALLS])


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _assignments(source: str) -> Iterator[tuple[ast.stmt, ast.expr, ast.expr]]:
    for each in statements(source):
        if isinstance(each, ast.Assign):
            yield from ((each, target, each.value) for target in each.targets)
        elif isinstance(each, ast.AnnAssign) and each.value:
            yield each, each.target, each.value


def _bound(target: ast.expr) -> list[str]:
    return [each.id for each in ast.walk(target) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]


def variables(source: str) -> list[str]:
    """Those that `sizes` may name."""
    makers = [
        each for each in statements(source) if isinstance(each, ast.FunctionDef) and each.name == "generate_input"
    ]
    taken = [each.arg for maker in makers for each in (*maker.args.args, *maker.args.kwonlyargs)]
    return list(dict.fromkeys([*taken, *(name for _, target, _ in _assignments(source) for name in _bound(target))]))


def written_sizes(source: str) -> dict[str, int]:
    """The integers that are written out, and so follow from no other. It computes them: call it confined."""
    found: dict[str, dict[str, int]] = {}

    def assign(target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            found[target.id] = _integers(target.id, value)
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple | ast.List):
            for pair in zip(target.elts, value.elts, strict=False):
                assign(*pair)

    for _, target, value in _assignments(source):
        assign(target, value)
    return {name: size for each in found.values() for name, size in each.items()}


def _integers(name: str, node: ast.expr) -> dict[str, int]:
    value = [*map(_literal, node.elts)] if isinstance(node, ast.Tuple | ast.List) else _literal(node)
    named: dict[str, object] = {name: value}
    if isinstance(value, tuple | list):
        named = {f"{name}[{at}]": each for at, each in enumerate(value)}
    return {name: each for name, each in named.items() if type(each) is int}


def _literal(node: ast.expr) -> object:
    with contextlib.suppress(ArithmeticError, TypeError):
        if all(isinstance(each, _LITERAL) for each in ast.walk(node)):
            return eval(compile(ast.Expression(node), "<size>", "eval"))
    return None


def place_of(size: str) -> tuple[str, int | None]:
    """A size's variable, and its index in that."""
    variable, _, index = size.removesuffix("]").partition("[")
    return variable, int(index) if index else None


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def with_sizes(source: str, sizes: Mapping[str, int]) -> str:
    """The source with other values for those of `sizes` that it sets. Derived sizes follow, and no line moves."""
    wanted: defaultdict[str, dict[int | None, int]] = defaultdict(dict)
    for name, size in sizes.items():
        variable, index = place_of(name)
        wanted[variable][index] = size
    lines = source.removeprefix("\ufeff").encode().splitlines(keepends=True)
    for statement, target, _ in reversed([*_assignments(source)] if sizes else []):
        added = "".join(f"; {name} = {_value(name, wanted[name])}" for name in _bound(target) if name in wanted)
        row, column = (statement.end_lineno or 1) - 1, statement.end_col_offset
        lines[row] = lines[row][:column] + added.encode() + lines[row][column:]
    return b"".join(lines).decode()


def _value(variable: str, sizes: Mapping[int | None, int]) -> str:
    if None in sizes:
        return str(sizes[None])
    return f"type({variable})({sizes}.get(*each) for each in enumerate({variable}))"
