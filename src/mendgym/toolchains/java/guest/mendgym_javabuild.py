"""Build a Java project through the host's relay, and keep what runs need. The job says which of three things to do."""

import glob
import json
import os
import re
import socket
import subprocess
import sys
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any, List, Optional
from urllib.parse import unquote

import mendgym_buildtools as tools
import mendgym_javaplan
from mendgym_external import copy_out, noting_writes
from mendgym_javac import Compilation, write_own_jars
from mendgym_javaplan import Json, is_under
from mendgym_launch import take_report_pipe, take_stdin

_JACOCO = "0.8.14"
_NOT_KEPT = re.compile(
    r"\.mendgym/java/(bin|gradle)/|(.*/)?(\.gradle|target/surefire[\w-]*|maven-status)/"
    r"|.*(\.sha1|\.lastUpdated|/_remote\.repositories|/module-info\.class)$"
)


def fetch(path: str) -> Optional[bytes]:
    connection = HTTPConnection("relay")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(os.path.join(os.environ["HOME"], "relay/http"))
    connection.request("GET", "/" + path.lstrip("/"))
    answer = connection.getresponse()
    return answer.read() if answer.status == 200 else None


def store(path: str, body: bytes) -> str:
    place = Path(tools.REPOSITORY, path.lstrip("/")).absolute()
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_bytes(body)
    return str(place)


class Forwarder(BaseHTTPRequestHandler):
    """Java cannot speak to a socket that is a file. Gradle keeps no repository of its own, so this fills one."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        body = fetch(self.path)
        if body is not None and not tools.uses_maven():
            store(unquote(self.path), body)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write((body or b"") if self.command == "GET" else b"")

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, *arguments: Any) -> None:
        pass


class Server(ThreadingMixIn, HTTPServer):
    daemon_threads = True


def start_forwarding() -> str:
    os.symlink(os.environ["MENDGYM_OUTPUT"], os.path.join(os.environ["HOME"], "relay"))  # a socket's path must be short
    server = Server(("127.0.0.1", 0), Forwarder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


def fetch_jar(group: str, name: str, version: str, classifier: str = "") -> List[str]:
    """Its path, if any repository has it."""
    path = "/".join([*group.split("."), name, version, "-".join(filter(None, [name, version, classifier])) + ".jar"])
    body = fetch(path)
    return [store(path, body)] if body else []


def add_runner(tests: Json, number: int, coverage: List[str]) -> None:
    """Compile our runner against the module's own JUnit. Gradle brings the launcher itself, so it may be missing."""
    class_path = os.pathsep.join(tests["class_path"])
    platform = re.search(r"junit-platform-engine-([\w.-]+)\.jar", class_path)
    if platform and "junit-platform-launcher" not in class_path:
        tests["class_path"] += fetch_jar("org.junit.platform", "junit-platform-launcher", platform.group(1))
    if re.search(r"/junit-3[\d.]+\.jar", class_path):  # JUnit 4 runs such tests too
        newer = fetch_jar("junit", "junit", "4.13.2") + fetch_jar("org.hamcrest", "hamcrest-core", "1.3")
        tests["class_path"][1:1] = newer
    tests["runner"] = "MendgymPlatform" if platform else "MendgymJunit4"
    folder = os.path.abspath(f"{tools.HOME}/runners/{number}")
    os.makedirs(folder)
    names = ["MendgymCompiler", "MendgymTests", tests["runner"], *(["MendgymCoverage"] if coverage else [])]
    sources = [f"{tools.GUEST}/{name}.java" for name in names]
    if subprocess.call(tools.javac("-cp", os.pathsep.join(tests["class_path"] + coverage), "-d", folder, *sources)):
        sys.exit(f"The tests in {os.path.relpath(tests['folder'])} do not use JUnit.")
    tests["class_path"].append(folder)


def take_out_releases(plan: Json) -> None:
    """A published release of the project holds the right code for any bug that is written into it."""
    plan["stand_ins"] = []
    for group, name, classes in plan["releases"]:
        for jar in glob.glob(os.path.abspath("/".join([tools.REPOSITORY, *group.split("."), name, "*/*.jar"]))):
            os.remove(jar)
            plan["stand_ins"].append([jar, classes])
            for part in (*plan["steps"], *plan["tests"]):
                part["class_path"] = [classes if entry == jar else entry for entry in part["class_path"]]


def record(job: Json) -> None:
    tools.put_on_path(start_forwarding())
    if tools.uses_maven():
        tools.compile_extension()
    for command in job["setup"]:
        subprocess.check_call(["sh", "-c", command], cwd=job["module"] or ".")
    plan = mendgym_javaplan.plan_of(tools.build_and_record(job)[0], job)
    wanted = [
        step["output"] for step in plan["steps"] if is_under(os.path.relpath(step["folder"]), job["module"] or ".")
    ]
    plan["tests"] = [tests for tests in plan["tests"] if tests["class_path"][0] in wanted]
    if not plan["tests"]:
        sys.exit(f"The build started no tests in {job['module'] or 'the project'}.")
    agent = fetch_jar("org.jacoco", "org.jacoco.agent", _JACOCO, "runtime")
    plan["jacoco"] = agent and agent + fetch_jar("org.jacoco", "org.jacoco.cli", _JACOCO, "nodeps")
    for number, tests in enumerate(plan["tests"] if job["module"] is not None else plan["tests"][:1]):
        add_runner(tests, number, plan["jacoco"][1:])
    take_out_releases(plan)
    mendgym_javaplan.save(plan)


def pack() -> None:
    plan = mendgym_javaplan.load()
    Compilation(plan).bring_up_to_date(None)
    for jar in write_own_jars(plan):
        copy_out(os.path.relpath(jar))


def main() -> None:
    job, report = json.loads(take_stdin()), take_report_pipe()
    if job["do"] == "name repositories":
        os.write(report, json.dumps(tools.gradles_repositories()).encode())
    elif job["do"] == "pack":
        pack()
    else:
        with noting_writes() as written:
            record(job)
        for path in written:
            if not _NOT_KEPT.match(path):
                is_fetched = path.startswith((tools.REPOSITORY, tools.HOME + "/extension"))
                copy_out(path, "fetched" if is_fetched else "compiled")


if __name__ == "__main__":
    main()
