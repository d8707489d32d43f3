"""A generator breaks a repository, by the rules that it breaks scripts by."""

import json
import random
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from library import BROKEN_CLAMP, CLAMP, CLAMP_FIX, FILES, fenced, make_library
from support import EXAMPLES, commit, mendgym, read_rows
from tiny import in_rotation, scripted_game, tiny_model, write_config

from mendgym import DataError, Grader, load_tasks
from mendgym.drift import Lab
from mendgym.episodes.selfplay import SelfPlay
from mendgym.factory.injector import RepositoryInjector
from mendgym.injector import Injectors
from mendgym.policy.model import Completion
from mendgym.train.config import Config, DriftSettings, Evaluation, InjectSettings, RepairSettings
from mendgym.train.data import Data, TaskSet, load_data
from mendgym.train.repositories import TaskFolder

pytestmark = pytest.mark.xdist_group("inject-selfplay")
NAME = "stock stock/numbers.py::clamp"


@pytest.fixture(scope="module")
def injector(tmp_path_factory, bubblewrap):
    make_library(folder := tmp_path_factory.mktemp("selfplay") / "stock")
    with Grader(python=sys.executable) as grader:
        yield RepositoryInjector.of(folder, grader)


def test_each_reply_gets_its_reason(injector):
    play, brief = SelfPlay(injector), injector.brief(NAME, "condition")
    assert CLAMP in brief.prompt
    replies = {
        "malformed": "I changed it.",
        "no_change": fenced(CLAMP.replace("value < low", "value<low")),
        "does_not_break": fenced(CLAMP.replace("value < low", "value <= low")),
        "implausible": fenced(CLAMP.replace("    return value", "    while True:\n        pass")),
    }
    made = [play.propose(brief, Completion(reply)) for reply in replies.values()]
    assert [invalid.reason for invalid in made] == [*replies]
    assert play.pay(made, [None] * 4) == [-1, -1, -0.5, -0.5]


def test_a_round_pays_by_the_repairs_and_less_for_a_repeat(injector):
    class OnClamp(Injectors):
        def draw(self, category, rng):
            return self.brief(NAME, category)

    real = injector.inject(injector.brief(NAME, "condition"), fenced(CLAMP.replace("value < low", "value > low")))
    drift = DriftSettings(groups=1, group_size=2, seeded_share=0, real_share=0.5)
    config = Config(repair=RepairSettings(groups=2, group_size=2, similar_share=0, refills=0), drift=drift)
    with closing(Data(TaskSet(()), TaskSet([real]), {}, OnClamp([injector]))) as data:
        replies = {"drift": in_rotation([BROKEN_CLAMP, "No."]), "repair": in_rotation([CLAMP_FIX, "No."])}
        game = scripted_game(config, data, injector.grader, categories=["condition"], **replies)
        first, second = game.play(), game.play()
    assert [(group.source, group.solve_rate) for group in first["repair"].groups] == [("self-play", 0.5), ("real", 0)]
    assert [[one.reward for one in played["drift"].groups[0].samples] for played in (first, second)] == [
        [1, -1],
        [0.5, -1],
    ]


def test_a_run_holds_functions_out_and_learns_the_replys_form_from_mutations(injector, tmp_path):
    clone, lab = injector.codebase.project.clone, Lab(injector.grader)

    def loaded(**drift):
        config = Config(
            drift=DriftSettings(repos=(clone,), seeded_tasks=6, **drift), evaluation=Evaluation(seeded_tasks=2)
        )
        return closing(load_data(config, lab, TaskFolder(tmp_path, lab.grader, 2, print)))

    with loaded() as data:
        trained, held_out = (
            {f for task in tasks for f in task.extra["bug_functions"]}
            for tasks in ([*data.tasks, *data.real], data.held_out["seeded"])
        )
        assert (len(data.tasks), bool(held_out), trained & held_out) == (6, True, set())
        assert {name.partition(" ")[2] for name, _ in data.injector.topics}.isdisjoint(held_out)
        assert {task.extra["bug_source"] for task in data.real} == {"undo"}
        assert data.injector.draw("condition", random.Random(0)).category == "condition"
        task, (brief, reply) = next((task, shown) for task in data.tasks if (shown := data.injector.example(task)))
        assert dict(data.injector.inject(brief, reply).tree) == dict(task.tree) != FILES
    with loaded(real_tasks=(EXAMPLES / "tasks.jsonl",)) as data:
        assert data.real.ids == ["median", "retry"]
    (tmp_path / "none.jsonl").touch()
    with (
        pytest.raises(DataError, match="real_share needs real tasks"),
        loaded(real_tasks=(tmp_path / "none.jsonl",)),
    ):
        pass


def test_the_trainer_plays_on_a_repository(injector, tmp_path):
    config = write_config(
        tmp_path / "run.toml",
        rounds=1,
        model__name=tiny_model(tmp_path / "model", [BROKEN_CLAMP, CLAMP_FIX]),
        sandbox__python=sys.executable,
        repair__groups=2,
        repair__group_size=2,
        drift__repos=[injector.codebase.project.clone],
        drift__groups=2,
        drift__group_size=2,
        drift__seeded_tasks=3,
        warm_start__repair=1,
        warm_start__drift=1,
        evaluation__base=False,
        evaluation__seeded_tasks=1,
        evaluation__proposals=1,
    )
    mendgym("train", config, "-o", tmp_path / "run")
    groups = [event for event in read_rows(tmp_path / "run/log.jsonl") if event.get("stage") == "training"]
    assert {group["role"] for group in groups} == {"drift", "repair"}
    assert all(group["instance_id"].startswith("stock") for group in groups)
    assert sorted(path.name for path in (tmp_path / "run/adapters").iterdir()) == ["drift", "repair"]


def test_a_similar_task_has_a_new_bug_of_the_same_kind_in_the_same_file(injector):
    model = injector.inject(injector.brief(NAME, "condition"), BROKEN_CLAMP)
    first = injector.similar(model, random.Random(0), {model.id})
    second = injector.similar(first, random.Random(0), {model.id, first.id})
    assert len({model.id, first.id, second.id}) == 3
    for task in (first, second):
        assert (task.extra["bug_kinds"], task.extra["bug_functions"][0][:18]) == (["condition"], "stock/numbers.py::")
        assert injector.grader.grade(task, task.gold).outcome == "resolved"
    assert injector.similar(replace(model, repo="another"), random.Random(0), ()) is None


def test_one_command_goes_from_a_list_of_repositories_to_an_adapter_and_a_comparison(injector, tmp_path):
    make_library(tmp_path / "unseen")
    (tmp_path / "broken").mkdir()
    commit(tmp_path / "broken", {"m.py": "def f():\n    return 1\n"})
    (tmp_path / "list.txt").write_text(f"# mine\n{injector.codebase.project.clone} team/stock\nbroken\n")
    recipe = write_config(
        tmp_path / "run.toml", rounds=1, model__name=tiny_model(tmp_path / "model", [CLAMP_FIX, "No."]), model__oracle=True,
        sandbox__python=sys.executable, inject__tasks=4, inject__held_out_tasks=2, inject__kinds=["condition"], inject__sources=["mutation"],
        inject__joins=False, warm_start__repair_share=0.5, repair__groups=2, repair__group_size=2, repair__refills=0, repair__reply_tokens=4,
    )  # fmt: skip
    words = "train", recipe, "--repos", tmp_path / "list.txt", "--held-out", tmp_path / "unseen", "-o", tmp_path / "run"
    done = mendgym(*words)
    assert "warning: broken is left out. No tests were found" in done.stderr
    assert all(
        part in done.stdout for part in ("Held out: injected", "warm_start", "on 2 shared tasks", "The adapters are in")
    )
    groups = [event for event in read_rows(tmp_path / "run/log.jsonl") if event["kind"] == "group"]
    assert {(group["stage"], group["instance_id"][:6], group["category"]) for group in groups} == {
        ("training", "team__", "condition"),
        *((stage, "unseen", "condition") for stage in ("base", "warm_start", "grpo")),
    }
    shown = TaskSet(load_tasks(*(tmp_path / "run/tasks").glob("injected-team*[!d].jsonl")))
    assert {group["instance_id"] for group in groups}.isdisjoint(shown.ids[at] for at in shown.order(0, 0)[:2])
    scores = sorted((tmp_path / "run/scores/injected").iterdir())
    found = json.loads(mendgym("compare", *scores, "--json").stdout)
    assert {(model["model"], model["rated"]) for model in found["models"]} == {(path.stem, 2) for path in scores}
    assert mendgym(*words).stdout == done.stdout
    assert "is in both" in mendgym(*words[:4], tmp_path / "unseen", *words[4:], status=2).stderr


def test_without_held_out_repositories_a_fifth_of_the_functions_is_held_out(injector, tmp_path):
    config = Config(inject=InjectSettings(repos=(Path(injector.codebase.project.clone),), tasks=8, held_out_tasks=2))
    with closing(load_data(config, Lab(injector.grader), TaskFolder(tmp_path, injector.grader, 2, print))) as data:
        similar = filter(
            None, (data.factory.similar(data.tasks[at], random.Random(0), data.tasks.ids) for at in (0, 7))
        )
        trained, held_out = (
            {name for task in tasks for name in task.extra["bug_functions"]}
            for tasks in ([*data.tasks, *similar], data.held_out["injected"])
        )
        assert (len(data.tasks), bool(held_out), trained & held_out) == (8, True, set())
