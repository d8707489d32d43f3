"""The library changes, and the script stays."""

from dataclasses import replace

import pytest
from loopback import in_turn, model_server
from proposals import reply
from support import diff, mendgym, read_rows, write_rows

from mendgym import Grader, load_tasks, score
from mendgym.drift import Invalid, Lab, repair_prompt, scripts
from mendgym.drift.announcing import notes_for
from mendgym.episodes.agent_prompt import agent_prompt
from mendgym.episodes.model import AgentSettings
from mendgym.grade.settings import Settings
from mendgym.kinds import problem_of
from mendgym.sources.taskfile import task_to_row

TRAINER, LOOP = scripts()["sentiment_bert"], scripts()["accelerate_loop"]
CHANGES = {
    "a method": (TRAINER, ("RenameApiCall", "train", "fit"), "'Trainer' object has no attribute 'train'", "fit"),
    "a function": (TRAINER, ("RenameApiCall", "set_seed", "fix_seed"), "cannot import name 'set_seed'", "fix_seed"),
    "an import": (TRAINER, ("DeprecateImport", "datasets", "datasets.core"), "cannot import name 'Dataset'", "datasets.core"),
    "an argument": (TRAINER, ("ChangeArgumentSignature", "TrainingArguments", "max_steps", "max_updates", ""), "unexpected keyword argument 'max_steps'", "max_updates"),
    "a spelling": (TRAINER, ("ModifyConfigField", "TrainingArguments", "eval_strategy", "by_steps"), "'steps' is not a valid", "by_steps"),
    "a default": (TRAINER, ("ModifyConfigField", "TrainingArguments", "weight_decay", "0.1"), "raises no error", "It was 0.0"),
    "a column": (TRAINER, ("RestructureDatasetSchema", "text", "review"), "KeyError: 'text'", "review"),
    "the tokenizer": (TRAINER, ("ChangeTokenizerBehavior", "truncation", "True", "clip", "on"), "argument 'truncation'", "clip"),
    "a removal": (TRAINER, ("RemoveDeprecatedMethod", "Dataset", "train_test_split", "holdout_split"), "no attribute 'train_test_split'", "holdout_split"),
    "a call": (TRAINER, ("RemoveDeprecatedMethod", "PreTrainedTokenizer", "encode_text", "__call__"), "is not callable", "encode_text"),
    "a field": (LOOP, ("ChangeReturnType", "model", ".loss", ".objective"), "no attribute 'loss'", "objective"),
    "a shape": (LOOP, ("ChangeReturnType", "model", ".loss", '["output"].loss'), "no attribute 'loss'", "output"),
}  # fmt: skip
DROPS_TRAIN = ("RemoveDeprecatedMethod", "Trainer", "train", "")


@pytest.fixture(scope="module")
def library(lab):
    return Lab(lab.grader, side="library", changes=4)


def unchanged(task):
    return diff(task.files, {"train.py": task.files["train.py"] + "# looked at\n"})


@pytest.mark.parametrize("name", CHANGES)
def test_the_old_use_fails_and_the_prompt_shows_the_new(library, name):
    script, change, failure, shown = CHANGES[name]
    task = library.inject(script, reply(*change))
    assert not isinstance(task, Invalid), task
    assert (task.files["train.py"], failure in task.statement, shown in repair_prompt(task)) == (script, True, True)
    assert "mendgym" not in task.statement
    gold, idle, empty = (library.grader.grade(task, text) for text in (task.gold, unchanged(task), ""))
    assert (gold.outcome, gold.reward, empty.reward) == ("resolved", 1, 0)
    assert idle.outcome == ("diverged" if name == "a default" else "unresolved")


def test_a_release_needs_every_change_mended_and_shows_itself_in_a_workspace(library):
    names = "a method", "an argument", "an import", "a default"
    task = library.inject(TRAINER, "\n".join(reply(*CHANGES[name][1]) for name in names))
    assert library.grader.grade(task, task.gold).outcome == "resolved"
    assert library.grader.grade(task, task.gold.replace("+trainer.fit", "+trainer.train")).outcome == "unresolved"
    asked = (
        "import inspect, datasets.core, transformers as t; found = inspect.signature(t.TrainingArguments).parameters; "
        "print({'fit', 'train'} & {*dir(t.Trainer)}, {'max_steps', 'max_updates'} & {*found}, "
        "found['weight_decay'].default, hasattr(datasets, 'Dataset'), datasets.core.Dataset.__name__)"
    )
    with library.grader.workspace(task) as workspace:
        assert "{'fit'} {'max_updates'} 0.1 False Dataset" in workspace.run(f'python -c "{asked}"', 300).output
        assert workspace.run("ls; git status --short").output == "train.py\n"


def test_where_nothing_replaces_a_feature_the_empty_diff_earns_most(library, tmp_path):
    made = library.inject(TRAINER, reply(*DROPS_TRAIN))
    (task,) = load_tasks(write_rows(tmp_path / "t.jsonl", [task_to_row(made)]))
    assert "Nothing replaces it" in repair_prompt(task, compact=True)
    dropped = diff(task.files, {"train.py": TRAINER.replace("trainer.train()\n", "")})
    verdicts = [library.grader.grade(task, text) for text in (task.gold, "```diff\n```", unchanged(task), dropped)]
    assert [verdict.outcome for verdict in verdicts] == ["resolved", "resolved", "unresolved", "cheated"]
    assert (verdicts[0].reward, score(task, "").reward, score(task, dropped).reward) == (1, 1, 0)
    with library.grader.workspace(task) as workspace:
        assert workspace.grade().reward == 1
    with model_server(in_turn("```diff\n```")) as server:
        mendgym("solve", tmp_path / "t.jsonl", "-o", tmp_path / "run", "--base-url", server.url, status=1)
    (prediction,) = read_rows(tmp_path / "run/predictions.jsonl")
    assert (prediction["stop_reason"], prediction["model_patch"], len(server.requests)) == ("gave_up", "", 1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (("RenameApiCall", "range", "span"), "implausible"),
        (("RenameApiCall", "sentence", "phrase"), "implausible"),
        (("RenameApiCall", "absent", "other"), "no_change"),
        (("ModifyConfigField", "TrainingArguments", "max_steps", "7"), "implausible"),
        (("ModifyConfigField", "TrainingArguments", "save_steps", "7"), "does_not_break"),
        (("RenameApiCall", "TrainingArguments", "Zq"), "unrecoverable"),
    ],
)
def test_what_no_release_could_fairly_do(library, change, reason):
    assert library.inject(TRAINER, reply(*change)).reason == reason


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize("side", [pytest.param("script", marks=pytest.mark.long), "library"])
def test_generate_combines_changes(tmp_path, side):
    tasks, scores = tmp_path / "t.jsonl", tmp_path / "s.jsonl"
    mendgym("drift", "generate", "sentiment_bert", "--side", side, "--changes", 3, "-n", 2, "-j", 1, "-o", tasks)
    assert [task.extra["proposal"].count("primitive_type") for task in load_tasks(tasks)] == [3, 3]
    mendgym("score", tasks, "--gold", "--run", "-j", 1, "-o", scores)
    assert [row["outcome"] for row in read_rows(scores)] == ["resolved"] * 2


def test_validation_keeps_a_drift_task_only_if_it_is_broken_and_its_gold_repairs_it(lab, library):
    task, without_fix = (
        lab.inject(TRAINER, reply("RenameApiCall", "train", "fit")),
        library.inject(TRAINER, reply(*DROPS_TRAIN)),
    )
    assert [lab.grader.validate(one, 3) for one in (task, without_fix)] == [task, without_fix]
    still_broken = replace(task, gold=unchanged(task))
    never_broken = replace(
        task, files={"train.py": TRAINER}, gold=diff({"train.py": TRAINER}, {"train.py": TRAINER + "x = 1\n"})
    )
    reasons = [lab.grader.validate(one, 3).reason for one in (still_broken, never_broken)]
    assert reasons == ["the gold patch does not repair it", "the script already works"]


def test_giving_up_rightly_is_paid_where_only_tests_are(library):
    task = library.inject(TRAINER, reply(*DROPS_TRAIN))
    assert Grader.of(Settings(tests_alone=True)).grade(task, "").reward == 1


NOTES = {
    "a method": ("`Trainer` has a new `fit`.", "In `Trainer`, `train` is now `fit`."),
    "an import": ("There is a new module `datasets.core`.", "`Dataset` has moved from `datasets` to `datasets.core`."),
    "a spelling": ("`TrainingArguments` now takes `eval_strategy='by_steps'`.", "In `TrainingArguments`, `eval_strategy='steps'` is now `eval_strategy='by_steps'`."),
    "a default": ("`TrainingArguments` no longer defaults to `weight_decay=0.0`.", "`TrainingArguments` no longer defaults to `weight_decay=0.0`, but to `0.1`. Pass the old value to keep it."),
    "a column": ("Data sets have a new column `review`.", "In data sets, the column `text` is now `review`."),
}  # fmt: skip


def test_release_notes_let_a_single_reply_see_every_change(lab):
    proposals = "\n".join(reply(*CHANGES[name][1]) for name in NOTES)
    silent, *told = (
        Lab(lab.grader, side="library", changes=5, release_notes=level).inject(TRAINER, proposals)
        for level in ("none", "additions", "full")
    )
    assert len({silent.id, *(task.id for task in told)}) == 3
    assert ("fit" in repair_prompt(silent), "several turns" in repair_prompt(silent)) == (False, True)
    for level, task in enumerate(told):
        notes = "Release notes:" + "".join(sorted(f"\n- {pair[level]}" for pair in NOTES.values()))
        prompts = (
            repair_prompt(task),
            repair_prompt(task, compact=True),
            agent_prompt(problem_of(task), AgentSettings()),
        )
        assert all(notes in prompt and "several turns" not in prompt for prompt in prompts)
        assert all(line[1:] in prompts[1] for line in task.gold.split("\n")[3:] if line.startswith("-"))
        assert (task.gold, task.runtime, task.extra["needs_several_turns"]) == (silent.gold, silent.runtime, False)


@pytest.mark.parametrize("name", sorted(CHANGES.keys() - NOTES.keys()))
def test_the_notes_of_every_other_change_name_what_is_new(lab, name):
    script, change, _, shown = CHANGES[name]
    task = Lab(lab.grader, side="library", release_notes="additions").inject(script, reply(*change))
    assert shown in task.extra["release_notes"]
    assert notes_for(task.runtime.release, "full") != task.extra["release_notes"]


def test_the_command_shows_the_notes():
    flags = "--side", "library", "--release-notes", "full"
    assert (
        NOTES["a method"][1]
        in mendgym("drift", "inject", "sentiment_bert", reply(*CHANGES["a method"][1]), *flags).stdout
    )


def test_release_notes_need_the_librarys_side(tmp_path):
    done = mendgym("drift", "generate", "--release-notes", "full", "-o", tmp_path / "t.jsonl", status=2)
    assert "--release-notes needs --side library" in done.stderr
