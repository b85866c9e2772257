"""Which combinations of a `tune` to try."""

import math
import random
import time
from collections.abc import Iterator

from app.backends.base import Backend, Define
from app.planning.expressions import evaluate
from app.planning.signature import Scope
from app.schemas.kernel import Kernel
from app.schemas.request import Request
from ops import Case, SpecError

_MOST_DRAWS = 20_000


def space_size(request: Request) -> int:
    return math.prod(map(len, request.tune.values()))


def most_candidates(request: Request) -> int:
    return min(space_size(request), request.budget) if request.tune else 0


def combinations(
    request: Request, case: Case, kernel: Kernel, backend: Backend, seed: int, deadline: float
) -> Iterator[tuple[int, dict[str, Define]]]:
    """Those that meet the restrictions, or a seeded sample of them, each with its place among all combinations.

    It stops early once `thread_time` has passed the deadline.
    """
    if not request.tune:
        if request.restrictions:
            raise SpecError("restrictions", "needs `tune`, whose combinations it restricts")
        return
    for name, values in request.tune.items():
        if name in case.shapes or name in case.attrs:
            raise SpecError(f"tune.{name}", "is also the name of a tensor or an attr; give the define another")
        if len(set(map(repr, values))) < len(values):
            raise SpecError(f"tune.{name}", "lists a value twice")
    chosen: set[int] = set()
    for number in _shuffled(space_size(request), random.Random(seed)):
        defines = _combination(request, number)
        scope = Scope(case, kernel.with_defines(defines), backend)
        meets = all(evaluate(text, scope, f"restrictions[{at}]") for at, text in enumerate(request.restrictions))
        if meets and number not in chosen:
            chosen.add(number)
            yield number, defines
        if len(chosen) == request.budget or time.thread_time() > deadline:
            return
    if not chosen:
        raise SpecError("restrictions", f"none of {min(space_size(request), _MOST_DRAWS):,} combinations meets them")


def _shuffled(count: int, generator: random.Random) -> Iterator[int]:
    if count <= _MOST_DRAWS:
        return iter(generator.sample(range(count), count))
    return (generator.randrange(count) for _ in range(_MOST_DRAWS))


def _combination(request: Request, number: int) -> dict[str, Define]:
    defines: dict[str, Define] = {}
    for name, values in reversed(request.tune.items()):
        number, position = divmod(number, len(values))
        defines = {name: values[position], **defines}
    return defines
