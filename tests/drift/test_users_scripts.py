"""Scripts as people write them: a cached model, data and modules beside them, arguments, and many epochs."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from loopback import in_turn, model_server
from support import diff, mendgym, read_files, read_rows, write_files

from mendgym import DataError, Grader
from mendgym.drift import Lab
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.kinds.script.problem import from_script
from mendgym.kinds.script.users import project_of
from mendgym.policy.model import Completion
from mendgym.prompts.memory import feedback
from mendgym.solve.select import best_attempt

pytestmark = pytest.mark.xdist_group("users_scripts")

# Large enough to be thinned.
MAKE_MODEL = """
import sys, tokenizers, transformers as t
backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[PAD]": 0, "[UNK]": 1, "good": 2, "bad": 3}, "[UNK]"))
backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
t.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]").save_pretrained(sys.argv[1])
sizes = dict(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
t.BertModel(t.BertConfig(vocab_size=160_000, **sizes)).save_pretrained(sys.argv[1])
"""
HEAD = """import argparse, os
import torch
from datasets import load_dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments
from helpers.text import clean
parser = argparse.ArgumentParser()
parser.add_argument("--data", required=True)
data = load_dataset("csv", data_files=parser.parse_args().data)["train"]
tokenizer = AutoTokenizer.from_pretrained("someone/small")
model = AutoModelForSequenceClassification.from_pretrained("someone/small")
data = data.map(lambda row: tokenizer(clean(row["text"])), remove_columns=["text"])
"""
WITH_TRAINER = (
    HEAD
    + """args = TrainingArguments(
    "out",
    num_train_epochs=30_000,
    eval_strategy="steps",
    learning_rate=1e-3,
)
trainer = Trainer(model, args, train_dataset=data, eval_dataset=data, processing_class=tokenizer)
trainer.train()
assert len(trainer.predict(data).predictions) == len(data) == 43
trainer.save_model("out/final")
"""
)
WITH_A_LOOP = (
    HEAD
    + """optimizer = torch.optim.AdamW(model.parameters())
EPOCHS = 30_000
for epoch in range(EPOCHS):
    losses = []
    for rows in data.iter(5):
        batch = tokenizer.pad({"input_ids": rows["input_ids"]}, return_tensors="pt")
        losses.append(torch.nn.functional.cross_entropy(model(**batch).logits, torch.tensor(rows["label"])))
        losses[-1].backward()
        optimizer.step()
    print(sum(losses) / len(losses))
    if epoch == EPOCHS - 1:
        model.save_pretrained("out/final")
"""
)
OLD = WITH_TRAINER.replace("eval_strategy", "evaluation_strategy").replace("processing_class", "tokenizer")
ARGUMENTS = "--data", "data/reviews.csv"


@pytest.fixture(scope="module")
def home(tmp_path_factory, bubblewrap):
    home = tmp_path_factory.mktemp("hf")
    repo = home / "hub/models--someone--small"
    write_files(home, {"token": "hf_secret", "hub/models--someone--small/refs/main": "a" * 40})
    subprocess.run([sys.executable, "-c", MAKE_MODEL, repo / "snapshots" / ("a" * 40)], check=True)
    for path in repo.rglob("*.safetensors"):
        path.chmod(0o644)
    with pytest.MonkeyPatch.context() as patch, Grader() as grader:
        patch.setenv("HF_HOME", str(home))
        yield SimpleNamespace(path=home, grader=grader)


def folder_with(tmp_path, script):
    rows = "".join(f"{'GOOD ' * (1 + n % 4) if n % 2 else 'BAD film'},{n % 2}\n" for n in range(43))
    files = {
        "helpers/__init__.py": "",
        "helpers/text.py": "clean = str.lower\n",
        "data/reviews.csv": "text,label\n" + rows,
    }
    write_files(tmp_path / "d", files | {"fit.py": script, ".env": "KEY=1", "diary.md": "private", "out/old.txt": "x"})
    return tmp_path / "d"


def tried(home, tmp_path, script, *patched, old_python="", **settings):
    problem = from_script(folder_with(tmp_path, script) / "fit.py", ARGUMENTS, 4)
    problem = replace(problem, old_python=old_python)
    episode = UngradedEpisode(problem, home.grader, EpisodeSettings(**settings))
    prompt = episode.prompt(8_000)[0]["content"]
    return (
        episode,
        prompt,
        [episode.try_reply(Completion(diff({"fit.py": script}, {"fit.py": text}))) for text in patched],
    )


def test_solve_takes_an_upgrade_one_line_after_another(home, tmp_path):
    folder = folder_with(tmp_path, OLD)
    before, half = read_files(folder), OLD.replace("evaluation_strategy", "eval_strategy")
    skipping = WITH_TRAINER.replace("trainer.train()\n", "")
    with model_server(
        in_turn(*(diff({"fit.py": OLD}, {"fit.py": text}) for text in (half, skipping, WITH_TRAINER)))
    ) as server:
        flags = "-o", tmp_path / "run", "--base-url", server.url, "--apply"
        mendgym("solve", "d/fit.py", *flags, "--", "--data", "d/data/reviews.csv", cwd=tmp_path)
    first, second, third = (request["text"] for request in server.requests)
    assert all(part in first for part in ("argument 'evaluation_strategy'", "exist: eval_strategy", "transformers 5."))
    assert ("gets further" in second, "processing_class" in second, "no training step" in third) == (True, True, True)
    assert read_files(folder) == before | {"fit.py": WITH_TRAINER}


def test_the_patch_that_gets_furthest_is_chosen(home, tmp_path):
    script = OLD.replace('    "out",\n', '    "out",\n    no_cuda=True,\n')
    guess, one = (script.replace("no_cuda", name) for name in ("without_cuda", "use_cpu"))
    episode, _, steps = tried(home, tmp_path, script, guess, one.replace("evaluation_", "eval_"), one)
    assert ["gets further" in feedback(step) for step in steps] == [False, True, True]
    assert best_attempt(episode.attempts).number == 2


def test_a_failure_of_the_patchs_own_making_is_no_progress(home, tmp_path):
    renamed = WITH_TRAINER.replace('.data)["train"]', '.data)["all"]')
    without_it = "".join(line for line in renamed.splitlines(True) if "load_dataset(" not in line)
    _, _, steps = tried(home, tmp_path, renamed, without_it, renamed.replace('["all"]', '["tr"]'))
    assert ["NameError" in feedback(steps[0]), "KeyError: 'tr'" in feedback(steps[1])] == [True, True]
    assert not any("gets further" in feedback(step) for step in steps)


def test_a_plain_loop_is_cut_and_reaches_its_saving_code(home, tmp_path):
    script = WITH_A_LOOP.replace("save_pretrained", "store_pretrained")
    _, prompt, (step,) = tried(home, tmp_path, script, WITH_A_LOOP, evidence=False)
    assert ("no attribute 'store_pretrained'" in prompt, "save_pretrained" in prompt) == (True, False)
    assert step.outcome == "solved"


def test_the_script_sees_no_secret_and_cannot_write_to_the_cache(home, tmp_path):
    secrets = [str(home.path / "token"), str(home.path), "/tmp/huggingface/token", ".env"]
    looks = f"import os, torch\nseen = [p for p in {secrets} + ['dia' + 'ry' + chr(46) + 'md'] if os.path.exists(p)]\n"
    looks += "raise ValueError(seen, os.access('/tmp/huggingface/hub/models--someone--small/refs/main', os.W_OK))\n"
    assert "ValueError: ([], False)" in tried(home, tmp_path, looks)[1]


@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [
        ("someone/small", "someone/absent", "hf download"),
        ("parser.parse_args().data", "'absent.csv'", "beside the script"),
        ("data = data.map", "model.cuda()\ndata = data.map", "needs a GPU"),
        ("data = data.map", "bytearray(1 << 42)\ndata = data.map", "--memory-mb"),
        ("import torch", "import torch, absent_package", "absent_package, which is not installed"),
        ("required=True", "required=True); parser.add_argument('more'", "after `--`"),
    ],
)
def test_a_failure_of_the_surroundings_goes_to_the_user(home, tmp_path, old, new, remedy):
    with pytest.raises(DataError, match=remedy):
        tried(home, tmp_path, OLD.replace(old, new))


def test_after_a_patch_the_surroundings_are_blamed_only_for_what_it_did_not_bring(home, tmp_path):
    _, _, (step,) = tried(home, tmp_path, OLD, WITH_TRAINER.replace("someone/small", "someone/other"))
    assert step.outcome == "failing"
    with pytest.raises(DataError, match="beside the script"):
        tried(home, tmp_path, OLD + "open('absent.txt')\n", WITH_TRAINER + "open('absent.txt')\n")


def test_an_old_interpreter_shows_how_it_should_train(home, tmp_path):
    """Its environment is this one, with a module that the upgrade has taken away."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "old"], check=True)
    (packages,) = (tmp_path / "old").glob("lib/*/site-packages")
    write_files(
        packages,
        {"own.pth": os.path.dirname(pytest.__path__[0]), "legacy/__init__.py": "", "legacy/rates.py": "RATE = 1e-3\n"},
    )
    script = WITH_TRAINER.replace("1e-3", "__import__('importlib').import_module('legacy.rates').RATE")
    problem = from_script(folder_with(tmp_path, script) / "fit.py", ARGUMENTS, 4)
    problem = replace(problem, old_python=str(tmp_path / "old/bin/python"), statement="legacy is gone.")
    with Grader(mounts=[os.path.dirname(pytest.__path__[0])]) as grader:
        episode = UngradedEpisode(problem, grader, EpisodeSettings())
        assert "It worked with transformers 5." in episode.prompt(8_000)[0]["content"]
        patches = (
            diff({"fit.py": script}, {"fit.py": WITH_TRAINER.replace("1e-3", rate)}) for rate in ("2e-3", "1e-3")
        )
        wrong, right = (episode.try_reply(Completion(patch)) for patch in patches)
    assert ("the learning rate is 0.002 instead of 0.001" in feedback(wrong), right.outcome) == (True, "solved")
    checked = episode.attempts[-1].findings[0].result.message
    assert ("were compared with the unpatched" in checked, "saved files were not compared" in checked) == (True, True)


def test_drift_tasks_come_from_such_a_script(home, tmp_path):
    lab = Lab(home.grader, side="library")
    script = lab.read(folder_with(tmp_path, WITH_TRAINER) / "fit.py", ARGUMENTS)
    rename = {"primitive_type": "RenameApiCall", "params": {"old_name": "save_model", "new_name": "store_model"}}
    task = lab.inject(script, json.dumps(rename))
    fixed = WITH_TRAINER.replace("save_model", "store_model")
    patches = (diff({"train.py": script}, {"train.py": text}) for text in (fixed, fixed.replace("30_000", "300")))
    assert [home.grader.grade(task, patch).outcome for patch in patches] == ["resolved", "diverged"]
    with home.grader.workspace(task) as workspace:
        ran = workspace.run("sed -i s/save_model/store_model/ train.py; short-run && ls out/final", 300)
        assert "model.safetensors" in ran.output, ran.output
        assert workspace.grade().outcome == "resolved"


def test_only_what_is_named_is_taken(tmp_path):
    source = "import yaml\nopen(f'{split}_set.tsv'); open('conf.yaml')\n"
    names = "dev_set.tsv", "corpus/a.txt", "other.tsv", "given.json"
    write_files(tmp_path, dict.fromkeys(names, "") | {"a.py": source, "conf.yaml": "path: corpus/a.txt\n"})
    runtime = project_of(tmp_path / "a.py", [f"--in={tmp_path}/given.json", "--out", "/absent/place"]).runtime
    assert [os.path.basename(path) for path in runtime.beside] == ["conf.yaml", "corpus", "dev_set.tsv", "given.json"]
    assert runtime.command == ("a.py", "--in=given.json", "--out", "outside-place")


@pytest.mark.usefixtures("bubblewrap")
def test_a_run_from_before_evidence_resumes_without_it(tmp_path):
    script = {"job.py": "import json\njson.lods('1')\n"}
    write_files(tmp_path / "d", script)
    with model_server(in_turn(diff(script, {"job.py": "import json\njson.lodes('1')\n"}))) as server:
        flags = "solve", tmp_path / "d/job.py", "-o", tmp_path / "run", "--base-url", server.url
        mendgym(*flags, "--task-tokens", 1, status=1)
        events = read_rows(tmp_path / "run/log.jsonl")
        del events[0]["evidence"]
        (tmp_path / "run/log.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
        mendgym(*flags, status=1)
    assert ["exist: loads" in request["text"] for request in server.requests[:2]] == [True, False]
