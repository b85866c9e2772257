from tvm import te


def inv_grad(y, dy, NUMBER):
    def slope(*at):
        inverse = y(*at).astype(NUMBER)
        value = -inverse * inverse * dy(*at).astype(NUMBER)
        if NUMBER.startswith("int"):
            value = te.max(te.min(value, te.max_value(y.dtype).astype(NUMBER)), te.min_value(y.dtype).astype(NUMBER))
        return value.astype(y.dtype)

    return te.compute(y.shape, slope, "out")
