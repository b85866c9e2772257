"""Trying a kernel on an op's page."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

BODY = "for (int i = 0; i < x_0 * x_1; i++) out[i] = x[i] < 0 ? 0 : x[i]; //"


@pytest.fixture
def kernel(server, page):
    page.goto(f"{server.url}/#/ops/relu")
    return page.get_by_role("textbox", name="Kernel")


def verify_a_right_one(page, kernel):
    kernel.fill(source := kernel.input_value().replace("// Write", BODY))
    page.keyboard.press("Control+Enter")
    expect(page.get_by_label("Diagnosis")).to_contain_text("trials passed")
    return source


def test_a_starter_a_refusal_and_another_dtype(page, kernel):
    page.get_by_role("button", name="Verify").click()
    expect(page.get_by_label("Diagnosis")).to_contain_text("never written")
    request = page.get_by_role("textbox", name="Request")
    spec = request.input_value()
    request.fill(spec.replace("33", "-1"))
    page.get_by_role("button", name="Verify").click()
    expect(page.get_by_text("shape[0]:")).to_be_visible()
    request.fill(spec.replace("float32", "float64"))
    verify_a_right_one(page, kernel)


def test_tab_indents_and_escape_lets_it_leave(page, kernel):
    kernel.fill("a\nb")
    for keys, text in (
        (["Tab", "Tab", "Space"], "a\nb         "),
        (["Control+a", "Tab"], "    a\n    b         "),
        (["Shift+Tab"], "a\nb         "),
        (["Control+z"], "    a\n    b         "),
    ):
        for key in keys:
            page.keyboard.press(key)
        expect(kernel).to_have_value(text)
    for key in ("Escape", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("textbox", name="Request")).to_be_focused()


def test_a_pass_is_shown_only_under_the_kernel_that_earned_it(page, kernel):
    starter, source = kernel.input_value(), verify_a_right_one(page, kernel)
    green = page.locator("main .passed")
    page.get_by_role("button", name="Reset").dblclick()
    expect(kernel).to_have_value(starter)
    expect(green).to_have_count(0)
    page.get_by_role("button", name="Undo reset").click()
    expect(kernel).to_have_value(source)
    expect(green.first).to_be_visible()
    page.get_by_label("Language").select_option("python")
    expect(green).to_have_count(0)
    page.get_by_label("Language").select_option("c")
    expect(green.first).to_be_visible()
    kernel.press("x")
    expect(green).to_have_count(0)
    expect(page.get_by_text("edited since it was verified")).to_be_visible()


def test_back_returns_to_the_kernel_its_language_and_its_verdict(page, kernel):
    page.get_by_label("Language").select_option("cpp")
    expect(page.get_by_role("textbox", name="Request")).to_contain_text('"cpp"')
    source = verify_a_right_one(page, kernel)
    page.get_by_role("link", name="Open the whole result").click()
    expect(page.get_by_role("button", name="Replay")).to_be_visible()
    page.go_back()
    expect(kernel).to_have_value(source)
    expect(page.get_by_label("Language")).to_have_value("cpp")
    expect(page.get_by_label("Diagnosis")).to_contain_text("trials passed")
