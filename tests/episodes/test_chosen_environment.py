"""The visible tests run in the environment that the user chose, as the hidden ones do."""

import pytest
from loopback import in_turn, model_server
from support import commit, diff, mendgym, read_rows, task_for, write_rows

from mendgym import Grader
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.replies import ReplyEpisode
from mendgym.policy.model import Completion
from mendgym.sources.taskfile import task_to_row

BUG = "import os\n\nRATE = int(os.environ['RATE'])\n\n\ndef price(count):\n    return count + RATE\n"
TEST = "from shop import price\n\n\ndef test_price():\n    assert price({}) == {}\n"
FILES = {"shop.py": BUG, "test_shop.py": TEST.format(2, 4)}
FIXED = FILES | {"shop.py": BUG.replace("+ RATE", "* RATE")}
WRONG = diff(FILES, FILES | {"shop.py": BUG.replace("+ RATE", "- RATE")})
HIDDEN = {"test_patch": diff({}, {"test_more.py": TEST.format(3, 6)}), "fail_to_pass": ("test_more.py::test_price",)}
TASK = task_for(FILES, FIXED, statement="`price` in shop.py adds the rate, and should multiply.", **HIDDEN)
BROKEN = "test_shop.py::test_price passed before, and the patch breaks it"


@pytest.fixture
def settings(tmp_path, bubblewrap):
    (tmp_path / "settings.toml").write_text('[tasks.t]\nenv = ["RATE=2"]\n')
    return str(tmp_path / "settings.toml")


def test_feedback_comes_from_tests_that_need_the_settings(settings):
    with Grader(settings=settings) as grader:
        step = ReplyEpisode(TASK, grader, EpisodeSettings(attempts=2)).step(Completion(WRONG))
    assert (step.outcome, BROKEN in step.feedback) == ("unresolved", True)


def test_the_visible_tests_get_the_environment_that_build_makes(tmp_path):
    task = task_for(FILES, FIXED, files={}, clone=str(tmp_path), base_commit=commit(tmp_path, FILES))
    grader = Grader(build=True)
    runtime = ReplyEpisode(task, grader)._ungraded.problem.project.runtime
    assert (runtime.build, runtime.as_of) == (True, grader.settings.prepared(task).runtime.as_of)


def test_the_solver_checks_its_patches_with_the_settings(settings, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(TASK)])
    with model_server(in_turn(WRONG, TASK.gold)) as server:
        flags = "--settings", settings, "--no-test-generation", "--base-url", server.url
        mendgym("solve", tasks, "-o", tmp_path / "run", *flags)
    assert BROKEN in server.requests[1]["text"]
    assert "* RATE" in read_rows(tmp_path / "run/predictions.jsonl")[0]["model_patch"]
