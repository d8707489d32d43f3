"""A changed library shows itself as a real release does: by its errors, its signatures and its source."""

import json
import shlex
import subprocess
import sys
import sysconfig

import pytest
from proposals import reply
from support import diff

from mendgym import Grader, Runtime, Task
from mendgym.drift import Lab, scripts
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.replies import ReplyEpisode
from mendgym.policy.model import Completion

SCRIPT = scripts()["sentiment_bert"]
CHANGES = (
    ("RenameApiCall", "train", "train_and_fit"),
    ("RenameApiCall", "set_seed", "set_all_seeds"),
    ("DeprecateImport", "datasets", "datasets.toolkit"),
    ("ChangeArgumentSignature", "TrainingArguments", "max_steps", "max_update_steps", ""),
    ("ModifyConfigField", "TrainingArguments", "weight_decay", "0.125"),
    ("RestructureDatasetSchema", "text", "review_text"),
)
NEW_NAMES = "train_and_fit", "set_all_seeds", "datasets.toolkit", "max_update_steps", "review_text"
# It answers in an error, since that is all that a tried script can say.
LOOK_AROUND = """
import inspect, json, pydoc, sys, traceback
import datasets.toolkit, transformers as t
def frames(use):
    try:
        use()
    except (AttributeError, TypeError) as error:
        return [frame.name for frame in traceback.extract_tb(error.__traceback__)[2:]]
fit, seed, arguments = t.Trainer.train_and_fit, t.set_all_seeds, inspect.getsource(t.TrainingArguments)
held = [repr(value) for caller in inspect.stack()[1:] for value in caller.frame.f_locals.values()]
held += [repr(value) for name in [*sys.modules] if name.startswith(("mendgym", "site")) for value in vars(sys.modules[name]).values()]
found = {
    "source": ["def train_and_fit(" in inspect.getsource(fit), "def set_all_seeds(" in inspect.getsource(seed)],
    "fields": ["max_update_steps: int" in arguments, "max_steps: int" in arguments, "default=0.125" in arguments],
    "help": [f" {name}(self" in pydoc.plain(pydoc.render_doc(t.Trainer)) for name in ("train_and_fit", "train")],
    "hidden": [bool(inspect.getclosurevars(f).nonlocals or hasattr(f, "__wrapped__")) for f in (fit, seed, t.TrainingArguments.__init__)],
    "frames": [frames(use) for use in (lambda: t.Trainer.train, lambda: t.set_seed, lambda: t.TrainingArguments(max_steps=1), lambda: fit(None))],
    "listed": any("review" + "_text" in text for text in held),
}
raise ValueError(json.dumps(found))
"""
AS_A_REAL_RELEASE = {
    "source": [True, True],
    "fields": [True, False, True],
    "help": [True, False],
    "hidden": [False, False, False],
    "frames": [[], [], [], ["train_and_fit"]],
    "listed": False,
}


@pytest.fixture(scope="module")
def task(lab):
    return Lab(lab.grader, side="library", changes=6).inject(SCRIPT, "\n".join(reply(*change) for change in CHANGES))


def answer_in(text):
    return json.loads(text.rpartition("ValueError: ")[2].partition("\n")[0])


def test_nothing_outside_the_librarys_own_source_names_a_change(lab, task):
    assert lab.grader.grade(task, task.gold).outcome == "resolved"
    names = " ".join(f"-e {name}" for name in NEW_NAMES)
    with lab.grader.workspace(task) as workspace:
        libraries = shlex.quote(f"{sys.prefix}/lib*/python*/site-packages")  # they may lie in /tmp
        files = f"find /testbed /mendgym /tmp /etc -path {libraries} -prune -o -type f -print0 2>/dev/null"
        search = f"{files} | xargs -0 grep -lsaF {names}"
        outside = workspace.run(f"{search}; env | grep -F {names}; ls -A")
        assert outside.output.split() == [".git", "train.py"]
        find = "import site; print(site.getsitepackages()[0])"
        inside = f"cd $(python -c '{find}'); grep -laF {names} {{transformers,datasets}}/{{,*/}}*.py*"
        holding = workspace.run(inside).output.split()
        assert {"transformers/trainer.py", "transformers/training_args.py"} <= {*holding}
        assert all(path.endswith(".py") for path in holding)
        copies = (
            f"cd $(python -c '{find}'); grep -c 'def train(' ../../../lib*/*/site-packages/transformers/trainer.py -h"
        )
        assert {*workspace.run(copies).output.split()} == {"0"}
        newer = f"cd $(python -c '{find}'); find transformers datasets -maxdepth 2 -newer /testbed/.git/HEAD"
        assert workspace.run(newer).output == ""


def test_a_workspace_shows_the_new_release_and_the_gold_runs_there(lab, task):
    with lab.grader.workspace(task) as workspace:
        workspace.write({"gold.diff": task.gold, "look.py": LOOK_AROUND})
        ran = workspace.run("git apply gold.diff && cat look.py >> train.py && python train.py", 300)
    assert ("train_loss" in ran.output, "mendgym" in ran.output) == (True, False), ran.output
    assert answer_in(ran.output) == AS_A_REAL_RELEASE


def test_a_tried_script_sees_the_same(lab, task):
    episode = ReplyEpisode(task, lab.grader, EpisodeSettings(attempts=2))
    script = LOOK_AROUND.replace("sys.modules", "getattr(sys, 'modules')")
    step = episode.step(Completion(diff(task.files, {"train.py": script})))
    assert answer_in(step.feedback) == AS_A_REAL_RELEASE


def stored(*changes):
    """A task as its row holds it."""
    gold = diff({"train.py": SCRIPT}, {"train.py": SCRIPT + "print()\n"})
    runtime = Runtime(runner="training", release=tuple(map(json.dumps, changes)))
    return Task(id="stored", gold=gold, files={"train.py": SCRIPT}, fail_to_pass=("train.py",), runtime=runtime)


def test_a_change_that_the_installed_libraries_cannot_take_is_no_fault_of_the_reply(lab):
    task = stored({"do": "rename", "owner": "transformers", "name": "absent", "to": "present"})
    verdict = lab.grader.grade(task, task.gold)
    assert (verdict.reward, "transformers.absent" in verdict.detail) == (None, True)


def with_pluggy_installed(image, folder):
    """The tests' image has it in the standard library's folder."""
    library = sysconfig.get_path("stdlib")
    (folder / "Containerfile").write_text(
        f"FROM {image}\nCOPY --from={image} {library}/pluggy /opt/site-packages/pluggy\nCOPY own.pth {library}/site-packages/\n"
    )
    (folder / "own.pth").write_text("import sys; sys.path.insert(0, '/opt/site-packages')\n")
    subprocess.run(["podman", "build", "--pull=never", "-q", "-t", f"{image}-pluggy", folder], check=True)
    return f"{image}-pluggy"


@pytest.mark.parametrize("sandbox", ["unisolated", "podman"])
def test_the_other_sandboxes_show_the_release_too(request, sandbox, tmp_path):
    image = with_pluggy_installed(request.getfixturevalue("image"), tmp_path) if sandbox == "podman" else ""
    task = stored({"do": "move", "owner": "pluggy", "name": "PluginManager", "to": "pluggy.core"})
    asked = "import pluggy.core; print(pluggy.core.PluginManager.__name__, hasattr(pluggy, 'PluginManager'))"
    with Grader(sandbox=sandbox, image=image) as grader, grader.workspace(task) as workspace:
        assert workspace.run(f"python -c {shlex.quote(asked)}").output == "PluginManager False\n"
