"""A server on loopback that reads as a web site, as an S3 bucket and as a Hugging Face repo."""

import http.server
import json
import re
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from urllib.parse import unquote

_PREFIXES = re.compile(r"/(bucket/|team/net/resolve/\w+/)?")


@dataclass
class Request:
    method: str
    target: str
    headers: Message


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes = b""
    #: The connection is closed after this many bytes of the body.
    cut_at: int | None = None


class Site(http.server.ThreadingHTTPServer):
    """Serves `files`. `alter(request, reply)` may change or replace each reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.sent = {}, [], 0
        self.has_ranges = True
        self.alter = lambda request, reply: None
        self._tags = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        """A client may hang up."""

    def access(self, protocol, name):
        """The URL and storage options by which `protocol` reaches the file `name`."""
        s3 = {"key": "test", "secret": "test", "endpoint_url": self.url}
        return {
            "http": (f"{self.url}/{name}", {}),
            "s3": (f"s3://bucket/{name}", s3 | {"client_kwargs": {"region_name": "eu-west-1"}}),
            "hf": (f"hf://team/net/{name}", {"endpoint": self.url, "token": "hf_test"}),
        }[protocol]

    def send(self, connection, body):
        connection.write(body)

    def tag_of(self, data):
        if data not in self._tags:
            self._tags[data] = f"{zlib.crc32(data):08x}"
        return self._tags[data]

    def answer(self, request):
        path, _, query = request.target.partition("?")
        if request.method not in ("GET", "HEAD"):
            return Reply(200, {}, b"<html>Welcome</html>")
        if path.startswith("/api/"):
            return self._answer_as_hub(unquote(path))
        if "list-type" in query:
            return self._answer_as_bucket(unquote(re.search("prefix=([^&]*)", query)[1]))
        data = self.files.get(unquote(_PREFIXES.sub("", path, count=1)))
        if data is None:
            return Reply(404, {})
        headers = {"ETag": f'"{self.tag_of(data)}"'}
        if request.headers.get("If-Match", headers["ETag"]) != headers["ETag"]:
            return Reply(412, {})
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
        if not (asked and self.has_ranges):
            return Reply(200, headers, data)
        first, last = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
        if first > last:
            return Reply(416, {})
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return Reply(206, headers, data[first : last + 1])

    def _answer_as_hub(self, path):
        listing = [
            {"type": "file", "path": name, "size": len(data), "oid": self.tag_of(data)}
            for name, data in self.files.items()
        ]
        value = listing if "/tree/" in path else {"id": "team/net"}
        return Reply(200, {"Content-Type": "application/json"}, json.dumps(value).encode())

    def _answer_as_bucket(self, prefix):
        keys = [name for name in self.files if name.startswith(prefix)]
        listed = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
        text = f"<ListBucketResult><KeyCount>{len(keys)}</KeyCount>{listed}</ListBucketResult>"
        return Reply(200, {}, text.encode())


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site, request = self.server, Request(self.command, self.path, self.headers)
        site.requests.append(request)
        reply = site.answer(request)
        reply = site.alter(request, reply) or reply
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = reply.cut_at is not None
        if self.command != "HEAD":
            site.sent += len(body := reply.body[: reply.cut_at])
            with suppress(ConnectionError):
                site.send(self.wfile, body)

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, *arguments):
        pass
