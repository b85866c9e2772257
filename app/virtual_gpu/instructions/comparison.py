"""Comparisons and selections."""

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, ELEMENTS, UNSIGNED, Array, is_float, join, split
from app.virtual_gpu.instructions.operands import Formula, Reader, Step, as_list, computes, decodes, reader, writer
from app.virtual_gpu.instructions.rounding import flushed, widened
from app.virtual_gpu.program import Instruction

_RELATIONS: dict[str, Formula] = {
    "eq": np.equal,
    "ne": np.not_equal,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
}
_FLOAT_RELATIONS: dict[str, Formula] = {
    **_RELATIONS,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_CONNECTIVES: dict[str, Formula] = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}
_CLASSES: dict[str, Formula] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & (flushed(a) == a),
    "subnormal": lambda a: np.isfinite(a) & (flushed(a) != a),
}


def _comparison(instruction: Instruction) -> Reader:
    """Packed operands give a last axis of two."""
    kind = instruction.modifiers[-1]
    first, second = (reader(each, DTYPES[kind]) for each in instruction.operands[1:3])
    if not is_float(kind):
        relation = _RELATIONS[instruction.modifiers[0]]
        return lambda batch: relation(first(batch), second(batch))
    relation, flushes = _FLOAT_RELATIONS[instruction.modifiers[0]], "ftz" in instruction.modifiers

    def prepared(value: Array) -> Array:
        value = split(value, ELEMENTS[kind]) if kind in ELEMENTS else value
        return widened(flushed(value) if flushes else value)

    return lambda batch: relation(prepared(first(batch)), prepared(second(batch)))


def _connected(instruction: Instruction) -> Formula:
    name = instruction.option(*_CONNECTIVES)
    if name is None:
        return lambda batch, flags: flags
    other = reader(instruction.operands[3], DTYPES["pred"])
    return lambda batch, flags: _CONNECTIVES[name](flags, other(batch)[..., None] if flags.ndim == 3 else other(batch))


@decodes("setp")
def set_predicate(instruction: Instruction) -> Step | None:
    compare, connect = _comparison(instruction), _connected(instruction)
    writers = [writer(each, DTYPES["pred"]) for each in as_list(instruction.operands[0])]
    if len(writers) == 1 and instruction.modifiers[-1] not in ELEMENTS:
        return lambda batch: writers[0](batch, connect(batch, compare(batch)))

    def step(batch: Batch) -> None:
        flags = compare(batch)
        pair = (flags[..., 0], flags[..., 1]) if flags.ndim == 3 else (flags, ~flags)
        for write, result in zip(writers, [connect(batch, each) for each in pair], strict=False):
            write(batch, result)

    return step


@decodes("set")
def set_value(instruction: Instruction) -> Step | None:
    compare, connect = _comparison(instruction), _connected(instruction)
    kind, source = instruction.types
    write = writer(instruction.operands[0], DTYPES[kind])
    if is_float(kind):
        true = np.ones((), ELEMENTS.get(kind, DTYPES[kind]))
    else:
        true = ~np.zeros((), UNSIGNED[2] if source in ELEMENTS else DTYPES[kind])

    def step(batch: Batch) -> None:
        result = np.where(connect(batch, compare(batch)), true, np.zeros_like(true))
        write(batch, join(result) if source in ELEMENTS else result)

    return step


def _select(a: Array, b: Array, flags: Array) -> Array:
    count = np.count_nonzero(flags)
    if count in (0, flags.size):
        return a if count else b
    x, y = a.view(UNSIGNED[a.itemsize]), b.view(UNSIGNED[a.itemsize])
    return np.asarray((x ^ y) * flags ^ y).view(a.dtype)  # unlike np.where, has no branch to mispredict


@decodes("selp", "slct")
def select(instruction: Instruction) -> Step | None:
    kind = instruction.types[0]
    if instruction.name == "selp":
        return computes(instruction, _select, kind, [kind, kind, "pred"])
    return computes(instruction, lambda a, b, c: _select(a, b, c >= 0), kind, [kind, kind, instruction.types[1]])


@decodes("testp")
def classify(instruction: Instruction) -> Step | None:
    return computes(instruction, _CLASSES[instruction.modifiers[0]], "pred", instruction.types)
