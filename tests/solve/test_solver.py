"""End to end, with real git, real pytest and a model on loopback."""

import json
import re
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from loopback import in_turn, model_server
from shop import FAILING, FILES, FIX, IDLE, ISSUE, SOURCE, arguments, edit, of_kind, solve, wants_tests, written
from support import (
    EXAMPLES,
    command,
    commit,
    diff,
    git,
    mendgym,
    read_files,
    read_rows,
    task_for,
    write_files,
    write_rows,
)

from mendgym import load_tasks
from mendgym.sources.taskfile import task_to_row

pytestmark = pytest.mark.usefixtures("bubblewrap")

# The mistake, what the model must be told before it stops making it, and the least memory that tells it.
MISTAKES = {
    "does not apply": (
        edit("+ 4", "* 3", SOURCE.replace("+ 3", "+ 4")),
        r"(?s)nearest real lines:.*6 \|     return scale\(count\) \+ 3",
        "errors",
    ),
    "syntax error": (edit("+ 3", "* * 3"), r"syntax error in shop/prices.py: line 6", "errors"),
    "test ERROR": (edit("def scale", "import absent\ndef scale"), r"(?s)ERROR.*No module named 'absent'", "errors"),
    "fail-to-pass fails": (
        edit("+ 3", "* 4"),
        r"(?s)test_after still does not pass.*test_reproduction.py:7.*assert 8 == 6",
        "full",
    ),
    "pass-to-pass fails": (
        edit("return x\n", "return x + 1\n"),
        r"(?s)test_scale passed before.*assert 6 == 5",
        "full",
    ),
    "pass-to-fail still passes": (IDLE, r"test_before still passes. It asserts today's wrong behaviour", "full"),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (at % 2)) for at, name in enumerate(MISTAKES)]
)
def test_a_mistake_is_repeated_until_its_feedback_is_seen(repo, name):
    mistake, lesson, least = MISTAKES[name]

    def model(request):
        return written() if wants_tests(request) else FIX if re.search(lesson, request["text"]) else mistake

    with model_server(model) as server:
        for memory, solved in (("full", True), ("errors", least == "errors"), ("none", False)):
            log = solve(repo, server, "--memory", memory, "--attempts", 2, run=memory, status=0 if solved else 1)
            assert of_kind(log, "attempt", "outcome")[-1] == ("solved" if solved else "repeat")
    assert not re.search(
        r"/tmp/|/mendgym/work|site-packages| in \d+\.\d+s", "".join(request["text"] for request in server.requests)
    )
    assert (read_files(repo), git(repo, "status", "--porcelain")) == (FILES, "")
    git(repo, "apply", repo.parent / "full" / "patch.diff")
    assert read_files(repo)["shop/prices.py"] == SOURCE.replace("+ 3", "* 3")


TEST_MISTAKES = {
    "import error": (
        written(head="from shop.cost import price"),
        r"(?s)shop.cost import price.*reproduces nothing.*No module named 'shop.cost'",
    ),
    "an undefined name": (written(head=""), r"(?s)reproduces nothing.*NameError"),
    "the wrong behaviour is misstated": (
        written("price(2) == 7", "price(2) == 5"),
        r"(?s)must pass today.*assert 5 == 7",
    ),
    "it passes already": (written("price(2) == 7", "price(2) == 5"), r"test_after must fail today, but it is passed"),
}


@pytest.mark.parametrize("name", TEST_MISTAKES)
def test_the_test_writer_learns_too(repo, name):
    mistake, lesson = TEST_MISTAKES[name]

    def model(request):
        return FIX if not wants_tests(request) else written() if re.search(lesson, request["text"]) else mistake

    with model_server(model) as server:
        full, none = (solve(repo, server, "--memory", memory, run=memory) for memory in ("full", "none"))
    assert (of_kind(full, "tests", "taken"), of_kind(full, "result", "reason")) == ([False, True], ["solved"])
    assert (of_kind(none, "tests", "taken"), of_kind(none, "result", "reason")) == ([False] * 3, ["unverified"])


def test_a_wrong_test_is_corrected_once_its_writer_sees_the_patches(repo):
    patches = in_turn(FIX, edit("scale(count) + 3", "3 * scale(count)"))

    def model(request):
        if not wants_tests(request):
            return patches(request)
        return written() if "+    return scale(count) * 3" in request["text"] else written(after="price(2) == 60")

    with model_server(model) as server:
        log = solve(repo, server)
    assert of_kind(log, "call", "role") == ["tests", "patch", "patch", "tests"]
    assert of_kind(log, "result", "reason") == ["solved"]


def test_repeats_change_the_strategy_and_the_best_patch_is_kept(repo):
    write_files(repo, FAILING | {f"shop/extra{n}.py": f"price_{n} = {n}\n" for n in range(30)})
    reworded = "shop/prices.py\n<<<<<<< SEARCH\n    return scale(count) + 3\n=======\n    return scale(count) + 3 + 0\n>>>>>>> REPLACE"
    with model_server(in_turn(edit("return x\n", "return 0\n"), IDLE, reworded)) as server:
        log = solve(repo, server, "--test-command", "pytest -q", "--attempts", 20, status=1)
    assert of_kind(log, "attempt", "strategy") == ["first"] * 3 + [
        "hotter sampling",
        "wider context",
        "another location",
    ]
    assert [request["temperature"] for request in server.requests] == [0.3] * 3 + [1] * 3
    shown = [re.findall(r'<file path="(shop.*?)"', request["text"]) for request in server.requests[3:5]]
    assert [(paths[0], len(paths[1:])) for paths in shown] == [("shop/prices.py", 12), ("shop/prices.py", 24)]
    assert (of_kind(log, "result", "reason"), of_kind(log, "result", "attempt")) == (["repeating"], [2])


def test_the_model_may_ask_for_files_and_names_before_it_patches(repo):
    commit(
        repo, {"lib/far.py": "class Far:\n    def away(self):\n        return 'unmentioned'\n", "notes.txt": "Ours.\n"}
    )
    commit(repo, {f"shop/extra{n}.py": f"price_{n} = price({n})\n" for n in range(12)})
    with model_server(in_turn("<show>Far.away</show> <show>notes.txt</show> <show>../issue.md</show>", FIX)) as server:
        log = solve(repo, server, "--no-test-generation", "--attempts", 1)
    wanted = "'unmentioned'", "Ours.", "Not found: ../issue.md."
    assert [[text in request["text"] for text in wanted] for request in server.requests] == [[False] * 3, [True] * 3]
    assert of_kind(log, "attempt", "outcome") == ["unverified"]


def test_a_model_that_only_ever_asks_runs_out_of_attempts(repo):
    with model_server(in_turn("<show>price</show>")) as server:
        solve(repo, server, "--no-test-generation", "--attempts", 1, status=1)
    assert ["<show>" in request["messages"][0]["content"] for request in server.requests] == [True, True, True, False]


def test_prompts_show_fixtures_the_reproduction_and_what_was_last_patched(repo):
    far = {"lib/far.py": "UNMENTIONED = 1\nBESIDE = 2\n"}
    commit(repo, far | {"tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef basket():\n    return []\n"})
    commit(repo, {"tests/test_prices.py": FILES["tests/test_prices.py"].replace("test_scale()", "test_scale(basket)")})
    commit(repo, {f"shop/extra{n}.py": f"price_{n} = price({n})\n" for n in range(12)})
    patches = in_turn(diff(far, {"lib/far.py": "UNMENTIONED = 3\nBESIDE = 2\n"}, context=0), FIX)
    with model_server(lambda request: written() if wants_tests(request) else patches(request)) as server:
        solve(repo, server)
    tests, first, second = (request["messages"][0]["content"] for request in server.requests)
    assert ("def basket" in tests, "from shop.prices import scale" in tests) == (True, True)
    assert ("def test_after" in first, "assert 5 == 6" in first, "BESIDE" in first) == (True, True, False)
    assert ("BESIDE" in second, "replaces the last" in second, "may be outdated" in second) == (True, True, True)


def test_among_equal_evidence_agreement_decides_even_if_the_server_ignores_n(repo):
    with model_server(in_turn(edit("+ 3", "- 1"), FIX, edit("scale(count) + 3", "scale(count) * 3  # each"))) as server:
        log = solve(repo, server, "--no-test-generation", "--samples", 3)
    assert [request["n"] for request in server.requests] == [3, 2, 1]
    assert "* 3" in of_kind(log, "result", "patch")[0]


def test_old_attempts_are_condensed_and_the_budget_holds(repo):
    write_files(repo, FAILING)
    with model_server(in_turn(*(edit("+ 3", f"+ {n}") for n in range(10, 20)))) as server:
        solve(repo, server, "--test-command", "pytest", "--attempts", 8, "--prompt-tokens", 1500, status=1)
    last = server.requests[-1]["text"]
    assert len(last) <= 3 * 1_500 + 50
    assert all(f"+ {n}" in last for n in range(10, 17))
    assert ("assert 18 == 6" in last, "assert 12 == 6" in last, "Attempt 1 (" in last) == (True, False, True)


UNITTEST = {
    "test_bug.py": "import unittest\nfrom shop.prices import price\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(price(2), 6)\n"
}


@pytest.mark.parametrize(
    ("files", "test_command"),
    [
        (FAILING, f"{sys.executable} -m pytest -q tests"),
        (UNITTEST, "python -m unittest"),
        ({"check.py": "from shop.prices import price\nassert price(2) == 6\n"}, "python check.py && echo fine"),
    ],
)
def test_test_commands_on_uncommitted_work_and_apply(repo, files, test_command):
    write_files(repo, files)
    with model_server(in_turn(diff({}, {"pytest.ini": "[pytest]\n"}), IDLE, FIX)) as server:
        log = solve(repo, server, "--test-command", test_command, "--apply")
    assert of_kind(log, "attempt", "outcome") == ["rejected", "failing", "solved"]
    assert read_files(repo) == FILES | files | {"shop/prices.py": SOURCE.replace("+ 3", "* 3")}


def test_a_test_file_that_cannot_be_imported_yet_must_come_to_pass(repo):
    write_files(repo, {"tests/test_new.py": "from shop.prices import tax\ndef test_tax():\n    assert tax == 2\n"})
    with model_server(in_turn(*(edit("def scale", f"tax = {n}\ndef scale") for n in (1, 2)))) as server:
        assert of_kind(solve(repo, server, "--test-command", "pytest"), "attempt", "outcome") == ["failing", "solved"]


@pytest.mark.parametrize(
    ("files", "test_command", "reply"),
    [
        (
            {"tests/test_new.py": "from shop.prices import tax\ndef test_a():\n    pass\ndef test_b():\n    tax()\n"},
            "pytest",
            edit("def scale", f"import unittest\ndef tax():\n    raise {error}\ndef scale"),
        )
        for error in ("KeyboardInterrupt", "unittest.SkipTest")
    ]
    + [
        (FAILING, "pytest -x", edit("return x\n", "return x + 1\n")),
        (
            {"check.py": "assert False\n"},
            "python check.py",
            diff({"check.py": "assert False\n"}, {"check.py": "pass\n"}),
        ),
    ],
    ids=["abort", "skip", "a regression behind -x", "editing the check"],
)
def test_what_only_looks_solved(repo, files, test_command, reply):
    write_files(repo, files)
    with model_server(in_turn(reply)) as server:
        assert of_kind(
            solve(repo, server, "--test-command", test_command, "--attempts", 1, status=1), "result", "reason"
        ) == ["out_of_attempts"]


def test_an_untidy_checkout_with_its_own_interpreter(repo):
    commit(
        repo,
        {
            "check.py": "import sys, shop.names\nfrom shop.prices import price\nassert price(2) == 6 and sys.prefix.endswith('repo/venv')\n"
        },
    )
    write_files(repo, {".gitignore": "names.py\n", "nested/a": ""})
    git(repo / "nested", "init", "-q")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / "venv"], check=True)
    with model_server(in_turn(FIX)) as server:
        mendgym(*arguments(repo, server, "--test-command", "pytset -q", run="typo"), status=2)
        assert not server.requests
        assert of_kind(solve(repo, server, "--test-command", "venv/bin/python check.py"), "result", "reason") == [
            "solved"
        ]


def test_a_named_file_may_be_edited_though_it_looks_like_a_test_helper(repo):
    write_files(repo, {"shop/testing.py": "x = 1\n"})
    with model_server(in_turn(diff({"shop/testing.py": "x = 1\n"}, {"shop/testing.py": "x = 2\n"}))) as server:
        solve(repo, server, "--no-test-generation", "--attempts", 1, status=1)
        solve(repo, server, "--no-test-generation", "--file", "shop/testing.py", run="named")


def test_a_script_that_crashes(tmp_path):
    script = {"job.py": "import helper\nprint(helper.totl([1]))\n", "helper.py": "total = sum\n"}
    write_files(tmp_path / "d", script)
    swallow, fix = (
        diff(script, script | {"job.py": text})
        for text in ("try:\n    1 / 0\nexcept:\n    pass\n", script["job.py"].replace("totl", "total"))
    )
    with model_server(in_turn(swallow, fix)) as server:
        mendgym("solve", tmp_path / "d/job.py", "-o", tmp_path / "run", "--base-url", server.url)
    assert "has no attribute 'totl'" in server.requests[0]["text"]
    assert "swallows errors" in server.requests[1]["text"]
    git(tmp_path / "d", "apply", tmp_path / "run/patch.diff")
    assert "total([1])" in (tmp_path / "d/job.py").read_text()


def test_hidden_tests_and_the_gold_reach_nothing_and_episodes_export(repo, tmp_path):
    hidden = {
        "tests/test_secret_name.py": "from shop.prices import price\ndef test_secret_id():\n    assert price(77) == 231\n"
    }
    task = task_for(FILES, FILES | {"shop/prices.py": SOURCE.replace("+ 3", "* 3  # secret gold")}, statement=ISSUE)
    task = replace(
        task, files={}, clone=str(repo), base_commit=git(repo, "rev-parse", "HEAD").strip(), test_patch=diff({}, hidden)
    )
    task = replace(
        task,
        fail_to_pass=("tests/test_secret_name.py::test_secret_id",),
        runtime=replace(task.runtime, targets=tuple(hidden)),
    )
    tasks, run = write_rows(tmp_path / "t.jsonl", [task_to_row(task)]), tmp_path / "run"
    with model_server(in_turn(written(), IDLE, FIX)) as server:
        mendgym("solve", tasks, "-o", run, "--base-url", server.url, env={"OPENAI_API_KEY": "sk-very-secret"})
    assert server.requests[0]["key"] == "Bearer sk-very-secret"
    assert "secret" not in json.dumps(read_files(run))
    assert "resolved" in mendgym("score", tasks, run / "predictions.jsonl", "--run", "-o", tmp_path / "s.jsonl").stdout
    mendgym("export", run, "--to", "sft", "--scores", tmp_path / "s.jsonl", "-o", tmp_path / "sft.jsonl")
    (episode,) = read_rows(tmp_path / "sft.jsonl")
    assert [message["role"] for message in episode["prompt"]] == ["user", "assistant", "user"]
    assert ("still passes" in episode["prompt"][2]["content"], episode["completion"][0]["content"]) == (True, FIX)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_without_repeating_a_call(repo, how):
    reached, release = threading.Event(), threading.Event()

    def model(request):
        if wants_tests(request) or "Attempt 1" not in request["text"]:
            return written() if wants_tests(request) else IDLE
        reached.set()
        release.wait(60)
        return FIX

    with model_server(model) as server:
        with subprocess.Popen(command(*arguments(repo, server)), stderr=subprocess.DEVNULL) as process:
            assert reached.wait(60)
            process.send_signal(how)
            process.wait(50)
        release.set()
        resumed = solve(repo, server)
        assert len(server.requests) == 4  # only the call that was in flight is made again
        assert resumed == solve(repo, server) == solve(repo, server, run="whole")
        assert "another memory" in mendgym(*arguments(repo, server, "--memory", "none"), status=2).stderr


def test_cut_off_empty_and_overflowing_replies_and_the_token_budget(repo):
    write_files(repo, FAILING | {"shop/big.py": "price = 1\n" * 3_000})
    replies = in_turn(
        {"message": {"content": FIX}, "finish_reason": "length"},
        {"message": {"content": None, "reasoning_content": FIX}},
        FIX,
    )

    def model(request):
        return (
            (400, {}, {"error": "maximum context length is 3000 tokens"})
            if len(request["text"]) > 9_000
            else replies(request)
        )

    with model_server(model) as server:
        log = solve(repo, server, "--test-command", "pytest", "--task-tokens", 200, status=1)
        assert [text[:23] for text in of_kind(log, "attempt", "feedback")] == [
            "The reply hit the token",
            "The reply was empty.",
        ]
        assert read_rows(repo.parent / "run/predictions.jsonl")[0]["stop_reason"] == "out_of_tokens"
        assert of_kind(solve(repo, server, "--test-command", "pytest"), "result", "tokens") == [330]


@pytest.mark.parametrize("flags", [["--run"], []])
def test_filter_keeps_a_band_and_reports_pass_at_k(tmp_path, flags):
    median, _ = load_tasks(EXAMPLES / "tasks.jsonl")
    with model_server(lambda request: median.gold if request["n"] == 2 else "No idea.") as server:
        done = mendgym(
            "filter", EXAMPLES / "tasks.jsonl", "-o", tmp_path / "t.jsonl", "-k", 4, "--base-url", server.url, *flags
        )
    assert [(row["instance_id"], row["solve_rate"]) for row in read_rows(tmp_path / "t.jsonl")] == [("median", 0.25)]
    assert re.findall(r"pass@(\d): ([\d.]+)%", done.stdout) == [("1", "12.5"), ("2", "25.0"), ("4", "50.0")]
