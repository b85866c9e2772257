import triton
import triton.language as tl


@triton.jit
def avgpool_grad(
    dy,
    out,
    planes,
    height,
    width,
    lanes,
    out_height,
    out_width,
    kh,
    kw,
    sh,
    sw,
    top,
    left,
    NUMBER: tl.constexpr,
    BLOCK: tl.constexpr,
):
    # Each cell gathers from the windows that cover it. A negative top or left asks for SAME padding.
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < planes * height * width * lanes
    top = tl.where(top < 0, tl.maximum((out_height - 1) * sh + kh - height, 0) // 2, top)
    left = tl.where(left < 0, tl.maximum((out_width - 1) * sw + kw - width, 0) // 2, left)
    column = at // lanes % width + left
    row = at // lanes // width % height + top
    plane = at // lanes // width // height
    total = tl.zeros([BLOCK], NUMBER)
    for i in range(tl.cdiv(kh, sh)):
        down = row // sh - i
        covers_row = inside & (down >= 0) & (down < out_height) & (down * sh + kh > row)
        for j in range(tl.cdiv(kw, sw)):
            across = column // sw - j
            covers = covers_row & (across >= 0) & (across < out_width) & (across * sw + kw > column)
            window = (plane * out_height + down) * out_width + across
            total += tl.load(dy + window * lanes + at % lanes, covers, 0).to(NUMBER) / (kh * kw).to(NUMBER)
    tl.store(out + at, total, inside)
