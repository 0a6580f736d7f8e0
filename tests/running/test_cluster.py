import re
import socket
import time
from urllib.request import urlopen

import psutil
import pytest
from dask.utils import key_split
from distributed import get_task_stream

import dcq
from dcq.running.run import Run


def listening():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {c.laddr for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN}


@pytest.mark.parametrize("processes", [False, True])
def test_it_listens_on_loopback_only_and_closes_cleanly(processes, capsys):
    before = listening()
    with dcq.local_cluster(2, processes=processes) as client:
        url = re.search(r"http://127\.0\.0\.1:\d+/\w+", capsys.readouterr().err).group()
        with urlopen(url) as page:
            assert page.status == 200
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert sum(client.nthreads().values()) == 2
    assert listening() == before


def test_the_usual_port_may_be_busy():
    with dcq.local_cluster(1) as first, dcq.local_cluster(1) as second:
        assert first.dashboard_link != second.dashboard_link


def test_a_chosen_port_is_used():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with dcq.local_cluster(1, dashboard_port=port) as client:
        assert f":{port}/" in client.dashboard_link


def test_tasks_are_named_for_their_stages(client, train):
    with get_task_stream() as stream:
        model = dcq.DCQClassifier(3).fit(train["text"], train["label"])
    stages = {key_split(task["key"]) for task in stream.data}
    assert stages >= {"read", "shuffle", "tokenise", "tag", "pam", "assign", "shared", "conquer"}
    assert set(model.seconds_) == stages | {"fit"}


def test_persisted_results_stay_until_the_scheduler_has_the_last_graph(client, monkeypatch):
    submit = client.compute

    def slowly(*tasks, **options):
        time.sleep(0.6)  # The persisted task ends meanwhile.
        return submit(*tasks, **options)

    with Run("fit") as run:
        (early,) = run.persist([run.task("read", time.sleep, 0.2)])
        monkeypatch.setattr(client, "compute", slowly)
        assert run.compute(run.task("read", repr, early), last=True) == ("None",)
