"""What the live page says of a run: how far it is, whose it is, and how it ended."""

import re
import signal
import subprocess
import sys
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest
from browsing import PATIENCE_MS, fitted
from playwright.sync_api import expect

import dcq
from dcq.cli import main
from dcq.cli.common import cluster
from dcq.corpus.generated import generate_classes
from dcq.dashboard.board import Board
from dcq.dashboard.state import live_state
from dcq.running import events
from dcq.running.run import Run
from dcq.running.watched import watched_pool

SCRIPT = """
import signal, sys, dcq
from dcq.running.run import Run
signal.signal(signal.SIGINT, signal.default_int_handler)

def work(client):
    print(dcq.add_dashboard(client), flush=True)
    with Run("fit", trains="new") as run:
        run.compute(run.task("read", int, sys.stdin.readline()))

if sys.argv[1] == "with":
    with dcq.local_cluster(1, dashboard_port=0) as client:
        work(client)
else:
    work(dcq.local_cluster(1, dashboard_port=0))
"""


def watch(page, url):
    page.set_default_timeout(PATIENCE_MS)
    page.goto(url)
    page.wait_for_function("socket?.readyState === WebSocket.OPEN")
    return page.locator("#status")


@pytest.mark.parametrize(
    ("closing", "given", "end"),
    [
        ("with", "1", r"Done in .*fit \(run 1\)"),
        ("with", "x", r"Failed after .*fit \(run 1\); ValueError.*"),
        ("with", None, r"Interrupted after .*fit \(run 1\); by Ctrl-C.*"),
        ("at exit", "1", r"Done in .*fit \(run 1\)"),
    ],
    ids=["success", "failure", "interruption", "never closed"],
)
def test_a_script_that_closes_its_cluster_leaves_its_true_end(browser, closing, given, end):
    command, pipe = [sys.executable, "-c", SCRIPT, closing], subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as script,
        browser.new_page() as page,
    ):
        try:
            status = watch(page, script.stdout.readline().strip())
            expect(status).to_contain_text("so far")
            page.route("**/state*", lambda route: route.abort())  # No lucky poll may tell the end.
            if given is None:
                script.send_signal(signal.SIGINT)
            else:
                print(given, file=script.stdin, flush=True)
            script.wait(120)
        finally:
            script.kill()
        expect(status).to_have_text(said := re.compile(rf"^{end}\. The cluster has closed\.$"))
        for _ in range(4):
            page.wait_for_event("requestfailed")
        expect(status).to_have_text(said)


def test_a_command_that_fails_between_runs_says_so_as_it_closes(browser, capsys):
    options = Namespace(command="train", workers=1, memory_limit=None, keep_open=False)
    with browser.new_page() as page:
        with pytest.raises(OSError, match="disk"), cluster(options):
            status = watch(page, re.search(r"http\S+", capsys.readouterr().err).group())
            raise OSError("the disk is full")
        expect(status).to_have_text(re.compile("Failed .*train .*disk is full. The cluster has"))


def gated(folder, number):
    """Do a task in two halves, each of which waits for a file that lets it end."""
    for half in (0, 1):
        while not Path(folder, f"{2 * number + half}").exists():
            events.log_progress(half / 2)
            time.sleep(0.02)


def test_a_long_stage_has_a_time_left_and_one_percentage(client, visit, tmp_path):
    def job():
        with Run("fit", trains="new") as run:
            last = [run.task("network", int) for _ in range(20)]  # These take no time.
            for n in range(3):
                last = run.task("network", lambda _, n=n: gated(tmp_path, n), last, rows=10_000)
            run.compute(last, last=True)

    with visit(dcq.add_dashboard(client)) as page, ThreadPoolExecutor(1) as background:
        background.submit(job)
        try:
            for step, percent in enumerate([16, 33, 50, 66, 83]):
                (tmp_path / f"{step}").touch()
                said = re.compile(rf"network {percent}%, about [\d. min]+ s left")
                expect(page.locator("#status")).to_contain_text(said)
        finally:
            for step in range(6):
                (tmp_path / f"{step}").touch()


def replayed(job):
    """Run a job, and give the board as it stood after each of the job's events."""
    heard, board = [], Board()
    with events.listening(heard.append):
        job()
    for event in heard:
        board.add(event)
        yield event, board


@pytest.mark.parametrize("stage", ["network", "trees"])
def test_real_training_has_a_time_left_and_a_bar_that_never_goes_back(stage, train):
    rows = train[:1_500] if stage == "network" else generate_classes(900, 300)
    settings = {"preset": "accurate"} if stage == "network" else {"linear": dcq.Linear(trees=2)}
    bar, estimates = [], []
    for event, board in replayed(lambda: fitted(rows, 1, encoder=False, **settings)):
        bar.append(live_state(board, None, {})["status"]["share"])
        if event["kind"] == "task" and event["stage"] == stage and event["rows"]:
            estimates.append(board.started[0].stages[stage].seconds_left(stage, [], time.time()))
    assert bar == sorted(bar) and bar[-2] < bar[-1] == 1
    assert sum(left is not None for left in estimates) > len(estimates) / 2


def test_each_fold_has_an_equal_part_of_the_bar(train):
    def job():
        dcq.cross_validate(dcq.DCQClassifier(), train["text"][:600], train["label"][:600], folds=3)

    bar, starts = [], []
    for event, board in replayed(job):
        bar.append(live_state(board, None, {})["status"]["share"])
        starts += bar[-1:] * (event["kind"] in ("fold", "ended"))
    assert bar == sorted(bar) and starts[0] <= 0.1
    assert [b - a for a, b in pairwise(starts)] == pytest.approx([0.32] * 3, abs=0.03)


def test_a_lazy_prediction_is_shown_under_its_own_model(client, visit, train):
    def predict(part):
        raise ValueError("this is not dcq's")

    a, b = fitted(train[:300], 1), fitted(train[:400], 1)
    good, bad = (dd.from_pandas(pd.Series(["a", "b" * n]), 2) for n in (1, 9_000_000))
    failing, working, _ = a.predict(bad), a.predict(good), b.predict(good)
    with pytest.raises(dcq.DCQError):
        failing.compute()
    working.compute()
    with pytest.raises(ValueError, match="not dcq's"):
        good.map_partitions(predict, meta=good._meta).compute()
    with visit(dcq.add_dashboard(client)) as page:
        expect(page.locator("#runs option")).to_have_text(
            [
                "The latest run",
                "4: predict, model 1",
                "3: predict, model 1 (failed)",
                "2: fit, model 2",
                "1: fit, model 1",
            ]
        )
        expect(page.locator("#status")).to_contain_text("Done in")


def test_a_streamed_prediction_says_what_it_has_done(client, visit):
    with visit(dcq.add_dashboard(client)) as page, watched_pool("predict", 1) as pool:
        list(pool.map(str, range(3)))
        expect(page.locator("#status")).to_contain_text("labelling the input, 3 chunks done")


def test_runs_are_named_and_the_chosen_one_survives_a_reload(client, visit, train, monkeypatch):
    parts = train[:600], train[600:900], train[900:950]
    monkeypatch.setattr(dcq, "read_sentiment140", lambda *_: parts)
    monkeypatch.setattr("dcq.cli.sentiment140.running", nullcontext)  # It uses this cluster.
    assert main(["sentiment140", "unread.zip"]) == 0
    with visit(dcq.add_dashboard(client)) as page:
        expect(page.locator("#status")).to_contain_text("test on the test tweets (run 3)")
        expect(page.locator("#model")).to_contain_text("on 300 test rows")
        page.locator("#runs").select_option(label="2: test on the hand-labelled tweets, model 1")
        page.reload()
        expect(page.locator("#model")).to_contain_text("on 50 test rows")
        expect(page.locator("#runs")).to_have_value("2")
