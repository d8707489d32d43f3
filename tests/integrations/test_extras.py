"""Without its extra, each integration gives the install command."""

import subprocess
import sys

import pytest
from support import EXAMPLES

TASKS = str(EXAMPLES / "tasks.jsonl")
HIDE = "import sys; sys.modules.update(dict.fromkeys(['datasets', 'pyarrow', 'verifiers', 'openenv', 'ray', 'trl'])); from mendgym.cli import main\n"


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ("trl", f"from mendgym.integrations.trl import dataset; dataset({TASKS!r})"),
        ("verifiers", "import mendgym_repair"),
        ("verifiers", "import mendgym_drift"),
        ("data", f"main(['export', {TASKS!r}, '--to', 'verl', '-o', 'a.parquet'])"),
        ("serve", "main(['serve'])"),
        ("ray", f"main(['score', {TASKS!r}, '--gold', '--run', '--ray', '127.0.0.1:1'])"),
        ("train", f"main(['train', {str(EXAMPLES / 'selfplay-smoke.toml')!r}, '--dry-run'])"),
    ],
)
def test_the_install_command_is_given(tmp_path, extra, code):
    done = subprocess.run([sys.executable, "-c", HIDE + code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.strip().endswith(f'pip install ".[{extra}]"')
