"""Which ends are graded, and which are nobody's reward."""

import socket
import threading
import time
from dataclasses import replace

import pytest
from loopback import in_turn, model_server
from till import FIX, LOOP, harness_of

from mendgym import DataError, Endpoint, Harness, run_harness
from mendgym.agents.episode import HarnessEpisode, HarnessSettings
from mendgym.agents.harness import load_harness
from mendgym.agents.running import play_and_grade
from mendgym.policy.model import PromptError

pytestmark = pytest.mark.xdist_group("harnesses")

TOO_LONG = 400, {}, {"error": {"code": "context_length_exceeded", "message": "No room."}}


def run(task, grader, model, harness=None, endpoint=None, **limits):
    with model_server(model) as server:
        endpoint = Endpoint(server.url, "m", wait=bool, **endpoint or {})
        return run_harness(task, harness or harness_of(LOOP), endpoint, grader=grader, **limits)


@pytest.mark.parametrize(
    ("later", "limits", "ending", "turns"),
    [
        ("done", {}, "finished", 2),
        ("true", {"turns": 3}, "out_of_turns", 3),
        ("true", {"episode_tokens": 125}, "out_of_tokens", 3),  # 110, and then 10 for each reply
        ("sleep 600", {"episode_timeout": 3}, "out_of_time", 2),
        (TOO_LONG, {}, "out_of_context", 2),
        ("kill -9 $PPID", {}, "crashed", 2),
    ],
)
def test_the_work_so_far_is_graded(task, grader, later, limits, ending, turns):
    verdict, trajectory = run(task, grader, in_turn(FIX, later), **limits)
    assert (verdict.outcome, trajectory.ending, len(trajectory.turns)) == ("resolved", ending, turns)


def test_an_agent_that_changes_nothing_is_graded_too(task, grader):
    verdict, _ = run(task, grader, lambda request: "done")
    assert (verdict.outcome, verdict.reward is None) == ("abstained", False)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((503, {}, {"error": "Overloaded."}), "Overloaded."),
        ((401, {}, {"error": "Wrong key sk-the-real-key."}), "Wrong key [key]."),
        ((400, {}, {"error": "No such model."}), "No such model."),
        ((200, {}, {"hello": "world"}), "did not answer with a chat completion"),
        ({"message": {"content": ""}, "finish_reason": "abort"}, "did not answer with a chat completion"),
    ],
)
def test_a_failure_of_the_endpoint_is_unscored(task, grader, answer, cause):
    verdict, trajectory = run(task, grader, in_turn(FIX, answer), endpoint={"key": "sk-the-real-key"})
    assert (verdict.reward, trajectory.ending) == (None, "error")
    assert cause in verdict.detail
    assert trajectory.turns[-1].error[:40] in verdict.detail


def test_an_endpoint_that_is_down_is_unscored(task, grader):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = Endpoint(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", "m", wait=bool)
        assert run_harness(task, harness_of(LOOP), endpoint, grader=grader)[0].reward is None


def test_an_endpoint_that_hangs_past_the_time_limit_is_unscored(task, grader):
    over, replies = threading.Event(), in_turn(FIX, None)
    try:
        model = lambda request: replies(request) or (over.wait(), "done")[1]  # noqa: E731
        verdict, _ = run(task, grader, model, endpoint={"timeout_s": 0.5}, episode_timeout=2)
    finally:
        over.set()
    assert verdict.reward is None


def test_a_failure_that_passes_costs_nothing(task, grader):
    verdict, trajectory = run(task, grader, in_turn((429, {}, {}), (500, {}, {}), FIX, "done"), turns=2)
    assert (verdict.outcome, trajectory.ending) == ("resolved", "finished")


def test_a_prompt_that_never_fits_is_unscored(task, grader):
    verdict, _ = run(task, grader, lambda request: TOO_LONG)
    assert (verdict.reward, "No room." in verdict.detail) == (None, True)


@pytest.mark.parametrize(
    ("harness", "said"),
    [
        (Harness(command="no-such-agent --help"), "no-such-agent: command not found"),
        (Harness(command=f"{FIX}; echo Log in first. >&2; exit 3"), "exit code 3 before it called the model. It printed:\nLog in first."),
        (Harness(command="echo Usage: agent TASK"), "Usage: agent TASK"),
        (Harness(command="echo Waiting.; sleep 600"), "ran out of time before it called the model. It printed:\nWaiting."),
        (Harness(command="true", npm=["./no-such-package.tgz"]), "no-such-package"),
    ],
)  # fmt: skip
def test_a_harness_that_cannot_start_is_an_error_with_its_output(task, grader, harness, said):
    verdict, trajectory = run(task, grader, lambda request: "done", harness, episode_timeout=1)
    assert (verdict.outcome, verdict.reward, trajectory.ending) == ("error", None, "error")
    assert said in verdict.detail


def test_its_own_files_and_its_background_work_stay_out_of_the_patch(task, grader):
    litter = "mkdir -p .claude notes; echo 1 | tee .aider.chat.md .claude/todo.py notes/plan.py till/helper.py"
    later = "(while :; do date +%N > till/late.py; rm till/late.py; done &) >/dev/null 2>&1"
    harness = replace(harness_of(LOOP), own_files=["notes/*"])
    with model_server(in_turn(FIX, litter, later, "done")) as server, grader.workspace(task) as workspace:
        HarnessEpisode(harness, Endpoint(server.url), HarnessSettings()).play(workspace, "Fix it.")
        assert {change.path for change in workspace.changes().files} - {"till/late.py"} == {
            "till/helper.py",
            "till/prices.py",
        }
        assert "while" not in workspace.run("cat /proc/[0-9]*/cmdline").output


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('command = "x"\nnmp = []', "unknown key nmp; npm is nearest"),
        ('command = "x"\nnpm = "a"', "npm must be a list"),
        ('command = " "', "a harness needs a command"),
        ('command = "x"\nas_of = "08/05/2026"', "as_of must be a day such as"),
        ("command = ", "line 1"),
    ],
)
def test_a_bad_harness_file_is_named(tmp_path, text, said):
    (tmp_path / "mine.toml").write_text(text + "\n")
    with pytest.raises(DataError, match=f"mine.toml: .*{said}"):
        load_harness(tmp_path / "mine.toml")


def test_a_harness_file_fills_in_its_settings(task, grader, tmp_path):
    text = f'command = "cat ~/.agent/settings.json; echo $MODE; {FIX}"\nenv.MODE = "a b"\n[files]\n".agent/settings.json" = \'"$MENDGYM_MODEL" $$ $HOME \'\n'
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    with model_server(str) as server:
        _, trajectory = run_harness(task, tmp_path / "mine.toml", Endpoint(server.url, 'a"b'), grader=grader)
    assert trajectory.output == '"a\\"b" $$ $HOME a b\n'


def test_a_harness_that_gives_up_waiting_is_unscored(task, grader):
    def slow(request):
        time.sleep(1.5)
        return "done"

    verdict, _ = run(task, grader, slow, harness_of("import socket; socket.setdefaulttimeout(0.1); ask(user('Hi'))"))
    assert (verdict.reward, "Raise its own time-out" in verdict.detail) == (None, True)


def test_a_side_call_does_not_hide_a_refusal(task, grader):
    has_side_call, has_refused = threading.Event(), threading.Event()

    def model(request):
        if request["text"] == "Title":
            has_side_call.set()
            has_refused.wait(60)
            time.sleep(0.3)
            return "A title"
        has_side_call.wait(60)
        has_refused.set()
        return 400, {}, {"error": "Not this."}

    code = "import threading; threading.Thread(target=ask, args=[user('Title')]).start(); ask(user('Main'))"
    verdict, _ = run(task, grader, model, harness_of(code))
    assert (verdict.reward, "Not this." in verdict.detail) == (None, True)


def test_one_prompt_that_is_refused_again_and_again_is_one_failure(task, grader):
    harness = harness_of("for _ in range(6): post(messages=[user('Hi')])")
    with model_server(lambda request: (400, {}, {"error": "No."})) as server, pytest.raises(PromptError):
        play_and_grade(HarnessEpisode(harness, Endpoint(server.url), HarnessSettings()), task, grader)


def test_a_prompt_that_the_server_cuts_silently_is_an_overflow(task, grader):
    answer = 200, {}, {"choices": [{"message": {"content": "done"}}], "usage": {"prompt_tokens": 4_096}}
    verdict, _ = run(task, grader, lambda request: answer, harness_of("ask(user('word ' * 20_000))"))
    assert (verdict.reward, "read only 4,096 tokens" in verdict.detail) == (None, True)
