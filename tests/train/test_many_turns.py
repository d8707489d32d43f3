"""Episodes of many turns, from their tokens to what a run learns."""

from contextlib import closing

import pytest
from support import bash, diff, read_rows, task_for, write_rows
from tiny import CHATML, byte_tokenizer, scripted_game, tiny_model, write_config

from mendgym import Grader
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.rollout import Request
from mendgym.episodes.trajectory import Trajectory, Turn
from mendgym.policy.model import user_prompt
from mendgym.report.read import read_report
from mendgym.sandbox.model import SandboxError
from mendgym.sources.taskfile import task_to_row
from mendgym.train.config import Config, RepairSettings, load_config
from mendgym.train.data import Data, TaskSet
from mendgym.train.run import train
from mendgym.train.sequences import rows_of
from mendgym.train.template import Template
from mendgym.train.trainer import StepTrainer

BEFORE, AFTER = {"m.py": "A = 1\nB = 1\n"}, {"m.py": "A = 2\nB = 3\n"}
TESTS = {"test_m.py": "import m\ndef test_both():\n    assert (m.A, m.B) == (2, 3)\n"}
TASK = task_for(BEFORE, AFTER, statement="Wrong.", test_patch=diff({}, TESTS), fail_to_pass=("test_m.py::test_both",))
FIRST, SECOND = bash("sed -i 's/A = 1/A = 2/' m.py"), bash("sed -i 's/B = 1/B = 3/' m.py")
FORGETFUL = CHATML.replace("m.content", "m.content.split('</think>')[-1]")


def two_turns(template, text, ids):
    """The first reply has this text, and was sampled as these ids."""
    asked = user_prompt("Q")
    first = Turn(messages=asked, reply={"role": "assistant", "content": text}, prompt_ids=template.prompt_ids(Request(asked)), reply_ids=ids)  # fmt: skip
    messages = [*asked, first.reply, *user_prompt("told")]
    second = Turn(messages=messages, reply=first.reply, prompt_ids=template.prompt_ids(Request(messages, first)), reply_ids=ids)  # fmt: skip
    return Trajectory(turns=[first, second]).sequences()


@pytest.mark.parametrize("ending", ["<|im_end|>", ""], ids=["whole", "cut off"])
def test_a_reply_stays_in_the_conversation_as_it_was_sampled(ending):
    tokenizer = byte_tokenizer()
    spelled_out = tokenizer("hello")["input_ids"]
    tokenizer.add_tokens(["hello"])  # so that its text, tokenized again, would be one token
    sampled = spelled_out + tokenizer(ending)["input_ids"]
    (sequence,) = two_turns(Template(tokenizer, {}), "hello", sampled)
    assert [token for token, is_own in zip(sequence.ids, sequence.mask, strict=True) if is_own] == sampled * 2
    assert tokenizer.decode(sequence.ids) == (
        "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\nhello<|im_end|>\n"
        f"<|im_start|>user\ntold<|im_end|>\n<|im_start|>assistant\nhello{ending}"
    )


def test_a_template_that_drops_earlier_reasoning_starts_a_new_sequence():
    tokenizer, text = byte_tokenizer(FORGETFUL), "<think>hm</think>yes"
    sampled = tokenizer(f"{text}<|im_end|>")["input_ids"]
    first, second = two_turns(Template(tokenizer, {}), text, sampled)
    assert (sum(first.mask), sum(second.mask)) == (len(sampled), len(sampled))
    assert "assistant\nyes<|im_end|>" in tokenizer.decode(second.ids)


@pytest.fixture
def play(bubblewrap):
    def play(reply, grader, **rules):
        config = Config(repair=RepairSettings(tasks=("any",), groups=1, group_size=3, refills=0))
        with grader, closing(Data(TaskSet([TASK]), TaskSet(()), {})) as data:
            return scripted_game(config, data, grader, repair=reply, **rules).play()["repair"].groups[0]

    return play


def test_an_agents_episodes_end_apart_and_one_whose_workspace_fails_leaves_its_group(play, monkeypatch):
    plans = {"one": [FIRST, SECOND, bash("submit")], "two": [bash("submit")], "three": [bash("true")]}

    def reply(request, at):
        if not request.previous:
            return [*plans][at]
        return plans[request.messages[1]["content"]][len(request.messages) // 2 - 1]

    grader = Grader()
    opened = iter([grader.workspace])

    def only_once(task):
        for workspace in opened:
            return workspace(task)
        raise SandboxError("down")

    monkeypatch.setattr(grader, "workspace", only_once)
    group = play(reply, grader, agent=AgentSettings())
    assert [(len(sample.trajectory.turns), sample.reward) for sample in group.samples] == [(4, 1), (2, 0), (2, None)]
    ((solved, idle, unscored),) = rows_of(group)
    own = [token for token, is_own in zip(solved.completion_ids, solved.env_mask, strict=True) if is_own]
    assert byte_tokenizer().decode(own).split("<|im_end|>") == ["one", *plans["one"], ""]
    assert (idle.is_empty, unscored.is_empty) == (False, True)


def test_whole_replies_get_feedback_and_the_last_is_paid(play):
    gold = f"```diff\n{TASK.gold}```"

    def reply(request, at):
        return gold if at == 0 else "No idea."

    group = play(reply, Grader(), settings=EpisodeSettings(attempts=2))
    assert [(len(sample.trajectory.turns), sample.reward) for sample in group.samples] == [(1, 1), (2, 1), (2, -0.1)]
    assert group.samples[1].trajectory.turns[1].messages[-1]["content"].startswith("The patch was not applied.")


def test_feedback_that_cannot_be_made_is_not_the_models_fault(play, monkeypatch):
    def fail(*_):
        raise SandboxError("down")

    monkeypatch.setattr("mendgym.episodes.ungraded.UngradedEpisode.try_reply", fail)
    group = play(lambda request, at: "No idea.", Grader(), settings=EpisodeSettings(attempts=2))
    assert [sample.reward for sample in group.samples] == [None] * 3


def agents_run(tmp_path, **changes):
    write_rows(tmp_path / "tasks.jsonl", [task_to_row(TASK)])
    usual = {
        "model__name": tiny_model(tmp_path / "model", [FIRST, SECOND, bash("submit")]), "model__update_batch": 16, "agent__turns": 3,
        "repair__tasks": ["tasks.jsonl"], "repair__reward": "tests", "repair__groups": 1, "repair__group_size": 8, "repair__reply_tokens": 3,
        "repair__learning_rate": 0.01,
    }  # fmt: skip
    train(load_config(write_config(tmp_path / "run.toml", **usual | changes)), tmp_path / "run", 2, lambda event: None)
    return read_rows(tmp_path / "run/log.jsonl")


@pytest.mark.slow
def test_an_agent_learns_a_repair_that_takes_two_commands(tmp_path, bubblewrap, monkeypatch):
    counted, compute_loss = [], StepTrainer.compute_loss

    def watched(self, model, inputs):
        counted.append(
            (int((inputs["tool_mask"] * inputs["completion_mask"]).sum()), int(inputs["completion_mask"].sum()))
        )
        return compute_loss(self, model, inputs)

    monkeypatch.setattr(StepTrainer, "compute_loss", watched)
    log = agents_run(tmp_path, rounds=20, repair__refills=1)
    rounds = [event["metrics"] for event in log if event["kind"] == "round"]
    solved = [figures["repair/resolved"] for figures in rounds]
    assert solved[0] < 0.3 < 0.5 < sum(solved[-3:]) / 3
    assert 0 < sum(own for own, _ in counted) < sum(whole for _, whole in counted) / 2
    best = next(s for event in log if event["kind"] == "group" for s in event["samples"] if s["outcome"] == "resolved")
    assert [message["role"] for message in best["earlier"][:2]] == ["assistant", "user"]
    shown = next(
        entry for entry in read_report(tmp_path / "run", None, 1_000).entries if entry["outcome"] == "resolved"
    )
    assert {FIRST, SECOND} <= {turn["reply"].strip() for turn in shown["steps"][0]["turns"]}


def test_an_episode_that_outgrows_its_tokens_is_graded_as_it_stands(tmp_path, bubblewrap):
    log = agents_run(tmp_path, rounds=1, repair__refills=0, repair__episode_tokens=10)
    figures = log[-1]["metrics"]
    assert (figures["repair/turns"], figures["repair/unscored"]) == (1, 0)
    assert figures["repair/out_of_context"] > 0
    assert "unresolved" in {sample["outcome"] for sample in log[-2]["samples"]}
