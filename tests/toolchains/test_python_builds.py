"""Environments as of a commit, with real interpreters, real packages and a real compiler."""

import sys
from dataclasses import replace
from datetime import date

import pytest
from packaging.specifiers import SpecifierSet
from samples import SAMPLES, mined
from support import diff, git, mendgym, read_rows, write_files, write_rows

from mendgym import Grader, Task, load_tasks
from mendgym.errors import DataError
from mendgym.toolchains.choices import Choices
from mendgym.toolchains.python import interpreters
from mendgym.toolchains.python.declared import Declared
from mendgym.toolchains.python.requirements import FOR_TESTS

SAMPLE = SAMPLES["pytest"]
OWN_PYTHON = "{}.{}".format(*sys.version_info)


def candidate(folder, base=(), check="", **runtime):
    """`check` goes at the top of the target's file."""
    fixed = SAMPLE.fixed | {SAMPLE.first: check + SAMPLE.fixed[SAMPLE.first]}
    task = mined(folder / "calc", SAMPLE.base | dict(base), fixed)
    return replace(task, runtime=replace(task.runtime, python=OWN_PYTHON, **runtime))


def validated(task, grader):
    task = grader.validate(task, repeats=1)
    assert isinstance(task, Task), task
    return task


def test_packages_are_those_of_the_commits_day(tmp_path, grader):
    task = candidate(tmp_path, {"requirements/tests.txt": "idna\n"}, "import idna\n")
    lock = validated(task, grader).runtime.lock
    assert (task.runtime.as_of, "idna==3.11" in lock) == ("2026-03-02", True)


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[dependency-groups]\nbase = ["six"]\ntests = [{include-group = "base"}]\n'},
        {"pyproject.toml": '[tool.poetry.group.test.dependencies]\nsix = "^1"\n'},
        {"pyproject.toml": '[tool.hatch.envs.hatch-test]\ndependencies = ["six"]\n'},
        {"setup.py": 'setup(tests_require=["six"])\n'},
        {"setup.cfg": "[options]\ntests_require =\n  six\n"},
        {"tox.ini": "[testenv]\ndeps =\n  -r{toxinidir}/needs.txt\n  py27: mock\n", "needs.txt": "six  # why\n"},
        {
            "requirements/tests.txt": "\ufeffsix\r\n-e .\r\ngit+https://example.test/x\r\n",
            "requirements/tests37.txt": "x",
        },
        {"tests/requirements.txt": "six\n"},
        {"pyproject.toml": '[tool.tox]\nlegacy_tox_ini = """\n[core]\ndeps = six\n[testenv]\ndeps = {[core]deps}"""'},
        {"pyproject.toml": '[tool.tox.env_run_base]\ndeps = ["six", { replace = "env", name = "MORE" }]'},
        {"tox.toml": '[env_run_base]\ndeps = ["six"]'},
        {"setup.cfg": "[tox:tox]\n[testenv]\ndeps =\n  six\n  {[testenv]deps}\n"},
    ],
)
def test_test_dependencies_are_found_wherever_they_are_declared(tmp_path, files):
    write_files(tmp_path, files)
    assert Declared(tmp_path).for_tests(FOR_TESTS) == ["six"]


@pytest.mark.parametrize(
    ("supported", "listed", "when", "version"),
    [
        ("", 0, "2016-01-01", "3.6"),
        ("", 0, "2021-01-01", "3.8"),
        ("", 7, "2023-01-01", "3.7"),
        (">=3.10", 0, "2022-01-01", "3.10"),
    ],
)
def test_the_python_is_that_of_the_commits_day(monkeypatch, supported, listed, when, version):
    monkeypatch.setattr(interpreters, "installed", str)
    assert interpreters.choose_version(SpecifierSet(supported), listed, date.fromisoformat(when)) == version


@pytest.mark.parametrize(
    ("variable", "folder"),
    [("UV_PYTHON_INSTALL_DIR", "cpython/bin"), ("PYENV_ROOT", "versions/x/bin"), ("MAMBA_ROOT_PREFIX", "envs/x/bin")],
)
def test_interpreters_are_found_where_people_keep_them(tmp_path, monkeypatch, variable, folder):
    version = f"3.{90 + len(folder)}{len(variable)}"
    assert not interpreters.installed(version)
    interpreters._installed_here.cache_clear()
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / f"python{version}").symlink_to(sys.executable)
    monkeypatch.setenv(variable, str(tmp_path))
    assert interpreters.interpreter_of(version)


def test_a_build_that_declares_nothing_gets_what_its_files_call_for(tmp_path):
    write_files(tmp_path, {"setup.py": "import numpy\n", "lib/fast.pyx": ""})
    assert Declared(tmp_path).for_build == ["numpy", "cython"]


def test_a_build_gets_what_the_hooks_of_hatchling_ask_for(tmp_path):
    settings = """build-system.requires = ["hatchling"]
[tool.hatch.build]
hooks.custom.dependencies = ["babel"]
targets.wheel.hooks.cython.dependencies = ["hatch-cython"]
targets.wheel.hooks.mypyc = { enable-by-default = false, dependencies = ["hatch-mypyc"] }
targets.sdist.dependencies = ["sphinx"]
"""
    write_files(tmp_path, {"pyproject.toml": settings})
    assert Declared(tmp_path).for_build == ["hatchling", "babel", "hatch-cython"]


def test_the_version_comes_from_the_tags(tmp_path, grader):
    settings = (
        'build-system = { requires = ["setuptools", "setuptools-scm"], build-backend = "setuptools.build_meta" }\n'
        'project = { name = "calc", dynamic = ["version"] }\ntool.setuptools_scm = {}\n'
    )
    check = "from importlib.metadata import version\nassert version('calc') == '2.5'\n"
    task = candidate(tmp_path, {"pyproject.toml": settings}, check)
    git(tmp_path / "calc", "tag", "v2.5", task.base_commit)
    assert validated(task, grader).runtime.version == "2.5"


def test_a_patch_to_native_code_is_compiled_where_no_secret_is(tmp_path, grader, monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    native = """#include <Python.h>
static PyObject *add(PyObject *self, PyObject *args) {
    long a, b;
    return PyArg_ParseTuple(args, "ll", &a, &b) ? PyLong_FromLong(a - b) : NULL;
}
static PyMethodDef methods[] = {{"add", add, METH_VARARGS}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
    base = {
        "setup.py": f"import os\nassert 'A_SECRET' not in os.environ and not os.path.exists('{tmp_path}')\n"
        "from setuptools import *\n"
        "setup(name='calc', packages=['calc'], ext_modules=[Extension('calc._fast', ['calc/fast.c'])])\n",
        "calc/__init__.py": "from ._fast import add\n",
        "calc/fast.c": native,
    }
    fixed = {
        "calc/fast.c": native.replace("a - b", "a + b"),
        "tests/test_it.py": "from calc import *\n" + SAMPLE.new_test,
    }
    task = mined(tmp_path / "calc", base, fixed)
    task = validated(replace(task, runtime=replace(task.runtime, python=OWN_PYTHON)), grader)
    right, wrong, broken = (
        grader.grade(task, diff(base, base | {"calc/fast.c": native.replace("a - b", text)}))
        for text in ("b + a", "a * b", "absent_name")
    )
    assert (right.outcome, wrong.outcome, broken.outcome) == ("resolved", "unresolved", "unresolved")
    assert ("80 == 42" in wrong.detail, "absent_name" in broken.detail) == (True, True)


def test_a_failed_build_names_its_cause_its_remedy_and_its_log(tmp_path, grader):
    base = {"setup.py": "import absent_module\n", "pyproject.toml": "# broken\n"}
    skip = grader.validate(candidate(tmp_path, base), repeats=1)
    assert ("No module named 'absent_module'" in skip.detail, "Name it in `packages`" in skip.detail) == (True, True)
    with open(skip.detail.rpartition("The whole log is ")[2].removesuffix(".")) as log:
        assert "absent_module" in log.read()


def test_settings_override_every_choice_and_travel_with_the_task(tmp_path, bubblewrap):
    check = (
        "import os, idna, made\nassert (idna.__version__, os.environ['MODE']) == ('3.4', 'x')\n"
        "assert open(os.environ['DATA']).read() == 'here' and os.path.exists('before')\n"
    )
    task = candidate(tmp_path, {"requirements/tests.txt": "idna\n"}, check)
    row = {"instance_id": task.id, "repo": task.repo, "base_commit": task.base_commit, "patch": task.gold}
    write_rows(tmp_path / "in.jsonl", [row | {"test_patch": task.test_patch}])
    settings = f"""
        [all]
        python = "{OWN_PYTHON}"
        timeout_s = 5
        [repos."acme/calc"]
        packages = ["idna==3.4"]
        setup = ["echo 'x = 1' > tests/made.py"]
        before = ["touch before"]
        mounts = ["data"]
        env = ["MODE=x", "DATA={tmp_path}/data/file"]
        [tasks.{task.id}]
        timeout_s = 77
    """
    write_files(tmp_path, {"settings.toml": settings, "data/file": "here"})
    flags = "--build", "--settings", tmp_path / "settings.toml", "--clones", tmp_path / "calc", "--repeats", 1
    mendgym("validate", tmp_path / "in.jsonl", "-o", tmp_path / "out.jsonl", *flags)
    assert [task.runtime.timeout_s for task in load_tasks(tmp_path / "out.jsonl")] == [77]
    elsewhere = {"MENDGYM_CACHE": str(tmp_path / "cache")}
    flags = "--gold", "--run", "--clones", tmp_path / "calc", "-o", tmp_path / "scores.jsonl"
    mendgym("score", tmp_path / "out.jsonl", *flags, env=elsewhere)
    assert [row["outcome"] for row in read_rows(tmp_path / "scores.jsonl")] == ["resolved"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("[all]\npakages = []", "pakages"), ("[all]\nas_of = 'May'", "as_of must be a date"), ("[all", "at end|line 1")],
)
def test_a_bad_settings_file_is_named_with_the_place(tmp_path, text, message):
    write_files(tmp_path, {"bad.toml": text})
    with pytest.raises(DataError, match=f"bad.toml.*({message})"):
        Choices.read(str(tmp_path / "bad.toml"))


def test_pruning_spares_what_is_in_use_and_the_rest_is_built_again(tmp_path, bubblewrap, monkeypatch):
    monkeypatch.setenv("MENDGYM_CACHE", str(tmp_path / "cache"))
    candidate(tmp_path)
    flags = "--validate", "--repeats", 1, "-o", tmp_path / "tasks.jsonl"
    mendgym("mine", tmp_path / "calc", *flags)
    assert "environments" in mendgym("cache", "--prune", "100GB").stdout
    assert "holds 0 bytes" in mendgym("cache", "--prune").stdout
    (task,) = load_tasks(tmp_path / "tasks.jsonl")
    with Grader() as grader:
        assert grader.grade(task, task.gold).outcome == "resolved"
        assert "The rest is in use" in mendgym("cache", "--prune").stdout
        assert grader.grade(task, task.gold.replace("a + b", "b + a")).outcome == "resolved"


def test_a_build_cannot_pass_a_requirement_off_as_its_name(tmp_path, grader):
    back_end = (
        "import os\ndef prepare_metadata_for_build_wheel(folder):\n    os.mkdir(folder + '/x.dist-info')\n"
        "    open(folder + '/x.dist-info/METADATA', 'w').write('Name: pytest @ file:///absent/${HOME}.whl #\\n')\n"
    )
    settings = 'build-system = { requires = [], build-backend = "own", backend-path = ["."] }\n'
    skip = grader.validate(candidate(tmp_path, {"pyproject.toml": settings, "own.py": back_end}), repeats=1)
    assert "which no package can have" in skip.detail
