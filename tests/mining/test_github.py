"""GitHub's documented paging, rate limits and errors, against a mock on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import commit, mendgym, read_rows

from mendgym import MendgymError, Task
from mendgym.mining.github import GitHub

ISSUE = {
    "number": 5,
    "title": "It crashes",
    "body": "<!-- Describe it. -->\r\nOn start.",
    "created_at": "2020-01-01T00:00:00Z",
}
TASK = Task(id="t", statement="Fixes #5", gold="", extra={"commit": "abc", "created_at": "2021-01-01T00:00:00+02:00"})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answers = self.server.answers.get(self.path.removeprefix("/repos/o/r"), [(404, {}, {})])
        status, headers, body = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status if self.headers["Authorization"] == "Bearer t0ken" else 401)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.waits = f"http://127.0.0.1:{server.server_port}", []
        server.answers = {"": [(200, {}, {})], "/issues/5": [(200, {}, ISSUE)]}
        server.github = GitHub("o/r", "t0ken", server.url, server.waits.append)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def test_mine_takes_the_statement_from_an_issue_linked_on_a_later_page(server, tmp_path):
    commit(tmp_path / "r", {"a.py": "x = 1\n"})
    fix = commit(tmp_path / "r", {"a.py": "x = 2\n"}, "Change x")
    body = "<!-- e.g. fixes #9 -->Closes other/repo#9, closes #6, resolves #7, fixes #8 and fixes https://github.com/o/r/issues/5"
    server.answers |= {
        f"/commits/{fix}/pulls?per_page=100": [
            (200, {"Link": f'<{server.url}/p2>; rel="next", <{server.url}/p2>; rel="last"'}, [{"body": "Fixes #9"}])
        ],
        "/p2": [(200, {}, [{"merged_at": "2021", "title": "x", "body": body}])],
        "/issues/6": [(200, {}, ISSUE | {"pull_request": {}})],
        "/issues/7": [(410, {}, {})],
        "/issues/8": [(200, {}, ISSUE | {"created_at": "2999-01-01T00:00:00Z"})],
        "/issues/9": [(200, {}, ISSUE | {"number": 9})],
    }
    arguments = "mine", tmp_path / "r", "--github", "o/r", "-o", tmp_path / "t.jsonl"
    refused = mendgym(*arguments, env={"GITHUB_API_URL": server.url, "GITHUB_TOKEN": "wr0ng"}, status=2)
    assert "401" in refused.stderr
    assert "wr0ng" not in refused.stderr
    mendgym(*arguments, env={"GITHUB_API_URL": server.url, "GITHUB_TOKEN": "t0ken"})
    (row,) = read_rows(tmp_path / "t.jsonl")
    assert (row["problem_statement"], row["issue_numbers"], row["statement_source"]) == (
        "It crashes\n\nOn start.",
        [5],
        "issue",
    )


def test_rate_limits_and_outages_are_waited_out(server):
    server.answers["/issues/5"][:0] = [
        (403, {}, {"message": "You have exceeded a secondary rate limit."}),
        (429, {"Retry-After": "7"}, {}),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 1_000)}, {}),
        (502, {}, {}),
        (301, {"Location": "/repos/o/r/issues/5"}, {}),
    ]
    assert server.github.with_linked_issues(TASK).statement.startswith("It crashes")
    assert server.waits == [60, 7, pytest.approx(1_000, abs=60), 8]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((500, {}, {}), "6 tries"),
        ((403, {}, {}), "status 403"),
        ((301, {"Location": "http://localhost:PORT/x"}, {}), "another host"),
    ],
)
def test_errors(server, answer, message):
    status, headers, body = answer
    server.answers["/issues/5"] = [
        (status, {k: v.replace("PORT", str(server.server_port)) for k, v in headers.items()}, body)
    ]
    with pytest.raises(MendgymError, match=message):
        server.github.with_linked_issues(TASK)
