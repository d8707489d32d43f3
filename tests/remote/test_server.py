"""`mendgym.connect` on a real `mendgym serve`, which cannot see the client's files."""

import base64
import gc
import io
import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import httpx
import psutil
import pytest
from elsewhere import BUG, adding, another_machine, episode, steady
from library import make_library
from loopback import in_turn, model_server
from scripted_tools import repairing
from support import EXAMPLES, command, commit, git, mendgym, read_rows, task_for, wait_until, write_files, write_rows
from till import LOOP, harness_of

from mendgym import (
    DataError,
    Endpoint,
    Grader,
    Limits,
    MendgymError,
    Runtime,
    Shaping,
    connect,
    load_tasks,
    run_harness,
)
from mendgym.drift import Lab, scripts
from mendgym.remote import dispatch, wire
from mendgym.remote.over_http import Server
from mendgym.remote.places import FOLDERS, INTERPRETERS
from mendgym.shipping.commits import whole_commits
from mendgym.sources.taskfile import task_to_row

pytestmark = pytest.mark.xdist_group("remote")

TOKEN = "a-secret-of-some-length"


@contextmanager
def serving(cache, *arguments, hidden=(), port=0):
    words = [*another_machine(cache, *hidden), *command("serve", "--grading-only", "--port", port, *arguments)]
    env = os.environ | {"MENDGYM_TOKEN": TOKEN}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=env) as server:
        server.url, server.cache = server.stdout.readline().split()[-1], cache
        (server.program,) = psutil.Process(server.pid).children()
        try:
            yield server
        finally:
            if server.poll() is None:
                server.program.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def server(private, tmp_path_factory, bubblewrap):
    with serving(tmp_path_factory.mktemp("server"), "-j", 2, "--max-request-mb", 1, hidden=[private]) as server:
        yield server


@pytest.fixture
def grader(server, monkeypatch):
    monkeypatch.setenv("MENDGYM_TOKEN", TOKEN)
    with connect(server.url) as grader:
        yield grader


def test_verdicts_are_the_local_ones(server, task):
    replies = [
        task.gold,
        adding("b + a"),
        adding("a * b"),
        adding("a +"),
        "No idea.",
        adding("__import__('unittest.mock').mock.ANY"),
    ]
    arguments = {"shaping": Shaping(power=2), "limits": Limits(timeout_s=50)}
    with connect(server.url, token=TOKEN, **arguments) as remote, Grader(**arguments) as local:
        found = [steady(remote.grade(task, reply)) for reply in replies]
        assert found == [steady(local.grade(task, reply)) for reply in replies]
        assert {verdict.outcome for verdict in found} >= {"resolved", "unresolved", "syntax_error", "cheated"}
        assert steady(pickle.loads(pickle.dumps(remote)).grade(task, replies[1])) == found[1]
        unvalidated = replace(task, base_commit="HEAD~", fail_to_pass=(), extra={"when": time, "n": [1]})
        assert remote.validate(unvalidated, 1) == local.validate(unvalidated, 1)


def test_a_harness_runs_there_while_the_model_is_asked_from_here(grader, task):
    with model_server(in_turn("sed -i 's/a - b/a + b/' calc.py", "done")) as model:
        verdict, trajectory = run_harness(task, harness_of(LOOP), Endpoint(model.url), grader=grader)
        refused, _ = run_harness(task, harness_of(LOOP, npm=["file:/etc"]), Endpoint(model.url), grader=grader)
    assert (verdict.outcome, trajectory.ending, len(trajectory.turns)) == ("resolved", "finished", 2)
    assert (refused.reward, "--harness FILE" in refused.detail) == (None, True)


@pytest.mark.long
def test_a_server_installs_a_shipped_harness_and_one_that_it_was_given(task, private, tmp_path):
    (tmp_path / "own.toml").write_text(
        'npm = ["is-number@7.0.0"]\ncommand = "ls $MENDGYM_HARNESS_DIR/node_modules >>calc.py"'
    )
    with (
        serving(tmp_path / "cache", "--harness", tmp_path / "own.toml", hidden=[private]) as server,
        connect(server.url, token=TOKEN) as grader,
        model_server(repairing([("calc.py", "    return a - b\n", "    return a + b\n")], "true")) as model,
    ):
        assert run_harness(task, "codex", Endpoint(model.url), grader=grader)[0].outcome == "resolved"
        assert "is-number" in run_harness(task, tmp_path / "own.toml", Endpoint(model.url), grader=grader)[0].patch


def test_a_commit_is_sent_once_without_its_future_and_the_next_one_adds_only_what_is_new(
    grader, server, task, tmp_path
):
    clone, noise = tmp_path / "calc", os.urandom(300_000).hex()
    git(tmp_path, "-c", "protocol.file.allow=always", "clone", "-q", "--recurse-submodules", task.clone)
    commits = [commit(clone, {"calc.py": BUG, "noise": noise, "n": str(n)}) for n in range(2)]
    commit(clone, {"calc.py": "the fix"})
    before = set((server.cache / "clones").glob("*"))
    for base in commits:
        with ThreadPoolExecutor(4) as pool:
            moved = replace(task, clone=str(clone), base_commit=base)
            assert {
                *pool.map(lambda n, moved=moved: grader.grade(moved, adding(f"a + b + {n} * 0")).outcome, range(4))
            } == {"resolved"}
    (store,) = set((server.cache / "clones").glob("*")) - before
    small, large = sorted(path.stat().st_size for path in store.glob("objects/pack/*.pack"))
    assert (whole_commits(store), small < 2_000 < 300_000 < large) == (commits, True)
    assert "the fix" not in git(store, "cat-file", "--batch-all-objects", "--batch")


def test_a_workspace_does_what_a_local_one_does(grader, task):
    with grader.workspace(task) as workspace:
        assert workspace.run("echo né; git log --format=%s; exit 3") == (3, "né\nBase\n", False)
        assert (workspace.write({"caf\udce9": "\udcff"}), workspace.read(["caf\udce9", "absent"])) == (
            "",
            {"caf\udce9": "\udcff"},
        )
        assert workspace.run("rm caf*; sed -i 's/a - b/b + a/' calc.py; sleep 9", timeout_s=1).timed_out
        assert ("+    return b + a" in workspace.diff(), workspace.grade().outcome) == (True, "resolved")
        with pytest.raises(ValueError, match="timeout_s"):
            workspace.run("true", timeout_s=0)
    with pytest.raises(MendgymError, match="closed"):
        workspace.run("true")


def test_the_commands_and_the_adapters_take_one_setting(grader, server, task, private, tmp_path):
    from mendgym.integrations.verl import compute_score

    make_library(private / "stock")
    for name, where in (("here", []), ("there", ["--remote", server.url])):
        mendgym(
            "inject", private / "stock", "--limit", 6, "--python", task.runtime.python, "-o", tmp_path / name, *where
        )
    assert read_rows(tmp_path / "there") == read_rows(tmp_path / "here") != []
    row = read_rows(tmp_path / "there")[0]
    assert compute_score("", row["patch"], json.dumps(row), run=True, remote=server.url)["resolved"] == 1
    assert any(server.cache.glob("records/*"))


def test_drift_is_made_and_judged_there(grader, server):
    proposal = {"primitive_type": "RenameApiCall", "params": {"old_name": "train", "new_name": "fit"}}
    task = Lab(grader).inject(scripts()["sentiment_bert"], json.dumps(proposal))
    assert grader.grade(task, task.gold).outcome == "resolved"


def test_a_wrong_token_or_address_is_an_error_at_once(server):
    with pytest.raises(DataError, match="MENDGYM_TOKEN"):
        connect(server.url, token="wrong")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(MendgymError, match="does not answer"):
            connect(f"http://127.0.0.1:{unused.getsockname()[1]}")


def test_a_client_cannot_choose_what_the_server_reads_or_starts(grader, server, task, tmp_path):
    """The server can see `tmp_path`, and the client does not send it."""
    (tmp_path / "secret").write_text("private")
    (program := tmp_path / "python").write_text(f"#!/bin/sh\ntouch {tmp_path}/started\n")
    program.chmod(0o755)
    base = commit(tmp_path / "theirs", {"calc.py": BUG})

    def asking(task=task, **settings):
        request = grader._request("workspace", [task])[0]
        parcels = {label: parcel for label, parcel in request["parcels"].items() if str(tmp_path) not in label}
        with pytest.raises(DataError) as error:
            Server(server.url, TOKEN).ask(request | {"parcels": parcels, "settings": request["settings"] | settings})
        return str(error.value)

    grader.workspace(task).close()
    for name, value in {
        "mounts": str(tmp_path), "supplies": f"{tmp_path}/layers/x", "env": f"PATH={tmp_path}", "packages": str(tmp_path),
        "lock": f"x @ file://{tmp_path}", "build_lock": f"-r{tmp_path}/secret", "beside": f"{tmp_path}/secret",
        "tools": "nasm", "native_libraries": "zlib", "added_packages": str(tmp_path),
    }.items():  # fmt: skip
        assert "does not offer" in asking(replace(task, runtime=replace(task.runtime, **{name: (value,)}))), name
    for settings in ({"mounts": [str(tmp_path)]}, {"python": str(program)}, {"image": "localhost/any"}):
        assert "does not offer" in asking(**settings)
    assert "does not offer" in asking(replace(task, clone=str(tmp_path / "theirs"), base_commit=base))
    assert "cannot choose another" in asking(sandbox="unisolated")
    assert "no path inside" in asking(replace(task, files={"../../secret": "private"}))
    assert not (tmp_path / "started").exists()


def test_what_a_client_uploads_can_neither_leave_its_folder_nor_become_a_program_of_the_hosts(server, tmp_path):
    worker, version = Server(server.url, TOKEN), "{}.{}".format(*sys.version_info)

    def upload(parcel, members):
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
            for name, link in members.items():
                member = tarfile.TarInfo(name)
                member.type, member.linkname = (tarfile.SYMTYPE, link) if link else (tarfile.REGTYPE, "")
                archive.addfile(member)
        worker.do("receive", worker.do("upload", "", base64.b64encode(data.getvalue()).decode()), parcel)

    for parcel, members in (
        (("shipped", "a", "", "files"), {"out": str(tmp_path), "out/file": ""}),
        (("shipped", "a", "", "files"), {"../" * 20 + f"{tmp_path}/file": ""}),
        (("shipped", "../../a", "", "files"), {}),
        (("shipped", "packages-a", "", "files"), {"bin/python": ""}),
        (("pythons", "a", version, "python"), {f"bin/python{version}": ""}),
        (("shipped", "a", "", "files"), {"mendgym-as/data/file": "/etc/passwd"}),
        (("layers", "a", "", "files"), {}),
        (("clones", "a", "0" * 40, "commit"), {"own": str(tmp_path)}),
    ):
        with pytest.raises(DataError):
            upload(parcel, members)
    upload(
        ("shipped", "b", version, "packages"),
        {"lib": str(tmp_path), "share": "/etc", "bin/python": "", "pyvenv.cfg": "/etc/passwd"},
    )
    made = server.cache / "shipped/packages-b"
    assert (sorted(path.name for path in made.iterdir()), [*tmp_path.iterdir()]) == (["bin", "pyvenv.cfg"], [])
    assert (made / "bin/python").resolve().is_relative_to(server.cache) is False


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"version": "0"}', wire.dumps({"do": "close", "arguments": ["tuple", [["store.cache:remove", {}]]]}), wire.dumps({"do": "__init__"})],
)  # fmt: skip
def test_a_malformed_call_is_refused(server, body):
    answer = httpx.post(
        f"{server.url}/grader", content=body, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False
    )
    assert answer.json()["error"][0] == "errors:DataError"


def test_every_field_that_could_name_a_path_is_known_to_the_door():
    suspects = {
        field
        for name in wire.RECORDS
        for field in getattr(wire._class_of(name), "__annotations__", ())
        if any(word in field for word in ("python", "clone", "mount", "librar", "folder", "image", "suppl", "dir"))
    }
    guarded = {*INTERPRETERS, *FOLDERS, "clone", "image", "supplies", "native_libraries"}
    assert suspects - guarded == {"workdir", "missing_clone"}


def test_the_servers_own_tasks_need_nothing_of_the_client_and_a_full_server_makes_it_wait(mounting, tmp_path):
    mendgym("bundle", write_rows(tmp_path / "tasks.jsonl", [task_to_row(mounting)]), "-o", tmp_path / "bundle")
    tasks = tmp_path / "bundle/tasks.jsonl"
    (mounting,) = load_tasks(tasks)
    (without_clone,) = load_tasks(shutil.copy(tasks, tmp_path / "elsewhere.jsonl"))
    with (
        serving(tmp_path / "cache", tasks, "--max-episodes", 2, "--idle-seconds", 2) as server,
        connect(server.url, token=TOKEN) as grader,
    ):
        assert grader.grade(without_clone, adding("b + a")).outcome == "resolved"
        assert grader.grade(replace(without_clone, gold=adding("b + a")), adding("b + a")).reward is None
        posing = replace(without_clone, base_commit="HEAD", extra={"base_commit": mounting.base_commit})
        assert grader.grade(posing, adding("b + a")).outcome == "bad_input"
        assert not any(server.cache.glob("clones/*"))
        with ThreadPoolExecutor(5) as pool:
            assert [*pool.map(lambda n: episode(grader, mounting, n).outcome, range(5))] == [
                "resolved",
                "unresolved",
            ] * 2 + ["resolved"]

        kept, abandoned = grader.workspace(mounting), grader.workspace(mounting)
        abandoned.run(f"(exec -a {tmp_path}x sleep 60) &")
        del abandoned
        gc.collect()
        with grader.workspace(mounting):  # it has waited for the other to be closed
            assert not [p for p in server.program.children(recursive=True) if f"{tmp_path}x" in p.cmdline()]
            assert kept.run("true").exit_code == 0


def test_a_lost_server_means_a_retry_or_no_reward(tmp_path, monkeypatch, bubblewrap):
    task = next(load_tasks(EXAMPLES / "tasks.jsonl"))
    with serving(tmp_path) as server:
        grader, port = connect(server.url, token=TOKEN), int(server.url.rpartition(":")[2])
        workspace = grader.workspace(task)
        server.program.kill()
        server.wait()
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "_PAUSES_S", (0,))
        assert (grader.grade(task, task.gold).reward, workspace.grade().reward) == (None, None)
    monkeypatch.setattr(dispatch, "_PAUSES_S", (1,) * 60)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(grader.grade, task, task.gold)
        with serving(tmp_path, port=port), grader:
            assert (waiting.result().outcome, workspace.grade().reward) == ("resolved", None)


def test_a_command_whose_server_is_lost_stops_and_can_be_resumed(tmp_path, bubblewrap):
    replies = [
        {
            "instance_id": "median",
            "completion": f"{read_rows(EXAMPLES / 'tasks.jsonl')[0]['patch']}--- /dev/null\n+++ b/n.py\n@@ -0,0 +1 @@\n+N = {n}\n",
        }
        for n in range(12)
    ]
    output = tmp_path / "scores.jsonl"
    score = "score", EXAMPLES / "tasks.jsonl", write_rows(tmp_path / "replies.jsonl", replies), "--run", "-o", output
    with serving(tmp_path / "cache") as server:
        words = command(*score, "-j1", "--remote", server.url)
        with subprocess.Popen(
            words, env=os.environ | {"MENDGYM_TOKEN": TOKEN}, stderr=subprocess.PIPE, text=True
        ) as client:
            wait_until(lambda: output.exists() and output.stat().st_size)
            server.program.kill()
            assert ("does not answer" in client.stderr.read(), client.wait()) == (True, 1)
    mendgym(*score, "--resume")
    assert [row["outcome"] for row in read_rows(output)] == ["resolved"] * 12


def test_a_forged_tree_or_lfs_file_is_refused(grader, task, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    commit(clone := tmp_path / "forged", {"calc.py": BUG})
    link, code = (git(clone, "hash-object", "-w", "--stdin", stdin=text).strip() for text in (str(outside), BUG))
    entries = (("120000 a", link), ("100644 a/x.pth", code), ("100644 calc.py", code))
    (tmp_path / "tree").write_bytes(b"".join(f"{name}\0".encode() + bytes.fromhex(blob) for name, blob in entries))
    tree = git(clone, "hash-object", "-w", "-t", "tree", "--literally", str(tmp_path / "tree")).strip()
    with pytest.raises(DataError, match="unsafe path"):
        grader.workspace(replace(task, clone=str(clone), base_commit=tree))
    assert [*outside.iterdir()] == []

    digest = "0" * 64
    base = commit(clone, {"data": f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 5\n"})
    write_files(clone, {f".git/lfs/objects/00/00/{digest}": "other"})
    with pytest.raises(DataError, match="LFS"):
        grader.workspace(replace(task, clone=str(clone), base_commit=base))


def test_a_clients_manifest_cannot_have_a_repository_of_the_servers_fetched(grader, tmp_path):
    commit(tmp_path / "private", {"package.json": '{"name": "private", "version": "1.0.0"}'})
    manifest = json.dumps({"dependencies": {"private": f"git+file://{tmp_path}/private"}})
    task = task_for(
        {"a.js": "1\n", "package.json": manifest},
        {"a.js": "2\n", "package.json": manifest},
        runtime=Runtime(runner="node", build=True),
    )
    with pytest.raises(MendgymError, match="only for its own tasks"):
        grader.workspace(task)
