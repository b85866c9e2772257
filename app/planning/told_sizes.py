"""Which of a case's sizes a kernel is told, going by its `args` and its launch fields. Others may be built into it."""

import ast
import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from app.planning.expressions import evaluate, nodes_of, parsed
from app.planning.plan import Plan
from app.schemas.kernel import Supports
from ops.layout import Free
from ops.own.case import OwnCase, Place

_EXACT = (ast.Attribute, ast.Subscript, ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Load, ast.USub)
_EXACT_SIGNS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.LShift, ast.RShift)
_LOOP = re.compile(r"^[ \t]++(for|while)\b", re.MULTILINE)
_LARGEST_FACTOR = 1 << 16
_LEAST_TELLING_CONSTANT = 3  # smaller ones are flags and counts


class ToldSizes:
    def __init__(self, plan: Plan) -> None:
        kernel = plan.kernel
        self._plan = plan
        self._case = plan.case
        self._scope = plan.scope(plan.case)
        self._args = [parsed(arg.expression) for arg in plan.args if arg.expression]
        self._grid, self._block = _trees(kernel.grid or ()), _trees(kernel.block or ())
        self._defines = _trees(each for each in kernel.defines.values() if str(each).startswith("="))

    @cached_property
    def free(self) -> set[Place]:
        """The size variables that may change."""
        case, backend = self._case, self._plan.backend
        told = set(case.size_variables) if backend.takes_tensors or backend.passes_shapes else self._told()
        constants = {tree.value for tree in self._args if isinstance(tree, ast.Constant)}
        built_in = [*filter(self._is_exact, self._defines), *self._block, *_trees(self._plan.kernel.supports.fixed)]
        # A constant that equals a size may well be that size.
        return {
            each for each in told if self._size(each) < _LEAST_TELLING_CONSTANT or self._size(each) not in constants
        } - self._variables_in(built_in)

    def supports(self) -> Supports:
        """The kernel's own claims, narrowed to the shapes that it can be told."""
        kernel, free = self._plan.kernel, self.free
        fixed = [_text(each) for each in self._case.size_variables if each not in free]
        multiple_of = {}
        for whole, divisor in (each for tree in (*self._args, *self._grid) for each in _divisions(tree)):
            if self._divides(whole, divisor):
                fixed.append(f"({whole}) % ({divisor})")
                if divisor.isdecimal() and int(divisor) <= _LARGEST_FACTOR:
                    multiple_of[whole] = int(divisor)
        # A grid of constants covers no more than it does now, and shared memory runs out.
        has_constant_grid = kernel.grid and not any(
            isinstance(each, ast.Name) and each.id not in kernel.defines for each in _nodes(self._grid)
        )
        capped = free if has_constant_grid else self._variables_in(_trees([kernel.shared_bytes]))
        own = kernel.supports
        at_most = self._within_one_tile(free) | own.at_most | {_text(each): self._size(each) for each in capped}
        changed = {"fixed": [*own.fixed, *fixed], "multiple_of": multiple_of | own.multiple_of, "at_most": at_most}
        return own.model_copy(update=changed)

    def _within_one_tile(self, free: set[Place]) -> dict[str, int]:
        """A Triton kernel with no loop holds a row in one tile, which its caller sizes to fit."""
        kernel = self._plan.kernel
        if kernel.language != "triton" or any(map(_LOOP.search, (kernel.source, *kernel.files.values()))):
            return {}
        tiles = sorted(each for name in kernel.defines if type(each := self._scope[name]) is int)
        return {
            _text(each): tile
            for each in free - self._variables_in(self._grid)
            if (tile := next((tile for tile in tiles if tile >= self._size(each)), None))
        }

    def _told(self) -> set[Place]:
        products = [self._variables_in([tree]) for tree in self._args if self._is_exact(tree)]
        told = {each for product in products if len(product) == 1 for each in product}
        if told:  # a kernel that is told its rows' length may get their number as its grid
            products += [
                self._free_in_product(self._variables_in([each])) for each in self._grid if self._is_exact(each)
            ]
        for _ in products:  # `x.size` and `x.shape[1]` tell `x.shape[0]`
            unknown = [{each for each in product - told if self._size(each) != 1} for product in products]
            if not (found := {each for left in unknown if len(left) == 1 for each in left}):
                return told.union(*map(self._free_in_product, unknown))
            told |= found
        return told

    def _free_in_product(self, variables: set[Place]) -> set[Place]:
        """Where only their product is told: all if the op can't tell them apart, else the number of rows."""
        if not variables:
            return set()
        tensors = [
            [self._variable(name, axis) for axis, size in enumerate(shape) if size != 1]
            for name, shape in self._case.shapes.items()
        ]
        tensors = [axes for axes in tensors if variables.intersection(axes)]
        independent = {(name, axis) for name, axis in variables if isinstance(self._case.layout[name][axis], Free)}
        if not tensors or getattr(self._case.op, "positions", False):
            return set()
        if independent == variables == set(tensors[0]) and all(axes == tensors[0] for axes in tensors):
            return variables
        return {each for each in independent if all(each not in axes[1:] for axes in tensors)}

    def _is_exact(self, tree: ast.expr) -> bool:
        """Whether its value changes with every size that it names."""
        return _has_exact_form(tree) and all(self._divides(*each) for each in _divisions(tree))

    def _divides(self, whole: str, divisor: str) -> bool:
        return evaluate(f"({whole}) % ({divisor}) if ({divisor}) else 1", self._scope, "kernel.args") == 0

    def _variables_in(self, trees: Iterable[ast.expr]) -> set[Place]:
        found = []
        for tensor, axis in (each for tree in trees for each in _sizes_named(tree)):
            rank = len(self._case.shapes.get(tensor, ()))
            if axis is None:
                found += [self._variable(tensor, each) for each in range(rank)]
            elif rank and isinstance(position := evaluate(axis, self._scope, "kernel.args"), int):
                found.append(self._variable(tensor, position % rank))
        return set(filter(None, found))

    def _variable(self, tensor: str, axis: int) -> Place | None:
        """None for a size that is computed from others."""
        case, place = self._case, (tensor, axis)
        if (place := case.ties.get(place, place) if isinstance(case, OwnCase) else place) in case.size_variables:
            return place
        dim = case.layout[tensor][axis]
        shared = (each for each in case.size_variables if case.layout[each[0]][each[1]] is dim)
        return None if isinstance(dim, int) else next(shared, None)

    def _size(self, place: Place) -> int:
        return self._case.shapes[place[0]][place[1]]


def _text(place: Place) -> str:
    return f"{place[0]}.shape[{place[1]}]"


def _trees(given: Iterable[object]) -> list[ast.expr]:
    return [parsed(each.removeprefix("=")) for each in given if isinstance(each, str)]


def _nodes(trees: Iterable[ast.expr]) -> list[ast.AST]:
    return [node for tree in trees for node in nodes_of(tree)]


@lru_cache(maxsize=256)
def _sizes_named(tree: ast.expr) -> list[tuple[str, str | None]]:
    """Each as a tensor, with the expression of an axis or with None for all."""
    found: list[tuple[str, str | None]] = []
    for node in nodes_of(tree):
        match node:
            case ast.Attribute(ast.Name(tensor), "size"):
                found.append((tensor, None))
            case ast.Subscript(ast.Attribute(ast.Name(tensor), "shape"), axis):
                found.append((tensor, ast.unparse(axis)))
    return found


@lru_cache(maxsize=256)
def _has_exact_form(tree: ast.expr) -> bool:
    return all(
        isinstance(node, (*_EXACT, *_EXACT_SIGNS)) and not (isinstance(node, ast.Attribute) and node.attr == "strides")
        for node in nodes_of(tree)
    )


@lru_cache(maxsize=256)
def _divisions(tree: ast.expr) -> list[tuple[str, str]]:
    return list(filter(None, map(_division, nodes_of(tree))))


def _division(node: ast.AST) -> tuple[str, str] | None:
    """What is divided, and by what."""
    match node:
        case ast.BinOp(whole, ast.FloorDiv() | ast.Div(), divisor) if not isinstance(whole, ast.Constant):
            return ast.unparse(whole), ast.unparse(divisor)
        case ast.BinOp(whole, ast.RShift(), places):
            return ast.unparse(whole), f"1 << ({ast.unparse(places)})"
    return None
