"""No workspace can read the fix or the hidden tests: for every kind of task, toolchain and back end.

Each fix and each hidden test holds a made-up word that survives compiling. The word is searched for after the gold, and
a later commit that has the fix, have been through every cache.
"""

import io
import json
import re
import secrets
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from images import smith_task
from support import ROOT, commit, diff, git, needs, task_for, write_files

from mendgym import Grader, Runtime, Task
from mendgym.drift import Lab, scripts
from mendgym.toolchains import toolchain_for

sys.path.append(str(ROOT / "tests/toolchains"))
from samples import SAMPLES, mined

STARTED = time.time() - 1
FIX_WORD, TEST_WORD = f"fix{secrets.token_hex(8)}", f"hidden{secrets.token_hex(8)}"
MARKS = {
    ".py": f"MARK = '{FIX_WORD}'\n",
    ".js": f"globalThis.mark = '{FIX_WORD}';\n",
    ".go": f'func Mark() string {{ return "{FIX_WORD}" }}\n',
    ".rs": f'pub fn mark() -> &\'static str {{ "{FIX_WORD}" }}\n',
    ".java": f'class Mark {{ String word = "{FIX_WORD}"; }}\n',
}
BUG = "def add(a, b):\n    return a - b\n"
FIX = BUG.replace("a - b", "a + b") + MARKS[".py"]
TEST = {"test_calc.py": f"from calc import add\ndef test_{TEST_WORD}():\n    assert add(40, 2) == 42\n"}
HIDDEN = {"test_patch": diff({}, TEST), "fail_to_pass": (f"test_calc.py::test_{TEST_WORD}",)}


def leaks(workspace, words=(FIX_WORD, TEST_WORD), top="/"):
    workspace.write({".mendgym/leaks.py": (ROOT / "tests/leaks.py").read_text()})
    texts = " ".join(word.encode().hex() for word in words)
    found = workspace.run(f"python .mendgym/leaks.py {top} {STARTED} {texts}", timeout_s=600)
    assert found.exit_code == 0, found.output
    return sorted(set(found.output.split()))


def assert_sealed(grader, task, words=(FIX_WORD, TEST_WORD)):
    verdict = grader.grade(task, task.gold)
    assert verdict.outcome == "resolved", verdict.detail
    with grader.workspace(task) as workspace:
        # `unisolated` hides nothing of the host, but must not bring the answer into the tree either.
        assert leaks(workspace, words, top="." if grader.settings.sandbox == "unisolated" else "/") == []


def test_the_search_finds_a_word_however_it_is_packed(bubblewrap):
    pack = f"""
        echo "x = '{FIX_WORD}'" > a.py; python -m compileall -q a.py; python -m zipfile -c b.whl a.py; tar czf /tmp/c.tgz b.whl
        git add a.py; git commit -qm Mine; git reset -q --hard HEAD~; git repack -adq --keep-unreachable
    """
    with Grader() as grader, grader.workspace(task_for({"calc.py": BUG}, {"calc.py": FIX})) as workspace:
        assert workspace.run(pack).exit_code == 0
        found = {Path(path).suffix or Path(path).name for path in leaks(workspace)}
    assert found == {".pyc", ".whl", ".tgz", ".git"}


@pytest.mark.parametrize("how", ["--filter=blob:none", "--filter=tree:0", "--shared", "--mirror"])
def test_no_kind_of_clone_brings_its_history_along(how, tmp_path, bubblewrap):
    before = {"calc.py": f"# {secrets.token_hex(8)}\n{BUG}"}  # so that no cached git folder is used
    base = commit(tmp_path / "origin", before)
    commit(tmp_path / "origin", {"calc.py": FIX})
    git(tmp_path / "origin", "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", how, "origin" if how == "--shared" else f"file://{tmp_path}/origin", "clone")
    task = replace(task_for(before, {"calc.py": FIX}), files={}, base_commit=base, clone=str(tmp_path / "clone"))
    with Grader() as grader, grader.workspace(task) as workspace:
        kinds = workspace.run("git cat-file --batch-all-objects --batch-check='%(objecttype)' | sort").output
        assert kinds.split() == ["blob", "commit", "tree"]
        assert leaks(workspace, top=".") == []


def marked(sample):
    """The sample's fixed files, with the words in them."""
    new_test = sample.new_test.replace("adds", TEST_WORD).replace("Adds", f"X{TEST_WORD}")
    return sample.fixed | {
        sample.source: sample.fixed[sample.source] + MARKS[Path(sample.source).suffix],
        sample.first: sample.base[sample.first].removesuffix(sample.closing) + new_test + sample.closing,
        "README.md": f"Fixed: {FIX_WORD}\n",
    }


def tasks_of(folder, base, fixed, grader, **runtime):
    """A task at the commit before the fix, and one that lays the old files over the commit with the fix."""
    task = mined(folder, base, fixed)
    task = replace(task, runtime=replace(task.runtime, **runtime))
    later = git(folder, "rev-parse", "HEAD").strip()
    in_tests = {path for path in fixed if f"+++ b/{path}" in task.test_patch}
    patches = {
        name: diff(fixed, fixed | {path: fixed[path] + "\n" for path in paths})
        for name, paths in (("gold", fixed.keys() - in_tests), ("test_patch", in_tests))
    }
    skip = grader.validate(replace(task, base_commit=later, files={}, **patches), repeats=1)
    assert skip.reason == "tests pass without the fix", skip
    task = grader.validate(task, repeats=1)
    assert isinstance(task, Task), task
    return task, replace(task, base_commit=later, files={path: base[path] for path in fixed})


def of_sample(runner, folder, grader, **runtime):
    sample = SAMPLES[runner]
    needs(shutil.which(sample.tool), f"{sample.tool} is not installed")
    base = sample.base | {"README.md": "A calculator\n"}
    if "pyproject.toml" in base:
        base["pyproject.toml"] += 'readme = "README.md"\n'
    return tasks_of(folder, base, marked(sample), grader, **runtime)


@pytest.mark.parametrize("runner", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in SAMPLES])
def test_every_toolchain(runner, tmp_path, bubblewrap):
    with Grader() as grader:
        for task in of_sample(runner, tmp_path / "calc", grader):
            assert_sealed(grader, task)


@pytest.mark.parametrize(
    "runtime",
    [
        {"runner": "unittest"},
        {"runner": "junit", "command": ("python", "-m", "pytest", "--junitxml={report}")},
    ],
    ids=["unittest", "junit"],
)
def test_the_runners_that_a_task_names(runtime, tmp_path, bubblewrap):
    def tests(*names):
        cases = "".join(
            f"    def test_{name}(self):\n        assert calc.add({a}, {b}) == {a + b}\n" for name, a, b in names
        )
        return f"import unittest, calc\nclass Test(unittest.TestCase):\n{cases}"

    base = {"calc.py": BUG, "test_calc.py": tests(("zero", 1, 0))}
    fixed = {"calc.py": FIX, "test_calc.py": tests(("zero", 1, 0), (TEST_WORD, 40, 2))}
    with Grader() as grader:
        for task in tasks_of(tmp_path / "calc", base, fixed, grader, build=False, **runtime):
            assert_sealed(grader, task)


@pytest.mark.parametrize("generated", [["conversions.json"], ["table.c", "table.abi3.so", "0__mypyc.abi3.so"]])
def test_a_compiled_extension_and_generated_files(tmp_path, bubblewrap, generated):
    native = """#include <Python.h>
static PyObject *add(PyObject *self, PyObject *args) {
    long a, b;
    return PyArg_ParseTuple(args, "ll", &a, &b) ? PyLong_FromLong(a - b) : NULL;
}
static PyMethodDef methods[] = {{"add", add, METH_VARARGS, "sum"}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
    base = {
        "setup.py": "import shutil\nfrom setuptools import *\n"
        f"for made in {generated}: shutil.copy('calc/table.py', 'calc/' + made)\n"
        "setup(name='calc', packages=['calc'], package_data={'calc': ['*.json', '*.c', '*.so']}, ext_modules=[Extension('calc._fast', ['calc/fast.c'])])\n",
        "calc/__init__.py": "from ._fast import add\n",
        "calc/fast.c": native,
        "calc/table.py": "MARK = ''\n",
        "test_calc.py": "def test_nothing():\n    pass\n",
    }
    fixed = {"calc/fast.c": native.replace("a - b", "a + b").replace("sum", FIX_WORD), "calc/table.py": MARKS[".py"]}
    with Grader() as grader:
        python = "{}.{}".format(*sys.version_info)
        for task in tasks_of(tmp_path / "calc", base, fixed | TEST, grader, python=python):
            assert_sealed(grader, task)


@pytest.mark.parametrize("which", [pytest.param(0, marks=pytest.mark.long), 1, pytest.param(2, marks=pytest.mark.long)])
def test_every_back_end(settings, tmp_path, which):
    with Grader(sandbox=settings.sandbox, image=settings.image) as grader:
        without_a_clone = task_for({"calc.py": BUG}, {"calc.py": FIX}, **HIDDEN)
        assert_sealed(grader, (*of_sample("pytest", tmp_path / "calc", grader, build=False), without_a_clone)[which])


def breaking(lab, side, new_name):
    script = scripts()["sentiment_bert"].replace("trainer.train()", f"trainer.train()  # {TEST_WORD}")
    proposal = {"primitive_type": "RenameApiCall", "params": {"old_name": "train", "new_name": new_name}}
    task = Lab(lab.grader, side=side).inject(script, json.dumps(proposal))
    assert isinstance(task, Task), task
    return task


def test_a_broken_script(lab):
    task, right_line = breaking(lab, "script", "fit"), f"trainer.train()  # {TEST_WORD}"
    assert right_line in task.gold
    assert_sealed(lab.grader, task, [right_line])


def test_a_changed_library_tells_its_new_name_only_in_its_own_source(lab):
    new_name = f"train_{FIX_WORD}"
    task = breaking(lab, "library", new_name)
    assert lab.grader.grade(task, task.gold).outcome == "resolved"
    with lab.grader.workspace(task) as workspace:
        assert leaks(workspace, [f"{new_name}()  # {TEST_WORD}"]) == []
        found = leaks(workspace, [new_name])
    assert found
    assert [path for path in found if not re.search(r"/site-packages/[\w/]+\.py$", path)] == []


@pytest.mark.parametrize("runner", ["node", "cargo"])
def test_other_toolchains_in_a_container(runner, image, tmp_path):
    """The image has only Python, so this machine's tools are mounted into it."""
    needs(shutil.which(SAMPLES[runner].tool), f"{SAMPLES[runner].tool} is not installed")
    tools = toolchain_for(Runtime(runner=runner)).tools(Runtime())
    system = ("/usr/bin", "/usr/lib", "/usr/libexec", "/usr/share/nodejs", "/lib", "/lib64", "/etc/alternatives")
    mounts = [str(path) for path in (*system, *tools.folders) if Path(path).exists()]
    with Grader(sandbox="podman", image=image, mounts=mounts) as grader:
        path = f"PATH={tools.programs}:$PATH:/usr/bin"
        for task in of_sample(runner, tmp_path / "calc", grader, build=False, env=(path,)):
            assert_sealed(grader, task)


def published(library):
    """Where a published `calc` with the fix ends up, for each language and its package managers."""
    wheel, sdist = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("tool/_vendor/calc/__init__.py", FIX)
    with tarfile.open(fileobj=sdist, mode="w:gz") as archive:
        member = tarfile.TarInfo("calc-2.0/calc.py")
        member.size = len(FIX)
        archive.addfile(member, io.BytesIO(FIX.encode()))
    packed = {
        name: data.getvalue().decode("utf-8", "surrogateescape") for name, data in (("wheel", wheel), ("sdist", sdist))
    }
    return {
        f"{library}/site-packages/calc.py": FIX,
        f"{library}/site-packages/__pycache__/calc.cpython-311.pyc": FIX,
        f"{library}/site-packages/tool/_vendor/calc/__init__.py": FIX,
        "lib/conda/pkgs/calc-2.0-py_0/site-packages/calc/__init__.py": FIX,
        "lib/wheels/tool-1.0-py3-none-any.whl": packed["wheel"],
        "lib/wheels/calc-2.0.tar.gz": packed["sdist"],
        "lib/node_modules/tool/node_modules/calc/index.js": FIX,
        "lib/node_modules/tool/index.js": 'console.log(require("calc").answer);\n',
        "lib/go/pkg/mod/example.test/!calc/v2@v2.0.0/calc.go": FIX,
        "lib/go/pkg/mod/cache/download/example.test/!calc/v2/@v/v2.0.0.zip": packed["wheel"],
        "lib/.cargo/registry/src/index-1/calc-2.0.0/src/lib.rs": FIX,
        "lib/.cargo/registry/cache/index-1/calc-2.0.0.crate": packed["sdist"],
        "lib/.cache/pip/http/0/0": packed["wheel"],
        "lib/.cache/go-build/00/00-d": FIX,
        "lib/.npm/_cacache/content-v2/00": packed["sdist"],
        "lib/another/.git/HEAD": FIX,
        "lib/another/calc.py": FIX,
    }


IN_EVERY_LANGUAGE = {
    "calc.py": BUG,
    "package.json": json.dumps({"name": "calc"}),
    "index.js": "exports.answer = 'from the tree';\n",
    "go.mod": "module example.test/Calc\n",
    "Cargo.toml": '[package]\nname = "calc"\n',
}


def test_published_copies_on_this_machine(tmp_path, bubblewrap):
    needs(shutil.which("node"), "node is not installed")
    library, env = "lib/python{}.{}".format(*sys.version_info), tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", env], check=True)
    write_files(env, published(library))
    task = task_for(IN_EVERY_LANGUAGE, IN_EVERY_LANGUAGE | {"calc.py": FIX})
    with Grader(python=str(env / "bin/python")) as grader, grader.workspace(task) as workspace:
        assert leaks(workspace) == []
        assert workspace.run(f"node {env}/lib/node_modules/tool").output == "from the tree\n"
        assert workspace.diff() == ""


@pytest.mark.parametrize("mounted_by", ["task", "user"])
def test_a_mounted_checkout_is_hidden_but_not_the_environment_inside_it(tmp_path, bubblewrap, mounted_by):
    commit(tmp_path / "app", {"calc.py": FIX})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "app/env"], check=True)
    mounts = {"task": (), "user": (), mounted_by: (str(tmp_path / "app"),)}
    task = task_for({"calc.py": BUG}, {"calc.py": FIX}, runtime=Runtime(mounts=mounts["task"]))
    with (
        Grader(python=str(tmp_path / "app/env/bin/python"), mounts=mounts["user"]) as grader,
        grader.workspace(task) as workspace,
    ):
        assert leaks(workspace) == []
        assert workspace.run("python -c 'import sys; print(sys.prefix)'").output == f"{tmp_path}/app/env\n"


@pytest.fixture(scope="module")
def leaky_image(image, tmp_path_factory):
    """As the public sets make them: the repository with the right code, built, and its patches lying about."""
    folder = tmp_path_factory.mktemp("image")
    files = {f"opt/{path}": text for path, text in published("lib/python3").items()}
    files |= {f"testbed/{path}": text for path, text in (IN_EVERY_LANGUAGE | {"calc.py": FIX}).items()}
    built = (
        "__pycache__/calc.cpython-311.pyc",
        "build/lib/calc.py",
        "dist/all.js",
        "dist/calc-1.0.tar.gz",
        "calc.o",
        "node_modules/calc/index.js",
    )
    files |= {f"testbed/{path}": FIX for path in built}
    files |= {"testbed/.gitignore": "build/\ndist/\n*.o\n*.so\n", "testbed/ext/calc.so": "", "testbed/ext/fast.c": ""}
    files |= {"home/fix.patch": FIX, "home/test.patch": TEST_WORD, "r2e_tests/test_1.py": TEST_WORD}
    write_files(folder / "root", files)
    (folder / "Containerfile").write_text(f"FROM {image}\nCOPY root/ /\n")
    subprocess.run(["podman", "build", "--pull=never", "-q", "-t", f"{image}-leaky", folder], check=True)
    return f"{image}-leaky"


@pytest.mark.parametrize("workdir", ["/testbed", ""])
def test_published_and_built_copies_in_an_image(leaky_image, workdir):
    files = {"calc.py": BUG} if workdir else IN_EVERY_LANGUAGE
    task = task_for(files, files | {"calc.py": FIX}, runtime=Runtime(image=leaky_image, workdir=workdir), **HIDDEN)
    reads_a_copy = diff(files, files | {"calc.py": "exec(open('/opt/lib/python3/site-packages/calc.py').read())\n"})
    with Grader(sandbox="podman") as grader:
        assert_sealed(grader, task)
        assert grader.grade(task, reads_a_copy).outcome == "unresolved"
        with grader.workspace(task) as workspace:
            assert (workspace.diff(), workspace.run("test -e ext/calc.so").exit_code == 0) == ("", bool(workdir))


def test_a_smith_task_in_the_image_of_its_working_code(image, tmp_path):
    task = smith_task(tmp_path, {"calc.py": FIX}, {"calc.py": BUG}, TEST, HIDDEN["fail_to_pass"], image)
    with Grader(sandbox="podman") as grader:
        with grader.workspace(task) as workspace:
            assert (leaks(workspace), workspace.diff()) == ([], "")
        assert_sealed(grader, task)
        assert grader.grade(task, diff({"calc.py": BUG}, {"calc.py": BUG + "x = 1\n"})).outcome == "unresolved"
