"""The warm start on what `export --to sft` makes of an agent's run."""

import json
from string import printable

import pytest
from loopback import in_turn, model_server
from support import EXAMPLES, bash, mendgym, read_rows, tool_call, write_rows
from tokenizers import Tokenizer, decoders, models
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from mendgym import DataError
from mendgym.train.config import load_config
from mendgym.train.log import read_log
from mendgym.train.run import train
from mendgym.train.template import Template
from mendgym.train.trainer import StepTrainer
from mendgym.train.transcripts import read_examples

PLAIN = "{% for m in messages %}{{ m.role }}:{{ m.content }}[EOS]\n{% endfor %}"
WITH_TOOLS = (
    "{% for tool in tools or [] %}offer {{ tool.function.name }};{% endfor %}"
    "{% for m in messages %}{{ m.role }}:{{ m.content }}{% for call in m.tool_calls or [] %}"
    "call {{ call.function.name }} {{ call.function.arguments | tojson }}{% endfor %}[EOS] {% endfor %}"
)
ASKING = "{% if add_generation_prompt %}assistant:{% endif %}"
EDIT = "echo X$((6*7)); echo '# seen' >> stats.py"


def letter_model(folder, template):
    """Each letter is a token, so that what is trained on can be read."""
    vocabulary = {word: at for at, word in enumerate(["[PAD]", "[EOS]", "[UNK]", *printable])}
    backend = Tokenizer(models.BPE(vocabulary, [], unk_token="[UNK]"))
    backend.decoder = decoders.Fuse()
    special = {"pad_token": "[PAD]", "eos_token": "[EOS]", "unk_token": "[UNK]"}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template + ASKING, **special)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(vocabulary), eos_token_id=1, **sizes)).save_pretrained(folder)
    return tokenizer


@pytest.fixture(scope="module")
def exports(tmp_path_factory, bubblewrap):
    folder = tmp_path_factory.mktemp("agents")
    tasks = write_rows(folder / "t.jsonl", read_rows(EXAMPLES / "tasks.jsonl")[:1])
    calls = tool_call("bash", command=EDIT), tool_call("submit")
    replies = {
        "text": [bash(EDIT), bash("submit")],
        "tools": [{"message": {"content": None, "tool_calls": [call]}} for call in calls],
    }
    for protocol, answers in replies.items():
        with model_server(in_turn(*answers)) as server:
            flags = "--agent", "--protocol", protocol, "--test-command", "grep seen *.py"
            mendgym("solve", tasks, *flags, "--base-url", server.url, "-o", folder / protocol)
        mendgym("export", folder / protocol, "--to", "sft", "-o", folder / f"{protocol}.jsonl")
    return folder


TAGGED = [{"name": "bash", "arguments": {"command": EDIT}}, {"name": "submit", "arguments": {}}]


@pytest.mark.parametrize(
    ("protocol", "template", "offered", "taught"),
    [
        ("text", PLAIN, "fenced bash block", [bash(EDIT), bash("submit")]),
        ("tools", WITH_TOOLS, "offer submit;", [f"call {c['name']} {json.dumps(c['arguments'])}" for c in TAGGED]),
        ("tools", PLAIN, "<tools>", [f"<tool_call>{json.dumps(call)}</tool_call>" for call in TAGGED]),
    ],
    ids=["text", "tools", "tools without a place in the template"],
)
def test_only_the_assistants_turns_bear_a_loss(
    configure, exports, tmp_path, monkeypatch, protocol, template, offered, taught
):
    tokenizer, seen, compute_loss = letter_model(tmp_path / "letters", template), {}, StepTrainer.compute_loss

    def watched(self, model, inputs, *arguments, **options):
        for at in range(len(inputs["prompt_ids"])):
            kept = (inputs[f"{part}_ids"][at][inputs[f"{part}_mask"][at] == 1] for part in ("prompt", "completion"))
            prompt, completion = map(tokenizer.decode, kept)
            seen[completion] = prompt
        return compute_loss(self, model, inputs, *arguments, **options)

    monkeypatch.setattr(StepTrainer, "compute_loss", watched)
    changes = {"model__name": tmp_path / "letters", "warm_start__episodes": [str(exports / f"{protocol}.jsonl")]}
    train(load_config(configure(rounds=0, evaluation__tasks=[], **changes)), tmp_path / "run", 1, lambda event: None)
    assert seen.keys() == {f"{turn}[EOS]" for turn in taught}
    first, second = (seen[f"{turn}[EOS]"] for turn in taught)
    assert offered in first
    assert (second.startswith(f"{first}{taught[0]}[EOS]"), "X42" in second) == (True, True)
    assert [event["kind"] for event in read_log(tmp_path / "run/log.jsonl")] == ["settings", "warm_start"]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([{"role": "user", "content": "Hello"}], "has no turn of the assistant's"),
        ([{"role": "assistant", "tool_calls": [{"name": "bash"}]}], "a tool call must have"),
    ],
)
def test_a_conversation_that_teaches_nothing_is_refused(tmp_path, messages, cause):
    with pytest.raises(DataError, match=f"line 1: .*{cause}"):
        next(
            read_examples(
                write_rows(tmp_path / "sft.jsonl", [{"Messages": messages}] * 2), ["repair"], Template(None, {})
            )
        )
