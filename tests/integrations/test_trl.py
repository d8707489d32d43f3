import json
import pickle
from functools import partial
from pathlib import Path

import pytest
import trl
from support import EXAMPLES, ROOT, examples_of, read_rows, write_rows
from tiny import byte_tokenizer, tiny_model
from transformers import LlamaConfig, LlamaForCausalLM

from mendgym import DataError
from mendgym.integrations.trl import Reward, dataset

TASKS = {row["instance_id"]: row["task"] for row in dataset(EXAMPLES / "tasks.jsonl")}
SMALL = {"use_cpu": True, "bf16": False, "logging_steps": 1, "report_to": "none", "save_strategy": "no"}


@pytest.mark.parametrize("run", [False, True])
@pytest.mark.parametrize("chat", [False, True])
def test_the_reward_is_that_of_the_command(scored, run, chat):
    rows, logged = scored[run], {}
    completions = [
        [{"role": "assistant", "content": row["completion"], "reasoning_content": "Hm."}] if chat else row["completion"]
        for row in rows
    ]
    reward = pickle.loads(pickle.dumps(Reward(run=run, workers=3)))
    assert reward(
        completions=completions,
        task=[TASKS[row["instance_id"]] for row in rows],
        log_metric=logged.__setitem__,
        prompts=[],
    ) == [row["reward"] for row in rows]
    assert logged["mendgym/similarity"] == pytest.approx(sum(row["similarity"] for row in rows) / len(rows))
    assert (logged["mendgym/resolved"] > 0) is run


def test_a_fault_of_the_task_is_unscored_and_left_out_of_the_means(caplog):
    row, logged = json.loads(TASKS["median"]), {}
    broken = json.dumps(row | {"files": {"stats.py": "other\n"}})
    assert Reward()([row["patch"]] * 2, [TASKS["median"], broken], logged.__setitem__) == [1, None]
    assert (logged["mendgym/unscored"], logged["mendgym/similarity"]) == (0.5, 1)
    assert "the gold patch is unusable" in caplog.text


def test_mistakes_are_found_before_training(tmp_path):
    row = read_rows(EXAMPLES / "tasks.jsonl")[0]
    with pytest.raises(DataError, match="task median: the gold patch is unusable"):
        dataset(write_rows(tmp_path / "bad.jsonl", [row | {"files": {"stats.py": "other\n"}}]))
    with pytest.raises(DataError, match="no task"):
        dataset(write_rows(tmp_path / "none.jsonl", []))
    with pytest.raises(ValueError, match="unknown sandbox"):
        Reward(sandbox="jail")
    with pytest.raises(DataError, match='no "task" column'):
        Reward()(completions=["x"])


def test_a_latin_1_file_survives_the_table(tmp_path):
    row = read_rows(EXAMPLES / "tasks.jsonl")[0]
    row["files"][0]["content"] = row["files"][0]["content"].replace("Small", "Sm\udce5ll")
    (found,) = dataset(write_rows(tmp_path / "tasks.jsonl", [row]), chat=False)
    assert "Sm\ufffdll" in found["prompt"]
    assert json.loads(found["task"])["files"] == row["files"]


@pytest.mark.parametrize("chat", [True, False])
def test_the_example_trains(tmp_path, monkeypatch, bubblewrap, chat):
    model = tiny_model(tmp_path / "model", [*(json.loads(task)["patch"] for task in TASKS.values()), "No idea."])
    monkeypatch.setattr(trl, "GRPOConfig", partial(trl.GRPOConfig, **SMALL, max_steps=2))
    monkeypatch.chdir(ROOT)
    (code,), names = examples_of("docs/integrations/trl.md", "python"), {}
    code = code.replace("Qwen/Qwen2.5-Coder-7B-Instruct", str(model)).replace("out/trl", str(tmp_path / "out"))
    exec(code.replace("max_tokens=4000", f"max_tokens=4000, chat={chat}"), names)
    steps = [step for step in names["trainer"].state.log_history if "rewards/mendgym/mean" in step]
    assert len(steps) == 2
    assert all(step["mendgym/unscored"] == 0 for step in steps)
    assert any(step["mendgym/resolved"] > 0 and step["grad_norm"] > 0 for step in steps)


def test_an_agent_trains_on_its_own_tokens_alone(tmp_path, monkeypatch, bubblewrap):
    tokenizer = byte_tokenizer((Path(trl.__file__).parent / "chat_templates/qwen2_5.jinja").read_text())
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    for part in (
        tokenizer,
        LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, **sizes)),
    ):
        part.save_pretrained(tmp_path / "model")

    def call(name, **arguments):
        return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"

    fixes = iter(["(ordered[middle] + ordered[~middle]) / 2", "0"])
    replies, batches = [], []

    class Scripted(trl.GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, *others, **options):
            turn = len(replies) // 2
            for _ in prompt_ids:
                if turn == 1:
                    replies.append(call("edit", path="stats.py", old="ordered[middle]", new=next(fixes)))
                else:
                    replies.append([call("bash", command="cat stats.py"), "", call("submit"), "Done."][turn])
            return [tokenizer.encode(reply + tokenizer.eos_token) for reply in replies[-2:]], None, None

        def _compute_loss(self, model, inputs):
            batches.append(inputs)
            return super()._compute_loss(model, inputs)

    pair = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "shuffle_dataset": False}
    monkeypatch.setattr(trl, "GRPOConfig", partial(trl.GRPOConfig, **SMALL, **pair))
    monkeypatch.setattr(trl, "GRPOTrainer", Scripted)
    monkeypatch.chdir(ROOT)
    code, names = examples_of("docs/integrations/agents.md", "python")[0], {}
    code = code.replace("Qwen/Qwen2.5-Coder-7B-Instruct", str(tmp_path / "model"))
    exec(code.replace("out/trl", str(tmp_path / "out")), names)
    step, (batch,) = names["trainer"].state.log_history[0], batches
    assert (step["mendgym/resolved"], step["mendgym/unscored"], step["grad_norm"] > 0) == (0.5, 0, True)
    tokens, trained = batch["completion_ids"][0], (batch["completion_mask"] * batch["tool_mask"])[0].bool()
    assert "Small statistics" in tokenizer.decode(tokens[~trained])
    assert tokenizer.decode(tokens[trained]) in ["".join(f"{r}<|im_end|>" for r in replies[n::2]) for n in (0, 1)]
    assert "returns 3" in tokenizer.decode(batch["prompt_ids"][0])
