from tvm import te


def apply_adagrad(var, accum, lr, grad, update_slots, NUMBER, T_var_out, T_accum_out):
    def history(at):
        slope = grad(*at).astype(NUMBER)
        return accum(*at).astype(NUMBER) + slope * slope if update_slots else accum(*at).astype(NUMBER)

    def weight(*at):
        step = lr[0].astype(NUMBER) * grad(*at).astype(NUMBER) / te.sqrt(history(at))
        return (var(*at).astype(NUMBER) - step).astype(T_var_out)

    accum_out = te.compute(accum.shape, lambda *at: history(at).astype(T_accum_out), "accum_out")
    return te.compute(var.shape, weight, "var_out"), accum_out
