"""The small language of `args`, `defines` and `supports`. It is parsed as Python and walked here, never run."""

import ast
import contextlib
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ops.errors import SpecError, shown, unknown

_LARGEST = 1 << 127
_MOST_NODES = 200


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    size: int
    ndim: int
    strides: tuple[int, ...]
    ctype: str


def _power(base: Any, exponent: Any) -> Any:
    if abs(exponent) > 128:
        raise OverflowError
    return base**exponent


_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: lambda value, places: value * _power(2, operator.index(places)),
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cdiv": lambda a, b: -(-a // b),
    "min": min,
    "max": max,
    "next_power_of_2": lambda size: 1 << max(operator.index(size) - 1, 0).bit_length(),
}


@lru_cache(maxsize=1024)
def parsed(text: str) -> ast.expr:
    tree = ast.parse(text.strip(), mode="eval").body
    if sum(1 for _ in ast.walk(tree)) > _MOST_NODES:
        raise ValueError(f"it has more than {_MOST_NODES} parts")
    return tree


@lru_cache(maxsize=1024)
def nodes_of(tree: ast.expr) -> list[ast.AST]:
    return list(ast.walk(tree))


def evaluate(text: str, names: Mapping[str, Any], field: str) -> bool | int | float | str:
    try:
        value = _value(parsed(text), names)
    except SpecError:
        raise
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error) or "the result is too large"
        raise SpecError(field, f"can't evaluate {shown(text)}: {reason}") from None
    if isinstance(value, int) and abs(value) > _LARGEST:
        raise SpecError(field, f"can't evaluate {shown(text)}: the result is too large")
    if not isinstance(value, bool | int | float | str):
        raise SpecError(field, f"expected {shown(text)} to give one value, as x.shape[0] or x.size does")
    return value


def strides_named(text: str, names: Mapping[str, Any]) -> set[tuple[str, int]]:
    """The (tensor, axis) pairs whose strides an expression reads."""
    found = set()
    for node in nodes_of(parsed(text)):
        match node:
            case ast.Subscript(ast.Attribute(ast.Name(tensor), "strides"), axis):
                # A branch that is not taken may hold anything.
                with contextlib.suppress(LookupError, AttributeError, ValueError, TypeError, ArithmeticError):
                    found.add((tensor, _value(axis, names) % names[tensor].ndim))
    return found


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(bool() | int() | float() | str() as constant):
            return constant
        case ast.Name(name):
            if name not in names:
                raise ValueError(unknown("name", name, names))
            return names[name]
        case ast.Attribute(owner, name):
            tensor = _value(owner, names)
            if not isinstance(tensor, Tensor) or name not in Tensor._fields:
                raise ValueError(f"only tensors have attributes, and those are {', '.join(Tensor._fields)}")
            return getattr(tensor, name)
        case ast.Subscript(owner, index):
            items, position = _value(owner, names), _value(index, names)
            if type(items) is not tuple or not isinstance(position, int) or not -len(items) <= position < len(items):
                raise ValueError(f"{ast.unparse(owner)} has no item {shown(position)}")
            return items[position]
        case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
            return _computed(_ARITHMETIC[type(sign)], [left, right], names)
        case ast.UnaryOp(sign, operand) if type(sign) in _ARITHMETIC:
            return _computed(_ARITHMETIC[type(sign)], [operand], names)
        case ast.Call(ast.Name(function), arguments, []):
            if function not in _FUNCTIONS:
                raise ValueError(unknown("function", function, _FUNCTIONS))
            return _computed(_FUNCTIONS[function], arguments, names)
        case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
            return _COMPARISONS[type(sign)](_value(left, names), _value(right, names))
        case ast.BoolOp(joint, operands):
            return (all if isinstance(joint, ast.And) else any)(_value(each, names) for each in operands)
        case ast.IfExp(condition, if_true, if_false):
            return _value(if_true if _value(condition, names) else if_false, names)
    raise ValueError(f"{ast.unparse(node)} is not allowed in an expression")


def _computed(function: Callable[..., Any], operands: list[ast.expr], names: Mapping[str, Any]) -> Any:
    numbers = [_value(each, names) for each in operands]
    for operand, number in zip(operands, numbers, strict=True):
        if not isinstance(number, int | float):
            raise TypeError(f"{ast.unparse(operand)} is not a number")
    result = function(*numbers)
    if isinstance(result, int) and abs(result) > _LARGEST:
        raise OverflowError
    return result
