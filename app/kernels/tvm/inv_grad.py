from tvm import te


def inv_grad(y, dy, NUMBER, T_out):
    def slope(*at):
        inverse = y(*at).astype(NUMBER)
        value = -inverse * inverse * dy(*at).astype(NUMBER)
        if NUMBER.startswith("int"):
            value = te.max(te.min(value, te.max_value(T_out).astype(NUMBER)), te.min_value(T_out).astype(NUMBER))
        return value.astype(T_out)

    return te.compute(y.shape, slope, "out")
