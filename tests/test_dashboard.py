import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from playwright.sync_api import expect, sync_playwright
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score

import dcq
from dcq.running.events import log_metrics
from dcq.running.run import Run

MARKUP = "</script><img src=x onerror=alert(1)>"
TOKENISED = re.compile(" ?".join(map(re.escape, MARKUP)))  # As an example text shows it.
LABELS = {"negative": "<script>", "positive": MARKUP}
COLUMNS = "name => Bokeh.documents.map(d => d.get_model_by_name(name)).find(Boolean).data"
PATIENCE_MS = 60_000


class Slow(LogisticRegression):
    """Trains again and again, until the file that `until` names exists."""

    def __init__(self, until=None):
        super().__init__()
        self.until = until

    def fit(self, X, y):
        while not Path(self.until).exists():
            super().fit(X, y)
            time.sleep(0.05)
        return super().fit(X, y)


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
            yield page
            assert page.locator("img").count() == 0
        assert faults == []
        if url.startswith("file:"):
            assert asked == [url]
        else:
            assert {urlsplit(each)[:2] for each in asked} == {urlsplit(url)[:2]}

    return opened


@pytest.fixture
def saved(visit, tmp_path):
    def opened(report):
        report.to_html(tmp_path / "report.html")
        return visit((tmp_path / "report.html").as_uri())

    return opened


@pytest.fixture
def rows(train):
    return train[:1_500]


def fitted(rows, n_clusters=2, **settings):
    return dcq.DCQClassifier(n_clusters, **settings).fit(rows["text"], rows["label"])


def with_markup(rows):
    return rows.assign(text=f"{MARKUP} " + rows["text"], label=rows["label"].map(LABELS))


def stage(page, name):
    return page.locator("#stages tr").filter(has=page.get_by_role("cell", name=name, exact=True))


def test_a_run_is_shown_as_it_goes_and_so_is_the_next(client, visit, rows, tmp_path):
    enough = tmp_path / "enough"
    with visit(dcq.add_dashboard(client)) as page, ThreadPoolExecutor(1) as background:
        status, bar = page.locator("#status"), page.locator("#progress div")
        expect(status).to_have_text("Waiting for a run")
        fitting = background.submit(fitted, with_markup(rows), estimator=Slow(str(enough)))
        try:
            expect(status).to_have_text(re.compile("fit: .* left"))
            expect(page.locator("#clusters")).to_contain_text(TOKENISED)
            expect(bar).to_have_attribute("style", re.compile(r"width: [1-9]\d?(\.\d+)?%"))
            page.wait_for_function(f"({COLUMNS})('cores').use.flat().some(use => use > 0)")
            n_samples = len(page.evaluate(COLUMNS, "cores")["use"][0])
            page.wait_for_function(f"({COLUMNS})('cores').use[0].length > {n_samples}")
            expect(stage(page, "conquer")).to_contain_text("conquer0/")
        finally:
            enough.touch()
        fitting.result()
        expect(status).to_contain_text("Done in")
        expect(stage(page, "conquer")).to_contain_text(re.compile(r"conquer(\d+)/\1"))
        expect(bar).to_have_attribute("style", "width: 100%;")
        assert min(page.evaluate(COLUMNS, "memory")["gigabytes"]) > 0

        second = fitted(rows, 3)
        expect(page.locator("#clusters tr")).to_have_count(1 + 3)
        expect(status).to_contain_text("Done in")
        expect(page.locator("#clusters")).not_to_contain_text(TOKENISED)
        assert page.evaluate(COLUMNS, "sizes")["rows"] == second.cluster_sizes_.tolist()


@pytest.mark.parametrize("processes", [False, True])
def test_a_plain_cluster_can_be_watched_after_its_run(processes, visit, rows):
    addresses = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            processes=processes,
            host="127.0.0.1",
            protocol="tcp://",
            **addresses,
        ) as cluster,
        Client(cluster) as client,
    ):
        url = dcq.add_dashboard(client)
        report = fitted(rows).evaluate(rows["text"], rows["label"])
        assert dcq.add_dashboard(client) == url  # And nothing is forgotten.
        with visit(url) as page:
            expect(page.locator("#status")).to_contain_text("Done in")
            expect(page.locator("#clusters tr td:last-child")).to_have_text(
                [f"{accuracy:.1%}" for accuracy in report.per_cluster["accuracy"]]
            )
            assert {"tag", "conquer", "evaluate"} <= set(
                page.evaluate(COLUMNS, "timeline")["stage"]
            )


def test_a_lazy_prediction_ends_however_much_is_computed(model, client, visit, rows):
    texts = dd.from_pandas(rows["text"], npartitions=3)
    with visit(dcq.add_dashboard(client)) as page:
        model.predict(texts).compute()
        expect(stage(page, "predict")).to_contain_text(["3/3"])
        expect(page.locator("#status")).to_contain_text("Done in")
        model.predict(texts).head()
        expect(stage(page, "predict")).to_contain_text(["3/3", "1/3"])
        expect(page.locator("#status")).to_contain_text("Done in")


def test_markup_is_text_even_if_it_reaches_the_page_whole(client, visit):
    with Run("fit") as run:
        run.compute(run.task("pam", log_metrics, medoids=[["<script>", MARKUP]]))
    with visit(dcq.add_dashboard(client)) as page:
        expect(page.locator("#clusters td")).to_have_text(["0", "<script>", MARKUP, "", ""])


def test_the_page_links_to_dasks_own(client, browser):
    with browser.new_page() as page:
        page.goto(dcq.add_dashboard(client))
        page.get_by_role("link", name="status").click()
        expect(page).to_have_title(re.compile("Dask: Status"))


def test_markup_is_text_in_a_report(saved, rows):
    rows = with_markup(rows)
    report = fitted(rows).evaluate(rows["text"], rows["label"])
    with saved(report) as page:
        for part in ("#confusion", "#classes"):
            expect(page.locator(part)).to_contain_text("<script>")
            expect(page.locator(part)).to_contain_text(MARKUP)
        expect(page.locator("#clusters")).to_contain_text(TOKENISED)
        expect(page.locator(".headline")).to_contain_text("<script>")
        page.set_content(report._repr_html_())
        for label in LABELS.values():
            expect(page.locator("body")).to_contain_text(label)
        assert page.locator("script").count() == 0


@pytest.mark.parametrize(
    ("n_kinds", "joint", "settings", "n_classes", "heading"),
    [
        (2, " ", {}, 4, "truth"),
        (6, " ", {}, 12, "texts"),
        (3, "|", {"label_separator": "|"}, 5, "TP"),
        (1, " ", {"estimator": LogisticRegression()}, 2, "truth"),
    ],
    ids=["a few classes", "many classes", "multi-label", "an estimator"],
)
def test_every_kind_of_report_renders(saved, rows, n_kinds, joint, settings, n_classes, heading):
    kinds = (rows["text"].str.len() % n_kinds).astype(str)
    rows = rows.assign(label=rows["label"] + joint + kinds)
    report = fitted(rows, **settings).evaluate(rows["text"], rows["label"])
    with saved(report) as page:
        expect(page.locator(".headline")).to_contain_text(f"{report.accuracy:.2%}")
        expect(page.locator("#classes tr")).to_have_count(1 + n_classes)
        expect(page.locator("#confusion tr").first).to_contain_text(heading)
        expect(page.locator("#versions")).to_contain_text(dcq.__version__)
        assert not re.search(r"\b(nan|undefined|object)\b", page.inner_text("main"), re.I)
        for plot in ("precision_recall", "calibration"):
            points = page.evaluate(COLUMNS, plot)
            assert points["x"] and all(0 <= value <= 1 for value in points["x"] + points["y"])


@pytest.mark.parametrize("positive", [0, 1])
def test_the_curves_agree_with_scikit_learn(saved, model, unseen, positive):
    label = model.classes_[positive]
    truth, stated = unseen["label"] == label, model.predict_proba(unseen["text"])[:, positive]
    report = model.evaluate(unseen["text"], unseen["label"], label)
    with saved(report) as page:
        calibration, curve = (
            page.evaluate(COLUMNS, n) for n in ("calibration", "precision_recall")
        )
    expected = calibration_curve(truth, stated, n_bins=10)
    np.testing.assert_allclose([calibration["y"], calibration["x"]], expected, atol=1e-5)
    thresholds = report.precision_recall_curve["threshold"][::10]
    for axis, score in (("x", recall_score), ("y", precision_score)):
        expected = [score(truth, stated >= least) for least in thresholds]
        np.testing.assert_allclose(curve[axis][::10], expected)


def test_a_model_file_holds_no_example_text(rows, tmp_path):
    private = "meet me at the old mill"
    rows = rows.assign(text=f"{private} " + rows["text"])
    model = fitted(rows)
    model.evaluate(rows["text"], rows["label"]).to_html(tmp_path / "report.html")
    assert private.encode() in (tmp_path / "report.html").read_bytes()
    model.save(tmp_path / "model.dcq")
    with zipfile.ZipFile(tmp_path / "model.dcq") as archive:
        content = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert private.encode() not in content


def test_the_command_saves_a_report_and_stays_open_until_interrupted(visit, tmp_path):
    path = tmp_path / "run.html"
    command = [sys.executable, "-m", "dcq", "demo", "--rows=2000", "--keep-open", "--report", path]
    # A background job inherits an ignored SIGINT; one with a handler starts from the default.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, inherited)
        try:
            notice = next(line for line in process.stderr if "stays open" in line)
            with visit(re.search(r"http://[^;]+", notice).group()) as page:
                expect(page.locator("#status")).to_contain_text("Done in")
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == (None, "")
        finally:
            process.kill()
    assert process.returncode == 0
    with visit(path.as_uri()) as page:
        expect(page.locator("#status")).to_have_text("Report on 400 texts")
