"""What dcq takes from other libraries' internals, where a change would otherwise go unnoticed.

The other uses fail tests of behaviour: see the table in docs/architecture.md.
"""

import threading
from urllib.request import urlopen

import dask.config
import numba
import numpy as np
import pytest
from bokeh.server.tornado import BokehTornado
from numba.core.errors import NumbaError

import dcq
from dcq.cluster import _SETTINGS, _memory
from dcq.compiled import inlined, kernel


def allocate(n):
    return np.zeros(n)


def double(n):
    return 2 * n


def test_numba_leaves_reference_counting_out_of_kernels():
    assert len(numba.njit(allocate)(3)) == 3
    with pytest.raises(NumbaError):  # Allocating needs it.
        kernel(allocate)(3)


def test_numba_inlines_helpers_and_builds_them_no_wrappers():
    helper = inlined(double)
    assert numba.njit(lambda n: helper(n))(2) == 4
    (code,) = helper.inspect_llvm().values()
    assert "alwaysinline" in code
    assert "cpython" not in code
    assert "cfunc" not in code


def test_dask_knows_every_setting_that_the_cluster_changes():
    for name in _SETTINGS | _memory(None, 2, 1)[1]:
        dask.config.get(name, config=dask.config.merge(*dask.config.defaults))


def test_bokeh_pages_start_only_on_demand(client):
    (worker,) = client.cluster.workers.values()
    servers = client.cluster.scheduler, worker

    def with_bokeh():
        apps = (server.http_application.applications for server in servers)
        return [any(isinstance(app, BokehTornado) for app in own) for own in apps]

    assert with_bokeh() == [False, False]
    urlopen(client.dashboard_link).close()
    assert with_bokeh() == [True, False]


STARTED, RELEASED, ENDED = (threading.Event() for _ in range(3))


def block():
    STARTED.set()
    RELEASED.wait(20)
    ENDED.set()


def test_closing_does_not_wait_for_a_running_task():
    try:
        with dcq.local_cluster(1, dashboard_port=0) as client:
            running = client.submit(block)
            assert STARTED.wait(20)
            assert not running.done()
        assert not ENDED.is_set()
    finally:
        RELEASED.set()
