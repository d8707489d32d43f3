"""What a release offers or stores must keep working. Add to these pins and samples; never change them."""

import hashlib
import inspect
import shutil
import subprocess
import sys

from loopback import in_turn, model_server
from support import DATA, EXAMPLES, mendgym, read_rows, write_rows

import mendgym as package
from mendgym import Verdict, drift, load_tasks, score
from mendgym.drift.corpus import real_index, scripts
from mendgym.integrations import trl, verl

FORMATS = DATA / "formats"
PUBLIC = {
    package: {
        "apply_reply": "files reply strict",
        "load_tasks": "path clones",
        "score": "task reply shaping strict",
        "score_baseline": "name task reply",
        "repair_prompt": "task max_tokens count_tokens",
        "Grader": "sandbox python image mounts limits rules shaping strict",
        "Limits": "timeout_s memory_mb processes disk_mb output_bytes",
        "Shaping": "power exact_bonus format_penalty repair_cost",
        "Runtime": "runner command targets report protected references python build image workdir",
        "Task": "id statement gold files repo base_commit clone test_patch fail_to_pass pass_to_pass runtime extra",
        "Verdict": "outcome similarity reward detail parts repairs patch from_diffs results violations output",
        "Repair": "kind path detail",
        "Result": "id status message",
        **dict.fromkeys(["Applied", "DataError", "MendgymError", "Outcome", "PatchError"]),
    },
    drift: {
        "Curriculum": "categories seed",
        "Invalid": "reason detail",
        "Lab": "grader suffix",
        "Primitive": "name category parameters effect edit",
        "generator_prompt": "script category versions",
        "generator_rewards": "results solve_rates recent formula",
        "proposal_schema": "",
        "register": "primitive",
        "repair_prompt": "task hint compact",
        "scripts": "split",
    },
    trl: {"dataset": "tasks clones max_tokens chat compact", "Reward": "workers settings"},
    verl: {"compute_score": "data_source solution_str ground_truth extra_info kwargs"},
}


def test_the_public_names_and_their_parameters():
    for module, names in PUBLIC.items():
        assert set(module.__all__) == names.keys()
        for name, parameters in names.items():
            assert parameters is None or " ".join(inspect.signature(getattr(module, name)).parameters) == parameters


def test_importing_loads_nothing_heavy():
    code = "import sys, mendgym.drift, mendgym.cli.solve, mendgym.cli.export, mendgym.cli.serve, mendgym.cli.report, mendgym.cli.train, mendgym.integrations.trl; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "datasets", "pyarrow", "ray", "openenv"} & set(loaded)


def test_version_1_tasks_scores_and_curricula_open():
    (task,) = load_tasks(FORMATS / "task-1.jsonl")
    assert (task.id, len(task.pass_to_pass), score(task, task.gold).similarity) == ("median", 2, 1)
    verdicts = [Verdict.from_row(row) for row in read_rows(FORMATS / "score-1.jsonl")]
    assert [(v.outcome, len(v.repairs), len(v.results)) for v in verdicts] == [
        ("resolved", 0, 3),
        ("resolved", 2, 3),
        ("unresolved", 0, 3),
    ]
    assert drift.Curriculum.load(FORMATS / "curriculum-1.json").solve_rates() == {"a": 0.5, "b": None}


def test_a_version_1_run_log_resumes(tmp_path, bubblewrap):
    shutil.copy(FORMATS / "run-1/log.jsonl", tmp_path)
    with model_server(in_turn("")) as server:
        mendgym("solve", FORMATS / "task-1.jsonl", "-o", tmp_path, "--base-url", server.url, "--no-test-generation")
    assert not server.requests
    assert read_rows(tmp_path / "predictions.jsonl") == read_rows(FORMATS / "run-1/predictions.jsonl")


def test_version_1_scores_resume(tmp_path, bubblewrap):
    stored = shutil.copy(FORMATS / "score-1.jsonl", tmp_path)
    replies = write_rows(tmp_path / "replies.jsonl", read_rows(EXAMPLES / "replies.jsonl")[:4])
    mendgym("score", FORMATS / "task-1.jsonl", replies, "--run", "--resume", "-o", stored)
    assert read_rows(tmp_path / "score-1.jsonl")[:-1] == read_rows(FORMATS / "score-1.jsonl")


def test_the_bundled_training_data_is_what_stored_runs_were_started_with():
    """A self-play run refuses to resume with other scripts or tasks, so changing these needs a migration."""
    real = [name for name, entry in real_index().items() if entry["split"] == "train"]
    assert hashlib.sha256(ascii((scripts("train"), real)).encode()).hexdigest()[:16] == "60b7732f831f4c00"
