"""GitHub's documented paging, rate limits and errors, against a mock on loopback."""

import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import commit, mendgym, read_rows

from mendgym import MendgymError, Task
from mendgym.mining.github import GitHub
from mendgym.web import get

ISSUE = {
    "number": 5,
    "title": "It crashes",
    "body": "<!-- Describe it. -->\r\nOn start.",
    "created_at": "2020-01-01T00:00:00Z",
}
TASK = Task(id="t", statement="Fixes #5", gold="", extra={"commit": "abc", "created_at": "2021-01-01T00:00:00+02:00"})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers.get(self.path.removeprefix("/repos/o/r"), [(404, {}, {})])
        status, headers, body = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status if self.headers["Authorization"] == "Bearer t0ken" else 401)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_CONNECT(self):
        self.server.asked.append(f"CONNECT {self.path} {self.headers['Authorization']}")
        self.send_error(502)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(host="127.0.0.1", tls=None):
    with ThreadingHTTPServer((host, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://{host}:{server.server_port}"
        server.waits, server.asked = [], []
        server.answers = {"": [(200, {}, {})], "/issues/5": [(200, {}, ISSUE)]}
        server.github = GitHub("o/r", "t0ken", server.url, server.waits.append)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with serving() as server:
        yield server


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
    mendgym(*arguments, env={"GITHUB_API_URL": server.url, "GITHUB_TOKEN": "", "GH_TOKEN": "t0ken"})
    (row,) = read_rows(tmp_path / "t.jsonl")
    assert (row["problem_statement"], row["issue_numbers"], row["statement_source"]) == (
        "It crashes\n\nOn start.",
        [5],
        "issue",
    )


@pytest.mark.usefixtures("bubblewrap")
def test_tests_are_judged_by_the_issue_and_not_by_the_commit_message(server, tmp_path):
    commit(tmp_path / "r", {"a.py": "x = 1\n"})
    fixed = {"a.py": "x = 1\nis_started = True\n", "test_a.py": "import a\ndef test_a():\n    assert a.is_started\n"}
    commit(tmp_path / "r", fixed, "Add is_started\n\nFixes #5")
    flags = "--github", "o/r", "--validate", "--repeats", "1", "--python", sys.executable
    env = {"GITHUB_API_URL": server.url, "GITHUB_TOKEN": "t0ken"}
    mendgym("mine", tmp_path / "r", *flags, "-o", tmp_path / "t.jsonl", env=env)
    (row,) = read_rows(tmp_path / "t.jsonl")
    assert row["unfair_tests"] == ["test_a.py::test_a"]
    assert (
        row["problem_statement"]
        == "It crashes\n\nOn start.\n\nThe change must provide:\n- `is_started = True`, in a.py"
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


def test_a_moved_repository_is_followed_at_once_and_tried_again_at_its_new_place(server):
    server.answers[""] = [(301, {"Location": "/repositories/7"}, {})]
    server.answers["/repositories/7"] = [(502, {}, {}), (200, {}, {})]
    server.github.check()
    assert (server.asked, server.waits) == (["/repos/o/r", "/repositories/7", "/repositories/7"], [2])


def test_a_loop_of_redirects_ends(server):
    server.answers[""] = [(301, {"Location": "/repos/o/r"}, {})]
    with pytest.raises(MendgymError, match=r"6 tries \(301\)"):
        server.github.check()
    assert (len(server.asked), server.waits) == (6, [])


def test_a_token_with_a_stray_letter_is_refused_by_the_server(server):
    with pytest.raises(MendgymError, match="status 401"):
        GitHub("o/r", "tökén", server.url).check()


def test_a_refused_connection_is_tried_again_and_named():
    waits = []
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(MendgymError, match=r"6 tries .*Connection refused"):
            GitHub("o/r", "t0ken", f"http://127.0.0.1:{bound.getsockname()[1]}", waits.append).check()
    assert waits == [1, 2, 4, 8, 16]


def test_a_silent_server_gives_no_answer():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        response = get(f"http://127.0.0.1:{silent.getsockname()[1]}", {}, timeout_s=0.1)
    assert (response.status_code, response.text) == (0, "timed out")


@pytest.mark.parametrize(
    ("host", "variables", "is_proxied"),
    [
        ("127.0.0.2", {"http_proxy": "http://PROXY"}, True),
        ("127.0.0.2", {"HTTP_PROXY": "PROXY", "NO_PROXY": "fd00::/8"}, True),
        ("127.0.0.2", {"http_proxy": "http://PROXY", "no_proxy": "127.0.0.2"}, False),
        ("127.0.0.2", {"https_proxy": "http://PROXY", "ALL_PROXY": "socks5://PROXY"}, False),
        ("127.0.0.1", {"http_proxy": "http://PROXY"}, False),
    ],
)
def test_which_requests_go_through_a_proxy(monkeypatch, host, variables, is_proxied):
    with serving(host) as server, serving() as proxy:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.replace("PROXY", proxy.url.removeprefix("http://")))
        proxy.answers[f"{server.url}/repos/o/r"] = [(200, {}, {})]
        server.github.check()
    assert (len(proxy.asked), len(server.asked)) == ((1, 0) if is_proxied else (0, 1))


@pytest.fixture
def tls(tmp_path):
    """A server's side of TLS, whose own certificate is `cert.pem`."""
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.2"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    return context


def test_only_a_certificate_that_the_system_trusts_gets_the_token(tls, tmp_path, monkeypatch):
    with serving("127.0.0.2", tls) as server:
        with pytest.raises(MendgymError, match="CERTIFICATE_VERIFY_FAILED"):
            server.github.check()
        assert server.asked == []
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        server.github.check()
    assert server.asked == ["/repos/o/r"]


@pytest.mark.parametrize("scheme", ["http:", "https:"])
def test_a_proxy_is_asked_for_a_tunnel_without_the_token(tls, monkeypatch, scheme):
    with serving("127.0.0.2", tls) as server, serving() as proxy:
        monkeypatch.setenv("https_proxy", proxy.url.replace("http:", scheme))
        with pytest.raises(MendgymError, match="502 Bad Gateway"):
            server.github.check()
    assert proxy.asked == [f"CONNECT 127.0.0.2:{server.server_port} None"] * 6
