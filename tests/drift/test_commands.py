"""`mendgym drift`, from the command line."""

import zipfile
from itertools import islice

import pytest
from proposals import reply
from support import mendgym, write_files

from mendgym import load_tasks
from mendgym.drift import scripts
from mendgym.drift.seeded import seeded_proposals

pytestmark = pytest.mark.usefixtures("bubblewrap")

LOOP = """\
import torch
torch.manual_seed(0)
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range({steps}):
    model(torch.randn(4, 2)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def test_inject_breaks_a_users_script_and_cuts_it_short(tmp_path):
    (tmp_path / "mine.py").write_text(LOOP.format(steps=10**9))
    proposal = reply("RenameApiCall", "zero_grad", "clear_grad")
    done = mendgym("drift", "inject", tmp_path / "mine.py", proposal, "--max-steps", 2, "-o", tmp_path / "t.jsonl")
    (task,) = load_tasks(tmp_path / "t.jsonl")
    assert "has no attribute 'clear_grad'" in task.statement
    assert task.statement in done.stdout
    assert task.runtime.steps == 2


@pytest.mark.long
def test_generate_follows_the_split_and_the_seed(tmp_path):
    mendgym("drift", "generate", "--split", "test", "--seed", 5, "-n", 1, "-j", 1, "-o", tmp_path / "t.jsonl")
    (task,) = load_tasks(tmp_path / "t.jsonl")
    first_few = [(name, proposal.to_json()) for name, proposal in islice(seeded_proposals(scripts("test"), 5), 3)]
    assert (task.extra["script"], task.extra["proposal"]) in first_few


@pytest.mark.long
def test_certify_checks_a_users_pairs_against_their_old_stack(tmp_path):
    old_library = tmp_path / "rates-1.0-py3-none-any.whl"
    with zipfile.ZipFile(old_library, "w") as wheel:
        wheel.writestr("rates.py", "RATE = 0.1\n")
        wheel.writestr("rates-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: rates\nVersion: 1.0\n")
        wheel.writestr("rates-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("rates-1.0.dist-info/RECORD", "")
    (tmp_path / "old-stack.txt").write_text(f"rates @ {old_library.as_uri()}\n")
    fixed = LOOP.format(steps=2)
    old = "from rates import RATE\n" + fixed.replace("lr=0.1", "lr=RATE")
    pairs = {"faithful": fixed, "retuned": fixed.replace("lr=0.1", "lr=0.2")}
    for name, repair in pairs.items():
        write_files(tmp_path, {f"{name}.old.py": old, f"{name}.fixed.py": repair})
    done = mendgym("drift", "certify", tmp_path, "--old-stack", tmp_path / "old-stack.txt", "-j", 1, status=1)
    assert "loud   faithful: ModuleNotFoundError: No module named 'rates'" in done.stdout
    assert "FAILED retuned: the fixed script does not restore the old training" in done.stdout
