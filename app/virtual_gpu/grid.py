"""Runs a launch's blocks, a batch at a time."""

import contextlib
import math
from collections import deque
from collections.abc import Iterator

from app.virtual_gpu import limits
from app.virtual_gpu.batch import Batch, Launch
from app.virtual_gpu.checks.endless import endless_loop
from app.virtual_gpu.datatypes import WARP
from app.virtual_gpu.errors import Fault
from app.virtual_gpu.flow import Segment
from app.virtual_gpu.program import aligned
from app.virtual_gpu.scheduler import Scheduler

_MOST_RESIDENT_THREADS = limits.MULTIPROCESSORS * limits.RESIDENT_THREADS
_BATCH_THREADS = 1 << 15
_BATCH_BYTES = 48 << 20


def _blocks_in_a_batch(launch: Launch, segments: list[Segment], threads: int) -> int:
    program, registers = launch.program, max(each.live.bit_count() for each in segments)
    block_bytes = threads * (program.local_bytes + 4 * registers) + launch.shared_bytes
    block_bytes += 4 * sum(each.size for each in program.shared)
    return max(1, min(_BATCH_THREADS // threads, _BATCH_BYTES // max(block_bytes, 1)))


def run_grid(launch: Launch, segments: list[Segment]) -> None:
    """Runs one batch after another. A batch that waits for later blocks is set aside until they have had a turn."""
    program, blocks, threads = launch.program, math.prod(launch.grid), aligned(math.prod(launch.block), WARP)
    size = _blocks_in_a_batch(launch, segments, threads)
    # In lockstep, a flag is always up by the time that it is read. So the first blocks are made to lag.
    staggers = blocks > 1 and program.watches_other_blocks
    size = min(size, -(-blocks // 2)) if staggers else size
    size = -(-blocks // -(-blocks // size))  # equal batches
    resident: deque[Iterator[int | None]] = deque()
    started = 0
    while started < blocks or resident:
        if started < blocks and len(resident) * size * threads < _MOST_RESIDENT_THREADS:
            scheduler = Scheduler(Batch(launch, started, min(size, blocks - started)), segments[0])
            resident.appendleft(scheduler.run(lags=staggers and not started))
            started += size
        elif started < blocks and program.may_sync_grid:
            most = _MOST_RESIDENT_THREADS // threads
            raise Fault("launch", f"grid.sync() needs all {blocks:,} blocks to run at once, and at most {most:,} can")
        before, waits = (launch.memory.changes, len(resident)), []
        for _ in range(len(resident)):
            with contextlib.suppress(StopIteration):
                waits.append(next(batch := resident.popleft()))
                resident.append(batch)
        is_full = started >= blocks or len(resident) * size * threads >= _MOST_RESIDENT_THREADS
        is_still = before == (launch.memory.changes, len(resident)) and None not in waits
        if waits and is_full and is_still and not (started < blocks and program.may_sync_grid):
            raise endless_loop(waits[0] or 0)
