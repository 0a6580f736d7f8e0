import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from bokeh.server.tornado import BokehTornado
from browsing import COLUMNS, MARKUP, fitted, with_markup
from distributed import Client, LocalCluster, wait
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression

import dcq
from dcq.corpus.generated import generate_classes
from dcq.running.events import log_metrics, log_progress
from dcq.running.run import Run
from dcq.running.usage import Meter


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


@pytest.fixture
def rows(train):
    return train[:1_500]


def stage(page, name):
    return page.locator("#stages tr").filter(has=page.get_by_role("cell", name=name, exact=True))


def test_a_run_is_shown_as_it_goes_and_so_is_the_next(client, visit, rows, tmp_path):
    enough = tmp_path / "enough"
    with visit(dcq.add_dashboard(client)) as page, ThreadPoolExecutor(1) as background:
        status, bar = page.locator("#status"), page.locator("#progress div")
        expect(status).to_have_text("Waiting for a run")
        fitting = background.submit(fitted, with_markup(rows), estimator=Slow(str(enough)))
        try:
            expect(status).to_have_text(re.compile(r"fit: conquer; [\d.]+ s so far"))
            expect(page.locator("#clusters")).to_contain_text(MARKUP)
            expect(bar).to_have_attribute("style", re.compile(r"width: [1-9]\d?(\.\d+)?%"))
            page.wait_for_function(f"({COLUMNS})('cores').use.flat().some(use => use > 0)")
            expect(page.locator("#core-legend span").first).to_have_text("core 0")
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
        expect(page.locator("#clusters")).not_to_contain_text(MARKUP)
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
    with Run("fit", trains="new") as run:
        run.compute(run.task("pam", log_metrics, medoids=[["<script>", MARKUP]]))
    with visit(dcq.add_dashboard(client)) as page:
        expect(page.locator("#clusters td")).to_have_text(["0", "<script>", MARKUP])


def test_the_page_links_to_dasks_own(client, browser, rows):
    fitted(rows)
    with browser.new_page() as page:
        page.goto(dcq.add_dashboard(client) + "/")
        page.get_by_role("link", name="status").click()
        expect(page).to_have_title(re.compile("Dask: Status"))
        page.wait_for_function(
            "[...Bokeh.documents[0]?.all_models ?? []].some(own => "
            "own.data?.worker_thread?.length > 9)"
        )
    # A cluster that closed while Bokeh was still sending would leave a coroutine behind.
    apps = client.cluster.scheduler.http_application.applications
    (pages,) = (app for app in apps if isinstance(app, BokehTornado))
    for _ in range(100):
        time.sleep(0.2)
        if not any(session.connection_count for session in pages.get_sessions("/status")):
            break
    time.sleep(0.2)


@contextmanager
def kept_open(*arguments):
    command = [sys.executable, "-m", "dcq", *arguments, "--keep-open"]
    # A background job inherits an ignored SIGINT; one with a handler starts from the default.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, inherited)
        try:
            notice = next(line for line in process.stderr if "stays open" in line)
            yield process, re.search(r"http://[^;]+", notice).group()
        finally:
            process.kill()


def test_the_command_saves_a_report_and_stays_open_until_interrupted(visit, tmp_path):
    path = tmp_path / "run.html"
    with kept_open("demo", "--rows=2000", "--report", path) as (process, url):
        with visit(url) as page:
            expect(page.locator("#status")).to_contain_text("Done in")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == (None, "")
    assert process.returncode == 0
    with visit(path.as_uri()) as page:
        expect(page.locator("#status")).to_have_text("Report on 400 texts")
        expect(page.locator(".caution").first).to_contain_text("generated")


def test_a_command_that_fails_stays_open_and_says_why(visit, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,x\nb,x\n")
    with (
        kept_open("train", tmp_path / "a.csv", "-o", tmp_path / "m.dcq") as (_, url),
        visit(url) as page,
    ):
        expect(page.locator("#status")).to_contain_text(re.compile("Failed .*fit .*two classes"))
        expect(page.locator("#progress")).to_have_css("background-color", "rgb(214, 69, 69)")


def long_task(enough):
    start = time.time()
    while not Path(enough).exists():
        log_progress(min(0.9, (time.time() - start) / 20))
        time.sleep(0.05)


def test_a_long_task_is_shown_from_inside(client, visit, tmp_path):
    def job():
        with Run("fit", trains="new") as run:
            first = run.task("vocabulary", str, tmp_path / "enough")
            run.compute(run.task("shared", str, run.task("network", long_task, first)))

    with visit(dcq.add_dashboard(client)) as page, ThreadPoolExecutor(1) as background:
        background.submit(job)
        try:
            expect(page.locator("#status")).to_contain_text(
                re.compile(r"fit: network \d+%, about 1?\d\.\d s left")
            )
            assert "network" in page.evaluate(COLUMNS, "timeline")["stage"]
        finally:
            (tmp_path / "enough").touch()


def test_each_figure_stands_with_its_own_model(client, visit, rows, unseen, tmp_path):
    def check(model, report):
        table = page.locator("#clusters tbody")
        expect(table.locator("tr")).to_have_count(len(model.cluster_sizes_))
        tags = [" ".join(own) for own in model.model_.router.medoid_tags]
        expect(table.locator("td:nth-child(2)")).to_have_text(tags)
        scores = [f"{own:.1%}" for own in report.per_cluster["accuracy"]]
        expect(table.locator("td:last-child")).to_have_text(scores)
        assert page.evaluate(COLUMNS, "sizes")["rows"] == model.cluster_sizes_.tolist()

    a, b = fitted(rows, 2), fitted(rows[:900], 3)
    with visit(dcq.add_dashboard(client)) as page:
        check(a, of_a := a.evaluate(unseen["text"], unseen["label"]))
        for _ in range(8):
            b.score(unseen["text"][:99], unseen["label"][:99])
        check(b, b.evaluate(unseen["text"], unseen["label"]))
        expect(stage(page, "pam")).to_have_count(1)
        b.partial_fit(rows["text"][900:], rows["label"][900:])
        expect(page.locator("#model")).to_have_text("Model 3: 1,500 training rows, 2 classes")
        expect(page.locator("#clusters")).not_to_contain_text("accuracy")
        b.save(tmp_path / "b.dcq")
        check(b, dcq.load(tmp_path / "b.dcq").evaluate(rows["text"], rows["label"]))
        page.get_by_label("The run to show").select_option(label="3: test on 2,000 rows, model 1")
        check(a, of_a)


def test_a_resumed_fit_and_groups_of_classes(client, visit, tmp_path):
    rows = generate_classes(900, 300)
    for _ in range(2):
        model = fitted(rows, 2, work_dir=tmp_path, linear=dcq.Linear(trees=1))
    with visit(dcq.add_dashboard(client)) as page:
        expect(page.locator("#model")).to_contain_text("Model 2: 900 training rows")
        expect(page.locator("#clusters")).to_contain_text(f"{model.cluster_sizes_[0]:,}")
        expect(page.locator("#choices")).to_contain_text("Groups of classes")


def interrupt():
    raise KeyboardInterrupt


def test_runs_that_do_not_finish(client, model, visit, rows, tmp_path):
    with visit(dcq.add_dashboard(client)) as page:
        status = page.locator("#status")
        with pytest.raises(KeyboardInterrupt), Run("fit", trains="new"):
            interrupt()
        expect(status).to_contain_text(re.compile(r"Interrupted .*fit \(run 1\); by Ctrl-C"))

        too_long = pd.Series(["a", "b" * 9_000_000])
        with pytest.raises(dcq.DCQError):
            model.predict(dd.from_pandas(too_long, 2)).compute()
        expect(status).to_contain_text(re.compile(r"Failed .*predict \(run 2\).*the limit of 8 MB"))

        def held_up(part):
            long_task(tmp_path / "enough")
            return part

        texts = dd.from_pandas(rows["text"], 3)
        waiting = client.compute(model.predict(texts.map_partitions(held_up, meta=texts._meta)))
        try:
            expect(status).to_contain_text("predict: ")
            waiting.cancel()
            expect(status).to_contain_text(re.compile(r"Interrupted .*predict \(run 3\)"))
        finally:
            (tmp_path / "enough").touch()


KILLED = """
import os, sys, time, distributed
from dcq.running.run import Run
client = distributed.Client(sys.argv[1])
with Run("fit", trains="new") as run:
    run.compute(run.task("read", int))
    os.kill(os.getpid(), 9)
"""


def test_a_script_that_is_killed_and_a_worker_that_dies(visit):
    with (
        dcq.local_cluster(1, processes=True, dashboard_port=0) as client,
        visit(dcq.add_dashboard(client)) as page,
    ):
        subprocess.run([sys.executable, "-c", KILLED, client.scheduler.address])
        expect(page.locator("#status")).to_contain_text(
            re.compile("Interrupted .*its script ended")
        )
        with Run("fit", trains="new") as run:
            tasks = run.persist(
                [run.task("assign", log_metrics, assigned=[(0, 5), (1, 5)]) for _ in range(3)]
            )
            wait(tasks)
            expect(stage(page, "assign")).to_contain_text("3/3")
            client.restart_workers(list(client.nthreads()))
            run.compute(run.task("conquer", len, tasks))
        expect(page.locator("#status")).to_contain_text("Done in")
        assert page.evaluate(COLUMNS, "timeline")["stage"].count("assign") == 6
        expect(stage(page, "assign")).to_contain_text("3/3")
        assert page.evaluate(COLUMNS, "sizes")["rows"] == [15, 15]


def test_it_goes_on_after_polls_are_lost(client, browser):
    with browser.new_page() as page:
        page.route("**/state*", lambda route: route.abort())
        page.goto(dcq.add_dashboard(client))
        expect(page.locator("#status")).to_contain_text("No answer from the cluster")
        page.unroute("**/state*")
        expect(page.locator("#status")).to_have_text("Waiting for a run")


def test_headings_stay_and_texts_keep_their_direction(client, visit):
    with Run("fit", trains="new") as run:
        run.compute(run.task("pam", log_metrics, medoids=[["NOUN", "שלום עולם!"]] * 64))
    with visit(dcq.add_dashboard(client)) as page:
        (last := page.locator("#clusters td").last).scroll_into_view_if_needed()
        expect(page.locator("#clusters th").first).to_be_in_viewport()
        expect(last).to_have_css("unicode-bidi", "plaintext")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it pins a thread to a core")
def test_one_busy_core_shows_as_one():
    core, used = max(os.sched_getaffinity(0)), []

    def spin():
        os.sched_setaffinity(0, {core})
        while time.thread_time() < 1:
            np.sort(np.arange(1_000))
        used.append(time.thread_time())

    meter, start = Meter(), time.time()
    (thread := threading.Thread(target=spin)).start()
    thread.join()
    usage = meter.read([os.getpid()])
    assert usage["cores"][f"core {core}"] > 0.9
    # Other programs may have had some of that core's time.
    assert usage["busy"] == pytest.approx(used[0] / (time.time() - start), abs=0.15)
