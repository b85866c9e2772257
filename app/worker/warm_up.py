"""Imported by the workers' fork server, so that they share the libraries and the compiled loops, and start at once."""

import numpy as np

from app.worker import process  # noqa: F401
from app.worker.judge import judge, tensor_reports
from app.worker.mounts import digest
from app.worker.standard import Standard
from app.worker.threads import Threads
from ops import Case, trials

# Between them, these use each loop with each type that it is compiled for.
_SAMPLES = (("softmax", "float16"), ("reduce_sum", "float32"), ("reduce_sum", "int64"), ("reduce_max", "int8"))


def _judge_zeros(op: str, dtype: str, threads: Threads) -> None:
    case = Case.of(op, [2, 3], dtype)
    outputs = {name: np.zeros(case.shapes[name], case.dtypes[name]) for name in case.outputs}
    for kind in dict.fromkeys(trial.kind for trial in trials.plan(case)):
        inputs = trials.draw(case, trials.Trial(kind), seed=0)
        tallies = judge(case, Standard.of(case, None), inputs, outputs, threads, with_stats=True)
        tensor_reports(case, inputs, tallies, threads)


with np.errstate(all="ignore"):
    for _sample in _SAMPLES:
        _judge_zeros(*_sample, Threads(1))
digest(np.zeros(1, np.uint64), Threads(1))
