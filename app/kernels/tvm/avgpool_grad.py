from tvm import te


def avgpool_grad(x, dy, kernel, stride, pad, NUMBER, T_out):
    def padding(axis):
        if pad == "SAME":
            return te.max((dy.shape[2 + axis] - 1) * stride[axis] + kernel[axis] - x.shape[2 + axis], 0) // 2
        return 0 if pad == "VALID" else pad[2 * axis]

    def window(cell, step, axis):
        """The step-th last window that may cover a cell, and whether it does."""
        padded = cell + padding(axis)
        at = padded // stride[axis] - step
        return at, te.all(at >= 0, at < dy.shape[2 + axis], at * stride[axis] + kernel[axis] > padded)

    steps = [te.reduce_axis((0, -(-kernel[axis] // stride[axis])), f"step_{axis}") for axis in (0, 1)]

    def gathered(n, c1, row, column, c0):
        (down, covers_row), (across, covers_column) = window(row, steps[0], 0), window(column, steps[1], 1)
        share = dy[n, c1, down, across, c0].astype(NUMBER) / te.const(kernel[0] * kernel[1], NUMBER)
        return te.sum(te.if_then_else(te.all(covers_row, covers_column), share, te.const(0, NUMBER)), steps)

    total = te.compute(x.shape, gathered, "total")
    return te.compute(x.shape, lambda *at: total(*at).astype(T_out), "out")
