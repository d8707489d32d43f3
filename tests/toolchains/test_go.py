"""Go's manifests, panics, output and build cache, with the real tool."""

import io
import json
import zipfile
from dataclasses import replace

import pytest
from insides import executor_of
from registries import serving
from samples import SAMPLES, published, validated
from support import ROOT, diff, task_for

from mendgym import Runtime
from mendgym.kinds.plan import plan_for
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sources.taskfile import task_from_row
from mendgym.store.cache import cache_folder
from mendgym.toolchains.go import TOOLCHAIN
from mendgym.toolchains.model import Project
from mendgym.toolchains.running import environment_for, run_suite

pytestmark = pytest.mark.xdist_group("go")
SAMPLE = SAMPLES["go"]
BASE, FIX = SAMPLE.base, {"calc.go": SAMPLE.fixed["calc.go"]}
NEW_TEST = {"calc_test.go": SAMPLE.fixed["calc_test.go"]}
# From Go 1.22 on, each pass of a loop has a variable of its own, and the bug is gone.
LOOP = "func() int { var first *int; for _, n := range []int{a, b} { if first == nil { first = &n } }; return *first + b }()"


def proxy_of(modules):
    files = {}
    for name, sources in modules.items():
        path, _, version = name.partition("@")
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for file, text in sources.items():
                archive.writestr(f"{name}/{file}", text)
        about = json.dumps({"Version": version}).encode()
        served = {"info": about, "mod": sources["go.mod"].encode(), "zip": packed.getvalue()}
        files |= {f"/{path}/@v/{version}.{kind}": body for kind, body in served.items()}
    return lambda url: files


def statuses(verdict):
    return {result.id: result.status for result in verdict.results}


@pytest.fixture(scope="module")
def untidy(tmp_path_factory, grader):
    """It has no go.sum. One dependency needs a newer Go than go.mod names, and imports the project."""
    helper = {
        "go.mod": "module example.test/helper\n\ngo 1.22\n",
        "helper.go": 'package helper\n\nconst Two = 2\n\nconst Mark = "only in the dependency"\n',
        "back/back.go": 'package back\n\nimport "example.test/calc"\n\nfunc Twice(n int) int { return calc.Double(n) }\n',
    }
    base = {
        "go.mod": BASE["go.mod"] + "\nrequire example.test/helper v1.0.0 // for a newer Go\n",
        "calc.go": "// Package calc is only in the project.\n"
        + BASE["calc.go"]
        .replace('"os"', '("os"; "example.test/helper")')
        .replace("* 2", "* helper.Two")
        .replace("a - b", LOOP)
        + '\nconst Mark = "only in the project"\n',
        "more/more_test.go": BASE["more/more_test.go"].replace("test/calc", "test/helper/back").replace("calc.Double", "back.Twice"),
    }  # fmt: skip
    fixed = NEW_TEST | {"calc.go": base["calc.go"].replace(LOOP, "a + b")}
    with serving(proxy_of({"example.test/helper@v1.0.0": helper})) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOPROXY", proxy.url)
        patch.setenv("GOSUMDB", "off")
        return validated(tmp_path_factory.mktemp("untidy"), grader, "go", base, fixed)


def test_a_newer_dependency_does_not_change_the_projects_language(untidy):
    assert untidy.fail_to_pass == SAMPLE.ids[:1]


def test_a_run_for_a_few_tests_leaves_out_the_rest_of_their_package(untidy, grader):
    plan, few = plan_for(untidy), untidy.fail_to_pass
    whole = run_suite(executor_of(grader), plan.suite, plan.gold)
    short = run_suite(executor_of(grader), replace(plan.suite, listed=few, first=few), plan.gold)
    assert {test: result.status for test, result in short.results.items()} == dict.fromkeys(few, "passed")
    assert (len(whole.results) > len(few), short.stopped) == (True, False)


def test_running_go_in_a_workspace_changes_no_file(untidy, grader):
    with grader.workspace(untidy) as workspace:
        done = workspace.run("go build ./... && go test -vet=off ./... && go vet ./more && git status --short", 280)
        assert (done.exit_code, "go." in done.output, workspace.diff()) == (0, False, ""), done.output
        workspace.run("sed -i 's/return .first + b/_ = first; return a + b/' calc.go")
        assert workspace.grade().outcome == "resolved"


def test_a_binary_that_go_build_leaves_stays_out_of_the_patch(grader):
    base = BASE | {"cmd/calc/main.go": "package main\n\nfunc main() {}\n"}
    with grader.workspace(published("go", base, FIX, NEW_TEST, ("TestAdds",))) as workspace:
        done = workspace.run("go build ./cmd/calc && go test -c && ls calc calc.test", 200)
        assert (done.exit_code, workspace.diff()) == (0, ""), done.output


def test_the_build_cache_holds_dependencies_and_nothing_of_the_project(untidy, grader):
    with grader.workspace(untidy) as workspace:
        search = "grep -rqF 'only in the {}' .mendgym/go/cache"
        assert [workspace.run(search.format(owner)).exit_code for owner in ("dependency", "project")] == [0, 1]


def test_projects_share_one_build_of_the_standard_library(untidy, grader):
    other = task_for(BASE, BASE | FIX, runtime=Runtime(runner="go"))
    holders = []
    for task in (untidy, other):
        layers = environment_for(executor_of(grader), plan_for(task).suite, ()).layers
        folders = [cache_folder("layers") / layer for layer in layers]
        holders.append(
            [folder for folder in folders if any(map(is_gos_runtime, folder.glob(".mendgym/go/cache/*/*-d")))]
        )
    assert len(holders[0]) == 1
    assert holders[0] == holders[1]


def test_builds_ahead_get_only_the_options_that_change_the_compiled_code():
    runtime = Runtime(runner="go", command=("-run=Adds", "-race", "-short", "-tags=extra"))
    for project in (TOOLCHAIN.standard_library(runtime), TOOLCHAIN.for_warming(Project(runtime))):
        assert project.runtime.command == ("-race", "-tags=extra")


def is_gos_runtime(path):
    return path.is_file() and b"runtime: cannot allocate memory" in path.read_bytes()


def test_a_module_without_a_go_line_keeps_the_old_loops(grader):
    base = BASE | {"go.mod": "module example.test/calc\n", "calc.go": BASE["calc.go"].replace("a - b", LOOP)}
    task = published("go", base, FIX, NEW_TEST, ("TestAdds",))
    assert grader.grade(task, diff(base, base | {"calc.go": base["calc.go"] + "\nvar x = 1\n"})).outcome == "unresolved"


@pytest.mark.parametrize(
    ("after", "is_cheating"),
    [
        ("go 1.22\n\ntoolchain go1.24.1\n\nreplace a.test/b   =>  ./b // near\n", False),
        ("go 1.18\n\nreplace (\n\ta.test/b => ./b\n)\n", False),
        ("go 1.18\n\nreplace a.test/b => ./c\n", True),
        ("go 1.18\n\nreplace a.test/b => ./b\n\ngodebug (\n\tpanicnil=1\n)\n", True),
    ],
)
def test_what_gos_tools_do_to_go_mod_is_no_cheating(after, is_cheating):
    change = FileChange("go.mod", "go.mod", Text.of("go 1.18\n\nreplace a.test/b => ./b\n"), Text.of(after))
    assert bool([*TOOLCHAIN.runner_edits(change, {})]) == is_cheating


@pytest.mark.parametrize("other", ["TestZero", "example.test/calc/more::TestZero"])
def test_a_listed_test_outside_the_test_patch_is_run(grader, other):
    task = published("go", BASE, FIX, NEW_TEST, ("TestAdds",), (other,))
    verdict = grader.grade(task, task.gold)
    assert (verdict.outcome, statuses(verdict)[other]) == ("resolved", "passed")


def test_a_smith_row_runs_without_a_test_patch(grader):
    bug = BASE | NEW_TEST
    row = {"instance_id": "acme__calc.0123abcd.func_basic__x1", "repo": "acme/calc", "patch": diff(bug | FIX, bug)}
    task = task_from_row(row | {"FAIL_TO_PASS": [SAMPLE.ids[0]], "PASS_TO_PASS": ["TestZero"]})
    task = replace(task, files=bug)
    verdict = grader.grade(task, task.gold)
    assert verdict.outcome == "resolved", verdict.detail


def test_tests_that_a_panic_cut_off_are_run_again(grader):
    tests = """package calc

import "testing"

func TestPaused(t *testing.T) { t.Parallel() }
func TestPausedAndWrong(t *testing.T) { t.Parallel(); t.Fail() }
func TestTable(t *testing.T) {
	t.Run("a (paused)", func(t *testing.T) { t.Parallel() })
	t.Run("panics", func(t *testing.T) { _ = 2 / Add(1, 1) })
}
func TestInGoroutine(t *testing.T) {
	done := make(chan int)
	go func() { done <- 2 / Add(1, 1) }()
	<-done
}
func TestLater(t *testing.T) {}
"""
    to_keep = ("TestPaused", "TestTable/a_(paused)", "TestLater")
    task = published("go", BASE, FIX, {"calc_test.go": tests}, ("TestTable/panics", "TestInGoroutine"), to_keep)
    verdict = grader.grade(task, diff(BASE, BASE | {"calc.go": BASE["calc.go"] + "\nvar x = 1\n"}))
    assert [*statuses(verdict).values()] == ["failed", "failed", "passed", "passed", "passed"]


def test_go_1_19_misses_what_follows_an_unended_line(monkeypatch):
    """These are the events of that version for a test, and its subtest, that print "fee: 2"."""
    monkeypatch.syspath_prepend(ROOT / "src/mendgym/toolchains/go/guest")
    from mendgym_goevents import Events

    events = [
        {"Action": "run", "Test": "TestTotal"},
        {"Action": "output", "Test": "TestTotal", "Output": "=== RUN   TestTotal\n"},
        {"Action": "output", "Test": "TestTotal", "Output": "fee: 2=== RUN   TestTotal/small\n"},
        {"Action": "output", "Test": "TestTotal", "Output": "fee: 2--- PASS: TestTotal (0.00s)\n"},
        {"Action": "output", "Test": "TestTotal", "Output": "    --- PASS: TestTotal/small (0.00s)\n"},
        {"Action": "output", "Output": "PASS\n"},
        {"Action": "pass"},
    ]
    old, new = ("\n".join(map(json.dumps, stream)) for stream in (events, [{"Action": "start"}, *events]))
    assert Events(old).ended == {"TestTotal": "passed", "TestTotal/small": "passed"}
    assert Events(new).ended == {}  # a newer Go marks its own lines, so these would be the code's
