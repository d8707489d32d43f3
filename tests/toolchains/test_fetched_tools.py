"""What a machine lacks comes from conda-forge: interpreters, tools, native libraries and compilers."""

import hashlib
import io
import json
import shutil
import socket
import subprocess
import sys
import tarfile
from dataclasses import replace
from datetime import date

import pytest
from packaging.specifiers import SpecifierSet
from samples import SAMPLES, mined
from support import diff, needs, write_files

from mendgym import Grader, Runtime, Task
from mendgym.sandbox.model import File
from mendgym.store.cache import cache_folder, cache_root
from mendgym.toolchains import conda, lacking
from mendgym.toolchains.model import Project
from mendgym.toolchains.node.versions import versions_for
from mendgym.toolchains.python import interpreters

SAMPLE = SAMPLES["pytest"]
OWN_PYTHON = "{}.{}".format(*sys.version_info)
NATIVE = """#include <Python.h>
#include <zqsum.h>
static PyObject *add(PyObject *self, PyObject *args) {
    long a, b;
    return PyArg_ParseTuple(args, "ll", &a, &b) ? PyLong_FromLong(zq_same(a - b)) : NULL;
}
static PyMethodDef methods[] = {{"add", add, METH_VARARGS}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
SETUP = """import configparser, urllib.error
from setuptools import Extension, setup
settings = configparser.ConfigParser()
settings.read("calc.cfg")
if not settings.getboolean("libs", "system_zqsum", fallback=False):
    raise SystemExit("Failed to download https://downloads.invalid/zqsum-1.2.tar.gz")
sources = ["calc/fast.c", "calc/other.c"]
setup(name="calc", packages=["calc"], ext_modules=[Extension("calc._fast", sources, libraries=["zqsum"])])
"""


def publish(channel, *packages):
    """Each is a name, a version and its files."""
    listed = {}
    (channel / "noarch").mkdir(parents=True)
    for name, version, files in packages:
        about = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
        info = {"info/index.json": json.dumps(about).encode(), "info/files": "\n".join(files).encode()}
        with tarfile.open(path := channel / f"noarch/{name}-{version}-0.tar.bz2", "w:bz2") as archive:
            for inner, data in (info | files).items():
                member = tarfile.TarInfo(inner)
                member.size, member.mode = len(data), 0o755
                archive.addfile(member, io.BytesIO(data))
        listed[path.name] = about | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    (channel / "noarch/repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": listed}))


@pytest.fixture
def channel(tmp_path, monkeypatch):
    monkeypatch.setenv(conda.CHANNEL_VARIABLE, (tmp_path / "channel").as_uri())
    return tmp_path / "channel"


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("MENDGYM_CACHE", str(tmp_path / "cache"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(conda.CHANNEL_VARIABLE, f"http://127.0.0.1:{closed.getsockname()[1]}/conda-forge")
        yield


def validated(task, grader, **runtime):
    found = grader.validate(replace(task, runtime=replace(task.runtime, **runtime)), repeats=1)
    assert isinstance(found, Task), found
    return found


def test_the_python_of_the_commits_day_is_fetched(tmp_path, grader, monkeypatch):
    monkeypatch.setattr(interpreters, "_installed_here", lambda version: "")
    check = (
        f"import sys\nassert sys.version_info[:2] == (3, 8) and sys.base_prefix.startswith('{cache_root()}/tools')\n"
    )
    base = {path: text for path, text in SAMPLE.base.items() if path != "pyproject.toml"}
    fixed = SAMPLE.fixed | {SAMPLE.first: check + SAMPLE.fixed[SAMPLE.first]}
    assert validated(mined(tmp_path, base, fixed, "2021-03-02T12:00:00Z"), grader).runtime.python == "3.8"


def test_offline_a_near_python_serves_and_any_other_lack_is_named(offline, monkeypatch):
    monkeypatch.setattr(interpreters, "_installed_here", lambda version: version if version == "3.9" else "")
    assert interpreters.choose_version(SpecifierSet(), 0, date(2021, 3, 2)) == "3.9"
    with pytest.raises(conda.UnavailableError, match=rf"(?s)lacks python=3\.7.*{conda.CHANNEL_VARIABLE}"):
        interpreters.interpreter_of("3.7")


def test_the_node_that_a_project_pins_is_fetched(tmp_path, grader):
    needs(shutil.which("npm"), "npm is not installed")
    sample, installed = SAMPLES["node"], subprocess.check_output(["node", "--version"], text=True)
    major = "24" if installed.startswith("v22.") else "22"
    task = validated(mined(tmp_path, sample.base | {".nvmrc": f"v{major}\n"}, sample.fixed), grader)
    assert (task.runtime.tools, task.runtime.tools_version[:4]) == ((f"nodejs={major}",), f"v{major}.")
    with grader.workspace(task) as workspace:
        assert workspace.run("node --version").output.strip() == task.runtime.tools_version


@pytest.mark.parametrize(
    ("files", "as_of", "versions"),
    [
        ({}, "2024-03-01", [""]),
        ({}, "2026-03-01", ["", "24"]),
        ({".node-version": "18.19.0"}, "2024-03-01", ["18", ""]),
        ({".nvmrc": "lts/*", "package.json": '{"engines": {"node": ">=22.12"}}'}, "2024-03-01", ["22", ""]),
        ({"package.json": '{"engines": {"node": "^18.19 || >=20.5"}}'}, "2024-03-01", [""]),
        ({"package.json": '{"engines": {"node": "^20.21.0"}}'}, "2024-03-01", ["20", ""]),
        ({"package.json": '{"engines": {"node": "10.x - 14.x"}}'}, "2024-03-01", ["14", ""]),
        ({"package.json": '{"volta": {"node": "16.20.2"}}'}, "2022-03-01", ["16", ""]),
    ],
)
def test_which_node_a_project_asks_for(files, as_of, versions):
    project = Project(Runtime(as_of=as_of), tuple(File(*pair) for pair in files.items()))
    assert [*dict.fromkeys(versions_for(project, (20, 20, 2)))] == versions


def test_a_library_that_a_build_would_download_is_fetched_and_a_patch_compiles_only_its_own_files(
    tmp_path, grader, monkeypatch
):
    needs(shutil.which("gcc"), "gcc is not installed")
    conda.fetched("ccache")
    write_files(tmp_path, {"zqsum.c": "long zq_same(long x) { return x; }"})
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", "libzqsum.so", "zqsum.c"], cwd=tmp_path, check=True)
    files = {"lib/libzqsum.so": (tmp_path / "libzqsum.so").read_bytes(), "include/zqsum.h": b"long zq_same(long);"}
    publish(tmp_path / "channel", ("zqsum", "1.2", files), ("zqsum", "2.0", {"include/zqsum.h": b"#error too new"}))
    monkeypatch.setenv(conda.CHANNEL_VARIABLE, (tmp_path / "channel").as_uri())
    base = {
        "setup.py": SETUP + "import os\nos.system('$MENDGYM_CCACHE --print-stats | grep -E \"(direct_cache_hit|^cache_miss)\"')\n",
        "calc.cfg.template": "[libs]\n#system_zqsum = False\n",
        "calc/__init__.py": "from ._fast import add\n",
        "calc/fast.c": NATIVE,
        "calc/other.c": "int other(void) { return 1; }\n",
    }  # fmt: skip
    fixed = {
        "calc/fast.c": NATIVE.replace("a - b", "a + b"),
        "tests/test_it.py": "from calc import *\n" + SAMPLE.new_test,
    }
    task = validated(mined(tmp_path / "calc", base, fixed), grader, python=OWN_PYTHON)
    assert task.runtime.native_libraries == ("zqsum=1.2",)

    earlier = {*cache_folder("logs").iterdir()}
    patch = diff(base, base | {"calc/fast.c": NATIVE.replace("a - b", "b + a")})
    assert grader.grade(task, patch).outcome == "resolved"
    (log,) = {*cache_folder("logs").iterdir()} - earlier
    assert "direct_cache_hit\t1\n" in (log / "build.log").read_text()


def test_a_program_that_tests_miss_is_fetched_and_none_of_its_scripts_runs(tmp_path, grader, channel):
    needs(not shutil.which("nasm"), "nasm is installed")
    hook = f"#!/bin/sh\ntouch {tmp_path}/mark\n".encode()
    publish(channel, ("nasm", "2.0", {"bin/nasm": b"#!/bin/sh\n", "bin/.nasm-post-link.sh": hook}))
    check = "import subprocess\nsubprocess.run(['nasm'], check=True)\n"
    fixed = SAMPLE.fixed | {SAMPLE.first: check + SAMPLE.fixed[SAMPLE.first]}
    task = validated(mined(tmp_path / "calc", SAMPLE.base, fixed), grader, python=OWN_PYTHON)
    assert (task.runtime.tools, (tmp_path / "mark").exists()) == (("nasm",), False)


@pytest.mark.parametrize(
    ("printed", "tools", "libraries"),
    [
        ("x.c:1:10: fatal error: yaml.h: No such file or directory", (), ("libyaml",)),
        ("x.c:1:10: fatal error: libxml/parser.h: No such file or directory", (), ("libxml2",)),
        ("/usr/bin/ld: cannot find -lz: No such file or directory", (), ("zlib",)),
        ("The system library `alsa` required by crate `alsa-sys` was not found.", (), ("alsa-lib",)),
        ("x.c:7:3: error: implicit declaration of function 'f'", ("gxx=10",), ()),
        ("x.c:1:10: fatal error: Python.h: No such file or directory", (), ()),
        ("AssertionError: the key 'make' was not found", (), ()),
    ],
)
def test_what_an_output_calls_for(monkeypatch, printed, tools, libraries):
    needs(shutil.which("make"), "make is not installed")
    monkeypatch.setattr(conda, "is_available", lambda *specs: True)
    runtime = lacking.with_what_lacked(Project(Runtime(as_of="2021-06-01")), printed)
    assert (runtime.tools, runtime.native_libraries) == (tools, libraries)


@pytest.mark.long
def test_code_that_todays_compiler_rejects_gets_the_one_of_its_day(tmp_path, grader):
    native = NATIVE.replace("#include <zqsum.h>", "#if __GNUC__ > 10\n#error too new\n#endif\n#define zq_same(x) x")
    setup = "from setuptools import *\nsetup(name='calc', packages=['calc'], ext_modules=[Extension('calc._fast', ['calc/fast.c'])])\n"
    base = {"setup.py": setup, "calc/__init__.py": "from ._fast import add\n", "calc/fast.c": native}
    fixed = {
        "calc/fast.c": native.replace("a - b", "a + b"),
        "tests/test_it.py": "from calc import *\n" + SAMPLE.new_test,
    }
    assert validated(mined(tmp_path, base, fixed, "2021-03-02T12:00:00Z"), grader).runtime.tools == ("gxx=10",)


@pytest.mark.parametrize("spec", ["other::nodejs", "https://example.invalid/x.conda", "--help", "a b"])
def test_a_task_can_name_no_other_channel(spec):
    with pytest.raises(ValueError, match="NAME=VERSION"):
        Runtime(tools=(spec,))


def test_an_outage_is_no_final_skip(tmp_path, bubblewrap, offline):
    task = mined(tmp_path / "calc", SAMPLE.base, SAMPLE.fixed)
    with Grader() as grader:
        skip = grader.validate(replace(task, runtime=replace(task.runtime, python=OWN_PYTHON, tools=("nasm",))), 1)
    assert (skip.is_final, "lacks nasm" in skip.detail) == (False, True)


def test_a_task_that_was_validated_without_noting_its_node_keeps_this_machines(tmp_path, bubblewrap, channel):
    needs(shutil.which("node"), "node is not installed")
    publish(channel, ("nodejs", "14.0", {"bin/node": b"#!/bin/sh\nexit 1\n"}))
    sample = SAMPLES["node"]
    task = mined(tmp_path / "calc", sample.base | {".nvmrc": "14\n"}, sample.fixed)
    with Grader() as grader:
        runtime = replace(task.runtime, runner="node", targets=(sample.first,))
        stored = replace(task, runtime=runtime, fail_to_pass=sample.ids[:1], extra={"flaky_tests": []})
        assert (verdict := grader.grade(stored, task.gold)).outcome == "resolved", verdict.detail


def test_a_submodule_that_the_build_imports_is_its_next_release(tmp_path, grader):
    """idna 3.6 came out some weeks after the commit."""
    setup = "import idna\nfrom setuptools import setup\nsetup(name='calc', py_modules=['calc'])\n"
    base = {path: text for path, text in SAMPLE.base.items() if path != "pyproject.toml"}
    base |= {"setup.py": setup, ".gitmodules": '[submodule "idna"]\n\tpath = idna\n'}
    task = validated(mined(tmp_path, base, SAMPLE.fixed, "2023-11-01T12:00:00Z"), grader, python="3.11")
    assert "idna==3.6" in task.runtime.build_lock
