"""`solve --agent` and `filter --agent`, end to end."""

import json
import subprocess
import threading
from itertools import cycle

import pytest
from loopback import in_turn, model_server
from shop import FAILING, FILES, SOURCE, arguments, of_kind, solve, wants_tests, written
from support import EXAMPLES, bash, command, git, mendgym, read_files, read_rows, tool_call, write_files, write_rows

pytestmark = pytest.mark.usefixtures("bubblewrap")

TEXT = "--agent", "--protocol", "text"


def changing(new):
    return bash(f"sed -i 's/+ 3/{new}/' shop/prices.py && submit")


def calling(*calls):
    return {"message": {"content": None, "tool_calls": [*calls]}, "finish_reason": "tool_calls"}


def test_native_calls_on_a_checkout_are_applied_and_exported(repo):
    turns = in_turn(
        calling(tool_call("bash", command="echo 'print(1)' > scratch.py; python -m pytest -q | tail -3")),
        calling(tool_call("edit", path="shop/prices.py", old="+ 3", new="* 3"), tool_call("submit")),
    )
    with model_server(lambda request: written() if wants_tests(request) else turns(request)) as server:
        log = solve(repo, server, "--agent", "--apply")
    writing, first, second = server.requests
    assert ("tools" in writing, [tool["function"]["name"] for tool in first["tools"]]) == (
        False,
        ["bash", "edit", "submit"],
    )
    assert "assert price(2) == 6" in first["text"]
    assert (second["messages"][-1]["tool_call_id"], "test_after" in second["messages"][-1]["content"]) == (
        "call-bash",
        True,
    )
    assert (of_kind(log, "attempt", "ending"), of_kind(log, "result", "reason")) == (["submitted"], ["solved"])
    assert read_files(repo) == FILES | {"shop/prices.py": SOURCE.replace("+ 3", "* 3")}
    mendgym("export", repo.parent / "run", "--to", "sft", "-o", repo.parent / "sft.jsonl")
    (row,) = read_rows(repo.parent / "sft.jsonl")
    assert [message["role"] for message in row["messages"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "tool",
        "tool",
    ]
    assert row["messages"][3]["tool_calls"][0]["function"]["arguments"]["new"] == "* 3"
    assert json.loads(row["tools"]) == first["tools"]


def test_a_later_attempt_sees_the_earlier_patch_and_why_it_failed(repo):
    write_files(repo, FAILING)

    def model(request):
        has_learned = "+    return scale(count) * 4" in request["text"] and "assert 8 == 6" in request["text"]
        return changing("* 3" if has_learned else "* 4")

    with model_server(model) as server:
        flags = *TEXT, "--test-command", "pytest", "--attempts", 2
        full, none = solve(repo, server, *flags), solve(repo, server, *flags, "--memory", "none", run="none", status=1)
    assert (of_kind(full, "attempt", "outcome"), of_kind(none, "attempt", "outcome")) == (
        ["failing", "solved"],
        ["failing", "repeat"],
    )
    assert read_files(repo) == FILES | FAILING


def test_the_best_of_several_episodes_is_chosen(repo):
    episodes = bash("submit"), bash("sed -i 's/return x/return 0/' shop/prices.py; submit"), changing("* 3")
    with model_server(in_turn(*episodes)) as server:
        log = solve(repo, server, *TEXT, "--no-test-generation", "--samples", 3)
    assert (of_kind(log, "attempt", "outcome"), of_kind(log, "result", "attempt")) == (
        ["rejected", "failing", "unverified"],
        [3],
    )


def test_a_killed_episode_resumes_with_its_files_and_repeats_no_call(repo):
    reached, release = threading.Event(), threading.Event()

    def model(request):
        if len(request["messages"]) == 1:
            return bash("sed -i 's/+ 3/* 3/' shop/prices.py; echo $RANDOM$RANDOM")
        reached.set()
        release.wait(60)
        return bash("submit")

    flags = *TEXT, "--no-test-generation"
    with model_server(model) as server:
        with subprocess.Popen(command(*arguments(repo, server, *flags)), stderr=subprocess.DEVNULL) as process:
            assert reached.wait(60)
            process.kill()
        release.set()
        log = solve(repo, server, *flags)
        assert "another agent" in mendgym(*arguments(repo, server, *flags, "--turns", 9), status=2).stderr
    _, lost, again = server.requests
    assert (again["messages"], "* 3" in of_kind(log, "result", "patch")[0]) == (lost["messages"], True)


def test_a_script_that_crashes(tmp_path):
    write_files(tmp_path / "d", {"job.py": "print(summ([1]))\n"})
    with model_server(in_turn(bash("sed -i s/summ/sum/ job.py; python job.py > out.txt && submit"))) as server:
        mendgym("solve", tmp_path / "d/job.py", "-o", tmp_path / "run", "--base-url", server.url, *TEXT)
    assert "NameError" in server.requests[0]["text"]
    git(tmp_path / "d", "apply", tmp_path / "run/patch.diff")
    assert read_files(tmp_path / "d") == {"job.py": "print(sum([1]))\n"}


def test_filter_measures_episodes(tmp_path):
    replies = cycle([(EXAMPLES / "reply.md").read_text() + "\n" + bash("submit"), bash("submit")])
    with model_server(lambda request: next(replies) if "`median(" in request["text"] else bash("submit")) as server:
        flags = "-k", 2, "--run", "--base-url", server.url, *TEXT
        mendgym("filter", EXAMPLES / "tasks.jsonl", "-o", tmp_path / "t.jsonl", *flags)
    assert [(row["instance_id"], row["solve_rate"]) for row in read_rows(tmp_path / "t.jsonl")] == [("median", 0.5)]


@pytest.mark.parametrize("agent", [(), TEXT])
def test_concurrency_and_not_the_cores_sets_how_many_tasks_are_under_way(tmp_path, agent):
    row, all_asking = read_rows(EXAMPLES / "tasks.jsonl")[0], threading.Barrier(5, timeout=60)
    tasks = write_rows(tmp_path / "t.jsonl", (row | {"instance_id": f"t{n}"} for n in range(5)))

    def model(request):
        all_asking.wait()
        return f"```diff\n{row['patch']}```\n{bash('submit')}"

    with model_server(model) as server:
        flags = "--no-test-generation", "-j", 1, "--concurrency", 5, "--base-url", server.url, *agent
        mendgym("solve", tasks, "-o", tmp_path / "run", *flags)
    assert (len(server.requests), all_asking.broken) == (5, False)
