"""A user's own script, with a module, data and arguments: the solver's requests and its log."""

from behaviour.harness import bash, edit, solve, write_files

SCRIPT = "fit.py"
FILES = {
    SCRIPT: """\
import json
import sys

import torch
from helpers import build

torch.manual_seed(0)
rows = torch.tensor(json.load(open(sys.argv[1]))) if sys.argv[1:] else torch.rand(3, 3)
model = build()
optimizer = torch.optim.SGD(model.parameters(), learning_rate=0.1)
for epoch in range(50):
    loss = torch.nn.functional.mse(model(rows[:, :2]), rows[:, 2:])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
torch.save(model.state_dict(), "model.pt")
""",
    "helpers.py": "import torch\n\n\ndef build():\n    return torch.nn.Linear(2, 1)\n",
    "rows.json": "[[0.0, 1.0, 1.0], [1.0, 0.5, 0.0], [0.5, 0.5, 1.0]]\n",
}
FIRST, SECOND = ("learning_rate", "lr"), (".mse(", ".mse_loss(")


def record() -> None:
    write_files("project", FILES)
    partial, fix = edit(FILES, SCRIPT, FIRST), edit(FILES, SCRIPT, FIRST, SECOND)
    mistakes = [
        "<show>build</show>",
        edit(FILES, SCRIPT, ("learning_rate", "rate")),
        partial,
        edit(FILES, SCRIPT, FIRST, SECOND, ("    optimizer.step()\n", "")),
        edit(FILES, SCRIPT, FIRST, SECOND, ('torch.save(model.state_dict(), "model.pt")\n', "")),
    ]
    solve("whole", f"project/{SCRIPT} --max-steps 2", "--", "rows.json", replies=[*mistakes, fix])
    solve("command", f"project/{SCRIPT} --no-evidence --test-command", f"python {SCRIPT}", replies=[partial, fix])
    turns = [partial, bash("ls -A"), bash("submit"), fix, bash("short-run"), bash("submit")]
    solve("agent", f"project/{SCRIPT} --agent --protocol text", replies=turns)
