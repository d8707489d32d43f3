"""No adapter passes over a keyword that it was given."""

import json

import pytest
from support import commit, diff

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
