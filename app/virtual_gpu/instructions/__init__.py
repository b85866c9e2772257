"""What each instruction does, one file for each family."""

from app.virtual_gpu.errors import UnsupportedError
from app.virtual_gpu.instructions import (  # noqa: F401  (each registers its instructions)
    async_copy,
    atomics,
    bits,
    comparison,
    conversion,
    floating,
    fragments,
    integer,
    load_store,
    matrix,
    memory_barriers,
    system,
    warp,
)
from app.virtual_gpu.instructions.operands import DECODERS, Step
from app.virtual_gpu.program import Instruction


def decode(instruction: Instruction) -> Step:
    for decoder in DECODERS.get(instruction.name, ()):
        if step := decoder(instruction):
            instruction.step = step
            return step
    name = instruction.modifiers[0] if instruction.name == "unsupported" else str(instruction)
    raise UnsupportedError(f"the virtual GPU lacks the instruction {name}")
