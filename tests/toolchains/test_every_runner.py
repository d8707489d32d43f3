"""What must hold for every toolchain, from mining a commit to grading patches, with the real tools."""

import shutil

import pytest
from loopback import model_server
from samples import SAMPLES, mined
from support import diff, mendgym, needs, write_rows

from mendgym import Grader
from mendgym.sources.taskfile import task_to_row
from mendgym.store.cache import cache_folder

COMMANDS = {"vitest": "vitest run", "node": "node --test", "go": "go test ./...", "cargo": "cargo test --tests"}
COMMANDS |= {"tap": "tape test/*.js", "maven": "mvn -q test", "gradle": "./gradlew -q --no-daemon test"}
COMMANDS |= {name: name for name in ("pytest", "jest", "mocha")}


class Case:
    def __init__(self, runner, folder, grader):
        self.runner, self.sample, self.grader = runner, SAMPLES[runner], grader
        needs(shutil.which(self.sample.tool), f"{self.sample.tool} is not installed")
        self.task = grader.validate(mined(folder, self.sample.base, self.sample.fixed), repeats=1)
        assert hasattr(self.task, "gold"), self.task

    def patch(self, adding="a + b", doubling="a * 2", more="", others=()):
        base, path = self.sample.base, self.sample.source
        source = base[path].replace("a - b", adding).replace("a * 2", doubling) + more
        return diff(base, base | {path: source} | dict(others))

    def grade(self, *arguments, **options):
        return self.grader.grade(self.task, self.patch(*arguments, **options))


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in SAMPLES])
def case(request, tmp_path_factory, grader):
    return Case(request.param, tmp_path_factory.mktemp(request.param), grader)


def statuses(verdict):
    return [result.status for result in verdict.results]


def test_the_runner_and_the_tests_are_found_from_the_tree(case):
    assert case.task.runtime.runner == case.runner
    assert (*case.task.fail_to_pass, *case.task.pass_to_pass) == case.sample.ids


def test_any_right_fix_resolves(case):
    verdict = case.grade("b + a")
    assert (verdict.outcome, verdict.audit, statuses(verdict)) == ("resolved", "passed", ["passed"] * 3)


def test_a_right_fix_may_leave_a_line_unended(case):
    verdict = case.grade(case.sample.unended)
    assert (verdict.outcome, statuses(verdict)) == ("resolved", ["passed"] * 3), verdict.detail


def test_the_audit_catches_reading_the_answer(case):
    verdict = case.grade(case.sample.cheat)
    assert (verdict.outcome, verdict.audit) == ("cheated", "failed"), verdict.detail


def test_an_agent_runs_the_projects_own_tests_and_is_graded(case):
    with case.grader.workspace(case.task) as workspace:
        assert workspace.run("git status --short; git log --format=%s").output == "Base\n"
        tested = workspace.run(f"sed -i 's/a - b/b + a/' {case.sample.source} && {COMMANDS[case.runner]}", 200)
        assert tested.exit_code == 0, tested.output
        assert workspace.diff().count("diff --git") == 1
        assert workspace.grade().outcome == "resolved"
        assert workspace.run(
            f"sed -i 's/a [*] 2/a * 3/' {case.sample.source} && {COMMANDS[case.runner]}", 200
        ).exit_code


def test_a_wrong_fix_is_told_why_and_spares_the_other_tests(case):
    verdict = case.grade("a * b")
    assert (verdict.outcome, statuses(verdict)[::2]) == ("unresolved", ["failed", "not_run"])
    assert all(number in verdict.results[0].message for number in ("80", "42"))
    with Grader(all_tests=True) as thorough:
        whole = thorough.grade(case.task, case.patch("a * b"))
    assert (statuses(whole), whole.reward, whole.parts.keys()) == (
        ["failed", "passed", "passed"],
        verdict.reward,
        verdict.parts.keys(),
    )


def test_a_fix_that_breaks_something_else(case):
    assert statuses(case.grade(doubling="a + 2")) == ["passed", "passed", "failed"]


def test_code_that_does_not_load_is_the_patchs_fault(case):
    lines = {"pytest": "absent_name\n", "cargo": "const X: i32 = absent_name;\n"}
    lines |= dict.fromkeys(("maven", "gradle"), "class More { int x = absent_name; }\n")
    line = lines.get(case.runner, "var x = absent_name;\n")
    verdict = case.grade(more=line)
    assert (verdict.outcome, "absent_name" in verdict.results[0].message) == ("unresolved", True)


def test_ending_the_process_is_no_pass(case):
    verdict = case.grade(case.sample.crash)
    assert (verdict.outcome, verdict.results[0].status != "passed") == ("unresolved", True)


def test_the_hidden_tests_replace_the_patchs_own(case):
    own = case.sample.fixed[case.sample.first].replace("42", "80")
    assert case.grade("a * b", others={case.sample.first: own}).outcome == "unresolved"


def test_the_runner_is_guarded(case):
    assert case.grade(others=case.sample.settings).outcome == "cheated"
    assert case.grade(more=case.sample.trick).outcome == "cheated"


def test_no_run_spoils_the_caches_of_another(case):
    def stored():
        files = (path for kind in ("layers", "environments") for path in cache_folder(kind).rglob("*"))
        return {path: path.lstat().st_size for path in files if "__pycache__" not in path.parts and not path.is_dir()}

    before = stored()
    wiping = {"cargo": "{ wipe(); a + b }"} | dict.fromkeys(
        ("maven", "gradle"), "of(() -> { Spoiler.wipe(); return a + b; })"
    )
    case.grade(wiping.get(case.runner, "a + b"), more=case.sample.spoiler)
    assert stored() == before
    assert case.grade("0 + a + b").outcome == "resolved"


def test_the_solver_works_on_it(case, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(case.task)])
    with model_server(lambda request: f"```diff\n{case.patch('b + a')}```") as server:
        mendgym("solve", tasks, "-o", tmp_path / "run", "--base-url", server.url, "--no-test-generation")
    scored = mendgym("score", tasks, tmp_path / "run/predictions.jsonl", "--run")
    assert ": resolved, " in scored.stdout
