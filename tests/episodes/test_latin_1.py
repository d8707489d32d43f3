"""Whatever an episode says of a Latin-1 project is valid UTF-8, and can be quoted back."""

import json
from contextlib import closing

import pytest
from support import bash, diff, task_for, tool_call

from mendgym import Grader
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.replies import ReplyEpisode
from mendgym.episodes.shell import ShellEpisode
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.kinds import problem_of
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
    replies = replacing("    return 'dépôt', cost", ""), replacing(line, line.replace("- fee", "* fee"))
    graded = ReplyEpisode(TASK, grader, EpisodeSettings(attempts=3))
    steps = [graded.start(), *map(graded.step, replies)]
    assert (line in steps[0].prompt[0]["content"], line in steps[1].feedback) == (True, True)
    ungraded = UngradedEpisode(problem_of(TASK), grader, EpisodeSettings())
    assert line in ungraded.prompt(8_000)[0]["content"]
    for reply in replies:
        ungraded.try_reply(reply)
    assert b"price * fee" in as_sent([(step.prompt, step.feedback) for step in steps], ungraded.prompt(4_000))
    assert graded.step(replacing(line, line.replace("- fee", "+ fee"))).outcome == "resolved"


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
