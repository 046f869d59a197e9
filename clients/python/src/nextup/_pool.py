"""Connections that stay open between requests, and that threads share."""

import contextlib
import http.client
import os
import ssl
import time
import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

# Load balancers and NAT gateways may drop an older one without a word.
MOST_IDLE_SECONDS = 50

_Idle = deque[tuple[http.client.HTTPConnection, float]]


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes | None
    # Whether a second one has the same outcome.
    is_repeatable: bool


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class NotSent(Exception):
    """There was no connection, so the server cannot have seen the request."""


class Pool:
    def __init__(self, url: str, ssl_context: ssl.SSLContext | None) -> None:
        parts = urlsplit(url)
        is_plain = not (parts.query or parts.fragment or parts.username or parts.password)
        if parts.scheme not in ("http", "https") or not parts.hostname or not is_plain:
            raise ValueError("the URL must be like http://HOST:PORT or https://HOST/PATH")
        is_secure = parts.scheme == "https"
        self.url = url
        self._address = parts.hostname, parts.port or (443 if is_secure else 80)
        self._prefix = parts.path.rstrip("/")
        self._tls = (ssl_context or ssl.create_default_context()) if is_secure else None
        # A deque's append and pop are atomic, and there is no lock that a fork could leave held.
        self._idle: _Idle = deque()
        self._process = os.getpid()
        weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        _close_all(self._idle)

    def exchange(self, request: Request, timeout: float) -> Response:
        deadline = time.monotonic() + timeout
        # An idle connection may be closed just as it is used, which would leave the outcome open.
        connection = (self._take_idle() if request.is_repeatable else None) or self._open(timeout)
        try:
            response = self._exchange_on(connection, request, deadline)
        except BaseException:
            connection.close()
            raise
        if connection.sock and request.is_repeatable:
            self._idle.append((connection, time.monotonic()))
        else:
            connection.close()
        return response

    def _take_idle(self) -> http.client.HTTPConnection | None:
        if self._process != os.getpid():
            # After a fork, the parent goes on using these.
            self.close()
            self._process = os.getpid()
        with contextlib.suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < MOST_IDLE_SECONDS and _is_open(connection):
                    return connection
                connection.close()
        return None

    def _open(self, timeout: float) -> http.client.HTTPConnection:
        connection = (
            http.client.HTTPSConnection(*self._address, timeout=timeout, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(*self._address, timeout=timeout)
        )
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise NotSent(error) from error
        return connection

    def _exchange_on(
        self, connection: http.client.HTTPConnection, request: Request, deadline: float
    ) -> Response:
        socket = connection.sock

        def allow_time_left() -> None:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            socket.settimeout(left)

        allow_time_left()
        # A refusal may come before the body is read, and is still there to be read.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            target = self._prefix + request.target
            connection.request(request.method, target, request.body, request.headers)
        allow_time_left()
        with connection.getresponse() as response:
            body = bytearray()
            while not response.isclosed() and response.length != 0:
                allow_time_left()
                body += response.read1()
            if response.length:
                raise http.client.IncompleteRead(bytes(body), response.length)
            return Response(response.status, response.headers, bytes(body))


def _is_open(connection: http.client.HTTPConnection) -> bool:
    """An idle connection has nothing to read, until the other side closes it."""
    connection.sock.setblocking(False)
    try:
        connection.sock.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False


def _close_all(idle: _Idle) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop()[0].close()
