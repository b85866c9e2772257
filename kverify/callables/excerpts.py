"""A definition or a statement, cut out of its file line for line."""

import ast
import copy
import dis
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType

from kverify.callables.scopes import File, first_line

Node = ast.stmt | ast.expr


def undecorated(node: Node) -> Node:
    bare = copy.copy(node)
    if isinstance(bare, ast.FunctionDef | ast.AsyncFunctionDef):
        bare.decorator_list = []
    return bare


def text_of(node: Node, file: File, replaced: Mapping[ast.expr, str], indent: str = "") -> str:
    """At another indentation. The lines within a string stay as they are."""
    first, last = first_line(node), node.end_lineno or node.lineno
    # Columns count bytes.
    lines = [each.encode() for each in file.text.split("\n")[first - 1 : last]]
    lines[-1] = lines[-1][: node.end_col_offset]
    within_text = {
        line - first
        for each in ast.walk(node)
        if isinstance(each, ast.Constant | ast.JoinedStr)
        for line in range(each.lineno + 1, (each.end_lineno or 0) + 1)
    }
    for old in sorted(replaced, key=lambda each: (each.lineno, each.col_offset), reverse=True):
        start, end = old.lineno - first, (old.end_lineno or old.lineno) - first
        whole = lines[start][: old.col_offset] + replaced[old].encode() + lines[end][old.end_col_offset :]
        lines[start : end + 1] = [whole, *[b""] * (end - start)]
    margin = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
    lines[0] = margin + lines[0][node.col_offset :]
    return "\n".join(
        line.decode() if at in within_text or not line.strip() else indent + line.removeprefix(margin).decode()
        for at, line in enumerate(lines)
    )


class _WithoutNonlocals(ast.NodeTransformer):
    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.AST:
        return ast.copy_location(ast.Global(node.names), node)


def free_names(node: Node, replaced: Mapping[ast.expr, str]) -> dict[str, bool]:
    """Each name that it takes from around it, and whether that is needed as soon as it is defined."""
    left_out = {id(each): ast.copy_location(ast.Constant(None), each) for each in replaced}
    own = _WithoutNonlocals().visit(copy.deepcopy(node, left_out))
    statement = own if isinstance(own, ast.stmt) else ast.copy_location(ast.Expr(own), own)
    names: dict[str, bool] = {}
    for code in _codes(compile(ast.Module([statement], []), "<excerpt>", "exec", dont_inherit=True)):
        stored = set()
        for each in dis.get_instructions(code):
            if each.opname == "STORE_NAME":
                stored.add(each.argval)
            elif each.opname in ("LOAD_NAME", "LOAD_GLOBAL") and each.argval not in stored:
                at_once = not code.co_flags & inspect.CO_OPTIMIZED or code.co_name.endswith("comp>")
                names[each.argval] = names.get(each.argval, False) or at_once
    return {name: at_once for name, at_once in names.items() if not name.startswith("__") or not name.endswith("__")}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _codes(each)


def nonlocals(node: Node) -> set[str]:
    return {name for each in ast.walk(node) if isinstance(each, ast.Nonlocal) for name in each.names}


def dotted(node: ast.AST) -> list[str]:
    """The parts of `a.b.c`, or of a call of it. Empty for anything else."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(value, name) if isinstance(value, ast.Name | ast.Attribute) and (start := dotted(value)):
            return [*start, name]
        case ast.Call(function):
            return dotted(function)
    return []


def uses_of(name: str, node: ast.AST) -> list[list[str]]:
    """For each mention of a name, the attributes that follow it."""
    if isinstance(node, ast.Name | ast.Attribute) and (parts := dotted(node)):
        return [parts[1:]] if parts[0] == name else []
    return [each for child in ast.iter_child_nodes(node) for each in uses_of(name, child)]


def completes(statement: ast.stmt, name: str) -> bool:
    """Whether it registers something for a name, as a custom op's gradient and its fake are."""
    if isinstance(statement, ast.FunctionDef):
        calls = statement.decorator_list
    else:
        calls = [statement.value] if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call) else []
    for call in calls:
        parts, first = dotted(call), dotted(call.args[0]) if isinstance(call, ast.Call) and call.args else []
        if len(parts) > 1 and parts[-1].startswith("register") and name in (parts[0], *first[:1]):
            return True
    return False
