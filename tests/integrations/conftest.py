import pytest
from support import EXAMPLES, ROOT, mendgym, needs, read_rows


@pytest.fixture(scope="session")
def scored(tmp_path_factory, bubblewrap):
    """Each example reply with what `mendgym score` gives it, without and with --run."""
    replies, found = read_rows(EXAMPLES / "replies.jsonl"), {}
    for run in (False, True):
        path = tmp_path_factory.mktemp("scored") / "scores.jsonl"
        mendgym("score", EXAMPLES / "tasks.jsonl", EXAMPLES / "replies.jsonl", "-o", path, *["--run"] * run)
        found[run] = [
            row | {"completion": reply["completion"]} for reply, row in zip(replies, read_rows(path), strict=True)
        ]
    return found


@pytest.fixture(scope="session")
def apart():
    """The interpreter of a framework that has an environment of its own."""

    def python(name):
        path = ROOT / ".venv/apart" / name / "bin/python"
        needs(path.exists(), f"scripts/install-frameworks.sh has not installed {name}")
        return path

    return python
