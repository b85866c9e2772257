from tvm import te


def triangle(x, const_value, lower, NUMBER, T_out):
    def cell(row, column):
        value = x[row, column] if x.ndim == 2 else x[column]
        kept = column <= row if lower else column >= row
        return te.if_then_else(kept, value.astype(NUMBER), te.const(const_value, NUMBER)).astype(T_out)

    return te.compute((x.shape[0], x.shape[-1]), cell, "out")
