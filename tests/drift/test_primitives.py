"""Editing and parsing, without running anything."""

import json
import os
from collections import Counter
from itertools import islice

import jsonschema
import pytest
from support import ROOT, mendgym, write_files

from mendgym.drift import Lab, generator_prompt, scripts
from mendgym.drift.catalogue import catalogue
from mendgym.drift.corpus import real_index, real_pairs
from mendgym.drift.plausibility import plausibility
from mendgym.drift.primitives import primitives
from mendgym.drift.proposal import Proposal, parse_proposal, proposal_schema
from mendgym.drift.seeded import seeded_proposals
from mendgym.injector import Invalid

SCRIPT = """\ufeffimport datasets  # from transformers import Trainer\r
from transformers import (AutoTokenizer,   Trainer, TrainingArguments)\r
note = "é trainer.train() text"; t = AutoTokenizer.from_pretrained("x")\r
data = datasets.Dataset.from_dict({"text": []}).map(lambda row: t(row['text'], padding = "longest"), remove_columns=["text"])\r
args = TrainingArguments(\r
    eval_strategy="steps",  # why\r
)\r
trainer = Trainer(args=args, processing_class=t)\r
result = trainer.train(); model.train()\r
print(result.metrics["loss"], other.metrics)\r
"""


def proposal(name, *values):
    return Proposal(name, dict(zip(primitives()[name].parameters, values, strict=True)))


@pytest.mark.parametrize(
    ("proposed", "replacements"),
    [
        (("RenameApiCall", "trainer.train", "fit"), {"= trainer.train()": "= trainer.fit()"}),
        (("RenameApiCall", "Trainer", "Runner"), {"   Trainer,": "   Runner,", "= Trainer(": "= Runner("}),
        (("DeprecateImport", "transformers", "transformers.old"), {"\nfrom transformers ": "\nfrom transformers.old "}),
        (("DeprecateImport", "datasets", "nlp"), {"import datasets": "import nlp as datasets"}),
        (
            ("ChangeArgumentSignature", "Trainer", "processing_class", "tokenizer", ""),
            {"processing_class=t": "tokenizer=t"},
        ),
        (("ChangeArgumentSignature", "Trainer", "args", "config", "args"), {"args=args": "config=args"}),
        (("ModifyConfigField", "TrainingArguments", "eval_strategy", "step"), {'"steps"': '"step"'}),
        (("ModifyConfigField", "TrainingArguments", "no_cuda", "true"), {'"steps",': '"steps",\r\n    no_cuda=True,'}),
        (("RestructureDatasetSchema", "text", "body"), {"['text']": "['body']", '=["text"]': '=["body"]'}),
        (("ChangeTokenizerBehavior", "padding", "longest", "pad", "'all'"), {'padding = "longest"': "pad='all'"}),
        (("ChangeTokenizerBehavior", "padding", "max_length", "pad", "True"), {}),
        (("RemoveDeprecatedMethod", "Trainer", "fit", "train"), {"= trainer.train()": "= trainer.fit_DEPRECATED()"}),
        (
            ("RemoveDeprecatedMethod", "PreTrainedTokenizer", "encode_plus", "__call__"),
            {": t(row": ": t.encode_plus_DEPRECATED(row"},
        ),
        (("ChangeReturnType", "train", ".metrics", "[2]"), {"result.metrics": "result[2]"}),
        (("ChangeReturnType", "train", "result.metrics['loss']", "loss"), {'result.metrics["loss"]': "result.loss"}),
    ],
)
def test_only_the_matching_syntax_changes(proposed, replacements):
    expected = SCRIPT
    for old, new in replacements.items():
        assert expected.count(old) == 1
        expected = expected.replace(old, new)
    assert Lab().broken(SCRIPT, proposal(*proposed)) == expected


def test_the_suffix_can_be_switched_off():
    assert "trainer.fit()" in Lab(suffix=False).broken(
        SCRIPT, proposal("RemoveDeprecatedMethod", "Trainer", "fit", "train")
    )


GOOD = proposal("ModifyConfigField", "TrainingArguments", "optim", "adam")


@pytest.mark.parametrize(
    "template", ["@", "```json\n@\n```", "Use {braces}: @", '<think>{"primitive_type": "x"}</think>@']
)
def test_a_proposal_is_found_in_a_reply(template):
    assert parse_proposal(template.replace("@", GOOD.to_json())) == GOOD


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "{" * 100_000,
        GOOD.to_json()[:-1],
        GOOD.to_json() + GOOD.to_json().replace("adam", "sgd"),
        '{"primitive_type": ["x"], "params": {}}',
        GOOD.to_json().replace("ModifyConfigField", "Unknown"),
        GOOD.to_json().replace('"adam"', "3"),
        GOOD.to_json().replace("new_value", "value"),
        *(
            proposal("ModifyConfigField", "A", "b", code).to_json()
            for code in ("print(1)", "1); x = (2", "1 # ", "1\n", "[x for x in y]", "f'{x}'")
        ),
        *(proposal("RenameApiCall", "a", name).to_json() for name in ("b()", "b; c", "import", "")),
        proposal("ChangeReturnType", "f", ".a", "[g()]").to_json(),
        proposal("RestructureDatasetSchema", "a", 'b"] + x["c').to_json(),
    ],
    ids=lambda reply: reply[-40:],
)
def test_malformed_proposals_and_free_code_are_refused(reply):
    result = parse_proposal(reply)
    assert (type(result), result.reason) == (Invalid, "malformed")


def test_seeded_proposals_fit_the_published_schema_and_depend_only_on_the_seed():
    schema = json.loads((ROOT / "docs/tasks/drift-proposal.schema.json").read_text())
    assert schema == proposal_schema() == json.loads(mendgym("drift", "primitives", "--schema").stdout)
    first, again, other = (list(islice(seeded_proposals(scripts("test"), seed), 160)) for seed in (1, 1, 2))
    assert first == again != other
    assert Counter(proposed.primitive_type for _, proposed in first) == dict.fromkeys(primitives(), 20)
    validator = jsonschema.Draft202012Validator(schema)
    assert all(validator.is_valid(json.loads(p.to_json())) and parse_proposal(p.to_json()) == p for _, p in first)
    assert not validator.is_valid(json.loads(proposal("RenameApiCall", "a", "b()").to_json()))


def test_the_splits_are_fixed_and_apart():
    assert (len(scripts("train")), len(scripts("test")), len(scripts())) == (19, 7, 26)
    assert not scripts("train").keys() & scripts("test").keys()


def test_the_catalogue_is_backed_by_training_pairs():
    pairs = {pair.name: pair for pair in real_pairs()}
    assert pairs.keys() == real_index().keys()
    for change in catalogue():
        assert real_index()[change.pair]["split"] == "train"
        assert change.before in pairs[change.pair].old, change


def test_plausibility_puts_real_changes_first():
    real, near, wild = (
        plausibility(proposal("ChangeArgumentSignature", "f", "eval_strategy", name, ""))
        for name in ("evaluation_strategy", "eval_mode", "zzz")
    )
    assert 1 == real > near > wild


def test_the_generator_sees_only_its_categorys_primitives():
    prompt = generator_prompt("import trl\n", "import_drift", {"trl": "1.2", "peft": "3.4"})
    assert [
        part in prompt for part in ("DeprecateImport(old_module, new_module)", "trl 1.2", "RenameApiCall", "peft")
    ] == [True, True, False, False]


def test_a_package_can_add_a_primitive(tmp_path):
    module = "from mendgym.drift import Primitive\nP = Primitive('Shout', 'loud_drift', {'word': 'name'}, 'shouts', lambda source, word: source)"
    files = {
        "mine.py": module,
        "mine-1.dist-info/METADATA": "Name: mine\n",
        "mine-1.dist-info/entry_points.txt": "[mendgym.primitives]\np = mine:P\n",
    }
    write_files(tmp_path, files)
    assert "Shout(word)" in mendgym("drift", "primitives", env={"PYTHONPATH": os.fspath(tmp_path)}).stdout
