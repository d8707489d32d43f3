"""The base install, in a fresh environment outside the checkout."""

import shutil
import sys
from pathlib import Path

import pytest
from library import make_library
from loopback import model_server
from support import ROOT, commit, git, read_rows, shell
from till import command_of

UV = Path(sys.executable).with_name("uv")
USE = """
PATH=$PWD/env/bin:$PATH
mkdir work && cd work
mendgym examples
mendgym score examples/tasks.jsonl examples/replies.jsonl --run --python "$TEST_PYTHON" -o scores.jsonl
mendgym report scores.jsonl -o report.html
mendgym export examples/tasks.jsonl --to harbor -o harbor
python -c 'import mendgym.drift, importlib.util as u; print(len(mendgym.drift.scripts()), [n for n in ("torch", "ray", "mendgym_repair") if u.find_spec(n)])'
mendgym inject ../stock -o tasks.jsonl --limit 2 --python "$TEST_PYTHON"
mendgym solve tasks.jsonl -o run --base-url "$URL" --harness-command "$AGENT" --attempts 1 --no-test-generation || true
mendgym score tasks.jsonl run/predictions.jsonl --run -o agent.jsonl
mendgym train repos-smoke --repos ../stock -o trained 2>&1 || true
"""


@pytest.mark.parametrize(
    "install",
    [
        '"$UV" build -q --wheel source -o dist; "$UV" pip install -q -p env dist/*.whl',
        '"$UV" pip install -q -p env "git+file://$PWD/source"',
    ],
    ids=["wheel", "git"],
)
def test_the_main_job_runs(tmp_path, bubblewrap, install):
    for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).exists():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    commit(tmp_path / "source", {})
    script = f'"$UV" venv -q -p "$TEST_PYTHON" env; {install}; rm -rf source\n{USE}'
    make_library(tmp_path / "stock")
    agent = command_of('open("stock/numbers.py", "a").write(ask(user(PROMPT))["content"])')
    with model_server(lambda request: "UNUSED = 1\n") as server:
        variables = {"UV": str(UV), "TEST_PYTHON": sys.executable, "URL": server.url, "AGENT": agent}
        printed = shell(script, tmp_path, variables).stdout
    scores = read_rows(tmp_path / "work/agent.jsonl")
    assert [(row["outcome"], "+UNUSED = 1" in row["patch"]) for row in scores] == [("unresolved", True)] * 2
    assert "50.0% (9% to 91%)" in printed
    assert "26 ['mendgym_repair']" in printed
    assert 'needs the "train" extra' in printed
    assert (tmp_path / "work/report.html").stat().st_size > 10_000
