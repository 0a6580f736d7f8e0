import os
import re
import subprocess
import sys
from contextlib import redirect_stderr, suppress

import pytest

import dcq

DASHBOARD = r"Dashboard: http://127\.0\.0\.1:\d+/dcq\n"
A_LINE_PER_RUN = r"fit: done in [\d.]+ s\ntest: done in [\d.]+ s\n"


def fit_and_score(rows):
    texts, labels = rows["text"][:500], rows["label"][:500]
    dcq.DCQClassifier(2).fit(texts, labels).evaluate(texts, labels)


def test_the_library_is_silent_but_for_the_dashboards_address(train, capfd):
    fit_and_score(train)
    assert capfd.readouterr() == ("", "")
    with dcq.local_cluster(2, dashboard_port=0):
        fit_and_score(train)
    out, err = capfd.readouterr()
    assert not out and re.fullmatch(DASHBOARD, err)


def test_a_log_gets_a_line_per_run_and_only_inside_the_block(train, capfd):
    with dcq.progress():
        fit_and_score(train)
    fit_and_score(train)
    out, err = capfd.readouterr()
    assert not out and re.fullmatch(A_LINE_PER_RUN, err)


def test_a_terminal_gets_a_bar_per_run(train):
    termios = pytest.importorskip("termios")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with os.fdopen(terminal, "w") as stream, redirect_stderr(stream), dcq.progress():
        fit_and_score(train)
    shown = b""
    with suppress(OSError):  # How Linux says that the other end has closed.
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    lines = [line.split("\r") for line in shown.decode().split("\r\n")[:-1]]
    for title, drawings in zip(["fit", "test"], lines, strict=True):
        assert re.match(rf"{title} +0% \|", drawings[1])
        assert re.fullmatch(rf"{title} +100% \|\S{{30}}\| [\d:]+ *", drawings[-1])


def test_the_demo_prints_no_warning():
    command = [sys.executable, "-m", "dcq", "demo", "--rows=3000", "--clusters=2"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    expected = f"The demo trains .*\n{DASHBOARD}{A_LINE_PER_RUN}To keep the dashboard open .*\n"
    assert re.fullmatch(expected, done.stderr)
    assert "warning" not in done.stdout.lower()


def test_a_bar_starts_no_process():
    script = """
import dcq, psutil
with dcq.progress():
    dcq.DCQClassifier().fit(["good", "bad"], [1, 0])
print(len(psutil.Process().children()))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"0\n"
