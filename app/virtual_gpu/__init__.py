"""Executes PTX for sm_80 on the processor, and checks its use of memory.

Many blocks run together as one `Batch`. A register is an array of shape (blocks, threads), where an axis has length 1
as long as the value is the same along it, so most address arithmetic is done once for all blocks.
"""

from app.virtual_gpu.errors import Fault, UnsupportedError
from app.virtual_gpu.memory.global_memory import Allocation
from app.virtual_gpu.module import Module

__all__ = ["Allocation", "Fault", "Module", "UnsupportedError"]
