"""Serves one case's pages on loopback, and stores what they submit."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


class CaseServer(ThreadingHTTPServer):
    def __init__(self, pages: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), CaseHandler)
        self.pages = pages
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.records: list[str] = []
        # Each entry is the page's sequence number and the event, since beacons arrive in any order.
        self.events: list[tuple[int, str]] = []


class CaseHandler(BaseHTTPRequestHandler):
    server: CaseServer

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status = 303 if "redirect" in query else int(query.get("status", 200))
        if url.path == "/save" and status < 400:
            self.server.records.append(body)
        elif url.path == "/log":
            sequence_number, event = json.loads(body)
            self.server.events.append((sequence_number, str(event)))
        time.sleep(int(query.get("ms", 0)) / 1000)
        page = self.server.pages.get(url.path, "").replace("PORT", str(self.server.server_port)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(page)))
            if status == 303:
                self.send_header("Location", "/saved")
            self.end_headers()
            self.wfile.write(page)

    do_POST = do_GET


@contextmanager
def serve_pages(pages: dict[str, str]) -> Iterator[CaseServer]:
    with CaseServer(pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
