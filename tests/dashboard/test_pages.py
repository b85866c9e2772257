"""The dashboard in Chromium, against the real service."""

import json
import os
import subprocess
import uuid
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support import RELU, Server, relu

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
NO_PROXY = os.environ | {"no_proxy": "*"}


def test_a_wrong_kernel_appears_with_no_reload_and_has_a_heat_map(server, page):
    run = str(uuid.uuid4())
    reply = page.goto(f"{server.url}/#/?label=run={run}")
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    expect(page.get_by_text("No result matches")).to_be_visible()
    with page.expect_response(lambda reply: reply.status == 304):
        pass
    server.verify(relu(f"n -= 3; {RELU}", labels={"run": run}))
    expect(page.get_by_role("row").filter(has_text="never written")).to_contain_text("failed")
    expect(page.get_by_role("link", name="relu float32: 0/1 cases pass")).to_be_visible()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    wrong_cells = page.get_by_role("img", name="Heat map").locator("rect.failed")
    expect(wrong_cells).to_have_count(1)
    expect(wrong_cells).to_contain_text("1154")
    expect(page.get_by_role("img", name="Histogram")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="out, reference")).to_be_visible()


def test_filters_are_kept_in_the_address(server, page):
    server.verify(relu(""))
    page.goto(server.url)
    page.get_by_label("status").select_option("failed")
    page.get_by_label("op", exact=True).fill("relu")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{server.url}/#/?status=failed&op=relu")
    page.reload()
    expect(page.get_by_label("op", exact=True)).to_have_value("relu")
    expect(page.locator("tbody .badge.failed").first).to_be_visible()
    expect(page.locator("tbody .badge.passed")).to_have_count(0)


@pytest.mark.needs("curl")
def test_a_result_shows_text_as_text_and_can_be_copied_and_replayed(server, page):
    result = server.verify(relu(prelude=f"#error {MARKUP} '$(false)'", labels={"a": MARKUP}, seed=(1 << 64) - 1))
    page.goto(f"{server.url}/#/results/{result['id']}")
    expect(page.locator(".line.flagged[data-line='1'] + .message")).to_contain_text(MARKUP)
    expect(page.get_by_text(str(result["seed"]))).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()")
    again = json.loads(subprocess.check_output(["sh", "-c", command], env=NO_PROXY))
    assert (again["summary"], again["seed"]) == (result["summary"], result["seed"])
    page.get_by_role("button", name="Replay").click()
    expect(page).not_to_have_url(f"{server.url}/#/results/{result['id']}")
    expect(page.get_by_label("Diagnosis")).to_contain_text("does not build")


def test_the_worst_elements_show_the_digits_that_differ(server, page):
    result = server.verify(relu(f"{RELU} out[0] += 1;"))
    result["tensors"]["out"]["dtype"] = "float64"
    element = result["findings"][0]["worst"][0]
    result["findings"][0]["worst"] = [element | {"got": got} for got in (1.000000000001, (1 << 62) + 1)]
    page.route(f"**/results/{result['id']}", lambda route: route.fulfill(json=result))
    page.goto(f"{server.url}/#/results/{result['id']}")
    for digits in ("1.000000000001", str((1 << 62) + 1)):
        expect(page.get_by_role("cell", name=digits)).to_be_visible()


def test_from_a_suite_to_its_comparison_and_a_cases_history(server, page):
    name = str(uuid.uuid4())
    for body in (RELU, ""):
        server.post("/suites", json={"name": name, "cases": [relu(body, name="edited"), relu(name="steady")]})
    page.goto(f"{server.url}/#/suites?name={name}")
    page.get_by_role("link", name=name).first.click()
    expect(page.get_by_role("row").filter(has_text="edited")).to_contain_text("never written")
    with page.expect_request(lambda request: "?since=" in request.url):
        page.get_by_label("status").select_option("passed")
    expect(page.locator("tbody .badge")).to_have_text(["passed"])
    page.get_by_role("link", name="Compare with an earlier run").click()
    expect(page.locator("section").filter(has_text="Newly failing")).to_contain_text("edited")
    page.get_by_role("link", name="History").click()
    expect(page.locator("tbody .badge")).to_have_text(["failed", "passed"])


def test_an_op_with_no_worker_says_so(server, page):
    with_no_worker = server.get("/ops/relu").json() | {"starters": {}}
    page.route("**/ops/relu", lambda route: route.fulfill(json=with_no_worker))
    page.goto(f"{server.url}/#/ops/relu")
    expect(page.get_by_text("No worker has a language for this op")).to_be_visible()


@pytest.mark.needs("curl")
def test_a_token_an_empty_service_and_errors(page, tmp_path):
    with Server(tmp_path / "data", "--workers", "1", env={"KVERIFY_TOKEN": "open-sesame"}) as guarded:
        page.goto(guarded.url)
        for given, words in (("wrong", "That token was refused"), ("open-sesame", "No results yet")):
            page.get_by_label("Token").fill(given)
            page.keyboard.press("Enter")
            expect(page.get_by_text(words)).to_be_visible()
        first_run = page.locator(".state code").inner_text()
        answer = subprocess.check_output(["sh", "-c", first_run], env=NO_PROXY | {"KVERIFY_TOKEN": "open-sesame"})
        assert json.loads(answer)["passed"]
        page.get_by_role("button", name="Change token").click()
        page.get_by_label("Token", exact=True).fill("another")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That token was refused")).to_be_visible()
        page.get_by_label("Token", exact=True).fill("open-sesame")
        page.keyboard.press("Enter")
        page.goto(f"{guarded.url}/#/results/absent")
        expect(page.get_by_role("alert")).to_contain_text("no result has the id")
        guarded.headers["Authorization"] = "Bearer open-sesame"
        page.goto(f"{guarded.url}/#/results/{guarded.verify(relu(''))['id']}")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download reproducer").click()
        assert "request.json" in zipfile.ZipFile(download.value.path()).namelist()
        page.get_by_role("link", name="Results").click()
        expect(page.get_by_text("Queue and workers")).to_be_visible()
        page.get_by_role("link", name="API").click()
        expect(page.get_by_role("button", name="Authorize")).to_be_visible()
