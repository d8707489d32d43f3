"""What a release stored must keep opening. Add to these samples and hashes; never change them."""

import hashlib
import json
import re
import shutil
import tomllib
from contextlib import closing
from dataclasses import replace

import pytest
from loopback import in_turn, model_server
from support import DATA, EXAMPLES, ROOT, mendgym, read_rows, write_files, write_rows

from mendgym import DataError, Runtime, Task, Verdict, drift, load_tasks, score
from mendgym.drift.corpus import real_index, real_pairs, scripts
from mendgym.exports.swebench import predictions
from mendgym.formats.digests import (
    drift_task_id,
    function_draw,
    injected_task_id,
    injection_digest,
    score_inputs,
    score_key,
    slug,
)
from mendgym.formats.versions import FORMATS, SCORE, TASK
from mendgym.grade.settings import Settings
from mendgym.kinds.script.problem import from_script
from mendgym.runs.scoring import read_scores
from mendgym.runs.sifting import sift
from mendgym.solve.log import read_events
from mendgym.sources.replies import read_replies
from mendgym.sources.taskfile import digest_of, task_from_row
from mendgym.train.checkpoint import latest_checkpoint
from mendgym.train.config import load_config
from mendgym.train.data import Data, TaskSet
from mendgym.train.log import TrainingLog, flat_settings, read_log
from mendgym.train.transcripts import read_examples
from mendgym.verdict import REWARD_VERSION

SAMPLES = DATA / "formats"


def rows_of(path):
    if path.suffix == ".toml":
        return [tomllib.loads(path.read_text()).get("metadata", {})]
    return read_rows(path) if path.suffix in (".json", ".jsonl") and path.name != "adapter_config.json" else []


def test_every_version_of_every_format_has_a_sample_that_upgrades():
    rows = [row for path in SAMPLES.rglob("*") for row in rows_of(path)]
    stamps = {(key, row[key]) for row in rows for key in row if key.startswith("mendgym_")}
    assert stamps == {(stored.key, version) for stored in FORMATS for version in range(1, stored.version + 1)}
    for stored in FORMATS:
        for row in filter(stored.has_stamped, rows):
            assert stored.upgrade(row).keys() >= row.keys()


def test_the_docs_list_every_format_at_its_version():
    listed = re.findall(r"(?m)^\| `(mendgym_\w+)` \| (\d+) \|", (ROOT / "docs/formats.md").read_text())
    assert listed == [(stored.key, str(stored.version)) for stored in FORMATS]


@pytest.mark.parametrize(("stamp", "steps"), [(1, "abcd"), ("1", "abcd"), (2.0, "cd"), (3, "d")])
def test_a_row_gets_the_upgrades_from_its_own_version_on(stamp, steps):
    a, b, c, d = (lambda row, step=step: row | {"steps": row["steps"] + step} for step in "abcd")
    later = replace(TASK, version=3, upgrades={3: [d], 1: [a, b], 2: [c]})
    assert later.read({"mendgym_task": stamp, "steps": ""}, "here") == {"mendgym_task": 3, "steps": steps}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"mendgym_score": 99}, f"a score of version 99; this mendgym reads up to {SCORE.version}. Upgrade it"),
        ({"mendgym_task": 1, "mendgym_score": float("nan")}, "not a score, but a task"),
        ({"reward": 1}, "not a score, but a row without 'mendgym_score'"),
        ({"mendgym_score": "new"}, f"'mendgym_score' must be a version, such as {SCORE.version}, not 'new'"),
        ([1], "not a score, nor any JSON object"),
    ],
)
def test_a_row_that_cannot_be_read_is_refused_with_its_place(row, cause):
    with pytest.raises(DataError) as refused:
        SCORE.read(row, "s.jsonl, line 2")
    assert str(refused.value) == f"s.jsonl, line 2: {cause}."


@pytest.mark.parametrize(
    ("sample", "read"),
    [
        ("task-1.jsonl", load_tasks),
        ("score-1.jsonl", read_scores),
        ("score-1.jsonl", predictions),
        ("sft-1.jsonl", lambda path: read_examples(path, ["repair"], None)),
        ("skip-1/validated.jsonl", lambda path: sift([], path, "resume", workers=1)),
        ("skip-1/validated.skipped.jsonl", lambda path: sift([], path.with_name("validated.jsonl"), "resume", workers=1)),
        ("run-1/log.jsonl", read_events),
        ("train-1/log.jsonl", read_log),
        ("curriculum-1.json", drift.Curriculum.load),
        ("checkpoint-1/checkpoints/round-00001/state.json", lambda path: latest_checkpoint(path.parents[2])),
    ],
)  # fmt: skip
def test_each_reader_refuses_a_newer_version(tmp_path, sample, read):
    row = read_rows(SAMPLES / sample)[0]
    write_files(tmp_path, {sample: json.dumps(row | {next(iter(row)): 99}) + "\n"})
    with pytest.raises(DataError, match=rf"{re.escape(sample)}(, line 1)?: [\w' ]+ of version 99; .* Upgrade it\.$"):
        list(read(tmp_path / sample))


def test_version_1_tasks_scores_and_curricula_open():
    (task,) = load_tasks(SAMPLES / "task-1.jsonl")
    assert (task.id, len(task.pass_to_pass), score(task, task.gold).similarity) == ("median", 2, 1)
    verdicts = [Verdict.from_row(row) for row in read_rows(SAMPLES / "score-1.jsonl")]
    assert [(v.outcome, len(v.repairs), len(v.results)) for v in verdicts] == [
        ("resolved", 0, 3),
        ("resolved", 2, 3),
        ("unresolved", 0, 3),
    ]
    assert {(v.audit, v.suspicions, v.reward_version) for v in verdicts} == {("", (), 1)}
    assert drift.Curriculum.load(SAMPLES / "curriculum-1.json").solve_rates() == {"a": 0.5, "b": None}


def test_a_version_1_task_with_swe_smiths_bug_as_its_patch_gets_the_fix():
    (task,) = load_tasks(SAMPLES / "task-1-swe-smith.jsonl")
    assert task.gold.endswith("-    return sum(values)\n+    return sum(values) / len(values)\n")


def test_version_2_tasks_open_with_their_set_up_and_keep_their_hashes():
    tasks = list(load_tasks(SAMPLES / "task-2.jsonl"))
    assert [(digest_of(task), task.setup_patch[:10], score(task, task.gold).similarity) for task in tasks] == [
        ("163436155a67dc9d", "diff --git", 1),
        ("2be38b741e35e75f", "diff --git", 1),
    ]
    assert injected_task_id("a/b", "0123456789", [("m.py", 1, 2, ("é",))]) == "a__b-01234567-c1852f5cdf72"
    assert (
        injection_digest("c", 1, ["undo", "mutation"], ["pytest"], hides_tests=False, narrowing={"lines": 0})
        == "1c92806a1c1caaf4"
    )
    assert function_draw("a/b", "m.py::f") == pytest.approx(0.395737804)


def test_version_1_predictions_are_read_as_replies(tmp_path):
    (stored,) = read_rows(SAMPLES / "prediction-1.jsonl")
    old, newer = read_replies(write_rows(tmp_path / "p.jsonl", [stored, stored | {"mendgym_prediction": 99}]))
    assert (old.task_id, old.model, old.text, old.problem) == ("median", "gold", stored["model_patch"], "")
    assert "p.jsonl, line 2: a prediction of version 99" in newer.problem


def test_version_1_supervised_examples_open():
    (stored,) = read_rows(SAMPLES / "sft-1.jsonl")
    ((_, example),) = read_examples(SAMPLES / "sft-1.jsonl", ["repair"], None)
    assert (example.prompt, example.reply["content"]) == (stored["prompt"], stored["completion"][0]["content"])
    said = [message for row in read_rows(SAMPLES / "sft-1-agent.jsonl") for message in row["messages"]]
    answers = [
        example.reply["content"] for _, example in read_examples(SAMPLES / "sft-1-agent.jsonl", ["repair"], None)
    ]
    assert answers == [message["content"] for message in said if message["role"] == "assistant"]


def test_a_version_1_validation_resumes_without_trying_a_skipped_task_again(tmp_path, bubblewrap):
    folder = shutil.copytree(SAMPLES / "skip-1", tmp_path / "run")
    mendgym("validate", folder / "tasks.jsonl", "-o", folder / "validated.jsonl", "--resume")
    for name in ("validated.jsonl", "validated.skipped.jsonl"):
        assert (folder / name).read_bytes() == (SAMPLES / "skip-1" / name).read_bytes()


def assert_same_predictions(run, released):
    for row, old in zip(*(read_rows(folder / "predictions.jsonl") for folder in (run, released)), strict=True):
        assert row.items() >= old.items()


def test_a_version_1_run_log_resumes(tmp_path, bubblewrap):
    shutil.copy(SAMPLES / "run-1/log.jsonl", tmp_path)
    with model_server(in_turn("")) as server:
        mendgym("solve", SAMPLES / "task-1.jsonl", "-o", tmp_path, "--base-url", server.url, "--no-test-generation")
    assert not server.requests
    assert_same_predictions(tmp_path, SAMPLES / "run-1")


def test_a_version_1_run_of_an_agent_resumes(tmp_path, bubblewrap):
    shutil.copy(SAMPLES / "run-1-agent/log.jsonl", tmp_path)
    agent = "--agent", "--protocol", "text", "--no-test-generation"
    with model_server(in_turn("")) as server:
        mendgym("solve", EXAMPLES / "tasks.jsonl", "-o", tmp_path, "--base-url", server.url, *agent)
    assert not server.requests
    assert_same_predictions(tmp_path, SAMPLES / "run-1-agent")


def test_a_version_1_run_of_a_harness_resumes(tmp_path, bubblewrap):
    events = read_rows(SAMPLES / "run-1-harness/log.jsonl")
    write_rows(tmp_path / "log.jsonl", [event for event in events if event["kind"] not in ("attempt", "result")])
    harness = "--harness-command", events[0]["harness"]["command"], "--no-test-generation"
    with model_server(in_turn("")) as server:
        mendgym("solve", SAMPLES / "task-1.jsonl", "-o", tmp_path, "--base-url", server.url, *harness)
    assert not server.requests
    assert_same_predictions(tmp_path, SAMPLES / "run-1-harness")


def test_a_version_1_task_on_the_librarys_side_keeps_its_verdicts(lab):
    (task,) = load_tasks(SAMPLES / "task-1-library.jsonl")
    assert [lab.grader.grade(task, reply).outcome for reply in (task.gold, "")] == ["resolved", "abstained"]


def test_version_1_scores_resume(tmp_path, bubblewrap):
    stored = shutil.copy(SAMPLES / "score-1.jsonl", tmp_path)
    replies = write_rows(tmp_path / "replies.jsonl", read_rows(EXAMPLES / "replies.jsonl")[:4])
    mendgym("score", SAMPLES / "task-1.jsonl", replies, "--run", "--resume", "-o", stored)
    assert (tmp_path / "score-1.jsonl.reward-1").read_bytes() == (SAMPLES / "score-1.jsonl").read_bytes()
    assert [row["reward_version"] for row in read_rows(tmp_path / "score-1.jsonl")] == [REWARD_VERSION] * 4


def test_complete_scores_of_reward_2_resume_though_a_default_is_given_by_hand(tmp_path, bubblewrap):
    stored = shutil.copyfile(SAMPLES / "score-1-reward-2.jsonl", tmp_path / "s.jsonl")
    inputs = SAMPLES / "task-1.jsonl", SAMPLES / "run-1/predictions.jsonl"
    mendgym("score", *inputs, "--run", "--timeout", 300, "--resume", "-o", stored)
    assert stored.read_bytes() == (SAMPLES / "score-1-reward-2.jsonl").read_bytes()


def test_a_version_1_self_play_run_keeps_what_it_did_for_the_settings_that_it_lacks(tmp_path):
    """This fails at a new setting that has no upgrade, and at a setting that has gone."""
    shutil.copy(SAMPLES / "train-1/log.jsonl", tmp_path)
    stored = read_rows(tmp_path / "log.jsonl")[0]["settings"]
    (tmp_path / "run.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in stored.items()))

    def settings(*overrides):
        return flat_settings(load_config(tmp_path / "run.toml", overrides, log.started["settings"]))

    with closing(TrainingLog(tmp_path, print)) as log:
        assert (settings()["model.evidence"], settings()["repair.refills"]) == (False, 0)
        log.require_same(settings())
        with pytest.raises(DataError, match=r"another drift.changes \(1\)"):
            log.require_same(settings("drift.changes=2"))


def keys_of(value, prefix=""):
    """Each key at any depth, with the type of its value."""
    if isinstance(value, dict):
        return {key for name, inner in value.items() for key in keys_of(inner, f"{prefix}.{name}")}
    if isinstance(value, list):
        return {key for inner in value for key in keys_of(inner, f"{prefix}[]")}
    return {(prefix, type(value))}


@pytest.mark.parametrize(
    ("sample", "command", "written"),
    [
        ("prompt-1.jsonl", "prompt task-1.jsonl", "out.jsonl"),
        ("prediction-1.jsonl", "export score-1.jsonl --to predictions", "out.jsonl"),
        ("sft-1.jsonl", "export run-1 --to sft --scores score-1-reward-2.jsonl", "out.jsonl"),
        ("sft-1-agent.jsonl", "export run-1-agent --to sft --scores score-1-reward-2.jsonl", "out.jsonl"),
        ("tokens-1.jsonl", "export run-1-harness --to tokens --scores score-1-reward-2.jsonl", "out.jsonl"),
        ("harbor-1/task.toml", "export task-1.jsonl --to harbor", "out.jsonl/median/task.toml"),
    ],
)
def test_what_is_written_for_other_programs_still_has_the_released_keys(tmp_path, sample, command, written):
    mendgym(*command.split(), "-o", tmp_path / "out.jsonl", cwd=SAMPLES)
    read = (lambda path: tomllib.loads(path.read_text())) if sample.endswith(".toml") else read_rows
    assert keys_of(read(SAMPLES / sample)) <= keys_of(read(tmp_path / written))


EVERY_FIELD = Task(
    id="Café/1",
    statement="é \udce9",
    gold="g",
    files={"b.py": "2", "a.py": "1"},
    repo="a/b",
    base_commit="abc",
    clone="/clone",
    test_patch="t",
    fail_to_pass=("f",),
    pass_to_pass=("p", "q"),
    runtime=Runtime(runner="pytest", command=("-x",), build=True, timeout_s=9, env=("A=1", "B=2")),
    passing_patches=("o",),
    extra={"note": 1},
)


def test_the_digests_of_tasks():
    tasks = [*load_tasks(SAMPLES / "task-1.jsonl"), *load_tasks(SAMPLES / "task-1-library.jsonl"), EVERY_FIELD]
    assert [digest_of(task) for task in tasks] == ["6a548f6cb90df15c", "04d448a51ce986d9", "944705cbfd294633"]


def test_the_hashes_in_ids_and_names():
    assert task_from_row({"problem_statement": "é \udce9", "patch": "g"}).id == "task-f93911f78754cf60"
    assert drift_task_id("s", "print('é')\n") == "s-3fc6d83f99"
    assert drift_task_id("s", "print('é')\n", [("a",), ("b", "c")]) == "s-6df55e420b"
    assert slug(EVERY_FIELD.id) == "caf-1-72a176c1"


def test_the_hashes_in_stored_scores():
    assert score_key("settings", "Café/1", "é \udce9", REWARD_VERSION) == "e27717af1d59b12c"
    assert score_inputs(digest_of(EVERY_FIELD), cut_off=True) == "944705cbfd294633+"


SHAPING = "Shaping(power=1.0, exact_bonus=0.0, format_penalty=0.1, repair_cost=0.0)"
OTHER_SHAPING = "Shaping(power=1.0, exact_bonus=1.0, format_penalty=0.5, repair_cost=0.25)"


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"run": False}, f"_Judge(shaping={SHAPING}, strict=False, baseline=None, grader=None)"),
        ({"run": False, "baseline": "swe-rl"}, f"_Judge(shaping={SHAPING}, strict=False, baseline='swe-rl', grader=None)"),
        (
            {"mount": ["/a", "/b"], "timeout": 9.0, "strict": True},
            f"_Judge(shaping={SHAPING}, strict=True, baseline=None, grader=Grader(sandbox='bubblewrap', python='', image='', mounts=['/a', '/b'], limits=Limits(timeout_s=9.0, memory_mb=4096, processes=256, disk_mb=512, output_bytes=100000), rules='strict', shaping={SHAPING}, strict=True))",
        ),
        (
            {"all_tests": True, "build": True, "timeout": 300.0, "rules": "strict"},
            f"_Judge(shaping={SHAPING}, strict=False, baseline=None, grader=Grader(sandbox='bubblewrap', python='', image='', mounts=[], limits=Limits(timeout_s=300.0, memory_mb=4096, processes=256, disk_mb=512, output_bytes=100000), rules='strict', shaping={SHAPING}, strict=False)) all_tests=True build=True given=['timeout_s', 'rules']",
        ),
        (
            {"sandbox": "podman", "image": "img", "python": "/py", "memory_mb": 1, "disk_mb": 2, "processes": 3, "rules": "swe-bench", "exact_bonus": 1.0, "format_penalty": 0.5, "repair_cost": 0.25},
            f"_Judge(shaping={OTHER_SHAPING}, strict=False, baseline=None, grader=Grader(sandbox='podman', python='/py', image='img', mounts=[], limits=Limits(timeout_s=300.0, memory_mb=1, processes=3, disk_mb=2, output_bytes=100000), rules='swe-bench', shaping={OTHER_SHAPING}, strict=False))",
        ),
        (
            {"run": False, "settings": "choices.toml"},
            f"_Judge(shaping={SHAPING}, strict=False, baseline=None, grader=None) settings={{'repos': {{'a/b': {{'python': '3.9', 'packages': ['a']}}}}}}",
        ),
    ],
)  # fmt: skip
def test_the_resume_key_of_stored_scores(tmp_path, monkeypatch, options, key):
    write_files(tmp_path, {"choices.toml": '[repos."a/b"]\npython = "3.9"\npackages = ["a"]\n'})
    monkeypatch.chdir(tmp_path)
    assert Settings.from_options(options).resume_key() == key


@pytest.mark.parametrize(("names", "digest"), [(["a.py"], "bc68a7f063c23082"), (["a.py", "b.py"], "385663c37685c2ee")])
def test_the_digest_in_stored_solver_runs(tmp_path, names, digest):
    write_files(tmp_path, dict.fromkeys(names, "print('é')\n"))
    assert from_script(tmp_path / "a.py", (), 4).digest == digest


def test_the_digest_in_stored_training_runs():
    first, second = load_tasks(SAMPLES / "skip-1/tasks.jsonl")
    with closing(Data(TaskSet([first, second]), TaskSet([second]), {}, contents={"z": "é", "a": "2"})) as data:
        assert data.digest == "cde3d0c10a16fa69"
    with closing(Data(TaskSet([first]), TaskSet([]), {})) as data:
        assert data.digest == "274bcb3602cb7fb0"


def test_the_bundled_training_data_is_what_stored_runs_were_started_with():
    """A self-play run refuses to resume with other scripts or tasks, so changing these needs a migration."""
    real = [name for name, entry in real_index().items() if entry["split"] == "train"]
    assert hashlib.sha256(ascii((scripts("train"), real)).encode()).hexdigest()[:16] == "60b7732f831f4c00"
    assert hashlib.sha256(ascii([tuple(pair) for pair in real_pairs()]).encode()).hexdigest()[:16] == "96782cf5121d8126"
