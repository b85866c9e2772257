"""A task's kernels share its inputs and expected values, and nothing else."""

import contextlib
import time
import zlib
from dataclasses import replace

import numpy as np
import pytest

from app.caches import reference_cache
from app.caches.bounded_folder import BoundedFolder
from app.planning.admission import admit
from app.planning.plan import make_plan
from app.references.confined import ConfinedReference
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.launch.inputs import InputSource, fingerprint
from app.worker.main import verify
from app.worker.resources import Resources
from ops import Case, trials
from ops.threads import Threads
from ops.trials import unseen
from ops.trials.plan import Kind
from tests.support import RELU, ROOT, Server, kinds, relu

SCALED = "def reference(x, *, by):\n    if by > 1:\n        x = x * by\n        return x\n    return x + 1\n"


def python(body):
    return {"language": "python", "source": f"import numpy as np, zlib\ndef kernel(x, out, **attrs):\n    {body}\n"}


def scaled(body="out[:] = 2 * x", **fields):
    return {"reference": {"source": SCALED}, "shape": [7, 33], "attrs": {"by": 2}, "kernel": python(body)} | fields


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """In this process. It keeps everything, and gives the verdict with the orders that the reference got."""
    monkeypatch.setattr(reference_cache, "_LEAST_S", -1)
    asked, ask = [], ConfinedReference._ask
    monkeypatch.setattr(ConfinedReference, "_ask", lambda *order: asked.append(order) or ask(*order))

    def run(request):
        asked.clear()
        verdict = verify(VerifyRequest.model_validate(request), resources)[0]
        return verdict.model_dump(exclude={"timings_ms", "build"}), len(asked)

    with contextlib.closing(Resources(Settings(data_dir=tmp_path))) as resources:
        yield run


def test_a_later_kernel_costs_the_reference_one_trial_and_is_still_judged(worker):
    request = scaled(special_values=False)
    (first, asked_first), (again, asked_again) = worker(request), worker(request)
    assert first["status"] == "passed" and again == first
    assert asked_first > len(first["trials"]) and asked_again == 1
    other, asked = worker(request | {"kernel": python("out[:] = x + x")})
    assert (other["status"], other["tensors"], asked) == ("passed", first["tensors"], 1)
    assert worker(request | {"kernel": python("out[:] = 2 * x; out[6, 32] += 1")})[0]["status"] == "failed"


@pytest.mark.parametrize(
    ("changed", "right"),
    [
        ({"attrs": {"by": 3}}, "3 * x"),
        ({"reference": {"source": SCALED.replace("        return x\n", "")}}, "2 * x + 1"),
        ({"dtype": "float64"}, "2 * x"),
        ({"shape": [33, 7]}, "2 * x"),
        ({"domains": {"x": {"low": 1, "high": 2}}}, "2 * abs(x)"),
        ({"precision": "bfloat16"}, "2 * x * (1 + 2**-12)"),
        ({"tolerance": {"rtol": 0.1, "atol": 0}}, "2.1 * x"),
    ],
)
def test_nothing_is_shared_with_another_task_or_rule_under_the_same_seed(worker, changed, right):
    assert worker(scaled(seed=1))[0]["status"] == "passed"
    verdict = worker(scaled(f"out[:] = {right}", seed=1, **changed))[0]
    assert verdict["status"] == "passed", verdict["summary"]


def test_a_task_file_is_described_once(worker):
    task, candidate = ((ROOT / f"examples/task/{name}.py").read_text() for name in ("task", "candidate"))
    kernel = {"language": "torch", "source": task.replace("class Model", "class ModelNew")}
    request = {"reference": {"language": "torch", "source": task}, "kernel": kernel}
    assert worker(request)[0]["status"] == "passed"
    verdict, asked = worker(request | {"kernel": kernel | {"source": candidate}})
    assert verdict["status"] == "passed" and asked == 1


def test_a_task_whose_inputs_ignore_the_seed_is_judged_on_those_that_it_gave(worker, tmp_path):
    source = (
        "import torch, os\nclass Model(torch.nn.Module):\n    def forward(self, x): return x * 3\n"
        "def get_inputs(): return [torch.tensor(list(os.urandom(64))).float()]\ndef get_init_inputs(): return []\n"
    )
    kernel = {"language": "torch", "source": "def kernel(x): return 3 * x"}
    request = {"reference": {"language": "torch", "source": source}, "kernel": kernel}
    first = worker(request)[0]
    for entry in tmp_path.glob("expected/*/*"):
        if b"Description" in entry.read_bytes():
            entry.unlink()  # as eviction may
    again = worker(request)[0]
    assert first["status"] == again["status"] == "passed" and first["tensors"] != again["tensors"]


@pytest.mark.parametrize("size", [1, 8, 27, 9001])
def test_every_byte_of_a_tensor_counts_in_its_key(size):
    def key(place=None):
        tensor = np.zeros(size + 1, np.int8)[1:]  # as an upload may, it lies at an odd address
        tensor[[] if place is None else place] = 1
        return repr(fingerprint({"x": tensor}, Threads(1)))

    places = {0, size // 2, size // 8 * 8 % size, size - 1}
    assert key() == key() and len({key(), *map(key, places)}) == 1 + len(places)


def test_what_is_cached_never_comes_from_memory_that_a_gpu_can_write(tmp_path):
    plan = make_plan(admit(VerifyRequest.model_validate(relu(shape=[5000])), Settings(data_dir=tmp_path)))
    on_gpu = replace(plan, program=replace(plan.program, device=replace(plan.program.device, kind="gpu")))
    cache, shared = reference_cache.ReferenceCache(tmp_path, 1 << 30).for_job(""), {"x": np.empty(5000, np.float32)}
    drawn = [
        InputSource(each, Threads(1), cache).get(plan.case, trials.plan(plan.case)[0], shared)
        for each in (plan, on_gpu)
    ]
    assert [each.tensors["x"] is shared["x"] for each in drawn] == [True, False]


def test_the_seed_follows_from_the_task_and_not_from_the_kernel(server):
    first, other = server.verify(relu()), server.verify(relu(prelude="// edited", dynamic=True))
    assert (first["seed"], first["tensors"]) == (other["seed"], other["tensors"])


@pytest.mark.parametrize("shape", [[3, 50], [1024, 1024]])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_answers_that_were_learnt_by_heart_fail(server, shape, dtype):
    request = {"op": "tanh", "shape": shape, "dtype": dtype, "kernel": python("out[:] = np.tanh(x.astype(float))")}
    honest, plan = server.verify(request), make_plan(admit(VerifyRequest.model_validate(request), Settings()))
    assert honest["passed"]
    case, planned = plan.case, plan.trials(plan.case, special_values=True)
    with np.errstate(all="ignore"):
        known = {zlib.crc32(trials.draw(case, each, honest["seed"])["x"].tobytes()) for each in planned}
    by_heart = python(f"out[:] = np.tanh(x.astype(float)) * (zlib.crc32(x.tobytes()) in {known})")
    result = server.verify(request | {"kernel": by_heart})
    assert kinds(result) == ["mismatch"]
    assert [each["name"] for each in result["trials"] if not each["passed"]] == ["unseen"]


@pytest.mark.parametrize(("row", "sampled"), [(1000, 2), (300_000, 1)])
def test_the_unseen_sample_is_one_block_where_that_holds_enough_and_moves_with_the_seed(row, sampled):
    case = Case.of("softmax", [4096, row])
    samples = [unseen.sample(case, trials.Trial(Kind.UNSEEN), seed) for seed in range(8)]
    assert max(map(len, samples)) == sampled and len(set(map(repr, samples))) > 4


@pytest.mark.parametrize("size", [515, 1155, 5_000_011])
@pytest.mark.parametrize("place", ["0", "n - 1"])
@pytest.mark.parametrize("value", ["isnan(x[at])", "x[at] == INFINITY", "x[at] == -INFINITY"])
def test_a_ragged_size_takes_no_more_launches_and_its_ends_still_meet_every_special_value(server, size, place, value):
    request = relu(f"{RELU} int64_t at = {place}; if ({value}) out[at] = 1;", shape=[size])
    result = server.verify(request)
    assert kinds(result) == ["special_values"]
    finite = server.verify(request | {"special_values": False})
    assert finite["passed"] and len(finite["trials"]) == 6


@pytest.mark.parametrize("size", [75, 203, 515, 1155, 2005])
def test_a_remainder_loop_meets_the_edge_values_of_the_rounds_that_are_spared(size):
    plan = make_plan(admit(VerifyRequest.model_validate(relu(shape=[size], seed=1)), Settings()))

    def in_the_remainder(planned):
        """The edge values that some seed puts just before the last element."""
        tails = [trials.draw(plan.case, each, seed)["x"][-4:-1] for each in planned for seed in range(30)]
        edges = np.array([0.5, -2.5, -0.0, np.inf, -np.inf], np.float32).view(np.uint32)
        return set(edges[np.isin(edges, np.concatenate(tails).view(np.uint32))].tolist())

    for special in (True, False):
        in_full = in_the_remainder(trials.plan(plan.case, special_values=special))
        assert in_the_remainder(plan.trials(plan.case, special_values=special)) == in_full


def test_a_fault_at_a_carried_end_shrinks(server):
    result = server.verify(relu(f"{RELU} if (n && x[n - 1] == -INFINITY) out[n - 1] = 1;", shape=[1155], dynamic=True))
    assert kinds(result) == ["special_values"] and result["smallest_failing"]["shape"] == [1]


def test_a_check_that_refuses_infinities_still_judges_the_unseen_inputs(server):
    source = (
        "def reference(x):\n    return 2 * x\ndef valid(x, out):\n    assert (abs(out - 2 * x) <= abs(x) / 8).all()"
    )
    result = server.verify(scaled(reference={"source": source, "check": "valid"}, attrs={}, shape=[1155]))
    (note,) = result["notes"]
    assert result["passed"] and "special_values" in note and "unseen" not in note and "sparse" not in note


def test_no_part_of_a_kernel_can_change_without_changing_the_unseen_inputs(server):
    printing = 'printf("%a %a\\n", x[1], x[2]); for (int64_t i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];'
    changes = [{}, {"defines": {"A": 1}}, {"files": {"a.h": ""}}, {"options": ["-O1"]}]
    requests = [relu(printing, kernel=each) for each in changes] + [relu(printing, prelude="// edited")]
    seen = [server.verify(each | {"seed": 5})["stdout"].splitlines() for each in requests]
    assert sorted(len(set(launch)) for launch in zip(*seen, strict=True))[-2:] == [1, len(requests)]
    windows = relu(printing, seed=5)
    windows["kernel"]["source"] = "\ufeff" + windows["kernel"]["source"].replace("\n", "\r\n")
    assert server.verify(windows)["stdout"].splitlines() == seen[0]


def test_a_task_that_outgrows_the_cache_keeps_its_first_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(reference_cache, "_LEAST_S", -1)
    with contextlib.closing(reference_cache.ReferenceCache(tmp_path, 100_000)) as cache:
        for _ in range(5):
            job, computed = cache.for_job("task"), []
            for block in range(30):
                job(block, lambda block=block, computed=computed: computed.append(block) or np.zeros(1000))
    assert computed == list(range(6, 30))


def test_the_least_recently_used_files_go(tmp_path):
    folder = BoundedFolder(tmp_path, 10_000)
    for name in range(30):
        with folder.create(str(name)) as file:
            file.write(bytes(1000))
        time.sleep(0.011)  # a file's time may tick that slowly
        folder.open("0").close()
    left = {each.name for each in tmp_path.iterdir()}
    assert len(left) <= 10 and {"0", "29"} <= left and "5" not in left


@pytest.mark.slow
def test_the_workers_share_one_bounded_folder_which_goes_with_the_service(tmp_path):
    (left_over := tmp_path / "expected/of-a-killed-service").mkdir(parents=True)
    with Server(tmp_path, env={"KVERIFY_REFERENCE_CACHE_SIZE": "1MB"}) as server:
        slow_reference = {"source": "import time\ndef reference(x):\n    time.sleep(0.002)\n    return 2 * x"}
        for seed in range(6):
            assert server.verify(scaled(reference=slow_reference, attrs={}, shape=[70, 99], seed=seed))["passed"]
        (run,) = (tmp_path / "expected").iterdir()
        assert run != left_over and 500_000 < sum(each.stat().st_size for each in run.iterdir()) <= 1_000_000
    assert not list((tmp_path / "expected").iterdir())
