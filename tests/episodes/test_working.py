"""The shell episode, driven by scripted replies in a real workspace."""

import json
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest
from support import EXAMPLES, bash, tool_call

from mendgym import Grader, PatchError, load_tasks
from mendgym.episodes.actions import actions_in
from mendgym.episodes.model import AgentSettings
from mendgym.episodes.shell import ShellEpisode
from mendgym.policy.model import Completion
from mendgym.solve.conversation import within
from mendgym.workspace.local import LocalWorkspace

MEDIAN, _ = load_tasks(EXAMPLES / "tasks.jsonl")
OLD, NEW = "return ordered[middle]", "return (ordered[middle] + ordered[~middle]) / 2"
MEND = tool_call("edit", path="stats.py", old=OLD, new=NEW)
HEREDOC = "cat > a.md <<'END'\n```python\nx\n```\nEND"


@pytest.fixture(scope="module")
def grader(bubblewrap):
    with Grader() as grader:
        yield grader


def play(grader, *replies, task=MEDIAN, **settings):
    """A reply is text, a list of native calls, or a whole completion."""
    shapes = {str: Completion, list: lambda calls: Completion("", tool_calls=calls), Completion: lambda given: given}
    with closing(ShellEpisode(task, grader, AgentSettings(**settings))) as episode:
        episode.start()
        return [episode.step(shapes[type(reply)](reply)) for reply in replies]


@pytest.mark.parametrize(
    ("reply", "commands"),
    [
        ("Let me look.\n```bash\nls\npwd\n```\nThat should do.", ["ls\npwd"]),
        ("```sh\r\nls\r\n```<|im_end|>", ["ls"]),
        ("Look: ```bash\nls```", ["ls"]),
        (bash(HEREDOC), [HEREDOC]),
        (
            bash("git apply <<EOF\n--- a/x\n+++ b/x\n@@\n-a\n+b\nEOF"),
            ["git apply <<EOF\n--- a/x\n+++ b/x\n@@\n-a\n+b\nEOF"],
        ),
        (f"<think>{bash('rm -r .')}</think>{bash('ls')}", ["ls"]),
        ('<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>', ["ls"]),
        ("```python\nprint(1)\n```", []),
    ],
)
def test_the_command_of_a_reply(reply, commands):
    patch, calls = actions_in(Completion(reply))
    assert (patch, [call.arguments["command"] for call in calls]) == ("", commands)


@pytest.mark.parametrize("reply", [bash("ls") + "\n" + bash("pwd"), "```bash\nrm -r build", f"<think>{bash('ls')}"])
def test_a_reply_that_is_unclear_runs_nothing(reply):
    with pytest.raises(PatchError):
        actions_in(Completion(reply))


def test_the_text_protocol(grader):
    look, patch, submit, late = play(
        grader,
        bash("tail -1 stats.py; exit 3"),
        f"```diff\n{MEDIAN.gold}```\n{bash('git status -s')}",
        bash("submit"),
        bash("ls"),
    )
    assert (look.feedback, look.reward, look.done) == (f"    {OLD}\n[exit code 3]", None, False)
    assert patch.feedback == "Changed stats.py.\n\n M stats.py"
    assert (submit.outcome, submit.reward, submit.done) == ("resolved", 1, True)
    assert (late.feedback, late.reward) == ("The episode is over, so nothing more is run.", None)


def test_each_native_call_is_answered_and_mistakes_are_observations(grader):
    calls = {
        "There is no tool 'grep'": tool_call("grep"),
        "bash needs a JSON object": {"id": "1", "function": {"name": "bash", "arguments": '{"command": "l'}},
        "edit needs a JSON object": tool_call("edit", path="stats.py", old=1, new=None),
        "stats.py was not changed": tool_call("edit", path="stats.py", old="nothing like it", new=""),
        "/usr/x was not changed": tool_call("edit", path="/usr/x", old="", new="x"),
        "It now has a syntax error": tool_call("edit", path="/tmp/try.py", old="", new="def"),
        "[stopped after 1 seconds]": tool_call("bash", command="sleep 30"),
        "1\n2\n3\n4\n5\n\n[the middle of a long output is left out]\n": tool_call("bash", command="seq 999"),
        "Changed stats.py.": MEND,
        "Submitted.": tool_call("submit"),
        "nothing more is run": tool_call("bash", command="git checkout ."),
    }
    (step,) = play(grader, [*calls.values()], command_timeout=1, output_chars=20)
    assert [want for want, told in zip(calls, step.messages[1:], strict=True) if want not in told["content"]] == []
    assert (step.outcome, {message["role"] for message in step.messages[1:]}) == ("resolved", {"tool"})


@pytest.mark.parametrize(
    ("command", "submits"),
    [("python -c 'import stats' && submit", True), ("false && submit", False), ("echo submit; grep submit *", False)],
)
def test_submit_is_a_command_like_any_other(grader, command, submits):
    assert play(grader, bash(command))[0].done is submits


@pytest.mark.parametrize(
    ("limit", "rest"),
    [({"turns": 2}, [bash("ls")]), ({"episode_tokens": 1_000}, [bash("seq 2000")]), ({}, ["Done."] * 3)],
    ids=["turns", "tokens", "no more calls"],
)
def test_at_a_limit_the_tree_is_graded_as_it_stands(grader, limit, rest):
    *earlier, last = play(grader, [MEND], *rest, **limit)
    assert (any(step.done for step in earlier), last.outcome, last.reward) == (False, "resolved", 1)


def test_nothing_runs_of_a_reply_that_was_cut_off_or_whose_patch_fails(grader):
    failing = f"```diff\n--- a/stats.py\n+++ b/stats.py\n@@\n-nothing like it\n+x\n```\n{bash('touch b')}"
    steps = play(grader, Completion(bash("touch a"), cut_off=True), failing, bash("ls"))
    assert [step.feedback[:17] for step in steps] == ["The reply hit the", "Nothing was done.", "stats.py"]


def test_a_fault_of_the_task_gives_no_reward_and_tells_nothing(grader):
    task = replace(MEDIAN, runtime=replace(MEDIAN.runtime, python="/absent/secret/python"))
    (step,) = play(grader, bash("ls"), task=task)
    assert (step.reward, step.done, "secret" in step.verdict.detail) == (None, True, True)
    assert "secret" not in json.dumps(step.messages)


@pytest.mark.parametrize("fault", [OSError(28, "secret"), KeyError("secret")])
def test_any_fault_of_ours_ends_the_episode_unscored(grader, monkeypatch, fault):
    """TRL would show the model whatever a tool raises, and train on the episode."""
    monkeypatch.setattr(LocalWorkspace, "run", Mock(side_effect=fault))
    _, step = play(grader, [MEND], bash("ls"))
    assert (step.outcome, step.reward, step.done, "secret" in step.verdict.detail) == ("error", None, True, True)
    assert "secret" not in json.dumps(step.messages)


@pytest.mark.parametrize(
    "text", ["", "\0", "a\0b", "\ud800", "x" * 300_000, "../" * 2_000, "/"], ids=lambda text: ascii(text[:5])
)
def test_no_argument_lets_a_model_escape_its_verdict(grader, text):
    calls = [
        tool_call("bash", command=text),
        tool_call("edit", path=text, old="", new="x"),
        tool_call("edit", path=text, old="x", new="y"),
        tool_call("edit", path="stats.py", old=text, new=text),
        tool_call("edit", path="new.py", old="", new=text),
        tool_call("submit"),
    ]
    (step,) = play(grader, calls)
    assert step.reward is not None, step.verdict.detail


def test_a_long_conversation_loses_old_outputs_before_old_turns():
    turns = [
        [{"role": "assistant", "content": f"reply {n}"}, {"role": "user", "content": f"{n}" * 600}] for n in range(3)
    ]
    conversation = [{"role": "user", "content": "issue"}, *(message for turn in turns for message in turn)]

    def shown(budget):
        return [message["content"][:7] for message in within(conversation, budget)]

    assert within(conversation, 1_000) == conversation
    assert shown(300) == ["issue", "reply 0", "[this o", "reply 1", "[this o", "reply 2", "2222222"]
    assert shown(210) == ["issue", "reply 2", "2222222"]
