import json
import os
import subprocess
from pathlib import Path

import pytest
from support import EXAMPLES, ROOT, bash, examples_of, read_rows, shell

from mendgym import DataError, load_tasks, repair_prompt
from mendgym.integrations.verl import compute_score

PAGE = "docs/integrations/verl.md"
ROW = read_rows(EXAMPLES / "tasks.jsonl")[0]


@pytest.fixture
def in_verl(apart, tmp_path):
    """Runs a program of apart/ beside the exported tasks."""
    shell(*examples_of(PAGE, "sh"), tmp_path)
    offline = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "RAY_USAGE_STATS_ENABLED": "0"}
    env = os.environ | offline | {"PYTHONPATH": f"{ROOT / 'tests'}:{ROOT / 'src'}"}

    def run(name, job):
        program = [apart("verl"), Path(__file__).parent / "apart" / name]
        done = subprocess.run(program, input=json.dumps(job), cwd=tmp_path, capture_output=True, text=True, env=env)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_the_agent_loop_trains_on_the_replies_alone_and_names_their_weights(in_verl):
    overrides = examples_of("docs/integrations/agents.md", "text")[0].split()
    replies = [bash("cat stats.py"), (EXAMPLES / "reply.md").read_text(), bash("submit")]
    short = [*overrides, f"data.max_response_length={len(replies[1]) + 150}"]
    jobs = (overrides, replies, {}), (short, [replies[1], bash("seq 1000")], {}), (overrides, [], {"turns": 5})
    whole, full, misplaced = in_verl("verl_agents.py", jobs)
    assert "turns has no effect there" in misplaced
    assert (whole["reward"], whole["trained"]) == (1, "".join(f"{reply}<|im_end|>" for reply in replies))
    assert ("You have 40 turns" in whole["prompt"], "Small statistics" in whole["masked"]) == (True, True)
    assert (full["reward"], "999" in full["masked"]) == (1, False)
    # The trainer turns the first two into arrays of integers, in every step.
    wanted = {"min_global_steps": 0, "max_global_steps": 2, "spec_num_draft_tokens": 15}
    assert wanted.items() <= whole["extra_fields"].items()


def test_the_example_in_verls_own_loader_and_reward_manager(in_verl, scored):
    job = {"overrides": examples_of(PAGE, "text")[0].split(), "replies": scored[True]}
    found = in_verl("verl_rewards.py", job)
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
