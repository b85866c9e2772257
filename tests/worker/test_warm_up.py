"""What a new process has loaded, and what it has not."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

EVERY_OP = r"""
import re, numpy as np, ops, app.worker.warm_up
from ops.judging.compare import judge
from ops.judging.criterion import Criterion, TrialInputs
from ops.threads import Threads
from ops import jit, trials

def loaded():
    return {(loop.dispatcher.__name__, each) for loop in jit._LOOPS for each in loop.dispatcher.signatures}

before = loaded()
np.seterr(all="ignore")
for op in ops.catalogue():
    for dtype in {op.dtypes[0], op.dtypes[-1]}:
        case = ops.Case.of(op, dtype=dtype, **op.example)
        outputs = {name: np.zeros(case.shapes[name], case.dtypes[name]) for name in case.outputs}
        inputs = trials.draw(case, trials.plan(case)[-1], 0)
        judge(case, Criterion.of(case), TrialInputs(inputs), outputs, Threads(1), with_stats=True)
        ops.warm_up.simulate(case, inputs)
resident = re.search(r"r-xp .*/libllvmlite.so\n(?:.*\n)+?Rss: +(\d+)", open("/proc/self/smaps").read())[1]
print(loaded() - before, int(resident) < 20_000)
"""
PLANNING = """
import sys, app.api.application, app.planning.plan as planning, app.schemas.request as request, app.settings
from app.planning.admission import admit
planning.make_plan(admit(request.VerifyRequest(op="gelu", shape=[3]), app.settings.Settings()))
print({"numba", "scipy"} & sys.modules.keys())
"""


LOOPING = """
import sys, numpy as np, ops
ops.Case.of("add", [3]).expect({"x": np.ones(3, "f4"), "y": np.ones(3, "f4")})
print("scipy.linalg" in sys.modules, __import__("scipy.linalg.cython_blas").__name__)
"""


def printed(program):
    return subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def test_no_op_leaves_a_caller_waiting_for_a_loop_to_compile_and_the_compiler_is_unmapped():
    assert printed(EVERY_OP) == "set() True"


def test_the_api_plans_without_numba_and_scipy():
    assert printed(PLANNING) == "set()"


def test_numba_loads_without_scipys_blas_and_leaves_it_importable():
    assert printed(LOOPING) == "False scipy"
