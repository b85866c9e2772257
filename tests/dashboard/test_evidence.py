"""What a result proves, and where a fault lies in its sources."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import AUTOTUNED, DEEP_MODEL, LEANING, PROJECT, RACE, bias_add, candidates
from tests.support import ROOT, relu

pytestmark = pytest.mark.slow

UNCLOSED = (ROOT / "examples/bias_add.c").read_text().rstrip().removesuffix("}")
PADDING = "\n" * 300


@pytest.fixture
def shown(server, page):
    def show(request):
        result = server.verify(request)
        page.goto(f"{server.url}/#/results/{result['id']}")
        return result

    return show


def panel(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title))


@pytest.mark.parametrize(
    ("request_", "lines"),
    [
        pytest.param(bias_add(UNCLOSED), ["bias[i % channels]"], id="a missing brace"),
        pytest.param(relu("out[0] = j;", prelude=PADDING * 20), ["out[0] = j"], id="past what is listed"),
        pytest.param(relu(prelude="typedef char int64_t;"), ["#include"], id="in a system header"),
        pytest.param(PROJECT, ["x < zero"], id="in a project's header"),
        pytest.param(relu("out[n + 3] = 0;", sanitize=True, shape=[16]), ["out[n + 3]"], id="a stray write"),
        pytest.param(RACE, ["tile[63 - threadIdx.x] =", "value = tile"], id="a race"),
        pytest.param(
            relu(op=None, reference={"source": f"{PADDING}def reference(x):\n  return y"}), ["return y"], id="reference"
        ),
    ],
)
def test_a_fault_is_in_view_at_its_lines(page, shown, request_, lines):
    shown(request_)
    expect(page.locator(".line.flagged.failed")).to_contain_text(lines)
    expect(page.locator(".message.failed").first).to_be_in_viewport()


def test_a_projects_other_files_can_be_opened(page, shown):
    shown(PROJECT)
    page.get_by_text("lib/unused.h").click()
    expect(page.get_by_text("#define UNUSED")).to_be_visible()


def test_the_noise_test_shows_its_limit_and_who_passed_it(page, shown):
    honest = LEANING | {"kernel": {"source": LEANING["kernel"]["source"].replace("256.1", "256")}}
    for request, status in ((LEANING, "failed"), (honest, "passed")):
        trials = shown(request)["trials"]
        assert (trials[0]["noise"]["out"]["limit_used"] > 1, trials[0]["bound_used"] < 1) == (status == "failed", True)
        expect(panel(page, "Noise test").locator(".badge")).to_have_text(status)
    panel(page, "Noise test").get_by_text("What the columns mean").click()
    expect(panel(page, "Noise test").get_by_text("a wrong result would have failed")).to_be_visible()


def test_tuning_shows_its_best_and_how_much_it_tried(page, shown):
    shown(relu(tune={"TILE": [8, 16, 32], "UNROLL": [1, 2]}, budget=2))
    expect(panel(page, "Tuning")).to_contain_text("2 of 6 combinations tried")
    expect(panel(page, "Tuning").locator("tbody tr").first).to_contain_text("best")


def test_right_candidates_are_ranked_within_their_problem(server, page):
    suite = candidates(str(uuid.uuid4()))
    suite["cases"].append(relu(shape=[3], name="another problem"))
    run = server.post("/suites", json=suite).json()
    medians = {each["name"]: each["timing"]["median_ms"] for each in run["cases"][:3] if each["passed"]}
    page.goto(f"{server.url}/#/suites/{run['id']}")
    expect(panel(page, "Fastest right kernels").locator("a")).to_have_text(sorted(medians, key=medians.get))
    assert set(medians) == {"sleepy", "plain"}


def test_a_pass_says_what_it_did_not_try(page, shown):
    shown(relu())
    expect(page.get_by_label("Diagnosis")).to_contain_text(re.compile("Not tried.*other shapes.*: set dynamic"))


def test_a_suite_shows_what_was_expected_to_fail(server, page):
    cases = [relu("", name="known", xfail="no body yet"), relu(name="mended", xfail="a tail"), relu(name="plain")]
    page.goto(f"{server.url}/#/suites/{server.post('/suites', json={'cases': cases}).json()['id']}")
    expect(page.locator("tbody .badge")).to_have_text(["passed unexpectedly", "failed as expected", "passed"])
    expect(page.get_by_role("row").filter(has_text="known")).to_contain_text("no body yet")


def test_launches_and_their_autotune_configs(page, shown):
    shown(AUTOTUNED)
    expect(panel(page, "Launches").locator("tbody tr")).to_contain_text(re.compile("add_blocks.*BLOCK=128.*BLOCK=256"))


def test_a_deep_models_weights_are_folded_away_and_its_speed_up_is_shown(page, shown):
    result = shown(DEEP_MODEL)
    rows = panel(page, "Tensors").locator("tbody tr")
    expect(rows).to_have_count(len(result["tensors"]) + 1)
    expect(rows.filter(visible=True)).to_have_count(12)
    expect(rows.nth(1)).to_contain_text("out, reference")
    expect(page.get_by_label("Diagnosis")).to_contain_text(re.compile(r"a speed-up of \d.*batch_size=8"))


def test_a_pasted_reference_and_candidate_are_verified(server, page):
    page.goto(f"{server.url}/#/pytorch")
    page.get_by_role("button", name="Verify").click()
    expect(page.get_by_label("Diagnosis")).to_contain_text("trials passed")
    reference = page.get_by_role("textbox", name="Reference")
    reference.fill(reference.input_value().replace("dim=-1", "dim=0"))
    page.get_by_role("button", name="Verify").click()
    expect(page.get_by_label("Diagnosis")).to_contain_text("mismatch")
