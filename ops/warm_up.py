"""Loading the compiled loops ahead of time, for a process that forks others."""

from collections.abc import Iterator

import numpy as np

from ops.bounds import Allowance
from ops.case import Case
from ops.dtypes import Array
from ops.evaluation import Sample
from ops.trials import Trial, draw, plan


def samples() -> Iterator[tuple[Case, dict[str, Array]]]:
    """Cases and inputs that between them run each loop with each type that it is compiled for."""
    for case in (
        Case.of("masked_softmax", [2, 3], "float16"),
        Case.of("hardswish", [2, 3], "float64"),
        Case.of("mish", [2, 3]),
        Case.of("gelu", [2, 3]),
        Case.of("gated_scan", [1, 2, 3]),
        Case.of("causal_attention", shapes={"q": [1, 1, 2, 2], "k": [1, 1, 2, 2]}),
        Case.of("avgpool", [1, 1, 2, 2, 1], attrs={"kernel": [1, 1]}),
        Case.of("matmul", shapes={"a": [128, 128], "b": [128, 1]}),
        Case.of("reduce_max", [2, 3], "int8"),
        Case.of("relu", [2, 3], dtypes={"x": "float8_e5m2"}),
    ):
        for kind in dict.fromkeys(trial.kind for trial in plan(case)):
            with np.errstate(all="ignore"):
                inputs = draw(case, Trial(kind), seed=0)
            yield case, inputs


def simulate(case: Case, inputs: dict[str, Array]) -> None:
    case.simulate(inputs, Allowance(), (), Sample(1))
