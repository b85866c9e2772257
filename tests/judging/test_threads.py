"""The parts of one large block are shared out among threads. That must change only the time."""

import threading

import numpy as np
import pytest

from ops import Case, trials
from ops.judging.compare import judge
from ops.judging.criterion import Criterion, TrialInputs
from ops.threads import Threads


@pytest.mark.parametrize(
    "spec",
    [
        {"op": "softmax", "shape": [1_100_003]},
        {"op": "layer_norm_grad", "shape": [1031, 1021]},
        {"op": "conv2d", "shapes": {"x": [2, 3, 311, 307], "w": [12, 3, 3, 3]}},
    ],
    ids=lambda spec: spec["op"],
)
def test_parts_are_judged_on_several_threads_with_the_same_result(spec, monkeypatch):
    case = Case.of(**spec)
    inputs = trials.draw(case, trials.plan(case)[0], 0)
    outputs = {name: value.astype(np.float32) for name, value in case.reference(inputs).items()}
    outputs[case.outputs[0]].flat[[5, -5]] += 1

    def judged(threads):
        return judge(case, Criterion.of(case), TrialInputs(inputs), outputs, Threads(threads), with_stats=True)

    alone = judged(1)
    assert alone[case.outputs[0]].wrong == 2
    seen, another, expect = [], threading.Event(), Criterion.expect

    def watched(*arguments):
        seen.append(threading.get_ident())
        if len(set(seen)) > 1:
            another.set()
        # The first part goes alone. The second has company.
        assert len(seen) == 1 or another.wait(60)
        return expect(*arguments)

    monkeypatch.setattr(Criterion, "expect", watched)
    assert judged(3) == alone
