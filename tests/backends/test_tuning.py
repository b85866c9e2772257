"""Timing, tuning, and the locks behind them."""

import contextlib
import fcntl
import threading

import pytest

from app.backends.devices import Device, cpu
from app.planning.admission import admit
from app.planning.plan import make_plan
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.locks import Locks, Turn
from app.worker.main import verify
from ops import Case, SpecError
from tests.backends import languages
from tests.support import HANG, RELU, Server, descendants, eventually, is_launching, relu


@languages.targets("opencl", "tvm", "python")
def test_a_kernel_that_passed_is_timed(server, language, device):
    timing = server.verify(languages.relu(language, device=device, benchmark=True))["timing"]
    assert 0 < timing["min_ms"] <= timing["median_ms"] <= timing["max_ms"]
    assert timing["launches"] >= 5
    assert timing["gb_per_s"] == pytest.approx(2 * 1155 * 4 / timing["median_ms"] / 1e6)


def test_nothing_is_timed_unless_asked_and_passed(server):
    for request in (relu(), relu("out[0] = 1;", benchmark=True)):
        result = server.verify(request)
        assert (result["timing"], result["tuning"]) == (None, None)


def test_timed_launches_get_new_inputs_and_are_checked(server):
    # Verification makes fewer launches than this in one process, and timing makes more.
    launches = len(server.verify(relu(f'{RELU} puts("");', shape=[1024]))["stdout"])
    lazy = f"static int runs; if (++runs > {launches}) return; {RELU}"
    result = server.verify(relu(lazy, shape=[1024], benchmark=True))
    assert (result["status"], result["timing"]) == ("failed", None)
    assert result["summary"].startswith("while it was timed")
    remembering = f"static float last; if (x[500] == last && ++repeats > 5) abort(); last = x[500]; {RELU}"
    assert server.verify(relu(remembering, prelude="static int repeats;", benchmark=True))["timing"]


@pytest.mark.parametrize("honest_every", [1, 5, 1000])
def test_a_kernel_cannot_forge_its_time(server, honest_every):
    request = languages.relu("python", last="time.sleep(0.003)", benchmark=True)
    request["kernel"]["source"] += f"""import itertools, sys, time
runtime, turns = sys.modules["app.backends.runtimes.python"], itertools.count(1)
runtime.clocked = lambda *call, real=runtime.clocked: [real(*call), 1000][bool(next(turns) % {honest_every})]
"""
    timing = server.verify(request)["timing"]
    assert timing["min_ms"] >= 3
    assert (timing["self_reported_ms"] >= 3) == (honest_every == 1)


def test_a_wrong_candidate_never_wins(server):
    body = f"if (MODE == 0) return; if (MODE == 1) n--; if (MODE == 2) abort(); if (MODE == 3) usleep(20000); {RELU}"
    result = server.verify(relu(body, prelude="#include <unistd.h>", tune={"MODE": [3, 0, 4, 1, 2, "("]}))
    table = result["tuning"]["candidates"]
    assert result["passed"] and result["tuning"]["best"] == {"defines": {"MODE": 4}, "timing": result["timing"]}
    assert [each["status"] for each in table] == ["passed", "failed", "passed", "failed", "failed", "failed"]
    assert all(bool(each["timing"]) == (each["status"] == "passed") for each in table)


def test_tuning_fails_if_every_candidate_does(server):
    result = server.verify(relu(f"n -= LEFT; {RELU}", tune={"LEFT": [1, 2]}))
    assert (result["status"], result["tuning"]["best"]) == ("failed", None)
    assert result["findings"][0]["count"] == 1 and result["reproducer"]


def test_candidates_share_their_expected_values(resources, monkeypatch):
    calls, expect = [], Case.expect
    monkeypatch.setattr(Case, "expect", lambda *given: calls.append(given) or expect(*given))
    monkeypatch.setattr("app.worker.timing._MOST_LAUNCHES", 5)
    monkeypatch.setattr("app.caches.reference_cache._LEAST_S", -1)  # even these, which are quick to compute

    def work(values, seed):
        calls.clear()
        request = VerifyRequest.model_validate(relu(shape=[5000], tune={"UNUSED": values}, seed=seed))
        assert verify(request, resources)[0].status == "passed"
        return len(calls)

    work([1], seed=0)  # the first job of a process also learns the op's steps
    assert work([1], seed=1) == work([1, 2, 3], seed=2) > 10


def tried(**fields):
    plan = make_plan(admit(VerifyRequest.model_validate(relu(**fields)), Settings()))
    return [tuple(defines.values()) for defines, _ in plan.candidates]


def test_restrictions_and_the_budget_choose_the_candidates():
    small = {"TILE": [64, 128], "UNROLL": [1, 2, 4]}
    assert tried(tune=small, restrictions=["TILE * UNROLL <= 256"]) == [(64, 1), (64, 2), (64, 4), (128, 1), (128, 2)]
    huge = {"tune": {f"P{at}": list(range(100)) for at in range(12)}, "restrictions": ["P0 < P1"], "budget": 7}
    sample = tried(**huge, seed=1)
    assert len(set(sample)) == 7 and all(each[0] < each[1] for each in sample)
    assert sample == tried(**huge, seed=1) != tried(**huge, seed=2)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"tune": {"A": [1]}, "restrictions": ["A > 1"]}, "restrictions"),
        ({"tune": {"A": [1]}, "restrictions": ["B > 1"]}, "restrictions[0]"),
        ({"restrictions": ["1"]}, "restrictions"),
        ({"tune": {"A": [1, 1]}}, "tune.A"),
    ],
)
def test_a_bad_tune_is_refused(fields, field):
    with pytest.raises(SpecError) as refusal:
        tried(**fields)
    assert refusal.value.field == field


def is_held(path, mode):
    with path.open() as file, contextlib.suppress(BlockingIOError):
        fcntl.flock(file, mode | fcntl.LOCK_NB)
        return False
    return True


def test_timing_waits_for_other_jobs_and_keeps_new_ones_out(tmp_path, monkeypatch):
    monkeypatch.setattr("app.worker.locks._WAIT_FOR_WORK_S", 60)
    first, second, turns = Locks(tmp_path), Locks(tmp_path), []

    def timed():
        with second.using([cpu()]), second.alone(cpu()) as turn:
            turns.append((turn, is_held(tmp_path / "turnstile", fcntl.LOCK_SH)))

    with first.using([cpu()]):
        (thread := threading.Thread(target=timed)).start()
        eventually(lambda: is_held(tmp_path / "turnstile", fcntl.LOCK_SH))
        assert not turns
    thread.join()
    assert turns == [(Turn(disturbed=False), True)]


def test_timing_goes_on_beside_work_that_does_not_end(tmp_path, monkeypatch):
    monkeypatch.setattr("app.worker.locks._WAIT_FOR_WORK_S", 0.01)
    timer = Locks(tmp_path)
    with Locks(tmp_path).working(), timer.using([cpu()]), timer.alone(cpu()) as turn:
        pass
    assert turn.disturbed


def test_work_goes_on_beside_a_timing_that_does_not_end(tmp_path, monkeypatch):
    monkeypatch.setattr("app.worker.locks._LONGEST_TURN_S", 0.01)
    timer = Locks(tmp_path)
    with timer.using([cpu()]), timer.alone(cpu()) as turn, Locks(tmp_path).working():
        assert not turn.disturbed
    assert turn.disturbed


@pytest.mark.slow
def test_a_hanging_job_gives_way_to_a_timing_and_holds_up_nobody(tmp_path):
    with Server(tmp_path, "--workers", "3") as server:
        hanging = server.enqueue(HANG)
        eventually(lambda: any(map(is_launching, descendants(server.process.pid))))
        assert not server.verify(relu(benchmark=True))["timing"]["disturbed"]
        timed = server.enqueue(relu(benchmark=True))
        assert server.verify(relu())["passed"] and server.wait_for(timed, "passed")["timing"]
        assert server.result(hanging)["status"] == "running"


def test_jobs_lock_a_gpu_each(tmp_path):
    names = [Device(f"cuda:{number}", "gpu", "only a name to lock", "cuda") for number in range(2)]
    with Locks(tmp_path).using(names) as first, Locks(tmp_path).using(names) as second:
        assert [first, second] == names
        assert is_held(tmp_path / "cuda:0", fcntl.LOCK_SH)
    assert not is_held(tmp_path / "cuda:0", fcntl.LOCK_EX)
