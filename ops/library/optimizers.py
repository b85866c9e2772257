"""One step of each optimizer. Settings are tensors of shape [1]; each state has an output of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from ops.attrs import Epsilon, Fraction
from ops.bounds import either
from ops.declare import Op, op, sample, typed
from ops.domains import Input, positive, scalar, within
from ops.dtypes import Tensor


@op(["var", positive("accum"), scalar("lr"), "grad"], ["var_out", "accum_out"])
def apply_adagrad(
    var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, *, update_slots: bool = True
) -> tuple[Tensor, Tensor]:
    """One Adagrad step, with no epsilon. With update_slots, accum gains grad^2. Then var loses
    lr grad / sqrt(accum)."""
    if update_slots:
        accum = accum + grad * grad
    return var - lr[0] * grad / np.sqrt(accum), accum


Step = tuple[Tensor, ...]

_LR, _L1, _L2 = scalar("lr"), scalar("l1", 0, 0.25), scalar("l2")
_BETA1, _BETA2, _RHO, _MOMENTUM = (scalar(name, 0.5, 0.999) for name in ("beta1", "beta2", "rho", "momentum"))
_POWER1, _POWER2 = (scalar(name, 0.01, 0.95) for name in ("beta1_power", "beta2_power"))
_EPSILON, _DECAY = scalar("epsilon", 1e-4, 0.1), scalar("weight_decay", 0.01, 0.2)


def _optimizer(states: Sequence[str | Input], *rest: str | Input, **options: Any) -> Callable[..., Op]:
    """The reference gets each setting as a number. A NaN or an Inf in a state means nothing, so they are finite."""
    inputs = [
        replace(each, finite=True) if isinstance(each, Input) else Input(each, finite=True) for each in (*states, *rest)
    ]
    outputs = [f"{each.name}_out" for each in inputs[: len(states)]] + options.pop("extra", [])

    def declare(step: Callable[..., Any]) -> Op:
        @wraps(step)
        def reference(*tensors: Tensor, **attrs: Any) -> Any:
            return step(*(t[0] if each.scalar else t for each, t in zip(inputs, tensors, strict=True)), **attrs)

        return op(inputs, outputs, **options)(reference)

    return declare


def _average(old: Tensor, new: Tensor, decay: Tensor) -> Tensor:
    return either(decay * old + (1 - decay) * new, old + (new - old) * (1 - decay))


def _shrunk(x: Tensor, by: Tensor) -> Tensor:
    return x - np.clip(x, -by, by)


@_optimizer(["var"], _LR, "grad")
def apply_gradient_descent(var: Tensor, lr: Tensor, grad: Tensor) -> Tensor:
    """var - lr grad."""
    return var - lr * grad


@_optimizer(["var", "accum"], _LR, "grad", _MOMENTUM)
def apply_momentum(
    var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, momentum: Tensor, *, use_nesterov: bool = False
) -> Step:
    """accum = momentum accum + grad. var loses lr accum, or lr (grad + momentum accum) with use_nesterov."""
    accum = momentum * accum + grad
    return var - lr * (grad + momentum * accum if use_nesterov else accum), accum


@_optimizer(["var", "accum"], _LR, "grad", _MOMENTUM, example=sample(dampening=0.1, weight_decay=0.05))
def sgd(
    var: Tensor,
    accum: Tensor,
    lr: Tensor,
    grad: Tensor,
    momentum: Tensor,
    *,
    dampening: Fraction = 0.0,
    weight_decay: Epsilon = 0.0,
    nesterov: bool = False,
    first_step: bool = False,
) -> Step:
    """g = grad + weight_decay var. accum = momentum accum + (1 - dampening) g, or g on the first step. var loses
    lr accum, or lr (g + momentum accum) with nesterov."""
    grad = grad + weight_decay * var
    accum = grad if first_step else momentum * accum + (1 - dampening) * grad
    return var - lr * (grad + momentum * accum if nesterov else accum), accum


_ADAM: tuple[Any, ...] = (["var", "m", positive("v")], _POWER1, _POWER2, _LR, _BETA1, _BETA2, _EPSILON)


@_optimizer(*_ADAM, "grad")
def apply_adam(*tensors: Tensor, use_nesterov: bool = False) -> Step:
    """m and v are averages of grad and grad^2 that decay by beta1 and beta2. var loses lr sqrt(1 - beta2_power) /
    (1 - beta1_power) m / (sqrt(v) + epsilon): epsilon is not bias-corrected. use_nesterov averages m once more."""
    var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = tensors
    m, v = _average(m, grad, beta1), _average(v, grad * grad, beta2)
    rate = lr * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    return var - rate * (_average(m, grad, beta1) if use_nesterov else m) / (np.sqrt(v) + epsilon), m, v


@_optimizer(*_ADAM, _DECAY, "grad")
def apply_adamw(*tensors: Tensor) -> Step:
    """m and v as in apply_adam. var = var (1 - lr weight_decay) - lr m / (1 - beta1_power) /
    (sqrt(v / (1 - beta2_power)) + epsilon), as in PyTorch."""
    var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, weight_decay, grad = tensors
    m, v = _average(m, grad, beta1), _average(v, grad * grad, beta2)
    step = lr / (1 - beta1_power) * m / (np.sqrt(v) / np.sqrt(1 - beta2_power) + epsilon)
    return var * (1 - lr * weight_decay) - step, m, v


@_optimizer(["var", "m", positive("v")], _POWER1, _LR, _BETA1, _BETA2, _EPSILON, "grad")
def apply_ada_max(*tensors: Tensor) -> Step:
    """m averages grad by beta1, and v = max(beta2 v, |grad|). var loses lr / (1 - beta1_power) m / (v + epsilon)."""
    var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad = tensors
    m, v = _average(m, grad, beta1), np.maximum(beta2 * v, np.abs(grad))
    return var - lr / (1 - beta1_power) * m / (v + epsilon), m, v


@_optimizer(["var", positive("accum"), positive("accum_update")], _LR, _RHO, _EPSILON, "grad")
def apply_adadelta(*tensors: Tensor) -> Step:
    """accum averages grad^2 by rho. update = grad sqrt(accum_update + epsilon) / sqrt(accum + epsilon). var loses
    lr update, and accum_update averages update^2."""
    var, accum, accum_update, lr, rho, epsilon, grad = tensors
    accum = _average(accum, grad * grad, rho)
    update = np.sqrt(accum_update + epsilon) / np.sqrt(accum + epsilon) * grad
    return var - lr * update, accum, _average(accum_update, update * update, rho)


@_optimizer(["var", "accum", positive("squared")], "grad", _LR, _L1, _L2, scalar("global_step", 1, 8, dtype="int32"))
def apply_adagrad_da(*tensors: Tensor) -> Step:
    """accum gains grad, and squared gains grad^2. With t = global_step, var = -lr sign(accum)
    max(|accum| - l1 t, 0) / (l2 t lr + sqrt(squared))."""
    _, accum, squared, grad, lr, l1, l2, step = tensors
    accum, squared = accum + grad, squared + grad * grad
    return -lr * _shrunk(accum, l1 * step) / (l2 * step * lr + np.sqrt(squared)), accum, squared


_RMS: tuple[Any, ...] = (["var", positive("ms"), "mom"], _LR, _RHO, _MOMENTUM, _EPSILON, "grad")


def _rms_step(*tensors: Tensor, mean: Tensor = None) -> Step:
    var, ms, mom, lr, rho, momentum, epsilon, grad = tensors
    ms = _average(ms, grad * grad, rho)
    mom = momentum * mom + lr * grad / np.sqrt((ms if mean is None else ms - mean * mean) + epsilon)
    return var - mom, ms, mom


@_optimizer(*_RMS)
def apply_rms_prop(*tensors: Tensor) -> Step:
    """ms averages grad^2 by rho. mom = momentum mom + lr grad / sqrt(ms + epsilon), and var loses mom."""
    return _rms_step(*tensors)


@_optimizer(*_RMS, extra=[typed("float16", "var_half")], dtypes=["float32"])
def apply_rms_prop_mixed_precision(*tensors: Tensor) -> Step:
    """apply_rms_prop, which also writes the new var as float16."""
    var, ms, mom = _rms_step(*tensors)
    return var, ms, mom, var


@_optimizer(["var", within("mg", -0.5, 0.5), within("ms", 0.5), "mom"], *_RMS[1:])
def apply_centered_rms_prop(*tensors: Tensor) -> Step:
    """mg and ms average grad and grad^2 by rho. mom = momentum mom + lr grad / sqrt(ms - mg^2 + epsilon), and var
    loses mom."""
    var, mg, ms, mom, lr, rho, momentum, epsilon, grad = tensors
    mg = _average(mg, grad, rho)
    var, ms, mom = _rms_step(var, ms, mom, lr, rho, momentum, epsilon, grad, mean=mg)
    return var, mg, ms, mom


_FTRL: tuple[Any, ...] = (["var", positive("accum"), "linear"], "grad", _LR, _L1, _L2)
_LR_POWER = scalar("lr_power", -1, -0.25)


def _ftrl_step(*tensors: Tensor, pull: Tensor) -> Step:
    var, accum, linear, grad, lr, l1, l2, lr_power = tensors
    grown = accum + grad * grad
    power = grown**-lr_power
    linear = linear + pull - (power - accum**-lr_power) / lr * var
    return -_shrunk(linear, l1) / (power / lr + 2 * l2), grown, linear


@_optimizer(*_FTRL, _LR_POWER)
def apply_ftrl(*tensors: Tensor) -> Step:
    """With p = -lr_power and new = accum + grad^2: linear gains grad - (new^p - accum^p) var / lr. var =
    (clip(linear, -l1, l1) - linear) / (new^p / lr + 2 l2), and accum = new."""
    return _ftrl_step(*tensors, pull=tensors[3])


@_optimizer(*_FTRL, scalar("l2_shrinkage"), _LR_POWER)
def apply_ftrl_v2(*tensors: Tensor) -> Step:
    """apply_ftrl, in which linear gains 2 l2_shrinkage var as well. accum still gains the plain grad^2."""
    var, accum, linear, grad, lr, l1, l2, shrinkage, lr_power = tensors
    return _ftrl_step(var, accum, linear, grad, lr, l1, l2, lr_power, pull=grad + 2 * shrinkage * var)


@_optimizer(["var"], _LR, _L1, _L2, "grad")
def apply_proximal_gradient_descent(var: Tensor, lr: Tensor, l1: Tensor, l2: Tensor, grad: Tensor) -> Tensor:
    """With p = var - lr grad: var = sign(p) max(|p| - lr l1, 0) / (1 + lr l2)."""
    return _shrunk(var - lr * grad, lr * l1) / (1 + lr * l2)


@_optimizer(["var", positive("accum")], _LR, _L1, _L2, "grad")
def apply_proximal_adagrad(var: Tensor, accum: Tensor, lr: Tensor, l1: Tensor, l2: Tensor, grad: Tensor) -> Step:
    """accum gains grad^2. Then apply_proximal_gradient_descent, at the rate lr / sqrt(accum)."""
    accum = accum + grad * grad
    rate = lr / np.sqrt(accum)
    return _shrunk(var - rate * grad, rate * l1) / (1 + rate * l2), accum


@_optimizer(["var", "m"], _LR, scalar("alpha"), scalar("sign_decay"), _BETA1, "grad")
def apply_add_sign(*tensors: Tensor) -> Step:
    """m averages grad by beta1. var loses lr (alpha + sign_decay sign(grad) sign(m)) grad."""
    var, m, lr, alpha, sign_decay, beta1, grad = tensors
    m = _average(m, grad, beta1)
    return var - lr * (alpha + sign_decay * np.sign(grad) * np.sign(m)) * grad, m


@_optimizer(["var", "m"], _LR, scalar("logbase"), scalar("sign_decay"), _BETA1, "grad")
def apply_power_sign(*tensors: Tensor) -> Step:
    """m averages grad by beta1. var loses lr exp(logbase sign_decay sign(grad) sign(m)) grad."""
    var, m, lr, logbase, sign_decay, beta1, grad = tensors
    m = _average(m, grad, beta1)
    return var - lr * np.exp(logbase * sign_decay * np.sign(grad) * np.sign(m)) * grad, m


@_optimizer(["var", "m"], _LR, _BETA1, _BETA2, _DECAY, "grad")
def apply_lion(*tensors: Tensor) -> Step:
    """var = var (1 - lr weight_decay) - lr sign(beta1 m + (1 - beta1) grad). Then m averages grad by beta2."""
    var, m, lr, beta1, beta2, weight_decay, grad = tensors
    return var * (1 - lr * weight_decay) - lr * np.sign(_average(m, grad, beta1)), _average(m, grad, beta2)
