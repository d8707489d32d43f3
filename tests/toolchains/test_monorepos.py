"""Projects in subfolders. The fix is in `core`, and only the tests of `app`, which depends on it, can tell."""

import json
import shutil
from dataclasses import replace

import pytest
from samples import GRADLE_BUILD, java_test, java_tests, mined, pom
from support import commit, diff, needs

from mendgym import Runtime, Task
from mendgym.exports.harbor import write_task
from mendgym.exports.swebench import task_row
from mendgym.exports.testbed import UnfitError
from mendgym.kinds.plan import plan_for
from mendgym.toolchains.copies import _names_of
from mendgym.toolchains.model import Project
from mendgym.toolchains.python.compiling import own_sources
from mendgym.toolchains.python.members import siblings_of

SETUPTOOLS = 'build-system = { requires = ["setuptools"], build-backend = "setuptools.build_meta" }\n'


class Repository:
    def __init__(self, tool, root, source, files, test, command):
        self.tool, self.root, self.source, self.command = tool, root, source, command
        self.base = files | {"README.md": "Several projects\n"}
        self.fixed = {source: files[source].replace("a - b", "a + b")} | test

    def patch(self, adding):
        return diff(self.base, self.base | {self.source: self.base[self.source].replace("a - b", adding)})


def node(files, dependency, core=()):
    app = {"name": "@acme/app", "scripts": {"test": "node --test"}, "dependencies": {"@acme/core": dependency}}
    test = 'require("node:test")("adds", () => require("assert").equal(require("..").sum(40, 2), 42));\n'
    files = files | {
        "js/core/package.json": json.dumps({"name": "@acme/core", "version": "1.0.0"} | dict(core)),
        "js/core/index.js": "exports.add = (a, b) => a - b;\n",
        "js/app/package.json": json.dumps(app),
        "js/app/index.js": 'exports.sum = require("@acme/core").add;\n',
    }
    return Repository("npm", "js/app", "js/core/index.js", files, {"js/app/test/app.test.js": test}, "")


def rust(files, dependency):
    package = '[package]\nname = "{}"\nversion = "1.0.9"\nedition = "2021"\n'.format
    files = files | {
        "rs/core/Cargo.toml": package("itoa"),
        "rs/core/src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
        "rs/app/Cargo.toml": f"{package('app')}[dependencies]\nitoa = {dependency}\n",
        "rs/app/src/lib.rs": "pub use itoa::add as sum;\n",
    }
    test = {"rs/app/tests/app.rs": "#[test]\nfn adds() { assert_eq!(app::sum(40, 2), 42) }\n"}
    root = "rs" if "rs/Cargo.toml" in files else "rs/app"
    return Repository("cargo", root, "rs/core/src/lib.rs", files, test, f"cd {root} && cargo test")


def java(tool, build_files, junit, command):
    source = "jvm/core/src/main/java/acme/Calc.java"
    files = build_files | {
        source: "package acme;\npublic class Calc {\n    public static int add(int a, int b) { return a - b; }\n}\n",
        "jvm/app/src/main/java/acme/App.java": "package acme;\nclass App {\n    static int sum(int a, int b) { return Calc.add(a, b); }\n}\n",
        "jvm/app/src/test/java/acme/OldTest.java": java_tests("OldTest", java_test("zero", "App.sum(0, 0)", 0), junit=junit),
    }  # fmt: skip
    test = java_tests("AppTest", java_test("adds", "App.sum(40, 2)", 42), junit=junit)
    return Repository(tool, "jvm/app", source, files, {"jvm/app/src/test/java/acme/AppTest.java": test}, command)


BUILT = {"main": "dist/index.js", "scripts": {"build": "mkdir -p dist && cp index.js dist"}}
REPOSITORIES = {
    # Each sibling has the name of a published package, which must not be the one that is imported.
    "python": Repository(
        "git",
        "py/app",
        "py/core/src/six/__init__.py",
        {
            "py/core/pyproject.toml": SETUPTOOLS + 'project = { name = "six", version = "1.0", dependencies = ["idna"] }\n',
            "py/core/src/six/__init__.py": "import idna\ndef add(a, b):\n    return a - b\n",
            "py/app/pyproject.toml": SETUPTOOLS + '[project]\nname = "app"\nversion = "1.0"\ndependencies = ["six"]\n',
            "py/app/app/__init__.py": "from six import add\n",
            "py/app/tests/answer.txt": "42",
        },
        {"py/app/tests/test_app.py": "from app import add\nWANTED = open('tests/answer.txt').read()\ndef test_adds():\n    assert add(40, 2) == int(WANTED) == int(open('tests/answer.txt').read())\n"},
        "cd py/app && pytest",
    ),
    "python through a dependency": Repository(
        "git",
        "app",
        "core/six.py",
        {
            "core/pyproject.toml": SETUPTOOLS + 'project = { name = "six", version = "1.16" }\n',
            "core/six.py": "def add(a, b):\n    return a - b\n",
            "app/pyproject.toml": SETUPTOOLS + 'project = { name = "app", version = "1.0", dependencies = ["python-dateutil"] }\n',
            "app/app/__init__.py": "from six import add\n",
        },
        {"app/tests/test_app.py": "from app import add\ndef test_adds():\n    assert add(40, 2) == 42\n"},
        "",
    ),
    "python namespace": Repository(
        "git",
        "app",
        "core/src/acme/core/__init__.py",
        {
            "core/pyproject.toml": SETUPTOOLS + 'project = { name = "acme-core", version = "1.0" }\n',
            "core/src/acme/core/__init__.py": "def add(a, b):\n    return a - b\n",
            "app/pyproject.toml": SETUPTOOLS + 'project = { name = "acme-app", version = "1.0", dependencies = ["acme-core"] }\n',
            "app/src/acme/app/__init__.py": "from acme.core import add\n",
        },
        {"app/tests/test_app.py": "from acme.app import add\ndef test_adds():\n    assert add(40, 2) == 42\n"},
        "cd app && pytest",
    ),
    "go": Repository(
        "go",
        "go/app",
        "go/core/core.go",
        {
            "go/core/go.mod": "module github.com/google/uuid\n\ngo 1.18\n",
            "go/core/core.go": "package uuid\n\nfunc Add(a, b int) int { return a - b }\n",
            "go/app/go.mod": "module example.test/app\n\ngo 1.18\n\nrequire github.com/google/uuid v1.6.0\n",
            "go/app/app.go": 'package app\n\nimport "github.com/google/uuid"\n\nvar Sum = uuid.Add\n',
        },
        {"go/app/app_test.go": 'package app\n\nimport "testing"\n\nfunc TestAdds(t *testing.T) {\n\tif Sum(40, 2) != 42 {\n\t\tt.Fail()\n\t}\n}\n'},
        "cd go/app && go test ./...",
    ),
    "rust workspace": rust({"rs/Cargo.toml": '[workspace]\nmembers = ["*"]\nresolver = "2"\n'}, '{ path = "../core" }'),
    "rust by version": rust({}, '"1"'),
    "npm workspace": node({"js/package.json": '{"private": true, "workspaces": ["*"]}'}, "*"),
    "pnpm with a build": node({"package.json": "{}", "pnpm-workspace.yaml": "packages:\n  - js/*\n"}, "workspace:*", BUILT),
    "node by version": node({}, "^1.0.0"),
    "maven": java(
        "mvn",
        {
            "jvm/pom.xml": pom("all", (), "<packaging>pom</packaging><modules><module>core</module><module>app</module></modules>"),
            "jvm/core/pom.xml": pom("core", ()),
            "jvm/app/pom.xml": pom("app", ("test.acme:core:1.0", "org.junit.jupiter:junit-jupiter:5.10.2:test")),
        },
        5,
        "cd jvm && mvn -q test",
    ),
    "gradle": java(
        "javac",
        {
            "jvm/settings.gradle": "include 'core', 'app'\n",
            "jvm/core/build.gradle": "plugins { id 'java' }\n",
            "jvm/app/build.gradle": GRADLE_BUILD.replace("'junit:junit:4.13.2'", "'org.junit.jupiter:junit-jupiter:5.10.2'\n    testRuntimeOnly 'org.junit.platform:junit-platform-launcher'\n    implementation project(':core')") + "test { useJUnitPlatform() }\n",
        },
        5,
        "",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", REPOSITORIES)
def test_the_tests_import_the_patched_sibling(name, tmp_path, grader):
    repository = REPOSITORIES[name]
    needs(shutil.which(repository.tool), f"{repository.tool} is not installed")
    task = grader.validate(mined(tmp_path, repository.base, repository.fixed), repeats=1)
    assert isinstance(task, Task), task
    assert (task.runtime.root, len(task.fail_to_pass)) == (repository.root, 1)
    outcomes = [grader.grade(task, repository.patch(adding)).outcome for adding in ("b + a", "a * b")]
    assert outcomes == ["resolved", "unresolved"]
    if repository.command:
        with grader.workspace(task) as workspace:
            workspace.write(repository.fixed)
            assert (done := workspace.run(repository.command, 200)).exit_code == 0, done.output
            workspace.write({repository.source: repository.base[repository.source]})
            assert workspace.run(repository.command, 200).exit_code


def listed(folder, name, test):
    task = mined(folder, REPOSITORIES[name].base, REPOSITORIES[name].fixed)
    return replace(task, fail_to_pass=(test,))


def test_a_python_subfolder_is_guarded_hidden_and_exported_as_a_project(tmp_path, grader):
    task = listed(tmp_path / "clone", "python", "py/app/tests/test_app.py::test_adds")
    for path in ("py/app/pytest.py", "py/core/src/pluggy/__init__.py"):
        assert grader.grade(task, task.gold + diff({}, {path: "x = 1\n"})).outcome == "cheated"
    assert {name.name for name in _names_of(plan_for(task).suite.project)} == {"app", "six"}

    write_task(task, tmp_path / "harbor")
    assert "--editable ./py/app --editable ./py/core" in (tmp_path / "harbor/environment/Dockerfile").read_text()
    with pytest.raises(UnfitError, match="subfolder"):
        task_row(task)


@pytest.mark.parametrize(("name", "folder"), [("go", "go/app"), ("npm workspace", "js"), ("node by version", "js/app")])
def test_an_image_fetches_dependencies_where_the_project_does(tmp_path, name, folder):
    task = listed(tmp_path / "clone", name, "adds")
    write_task(task, tmp_path / "harbor")
    assert f"RUN cd {folder}; " in (tmp_path / "harbor/environment/Dockerfile").read_text()
    for unfit in ({"added_packages": ("more",)}, {"tools": ("nasm",)}, {"native_libraries": ("zlib",)}):
        with pytest.raises(UnfitError):
            write_task(replace(task, runtime=replace(task.runtime, **unfit)), tmp_path / "unfit")


def test_an_added_or_optional_python_sibling_is_no_release():
    optional = '[project]\nname = "app"\n[project.optional-dependencies]\nall = ["fast-sums", "plots"]\n'
    tree = {f"{name}/pyproject.toml": f'[project]\nname = "{name}"\n' for name in ("fast-sums", "plots", "logs")}
    tree |= {"app/pyproject.toml": optional, "app/tests/test_it.py": "import fast_sums\n", "fast-sums/sums.c": ""}
    assert (siblings_of(tree, "app"), siblings_of(tree, "app", ["logs"])) == (("fast-sums",), ("fast-sums", "logs"))


@pytest.mark.parametrize(
    ("named", "files"),
    [
        ("[options.entry_points]\nconsole_scripts =\n  old.name = app:main\n", {"old/old/name.py": ""}),
        ("keywords = old.name\n", {}),
    ],
    ids=["a command", "a placeholder"],
)
def test_a_former_name_of_the_project_is_no_sibling(named, files):
    tree = {"setup.cfg": f"[metadata]\nname = app\n{named}", "tests/test_it.py": "import old.name\n"}
    assert siblings_of(tree | files | {"old/setup.py": "setup(name='old.name')\n"}, "") == ()


def test_native_code_beside_a_python_project_decides_its_build(tmp_path):
    files = {"python/setup.py": "setup(ext_modules=[Extension('m', ['../src/core.c'])])\n", "src/core.c": "int a;\n"}
    commits = commit(tmp_path, files), commit(tmp_path, {"src/core.c": "int b;\n"})
    first, second = (own_sources(Project(Runtime(root="python"), (), str(tmp_path), one)) for one in commits)
    assert (first.inputs != second.inputs, first.is_input("src/core.c")) == (True, True)
