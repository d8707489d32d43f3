"""The recorded tokens are the sampled ones, with a real tokenizer."""

import json
import random

import pytest
from loopback import model_server
from support import mendgym, read_rows, write_rows
from till import FIX, command_of, harness_of

from mendgym import DataError, Endpoint, Trajectory, Turn, run_harness
from mendgym.agents.tokens import tokens_in
from mendgym.sources.taskfile import task_to_row

pytestmark = pytest.mark.xdist_group("harnesses")

# The main conversation, a subagent in the middle of it, and then a compaction.
AGENT = f"""
main = [user(PROMPT)]
for told in ("one", "two"):
    main += [ask(*main), user(told)]
    if told == "one":
        ask(user("Search."))
main += [ask(*main), user("Spell it.")]
main += [ask(*main), user("Go on.")]
ask(*main)
ask(user("In short: " + main[-2]["content"]))
bash("{FIX}")
"""


@pytest.fixture(scope="module")
def tokenizer():
    """Only the light libraries, since transformers takes long to import."""
    hub, tokenizers = pytest.importorskip("huggingface_hub"), pytest.importorskip("tokenizers")
    return tokenizers.Tokenizer.from_file(hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))


class Sampler:
    """Answers as vLLM does. Asked to spell, it samples letter by letter, which no tokenizer would do with that text."""

    def __init__(self, tokenizer):
        self.tokenizer, self.calls, self._random = tokenizer, [], random.Random(0)

    def __call__(self, request):
        assert (request["return_token_ids"], request["logprobs"]) == (True, True)
        turns = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in request["messages"])
        prompt, text = (
            self.tokenizer.encode(f"{turns}<|im_start|>assistant\n").ids,
            f"Answer {len(self.calls)} is multiplication",
        )
        pieces = text if request["text"].endswith("Spell it.") else [text]
        sampled = [number for piece in (*pieces, "<|im_end|>") for number in self.tokenizer.encode(piece).ids]
        logprobs = [-self._random.random() for _ in sampled]
        self.calls.append((prompt, sampled, logprobs))
        choice = {"message": {"content": self.tokenizer.decode(sampled)}, "token_ids": sampled}
        choice["logprobs"] = {"content": [{"logprob": logprob} for logprob in logprobs]}
        return 200, {}, {"choices": [choice], "prompt_token_ids": prompt}


def masked(values, mask):
    return [value for value, is_sampled in zip(values, mask, strict=True) if is_sampled]


def test_sequences_hold_exactly_what_was_sampled(task, grader, tokenizer):
    with model_server(sampler := Sampler(tokenizer)) as server:
        _, trajectory = run_harness(task, harness_of(AGENT), Endpoint(server.url), grader=grader)
    assert [(turn.prompt_ids, turn.reply_ids, turn.logprobs) for turn in trajectory.turns] == sampler.calls
    spelled = trajectory.turns[4]
    assert len(spelled.reply_ids) > 2 * len(tokenizer.encode(spelled.reply["content"]).ids)
    sequences = trajectory.sequences()
    assert [sequence.turns for sequence in sequences] == [[0, 2, 3, 4], [1], [5], [6]]
    for sequence in sequences:
        calls = [sampler.calls[at] for at in sequence.turns]
        assert masked(sequence.ids, sequence.mask) == [number for _, sampled, _ in calls for number in sampled]
        assert masked(sequence.logprobs, sequence.mask) == [value for _, _, logprobs in calls for value in logprobs]
        assert all(sequence.ids[: len(prompt + sampled)] == prompt + sampled for prompt, sampled, _ in calls)


def test_a_runs_log_gives_the_same_tokens_back(task, bubblewrap, tokenizer, tmp_path):
    tasks, run = write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)]), tmp_path / "run"
    with model_server(sampler := Sampler(tokenizer)) as server:
        mendgym(
            "solve",
            tasks,
            "-o",
            run,
            "--base-url",
            server.url,
            "--harness-command",
            command_of(AGENT),
            "--no-test-generation",
        )
    mendgym("score", tasks, run / "predictions.jsonl", "--run", "-o", scores := tmp_path / "scores.jsonl")
    mendgym("export", run, "--to", "tokens", "--scores", scores, "-o", tmp_path / "tokens.jsonl")
    rows = read_rows(tmp_path / "tokens.jsonl")
    assert [row["input_ids"] for row in rows] == [sampler.calls[at][0] + sampler.calls[at][1] for at in (4, 1, 5, 6)]
    assert sorted(value for row in rows for value in masked(row["logprobs"], row["assistant_masks"])) == sorted(
        value for _, _, logprobs in sampler.calls for value in logprobs
    )
    assert (run / "log.jsonl").read_text().count(json.dumps(sampler.calls[0][0])[1:-1]) == 1


@pytest.mark.parametrize(
    ("choice", "found"),
    [
        ({"message": {"prompt_token_ids": [1], "generation_token_ids": [2], "generation_log_probs": [-0.5]}}, ([1], [2], [-0.5])),
        ({"message": {}, "logprobs": {"content": [{"id": 2, "logprob": -0.5}]}}, (None, [2], [-0.5])),
        ({"message": {}, "token_ids": [2, 3], "logprobs": {"content": [{"logprob": -0.5}]}}, (None, [2, 3], None)),
        ({"message": {}, "logprobs": None}, (None, None, None)),
    ],
)  # fmt: skip
def test_other_servers_layouts(choice, found):
    turn = tokens_in({"choices": [choice]}, Turn(messages=[]))
    assert (turn.prompt_ids, turn.reply_ids, turn.logprobs) == found


def test_without_ids_there_are_no_sequences():
    with pytest.raises(DataError, match="did not give the token ids"):
        Trajectory(turns=[Turn(messages=[], reply={"content": "Hi"})]).sequences()


def test_a_reply_that_was_thrown_away_is_trained_on_but_not_imitated():
    asked, again = [{"role": "user", "content": "Go"}], [{"role": "user", "content": "Bad format."}]
    malformed = Turn(messages=asked, reply={"content": "?"}, prompt_ids=[1], reply_ids=[2])
    trajectory = Trajectory(
        turns=[malformed, Turn(messages=asked + again, reply={"content": "!"}, prompt_ids=[1, 3], reply_ids=[4])]
    )
    assert [sequence.ids for sequence in trajectory.sequences()] == [[1, 2], [1, 3, 4]]
    assert [sequence.ids for sequence in trajectory.without_discarded().sequences()] == [[1, 3, 4]]
