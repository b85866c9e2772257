import triton
import triton.language as tl


@triton.jit
def softmax(x, out, rows, width, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x + row * width + columns, columns < width, 0.0 if FAULT else float("-inf")).to(tl.float32)
        weights = tl.exp(values - tl.max(values))
        tl.store(out + row * width + columns, weights / tl.sum(weights), columns < width)
