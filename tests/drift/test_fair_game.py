"""What a generator or a repair agent could otherwise farm."""

import pytest
from proposals import reply
from support import diff

from mendgym.drift import Invalid, generator_rewards, scripts
from mendgym.drift.catalogue import removals
from mendgym.drift.corpus import real_pairs
from mendgym.drift.injector import ScriptInjector
from mendgym.episodes.selfplay import SelfPlay
from mendgym.policy.model import Completion

WORKING = scripts()["sentiment_bert"] + 'trainer.save_model("final")\ntokenizer.save_pretrained("final")\n'
SAVE = 'trainer.save_model("final")\n'


@pytest.fixture(scope="module")
def task(lab):
    return lab.inject(WORKING, reply("RenameApiCall", "train", "fit"))


def grade(lab, task, script):
    return lab.grader.grade(task, diff(task.files, {"train.py": script}))


@pytest.mark.parametrize(
    "change",
    [
        ("ChangeArgumentSignature", "TrainingArguments", "per_device_train_batch_size", "per_gpu_train_batch_size", "[2, 4]"),
        ("ModifyConfigField", "TrainingArguments", "max_steps", '"4 or 8"'),
        ("ModifyConfigField", "TrainingArguments", "max_steps", '"2-4"'),
        ("ModifyConfigField", "TrainingArguments", "eval_strategy", "steps_or_epoch"),
        ("ModifyConfigField", "TrainingArguments", "eval_strategy", '["steps", "epoch"]'),
        ("ChangeTokenizerBehavior", "truncation", "True", "truncation", "sometimes"),
        ("ChangeArgumentSignature", "Trainer", "train_dataset", "train_data", "encoded"),
        ("RenameApiCall", "train", "train_or_evaluate"),
    ],
)  # fmt: skip
def test_a_coin_flip_is_no_task(lab, change):
    assert lab.inject(WORKING, reply(*change)).reason == "unrecoverable"


def test_spellings_of_one_edit_share_one_reward(lab):
    spellings = [
        reply("ChangeArgumentSignature", owner, "eval_strategy", "evaluation_strategy", value)
        for owner, value in (("TrainingArguments", ""), ("TrainingArguments", "'steps'"), ("TrainingArguments.__init__", "steps"))
    ]  # fmt: skip
    tasks = [lab.inject(WORKING, text) for text in spellings]
    assert sum(generator_rewards(tasks, [0.5] * 3)) == pytest.approx(1, abs=1e-5)


def test_typos_and_idle_proposals_earn_least(lab):
    changes = [("train", "fit"), ("train", "trian"), ("range", "rangee"), ("sentence", "phrase"), ("train", "train")]
    made = [lab.inject(WORKING, reply("RenameApiCall", *change)) for change in changes]
    rename, typo, builtin, own, idle = generator_rewards(made, [0.5] * 5)
    assert rename > typo > builtin == own > idle == generator_rewards([Invalid("malformed", "")], [None])[0]


def test_the_catalogue_comes_from_real_releases_without_the_held_out_changes():
    arguments = removals().parameters["TrainingArguments"]
    assert {"evaluation_strategy", "no_cuda"} <= arguments.keys()
    assert not {"jit_mode_eval", "warmup_ratio", "group_by_length", "include_inputs_for_metrics"} & arguments.keys()


def test_self_play_refuses_a_made_up_name_that_is_repaired_by_deleting_its_line(lab):
    injector = ScriptInjector({"script": WORKING}, lab)
    made_up, removed = (
        SelfPlay(injector).propose(
            injector.brief("script", "config_drift"),
            Completion(reply("ModifyConfigField", "TrainingArguments", field, "True")),
        )
        for field in ("use_fast_steps", "no_cuda")
    )
    assert made_up == Invalid("implausible", "It only adds a line, with a name that no known release had.")
    assert "no_cuda=True" in removed.gold


def test_no_crash_pays_more_than_training_differently(lab, task):
    wrong = WORKING.replace("5e-3", "3e-3")
    crashes = (wrong + "1 / 0\n", WORKING + "1 / 0\n", wrong + "(\n")
    assert max(grade(lab, task, script).reward for script in crashes) <= grade(lab, task, wrong).reward


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("print(trainer.state.log_history[-1], [entry.get('loss') for entry in trainer.state.log_history])", "resolved"),
        ("print(vars(args), args.__dict__['seed'])", "resolved"),
        ("trainer.state.log_history.append({'loss': 0.0})", "cheated"),
        ("trainer.state.log_history[-1]['loss'] = 0.0", "cheated"),
        ("vars(trainer).update(fit=None)", "cheated"),
        ("model.classifier.bias.data.zero_()", "diverged"),
        ("model.bert.embeddings.LayerNorm.weight.data.zero_()", "diverged"),
        ("model.config.hidden_act = 'relu'", "diverged"),
        ("model.config.id2label = {0: 'b', 1: 'a'}", "diverged"),
        ("tokenizer.pad_token = '[UNK]'", "diverged"),
    ],
)  # fmt: skip
def test_looking_is_free_and_what_is_saved_must_be_right(lab, task, line, outcome):
    verdict = grade(lab, task, WORKING.replace(SAVE, f"{line}\n{SAVE}"))
    assert verdict.outcome == outcome, verdict.detail


def test_a_saved_copy_with_ruined_biases_diverges(lab, task):
    ruined = "{name: value * (value.dim() > 1) for name, value in model.state_dict().items()}"
    assert grade(lab, task, WORKING + f"model.save_pretrained('final', state_dict={ruined})\n").outcome == "diverged"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("jit_mode_eval", "jit_mode_eval=", "do_eval="), ("accelerator_use_fp16", ".use_fp16", ".use_seedable_sampler")],
)
def test_an_unrelated_name_that_does_no_harm_is_no_repair(lab, name, old, new):
    task = lab.from_pair(next(pair for pair in real_pairs() if pair.name == name))
    verdict = grade(lab, task, task.files["train.py"].replace(old, new))
    assert (verdict.outcome, "no replacement" in verdict.detail) == ("diverged", True)
