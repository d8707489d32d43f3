import pytest
from support import diff, task_for, write_rows
from tiny import tiny_model, write_config

from mendgym.sources.taskfile import task_to_row

BEFORE, AFTER = {"m.py": "def f(x):\n    return x - 1\n"}, {"m.py": "def f(x):\n    return x + 1\n"}
GOLD = f"```diff\n{diff(BEFORE, AFTER)}```"
WRONG = "```diff\n" + diff(BEFORE, {"m.py": "def g(x):\n    return x - 1\n"}) + "```"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"), [GOLD, WRONG, "No idea."])


@pytest.fixture
def configure(tmp_path, model):
    """Writes the configuration of a repair-only run that is paid by similarity."""
    for name, count in (("tasks", 5), ("held", 2)):
        tasks = [task_for(BEFORE, AFTER, id=f"{name}{n}", statement="off by one " * (n + 1)) for n in range(count)]
        write_rows(tmp_path / f"{name}.jsonl", map(task_to_row, tasks))
    usual = {
        "rounds": 3, "model__name": model, "model__update_batch": 8, "repair__tasks": ["tasks.jsonl"], "repair__reward": "similarity",
        "repair__groups": 3, "repair__reply_tokens": 6, "repair__learning_rate": 0.01, "evaluation__tasks": ["held.jsonl"], "evaluation__every": 2,
    }  # fmt: skip
    return lambda **changes: write_config(tmp_path / "run.toml", **usual | changes)
