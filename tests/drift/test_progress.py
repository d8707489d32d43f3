"""With several faults, mending some beats giving up, and nothing else does."""

from dataclasses import replace

import pytest
from proposals import reply
from support import diff, mendgym, write_rows

from mendgym.drift import Lab, repair_prompt, scripts
from mendgym.drift.corpus import real_pairs
from mendgym.episodes.agent_prompt import agent_prompt
from mendgym.episodes.model import AgentSettings
from mendgym.kinds import problem_of
from mendgym.sources.taskfile import task_to_row

SCRIPT = scripts()["sentiment_bert"]
CHANGES = (
    ("RenameApiCall", "set_seed", "fix_seed"),
    ("ChangeArgumentSignature", "TrainingArguments", "eval_steps", "eval_interval", ""),
    ("RenameApiCall", "train", "fit"),
)
SPELLINGS = ("set_seed", "fix_seed"), ("eval_steps", "eval_interval"), ("trainer.train(", "trainer.fit(")


@pytest.fixture(scope="module", params=["script", "library"])
def task(lab, request):
    return Lab(lab.grader, side=request.param, changes=3).inject(SCRIPT, "\n".join(reply(*c) for c in CHANGES))


def mends(task):
    """For each fault, what is there and what should be."""
    return [pair if task.runtime.release else pair[::-1] for pair in SPELLINGS]


def grade(lab, task, *edits):
    script = task.files["train.py"]
    for old, new in edits:
        assert old in script
        script = script.replace(old, new)
    return lab.grader.grade(task, diff(task.files, {"train.py": script}))


def test_each_mended_fault_earns_more_than_giving_up(lab, task):
    first, second, third = mends(task)
    verdicts = [grade(lab, task, *edits) for edits in ([first], [third], [first, second], [first, second, third])]
    assert [verdict.reward for verdict in verdicts] == pytest.approx([1 / 6, 1 / 6, 1 / 3, 1], abs=1e-6)
    assert (verdicts[0].outcome, "1 of 3 faults" in verdicts[0].detail) == ("unresolved", True)
    assert lab.grader.grade(task, "").reward == 0


def test_progress_counts_in_a_workspace(lab, task):
    with lab.grader.workspace(task) as workspace:
        workspace.run("sed -i s/{}/{}/ train.py".format(*mends(task)[0]))
        assert workspace.grade().reward == pytest.approx(1 / 6, abs=1e-6)


def test_another_way_to_mend_counts_and_a_wrong_guess_does_not(lab, task):
    (old, new), second, _ = mends(task)
    assert grade(lab, task, (f"{old},", f"{new} as {old},")).reward == pytest.approx(1 / 6, abs=1e-6)
    assert grade(lab, task, (old, new), (second[0], "eval_every")).reward == pytest.approx(1 / 6, abs=1e-6)
    assert grade(lab, task, (old, "put_seed")).reward < -0.05


def test_getting_past_a_crash_is_no_progress(lab, task):
    (old, new), (argument, _), _ = mends(task)
    no_import = (f"    {old},\n", "")
    tricks = {
        "deleting the call": [no_import, (f"{old}(0)\n", "")],
        "putting it off": [no_import, (f"{old}(0)\n", ""), ("args = Train", f"{old}(0)\nargs = Train")],
        "catching it": [no_import, (f"{old}(0)\n", f"try:\n    {old}(0)\nexcept NameError:\n    seed = None\n")],
        "naming the fix": [("WORDS = ", f"# {new}\nWORDS = ")],
        "deleting an argument": [(f"    {argument}=2,\n", "")],
    }
    rewards = {name: grade(lab, task, *edits).reward for name, edits in tricks.items()}
    assert max(rewards.values()) < -0.05, rewards


def test_a_fault_behind_a_crash_spoils_the_progress(lab, task):
    first, second, third = mends(task)
    wrong_rate, no_argument = ("5e-3", "3e-3"), (f"    {second[0]}=2,\n", "")
    assert grade(lab, task, first, second, third, wrong_rate).reward == -0.05
    hidden = [
        [first, wrong_rate],
        [first, no_argument],
        [first, no_argument, (third[0], "trainer.learn(")],
        [first, ("WORDS = ", "1 / 0\nWORDS = ")],
    ]
    assert max(grade(lab, task, *edits).reward for edits in hidden) < -0.05


def test_a_silent_change_that_is_left_does_not_undo_the_progress(lab):
    """Or leaving the last crash in would pay more than mending it."""
    changes = CHANGES[0], CHANGES[2], ("ModifyConfigField", "TrainingArguments", "weight_decay", "0.1")
    task = Lab(lab.grader, side="library", changes=3).inject(SCRIPT, "\n".join(reply(*c) for c in changes))
    first, _, last = SPELLINGS
    pinned, mispinned = (
        ('    output_dir="out",\n', f'    output_dir="out",\n    weight_decay={n},\n') for n in (0.0, 0.5)
    )
    tried = [first], [first, last], [first, pinned], [first, last, mispinned]
    assert [grade(lab, task, *edits).reward for edits in tried] == pytest.approx([1 / 6, 1 / 3, 1 / 3, -0.05], abs=1e-6)


def test_without_a_fix_only_giving_up_pays(lab):
    changes = CHANGES[0], ("RemoveDeprecatedMethod", "Trainer", "train", "")
    task = Lab(lab.grader, side="library", changes=2).inject(SCRIPT, "\n".join(reply(*c) for c in changes))
    assert grade(lab, task, SPELLINGS[0]).reward < 0 < lab.grader.grade(task, "").reward == 1


def test_the_row_the_prompts_and_the_command_say_that_it_takes_several_turns(lab, task, tmp_path):
    row, single = task_to_row(task), lab.inject(SCRIPT, reply(*CHANGES[2]))
    assert (row["needs_several_turns"], task_to_row(single)["needs_several_turns"]) == (True, False)
    stored = replace(task, extra={name: value for name, value in task.extra.items() if name != "needs_several_turns"})
    for one, several in ((task, True), (stored, True), (single, False)):
        prompts = repair_prompt(one), agent_prompt(problem_of(one), AgentSettings())
        assert ["several turns" in prompt for prompt in prompts] == [several, several]
        assert ("More faults" in repair_prompt(one, compact=True)) == several
    for name, one in (("several", task), ("single", single)):
        done = mendgym(
            "prompt", write_rows(tmp_path / f"{name}.jsonl", [task_to_row(one)]), "-o", tmp_path / f"{name}.out"
        )
        assert ("need several turns" in done.stderr) == (one is task)


@pytest.mark.parametrize(
    ("name", "several"), [("sft_kwargs", True), ("set_caching_enabled", False), ("load_metric", False)]
)
def test_a_real_upgrade_may_take_several_turns_too(lab, name, several):
    task = lab.from_pair(next(pair for pair in real_pairs() if pair.name == name))
    assert task.extra["needs_several_turns"] == several
