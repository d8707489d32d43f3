"""Script tasks on the command line: the rows of drift, prompt and score, TRL's data sets, and the solver's requests."""

from pathlib import Path

from behaviour.harness import (
    EXAMPLES,
    Row,
    call,
    edit,
    keep,
    keep_rows,
    mendgym,
    proposal,
    solve,
    write_files,
    write_rows,
)
from mendgym import drift, load_tasks
from mendgym.integrations.trl import Reward, dataset

SCRIPT = "train.py"
CHANGES = (
    proposal("RenameApiCall", old_name="set_seed", new_name="fix_seed"),
    proposal("RenameApiCall", old_name="train", new_name="fit"),
)
FIRST, SECOND = ("set_seed", "fix_seed"), ("trainer.train(", "trainer.fit(")


def record() -> None:
    tasks = _make_tasks()
    write_rows("tasks.jsonl", tasks)
    variants = {"plain": "", "compact": "--compact", "hint": "--hint", "bare": "--no-evidence"}
    for name, flags in (variants | {"all": "--compact --hint --no-evidence"}).items():
        mendgym(f"prompt tasks.jsonl -o {name}-prompts.jsonl {flags}")
        keep_rows(f"{name}-prompts.jsonl")
    for name, flags in {"similarity": "", "runs": "--run"}.items():
        mendgym(f"score tasks.jsonl --gold -o {name}.jsonl -j 1 {flags}")
        keep_rows(f"{name}.jsonl")
    _trl()
    _solve()


def _make_tasks() -> list[Row]:
    script = drift.scripts("train")["sentiment_bert"]
    old = script.replace("eval_strategy", "evaluation_strategy")
    write_files("pairs", {"strategy.old.py": old, "strategy.fixed.py": script})
    mendgym("drift import pairs -o pair.jsonl -j 1")
    mendgym("drift generate -n 2 -o seeded.jsonl -j 1")
    mendgym("drift inject sentiment_bert", "\n".join(CHANGES), "--side=library", "--changes=2", "-o", "library.jsonl")
    return [*keep_rows("pair.jsonl"), *keep_rows("seeded.jsonl"), *keep_rows("library.jsonl")]


def _trl() -> None:
    Path("mixed.jsonl").write_text((EXAMPLES / "tasks.jsonl").read_text() + Path("library.jsonl").read_text())
    variants = {"chat": {}, "agent": {"agent": True}, "short": {"chat": False, "compact": True, "evidence": False}}
    for name, options in variants.items():
        for row in dataset("mixed.jsonl", **options):
            keep(f"trl {name} {row['instance_id']}", row)
    rows, golds = dataset("mixed.jsonl"), [task.gold for task in load_tasks("mixed.jsonl")]
    keep("trl rewards", Reward()(prompts=list(rows["prompt"]), completions=golds, task=list(rows["task"])))


def _solve() -> None:
    files = next(load_tasks("library.jsonl")).files
    replies = [
        "<show>Trainer</show>",
        edit(files, SCRIPT, ("set_seed", "put_seed")),
        edit(files, SCRIPT, FIRST),
        edit(files, SCRIPT, FIRST, (SECOND[0] + ")", "print()")),
        edit(files, SCRIPT, FIRST, SECOND),
    ]
    solve("whole", "library.jsonl", replies=replies)
    files = next(load_tasks("pair.jsonl")).files
    replies = [edit(files, SCRIPT, ("evaluation_strategy", name)) for name in ("strategy", "eval_strategy")]
    solve("compact", "pair.jsonl --compact", replies=["No idea.", *replies])
    turns = [
        call("bash", command="ls -A; sed -i s/set_seed/fix_seed/ train.py"),
        call("submit"),
        call("bash", command="sed -i 's/set_seed/fix_seed/; s/trainer.train/trainer.fit/' train.py"),
        call("submit"),
    ]
    solve("agent", "library.jsonl --agent", replies=turns)
