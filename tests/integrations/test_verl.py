import json
import os
import subprocess
from pathlib import Path

import pytest
from support import EXAMPLES, examples_of, read_rows, shell

from mendgym import DataError, load_tasks, repair_prompt
from mendgym.integrations.verl import compute_score

PAGE = "docs/integrations/verl.md"
ROW = read_rows(EXAMPLES / "tasks.jsonl")[0]


def test_the_example_in_verls_own_loader_and_reward_manager(apart, scored, tmp_path):
    shell(*examples_of(PAGE, "sh"), tmp_path)
    job = {"overrides": examples_of(PAGE, "text")[0].split(), "replies": scored[True]}
    offline = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "RAY_USAGE_STATS_ENABLED": "0"}
    program = [apart("verl"), Path(__file__).parent / "apart/verl_rewards.py"]
    done = subprocess.run(
        program, input=json.dumps(job), cwd=tmp_path, capture_output=True, text=True, env=os.environ | offline
    )
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    assert [result["reward_score"] for result in found["results"]] == [row["reward"] for row in scored[True]]
    assert len({tuple(result["reward_extra_info"]) for result in found["results"]}) == 1
    assert found["prompts"] == {
        t.id: [{"role": "user", "content": repair_prompt(t, max_tokens=4000)}]
        for t in load_tasks(EXAMPLES / "tasks.jsonl")
    }


@pytest.mark.parametrize("truth", [json.dumps(ROW), ROW, ROW["patch"]])
def test_each_form_of_ground_truth(truth):
    assert compute_score("any", ROW["patch"], truth, exact_bonus=1, reward_router_address="x")["score"] == 2
    assert compute_score("any", "No idea.", truth)["score"] == -0.1


@pytest.mark.parametrize("truth", ["{", "{}", "", "not a diff", None])
def test_a_bad_ground_truth_is_flagged_with_the_same_keys(truth, caplog):
    found = compute_score("any", "No idea.", truth)
    assert (found["score"], found["unscored"]) == (0, 1)
    assert found.keys() == compute_score("any", ROW["patch"], ROW).keys()
    assert "unscored" in caplog.text


def test_a_misspelt_setting_is_an_error():
    with pytest.raises(DataError, match="format_penalty is nearest"):
        compute_score("any", "", ROW, format_penality=1)
