"""A real browser, and rows that would harm a careless page."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import dcq

MARKUP = "</script><img src=x onerror=alert(1)>"
LABELS = {"negative": "<script>", "positive": MARKUP}
COLUMNS = "name => Bokeh.documents.map(d => d.get_model_by_name(name)).find(Boolean).data"
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page, which must log no error, raise no dialog and ask no other origin."""

    @contextmanager
    def opened(url):
        faults, asked = [], []
        with browser.new_page() as page:
            page.set_default_timeout(PATIENCE_MS)
            page.on("console", lambda line: line.type == "error" and faults.append(line.text))
            page.on("pageerror", lambda error: faults.append(error))
            page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: asked.append(request.url))
            page.goto(url)
            expect(page.locator("#status")).not_to_be_empty()
            if page.locator("#timeline").count():  # The page of topics has no Bokeh plots.
                page.wait_for_function("Bokeh.documents.length >= Object.keys(figures).length")
            yield page
            assert page.locator("img").count() == 0
        assert faults == []
        if url.startswith("file:"):
            assert asked == [url]
        else:
            assert {urlsplit(each)[:2] for each in asked} == {urlsplit(url)[:2]}

    return opened


def fitted(rows, n_clusters=2, **settings):
    return dcq.DCQClassifier(n_clusters, **settings).fit(rows["text"], rows["label"])


def with_markup(rows):
    return rows.assign(text=f"{MARKUP} " + rows["text"], label=rows["label"].map(LABELS))
