import numpy as np

from ops.declare import op
from ops.domains import positive, scalar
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
