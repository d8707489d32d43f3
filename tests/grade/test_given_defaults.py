"""A setting that the user gives outranks the task's own, even if it equals the default."""

import pickle
from dataclasses import replace

import pytest
from insides import executor_of
from support import diff, mendgym, read_rows, task_for, write_rows

from mendgym import DataError, Grader, Limits, Runtime
from mendgym.integrations.scoring import shared_grader
from mendgym.sources.taskfile import task_to_row
from mendgym.toolchains.running import limits_for
from mendgym.train.config import load_config
from mendgym.train.log import flat_settings

OWN = Runtime(timeout_s=7, memory_mb=700, disk_mb=70, processes=17)
DEFAULTS = {"timeout_s": 300, "memory_mb": 4096, "disk_mb": 512, "processes": 256}
TESTS = """import pytest, calc
def test_fixed(): assert calc.X == 2
def test_kept():
    if calc.Y != 1: pytest.skip()
"""
BASE = {"calc.py": "X = 1\nY = 1\n"}


def limits_under(grader, runtime=OWN, derived_s=0):
    return {name: getattr(limits_for(executor_of(grader), runtime, derived_s), name) for name in DEFAULTS}


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_limit(name):
    tasks = {name: getattr(OWN, name) for name in DEFAULTS}
    given = {name: DEFAULTS[name]}
    assert limits_under(Grader(limits=Limits(**given))) == tasks | given
    assert limits_under(shared_grader({name.removesuffix("_s"): DEFAULTS[name]})) == tasks | given
    assert limits_under(Grader()) == limits_under(shared_grader({})) == tasks


def test_a_timeout_outranks_the_one_that_the_gold_suggests():
    graders = Grader(), Grader(limits=Limits(timeout_s=300))
    assert [limits_under(grader, Runtime(), 30)["timeout_s"] for grader in graders] == [30, 300]


def test_copies_remember_what_was_given():
    grader = Grader(limits=replace(Limits(memory_mb=4096), disk_mb=9))
    copy = pickle.loads(pickle.dumps(grader)).settings
    assert copy.limits.given == {"memory_mb": 4096, "disk_mb": 9}
    assert (copy.limits.timeout_s, copy.rules, Limits()) == (300, "strict", Limits(**DEFAULTS))


def test_a_training_recipe(tmp_path):
    (tmp_path / "run.toml").write_text("[drift]\n[sandbox.limits]\nmemory_mb = 4096\n")
    config = load_config(tmp_path / "run.toml")
    assert config.sandbox.limits.given == {"memory_mb": 4096}
    stored = flat_settings(config)
    assert [repr(stored[f"sandbox.limits.{name}"]) for name in DEFAULTS] == ["300.0", "4096", "512", "256"]


def test_a_configuration_of_verifiers_that_is_saved_and_reloaded():
    from mendgym.integrations.verifiers.repair import ScoringConfig, grader_of

    config = ScoringConfig.model_validate_json(ScoringConfig(timeout=300).model_dump_json())
    assert grader_of(config).settings.limits.given == {"timeout_s": 300}
    assert "rules" not in grader_of(config.model_copy(update={"run": True})).settings.resume_key().partition("given")[2]


def test_the_rules_as_a_flag_and_on_resuming(tmp_path, bubblewrap):
    tests = {"fail_to_pass": ("test_calc.py::test_fixed",), "pass_to_pass": ("test_calc.py::test_kept",)}
    tests |= {"test_patch": diff({}, {"test_calc.py": TESTS}), "runtime": Runtime(rules="swe-bench")}
    tasks = write_rows(tmp_path / "t.jsonl", [task_to_row(task_for(BASE, {"calc.py": "X = 2\nY = 1\n"}, **tests))])
    skips = {"instance_id": "t", "model_patch": diff(BASE, {"calc.py": "X = 2\nY = 0\n"})}
    score = "score", tasks, write_rows(tmp_path / "r.jsonl", [skips]), "--run", "-o"
    mendgym(*score, tmp_path / "own.jsonl")
    mendgym(*score, tmp_path / "strict.jsonl", "--rules", "strict")
    assert [read_rows(tmp_path / f"{name}.jsonl")[0]["outcome"] for name in ("own", "strict")] == [
        "resolved",
        "unresolved",
    ]
    for flag in (["--rules", "strict"], ["--timeout", "300"]):
        assert (
            "other replies or settings" in mendgym(*score, tmp_path / "own.jsonl", "--resume", *flag, status=2).stderr
        )


def test_shaping_beside_a_published_formula(tmp_path):
    assert shared_grader({"baseline": "swe-rl"}).settings.baseline == "swe-rl"
    with pytest.raises(ValueError, match="takes no other reward option"):
        shared_grader({"baseline": "swe-rl", "format_penalty": 0.1})
    (tmp_path / "run.toml").write_text('[repair]\ntasks = ["t"]\nreward = "swe-rl"\n[shaping]\nformat_penalty = 0.1\n')
    with pytest.raises(DataError, match="is a published formula"):
        load_config(tmp_path / "run.toml")
