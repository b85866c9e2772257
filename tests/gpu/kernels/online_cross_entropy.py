import triton
import triton.language as tl


@triton.jit
def cross_entropy(logits, labels, out, classes, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    logits += tl.program_id(0).to(tl.int64) * classes
    peak, total = float("-inf"), 0.0
    for start in range(0, classes, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(logits + columns, columns < classes, float("-inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(values))
        total = total * (1.0 if FAULT else tl.exp(peak - higher)) + tl.sum(tl.exp(values - higher))
        peak = higher
    chosen = tl.load(logits + tl.load(labels + tl.program_id(0))).to(tl.float32)
    tl.store(out + tl.program_id(0), peak - chosen + tl.log(total))
