"""Real servers on loopback: a TCP relay that simulates outages, and an HTTP file server."""

import hashlib
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_UNAVAILABLE_RESPONSE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


@contextmanager
def run_server(server):
    """Run a `socketserver` server on a thread for the duration of the context."""
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Relay(socketserver.ThreadingTCPServer):
    """Forwards connections to a port on loopback.

    Attributes:
        pending_drops: It closes the connection for this many more requests. May be `math.inf`.
        pending_503s: It responds with status 503 to this many more requests.
        drop_count: The requests that it has dropped so far.
    """

    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _RelayHandler)
        self.target_address = ("127.0.0.1", target_port)
        self.pending_drops = 0
        self.pending_503s = 0
        self.drop_count = 0


class _RelayHandler(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target_address) as target:
            threading.Thread(target=self._forward_responses, args=(target,), daemon=True).start()
            with suppress(OSError):
                self._forward_requests(target)
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    def _forward_requests(self, target):
        while data := self.request.recv(1 << 16):
            if self.server.pending_drops > 0:
                self.server.pending_drops -= 1
                self.server.drop_count += 1
                return
            if self.server.pending_503s > 0:
                self.server.pending_503s -= 1
                self.request.sendall(_UNAVAILABLE_RESPONSE)
                return
            target.sendall(data)

    def _forward_responses(self, target):
        with suppress(OSError):
            while data := target.recv(1 << 16):
                self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)


class FileServer(ThreadingHTTPServer):
    """Serves `files`, a dict from path to content, and records the headers of each request.

    Args:
        validator: "etag", "weak-etag", "last-modified" (in the past), "just-modified" (now) or None.
        supports_ranges: Whether it obeys Range.
        supports_if_range: Whether it obeys If-Range.
        repeats_validator: Whether a partial response has the validator too.
        max_body_bytes: It closes the connection after this many bytes of a body...
        interruption_count: ...in this many responses.
        replacements: Files that replace those in `files` at the first interruption.
        failure_statuses: The statuses of the first responses.
    """

    def __init__(
        self,
        files,
        *,
        validator="etag",
        supports_ranges=True,
        supports_if_range=True,
        repeats_validator=True,
        max_body_bytes=None,
        interruption_count=float("inf"),
        replacements=None,
        failure_statuses=(),
    ):
        super().__init__(("127.0.0.1", 0), _FileHandler)
        self.files = dict(files)
        self.validator = validator
        self.supports_ranges = supports_ranges
        self.supports_if_range = supports_if_range
        self.repeats_validator = repeats_validator
        self.max_body_bytes = max_body_bytes
        self.interruption_count = interruption_count
        self.replacements = replacements or {}
        self.failure_statuses = list(failure_statuses)
        self.request_headers = []
        self.start_time = time.time()

    def get_url(self, path, userinfo=None):
        prefix = f"{userinfo}@" if userinfo else ""
        return f"http://{prefix}127.0.0.1:{self.server_port}/{path}"


class _FileHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.request_headers.append(self.headers)
        if server.failure_statuses:
            return self.send_error(server.failure_statuses.pop(0))
        content = server.files.get(self.path[1:].partition("?")[0])
        if content is None:
            return self.send_error(404)

        validators = self._make_validators(content)
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        is_stale = server.supports_if_range and self.headers.get("If-Range") not in (
            None,
            *validators.values(),
        )
        if is_stale or not server.supports_ranges:
            start = 0
        if start >= len(content) > 0:
            return self.send_error(416)

        headers = {"Date": self.date_time_string(server.start_time), "Content-Length": len(content) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if not start or server.repeats_validator:
            headers |= validators
        self.send_response_only(206 if start else 200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

        body = content[start:]
        if server.max_body_bytes is not None and server.interruption_count > 0:
            body = body[: server.max_body_bytes]
            server.interruption_count -= 1
            server.files |= server.replacements
        with suppress(ConnectionError):
            self.wfile.write(body)

    def _make_validators(self, content):
        digest = hashlib.sha256(content).hexdigest()
        return {
            "etag": {"ETag": f'"{digest}"'},
            "weak-etag": {"ETag": 'W/"constant"'},
            "last-modified": {"Last-Modified": self.date_time_string(int(digest[:6], 16))},
            "just-modified": {"Last-Modified": self.date_time_string(self.server.start_time)},
            None: {},
        }[self.server.validator]

    def log_message(self, *_):
        pass
