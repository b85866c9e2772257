"""What a page says is so: of cases, of comparisons, and of the service itself."""

import contextlib
import json
import signal
import sqlite3
import uuid

import pytest
from playwright.sync_api import expect

from tests.cluster import Fleet, Postgres
from tests.released.make import FOLDER
from tests.support import HANG, RELU, relu

pytestmark = pytest.mark.slow


def test_neither_a_replay_nor_another_reference_turns_a_broken_case_green(server, page):
    labels = {"run": str(uuid.uuid4())}
    passed, broken = (server.verify(relu(body, shape=[77], labels=labels)) for body in (RELU, ""))
    for formula in ("2 * x", "x * (x > 0)"):
        reference = {"source": f"def reference(x): return {formula}"}
        server.verify(relu(op=None, reference=reference, special_values=False, labels=labels))
    page.goto(f"{server.url}/#/results/{passed['id']}")
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_text("It does not change the case's state")).to_be_visible()
    expect(page.locator("h1 .badge")).to_have_text("passed")
    page.get_by_role("link", name="History of this case").click()
    expect(page).to_have_url(f"{server.url}/#/cases/{broken['case']}")
    expect(page.locator("tbody .badge")).to_have_text(["passed", "replay", "failed", "passed"])
    expect(page.locator("h1 .badge")).to_have_text("failed")
    page.goto(f"{server.url}/#/?label=run={labels['run']}")
    for cell in ("relu float32: 0/1", "reference float32: 1/2"):
        expect(page.get_by_role("link", name=cell)).to_be_visible()


def test_a_comparison_starts_from_main_and_warns_of_a_poor_base(server, page):
    name, branch = str(uuid.uuid4()), "feature/a-branch-whose-name-goes-on-and-on"

    def run(branch, case):
        suite = {"name": name, "labels": {"commit": "a" * 40, "branch": branch}, "cases": [case | {"name": "edited"}]}
        return server.post(f"/suites?wait={case is not HANG}", json=suite).json()["id"]

    main, cancelled = run("main", relu()), run("main", HANG)
    server.post(f"/suites/{cancelled}/cancel")
    _, head = run(branch, relu("")), run(branch, relu(""))
    page.goto(f"{server.url}/#/suites/{head}/compare")
    expect(page.locator("section").filter(has_text="Newly failing")).to_contain_text("edited")
    expect(page.get_by_label("Since")).to_have_value(main)
    expect(page.locator("option")).to_contain_text([f"{branch} · 1 failed", "main · 1 cancelled", "main · 1 passed"])
    expect(page.get_by_role("note")).to_have_count(0)
    page.get_by_label("Since").select_option(cancelled)
    expect(page.get_by_role("note")).to_contain_text("not complete")
    page.goto(f"{server.url}/#/suites/{main}/compare")
    expect(page.get_by_text("no earlier complete run")).to_be_visible()
    page.goto(f"{server.url}/#/suites/{main}/compare?base={head}")
    expect(page.get_by_role("note")).to_contain_text("backwards")


def test_the_notice_is_up_just_while_the_service_is_frozen_or_out_of_reach(server, page):
    notice = page.get_by_text("The service is not answering")
    page.goto(server.url)
    expect(page.get_by_text("Queue and workers")).to_be_visible()
    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(notice).to_be_visible()
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(notice).to_be_hidden()
    page.context.set_offline(True)
    expect(notice).to_be_visible()
    page.evaluate("location.hash = '#/ops?search=softmax'")  # a page that does not poll
    page.context.set_offline(False)
    expect(page.get_by_role("link", name="softmax", exact=True)).to_be_visible()
    expect(notice).to_be_hidden()


def test_results_that_lack_the_newer_fields_are_shown(server, page):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript((FOLDER / "embedded.sql").read_text())
        stored = database.execute("SELECT job_id, result, request FROM documents LIMIT 4").fetchall()
    for job, result, request in stored:
        for path, text in ((job, result), (f"{job}/request", request)):
            page.route(f"**/results/{path}", lambda route, _, text=text: route.fulfill(body=text))
        page.goto(f"{server.url}/#/results/{job}")
        expect(page.get_by_text(str(json.loads(result)["seed"]))).to_be_visible()


@pytest.mark.needs("postgresql")
def test_against_a_fleet(page, tmp_path):
    with contextlib.closing(Postgres()) as postgres, Fleet(postgres.new_database(), tmp_path) as fleet:
        server, worker = fleet.api(), fleet.worker()
        for branch, body in (("main", RELU), ("Fix/Tail", "")):
            suite = {"name": "on a fleet", "labels": {"branch": branch}, "cases": [relu(body)]}
            head = server.post("/suites", json=suite).json()["id"]
        page.goto(f"{server.url}/#/suites/{head}/compare")
        expect(page.get_by_role("heading", name="Newly failing")).to_be_visible()
        page.goto(f"{server.url}/#/results/{server.wait_for(server.enqueue(HANG), 'running')['id']}")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("h1 .badge")).to_have_text("cancelled")
        page.goto(f"{server.url}/#/?op=REL&label=tail")
        expect(page.locator("tbody .badge")).to_have_text(["failed"])
        workers = page.locator(".figures strong").last
        expect(workers).to_have_text("1")
        worker.terminate()
        expect(workers).to_have_text("0")
