"""Keeping other web sites away from a dashboard that listens on the loopback interface.

A page in the user's browser can reach it too: by a name that resolves to it, or by a websocket.
"""

from ipaddress import ip_address
from typing import Any

from distributed import Worker, WorkerPlugin
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import Router
from tornado.web import Application, ErrorHandler


def refuse_other_sites(server: Any) -> None:
    """Make a loopback server refuse other sites. One that listens more widely is unchanged."""
    if _is_loopback(server.address):
        server.request_callback = _OwnSiteOnly(server.request_callback)


class GuardWorkerPages(WorkerPlugin):
    name = "dcq-loopback"

    def setup(self, worker: Worker) -> None:
        refuse_other_sites(worker.http_server)


class _OwnSiteOnly(Router):
    def __init__(self, pages: Router) -> None:
        self._pages = pages
        self._refusal = Application(
            default_handler_class=ErrorHandler,
            default_handler_args={"status_code": 403},
            log_function=lambda handler: None,
        )

    def find_handler(
        self, request: HTTPServerRequest, **options: object
    ) -> HTTPMessageDelegate | None:
        origin = request.headers.get("Origin")
        is_same_site = _is_loopback(request.host_name) and origin in (
            None,
            f"http://{request.host}",
        )
        return (self._pages if is_same_site else self._refusal).find_handler(request, **options)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
