"""Things can be found, and read: with no network, on a phone, and in either theme."""

import json
import uuid

import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import basic_pages
from tests.support import relu

pytestmark = pytest.mark.slow

# Of each text on the page, against all the backgrounds behind it, by the formula of WCAG.
LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const brightness = (...layers) => {
    for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((each) => ((each / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (each) => (each ? [...behind(each.parentElement), getComputedStyle(each).backgroundColor] : []);
  const texts = [...document.querySelectorAll(".badge, .cell, .chip, .muted, .toned, .message, a, th")];
  const ratios = texts.map((each) => brightness(getComputedStyle(each).color) / brightness(...behind(each)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""
LOWEST_CHART_TEXT = "texts => Math.min(99, ...texts.map((each) => each.getBoundingClientRect().height))"


def test_every_page_fits_a_phone_and_has_contrast_in_both_themes(server, page):
    page.set_viewport_size({"width": 390, "height": 800})
    long_label = server.verify(relu(labels={"path": "x" * 300}))
    for name, address in (basic_pages(server) | {"long label": f"results/{long_label['id']}"}).items():
        page.evaluate("document.querySelector('main')?.replaceChildren()")  # so that the next heading is the new page's
        page.goto(f"{server.url}/#/{address}")
        expect(page.locator("main h1")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
        assert page.locator("svg text").evaluate_all(LOWEST_CHART_TEXT) >= 10, name
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme)
            assert page.evaluate(LEAST_CONTRAST) >= 4.5, (name, theme)


def test_the_api_page_and_its_upload_form_work_with_no_network(server, page):
    page.goto(server.url)
    page.get_by_role("link", name="API").click()
    call = page.locator(".opblock").filter(has=page.locator("[data-path='/verify']"))
    call.locator(".opblock-summary-control").click()
    call.get_by_role("button", name="Try it out").click()
    call.get_by_label("Request content type").select_option("multipart/form-data")
    request = relu()
    for part, text in (("source", request["kernel"].pop("source")), ("spec", json.dumps(request))):
        file = {"name": part, "mimeType": "text/plain", "buffer": text.encode()}
        call.locator(f"[data-property-name='{part}'] input[type=file]").set_input_files(file)
    with page.expect_response(lambda reply: reply.request.method == "POST") as reply:
        call.get_by_role("button", name="Execute").click()
    assert reply.value.json().get("passed"), reply.value.text()


def test_from_a_loose_search_to_an_ops_tensors(server, page):
    page.goto(f"{server.url}/#/ops")
    page.get_by_label("Search").press_sequentially("flash attention")
    expect(page.locator("a.row-link").first).to_have_text("attention")
    expect(page.get_by_label("Search")).to_have_value("flash attention")
    page.locator("a.row-link").first.click()
    expect(page.get_by_role("columnheader", name="Example shape")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="k_2").first).to_contain_text("the request's dtypefinite")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("flash attention")


def test_filters_suggest_and_match_parts_and_rows_differ(server, page):
    branch = f"Fix/{uuid.uuid4()}"
    cases = [relu("", group=group, name="same") for group in ("kernels_a", "kernels_b")]
    server.post("/suites", json={"labels": {"branch": branch}, "cases": cases})
    page.goto(server.url)
    page.get_by_label("label").click()
    expect(page.locator(f"datalist option[value='branch={branch}']")).to_have_count(1)
    page.keyboard.type(branch[:13].upper())
    page.get_by_label("op", exact=True).fill("REL")
    page.keyboard.press("Enter")
    expect(page.locator("td.case")).to_have_text([f"same cin kernels_{each}branch={branch}" for each in "ba"])
    assert page.locator("td.wide").first.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
