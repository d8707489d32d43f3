"""The test command in a project's README works in an agent's shell."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from samples import SAMPLES, mined
from support import needs

from mendgym import Task


def workspace_of(folder, grader, runner, files, **runtime):
    sample = SAMPLES[runner]
    task = mined(folder, sample.base | files, sample.fixed)
    task = grader.validate(replace(task, runtime=replace(task.runtime, **runtime)), repeats=1)
    assert isinstance(task, Task), task
    return grader.workspace(task)


def test_pip_and_the_projects_runners_of_tasks_use_its_environment(tmp_path, grader):
    files = {
        "tox.ini": "[testenv]\ndeps = idna\ncommands = pytest {posargs}\n",
        "noxfile.py": "import nox\n@nox.session\ndef tests(session):\n    session.install('.')\n    session.run('pytest')\n",
        "uv.lock": "",
        "poetry.lock": "",
    }
    with workspace_of(tmp_path, grader, "pytest", files, python="{}.{}".format(*sys.version_info)) as workspace:
        listed = workspace.run("pip list").output.lower()
        assert ("idna" in listed, "calc" in listed, "torch" in listed, "tox" in listed) == (True, True, False, False)
        for command in ("tox -e py", "nox -s tests", "uv run pytest", "poetry run pytest"):
            done = workspace.run(command)
            assert (done.exit_code, "2 passed" in done.output) == (0, True), done.output
        assert workspace.diff() == ""


@pytest.mark.parametrize(
    ("manager", "lock"),
    [
        ("pnpm@9.15.4", {"pnpm-lock.yaml": "lockfileVersion: '9.0'\n"}),
        ("yarn@1.22.22", {"yarn.lock": "# yarn lockfile v1\n"}),
    ],
)
def test_a_test_script_can_start_the_projects_package_manager(tmp_path, grader, manager, lock):
    needs(shutil.which("npm"), "npm is not installed")
    name, _, version = manager.partition("@")
    scripts = {"test": f"{name} run unit", "unit": "mocha test"}
    manifest = json.loads(SAMPLES["mocha"].base["package.json"]) | {"scripts": scripts, "packageManager": manager}
    with workspace_of(tmp_path, grader, "mocha", lock | {"package.json": json.dumps(manifest)}) as workspace:
        for command in ("npm test", f"{name} test"):
            done = workspace.run(command)
            assert (done.exit_code, "2 passing" in done.output) == (0, True), done.output
        assert workspace.run(f"{name} --version").output.strip() == version
