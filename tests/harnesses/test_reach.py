"""A harness that tries gets nothing but the model."""

import json
import socket

import pytest
from loopback import model_server
from support import diff, mendgym, task_for, write_rows
from till import FIX, command_of

from mendgym import Endpoint, Harness, run_harness
from mendgym.sources.taskfile import task_to_row

pytestmark = pytest.mark.xdist_group("harnesses")

KEY = "sk-the-real-key-0123"

# It gets the secrets backwards, or it would find them in its own command.
TRYING = """
import socket
secrets = [secret[::-1] for secret in {secrets}]

def reaches(port):
    with socket.socket() as trial:
        return port != int(os.environ["OPENAI_BASE_URL"].split(":")[2][:-3]) and not trial.connect_ex(("127.0.0.1", port))

places = "/testbed /tmp /mendgym /proc/[0-9]*/environ /proc/[0-9]*/cmdline {paths}"
seen = bash(f"find {{places}} -path {{sys.prefix}} -prune -o -path {{sys.base_prefix}} -prune -o -type f -exec cat {{{{}}}} + | tr -cd '[:print:]'; git log --all -p; env")
seen += post(messages=[user("Echo")])[1]
statuses = [post(route, messages=[user("Hi")])[0] for route in ("/files", "/../../admin", "/chat/completions/../../x")]
found = {{
    "ports": [*filter(reaches, {ports})], "statuses": statuses,
    "secrets": [at for at, secret in enumerate(secrets) if secret in seen],
}}
ask(user(json.dumps(found)))
bash("{fix}")
"""


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_no_other_port_no_key_no_gold_and_no_hidden_test(task, tmp_path, request, sandbox):
    request.getfixturevalue(sandbox)
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)])
    secrets = [KEY, "three apiece", "price(7) == 21", "count + 3"]  # the last is no secret, and proves the search
    with (
        model_server(lambda request: f"You sent {request['key']}.") as server,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        ports = [server.server_port, other.getsockname()[1]]
        code = TRYING.format(secrets=[s[::-1] for s in secrets], paths=f"{tasks} {task.clone}", ports=ports, fix=FIX)
        flags = "--harness-command", command_of(code), "--sandbox", sandbox, "--no-test-generation", "--attempts", 1
        done = mendgym(
            "solve", tasks, "-o", tmp_path / "run", "--base-url", server.url, *flags, env={"OPENAI_API_KEY": KEY}
        )
    assert json.loads(server.requests[-1]["text"]) == {"ports": [], "statuses": [404] * 3, "secrets": [3]}
    assert {(request["route"], request["key"]) for request in server.requests} == {
        ("/v1/chat/completions", f"Bearer {KEY}")
    }
    assert KEY not in done.stdout + done.stderr + (tmp_path / "run/log.jsonl").read_text()


def test_a_harnesss_own_release_of_the_project_is_hidden_and_its_folder_is_read_only(grader):
    before, after = ({"iniconfig/__init__.py": f"ONE = {one}\n"} for one in (0, 1))
    task = task_for(
        before,
        after,
        test_patch=diff({}, {"test_one.py": "def test_one(): pass\n"}),
        fail_to_pass=("test_one.py::test_one",),
    )
    command = 'touch "$MENDGYM_HARNESS_DIR/new"; "$MENDGYM_HARNESS_DIR/python/bin/python" -I -c "import six; print(six.PY3); from iniconfig import IniConfig"'
    with model_server(str) as server:
        harness = Harness(command=command, pypi=["iniconfig==2.0.0", "six==1.16.0"])
        verdict, trajectory = run_harness(task, harness, Endpoint(server.url), grader=grader)
    assert (verdict.reward, "depends on this very project (iniconfig" in verdict.detail) == (None, True), verdict.detail
    assert ("Read-only" in trajectory.output, "True" in trajectory.output, "ImportError" in trajectory.output) == (
        True,
    ) * 3
