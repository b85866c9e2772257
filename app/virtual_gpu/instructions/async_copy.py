"""`cp.async`. Its data arrives as late as it may, at the wait, so a missing wait shows.

It may also arrive at once, so it races with whoever still reads the old data.
"""

import numpy as np

from app.virtual_gpu.batch import Batch, PendingCopy
from app.virtual_gpu.datatypes import Array, both, narrowed
from app.virtual_gpu.instructions.load_store import address_reader
from app.virtual_gpu.instructions.operands import Step, decodes, value_of
from app.virtual_gpu.memory.threads import Threads, check_alignment, unit
from app.virtual_gpu.program import Instruction, Register


def _commit(batch: Batch) -> None:
    for copy in batch.copies:
        copy.commits = copy.commits + (1 if batch.mask is None else batch.mask)


def wait(batch: Batch, groups_left: int) -> None:
    pending = []
    for copy in batch.copies:
        due = both(batch.mask, copy.commits > groups_left)
        if due.all():
            batch.shared.store(copy.threads, copy.addresses, copy.data)
            continue
        if both(copy.threads.mask, due).any():
            batch.shared.store(copy.threads.among(due), copy.addresses, copy.data)
            copy.threads = copy.threads.among(~due)
        if copy.threads.mask is None or copy.threads.mask.any():
            pending.append(copy)
    batch.copies = pending


def _fetch(batch: Batch, threads: Threads, addresses: Array, size: int, lengths: Array) -> Array:
    """Reads `lengths` bytes, and fills the rest with zeros."""
    whole = lengths >= size
    if whole.all():
        return batch.memory.load(threads, addresses, size)
    data = np.zeros((*threads.shape, size), np.uint8)
    if both(threads.mask, whole).any():
        loaded = batch.memory.load(threads.among(narrowed(whole)), addresses, size)
        data.view(unit(size))[..., 0] = loaded
        data.view(unit(size))[~np.broadcast_to(whole, threads.shape)] = np.zeros((), unit(size))
    for position in range(size):
        if not (partial := both(threads.mask, ~whole & (lengths > position))).any():
            break
        check_alignment(threads.among(partial).harmless(addresses), size, "read", "global")
        data[..., position] |= batch.memory.load(threads.among(partial), addresses + position, 1) * partial
    return data.view(unit(size))[..., 0]


@decodes("cp")
def copy(instruction: Instruction) -> Step | None:
    action, operands = instruction.modifiers[1], instruction.operands
    if action == "commit_group":
        return _commit
    if action in ("wait_group", "wait_all"):
        return lambda batch: wait(batch, operands[0] if operands else -1)
    if action not in ("ca", "cg"):
        return None
    target, source, size = address_reader(operands[0], "shared"), address_reader(operands[1], "global"), operands[2]
    extra = operands[3 : len(operands) - ("L2::cache_hint" in instruction.modifiers)]
    length = extra[0] if extra else size

    def step(batch: Batch) -> None:
        if isinstance(length, Register) and length.size == 1:
            lengths = np.where(value_of(batch, length, "pred"), 0, size)
        else:
            lengths = value_of(batch, length, "u32")
        threads = batch.threads(instruction.line)
        data = _fetch(batch, threads, source(batch), size, lengths)
        addresses = batch.shared.checked(threads, target(batch), size, "write")
        batch.shared.expect(threads, addresses, data)
        batch.copies.append(PendingCopy(threads, addresses, data, np.zeros((1, 1), np.int32)))

    return step
