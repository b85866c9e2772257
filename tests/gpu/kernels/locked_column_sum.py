import triton
import triton.language as tl


@triton.jit
def kernel(x, total, lock, width, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    """Each program adds its row under a lock, as the tutorial's layer norm does for its weights' gradients."""
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * width + columns, columns < width)
    if not FAULT:
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
    tl.store(total + columns, tl.load(total + columns, columns < width) + values, columns < width)
    if not FAULT:
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)
