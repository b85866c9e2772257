import numpy as np

F = np.float32
CHUNK = 32


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def chunks(length, fault):
    stop = length // CHUNK * CHUNK if fault == "a partial chunk is lost" else length
    return [slice(start, min(start + CHUNK, length)) for start in range(0, stop, CHUNK)]


def between(sums, fault):
    """The decay from step s to step t, [t, s, ...], from the running sums of the gates."""
    seen = np.tri(len(sums), dtype=bool).reshape(len(sums), len(sums), *(1,) * (sums.ndim - 1))
    if fault == "masked after the exponential":
        return np.exp(sums[:, None] - sums) * seen
    return np.exp(np.where(seen, sums[:, None] - sums, -np.inf))


def gated_scan(x, g, fault, **_):
    out, state = np.zeros_like(x), F(0)
    for cut in chunks(x.shape[1], fault):
        sums, terms = g[:, cut].cumsum(1).swapaxes(0, 1), x[:, cut].swapaxes(0, 1)
        carried = state if fault == "the carry does not decay" else np.exp(sums) * state
        states = (between(sums, fault) * terms).sum(1) + carried
        out[:, cut], state = states.swapaxes(0, 1), states[-1]
    return out


def selective(u, delta, A, B, C, D, fault, z=None, delta_bias=None, **_):
    """An associative scan within each chunk, as in Mamba."""
    if z is not None:
        delta = delta + delta_bias[:, None]
        soft = np.log1p(np.exp(delta))
        delta = soft if fault == "softplus overflows" else np.where(delta > 20, delta, soft)
    out, state = u * D[:, None] * (fault != "no skip"), np.zeros((len(u), *A.shape, 1), F)
    for cut in chunks(u.shape[2], fault):
        decays = np.exp2(delta[:, :, None, cut] * (A * F(1.4426950408889634))[..., None])
        states = (delta * u)[:, :, None, cut] * B[:, None, :, cut]
        for reach in 1 << np.arange(5):
            states[..., reach:] += decays[..., reach:] * states[..., :-reach]
            decays[..., reach:] = decays[..., reach:] * decays[..., :-reach]
        states += decays * state * (fault != "no carry")
        out[..., cut] += (states * C[:, None, :, cut]).sum(2)
        state = states[..., -1:]
    return out if z is None else out * z * sigmoid(z), state[..., 0]


def by_heads(step, q, k, v, initial_state, fault, *gates):
    out, states = np.zeros_like(v), initial_state * (fault != "no initial state")
    for row, head in np.ndindex(states.shape[:2]):
        for cut in chunks(q.shape[1], fault):
            parts = (each[row, cut, head] for each in (q, k, v, *gates))
            out[row, cut, head], states[row, head] = step(states[row, head], *parts)
    return out, states


def linear_attention(q, k, v, g, initial_state, store, fault, **_):
    scale = F(q.shape[3] ** -0.5)

    def step(state, q, k, v, g):
        sums = g.cumsum(0)
        scores = (q[:, None] * k * between(sums, fault)).sum(-1) * scale
        out = store(q * scale * np.exp(sums)) @ store(state) + store(scores) @ v
        return out, np.exp(sums[-1])[:, None] * state + store(k * np.exp(sums[-1] - sums)).T @ v

    return by_heads(step, q, k, v, initial_state, fault, g)


def delta_rule(q, k, v, g, beta, initial_state, use_qk_l2norm_in_kernel, store, fault, **_):
    """The WY form, rounded where Flash Linear Attention stores its intermediates."""
    if use_qk_l2norm_in_kernel:
        q, k = (store(each / np.sqrt((each * each).sum(-1, keepdims=True) + F(1e-6))) for each in (q, k))

    def step(state, q, k, v, g, beta):
        sums, beta = g.cumsum()[:, None], beta[:, None]
        decays = between(sums[:, 0], fault)
        system = np.tril(beta * (k @ k.T) * (1 if fault == "no decay in the system" else decays), -1)
        inverse = store(np.linalg.inv(np.eye(len(k), dtype=F) + np.nan_to_num(system)))
        w, u = store(inverse @ store(k * beta * np.exp(sums))), store(inverse @ store(v * beta))
        v = u - w @ store(state)
        out = (q @ store(state) * np.exp(sums) + store(q @ k.T * decays) @ store(v)) * F(q.shape[1] ** -0.5)
        return out, np.exp(sums[-1]) * state + k.T @ store(v * np.exp(sums[-1] - sums))

    return by_heads(step, q, k, v, initial_state, fault, g, beta)


def lstm(x, h, c, w_ih, w_hh, b_ih, b_hh, fault, **_):
    """One product for both inputs."""
    gates = np.hstack([x, h]) @ np.hstack([w_ih, w_hh]).T + (b_ih + b_hh * (fault != "one bias is lost"))
    i, f, g, o = np.split(gates, 4, 1)
    f, g = (g, f) if fault == "TensorFlow's order of gates" else (f, g)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    squashed = (np.exp(2 * c) - 1) / (np.exp(2 * c) + 1) if fault == "tanh overflows" else np.tanh(c)
    return sigmoid(o) * squashed, c
