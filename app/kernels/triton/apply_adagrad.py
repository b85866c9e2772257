import triton
import triton.language as tl


@triton.jit
def apply_adagrad(
    var, accum, lr, grad, var_out, accum_out, size, update_slots, NUMBER: tl.constexpr, BLOCK: tl.constexpr
):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    slope = tl.load(grad + at, inside).to(NUMBER)
    history = tl.load(accum + at, inside).to(NUMBER)
    if update_slots != 0:
        history += slope * slope
    step = tl.load(lr).to(NUMBER) * slope / tl.sqrt(history)
    tl.store(var_out + at, tl.load(var + at, inside).to(NUMBER) - step, inside)
    tl.store(accum_out + at, history, inside)
