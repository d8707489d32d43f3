"""Whatever an episode says of a Latin-1 project is valid UTF-8, and can be quoted back."""

import json
from contextlib import closing

import pytest
from support import bash, diff, task_for, tool_call

from mendgym import Grader
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.problem import from_task
from mendgym.episodes.replies import ReplyEpisode
from mendgym.episodes.shell import ShellEpisode
from mendgym.policy.model import Completion

BUG = "# coding: latin-1\ndef total(price, fee):\n    return 'd\udce9p\udcf4t', price - fee\n"
VISIBLE = "import shop\n\n\ndef test_total():\n    assert shop.total(2, 0)[1] == 2\n"
HIDDEN = "import shop\n\n\ndef test_fee():\n    assert shop.total(2, 1) == ('d\\xe9p\\xf4t', 3)\n"
FILES = {"shop.py": BUG, "test_shop.py": VISIBLE}
TASK = task_for(
    FILES,
    FILES | {"shop.py": BUG.replace("- fee", "+ fee")},
    statement="`total` in shop.py subtracts the fee of a d\udce9p\udcf4t.",
    test_patch=diff({}, {"test_fee.py": HIDDEN}),
    fail_to_pass=("test_fee.py::test_fee",),
)


@pytest.fixture(scope="module")
def grader(bubblewrap):
    with Grader() as grader:
        yield grader


def as_sent(*said):
    """Raises if any of it is not UTF-8."""
    return json.dumps(said, ensure_ascii=False).encode()


def replacing(old, new):
    return Completion(f"shop.py\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n")


def test_prompts_feedback_and_memory(grader):
    line = "    return 'dépôt', price - fee"
    episode = ReplyEpisode(from_task(TASK), grader, EpisodeSettings(attempts=3))
    steps = [episode.start(), episode.step(replacing("    return 'dépôt', cost", ""))]
    steps.append(episode.step(replacing(line, line.replace("- fee", "* fee"))))
    assert (line in steps[0].prompt[0]["content"], line in steps[1].feedback) == (True, True)
    assert b"price * fee" in as_sent([(step.prompt, step.feedback) for step in steps], episode.prompt(4_000))
    assert ReplyEpisode(TASK, grader).verdict(replacing(line, line.replace("- fee", "+ fee"))).outcome == "resolved"


@pytest.mark.parametrize("tool", ["edit", "patch"])
def test_an_agent_edits_what_its_shell_showed(grader, tool):
    with closing(ShellEpisode(TASK, grader, AgentSettings())) as episode:
        start, look = episode.start(), episode.step(Completion(bash("tail -1 shop.py")))
        old, new = look.feedback, look.feedback.replace("- fee", "+ fee")
        edit = Completion("", tool_calls=[tool_call("edit", path="shop.py", old=old, new=new)])
        changed = episode.step(edit if tool == "edit" else replacing(old, new))
        verdict = episode.finish()
    assert b"Changed shop.py." in as_sent(start.prompt, look.messages, changed.messages)
    assert (verdict.outcome, verdict.similarity) == ("resolved", 1)
