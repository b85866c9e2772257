"""Naive scalar loops, for the ops that no library at hand has in these conventions."""

import math

import numpy as np


def elementwise(step):
    def loop(*tensors, **attrs):
        arrays = np.broadcast_arrays(*(each.numpy() for each in tensors))
        results = np.array(
            [step(*map(float, one), **attrs) for one in zip(*(each.flat for each in arrays), strict=True)]
        )
        return tuple(each.reshape(arrays[0].shape) for each in results.reshape(len(results), -1).T)

    return loop


def filled(shape, element):
    return np.array([float(element(*index)) for index in np.ndindex(*shape)]).reshape(shape)


def sign(x):
    return (x > 0) - (x < 0)


def ada_max(var, m, v, power, lr, beta1, beta2, epsilon, g):
    m, v = beta1 * m + (1 - beta1) * g, max(beta2 * v, abs(g))
    return var - lr * m / ((1 - power) * (v + epsilon)), m, v


def adagrad_da(var, accum, squared, g, lr, l1, l2, t):
    accum, squared = accum + g, squared + g**2
    return -lr * sign(accum) * max(abs(accum) - l1 * t, 0) / (l2 * t * lr + math.sqrt(squared)), accum, squared


def rms_prop(var, ms, mom, lr, rho, momentum, epsilon, g, mg=0):
    ms = rho * ms + (1 - rho) * g**2
    mom = momentum * mom + lr * g / math.sqrt(ms - mg**2 + epsilon)
    return var - mom, ms, mom


def centered_rms_prop(var, mg, ms, mom, lr, rho, momentum, epsilon, g):
    mg = rho * mg + (1 - rho) * g
    var, ms, mom = rms_prop(var, ms, mom, lr, rho, momentum, epsilon, g, mg)
    return var, mg, ms, mom


def ftrl(var, accum, linear, g, lr, l1, l2, shrinkage, power):
    new = accum + g**2
    linear += g + 2 * shrinkage * var - (new**-power - accum**-power) / lr * var
    return (sign(linear) * l1 - linear) / (new**-power / lr + 2 * l2) if abs(linear) > l1 else 0, new, linear


def proximal(var, lr, l1, l2, g):
    return sign(var - lr * g) * max(abs(var - lr * g) - lr * l1, 0) / (1 + lr * l2)


def proximal_adagrad(var, accum, lr, l1, l2, g):
    return proximal(var, lr / math.sqrt(accum + g**2), l1, l2, g), accum + g**2


def by_sign(factor):
    def step(var, m, lr, base, decay, beta, g):
        m = beta * m + (1 - beta) * g
        return var - lr * factor(base, decay * sign(g) * sign(m)) * g, m

    return step


def lion(var, m, lr, beta1, beta2, decay, g):
    return var - lr * (sign(beta1 * m + (1 - beta1) * g) + decay * var), beta2 * m + (1 - beta2) * g


def quantised_range_grad(x, low, high, dy, num_bits):
    """dy, as the share of x, of the lower end or of the upper end."""
    step = (high - low) / (2**num_bits - 1)
    zero = math.floor(-low / step + 0.5)
    under, over = x < -zero * step, x > (2**num_bits - 1 - zero) * step
    return dy * (not under and not over), dy * under, dy * over


def per_channel_grad(*tensors, num_bits):
    dx, under, over = elementwise(quantised_range_grad)(*tensors, num_bits=num_bits)
    return dx, sum(under), sum(over)


def four2five(x, data_format, c0):
    x = x.movedim(data_format.index("C"), 1).numpy()
    n, c, h, w = x.shape
    return filled(
        (n, math.ceil(c / c0), h, w, c0), lambda n, c1, h, w, k: x[n, c1 * c0 + k, h, w] if c1 * c0 + k < c else 0
    )


def two2fractal(x):
    batch, m, n = x.shape

    def element(at, j, i, a, b):
        return x[at, 16 * i + a, 16 * j + b] if 16 * i + a < m and 16 * j + b < n else 0

    return filled((batch, math.ceil(n / 16), math.ceil(m / 16), 16, 16), element)


def space_to_batch(x, block):
    n, h, w, c = x.shape
    shape = (n * block**2, h // block, w // block, c)
    return filled(shape, lambda b, i, j, k: x[b % n, i * block + b // n // block, j * block + b // n % block, k])


def batch_to_space(x, block):
    n, h, w, c = len(x) // block**2, *x.shape[1:]
    shape = (n, h * block, w * block, c)
    return filled(shape, lambda b, i, j, k: x[(i % block * block + j % block) * n + b, i // block, j // block, k])


def moe_align(topk_ids, num_experts, block_size):
    ids, tokens, owners = topk_ids.flatten().tolist(), [], []
    for expert in range(num_experts):
        tokens += [at for at, each in enumerate(ids) if each == expert]
        tokens += [len(ids)] * (-len(tokens) % block_size)
        owners += [expert] * (len(tokens) // block_size - len(owners))
    room = len(ids) + num_experts * (block_size - 1)
    return np.resize(tokens, room), np.resize(owners, math.ceil(room / block_size)), np.array([len(tokens)])


LOOPS = {
    "moe_align_block_size": moe_align,
    "apply_ada_max": elementwise(ada_max),
    "apply_adagrad_da": elementwise(adagrad_da),
    "apply_rms_prop": elementwise(rms_prop),
    "apply_rms_prop_mixed_precision": elementwise(lambda *one: (*rms_prop(*one), rms_prop(*one)[0])),
    "apply_centered_rms_prop": elementwise(centered_rms_prop),
    "apply_ftrl": elementwise(lambda *one: ftrl(*one[:-1], 0, one[-1])),
    "apply_ftrl_v2": elementwise(ftrl),
    "apply_proximal_gradient_descent": elementwise(proximal),
    "apply_proximal_adagrad": elementwise(proximal_adagrad),
    "apply_add_sign": elementwise(by_sign(lambda alpha, agreement: alpha + agreement)),
    "apply_power_sign": elementwise(by_sign(lambda logbase, agreement: math.exp(logbase * agreement))),
    "apply_lion": elementwise(lion),
    "fake_quant_with_min_max_args_gradient": elementwise(
        lambda x, dy, min, max, num_bits: quantised_range_grad(x, min, max, dy, num_bits)[0]
    ),
    "fake_quant_with_min_max_vars_per_channel_gradient": per_channel_grad,
    "four2five": four2five,
    "two2fractal": two2fractal,
    "fractal2two": lambda x, size: filled((len(x), *size), lambda at, i, j: x[at, j // 16, i // 16, i % 16, j % 16]),
    "space_to_batch": space_to_batch,
    "batch_to_space": batch_to_space,
}
