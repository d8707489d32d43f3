import json
import os
import random
import select
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from itertools import count, cycle, islice
from pathlib import Path

import pytest
from library import BROKEN_CLAMP, CLAMP_FIX, make_library
from support import EXAMPLES, ROOT, diff, examples_of, mendgym, read_rows, shell, tool_call, wait_until, write_rows
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from mendgym import drift
from mendgym.drift.seeded import breakable

pytestmark = pytest.mark.xdist_group("serve")

PAGE = "docs/integrations/openenv.md"
PATIENCE_S = 180
TOKEN = "a-secret-of-some-length"
HIDDEN = ("test_median_even", "test_stats", "test_last_error", "ordered[middle - 1] +", "attempts - 1")


@contextmanager
def serving(python, *arguments, **env):
    with subprocess.Popen(
        [python, "-m", "mendgym", *map(str, arguments), "--port", "0"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | env,
    ) as server:
        try:
            assert select.select([server.stdout], [], [], PATIENCE_S)[0], "the server did not start"
            yield server.stdout.readline().split()[-1]
        finally:
            server.send_signal(signal.SIGINT)
            try:
                server.wait(PATIENCE_S)
            finally:
                server.kill()


@pytest.fixture(scope="module")
def url(apart, bubblewrap):
    with serving(apart("openenv"), *shlex.split(examples_of(PAGE, "sh")[0])[1:], "--python", sys.executable) as url:
        yield url


@pytest.fixture(scope="module")
def guarded(apart, bubblewrap, tmp_path_factory):
    """A server with a token, whose tasks have a test of their own, or hidden tests that the gold fails."""
    row = read_rows(EXAMPLES / "tasks.jsonl")[0]
    visible = {
        "path": "tests/test_median.py",
        "content": "# coding: latin-1\n# caf\udce9\nfrom stats import median\n\n\ndef test_visible():\n    assert median([1]) == 1\n",
    }
    rows = [
        row | {"files": [*row["files"], visible]},
        row | {"instance_id": "unfit", "FAIL_TO_PASS": ["tests/test_stats.py::absent"]},
    ]
    tasks = write_rows(tmp_path_factory.mktemp("serve") / "tasks.jsonl", rows)
    with serving(
        apart("openenv"),
        "serve",
        tasks,
        "--run",
        "--python",
        sys.executable,
        "--max-request-mb",
        1,
        "--max-episodes",
        3,
        MENDGYM_TOKEN=TOKEN,
    ) as url:
        yield url


@pytest.fixture
def play(apart):
    def play(url, episodes, **job):
        program = [apart("openenv"), Path(__file__).parent / "apart/openenv_episodes.py"]
        done = subprocess.run(
            program,
            input=json.dumps({"url": url, "episodes": episodes, **job}),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout)

    return play


def post(url, route, body, **headers):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE_S)
    connection.request(
        "POST",
        route,
        json.dumps(body) if isinstance(body, dict) else body,
        {"Content-Type": "application/json", **headers},
    )
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def upgrade(url, **headers):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE_S)
    connection.request(
        "GET",
        "/ws",
        headers={
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "A" * 22 + "==",
            **headers,
        },
    )
    status = connection.getresponse().status
    connection.close()
    return status


def test_the_examples(apart, url, tmp_path):
    (code,), (_, curl) = examples_of(PAGE, "python"), examples_of(PAGE, "sh")
    done = subprocess.run(
        [apart("openenv"), "-c", code.replace("http://127.0.0.1:8765", url)],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.stdout.endswith("resolved 1.0 True\n"), done.stderr
    assert "The patch was not applied" in done.stdout
    assert json.loads(shell(curl.replace("http://127.0.0.1:8765", url), tmp_path).stdout) == {
        "scores": [{"outcome": "malformed", "similarity": 0, "reward": -0.1}]
    }


def test_the_example_of_an_agent(apart, url):
    code = examples_of("docs/integrations/agents.md", "python")[1].replace("http://127.0.0.1:8765", url)
    done = subprocess.run([apart("openenv"), "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.stdout.endswith("Changed stats.py.\nresolved 1.0 True\n"), done.stderr
    assert "Small statistics" in done.stdout


def test_agents_side_by_side_with_native_calls(url, play):
    def episode(new):
        edit = tool_call("edit", path="/testbed/stats.py", old="ordered[middle]", new=new)
        turns = [edit, tool_call("bash", command="tail -1 stats.py")], [tool_call("submit")]
        return [{"kind": "agent", "instance_id": "median"}, *({"completion": "", "tool_calls": c} for c in turns)]

    right, wrong = played = play(url, [episode("(ordered[middle] + ordered[~middle]) / 2"), episode("2.5")])
    assert [(m["tool_call_id"], m["content"]) for m in wrong[1]["messages"]] == [
        ("call-edit", "Changed /testbed/stats.py."),
        ("call-bash", "    return 2.5"),
    ]
    assert [(turn["reward"], turn["done"]) for turn in right] == [(None, False), (None, False), (1, True)]
    assert wrong[2]["outcome"] == "unresolved"
    assert not [secret for secret in HIDDEN if secret in json.dumps(played)]


def test_sixteen_episodes_at_once_earn_the_rewards_of_the_command(url, play, scored):
    rows = list(islice(cycle(scored[True]), 16))
    played = play(
        url, [[{"instance_id": row["instance_id"]}, *[{"completion": row["completion"]}] * 4] for row in rows]
    )
    for row, (first, *steps) in zip(rows, played, strict=True):
        wanted = 1 if row["outcome"] == "resolved" else 3
        assert (first["role"], first["attempts_left"], first["reward"]) == ("repair", 3, None)
        assert [(s["outcome"], s["reward"], s["done"]) for s in steps[:wanted]] == [
            (row["outcome"], row["reward"], n == wanted) for n in range(1, wanted + 1)
        ]
        assert all(step["feedback"] for step in steps[: wanted - 1])
        assert "No episode is under way" in steps[wanted]["error"]
    assert not [secret for secret in HIDDEN if secret in json.dumps(played)]


def test_drift_then_repair(url, play):
    briefs = breakable(drift.scripts("train"))
    start = {
        "kind": "drift",
        "seed": next(n for n in count() if random.Random(n).choice(briefs) == ("sft_text", "api_drift")),
    }
    proposal = json.dumps({"primitive_type": "RenameApiCall", "params": {"old_name": "train", "new_name": "fit"}})
    repairs = ["@@\n-trainer.fit()\n+trainer.run()\n", "@@\n-trainer.fit()\n+trainer.train()\n"]
    valid, invalid = play(
        url, [[start, *({"completion": text} for text in (proposal, *repairs))], [start, {"completion": "{"}]]
    )
    assert [(turn["role"], turn["outcome"], turn["done"]) for turn in valid] == [
        ("drift", "", False),
        ("repair", "valid", False),
        ("repair", "unresolved", False),
        ("repair", "resolved", True),
    ]
    assert "trainer.fit()" in valid[1]["prompt"]
    assert "has no attribute 'run'" in valid[2]["feedback"]
    assert (valid[3]["reward"], valid[3]["generator_reward"] >= 0.5) == (1, True)
    assert (invalid[1]["reward"], invalid[1]["generator_reward"], invalid[1]["done"]) == (-1, -1, True)


def test_drift_on_a_repository_with_real_tasks_mixed_in(apart, bubblewrap, play, tmp_path):
    make_library(tmp_path / "stock")
    arguments = EXAMPLES / "tasks.jsonl", "--repo", tmp_path / "stock", "--real-share", 0.3, "--python", sys.executable
    with serving(apart("openenv"), "serve", *arguments) as url:
        starts = [start for (start,) in play(url, [[{"kind": "drift", "seed": seed}] for seed in range(40)])]
        seed = next(seed for seed, start in enumerate(starts) if start["instance_id"].endswith("::clamp"))
        ((_, broken, repaired),) = play(
            url, [[{"kind": "drift", "seed": seed}, {"completion": BROKEN_CLAMP}, {"completion": CLAMP_FIX}]]
        )
    assert {start["instance_id"] for start in starts if start["role"] == "repair"} == {"median", "retry"}
    assert (broken["outcome"], "`clamp` gives a wrong result" in broken["prompt"]) == ("valid", True)
    assert (repaired["outcome"], repaired["generator_reward"]) == ("resolved", 0.1)


@pytest.mark.long
def test_drift_on_the_librarys_side(apart, bubblewrap, play):
    briefs = breakable(drift.scripts("train"))
    seed = next(n for n in count() if random.Random(n).choice(briefs) == ("sft_text", "api_drift"))
    proposal = json.dumps({"primitive_type": "RenameApiCall", "params": {"old_name": "train", "new_name": "fit"}})
    turns = [
        {"kind": "drift", "seed": seed},
        {"completion": proposal},
        {"completion": "@@\n-trainer.train()\n+trainer.fit()\n"},
    ]
    with serving(apart("openenv"), "serve", "--side", "library", "--python", sys.executable) as url:
        ((_, broken, repaired),) = play(url, [turns])
    assert ("has no attribute 'train'" in broken["prompt"], repaired["outcome"]) == (True, "resolved")


def test_a_batch_and_a_plain_step(url, scored):
    rows = scored[True]
    replies = [{"instance_id": row["instance_id"], "completion": row["completion"]} for row in rows]
    status, found = post(
        url,
        "/score",
        {
            "replies": [
                *replies,
                {"instance_id": "/etc/passwd", "completion": ""},
                replies[0] | {"finish_reason": "length"},
            ]
        },
    )
    wanted = [{name: row[name] for name in ("outcome", "similarity", "reward")} for row in rows]
    assert (status, found["scores"]) == (
        200,
        [
            *wanted,
            {"outcome": "bad_input", "similarity": 0, "reward": None},
            {"outcome": "truncated", "similarity": 0, "reward": -0.1},
        ],
    )
    assert post(url, "/step", {"action": replies[0]})[1]["reward"] == 1
    assert post(url, "/step", {"action": {"completion": ""}})[0] == 400
    assert post(url, "/score", {"replies": replies[:1] * 1025})[0] == 422


def test_feedback_comes_from_visible_tests_and_faults_stay_on_the_server(guarded, play):
    before = read_rows(EXAMPLES / "tasks.jsonl")[0]["files"][0]["content"]
    wrong = {
        "completion": diff({"stats.py": before}, {"stats.py": before.replace("return ordered[middle]", "return 2.5")})
    }
    episodes = [
        [{"instance_id": "median"}, wrong],
        [{"instance_id": "unfit"}, wrong],
        [{"command": "id"}, {"kind": "other"}, {"instance_id": "absent"}, {"completion": "x" * 2**21}],
    ]
    (_, failing), (_, unscored), refused = played = play(
        guarded, episodes, headers={"Authorization": f"Bearer {TOKEN}"}
    )
    assert "test_visible passed before, and the patch breaks it" in failing["feedback"]
    assert (unscored["outcome"], unscored["reward"], unscored["done"]) == ("error", None, True)
    assert [
        cause in turn["error"]
        for turn, cause in zip(refused, ("not command", "kind must be", "No task has the id", "too big"), strict=True)
    ] == [True] * 4
    assert not [secret for secret in HIDDEN if secret in json.dumps(played)]


def test_the_token_and_the_size_cap(guarded):
    empty, right = {"replies": []}, {"Authorization": f"Bearer {TOKEN}"}
    assert [
        post(guarded, "/score", empty, **headers)[0] for headers in ({}, {"Authorization": "Bearer wrong"}, right)
    ] == [401, 401, 200]
    assert (upgrade(guarded), upgrade(guarded, **right)) == (403, 101)
    assert post(guarded, "/score", iter([b" " * 2**19] * 2 + [b"{}"]), **right)[0] == 413


def test_without_a_token_web_pages_are_refused(url):
    assert [
        post(url, "/score", {"replies": []}, **headers)[0]
        for headers in ({"Origin": "http://a.invalid"}, {"Host": "a.invalid"})
    ] == [403, 403]
    assert upgrade(url, Origin="http://a.invalid") == 403


def test_runs_are_capped_across_requests(apart, tmp_path):
    """Each run takes a lock, and fails if another has it."""
    test = f"import os, time, m\n\n\ndef test_alone():\n    assert m.x\n    os.mkdir({str(tmp_path / 'lock')!r})\n    time.sleep(0.5)\n    os.rmdir({str(tmp_path / 'lock')!r})\n"
    row = {
        "instance_id": "t",
        "files": {"m.py": "x = 0\n"},
        "patch": diff({"m.py": "x = 0\n"}, {"m.py": "x = 1\n"}),
        "test_patch": diff({}, {"test_m.py": test}),
        "FAIL_TO_PASS": ["test_m.py::test_alone"],
    }
    found = []
    with serving(
        apart("openenv"),
        "serve",
        write_rows(tmp_path / "t.jsonl", [row]),
        "--run",
        "--python",
        sys.executable,
        "--sandbox",
        "unisolated",
        "-j",
        1,
    ) as url:
        batches = [
            {"replies": [{"instance_id": "t", "completion": diff({"m.py": "x = 0\n"}, {"m.py": f"x = {n}\n"})}]}
            for n in (2, 3, 4)
        ]
        threads = [
            threading.Thread(target=lambda batch=batch: found.extend(post(url, "/score", batch)[1]["scores"]))
            for batch in batches
        ]
        for action in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                action(thread)
    assert [score["outcome"] for score in found] == ["resolved"] * 3


def test_an_interrupt_just_after_the_start_is_not_lost(apart):
    """`serving` fails if the server outlives it."""
    with serving(apart("openenv"), "serve", EXAMPLES / "tasks.jsonl") as url:
        assert url.startswith("http://127.0.0.1:")


def test_score_takes_the_rows_that_a_file_may_hold(url):
    gold = read_rows(EXAMPLES / "tasks.jsonl")[0]["patch"]
    said = [{"role": "assistant", "content": gold}]
    rows = [{"model_patch": gold}, {"completion": said}, {"messages": json.dumps(said)}, {"model_patch": None}, {}]
    found = post(url, "/score", {"replies": [{"instance_id": "median", **row} for row in rows]})[1]["scores"]
    assert [score["outcome"] for score in found] == [*["resolved"] * 3, "abstained", "bad_input"]


def test_a_hung_patch_holds_up_no_reset_and_its_client_frees_its_place_by_leaving(apart, tmp_path):
    """The patch hangs for as long as a file is there, so the order of events needs no clock."""
    started, hold = tmp_path / "started", tmp_path / "hold"
    hold.touch()
    hang = f"import os, time\nopen({str(started)!r}, 'w')\nwhile os.path.exists({str(hold)!r}):\n    time.sleep(0.05)\n"
    before = {"m.py": "x = 0\n"}
    bare = {"instance_id": "bare", "problem_statement": "x is off", "patch": diff(before, {"m.py": "x = 1\n"})}
    tests = {"test_patch": diff({}, {"test_m.py": "import m\ndef test_x():\n    assert m.x\n"})}
    row = bare | tests | {"instance_id": "t", "files": before, "FAIL_TO_PASS": ["test_m.py::test_x"]}
    flags = "--run", "--python", sys.executable, "--sandbox", "unisolated", "-j1", "--max-episodes", 1, "--timeout", 900
    with serving(apart("openenv"), "serve", write_rows(tmp_path / "t.jsonl", [row, bare]), *flags) as url:
        try:
            with connect(url.replace("http", "ws") + "/ws", proxy=None) as client:
                client.send(json.dumps({"type": "reset", "data": {"instance_id": "t"}}))
                client.recv(PATIENCE_S)
                client.send(json.dumps({"type": "step", "data": {"completion": diff(before, {"m.py": hang})}}))
                wait_until(started.exists)
                status, answer = post(url, "/reset", {"instance_id": "bare"})
                assert (status, "x is off" in answer["observation"]["prompt"]) == (200, True)

            def has_a_place():
                with suppress(ConnectionClosed), connect(url.replace("http", "ws") + "/ws", proxy=None) as client:
                    client.send(json.dumps({"type": "reset", "data": {"instance_id": "bare"}}))
                    return json.loads(client.recv(PATIENCE_S))["type"] == "observation"

            wait_until(has_a_place)
        finally:
            hold.unlink()


def test_another_address_needs_a_good_token():
    assert (
        "Put a secret in MENDGYM_TOKEN"
        in mendgym("serve", "--host", "0.0.0.0", status=2, env={"MENDGYM_TOKEN": ""}).stderr
    )
    assert "at least 16" in mendgym("serve", status=2, env={"MENDGYM_TOKEN": "short"}).stderr
