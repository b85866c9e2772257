"""The manual's links resolve, and it names every field and setting."""

import functools
import re

import pytest
from markdown_it import MarkdownIt

from app.schemas.history import Record
from app.schemas.kernel import Kernel, Supports
from app.schemas.reference import Domain, Reference
from app.schemas.request import VerifyRequest
from app.settings import Settings
from kverify.results import Errors, Finding, TensorReport, Timing, TrialReport
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = [tokens(page)[at + 1].content for at, each in enumerate(tokens(page)) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    inline = [child for each in tokens(page) for child in each.children or ()]
    links = [link for each in inline if (link := each.attrs.get("href") or each.attrs.get("src"))]
    assert [link for link in links if "://" not in link and not resolves(link, page)] == []


@pytest.mark.parametrize(
    ("page", "models"),
    [
        ("api", [VerifyRequest, Kernel, Reference, Record, TrialReport, TensorReport, Errors]),
        ("diagnosis", [Finding]),
        ("references", [Domain]),
        ("trials", [Supports]),
        ("tuning", [Timing]),
    ],
)
def test_every_field_is_listed(page, models):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [name for model in models for name in model.model_fields if f"`{name}`" not in text] == []


def test_every_setting_is_listed():
    text = (ROOT / "docs/running.md").read_text() + (ROOT / "docs/fleet.md").read_text()
    assert [name for name in Settings.model_fields if f"`KVERIFY_{name.upper()}`" not in text] == []
