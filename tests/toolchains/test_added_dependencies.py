"""A patch may use the dependencies that the real fix adds. If it adds another, its verdict says so."""

import json
import shutil

import pytest
from samples import SAMPLES, mined, pom
from support import diff, needs

from mendgym import Runtime, Task
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Project
from mendgym.toolchains.node.manifests import manifests_of

# For each runner: its manifest, and two ways to mend `add`, each with a package and the code that uses it.
WAYS = {
    "pytest": (
        "pyproject.toml",
        ("six", "__import__('six').next(iter([a + b]))"),
        ("idna", "__import__('idna') and a + b"),
    ),
    "jest": ("package.json", ("is-odd", '(require("is-odd"), a + b)'), ("is-even", '(require("is-even"), a + b)')),
    "go": (
        "go.mod",
        ("github.com/google/uuid v1.6.0", "a + b + int(other.Nil[0])"),
        ("github.com/pkg/errors v0.9.1", "a + b + len(other.StackTrace{})"),
    ),
    "cargo": (
        "Cargo.toml",
        ('itoa = "1"', "itoa::Buffer::new().format(a + b).parse().unwrap()"),
        ('either = "1"', "either::Left::<i32, i32>(a + b).into_inner()"),
    ),
    "maven": (
        "pom.xml",
        ("org.apache.commons:commons-math3:3.6.1", "org.apache.commons.math3.util.ArithmeticUtils.addAndCheck(a, b)"),
        ("com.google.guava:guava:33.0.0-jre", "com.google.common.math.IntMath.checkedAdd(a, b)"),
    ),
}


def using(runner, package, code):
    sample, path = SAMPLES[runner], WAYS[runner][0]
    manifest, source = sample.base[path], sample.base[sample.source].replace("a - b", code)
    if runner == "go":
        source = source.replace('import "os"', f'import "os"\nimport other "{package.split()[0]}"')
    manifest = {
        "pytest": lambda: f'{manifest}dependencies = ["{package}"]\n',
        "jest": lambda: json.dumps(json.loads(manifest) | {"dependencies": {package: "*"}}) + "\n",
        "go": lambda: f"{manifest}\nrequire {package}\n",
        "cargo": lambda: f"{manifest}[dependencies]\n{package}\n",
        "maven": lambda: pom(dependencies=("org.junit.jupiter:junit-jupiter:5.10.2:test", package)),
    }[runner]()
    return {path: manifest, sample.source: source}


def validated(runner, folder, fixed, grader):
    sample = SAMPLES[runner]
    needs(shutil.which(sample.tool), f"{sample.tool} is not installed")
    task = grader.validate(mined(folder, sample.base, sample.fixed | fixed), repeats=1)
    assert isinstance(task, Task), task
    return task


@pytest.mark.parametrize("runner", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in WAYS])
def test_a_dependency_is_there_if_the_real_fix_adds_it(runner, tmp_path, grader):
    sample, (_, (package, code), other) = SAMPLES[runner], WAYS[runner]
    task = validated(runner, tmp_path, using(runner, package, code), grader)

    def grade(files):
        return grader.grade(task, diff(sample.base, sample.base | files))

    assert grade(using(runner, package, code.replace("a + b", "b + a").replace("a, b", "b, a"))).outcome == "resolved"
    assert grade({sample.source: sample.fixed[sample.source]}).outcome == "resolved"
    verdict = grade(using(runner, *other))
    assert (verdict.outcome, verdict.detail.split()[:4]) == ("unresolved", ["The", "patch", "asks", "for"])
    assert other[0].split()[0] in verdict.detail.partition(", which")[0]


@pytest.mark.parametrize(
    ("runner", "manifest", "use"),
    [
        ("pytest", {"requirements/tests.txt": "idna\n"}, "import idna\n"),
        ("cargo", {"Cargo.toml": SAMPLES["cargo"].base["Cargo.toml"] + '[dev-dependencies]\nitoa = "1"\n'}, "use itoa as _;\n"),
    ],
)  # fmt: skip
def test_a_right_patch_need_not_add_what_only_the_new_tests_use(runner, manifest, use, tmp_path, grader):
    sample = SAMPLES[runner]
    task = validated(runner, tmp_path, manifest | {sample.first: use + sample.fixed[sample.first]}, grader)
    right = {sample.source: sample.base[sample.source].replace("a - b", "b + a")}
    assert grader.grade(task, diff(sample.base, sample.base | right)).outcome == "resolved"


@pytest.mark.xdist_group("go")
def test_a_go_workspace_has_what_the_fix_adds(tmp_path, grader):
    sample, (package, code) = SAMPLES["go"], WAYS["go"][1]
    needs(shutil.which("go"), "go is not installed")
    base, fixed = sample.base | {"go.work": "go 1.18\n\nuse .\n"}, sample.fixed | using("go", package, code)
    assert isinstance(task := grader.validate(mined(tmp_path, base, fixed), repeats=1), Task), task


def test_a_workspaces_member_gets_the_version_that_the_fix_asks_for():
    member = json.dumps({"name": "app", "dependencies": {"is-odd": "1"}})
    files = File("package.json", '{"workspaces": ["app"]}'), File("app/package.json", member)
    shown = manifests_of(Project(Runtime(runner="node", root="app", added_packages=("is-odd@3",)), files)).files
    assert json.loads(shown["app/package.json"])["dependencies"] == {"is-odd": "3"}


def test_a_package_for_the_build_is_added_once_tests_miss_it(tmp_path, grader):
    sample = SAMPLES["pytest"]
    builds = 'build-system = { requires = ["setuptools", "idna"], build-backend = "setuptools.build_meta" }\n'
    base = sample.base | {"pyproject.toml": builds + sample.base["pyproject.toml"]}
    fixed = sample.fixed | {sample.source: "import idna\n" + sample.fixed[sample.source]}
    assert grader.validate(mined(tmp_path, base, fixed), repeats=1).runtime.added_packages == ("idna",)
