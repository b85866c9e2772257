"""Turns a kernel and the functions that it calls into one flat program. Every call is inlined."""

import math
import re
from dataclasses import dataclass, field

from app.virtual_gpu.datatypes import DTYPES
from app.virtual_gpu.errors import MALFORMED, UnsupportedError
from app.virtual_gpu.merging import with_merged_products
from app.virtual_gpu.parser import Function, Scope, Source, Statement, Variable
from app.virtual_gpu.program import (
    DYNAMIC_SHARED_START,
    Address,
    Instruction,
    Operand,
    Program,
    Region,
    Register,
    aligned,
    literal,
)
from app.virtual_gpu.special_registers import CLOCKS, NAMES

_GAP = 256  # between shared arrays, so that running over the end of one is seen
_RESERVED = Region("the scratch space of cooperative groups", 128, 640)
_MOST_INSTRUCTIONS = 400_000
_DEEPEST_RECURSION = 64
_RECURSIVE_INSTRUCTIONS = 30_000
_NO_RESULT = {"st", "red", "bra", "brx", "cp", "nanosleep", "prefetch", "prefetchu", "bar", "barrier", "pmevent"}
_OFFSET = re.compile(r"([^+\-\s]+)\s*(?:\+?\s*(-?\s*\w+))?")


@dataclass
class _Frame:
    """One inlined call."""

    callers: tuple[str, ...]
    top: int
    line: int = 0
    places: dict[Variable, Address] = field(default_factory=dict)
    registers: dict[tuple[Scope, str], Register] = field(default_factory=dict)


def _registers_in(operand: Operand) -> list[int]:
    if isinstance(operand, Register):
        return [operand.number]
    if isinstance(operand, Address):
        return _registers_in(operand.base)
    return [number for each in operand for number in _registers_in(each)] if isinstance(operand, list) else []


def _deepest(function: Function) -> float:
    """How far a recursion is unrolled. One that calls itself several times grows quickly."""
    calls = sum(each.opcode.startswith("call") and function.name in each.operands for each in function.statements)
    copies = max(_RECURSIVE_INSTRUCTIONS / len(function.statements), 2)
    return math.log(copies, calls) if calls > 1 else min(copies, _DEEPEST_RECURSION)


def _mark_loads(program: Program) -> None:
    """A volatile load that a branch depends on may poll a flag. A plain one before a swap is only its first guess."""
    swapped = [each.operands[1:2] for each in program.instructions if each.name == "atom" and each.option("cas")]
    for each in program.instructions:
        if each.name != "ld":
            continue
        if each.option("volatile", "cv") and not program.deciding.registers.isdisjoint(each.writes):
            each.modifiers.insert(0, "relaxed")
        elif each.operands[1:2] in swapped and not each.option("acquire", "volatile", "cv", "cg"):
            each.modifiers.insert(0, "guess")


class Linker:
    def __init__(self, source: Source, places: dict[Variable, Address], dynamic_shared_bytes: int) -> None:
        self._source = source
        self._places = dict(places)
        self._shared_top = DYNAMIC_SHARED_START + dynamic_shared_bytes
        self._program = Program()

    def link(self, kernel: Function) -> Program:
        self._inline(kernel, _Frame((kernel.name,), 0))
        self._emit(Instruction("exit", [], [], None, 0))
        self._program.instructions = with_merged_products(self._program.instructions)
        self._program.is_triton = self._source.is_python and kernel.limit("reqntid") is not None
        _mark_loads(self._program)
        return self._program

    def _emit(self, instruction: Instruction) -> Instruction:
        operands = instruction.operands
        has_result = instruction.name not in _NO_RESULT or (instruction.name[:3] == "bar" and instruction.option("red"))
        if has_result and operands and not isinstance(operands[0], Address):
            instruction.writes = _registers_in(operands[0])
            operands = operands[1:]
        instruction.reads = _registers_in([*operands, instruction.guard])
        self._program.instructions.append(instruction)
        if len(self._program.instructions) > _MOST_INSTRUCTIONS:
            raise UnsupportedError(f"the virtual GPU takes at most {_MOST_INSTRUCTIONS:,} instructions in a kernel")
        return instruction

    def _inline(self, function: Function, frame: _Frame) -> None:
        starts, jumps = [], []
        for statement in function.statements:
            starts.append(len(self._program.instructions))
            name, *modifiers = statement.opcode.replace("::cta", "").split(".")
            line, guard = statement.line or frame.line, None
            try:
                guard = self._operand(statement.guard, statement.scope, frame) if statement.guard else None
                if name in ("bra", "brx") or (name == "ret" and not function.is_entry):
                    index = [self._operand(statement.operands[0], statement.scope, frame)] if name == "brx" else []
                    labels = self._labels(name, statement, function)
                    jumps.append((self._emit(Instruction("bra", [], index, guard, line)), labels))
                elif name == "call":
                    self._call(statement, guard, line, frame)
                elif name == "mov" and statement.operands[1] in CLOCKS:
                    result = self._operand(statement.operands[0], statement.scope, frame)
                    self._emit(Instruction("clock", modifiers, [result], guard, line))
                elif name != "branchtargets":
                    operands = [self._operand(each, statement.scope, frame) for each in statement.operands]
                    if "param" in modifiers:
                        modifiers[modifiers.index("param")] = "const" if function.is_entry else "local"
                    self._emit(Instruction("exit" if name == "ret" else name, modifiers, operands, guard, line))
            except MALFORMED:
                text = f"{statement.opcode} {', '.join(statement.operands)}"
                self._emit(Instruction("unsupported", [" ".join(text.split())[:120]], [], guard, line))
        starts.append(len(self._program.instructions))
        for instruction, labels in jumps:
            instruction.targets = [starts[each] for each in labels]

    def _labels(self, name: str, statement: Statement, function: Function) -> list[int]:
        def position(label: str) -> int:
            found = statement.scope.find(label.strip())
            if found is None or not isinstance(found[1], int):
                raise LookupError(label)
            return found[1]

        if name == "ret":
            return [len(function.statements)]
        target = position(statement.operands[-1])
        return [position(each) for each in function.statements[target].operands] if name == "brx" else [target]

    def _call(self, statement: Statement, guard: Register | None, line: int, frame: _Frame) -> None:
        texts = list(statement.operands)
        results = self._operand(texts.pop(0), statement.scope, frame, as_place=True) if texts[0][0] == "(" else []
        has_arguments = len(texts) > 1 and texts[1][0] == "("
        arguments = self._operand(texts[1], statement.scope, frame, as_place=True) if has_arguments else []
        skips = []
        if guard:
            skips.append(self._emit(Instruction("bra", [], [], guard._replace(negated=not guard.negated), line)))
        if callee := self._source.functions.get(texts[0]):
            self._enter(callee, results, arguments, line, frame)
        elif statement.scope.find(texts[0]) is None:
            self._emit(Instruction("call", [texts[0]], [None, results, arguments], None, line))
        else:
            pointer, differs = self._operand(texts[0], statement.scope, frame), self._new_register(1)
            for callee in self._source.functions.values():
                fits = (len(callee.results), len(callee.parameters)) == (len(results), len(arguments))
                if fits and callee.name not in frame.callers and not callee.is_entry:
                    number = self._source.function_addresses[callee.name]
                    self._emit(Instruction("setp", ["ne", "u64"], [differs, pointer, number], None, line))
                    other = self._emit(Instruction("bra", [], [], differs, line))
                    self._enter(callee, results, arguments, line, frame)
                    skips.append(self._emit(Instruction("bra", [], [], None, line)))
                    other.targets = [len(self._program.instructions)]
            self._emit(Instruction("unsupported", ["call through this pointer"], [], None, line))
        for each in skips:
            each.targets = [len(self._program.instructions)]

    def _enter(self, callee: Function, results: Operand, arguments: Operand, line: int, frame: _Frame) -> None:
        depth = frame.callers.count(callee.name)
        if depth and (depth >= _deepest(callee) or len(self._program.instructions) > _MOST_INSTRUCTIONS // 2):
            self._emit(
                Instruction("unsupported", [f"call of {callee.name} at this depth of recursion"], [], None, line)
            )
            return
        inner = _Frame((*frame.callers, callee.name), frame.top, line)
        for variable, place in zip(callee.results + callee.parameters, results + arguments, strict=True):
            if variable.space != "param" or not isinstance(place, Address):
                raise ValueError(variable.name)
            inner.places[variable] = place
        self._inline(callee, inner)

    def _new_register(self, size: int) -> Register:
        self._program.register_count += 1
        return Register(self._program.register_count - 1, size)

    def _operand(self, text: str, scope: Scope, frame: _Frame, *, as_place: bool = False) -> Operand:
        if known := frame.registers.get((scope, text)):
            return known
        first = text[0]
        if first in "{(":
            parts = [each.strip() for each in text[1:-1].split(",")]
            return [self._operand(each, scope, frame, as_place=as_place) for each in parts if each]
        if first.isdigit() or first == "-":
            return literal(text)
        if "|" in text:
            return [self._operand(each.strip(), scope, frame) for each in text.split("|")]
        if first == "!":
            if not isinstance(predicate := self._operand(text[1:], scope, frame), Register):
                raise ValueError(text)
            return predicate._replace(negated=True)
        if text == "_":
            return None
        found = _OFFSET.fullmatch(text.strip("[] \t"))
        if found is None:
            raise ValueError(text)
        base = literal(found[1]) if found[1][0].isdigit() else self._named(found[1], scope, frame)
        offset = int(found[2].replace(" ", ""), 0) if found[2] else 0
        if isinstance(base, Address):
            return base._replace(offset=base.offset + offset) if first == "[" or as_place else base.offset + offset
        if first == "[":
            return Address(base, offset, None) if isinstance(base, Register) else Address(None, base + offset, None)
        if offset:
            raise ValueError(text)
        return base

    def _named(self, name: str, scope: Scope, frame: _Frame) -> Operand:
        found = scope.find(name)
        if found is None:
            if name == "WARP_SZ":
                return 32
            if name.startswith("%reserved_smem_offset_"):
                if _RESERVED not in self._program.shared:
                    self._program.shared.append(_RESERVED)
                return _RESERVED.start + _RESERVED.size * name.endswith(("end", "cap"))
            if name not in NAMES:
                return self._source.function_addresses[name]
            if name not in self._program.specials:
                self._program.specials[name] = self._new_register(4)
            return self._program.specials[name]
        owner, variable = found
        if isinstance(variable, int):
            raise LookupError(name)
        if variable.space == "reg":
            if variable.size != DTYPES[variable.type].itemsize:
                raise ValueError(name)
            if (owner, name) not in frame.registers:
                frame.registers[owner, name] = self._new_register(variable.size)
            return frame.registers[owner, name]
        return self._places.get(variable) or frame.places.get(variable) or self._allocate(variable, frame)

    def _allocate(self, variable: Variable, frame: _Frame) -> Address:
        if variable.space != "shared":
            start = aligned(frame.top, max(variable.alignment, 8))
            frame.top = start + variable.size
            self._program.local_bytes = max(self._program.local_bytes, aligned(frame.top, 16))
            frame.places[variable] = Address(None, start, "local")
            return frame.places[variable]
        if variable.is_dynamic:
            self._program.dynamic_shared, start = variable.name, DYNAMIC_SHARED_START
        else:
            start = aligned(self._shared_top + _GAP, max(min(variable.alignment, 1024), 128))
            size = aligned(variable.size, min(variable.alignment, 16))  # compilers widen loads as far as that
            self._program.shared.append(Region(variable.name, start, size))
            self._shared_top = start + size
        self._places[variable] = Address(None, start, "shared")
        return self._places[variable]
