"""A server that is both a store and a web server, and that misbehaves as a test tells it to."""

import contextlib
import hashlib
import re
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit
from xml.sax.saxutils import escape


@dataclass
class Request:
    method: str
    target: str  # as it was sent
    headers: Message
    number: int  # from 0

    @property
    def path(self) -> str:
        return unquote(urlsplit(self.target).path)

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def is_listing(self) -> bool:
        return "list-type" in self.query

    @property
    def range(self) -> range | None:
        match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        return range(int(match[1]), int(match[2]) + 1) if match else None

    @property
    def start(self) -> int:
        return self.range.start if self.range else 0


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    framing: Literal["length", "chunks", "close"] = "length"
    cut_after: int | None = None  # bytes of the body
    stalls: bool = False  # where it would be cut


def error(status: int, code: str, message: str = "") -> Reply:
    return Reply(status, {}, f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>".encode())


class MockStore(ThreadingHTTPServer):
    """`objects` holds what it serves, by "bucket/key". Set `answer` to replace or change the honest replies."""

    request_queue_size = 256

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.objects: dict[str, bytes] = {}
        self.answer: Callable[[Request], Reply] = self.honest
        self.requests: list[Request] = []
        self.page_size = 1000
        self.lock = threading.Lock()
        self._tags: dict[bytes, str] = {}
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """Clients hang up on it all the time."""

    def tag_of(self, content: bytes) -> str:
        if content not in self._tags:
            self._tags[content] = f'"{hashlib.md5(content).hexdigest()}"'
        return self._tags[content]

    def honest(self, request: Request) -> Reply:
        if request.is_listing:
            return self.listing(request)
        content = self.objects.get(request.path[1:])
        if content is None:
            return error(404, "NoSuchKey")
        headers = {"ETag": self.tag_of(content), "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        if request.headers.get("If-Match", headers["ETag"]) != headers["ETag"]:
            return error(412, "PreconditionFailed")
        if not request.range:
            return Reply(200, headers, content)
        start, stop = request.range.start, min(request.range.stop, len(content))
        if start >= stop:
            return error(416, "InvalidRange")
        return Reply(206, {**headers, "Content-Range": f"bytes {start}-{stop - 1}/{len(content)}"}, content[start:stop])

    def listing(self, request: Request) -> Reply:
        """As on some real stores, its times are a second off the objects' own."""
        bucket, query = request.path.strip("/") + "/", request.query
        after = query["continuation-token"][1:] if "continuation-token" in query else query.get("start-after", "")
        keys = sorted(name[len(bucket) :] for name in self.objects if name.startswith(bucket + query.get("prefix", "")))
        left = [key for key in keys if key > after]
        page = left[: min(self.page_size, int(query.get("max-keys", 1000)))]
        text = "".join(
            f"<Contents><Key>{quote_plus(key, '/')}</Key><LastModified>2020-01-01T00:00:01.000Z</LastModified>"
            f"<ETag>{escape(self.tag_of(self.objects[bucket + key]), {chr(34): '&quot;'})}</ETag>"
            f"<Size>{len(self.objects[bucket + key])}</Size></Contents>"
            for key in page
        )
        return page_of(text, f"&{page[-1] if page else after}" if len(page) < len(left) else None)


def page_of(contents: str, token: str | None) -> Reply:
    end = f"<NextContinuationToken>{escape(token)}</NextContinuationToken>" if token else ""
    return Reply(
        200,
        {},
        f'<?xml version="1.0"?>\n<ListBucketResult><Prefix/><IsTruncated>{"true" if token else "false"}</IsTruncated>'
        f"{contents}{end}<EncodingType>url</EncodingType></ListBucketResult>".encode(),
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: MockStore

    def log_message(self, *_: object) -> None:
        pass

    def note(self) -> Request:
        with self.server.lock:
            request = Request(self.command, self.requestline.split()[1], self.headers, len(self.server.requests))
            self.server.requests.append(request)
        return request

    def do_GET(self) -> None:
        reply = self.server.answer(self.note())
        framing = {"length": {"Content-Length": str(len(reply.body))}, "chunks": {"Transfer-Encoding": "chunked"}}
        headers = {**framing.get(reply.framing, {}), **reply.headers}
        lines = [f"HTTP/1.1 {reply.status} Status", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        body = reply.body[: reply.cut_after]
        if reply.framing == "chunks":
            body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n" * (reply.cut_after is None)
        self.wfile.write("\r\n".join(lines).encode() + (b"" if self.command == "HEAD" else body))
        if reply.stalls:
            self.rfile.read()
        self.close_connection = reply.framing == "close" or reply.cut_after is not None

    do_HEAD = do_GET

    def do_CONNECT(self) -> None:
        """As a proxy, it leads only to this machine."""
        port = int(self.note().target.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=_relay, args=(far, self.connection), daemon=True).start()
            _relay(self.connection, far)
        self.close_connection = True


def _relay(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
