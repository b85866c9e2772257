"""How NumPy calls find their rules."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Rule = TypeVar("Rule", bound=Callable[..., Any])

# By name, so that SciPy's ufuncs have rules without being imported here.
_RULES: dict[str, Callable[..., Any]] = {}


class UnboundedCallError(TypeError):
    """A reference made a call for which no bound can be derived."""


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register the rule for these NumPy calls. A ufunc's rule gets the ufunc, then its operands as `Bounded`."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, function))
        return function

    return register


def apply(name: str, *args: Any, **options: Any) -> Any:
    if name not in _RULES:
        raise UnboundedCallError(f"no error bound is known for {name}")
    try:
        return _RULES[name](*args, **options)
    except TypeError:
        try:
            inspect.signature(_RULES[name]).bind(*args, **options)
        except TypeError as mismatch:
            raise UnboundedCallError(f"no error bound is known for this form of {name}: {mismatch}") from None
        raise


def bounded_calls() -> list[str]:
    return sorted(_RULES)
