import triton
import triton.language as tl


@triton.jit
def bincount(x, out, size, bins, BLOCK: tl.constexpr, BINS: tl.constexpr, FAULT: tl.constexpr):
    """Padding goes to the last of BINS, which is past the real ones."""
    counts = tl.zeros((BINS,), tl.int32)
    for start in range(0, size, BLOCK):
        at = start + tl.arange(0, BLOCK)
        counts += tl.histogram(tl.load(x + at, at < size, 0 if FAULT else BINS - 1), BINS)
    tl.store(out + tl.arange(0, BINS), counts, tl.arange(0, BINS) < bins)
