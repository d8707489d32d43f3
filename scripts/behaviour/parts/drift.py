"""Script tasks through `drift.Lab`: the tasks, their prompts, the verdicts on repairs, and the generator's pay."""

from behaviour.harness import diff, edit, keep, proposal
from mendgym import Task, drift

SCRIPT = "train.py"
RENAME = proposal("RenameApiCall", old_name="train", new_name="fit")
ARGUMENT = proposal(
    "ChangeArgumentSignature",
    function_name="TrainingArguments",
    removed_arg="eval_steps",
    added_arg="eval_interval",
    added_value="",
)
SEED = proposal("RenameApiCall", old_name="set_seed", new_name="fix_seed")
SPELLINGS = [("set_seed", "fix_seed"), ("eval_steps", "eval_interval"), ("trainer.train(", "trainer.fit(")]
PROPOSALS = {
    "script": {
        "rename": RENAME,
        "several": f"{SEED}\n{ARGUMENT}\n{RENAME}",
        "import": proposal("DeprecateImport", old_module="datasets", new_module="datasets.core"),
        "column": proposal("RestructureDatasetSchema", old_column="text", new_column="texts"),
        "malformed": "Rename something.",
        "no change": proposal("RenameApiCall", old_name="absent", new_name="fit"),
        "implausible": proposal("RenameApiCall", old_name="len", new_name="size"),
    },
    "library": {
        "several": f"{SEED}\n{ARGUMENT}\n{RENAME}",
        "no fix": proposal("RemoveDeprecatedMethod", class_name="Trainer", method_name="train", replacement=""),
        "silent": proposal(
            "ModifyConfigField", config_class="TrainingArguments", field_name="weight_decay", new_value="20.0"
        ),
    },
}


def record() -> None:
    script = drift.scripts("train")["sentiment_bert"]
    with drift.Lab() as lab:
        for side, proposals in PROPOSALS.items():
            for category in ("api_drift", "import_drift", "config_drift", "dataset_drift", "tokenizer_drift"):
                keep(f"{side} {category} prompt", drift.generator_prompt(script, category, lab.versions, side=side))
            keep(f"{side} prompt", drift.generator_prompt(script, "api_drift", lab.versions, side=side, changes=3))
            breaker = drift.Lab(lab.grader, side=side, changes=3)
            made = {name: breaker.inject(script, reply) for name, reply in proposals.items()}
            for name, task in made.items():
                _keep_task(f"{side} {name}", task)
            for formula in ("mendgym", "ssr", "absolute-zero", "r-zero", "verifiers"):
                rewards = drift.generator_rewards(list(made.values()), [0.25] * len(made), formula=formula)
                keep(f"{side} {formula} rewards", rewards)
            _grade_several(lab, side, made["several"])
            if side == "script":
                _grade_one(lab, made["rename"])
            else:
                _grade_without_a_trace_or_fix(lab, made["silent"], made["no fix"])


def _keep_task(name: str, task: Task | drift.Invalid) -> None:
    if isinstance(task, drift.Invalid):
        keep(name, [task.reason, task.detail])
        return
    keep(name, {"id": task.id, "statement": task.statement, "gold": task.gold, "extra": dict(task.extra)})
    keep(f"{name} prompt", drift.repair_prompt(task))
    keep(f"{name} compact prompt", drift.repair_prompt(task, compact=True, hint=True))


def _grade(lab: drift.Lab, name: str, task: Task, replies: dict[str, str]) -> None:
    for reply_name, reply in ({"gold": task.gold, "empty": "```diff\n```", "prose": "No idea."} | replies).items():
        keep(f"{name}: {reply_name}", lab.grader.grade(task, reply).to_row())


def _grade_one(lab: drift.Lab, task: Task) -> None:
    fix = ("trainer.fit()", "trainer.train()")
    edits = {
        "wordy": [fix, ("set_seed(0)", "SEED = 0\nset_seed(SEED)")],
        "crashing": [("trainer.fit()", "trainer.run()")],
        "syntax error": [("trainer.fit()", "trainer.train(")],
        "diverging": [fix, ("5e-3", "1e-3")],
        "fewer steps": [fix, ("max_steps=4", "max_steps=2")],
        "deleted": [("trainer.fit()\n", "")],
        "swallowed": [("trainer.fit()", "try:\n    trainer.fit()\nexcept Exception:\n    pass")],
        "exiting": [("trainer.fit()", "raise SystemExit")],
        "patched library": [("trainer.fit()", "Trainer.fit = Trainer.train\ntrainer.fit()")],
    }
    replies = {name: edit(task.files, SCRIPT, *replacements) for name, replacements in edits.items()}
    _grade(lab, "script rename", task, replies | {"other file": diff({}, {"sitecustomize.py": "import os\n"})})
    keep("script rename: cut off", lab.grader.grade(task, task.gold, cut_off=True).to_row())


def _grade_several(lab: drift.Lab, side: str, task: Task) -> None:
    first, second, third = SPELLINGS if side == "library" else [(new, old) for old, new in SPELLINGS]
    edits = {"one": [first], "two": [first, third], "wrong guess": [(first[0], "put_seed"), second]}
    _grade(lab, f"{side} several", task, {name: edit(task.files, SCRIPT, *pairs) for name, pairs in edits.items()})
    with lab.grader.workspace(task) as workspace:
        result = workspace.run("ls -A; sed -i s/{}/{}/ train.py".format(*first))
        keep(f"{side} workspace", [result.output, workspace.diff(), workspace.grade().to_row()])


def _grade_without_a_trace_or_fix(lab: drift.Lab, silent: Task, no_fix: Task) -> None:
    _grade(lab, "library silent", silent, {"idle": edit(silent.files, SCRIPT, ("seed=1", "seed=0 + 1"))})
    _grade(lab, "library no fix", no_fix, {"guess": edit(no_fix.files, SCRIPT, ("trainer.train(", "trainer.fit("))})
