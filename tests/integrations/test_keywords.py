"""No adapter passes over a keyword that it was given."""

import json

import pytest
from support import DATA, commit, diff, read_rows, write_rows

from mendgym import DataError
from mendgym.integrations import trl
from mendgym.integrations.scoring import refuse_misplaced
from mendgym.integrations.verl import compute_score

BEFORE, AFTER = {"a.py": "x = 1\n"}, {"a.py": "x = 2\n"}
GOLD = diff(BEFORE, AFTER)


@pytest.mark.parametrize(
    ("name", "advice"), [("run_tests", "run is nearest"), ("clone", "clones is nearest"), ("zebra", "the keys are run")]
)
def test_verl_refuses_a_keyword_by_name(name, advice):
    with pytest.raises(DataError, match=f"unknown key {name}; {advice}"):
        compute_score("any", GOLD, GOLD, **{name: True})


def test_verls_own_keywords_pass():
    assert compute_score("any", GOLD, GOLD, reward_router_address="x", reward_model_tokenizer=object())["score"] == 1


def test_verl_takes_clones(tmp_path):
    row = {"instance_id": "t", "patch": GOLD, "base_commit": commit(tmp_path / "a", BEFORE | {"b.py": "y = 1\n"})}
    reply = GOLD + diff({"b.py": "z = 1\n"}, {"b.py": "z = 2\n"})
    applied = [
        compute_score("any", reply, json.dumps(row), **given)["applied"]
        for given in ({}, {"clones": str(tmp_path)}, {"clones": [str(tmp_path / "a")]})
    ]
    assert applied == [1, 0, 0]
    assert compute_score("any", GOLD, row | {"base_commit": "f" * 40}, clones=str(tmp_path))["unscored"] == 1
    with pytest.raises(DataError, match="no git clone is there"):
        compute_score("any", GOLD, row, clones=str(tmp_path / "absent"))


def test_the_other_adapters_refuse_one_too():
    from mendgym.integrations.verifiers.repair import ScoringConfig

    with pytest.raises(TypeError, match="run_tests"):
        trl.Reward(run_tests=True)
    with pytest.raises(TypeError, match="run_tests"):
        trl.Reward().shells(run_tests=True)
    with pytest.raises(ValueError, match="run_tests"):
        ScoringConfig(run_tests=True)
    with pytest.raises(DataError, match="memory_mb has no effect there"):
        refuse_misplaced({"cwd": "/", "memory_mb": 9}, "elsewhere")


def trl_prompts(tasks, **keywords):
    return list(trl.dataset(tasks, chat=False, **keywords)["prompt"])


def verifiers_prompts(tasks, **keywords):
    from mendgym.integrations.verifiers.repair import RepairConfig, RepairTaskset

    return [task.data.prompt for task in RepairTaskset(RepairConfig(tasks=str(tasks), **keywords))]


@pytest.mark.parametrize("prompts", [trl_prompts, verifiers_prompts])
def test_the_keywords_that_shape_a_prompt(tmp_path, prompts):
    long_file = "x = 1\n" + "".join(f"\n\ndef f{n}():\n    return {n}\n" for n in range(100))
    gold = diff({"a.py": long_file}, {"a.py": long_file.replace("x = 1", "x = 2")})
    row = {"instance_id": "t", "patch": gold, "base_commit": commit(tmp_path / "clone", {"a.py": long_file})}
    tasks = write_rows(tmp_path / "t.jsonl", [row, *read_rows(DATA / "formats/task-1-library.jsonl")])
    clones = [str(tmp_path / "clone")]
    whole, usual = prompts(tasks, clones=clones)
    cut, compact = prompts(tasks, clones=clones, max_tokens=400, compact=True, evidence=False)
    assert len(cut) <= 3 * 400 < len(long_file) < len(whole)
    whole_script, evidence = "set_seed(19)", "SFTSettings"
    assert (whole_script in usual, evidence in usual) == (True, True)
    assert (whole_script in compact, evidence in compact) == (False, False)


def test_verl_sees_from_its_prompt_that_a_reply_is_all_reasoning():
    assert compute_score("any", GOLD, GOLD, {"prompt": "Fix it."})["score"] == 1
    assert compute_score("any", GOLD, GOLD, {"prompt": "Fix it.<think>"})["score"] == -0.1
