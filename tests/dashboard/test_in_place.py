"""Polling takes nothing from the user, and nor does going back."""

import uuid

import pytest
from playwright.sync_api import expect

from tests.support import HANG, relu

pytestmark = pytest.mark.slow


def await_polls(page, path, count=2):
    for _ in range(count):
        with page.expect_response(lambda reply: path in reply.url):
            pass


@pytest.mark.parametrize("kind", ["results", "suites"])
def test_a_press_on_cancel_outlasts_polls_and_a_second_does_nothing(server, page, kind):
    post = {"results": ("/verify", HANG), "suites": ("/suites", {"cases": [HANG]})}[kind]
    path = f"/{kind}/{server.post(f'{post[0]}?wait=false', json=post[1]).json()['id']}"
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.goto(f"{server.url}/#{path}")
    page.get_by_role("button", name="Cancel").hover()
    with page.expect_response(lambda reply: path in reply.url):
        page.mouse.down()
        server.post("/verify?wait=false", json=relu())  # so that there is news
    page.wait_for_timeout(200)
    page.mouse.up()
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("button:hover")).to_have_text("Cancel")
    assert (posts, page.url) == ([f"{server.url}{path}/cancel"], f"{server.url}/#{path}")


def test_a_message_stays_while_a_result_is_polled(server, page):
    job = server.enqueue(HANG)
    page.route("**/cancel", lambda route: route.fulfill(status=403, json={"detail": "this token is read-only"}))
    page.goto(f"{server.url}/#/results/{job}")
    for name in ("Cancel", "Copy as curl"):
        page.get_by_role("button", name=name).click()
    await_polls(page, job)
    has_stayed = page.get_by_text("this token is read-only").is_visible()
    server.post(f"/results/{job}/cancel")
    assert has_stayed
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()


def test_a_selection_an_open_list_and_the_caret_outlast_new_rows(server, page):
    labels = {"run": str(uuid.uuid4())}
    server.verify(relu("", labels=labels))
    page.goto(f"{server.url}/#/?label=run={labels['run']}")
    rows = page.locator(".cards tbody tr")

    def add_row():
        before = rows.count()
        server.verify(relu(labels=labels))
        expect(rows).to_have_count(before + 1)

    page.get_by_text("What the columns mean").click()
    page.get_by_text("never written").click(click_count=3)
    add_row()
    assert "never written" in page.evaluate("getSelection().toString()")
    expect(page.get_by_text("Over 100% fails")).to_be_visible()
    page.get_by_label("status").click()
    add_row()
    assert page.get_by_label("status").evaluate("select => select.matches(':open')")
    page.keyboard.press("Escape")
    page.get_by_label("op", exact=True).click()
    for key in ("r", "u", "ArrowLeft"):
        page.keyboard.press(key)
    add_row()
    page.keyboard.type("el")
    expect(page.get_by_label("op", exact=True)).to_have_value("relu")


def test_a_selection_outlasts_its_row_moving_down(server, page):
    cases = [HANG | {"name": "stopped"}, HANG | {"name": "other"}]
    run = server.post("/suites?wait=false", json={"cases": cases}).json()
    page.goto(f"{server.url}/#/suites/{run['id']}")
    server.wait_for(run["cases"][0]["id"], "running")
    expect(page.locator("a.row-link")).to_have_text(["stopped", "other"])
    page.get_by_role("link", name="other").select_text()
    server.post(f"/results/{run['cases'][0]['id']}/cancel")
    try:
        expect(page.locator("a.row-link")).to_have_text(["other", "stopped"])
        assert page.evaluate("getSelection().toString()") == "other"
    finally:
        server.post(f"/suites/{run['id']}/cancel")


def test_back_returns_to_the_same_row_of_a_list_that_has_grown(server, page):
    suite = {"labels": {"run": str(uuid.uuid4())}, "cases": [relu(shape=[size]) for size in range(101, 136)]}
    server.post("/suites", json=suite)
    page.goto(f"{server.url}/#/?label=run={suite['labels']['run']}")
    link = page.get_by_role("link", name="relu 110")
    link.scroll_into_view_if_needed()
    before = link.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0
    link.click()
    expect(page.get_by_label("Diagnosis")).to_be_visible()
    server.verify(relu(labels=suite["labels"]))
    page.go_back()
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(before, abs=2)
