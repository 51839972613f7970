"""The hub, and the content server on another port to which it sends large files' requests."""

import gzip
import json
import random
import re
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

from .faults import ALL, ANYWHERE, Faults
from .manners import Manners
from .repository import HubFile, Repository

PAGE_ENTRIES = 5
BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Request:
    is_for_hub: bool
    path: str
    authorization: str | None
    range: str | None


class MockHub:
    def __init__(self, repositories: dict[str, Repository], port: int = 0) -> None:
        self.repositories = repositories
        self.faults = Faults()
        self.manners = Manners()
        self.requests: list[Request] = []
        self.sent_bytes = 0  # Of files.
        self.signature = 0  # Raising it makes all signed URLs expire.
        # Runs before each block of a file is sent. It may wait, and ends the transfer with False.
        self.before_block: Callable[[], bool] = lambda: True
        self.lock = threading.Lock()
        self._servers = [Server(self, port, is_hub=True), Server(self, 0, is_hub=False)]
        self.url, self.content_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        for server in self._servers:
            server.shutdown()
            server.server_close()


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, hub: MockHub, port: int, is_hub: bool) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.hub = hub
        self.is_hub = is_hub


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_GET(self) -> None:
        hub = self.server.hub
        authorization = self.headers["Authorization"]
        hub.requests.append(
            Request(self.server.is_hub, self.path, authorization, self.headers["Range"])
        )
        if authorization in [f"Bearer {token}" for token in hub.manners.stale_tokens]:
            self.reply(401, b"{}", {"X-Error-Message": "Invalid credentials"})
            return
        url = urlsplit(self.path)
        self.query = {key: values[0] for key, values in parse_qs(url.query).items()}
        pattern = r"/(?:api/models/|files/)?([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)"
        match = re.fullmatch(pattern, url.path)
        repository = hub.repositories.get(match[1]) if match else None
        if not match or not repository:
            self.refuse(404 if authorization else 401, "RepoNotFound")
            return
        _, verb, revision, name = map(unquote, match.groups())
        is_signed = url.path.startswith("/files/")
        is_transfer = is_signed or (verb == "resolve" and hub.manners.mirror in ("direct", "relay"))
        key = f"{url.path} {self.query.get('cursor')} {self.headers['Range']}"
        fault, dice = hub.faults.draw(key, ALL if is_transfer else ANYWHERE)
        commit = repository.resolve(revision)
        is_allowed = authorization == f"Bearer {repository.token}"
        if fault in ANYWHERE:
            self.break_down(fault, dice)
        elif repository.token and self.server.is_hub and not is_allowed:
            self.refuse(403 if authorization else 401, "GatedRepo")
        elif not commit:
            self.refuse(404, "RevisionNotFound")
        elif verb == "revision":
            self.reply(200, json.dumps({"sha": commit}).encode())
        elif verb == "tree":
            self.list_page(repository, url.path)
        elif name not in repository.files:
            self.refuse(404, "EntryNotFound")
        elif fault == "403" or (is_signed and self.query["signature"] != str(hub.signature)):
            self.reply(403, b"<Error>Request has expired</Error>")
        elif self.query.get("range", self.headers["Range"]) != self.headers["Range"]:
            self.reply(403, b"Auth failed: invalid range")
        else:
            file = repository.other_files.get(name, repository.files[name])
            facts = {"X-Repo-Commit": repository.other_commit or commit}
            if is_transfer:
                self.transfer(file, self.describe(file, facts), fault, dice)
            else:
                self.redirect(file, facts, f"/{match[1]}/resolve/{commit}/{quote(name)}")

    def redirect(self, file: HubFile, facts: dict[str, str], path: str) -> None:
        hub = self.server.hub
        if hub.manners.mirror == "chain" and self.server.is_hub:
            self.reply(308, b"Moved", {"Location": hub.content_url + path})
            return
        location = f"/files{path}?signature={hub.signature}"
        facts = {**facts, "X-Linked-Etag": f'"{file.digest}"'}
        if file.is_large:
            location = hub.content_url + location
            facts |= {"X-Linked-Size": str(file.size), "X-Xet-Hash": file.xet_hash}
            if hub.manners.binds_ranges and self.headers["Range"]:
                location += "&range=" + quote(self.headers["Range"])
        self.reply(302 if file.is_large else 307, b"Moved", {**facts, "Location": location})

    def describe(self, file: HubFile, facts: dict[str, str]) -> dict[str, str]:
        """The headers that come with a file's bytes. The content server knows no commit."""
        manners = self.server.hub.manners
        if not file.is_large or manners.mirror == "direct":
            return {**facts, "ETag": f'"{file.digest}"'}
        etag = {"ETag": f'"{file.etag(manners.content_etag)}"'}
        return {**facts, **etag} if self.server.is_hub else etag

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            if name not in self.server.hub.manners.omitted_headers:
                self.send_header(name, value)
        self.end_headers()

    def reply(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.begin(status, {**(headers or {}), "Content-Length": str(len(body))})
        self.wfile.write(body)

    def refuse(self, status: int, code: str) -> None:
        """The message repeats the token, which the client must not."""
        message = f"Refused with {self.headers['Authorization']}"
        self.reply(status, b"{}", {"X-Error-Code": code, "X-Error-Message": message})

    def break_down(self, fault: str | None, dice: random.Random) -> None:
        if fault == "drop":
            self.close_connection = True
        elif fault == "429":
            waits = [{"RateLimit": '"resolvers";r=0;t=0'}, *[{"Retry-After": "0"}] * 7]
            self.reply(429, b"Too many requests", dice.choice(waits))
        else:
            self.reply(int(str(fault)), b"<html>Something broke</html>")

    def list_page(self, repository: Repository, path: str) -> None:
        entries = repository.listing()
        end = int(self.query.get("cursor", 0)) + PAGE_ENTRIES
        link = f'<{self.server.hub.url}{path}?recursive=true&cursor={end}>; rel="next"'
        page = json.dumps(entries[end - PAGE_ENTRIES : end]).encode()
        self.reply(200, page, {"Link": link} if end < len(entries) else {})

    def transfer(
        self, file: HubFile, facts: dict[str, str], fault: str | None, dice: random.Random
    ) -> None:
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        is_ranged = wanted is not None and fault != "no-range"
        first, last = map(int, wanted.groups()) if wanted and is_ranged else (0, file.size - 1)
        if not is_ranged and not file.is_large:
            body = gzip.compress(file.path.read_bytes())
            self.reply(200, body, {**facts, "Content-Encoding": "gzip"})
            return
        if last >= file.size:
            self.reply(416, b"", {"Content-Range": f"bytes */{file.size}"})
            return
        if fault == "other-range":
            shift = -1 if first > 0 else 1
            first, last = first + shift, min(last + shift, file.size - 1)
        length = last + 1 - first
        headers = {"Content-Range": f"bytes {first}-{last}/{file.size}"} if is_ranged else {}
        self.begin(206 if is_ranged else 200, {**facts, **headers, "Content-Length": str(length)})
        turn = first + dice.randrange(length) if fault else last + 1
        if fault in ("cut", "stall"):
            self.send(file, first, turn)
            self.close_connection = True
            if fault == "stall":
                self.connection.recv(1)
        elif fault == "wrong-bytes":
            self.send(file, first, turn)
            with file.path.open("rb") as opened:
                opened.seek(turn)
                self.wfile.write(bytes([opened.read(1)[0] ^ dice.randrange(1, 256)]))
            self.send(file, turn + 1, last + 1)
        else:
            self.send(file, first, last + 1)

    def send(self, file: HubFile, first: int, end: int) -> None:
        hub = self.server.hub
        with file.path.open("rb") as opened:
            for offset in range(first, end, BLOCK_BYTES):
                if not hub.before_block():
                    self.connection.shutdown(socket.SHUT_RDWR)
                    raise ConnectionAbortedError
                count = min(BLOCK_BYTES, end - offset)
                with hub.lock:
                    hub.sent_bytes += count
                self.connection.sendfile(opened, offset, count)
