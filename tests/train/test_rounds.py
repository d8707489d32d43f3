"""Rounds of self-play in the real sandbox."""

import json
import signal
import subprocess
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
from peft import PeftModel
from safetensors.torch import load_file
from support import command, mendgym, read_rows, write_rows
from tiny import in_rotation, scripted_game, tiny_model, write_config
from transformers import AutoModelForCausalLM

from mendgym import apply_reply, drift
from mendgym.drift.corpus import SCRIPTS
from mendgym.drift.injector import ScriptInjector
from mendgym.drift.prompts import compact_generator_prompt
from mendgym.drift.proposal import Proposal
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.kinds import problem_of
from mendgym.policy.model import Completion
from mendgym.prompts.memory import MEMORIES
from mendgym.sandbox.model import SandboxError
from mendgym.sources.taskfile import task_to_row
from mendgym.train.checkpoint import latest_checkpoint, save_checkpoint
from mendgym.train.config import Config, DriftSettings, Evaluation, ModelSettings, RepairSettings, load_config
from mendgym.train.data import Data, TaskSet, load_data
from mendgym.train.metrics import drift_metrics, repair_metrics
from mendgym.train.repositories import TaskFolder
from mendgym.train.rules import RepairRules
from mendgym.train.run import train

NAME = "sft_text"
SCRIPT = drift.scripts()[NAME]
FIX = "@@\n-from datasets.core import Dataset\n+from datasets import Dataset\n"
NO_FIX = "@@\n-from datasets.core import Dataset\n+from datasets.old import Dataset\n"


def proposal(primitive, **params):
    return json.dumps({"primitive_type": primitive, "params": params})


def moved(new, old="datasets"):
    return proposal("DeprecateImport", old_module=old, new_module=new)


def prompter(lab):
    return RepairRules(EpisodeSettings(compact=True, count_tokens=len), lab.grader)


@pytest.fixture
def game(lab):
    task = lab.inject(SCRIPT, moved("datasets.core"), name=NAME)
    seeded, real = (TaskSet(replace(task, id=f"{kind}{n}") for n in range(7)) for kind in ("seeded", "real"))

    def make(proposals, repairs=(FIX, NO_FIX), refills=0, repair=(), **shares):
        plain = {"revisit_share": 0, "similar_share": 0, "refills": refills}
        config = Config(
            model=ModelSettings(compact=True),
            repair=RepairSettings(groups=3, group_size=2, **plain | dict(repair)),
            drift=DriftSettings(groups=1, group_size=len(proposals), refills=refills, **shares),
        )
        injector = ScriptInjector({NAME: SCRIPT}, lab, compact=True)
        data = Data(seeded, real, {}, injector, factory=injector)
        replies = {"drift": in_rotation(proposals), "repair": repairs if callable(repairs) else in_rotation(repairs)}
        return scripted_game(config, data, lab.grader, prompter(lab).settings, ["import_drift"], **replies)

    return make


def test_the_generator_is_paid_by_how_the_repair_agent_does(game):
    game = game(
        [moved("datasets.core"), moved("datasets.legacy"), moved("datasets.legacy"), moved("x", old="absent"), "{"]
    )
    played = game.play()
    assert [group.solve_rate for group in played["repair"].groups if group.source == "self-play"] == [0.5, 0]
    (group,) = played["drift"].groups
    half_solved, unsolved, twin, no_change, malformed = (sample.reward for sample in group.samples)
    assert half_solved > 0.5 > 0.05 > unsolved == twin > 0 > no_change == malformed
    assert {name: round(drift_metrics([group])[name], 2) for name in ("valid", "distinct", "commonest")} == {
        "valid": 0.6,
        "distinct": 0.67,
        "commonest": 0.67,
    }
    assert repair_metrics(played["repair"].groups)["resolved/self-play"] == 0.25
    assert 0 < game.state.curriculum.solve_rates()["import_drift"] < 0.5


def test_the_generator_is_paid_by_the_chosen_formula(game):
    (group,) = game([moved("datasets.core"), moved("datasets.legacy")], reward="ssr").play()["drift"].groups
    assert [sample.reward for sample in group.samples] == [0.1, -0.8]


def test_other_tasks_are_mixed_in_at_their_shares(game):
    game = game([moved("datasets.core"), moved("datasets.legacy")], seeded_share=0.45, real_share=0.05)
    groups = [group for _ in range(10) for group in game.play()["repair"].groups]
    assert Counter(group.source for group in groups) == {"self-play": 20, "tasks": 18, "real": 2}
    assert len({group.name for group in [g for g in groups if g.source == "tasks"][:7]}) == 7


@pytest.mark.parametrize(
    ("repairs", "back"), [((FIX, NO_FIX), 2), ((FIX, FIX), 0), ((NO_FIX, NO_FIX), 0)], ids=["seldom", "always", "never"]
)
def test_seldom_repaired_tasks_come_back_even_after_a_resume(game, tmp_path, repairs, back):
    game = game(["", ""], repairs, repair={"revisit_share": 0.6}, real_share=0)
    game.data = replace(game.data, tasks=TaskSet(replace(game.data.tasks[0], id=f"t{n}") for n in range(20)))
    early = [group for _ in range(4) for group in game.play()["repair"].groups]
    assert {group.source for group in early} == {"tasks"}
    save_checkpoint(tmp_path, game.state, 0, lambda folder: None)
    game.state = latest_checkpoint(tmp_path).state
    fifth = game.play()["repair"].groups
    assert len(fifth) == 3
    assert [group.name for group in fifth if group.source == "revisit"] == [group.name for group in early[:back]]


def test_the_gold_patch_joins_only_a_group_without_a_repair(game):
    def played(repairs, change=dict, **repair):
        stuck = game(["", ""], repairs, repair={"gold_when_stuck": True, **repair}, real_share=0)
        stuck.data = replace(stuck.data, tasks=TaskSet([replace(stuck.data.tasks[0], **change())]))
        return stuck.play()["repair"]

    found = played((FIX, NO_FIX))
    assert found.taught == found.groups
    (stuck, *_), (guided, *_) = played((NO_FIX, NO_FIX))
    assert guided.samples[0] == stuck.samples[0]
    assert [(sample.reply.text, sample.outcome) for sample in guided.samples[1:]] == [(FIX, "resolved")]
    assert (guided.has_signal, stuck.has_signal) == (True, False)
    assert played((NO_FIX, NO_FIX), lambda: {"fail_to_pass": ()}).taught == []
    bad_gold = apply_reply(stuck.task.files, NO_FIX).diff
    assert played((NO_FIX, NO_FIX), lambda: {"gold": bad_gold}).taught == []
    assert played((NO_FIX, NO_FIX), reply_tokens=len(FIX)).taught == []  # the model could never finish such a reply


def test_groups_with_no_signal_are_replaced_by_further_tasks(game):
    def only_the_first_group_of_a_batch_differs(request, at):
        return FIX if at == 0 else NO_FIX

    def sizes(refills):
        played = game(["", ""], only_the_first_group_of_a_batch_differs, refills, real_share=0).play()["repair"]
        assert len({group.name for group in played.groups}) == len(played.groups)
        return len(played.groups), len(played.taught)

    assert [sizes(refills) for refills in (0, 1, 5)] == [(3, 1), (5, 2), (6, 3)]


@pytest.mark.parametrize(("second", "groups"), [("}", 3), (moved("datasets.core"), 1)], ids=["all malformed", "mixed"])
def test_a_generators_group_whose_proposals_come_to_the_same_is_replaced(game, second, groups):
    assert len(game(["{", second], refills=2).play()["drift"].groups) == groups


@pytest.mark.parametrize(("repairs", "made"), [((FIX, NO_FIX), 1), ((FIX, FIX), 0), ((NO_FIX, NO_FIX), 0)])
def test_more_is_made_like_the_sometimes_solved_tasks_even_after_a_resume(game, tmp_path, repairs, made):
    game = game(["", ""], repairs, repair={"similar_share": 0.4}, real_share=0)
    game.play()
    save_checkpoint(tmp_path, game.state, 0, lambda folder: None)
    game.state = latest_checkpoint(tmp_path).state
    second = game.play()
    similar = [group.task for group in second["repair"].groups if group.source == "similar"]
    assert (len(second["repair"].groups), [task.extra["primitive"] for task in similar]) == (
        3,
        ["DeprecateImport"] * made,
    )
    assert game.state.made == [task.id for task in similar]


def test_the_generator_is_asked_for_more_like_a_sometimes_solved_task(game):
    game = game(["", ""], repair={"similar_share": 0.9}, real_share=0)
    brief, _ = game.data.injector.example(game.data.tasks[0])
    prompts = [game.play()["drift"].groups[0].prompt[0]["content"] for _ in range(2)]
    assert [prompt == brief.prompt for prompt in prompts] == [False, True]


@pytest.mark.parametrize("gold", [False, True])
def test_gold_patches_teach_a_stuck_model_and_are_not_counted_as_its_repairs(tmp_path, lab, gold):
    write_rows(tmp_path / "tasks.jsonl", [task_to_row(lab.inject(SCRIPT, moved("datasets.core"), name=NAME))])
    tiny_model(tmp_path / "model", ["No idea.", "None at all."])
    path = write_config(
        tmp_path / "run.toml", rounds=1, model__name="model", model__compact=True, repair__tasks=["tasks.jsonl"], repair__groups=1,
        repair__group_size=2, repair__reward="tests", repair__reply_tokens=100, repair__gold_when_stuck=gold, shaping__format_penalty=0.0,
    )  # fmt: skip
    train(load_config(path), tmp_path / "run", 1, lambda event: None)
    log = {event["kind"]: event for event in read_rows(tmp_path / "run/log.jsonl")}
    assert log["round"]["metrics"]["repair/resolved"] == 0
    assert "resolved" not in {sample["outcome"] for sample in log["group"]["samples"]}
    weights = load_file(tmp_path / "run/adapters/repair/adapter_model.safetensors")
    assert any(weight.any() for name, weight in weights.items() if "lora_B" in name) is gold


def test_the_repair_agent_does_not_starve(game):
    played = game(["", "no"]).play()
    assert len(played["repair"].groups) == 3
    assert not played["drift"].groups[0].has_signal


def test_a_sandbox_failure_is_not_the_generators(game, lab, monkeypatch):
    def fail(*_, **__):
        raise SandboxError("down")

    game = game([moved("datasets.core"), "{"])
    monkeypatch.setattr(lab, "inject", fail)
    assert [(sample.outcome, sample.reward) for sample in game.play()["drift"].groups[0].samples] == [
        ("error", None)
    ] * 2


def test_a_retry_prompt_is_the_solvers_and_only_follows_a_visible_failure(lab):
    task, prompt = (
        lab.inject(SCRIPT, moved("datasets.core")),
        prompter(lab).retry,
    )
    assert [message["content"] for message in prompt(task, Completion(NO_FIX))] == [
        drift.repair_prompt(task, compact=True),
        NO_FIX,
        "ModuleNotFoundError: No module named 'datasets.old'\n"
        "Dataset can be imported from datasets or datasets.load or datasets.builder.\nDiff for train.py:\n",
    ]
    assert prompt(task, Completion(FIX)) is None


def test_a_retry_shows_the_next_failing_line_even_without_evidence(lab):
    task = lab.inject(SCRIPT, moved("datasets.core"))
    task = replace(task, files={"train.py": task.files["train.py"] + "ratio = 1 / 0\n"})
    told = prompter(lab).retry(task, Completion(FIX))[-1]["content"]
    assert told.startswith("Good, keep that. Next:\n| ratio = 1 / 0\nZeroDivisionError")


def test_the_compact_views(lab):
    site = Proposal(
        "ChangeArgumentSignature",
        {"function_name": "SFTConfig", "removed_arg": "max_length", "added_arg": "secret", "added_value": ""},
    )
    assert compact_generator_prompt(SCRIPT, site).split("\n")[1:] == ["args = SFTConfig(", "max_length=7,", "JSON:", ""]
    task = lab.inject(SCRIPT, proposal("RenameApiCall", old_name="train", new_name="fit"))
    assert drift.repair_prompt(task, compact=True).split("\n")[0].endswith("| trainer.fit()")
    assert prompter(lab).answer(task) == "@@\n-trainer.fit()\n+trainer.train()\n"
    twice = replace(
        task,
        files={"train.py": "a = 1\na = 1\n"},
        gold="--- a/train.py\n+++ b/train.py\n@@ -1,2 +1,2 @@\n a = 1\n-a = 1\n+a = 2\n",
    )
    assert apply_reply(twice.files, prompter(lab).answer(twice)).changes == {"train.py": "a = 1\na = 2\n"}


@pytest.mark.long
def test_killed_self_play_resumes_to_the_same_adapters_which_plain_peft_loads(tmp_path, bubblewrap):
    replies = [moved("datasets.core"), proposal("RenameApiCall", old_name="train", new_name="fit"), FIX, NO_FIX]
    model = tiny_model(tmp_path / "model", replies)
    path = write_config(
        tmp_path / "run.toml", rounds=3, model__name="model", model__compact=True, model__share_prefixes=True, repair__groups=2, repair__reply_tokens=4,
        drift__scripts=[SCRIPTS / f"{NAME}.py"], drift__groups=5, drift__reply_tokens=4, drift__seeded_tasks=2, drift__real_share=0, warm_start__drift=1,
        evaluation__seeded_tasks=1, evaluation__real=False, evaluation__proposals=1, evaluation__base=False,
    )  # fmt: skip
    mendgym("train", path, "-o", tmp_path / "whole")
    with subprocess.Popen(
        command("train", path, "-o", tmp_path / "killed"), stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("round 2"))
        process.send_signal(signal.SIGKILL)
    assert "Going on after round" in mendgym("train", path, "-o", tmp_path / "killed").stderr
    whole, killed = (
        [e for e in read_rows(tmp_path / name / "log.jsonl") if e["kind"] == "group"] for name in ("whole", "killed")
    )
    assert [[(s["reply"], s["reward"]) for s in e["samples"]] for e in killed] == [
        [(s["reply"], s["reward"]) for s in e["samples"]] for e in whole
    ]
    assert "self-play" in {event["source"] for event in whole}
    for role in ("drift", "repair"):
        first, second = (
            (tmp_path / name / "adapters" / role / "adapter_model.safetensors").read_bytes()
            for name in ("whole", "killed")
        )
        assert first == second
        loaded = PeftModel.from_pretrained(
            AutoModelForCausalLM.from_pretrained(model), tmp_path / "killed/adapters" / role
        )
        assert any(weight.any() for name, weight in loaded.named_parameters() if "lora_B" in name)


@pytest.fixture(scope="module")
def twice_broken(lab):
    renamed = proposal("RenameApiCall", old_name="train", new_name="fit")
    return drift.Lab(lab.grader, changes=2).inject(SCRIPT, f"{moved('datasets.core')}\n{renamed}", name=NAME)


def test_several_faults_are_taught_in_the_turns_in_which_they_show(lab, twice_broken):
    (first_prompt, first), (second_prompt, second) = prompter(lab).lessons(twice_broken)
    assert (first, "trainer.fit()" in first_prompt[0]["content"]) == (FIX, False)
    assert (second_prompt[1]["content"], "trainer.fit()" in second_prompt[2]["content"]) == (FIX, True)
    assert lab.grader.grade(twice_broken, second).outcome == "resolved"


@pytest.mark.parametrize("compact", [False, True])
def test_each_memory_setting_gives_another_prompt(lab, twice_broken, compact):
    def second_prompt(memory):
        episode = UngradedEpisode(problem_of(twice_broken), lab.grader, EpisodeSettings(compact=compact, memory=memory))
        episode.try_reply(Completion(FIX))
        return "".join(message["content"] for message in episode.prompt(8_000))

    found = [("attribute 'fit'" in prompt, "keep th" in prompt) for prompt in map(second_prompt, MEMORIES)]
    assert found == [(False, False), (True, False), (True, True)]


def test_validation_uses_training_scripts_that_are_then_not_trained_on(lab, tmp_path):
    config = Config(
        drift=DriftSettings(seeded_tasks=3, real_share=0), evaluation=Evaluation(split="validation", seeded_tasks=2)
    )
    with closing(load_data(config, lab, TaskFolder(tmp_path, lab.grader, 1, print))) as data:
        unseen = {name for name, _ in data.unseen.topics}
        assert sorted([*data.contents, *unseen]) == sorted(drift.scripts("train"))
        assert {task.repo for task in data.tasks} <= data.contents.keys()
        assert ([*data.held_out], {task.repo for task in data.held_out["seeded"]} <= unseen) == (
            ["seeded"],
            True,
        )


def test_self_play_on_the_librarys_side(lab):
    proposals = in_rotation([proposal("RenameApiCall", old_name="train", new_name="fit"), "{"])
    repairs = in_rotation(["@@\n-trainer.train()\n+trainer.fit()\n", "No idea."])
    library = drift.Lab(lab.grader, side="library")
    config = Config(
        repair=RepairSettings(groups=1, group_size=2),
        drift=DriftSettings(groups=1, group_size=2, side="library", real_share=0),
    )
    seeded = TaskSet([lab.inject(SCRIPT, moved("datasets.core"))])
    data = Data(seeded, TaskSet(()), {}, ScriptInjector({NAME: SCRIPT}, library))
    played = scripted_game(config, data, lab.grader, categories=["api_drift"], drift=proposals, repair=repairs).play()
    own = played["repair"].groups[0]
    assert (own.task.files["train.py"], own.solve_rate) == (SCRIPT, 0.5)
    assert [sample.reward > 0.5 for sample in played["drift"].groups[0].samples] == [True, False]
