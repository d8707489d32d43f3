"""A generator breaks a repository, by the rules that it breaks scripts by."""

import random
import sys
from contextlib import closing

import pytest
from library import BROKEN_CLAMP, CLAMP, CLAMP_FIX, FILES, fenced, make_library
from support import EXAMPLES, mendgym, read_rows
from tiny import tiny_model, write_config

from mendgym import DataError, Grader
from mendgym.drift import Curriculum, Lab
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.selfplay import SelfPlay
from mendgym.factory.injector import RepositoryInjector
from mendgym.injector import Injectors
from mendgym.policy.model import Completion
from mendgym.train.arena import Arena
from mendgym.train.config import Config, DriftSettings, Evaluation, RepairSettings
from mendgym.train.data import Data, TaskSet, load_data
from mendgym.train.groups import Rollout
from mendgym.train.prompters import RepairPrompter
from mendgym.train.selfplay import Game, State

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
    def sample(role, prompts, n, seed):
        return [
            [Rollout(text) for text in ((BROKEN_CLAMP, "No.") if role == "drift" else (CLAMP_FIX, "No."))]
            for _ in prompts
        ]

    class OnClamp(Injectors):
        def draw(self, category, rng):
            return self.brief(NAME, category)

    real = injector.inject(injector.brief(NAME, "condition"), fenced(CLAMP.replace("value < low", "value > low")))
    drift = DriftSettings(groups=1, group_size=2, seeded_share=0, real_share=0.5)
    config = Config(repair=RepairSettings(groups=2, group_size=2), drift=drift)
    with closing(Data(TaskSet(()), TaskSet([real]), {}, OnClamp([injector]))) as data:
        prompter = RepairPrompter(EpisodeSettings(), injector.grader)
        game = Game(config, data, Arena(sample, injector.grader, 1), prompter, State(Curriculum(["condition"])))
        first, second = game.play(), game.play()
    assert [(group.source, group.solve_rate) for group in first["repair"]] == [("self-play", 0.5), ("real", 0)]
    assert [[one.reward for one in played["drift"][0].samples] for played in (first, second)] == [[1, -1], [0.5, -1]]


def test_a_run_holds_functions_out_and_learns_the_replys_form_from_mutations(injector, tmp_path):
    clone, lab = injector.codebase.project.clone, Lab(injector.grader)

    def loaded(**drift):
        config = Config(
            drift=DriftSettings(repos=(clone,), seeded_tasks=6, **drift), evaluation=Evaluation(seeded_tasks=2)
        )
        return closing(load_data(config, lab, tmp_path, 2))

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
