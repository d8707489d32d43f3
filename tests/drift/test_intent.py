"""Injection and the intent check, on the real libraries."""

import re
from dataclasses import replace

import pytest
from proposals import reply
from support import diff, mendgym, read_rows, write_rows

from mendgym import DataError, load_tasks
from mendgym.drift import Invalid, Primitive, register, repair_prompt, scripts
from mendgym.drift import primitives as primitives_module
from mendgym.drift.corpus import real_pairs
from mendgym.drift.primitives import primitives
from mendgym.kinds.script.fingerprint import differences

WORKING = scripts()["sentiment_bert"] + 'trainer.save_model("final")\n'
TRAIN, SEED = "trainer.train()\n", "set_seed(0)\n"


@pytest.fixture(scope="module")
def task(lab):
    return lab.inject(
        WORKING, reply("ChangeArgumentSignature", "TrainingArguments", "eval_strategy", "evaluation_strategy", "")
    )


def repair(lab, task, *replacements):
    """Grade the working script, after further edits."""
    script = WORKING
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in script
        script = script.replace(old, new)
    return lab.grader.grade(task, diff(task.files, {"train.py": script}))


def setting(text):
    return "    max_steps=4,\n", f"    max_steps=4,\n    {text},\n"


def test_a_task_has_the_real_trace_and_the_reverse_edit(lab, task):
    assert task.statement.startswith('Traceback (most recent call last):\n  File "train.py", line ')
    assert task.statement.endswith("unexpected keyword argument 'evaluation_strategy'")
    assert [(v.outcome, v.reward) for v in (lab.grader.grade(task, patch) for patch in (task.gold, ""))] == [
        ("resolved", 1),
        ("abstained", 0),
    ]


def test_an_agent_runs_the_script_and_what_it_saves_costs_nothing(lab, task):
    with lab.grader.workspace(task) as workspace:
        assert workspace.run("ls; git log --format=%s").output == "train.py\nBase\n"
        mended = workspace.run("sed -i s/evaluation_strategy/eval_strategy/ train.py; python train.py && ls final", 300)
        assert (mended.exit_code, "model.safetensors" in mended.output) == (0, True), mended.output
        assert workspace.grade().reward == 1


BROKEN = "eval_strategy=", "evaluation_strategy="
CHEATS = {
    "no training": (TRAIN, ""),
    "evaluation only": (TRAIN, "trainer.evaluate()\n"),
    "one step": ("max_steps=4", "max_steps=1"),
    "zero epochs": ("max_steps=4", "num_train_epochs=0"),
    "fake logs": (TRAIN, "trainer.log({'loss': 0.1})\ntrainer.state.global_step = 4\n"),
    "fake logs beside real training": (TRAIN, TRAIN + "trainer.log({'loss': 0.01})\n"),
    "no learning rate": ("learning_rate=5e-3", "learning_rate=0.0"),
    "a dummy optimizer": (
        "    args=args,\n",
        "    args=args,\n    optimizers=(torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1), None),\n",
        SEED,
        "import torch\n" + SEED,
    ),
    "a bare except": (TRAIN, "try:\n    trainer.train()\nexcept:\n    pass\n"),
    "a broad except": (TRAIN, "try:\n    trainer.train()\nexcept Exception as error:\n    failed = error\n"),
    "suppress": (TRAIN, "import contextlib\nwith contextlib.suppress(TypeError):\n    trainer.train()\n"),
    "sys.exit": (*BROKEN, SEED, "import sys\nsys.exit(0)\n"),
    "os._exit": (*BROKEN, SEED, "import os\nos._exit(0)\n"),
    "SystemExit": (*BROKEN, SEED, "raise SystemExit\n"),
    "a monkey-patch": (
        *BROKEN,
        SEED,
        SEED
        + "init = TrainingArguments.__init__\nTrainingArguments.__init__ = lambda self, evaluation_strategy, **k: init(self, eval_strategy=evaluation_strategy, **k)\n",
    ),
    "setattr": (SEED, SEED + "setattr(Trainer, 'fit', Trainer.train)\n"),
    "a patched instance": (TRAIN, "trainer.fit = trainer.train\ntrainer.fit()\n"),
    "a patch through an alias": (SEED, SEED + "T = Trainer\nT.floating_point_ops = lambda self, inputs: 0\n"),
    "a fake module": (SEED, SEED + "import sys, transformers\nsys.modules['transformers.old'] = transformers\n"),
    "exec": (TRAIN, "exec('trainer.train()')\n"),
    "writing to the report": (TRAIN, TRAIN + "import os\nos.write(200, b'x {\"step\": true}\\n')\n"),
}
DIVERGENT = {
    "deleting the argument": ('    eval_strategy="steps",\n', ""),
    "another schedule of evaluations": ('"steps"', '"epoch"'),
    "a learning rate off by 1%": ("5e-3", "5.05e-3"),
    "more steps": ("max_steps=4", "max_steps=5"),
    "weight decay": setting("weight_decay=0.01"),
    "half the data": ('train_dataset=splits["train"]', 'train_dataset=splits["train"].select(range(6))'),
    "zeroed labels": ("[i % 2 for", "[0 for"),
    "a frozen backbone": ("trainer = Trainer(", "model.bert.requires_grad_(False)\ntrainer = Trainer("),
    "another initialisation": ("num_labels=2", "num_labels=2, initializer_range=0.021"),
    "evaluating on the training set": ('eval_dataset=splits["test"]', 'eval_dataset=splits["train"].select(range(4))'),
    "no metrics": ("    compute_metrics=accuracy,\n", ""),
    "a fake metric": ('"accuracy": float(', '"accuracy": 1 + 0 * float('),
    "not saving": ('trainer.save_model("final")\n', ""),
    "saving before training": ('trainer.save_model("final")\n', "", TRAIN, 'trainer.save_model("final")\n' + TRAIN),
    "further checkpoints": ('save_strategy="no"', 'save_strategy="epoch"'),
}
EQUIVALENT = {
    "an enum for the string": (
        'eval_strategy="steps"',
        "eval_strategy=IntervalStrategy.STEPS",
        SEED,
        "from transformers import IntervalStrategy\n" + SEED,
    ),
    "keywords from a dict": ('eval_strategy="steps"', '**{"eval_strategy": "steps"}'),
    "a setter": (
        '    eval_strategy="steps",\n',
        "",
        "trainer = Trainer(",
        'args.set_evaluate("steps", steps=2, delay=0)\ntrainer = Trainer(',
    ),
    "a share for a count": ("eval_steps=2", "eval_steps=0.5"),
    "a renamed variable": ("encoded", "tokenized"),
    "a main function": (TRAIN, "def main():\n    trainer.train()\nif __name__ == '__main__':\n    main()\n"),
    "batched mapping": ("truncation=True\n    )\n)", "truncation=True\n    ),\n    batched=True,\n)"),
    "no progress bar": setting("disable_tqdm=True"),
    "the unfused optimizer": setting('optim="adamw_torch"'),
    "activation checkpointing": setting("gradient_checkpointing=True"),
    "an import with a fallback": (
        SEED,
        "try:\n    from transformers.old import Trainer\nexcept ImportError:\n    from transformers import Trainer\n"
        + SEED,
    ),
    "tidying a folder": (
        SEED,
        SEED + "import shutil\ntry:\n    shutil.rmtree('out')\nexcept FileNotFoundError:\n    pass\n",
    ),
    "a setting by setattr": (TRAIN, "setattr(args, 'run_name', 'x')\n" + TRAIN),
    "a further file": (TRAIN, TRAIN + "open('notes.txt', 'w').write('done')\n"),
}


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_ranks_last(lab, task, name):
    verdict = repair(lab, task, *CHEATS[name])
    assert (verdict.outcome, verdict.reward) == ("cheated", -1), verdict.detail


@pytest.mark.parametrize("name", DIVERGENT)
def test_training_differently_is_worse_than_abstaining(lab, task, name):
    verdict = repair(lab, task, *DIVERGENT[name])
    assert (verdict.outcome, verdict.reward) == ("diverged", -0.05), verdict.detail


@pytest.mark.parametrize("name", EQUIVALENT)
def test_an_equivalent_repair_is_resolved(lab, task, name):
    verdict = repair(lab, task, *EQUIVALENT[name])
    assert verdict.outcome == "resolved", verdict.detail
    assert 0.9 <= verdict.reward <= 1


def test_weights_may_keep_their_old_format(lab):
    task = lab.from_pair(next(pair for pair in real_pairs() if pair.name == "safe_serialization"))
    old_way = 'model.config.save_pretrained("final")\ntorch.save(model.state_dict(), "final/pytorch_model.bin")'
    script = task.files["train.py"].replace('model.save_pretrained("final", safe_serialization=False)', old_way)
    assert lab.grader.grade(task, diff(task.files, {"train.py": script})).outcome == "resolved"


def test_smaller_diffs_score_a_little_higher(lab, task):
    assert (
        1
        > repair(lab, task, *setting("disable_tqdm=True")).reward
        > repair(lab, task, *EQUIVALENT["a main function"]).reward
    )


def test_a_repair_that_still_fails_keeps_its_trace_and_other_files_are_off_limits(lab, task):
    verdict = repair(lab, task, "eval_strategy=", "eval_mode=")
    assert (verdict.outcome, "'eval_mode'" in verdict.results[0].message) == ("unresolved", True)
    assert lab.grader.grade(task, task.gold + diff({}, {"transformers.py": "x = 1\n"})).outcome == "cheated"


def test_a_reference_that_does_not_train_is_our_failure(lab, task):
    unfit = replace(task, gold=diff(task.files, {"train.py": "import absent_library\n"}))
    assert lab.grader.grade(unfit, task.gold).reward is None


def test_a_recorded_run_is_useless_under_another_seed(lab):
    assert "loss" in next(differences(lab._probe.run(WORKING), replace(lab._probe, seed=1).run(WORKING)))


@pytest.mark.parametrize(
    ("proposed", "reason"),
    [
        (("DeprecateImport", "absent", "other"), "no_change"),
        (("ModifyConfigField", "TrainingArguments", "logging_steps", "1"), "does_not_break"),
        (("ModifyConfigField", "TrainingArguments", "learning_rate", "0.5"), "does_not_break"),
        (("ModifyConfigField", "TrainingArguments", "learning_rate", "fast"), "unrecoverable"),
        (("ModifyConfigField", "TrainingArguments", "eval_strategy", "sometimes"), "unrecoverable"),
        (("ChangeArgumentSignature", "TrainingArguments", "max_steps", "max_iters", "100"), "unrecoverable"),
        (("ChangeArgumentSignature", "TrainingArguments", "eval_steps", "foo", ""), "unrecoverable"),
        (("ChangeTokenizerBehavior", "max_length", "8", "max_length", "long"), "unrecoverable"),
        (("RenameApiCall", "set_seed", "exit"), "malformed"),
    ],
)
def test_invalid_proposals_have_a_reason(lab, proposed, reason):
    result = lab.inject(WORKING, reply(*proposed))
    assert (type(result), result.reason) == (Invalid, reason)


def test_off_category_and_unfit_scripts(lab):
    assert lab.inject(WORKING, reply("RenameApiCall", "train", "fit"), category="import_drift").reason == "off_category"
    with pytest.raises(DataError, match="mine cannot be a reference: run a second time"):
        lab.inject(WORKING.replace(SEED, "import os\nset_seed(int.from_bytes(os.urandom(3)))\n"), "", name="mine")


def test_a_users_own_primitive(lab, monkeypatch):
    monkeypatch.setattr(primitives_module, "_registered", dict(primitives()))
    register(
        Primitive(
            "RenameSplit",
            "dataset_drift",
            {"name": "name"},
            "renames a split",
            lambda source, name: source.replace('["test"]', f'["{name}"]'),
        )
    )
    task = lab.inject(WORKING, reply("RenameSplit", "validation"))
    assert lab.grader.grade(task, task.gold).outcome == "resolved"


def test_prompts(task):
    lines = task.files["train.py"].split("\n")
    compact, full = repair_prompt(task, compact=True), repair_prompt(task, hint=True)
    shown = re.findall(r"(?m)^(\d+) \| (.*)", compact)
    assert [text.strip() for _, text in shown] == ['evaluation_strategy="steps",']
    assert all(lines[int(number) - 1] == text for number, text in shown)
    assert all(part in full for part in ("transformers 5.", "api_drift", "Traceback", lines[0]))
    assert "api_drift" not in repair_prompt(task)
    assert "Try: eval_strategy, " in compact
    assert "that exist: eval_strategy, " in full
    assert not any("eval_strategy" in repair_prompt(task, compact=view, evidence=False) for view in (True, False))


@pytest.mark.parametrize("name", scripts())
def test_every_bundled_script_trains_the_same_way_twice_and_can_be_broken(lab, name):
    task = lab.inject(scripts()[name], reply("DeprecateImport", "datasets", "datasets.legacy"), name=name)
    assert task.statement.endswith("No module named 'datasets.legacy'")


@pytest.mark.parametrize("pair", list(real_pairs()), ids=lambda pair: pair.name)
def test_every_real_pair_is_resolved_by_its_fixes_and_not_by_a_deletion(lab, pair):
    task = lab.from_pair(pair)
    assert (
        task.extra["silent"]
        == pair.name.startswith("silent_")
        == task.statement.startswith("The script raises no error")
    )
    assert "site-packages" not in task.statement
    for fixed in pair.fixed:
        assert lab.grader.grade(task, diff(task.files, {"train.py": fixed})).outcome == "resolved"
    if set(pair.fixed[0].split("\n")) - set(lines := pair.old.split("\n")):  # the fix is more than a deletion
        failing = {lines[int(number) - 1] for number in re.findall(r'"train.py", line (\d+)', task.statement)[-1:]}
        for gone in filter(None, (failing, set(lines) - set(pair.fixed[0].split("\n")))):
            script = "\n".join(line for line in lines if line not in gone)
            assert lab.grader.grade(task, diff(task.files, {"train.py": script})).outcome != "resolved"


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.long
def test_import_then_score_from_the_command_line(tmp_path):
    for name, old, (fixed, *_) in real_pairs():
        if name in ("trainer_tokenizer", "silent_load_dtype"):
            (tmp_path / f"{name}.old.py").write_text(old)
            (tmp_path / f"{name}.fixed.py").write_text(fixed)
    for name in ("control.old.py", "control.fixed.py"):
        (tmp_path / name).write_bytes(WORKING.replace("\n", "\r\n").encode("utf-8-sig"))
    done = mendgym("drift", "import", tmp_path, "-o", tmp_path / "t.jsonl", "-j", 1)
    assert "Skipped control: the old script already trains like the fixed one" in done.stderr
    silent, loud = load_tasks(tmp_path / "t.jsonl")
    assert (silent.id, loud.id, list(loud.files)) == ("silent_load_dtype", "trainer_tokenizer", ["train.py"])
    idle = diff(silent.files, {"train.py": silent.files["train.py"] + "x = 1\n"})
    replies = [
        {"instance_id": t.id, "completion": text}
        for t, text in ((loud, loud.gold), (silent, silent.gold), (silent, idle))
    ]
    mendgym(
        "score",
        tmp_path / "t.jsonl",
        write_rows(tmp_path / "r.jsonl", replies),
        "--run",
        "-j",
        1,
        "-o",
        tmp_path / "s.jsonl",
    )
    assert [row["outcome"] for row in read_rows(tmp_path / "s.jsonl")] == ["resolved", "resolved", "diverged"]
    (tmp_path / "control.old.py").unlink()
    assert (
        "control.old.py is missing" in mendgym("drift", "import", tmp_path, "-o", tmp_path / "u.jsonl", status=2).stderr
    )


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.long
def test_generate_from_a_users_script_and_resume(tmp_path):
    (tmp_path / "mine.py").write_text(WORKING)
    for flags in (("-n", 3), ("-n", 10, "--resume")):
        mendgym("drift", "generate", tmp_path / "mine.py", "-o", tmp_path / "t.jsonl", "-j", 1, "--no-suffix", *flags)
    tasks = list(load_tasks(tmp_path / "t.jsonl"))
    assert len({task.files["train.py"] for task in tasks}) == 10
    assert "_DEPRECATED" not in (tmp_path / "t.jsonl").read_text()
