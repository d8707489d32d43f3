"""verl and slime play episodes in a harness, by the lines in the docs and with a scripted model."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from apart.scripted_policy import FIX, LOOK, in_json, in_xml
from support import ROOT, examples_of, shell

PAGE = "docs/integrations/harnesses.md"
APART = Path(__file__).parent / "apart"
VERL_LINES, SLIME_LINES = (block.split() for block in examples_of(PAGE, "text"))
IN_JSON, IN_XML = ([spell(command) for command in (LOOK, FIX, None)] for spell in (in_json, in_xml))
# The first prompt fits in this many tokens, but not with the output of LOOK.
SMALL_CONTEXT = 3000


@pytest.fixture
def offline(tmp_path):
    """The variables of a framework's process, which finds the exported tasks in tmp_path."""
    shell(examples_of(PAGE, "sh")[0], tmp_path)
    paths = os.pathsep.join(map(str, [APART, ROOT / "tests", os.environ.get("MENDGYM_TEST_SLIME", APART)]))
    quiet = {"HF_HUB_OFFLINE": "1", "RAY_USAGE_STATS_ENABLED": "0", "WANDB_MODE": "disabled"}
    return os.environ | quiet | {"HF_HOME": str(tmp_path / "hf"), "PYTHONPATH": paths}


@pytest.fixture
def run_apart(apart, tmp_path, offline):
    def run(name, job, env=offline):
        words = [apart("verl"), APART / name]
        done = subprocess.run(words, input=json.dumps(job), cwd=tmp_path, capture_output=True, text=True, env=env)
        assert done.returncode == 0, done.stderr[-5000:]
        return done.stdout.splitlines()[-1:]

    return run


@pytest.fixture
def in_verl(run_apart):
    return lambda jobs: json.loads(*run_apart("verl_harnesses.py", jobs))


@pytest.fixture
def in_slime(request):
    if not os.environ.get("MENDGYM_TEST_SLIME"):
        pytest.skip("slime is not on PyPI, and MENDGYM_TEST_SLIME names no checkout of it")
    run_apart = request.getfixturevalue("run_apart")
    return lambda **jobs: json.loads(*run_apart("slime_rollouts.py", [SLIME_LINES, jobs]))


@pytest.fixture
def broken_harness(tmp_path):
    (tmp_path / "broken.toml").write_text('command = "no-such-program"\n')
    return str(tmp_path / "broken.toml")


def column(records, name):
    return [record[name] for record in records]


def test_verl_trains_on_the_sampled_tokens_of_every_sequence(in_verl, small_harness, broken_harness):
    usual = {"overrides": VERL_LINES, "settings": {"harness": small_harness}}
    small = ["data.max_prompt_length=2000", f"data.max_response_length={SMALL_CONTEXT - 2000}"]
    other_parser = "actor_rollout_ref.rollout.multi_turn.format=qwen3_coder"
    found = in_verl(
        {
            "whole": usual | {"aborts": 1},
            "compacted": usual | {"overrides": [*VERL_LINES, *small, other_parser], "logprobs": False},
            "one turn": usual | {"settings": {"harness": small_harness, "turns": 1, "reply_tokens": 500}},
            "unscored": usual | {"settings": {"harness": broken_harness}},
            "no room": usual | {"overrides": [*VERL_LINES, "actor_rollout_ref.rollout.max_model_len=50"]},
            "misplaced": usual | {"beside_settings": {"episode_timeout": 5}},
            "older trainer": usual | {"added_by_worker": []},
        }
    )
    (whole,) = found["whole"]["outputs"]
    assert (whole["reward"], whole["trained"], whole["logprobs_fit"]) == (1, "".join(IN_JSON), True)
    assert "<|im_end|>\n<|im_start|>tool\n42-fixed\n<|im_end|>\n<|im_start|>assistant\nDone." in whole["whole"]
    assert column(found["whole"]["asked"], "temperature") == [0.9] * 3
    wanted = {"min_global_steps": 0, "max_global_steps": 2, "spec_num_draft_tokens": 15}
    assert wanted.items() <= whole["extra_fields"].items()
    assert {"resolved": 1, "model_calls": 3, "finished": 1}.items() <= whole["extra_fields"][
        "reward_extra_info"
    ].items()

    compacted = found["compacted"]["outputs"]
    assert column(compacted, "trained") == [IN_XML[0], IN_XML[1] + IN_XML[2]]
    assert (column(compacted, "reward"), column(compacted, "logprobs_fit")) == ([1, 1], [None, None])

    (short,) = found["one turn"]["outputs"]
    assert (short["trained"], short["extra_fields"]["reward_extra_info"]["finished"]) == (IN_JSON[0], 0)
    assert (short["reward"] <= 0, column(found["one turn"]["asked"], "max_tokens")) == (True, [500])

    assert "An episode of median is unscored" in found["unscored"]["error"]
    assert "first prompt does not fit" in found["no room"]["error"]
    assert "episode_timeout has no effect there" in found["misplaced"]["error"]
    assert "trainer.use_v1" in found["older trainer"]["error"]


@pytest.mark.long
def test_verl_with_pi(in_verl, bubblewrap):
    (output,) = in_verl({"pi": {"overrides": VERL_LINES, "settings": {}}})["pi"]["outputs"]
    assert (output["reward"], output["trained"], output["logprobs_fit"]) == (1, "".join(IN_JSON), True)


@pytest.mark.long
def test_verls_workers_take_several_sequences_and_leave_out_an_unscored_episode(
    run_apart, apart, ray_node, offline, small_harness, tmp_path
):
    loops = (ROOT / "examples/verl-harness.yaml").read_text().replace("harness: pi", f"harness: {small_harness}")
    (tmp_path / "loops.yaml").write_text(loops)
    overrides = [
        *VERL_LINES,
        f"actor_rollout_ref.rollout.agent.agent_loop_config_path={tmp_path / 'loops.yaml'}",
        f"actor_rollout_ref.rollout.max_model_len={SMALL_CONTEXT}",
        "actor_rollout_ref.rollout.n=3",
    ]
    run_apart("verl_workers.py", overrides, ray_node(apart("verl"), offline))
    found = json.loads((tmp_path / "found.json").read_text())
    episode = [{"reward": 1, "trained": IN_JSON[0]}, {"reward": 1, "trained": IN_JSON[1] + IN_JSON[2]}]
    assert [found[key] for key in sorted(found)] == episode * 2


def test_slime_trains_on_every_sampled_token_and_compares_episodes_in_their_group(
    in_slime, small_harness, broken_harness
):
    usual = {"settings": {"harness": small_harness}}
    episodes = {
        "whole": usual,
        "respelled": usual | {"preamble": "Well. "},
        "evaluated": usual | {"preamble": "Well. ", "evaluation": True},
        "compacted": usual | {"arguments": {"rollout_max_context_len": SMALL_CONTEXT}},
        "one turn": {"settings": {"harness": small_harness, "turns": 1}},
        "unscored": {"settings": {"harness": broken_harness}},
        "left over": usual | {"aborts": True},
        "no label": usual | {"arguments": {"label_key": None}},
    }
    batch = [(0, "compacted"), (0, "one turn"), (0, "unscored"), (1, "whole"), (1, "unscored")]
    found = in_slime(episodes=episodes, batch=batch)
    samples = {name: found[name].get("samples") for name in episodes}

    (whole,) = samples["whole"]
    assert (whole["reward"], whole["trained"], whole["logprobs_fit"]) == (1, "".join(IN_XML), True)
    assert {"instance_id": "median", "resolved": 1, "ending": "finished"}.items() <= whole["metadata"].items()
    assert found["whole"]["temperatures"] == [0.9]
    assert column(samples["respelled"], "trained") == [f"Well. {reply}" for reply in IN_XML]
    assert column(samples["evaluated"], "reward") == [1]
    assert column(samples["compacted"], "trained") == [IN_XML[0], IN_XML[1] + IN_XML[2]]
    for name in ("unscored", "left over"):
        assert [(s["status"], s["trained"], s["metadata"]["unscored"]) for s in samples[name]] == [("failed", "", 1)]
    assert "--label-key reward_model" in found["no label"]["error"]

    low = samples["one turn"][0]["reward"]
    half = (1 - low) / 2
    assert found["centred"][0] == [1, 1, low, 0, 1, 0]
    assert found["centred"][1] == pytest.approx([half, half, -half, 0, 0, 0])
    assert found["scaled"][1] == pytest.approx([0.707, 0.707, -0.707, 0, 0, 0], abs=0.001)


@pytest.mark.long
def test_slime_with_pi(in_slime, bubblewrap):
    (sample,) = in_slime(episodes={"pi": {"settings": {}}}, batch=[])["pi"]["samples"]
    assert (sample["reward"], sample["trained"], sample["logprobs_fit"]) == (1, "".join(IN_XML), True)
