"""Data sets by name, through the real `datasets` client and a stand-in for the hub on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest
from support import EXAMPLES, mendgym

TASKS = (EXAMPLES / "tasks.jsonl").read_bytes()
FILES = {"train.jsonl": TASKS, "test.jsonl": TASKS.split(b"\n")[0]}
COMMIT = "a" * 40
ENTRIES = [{"type": "file", "path": path, "size": len(data), "oid": COMMIT} for path, data in FILES.items()]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_POST(self):
        asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.wfile.write(self.answer(200, json.dumps([entry for entry in ENTRIES if entry["path"] in asked]).encode()))

    def do_HEAD(self):
        path = unquote(urlparse(self.path).path)
        if "/org/tasks" not in path:
            return self.answer(404, b"{}", "RepoNotFound")
        if "/resolve/" in path or "/tree/" in path:
            name = path.rpartition("/")[2]
            if name in FILES or name in (COMMIT, "main"):
                return self.answer(200, FILES.get(name) or json.dumps(ENTRIES).encode())
            return self.answer(404, b"{}", "EntryNotFound")
        siblings = [{"rfilename": name} for name in FILES]
        return self.answer(200, json.dumps({"id": "org/tasks", "sha": COMMIT, "siblings": siblings}).encode())

    def answer(self, status, body, error=""):
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body),
            "X-Error-Code": error,
            "X-Repo-Commit": COMMIT,
            "ETag": COMMIT,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        # The proxy setting keeps any request that ignores HF_ENDPOINT on loopback too.
        yield {
            "HF_ENDPOINT": address,
            "https_proxy": address,
            "HF_HOME": str(tmp_path),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }
        server.shutdown()


def test_a_split_is_read_by_name(hub):
    assert "median: scored, similarity 1.000" in mendgym("score", "org/tasks@test", "--gold", env=hub).stdout


def test_a_missing_split_or_data_set_is_explained(hub):
    assert "train, test" in mendgym("score", "org/tasks", "--gold", env=hub, status=2).stderr
    assert "org/absent: not a file" in mendgym("score", "org/absent", "--gold", env=hub, status=2).stderr
