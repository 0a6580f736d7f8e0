"""One version of a file on a web server.

A server may ignore or refuse ranges, and need not say when a file changes. So each process
downloads the whole file, and knows it by its hash.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO
from urllib.parse import urlsplit

import fsspec
from fsspec import AbstractFileSystem

from dcq.files.local_copy import LocalCopy, kept
from dcq.files.stored import changed
from dcq.support.errors import DCQError
from dcq.support.locations import without_secrets

_SILENCE_SECONDS = 120


@dataclass(frozen=True)
class WebFile:
    url: str = field(repr=False)
    options: dict = field(repr=False, compare=False)
    size: int
    version: str

    @classmethod
    def current(cls, url: str, options: dict) -> WebFile:
        copy, version = _download(url, options)
        kept(version, lambda: copy)
        return cls(url, options, copy.size, version)

    @property
    def path(self) -> str:
        return without_secrets(self.url)

    name = path

    def open(self) -> BinaryIO:
        return kept(self.version, self._download_again).open()

    def read(self, start: int, stop: int) -> bytes:
        return kept(self.version, self._download_again).read(start, stop)

    def check_unchanged(self) -> None:
        """A copy cannot change, and each is checked as it arrives."""

    def _download_again(self) -> LocalCopy:
        copy, version = _download(self.url, self.options)
        if version != self.version:
            raise changed(self.path)
        return copy


def is_web(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def find_web_files(url: str, options: dict) -> list[WebFile]:
    """Download the URL. A star in its path matches the links of the server's index pages."""
    urls = [url]
    if "*" in without_secrets(url):
        links = _ask(url, options, lambda server: server.glob(url))
        urls = [link for link in links if not without_secrets(link).endswith("/")]
    return [WebFile.current(link, options) for link in urls]


def _download(url: str, options: dict) -> tuple[LocalCopy, str]:
    copy = _ask(url, options, lambda server: LocalCopy(partial(server.get_file, url)))
    with copy.open() as file:
        return copy, hashlib.file_digest(file, "sha256").hexdigest()


def _ask[Result](
    url: str, options: dict, request: Callable[[AbstractFileSystem], Result]
) -> Result:
    """Call `request` with an HTTP file system, and turn any failure into a `DCQError`.

    aiohttp's errors quote the whole URL with its secrets, so none is passed on, even as a context.
    """
    import aiohttp

    # aiohttp's own limit is on the whole download, which a large file would pass.
    limit = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
    options = options | {
        "client_kwargs": {"timeout": limit} | (options.get("client_kwargs") or {}),
        "headers": {"Cache-Control": "no-cache"} | dict(options.get("headers") or {}),
    }
    try:
        options.setdefault("encoded", "%" in urlsplit(url).query)  # Respelling spoils a signature.
        return request(fsspec.filesystem("http", **options))
    except FileNotFoundError:
        cause = "the server has no such file (404)"
    except aiohttp.TooManyRedirects:
        cause = "the server redirects without end"
    except aiohttp.ClientResponseError as error:
        cause = f"the server answered with status {error.status}"
    except aiohttp.ClientSSLError:
        cause = "no secure connection could be made; check the server's certificate"
    except TimeoutError:
        cause = "the server does not answer"
    except OSError as error:
        number = error.errno or 0  # Negative if the host's name is unknown.
        cause = os.strerror(number) if number > 0 else "the host cannot be reached"
    except ValueError:
        cause = "the address is not valid"
    except aiohttp.ClientError:
        cause = "the answer was damaged or cut short"
    raise DCQError(f"cannot download {without_secrets(url)}: {cause}")
