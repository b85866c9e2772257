"""Loads a module's variables, and launches its kernels."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from app.virtual_gpu import limits
from app.virtual_gpu.batch import Launch
from app.virtual_gpu.checks.ordering import ACTOR_BITS, Clock, GlobalOrder
from app.virtual_gpu.datatypes import DTYPES, WARP
from app.virtual_gpu.errors import MALFORMED, Fault, UnsupportedError
from app.virtual_gpu.flow import Segment, segments_of
from app.virtual_gpu.grid import run_grid
from app.virtual_gpu.instructions.operands import constant
from app.virtual_gpu.linker import Linker
from app.virtual_gpu.memory.global_memory import Allocation, GlobalMemory
from app.virtual_gpu.memory.heap import Heap
from app.virtual_gpu.parser import Function, Source, Variable
from app.virtual_gpu.program import WINDOW_BYTES, WINDOWS, Address, Program, aligned, literal
from app.virtual_gpu.special_registers import GRID_WORKSPACE, Dimensions

_GAP = 4096
_REFERENCE = re.compile(r"(?:(0x[0-9A-Fa-f]+)\()?(generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?\)?")


@contextlib.contextmanager
def _unsupported_if_malformed(what: str) -> Iterator[None]:
    """Any other exception could pass through a PyTorch kernel's Python, and be taken for its own."""
    try:
        yield
    except MALFORMED as error:
        raise UnsupportedError(f"the virtual GPU can't read {what} in the PTX: {error}") from error


class Module:
    def __init__(self, ptx: str, source_file: str = "kernel.cu", files: Mapping[str, str] | None = None) -> None:
        """`files` has the user's other files: for how each one's path ends, what a fault is to call it."""
        with _unsupported_if_malformed("a declaration"):
            self._source = Source(ptx, source_file, files or {})
            self._places: dict[Variable, Address] = {}
            self._variables = self._load_variables()
        self._linked: dict[tuple[str, int], tuple[Program, list[Segment]]] = {}
        self._heap = Heap()
        np.empty(30 << 20, np.uint8)  # once freed, stops glibc from mapping fresh pages for every register

    def parameters(self, name: str) -> list[tuple[str, int]]:
        """The kind ("f", "u", "s" or "b") and the size in bytes of each."""
        return [(each.type[0], each.size) for each in self._kernel(name).parameters]

    def static_shared_bytes(self, name: str, dynamic_bytes: int) -> int:
        """`dynamic_bytes` only spares linking the kernel again for its launch."""
        return self._link(name, dynamic_bytes)[0].static_shared_bytes

    def variable(self, name: str) -> Allocation:
        found = next((each for each in self._variables if each.name == name), None)
        if found is None:
            raise UnsupportedError(f"the virtual GPU can't find the variable {name} in the PTX")
        return found

    def launch(
        self,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        arguments: Sequence[bytes],
        allocations: Sequence[Allocation],
        *,
        cooperative: bool = True,
    ) -> None:
        kernel = self._kernel(name)
        if [len(each) for each in arguments] != [each.size for each in kernel.parameters]:
            raise ValueError(f"{name} takes arguments of {[each.size for each in kernel.parameters]} bytes")
        grid, block = _dimensions("grid", grid, limits.LARGEST_GRID), _dimensions("block", block, limits.LARGEST_BLOCK)
        program, segments = self._link(name, shared_bytes)
        _check_limits(kernel, program, block, shared_bytes)
        passed = [
            Allocation(
                each.name, WINDOWS["const"] + self._places[each].offset, np.frombuffer(bytearray(value), np.uint8)
            )
            for each, value in zip(kernel.parameters, arguments, strict=True)
        ]
        workspace = Allocation("the grid's barrier", GRID_WORKSPACE, np.zeros(8, np.uint8))
        clock, blocks, warps = Clock(), math.prod(grid), aligned(math.prod(block), WARP) // WARP
        is_checked = blocks * warps > 1 and blocks << (warps - 1).bit_length() <= 1 << ACTOR_BITS
        memory = GlobalMemory(
            [*allocations, *self._variables, *self._heap.blocks.values(), *passed, workspace],
            GlobalOrder(clock, blocks, warps, trusts_warps=program.is_triton) if is_checked else None,
            has_copies=program.is_triton,
        )
        try:
            with np.errstate(all="ignore"), _unsupported_if_malformed("an instruction"):
                run_grid(Launch(program, grid, block, shared_bytes, memory, self._heap, clock, cooperative), segments)
        except Fault as fault:
            if fault.kind == "trap" and not cooperative and program.may_sync_grid:
                fault.args = (
                    f"{fault} (grid.sync() needs cudaLaunchCooperativeKernel, and this launch is a plain one)",
                )
            fault.placed(self._source.sites.listed())
            raise

    def _link(self, name: str, shared_bytes: int) -> tuple[Program, list[Segment]]:
        if (name, shared_bytes) not in self._linked:
            with _unsupported_if_malformed("the kernel's code"):
                program = Linker(self._source, self._places, shared_bytes).link(self._kernel(name))
                self._linked[name, shared_bytes] = program, segments_of(program)
        return self._linked[name, shared_bytes]

    def _kernel(self, name: str) -> Function:
        kernel = self._source.functions.get(name)
        if kernel is None or not kernel.is_entry:
            raise Fault("launch", f"there is no kernel named {name}")
        return kernel

    def _load_variables(self) -> list[Allocation]:
        parameters = [
            each for kernel in self._source.functions.values() if kernel.is_entry for each in kernel.parameters
        ]
        top = _GAP
        for variable in sorted([*parameters, *self._source.variables], key=lambda each: each.size):
            is_global = variable.space == "global"
            self._places[variable] = Address(
                None, top + is_global * WINDOWS["const"], "global" if is_global else "const"
            )
            top = aligned(top + variable.size + _GAP, _GAP)
        if top > WINDOW_BYTES:
            raise UnsupportedError("the virtual GPU takes at most 4 GiB of variables")
        return [self._initialised(each) for each in self._source.variables]

    def _initialised(self, variable: Variable) -> Allocation:
        content, dtype = np.zeros(variable.size, np.uint8), DTYPES[variable.type]
        for position, text in enumerate(re.findall(r"[^\s,{}]+", variable.initialiser or "")):
            found = _REFERENCE.fullmatch(text)
            content.view(dtype)[position] = constant(self._pointer(found) if found else literal(text), dtype)[0, 0]
        return Allocation(variable.name, WINDOWS["const"] + self._places[variable].offset % WINDOW_BYTES, content)

    def _pointer(self, reference: re.Match[str]) -> int:
        byte_mask, is_generic, name, offset = reference.groups()
        target = self._source.scope.names.get(name)
        if isinstance(target, Variable):
            place = self._places[target]
            value = place.offset + int(offset or 0) + (WINDOWS.get(place.space or "", 0) if is_generic else 0)
        else:
            value = self._source.function_addresses.get(name, 0)
        return value >> (int(byte_mask, 16).bit_length() - 8) & 0xFF if byte_mask else value


def _dimensions(what: str, sizes: Sequence[int], largest: Dimensions) -> Dimensions:
    x, y, z = (int(each) for each in sizes)
    if not all(1 <= size <= most for size, most in zip((x, y, z), largest, strict=True)):
        raise Fault("launch", f"{what}: expected sizes from 1 to {list(largest)}, got {[x, y, z]}")
    return x, y, z


def _check_limits(kernel: Function, program: Program, block: Dimensions, shared_bytes: int) -> None:
    static = program.static_shared_bytes
    for amount, most, what in (
        (
            math.prod(block),
            min(limits.BLOCK_THREADS, math.prod(kernel.limit("maxntid") or [limits.BLOCK_THREADS])),
            "threads in a block",
        ),
        (static, limits.DEFAULT_SHARED_BYTES, "bytes of static shared memory"),
        (static + shared_bytes, limits.SHARED_BYTES, "bytes of shared memory"),
        (program.local_bytes, limits.LOCAL_BYTES, "bytes of local memory"),
    ):
        if amount > most:
            raise Fault("launch", f"the launch needs {amount:,} {what}, and at most {most:,} are allowed")
    if (required := kernel.limit("reqntid")) and (*required, 1, 1)[:3] != block:
        raise Fault("launch", f"block: the kernel was compiled for {required}, got {list(block)}")
