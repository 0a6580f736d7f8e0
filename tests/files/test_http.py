"""Reading from nginx, and from servers that ignore ranges or fail."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import cloudpickle
import pytest
from sample_files import (
    NAMES,
    NEW,
    OLD,
    content,
    predict,
    read,
    refusal,
    rewrite_keeping_times,
    texts_of,
    write,
)

import dcq
from dcq.files import local_copy

NGINX = """
daemon off; master_process off; pid {home}/pid; events {{}}
http {{
    access_log off;
    client_body_temp_path {home}; proxy_temp_path {home}; fastcgi_temp_path {home};
    uwsgi_temp_path {home}; scgi_temp_path {home};
    server {{
        listen 127.0.0.1:{port};
        location /plain/ {{ alias {root}/; }}
        location /gzip/ {{ alias {root}/; gzip on; gzip_types *; etag off; }}
    }}
}}
"""


def as_in_a_new_worker():
    local_copy._slot.cache_clear()
    local_copy._in_use.clear()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def answering(answer, requests=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if requests is not None:
                requests.append((self.path, self.headers))
            self.wfile.write(answer)

    return serving(Handler)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def python_server(served):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    with serving(partial(Handler, directory=served)) as url:
        yield url


@pytest.fixture(scope="module")
def nginx(served, tmp_path_factory):
    if not shutil.which("nginx"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    home, port = tmp_path_factory.mktemp("nginx"), free_port()
    (home / "conf").write_text(NGINX.format(home=home, port=port, root=served))
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", home / "conf"]) as process:
        try:
            while not (home / "pid").exists():  # It is written once the port is open.
                assert process.poll() is None
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.fixture(params=["python_server", "nginx/plain", "nginx/gzip"])
def site(request):
    server, slash, folder = request.param.partition("/")
    return request.getfixturevalue(server) + slash + folder


@pytest.mark.parametrize("name", NAMES)
def test_http_gives_the_current_version(site, served, name):
    url = f"{site}/{name}?file=b*.tsv&v=[2]"
    write(served / name, OLD)
    first = dcq.read_corpus(url, chunk_bytes=200)
    as_in_a_new_worker()
    assert first["text"].compute(scheduler="threads").tolist() == OLD
    rewrite_keeping_times(served / name)
    assert read(url, chunk_bytes=200) == NEW
    assert texts_of(first) == OLD


def test_a_worker_refuses_another_version(site, served):
    write(served / "a.csv", OLD)
    corpus = dcq.read_corpus(f"{site}/a.csv?token=secret")
    rewrite_keeping_times(served / "a.csv")
    as_in_a_new_worker()
    with pytest.raises(dcq.DCQError, match=r"/a\.csv changed"):
        texts_of(corpus)


def test_another_process_reads_what_this_one_opened(python_server, served):
    path = write(served / "a.zip", OLD)
    corpus = dcq.read_corpus([f"{python_server}/a.zip?v=1", path, f"zip://a.csv::{path}"])
    script = "import pickle, sys; print(*pickle.load(sys.stdin.buffer).compute()['text'], sep=',')"
    out = subprocess.check_output([sys.executable, "-c", script], input=cloudpickle.dumps(corpus))
    assert out.decode().strip().split(",") == OLD * 3


def test_a_star_in_a_url(python_server, served):
    for number in (2, 10):
        write(served / "parts" / f"part.{number}.csv", [str(number)])
    assert read(f"{python_server}/parts/*.csv") == ["2", "10"]


def test_one_request_with_the_query_and_headers_as_given():
    requests, options = [], {"headers": {"X-Key": "k"}}
    with answering(b"HTTP/1.0 200 OK\r\n\r\n" + content("a.csv", OLD), requests) as url:
        assert read(f"{url}/a.csv?sig=a%2Fb%3D", chunk_bytes=50, storage_options=options) == OLD
    assert [(path, headers["X-Key"]) for path, headers in requests] == [
        ("/a.csv?sig=a%2Fb%3D", "k")
    ]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"HTTP/1.0 404 Not Found\r\n\r\n", "404"),
        (b"HTTP/1.0 403 Forbidden\r\n\r\n", "403"),
        (b"HTTP/1.0 302 Found\r\nLocation: /a.csv?token=secret\r\n\r\n", "redirects"),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\ntext\na\n", "cut short"),
        (b"HTTP/1.0 200 OK\r\n\r\nbody\na\n", "no column"),
        (b"", "cut short"),
    ],
)
def test_http_errors_tell_no_secret(answer, cause):
    with answering(answer) as url:
        message = refusal(f"{url}/a.csv?token=secret".replace("//", "//me:secret@"))
    assert f"{url}/a.csv" in message and cause in message and "secret" not in message


def test_a_refused_connection():
    with socket.socket() as deaf:  # Bound, so that no one else can answer, but not listening.
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/a.csv"
        assert refusal(f"{url}?token=secret") == f"cannot download {url}: Connection refused"


def test_the_commands_take_a_url(site, served, model, tmp_path):
    for texts in (OLD, NEW):
        write(served / "a.csv", texts)
        assert predict(model, f"{site}/a.csv?v=2", tmp_path / "out.csv") == 0
        assert read(tmp_path / "out.csv") == texts
