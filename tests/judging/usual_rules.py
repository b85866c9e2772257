"""How kernels are usually checked, for comparison: `allclose` on five draws of typical values."""

import numpy as np

from ops import trials
from ops.trials.plan import Kind, Trial
from tests.judging.verdicts import stored

# rtol and atol by dtype. Other dtypes must be equal.
RULES = {
    "assert_close": {
        "float16": (1e-3, 1e-5),
        "bfloat16": (1.6e-2, 1e-5),
        "float32": (1.3e-6, 1e-5),
        "float64": (1e-7, 1e-7),
    },
    "KernelBench": {
        "float16": (1e-2, 1e-2),
        "bfloat16": (1e-2, 1e-2),
        "float32": (1e-4, 1e-4),
        "float64": (1e-4, 1e-4),
    },
}


def failed_rules(case, kernel):
    """The expected values are the float64 reference's, rounded once."""
    failed = set()
    for turn in range(5):
        inputs = trials.draw(case, Trial(Kind.TYPICAL, turn), 0)
        with np.errstate(all="ignore"):
            outputs, expected = kernel(inputs), stored(case, case.reference(inputs))
            for rule, tolerances in RULES.items():
                for name, truth in expected.items():
                    pair = (np.asarray(each, np.float64) for each in (outputs[name], truth))
                    if not np.allclose(*pair, *tolerances.get(truth.dtype.name, (0, 0)), equal_nan=True):
                        failed.add(rule)
        if len(failed) == len(RULES):
            break
    return failed
