"""A web server on loopback, with ranges, signatures, a STAC API and faults to order.

It is a process of its own, since GDAL holds the interpreter's lock during some requests. Tests and server share only
files: the settings, and a log of the requests.
"""

import hashlib
import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

SEARCHABLE = [f"https://api.stacspec.org/v1.0.0/{part}" for part in ("core", "item-search")]
PAGE = 2


class Server:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.set()

    def __enter__(self):
        self._process = subprocess.Popen([sys.executable, __file__, self.folder], stdout=subprocess.PIPE, text=True)
        self.url = f"http://127.0.0.1:{self._process.stdout.readline().strip()}"
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()

    def set(self, **settings):
        """`status` (with `times`), `cut_after`, `breaks_at`, `delay`, `no_head` and `no_ranges` apply to paths that
        hold `only`. `token` is needed for any file. It also clears the log."""
        (self.folder / "settings").write_text(json.dumps(settings))
        (self.folder / "log").write_text("")

    def requests(self, part=""):
        """The path of each, and the bytes that were sent."""
        lines = (self.folder / "log").read_text().splitlines()
        return [(path, size) for path, size in map(json.loads, lines) if part in path]

    def sent(self, part=""):
        return sum(size for _, size in self.requests(part))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        self.do_GET(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def do_GET(self, body=None):
        path, _, query = self.path.partition("?")
        settings = json.loads((FOLDER / "settings").read_text())
        self.faults = settings if settings.get("only", "") in path else {}
        earlier = [line for line in (FOLDER / "log").read_text().splitlines() if settings.get("only", "") in line]
        time.sleep(self.faults.get("delay", 0))
        here, file = f"http://{self.headers['Host']}", FOLDER / unquote(path[1:])
        if "status" in self.faults and len(earlier) < self.faults.get("times", 1e9):
            self.answer(self.faults["status"], b"", {"Retry-After": "0"})
        elif self.command == "HEAD" and self.faults.get("no_head"):
            self.answer(403, b"")
        elif path == "/api/stac/v1":
            links = [
                {"rel": "search", "href": f"{here}{path}/search", "method": "POST", "type": "application/geo+json"}
            ]
            root = {"type": "Catalog", "id": "c", "description": "d", "stac_version": "1.0.0", "conformsTo": SEARCHABLE}
            self.answer(200, json.dumps(root | {"links": links}).encode())
        elif path == "/api/stac/v1/search":  # It ignores every filter, and repeats an item between pages.
            start = body.get("next", 0)
            items = json.loads((FOLDER / "items.json").read_text())[max(0, start - 1) : start + PAGE]
            more = {"rel": "next", "href": here + path, "method": "POST", "body": {"next": start + PAGE}}
            page = {"type": "FeatureCollection", "features": items, "links": [more] if items else []}
            self.answer(200, json.dumps(page).encode())
        elif path.startswith("/api/sas/v1/token/"):
            expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + settings.get("lasts", 3600)))
            self.answer(200, json.dumps({"token": settings["token"], "msft:expiry": expiry}).encode())
        elif query != settings.get("token", query):
            self.answer(403, b"")
        elif not file.is_file():
            self.answer(404, b"")
        else:
            self.send_file(file.read_bytes())

    def send_file(self, content):
        headers = {"ETag": f'"{hashlib.sha1(content).hexdigest()}"', "Accept-Ranges": "bytes"}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not asked or self.faults.get("no_ranges"):
            return self.answer(200, content, headers)
        start, end = int(asked[1]), min(int(asked[2] or len(content)) + 1, len(content))
        if start >= self.faults.get("breaks_at", 1e99):
            self.faults["cut_after"] = 0
        elif end > self.faults.get("breaks_at", 1e99):
            self.faults["cut_after"] = self.faults["breaks_at"] - start
        self.answer(206, content[start:end], headers | {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}"})

    def answer(self, status, content, headers=None):
        sent = b"" if self.command == "HEAD" else content[: self.faults.get("cut_after")]
        with (FOLDER / "log").open("a") as log:
            log.write(json.dumps([self.path, len(sent)]) + "\n")
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.close_connection = len(sent) < len(content)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(sent)


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1])
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.handle_error = lambda *_: None
        print(listening.server_port, flush=True)
        listening.serve_forever()
