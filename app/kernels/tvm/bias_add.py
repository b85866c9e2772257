from tvm import te


def bias_add(x, bias, data_format, NUMBER, T_out):
    def own(at):
        if data_format == "NC1HWC0":
            return bias[0, at[1], 0, 0, at[4]]
        return bias[at[-1 if data_format == "NHWC" else 1]]

    return te.compute(x.shape, lambda *at: (x(*at).astype(NUMBER) + own(at).astype(NUMBER)).astype(T_out), "out")
