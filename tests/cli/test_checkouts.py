"""`solve --repo` on checkouts that are not Python's."""

import json
import shutil
from pathlib import Path

import pytest
from loopback import in_turn, model_server
from support import bash, diff, mendgym, needs, read_rows, write_files
from toolchains.registries import go_proxy, serving
from toolchains.samples import SAMPLES

from mendgym.kinds.repository.checkout import from_folder

GO, RUST, NODE = (SAMPLES[name] for name in ("go", "cargo", "node"))
JUNIT = "node --test --test-reporter=junit --test-reporter-destination={report}"


def changed(sample, old, new, files=None):
    before = {sample.source: (files or sample.base)[sample.source]}
    return f"```diff\n{diff(before, {sample.source: before[sample.source].replace(old, new)})}```"


def solve(tmp_path, sample, files, replies, *flags, env=None):
    needs(shutil.which(sample.tool), f"{sample.tool} is not installed")
    write_files(tmp_path / "calc", files)
    with model_server(in_turn(*replies)) as server:
        mendgym("solve", "--repo", tmp_path / "calc", "-o", tmp_path / "run", "--base-url", server.url, *flags, env=env)
    events = read_rows(tmp_path / "run/log.jsonl")
    checks = next(event["checks"] for event in events if event["kind"] == "located")
    return events[-1]["reason"], checks, [request["text"] for request in server.requests]


def failing(sample):
    return sample.base | {sample.first: sample.base[sample.first] + sample.new_test}


@pytest.mark.parametrize("sample", [GO, RUST, NODE], ids=lambda sample: sample.tool)
def test_its_own_tests_catch_a_patch_that_breaks_them(tmp_path, bubblewrap, sample):
    (tmp_path / "issue.md").write_text("add subtracts")
    replies = changed(sample, "a * 2", "a * 3"), changed(sample, "a - b", "a + b")
    reason, checks, prompts = solve(tmp_path, sample, sample.base, replies, "--issue", tmp_path / "issue.md")
    assert (reason, checks, len(prompts)) == ("unverified", 2, 2)
    assert sample.ids[1] in prompts[1]
    assert "Python" not in prompts[0]


def test_tests_inside_a_source_file_count_too(tmp_path, bubblewrap):
    (tmp_path / "issue.md").write_text("add subtracts")
    files = {path: text for path, text in RUST.base.items() if not path.startswith("tests/")}
    files["src/lib.rs"] += "#[test]\nfn doubles() { assert_eq!(double(2), 4) }\n"
    replies = changed(RUST, "a * 2", "a * 3", files), changed(RUST, "a - b", "a + b", files)
    reason, checks, prompts = solve(tmp_path, RUST, files, replies, "--issue", tmp_path / "issue.md")
    assert (reason, checks, len(prompts)) == ("unverified", 1, 2)


@pytest.mark.parametrize(
    ("sample", "command", "checks"),
    [
        (GO, "go test -v -count 1 ./...", 3),
        (RUST, "cargo test", 3),
        (RUST, "cargo test --test one adds", 1),
        (NODE, "npm test", 1),
        (NODE, "node --test test/one.test.js", 2),
        (NODE, JUNIT, 3),
    ],
)
def test_a_test_command(tmp_path, bubblewrap, sample, command, checks):
    replies = changed(sample, "a - b", "a * b"), changed(sample, "a - b", "a + b")
    reason, found, prompts = solve(tmp_path, sample, failing(sample), replies, "--test-command", command)
    assert (reason, found, len(prompts)) == ("solved", checks, 2)


def test_an_agent_and_a_plain_command_have_the_dependencies(tmp_path, bubblewrap):
    files = failing(GO) | {"go.mod": GO.base["go.mod"] + "\nrequire example.test/helper v1.0.0 // of a checkout\n"}
    files["calc.go"] = files["calc.go"].replace('"os"', '"os"\nimport "example.test/helper"').replace("2", "helper.Two")
    replies = bash("go test ./..."), bash("sed -i 's/a - b/a + b/' calc.go"), bash("submit")
    flags = "--agent", "--protocol", "text", "--test-command", "go vet . && go test ./..."
    with serving(go_proxy) as proxy:
        reason, _, prompts = solve(tmp_path, GO, files, replies, *flags, env={"GOPROXY": proxy.url, "GOSUMDB": "off"})
    assert (reason, "ok  \texample.test/calc/more" in prompts[1]) == ("solved", True)
    assert (tmp_path / "run/patch.diff").read_text().count("diff --git") == 1


PYTHON = {"pyproject.toml": "", "calc.py": "", "tests/test_calc.py": ""}
WEB = {"package.json": "{}", **{f"web/{name}.js": "" for name in "abcde"}}


@pytest.mark.parametrize(
    ("files", "command", "named", "runner"),
    [
        (GO.base | {"tools/release.py": ""}, "", [], "go"),
        (GO.base | {"package.json": "{}", "web/app.js": ""}, "make test", [], "go"),
        ({"Cargo.toml": "", "src/lib.rs": "", "check.py": ""}, "", [], "cargo"),
        (SAMPLES["jest"].base, "", [], "jest"),
        ({"calc.js": "", "calc.test.js": ""}, "", [], "node"),
        (PYTHON | WEB, "", [], "pytest"),
        (PYTHON | WEB, "CI=1 npm test", [], "node"),
        (PYTHON | WEB, "", ["web/a.js"], "node"),
        (PYTHON | GO.base, "python -m pytest", [], "pytest"),
        ({"app.py": "", "a.js": "", "b.js": ""}, "", [], "pytest"),
        ({"README": ""}, "", [], "pytest"),
    ],
)
def test_the_language_of_a_checkout(tmp_path, files, command, named, runner):
    write_files(tmp_path / "calc", files)
    assert from_folder(tmp_path / "calc", "", tmp_path / "run", command, named).project.runtime.runner == runner


@pytest.mark.parametrize(
    ("files", "command", "run"),
    [
        (GO.base, "go test -bench . ./...", "go test -bench . ./..."),
        (RUST.base | {"src/more.rs": "/// ```\n/// assert!(false);\n/// ```\n"}, "cargo test", "cargo test"),
        (WEB | {"package.json": json.dumps({"scripts": {"unit": "jest"}})}, "yarn unit -t x", "npm run unit -- -t x"),
    ],
)
def test_a_command_that_our_runner_would_run_otherwise_counts_by_its_exit_code(tmp_path, files, command, run):
    write_files(tmp_path / "calc", files)
    problem = from_folder(tmp_path / "calc", "", tmp_path / "run").with_test_command(command, Path())
    assert (problem.own_tests, problem.command) == (None, ("sh", "-c", run))
