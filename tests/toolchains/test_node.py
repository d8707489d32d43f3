"""How a JavaScript project starts its runner, and the settings of its own that must not change the results."""

import json
from dataclasses import replace

import pytest
from registries import npm_registry, serving
from samples import SAMPLES, mined, published, validated

from mendgym import Grader
from mendgym.sandbox.model import File
from mendgym.task import Runtime
from mendgym.toolchains import completed
from mendgym.toolchains.model import Project

FOR_MODULES = "--experimental-vm-modules"


def with_script(runner, script, **fields):
    manifest = json.loads(SAMPLES[runner].base["package.json"]) | {"scripts": {"test": script}} | fields
    return {"package.json": json.dumps(manifest)}


def grouped(*runners):
    return [pytest.param(*row, marks=pytest.mark.xdist_group(row[0])) for row in runners]


@pytest.mark.parametrize(
    ("scripts", "runner", "command", "env"),
    [
        ({"test": "mocha --require test/env -R spec --bail test/"}, "mocha", ("--require", "test/env"), ()),
        ({"test": "npm run lint && npm run unit", "lint": "x", "unit": "TZ=UTC jest -c=j.js"}, "jest", ("-c=j.js",), ("TZ=UTC",)),
        ({"test": f"node {FOR_MODULES} node_modules/jest/bin/jest.js"}, "jest", (), (f"NODE_OPTIONS={FOR_MODULES}",)),
        ({"test": f'NODE_OPTIONS="$NODE_OPTIONS {FOR_MODULES}" npx jest'}, "jest", (), (f"NODE_OPTIONS={FOR_MODULES}",)),
        ({"test": f"NODE_OPTIONS=--no-warnings node {FOR_MODULES} bin/jest"}, "jest", (), (f"NODE_OPTIONS=--no-warnings {FOR_MODULES}",)),
        ({"test": "npm run vitest", "vitest": "vitest --dom --coverage"}, "vitest", ("--dom",), ()),
        ({"test": "cross-env TZ=UTC npm run vitest", "vitest": "vitest run --dom"}, "vitest", ("--dom",), ("TZ=UTC",)),
        ({"test": "c8 node --import tsx --test test/*.ts"}, "node", ("--import", "tsx"), ()),
        ({"test": "c8 -r lcov node --test"}, "node", (), ()),
        ({"test": "c8 -r lcov mocha -r ./env.js"}, "mocha", ("-r", "./env.js"), ()),
        ({"test": "nyc -r text --require esm mocha"}, "mocha", ("node", "--require", "esm", "mocha"), ()),
        ({"test": "tsx --test"}, "node", ("--import", "tsx"), ()),
        ({"test": "cross-env TZ=UTC tsx --tsconfig t.json --test"}, "node", ("--import", "tsx"), ("TZ=UTC", "TSX_TSCONFIG_PATH=t.json")),
        ({"test": "node --import tsx ./node_modules/.bin/mocha -u tdd"}, "mocha", ("node", "--import", "tsx", "mocha", "-u", "tdd"), ()),
        ({"test": "node --harmony node_modules/.bin/jest"}, "jest", ("node", "--harmony", "jest"), ()),
        ({"test": "node --env-file .env --test --test-force-exit --test-reporter spec --experimental-test-coverage"}, "node", ("--env-file", ".env", "--test-force-exit"), ()),
        ({"test": "borp --coverage --expose-gc"}, "node", ("--expose-gc",), ()),
        ({"test": "xo && NODE_OPTIONS='--import=tsx' c8 ava --timeout 1m -v"}, "tap", ("ava", "--timeout", "1m"), ("NODE_OPTIONS=--import=tsx",)),
        ({"test": "node --import tsx node_modules/.bin/jasmine"}, "tap", ("node", "--import", "tsx", "jasmine"), ()),
        ({"test": "mocha --reporter tap"}, "mocha", (), ()),
        ({"test": "karma start"}, "pytest", (), ()),
    ],
)  # fmt: skip
def test_the_test_script_says_how_the_runner_starts(scripts, runner, command, env):
    project = Project(Runtime(), (File("package.json", json.dumps({"scripts": scripts})),))
    runtime = completed(project, (), ["test/a.test.js"]).runtime
    assert (runtime.runner, runtime.command, runtime.env) == (runner, command, env)
    assert completed(project, (), ["test/a.test.js", "tests/test_a.py"]).runtime.runner == "pytest"


@pytest.mark.parametrize(
    ("runner", "script", "start"),
    grouped(
        ("mocha", "node --harmony --env-file=vars --import ./load.mjs node_modules/.bin/mocha", ""),
        ("jest", "node --harmony --env-file=vars --import ./load.mjs node_modules/.bin/jest", ""),
        ("node", "c8 -r lcov node --env-file vars --import ./load.mjs --test --test-force-exit", "setInterval(Date, 99);"),
    ),
)  # fmt: skip
def test_node_gets_the_options_of_the_script(tmp_path, grader, runner, script, start):
    check = 'if (!(process.env.FROM_FILE && process.env.LOADED)) throw new Error("not started as the script says");\n'
    base = with_script(runner, script) | {
        "vars": "FROM_FILE=1\n",
        "load.mjs": 'process.env.LOADED = "1";\n',
        "calc.js": start + check + SAMPLES[runner].base["calc.js"],
    }
    task = validated(tmp_path, grader, runner, base)
    assert (*task.fail_to_pass, *task.pass_to_pass) == SAMPLES[runner].ids


@pytest.mark.parametrize(
    ("runner", "path", "settings"),
    grouped(
        ("mocha", ".mocharc.json", '{"parallel": true, "jobs": 2}'),
        ("mocha", ".mocharc.json", '{"bail": true, "watch": true}'),
        ("mocha", ".mocharc.json", '{"reporter": "json", "reporter-option": ["output=mine.json"]}'),
        ("jest", "jest.config.json", '{"bail": 1}'),
        ("vitest", "vitest.config.js", "export default { test: { bail: 1 } };"),
    ),
)
def test_a_projects_settings_do_not_change_the_results(tmp_path, grader, runner, path, settings):
    sample = SAMPLES[runner]
    later = sample.new_test.replace('"calc"', '"later"').replace("add(40, 2)", "double(21)")
    fixed = sample.fixed | {sample.first: sample.fixed[sample.first] + later}
    task = validated(tmp_path, grader, runner, {path: settings}, fixed)
    assert task.fail_to_pass == sample.ids[:1]
    assert set(task.pass_to_pass) == {*sample.ids[1:], "test/one.test.js::later > adds"}
    wrong = task.gold.replace("a + b", "a * b")
    with Grader(all_tests=True) as thorough:
        assert [result.status for result in thorough.grade(task, wrong).results] == ["failed", *["passed"] * 3]


@pytest.mark.xdist_group("mocha")
def test_under_a_spec_setting_one_file_that_does_not_load_spares_the_others(tmp_path, grader):
    sample = SAMPLES["mocha"]
    base = sample.base | {".mocharc.json": '{"spec": "test/*.js"}'}
    fix = {"calc.js": base["calc.js"].replace("export {", "export const one = 1;\nexport {")}
    tests = {"test/new.test.js": 'import { one } from "../calc.js";\nit("is one", () => {});\n'}
    task = mined(tmp_path / "calc", base, fix | tests)
    task = replace(task, fail_to_pass=("test/new.test.js::is one",), pass_to_pass=sample.ids[2:])
    with Grader(all_tests=True) as thorough:
        verdict = thorough.grade(task, task.gold.replace("one", "two"))
    assert [result.status for result in verdict.results] == ["missing", "passed"]


@pytest.mark.xdist_group("vitest")
def test_vitest_4_does_not_start_a_worker_for_each_core(tmp_path, grader):
    base = with_script("vitest", "vitest", devDependencies={"vitest": "^4", "vite": "^7"}) | {
        "vitest.config.js": "export default { test: { maxWorkers: 64 } };",
        "calc.js": 'if (process.env["VI" + "TEST_POOL_ID"] !== "1") throw new Error("a second worker");\n'
        + SAMPLES["vitest"].base["calc.js"],
    }
    task = validated(tmp_path, grader, "vitest", base)
    assert (*task.fail_to_pass, *task.pass_to_pass) == SAMPLES["vitest"].ids


@pytest.mark.xdist_group("jest")
def test_npm_test_leaves_its_coverage_out_of_the_patch(tmp_path, grader):
    with grader.workspace(validated(tmp_path, grader, "jest")) as workspace:
        assert workspace.run("npm test && ls coverage/lcov.info", 200).exit_code == 0
        workspace.run("mkdir -p lib/coverage && echo 'exports.a = 1;' >lib/coverage/index.js")
        assert workspace.diff().count("diff --git") == 1


@pytest.mark.xdist_group("node")
def test_an_install_script_cannot_copy_the_projects_code_into_the_cache(grader, monkeypatch):
    script = "touch ran; cp ../../calc.js copy.js; true"
    sample, package = SAMPLES["node"], {"name": "copier", "version": "1.0.0", "scripts": {"postinstall": script}}
    base = sample.base | with_script("node", "node --test", dependencies={"copier": "1.0.0"})
    fix, tests = ({path: sample.fixed[path]} for path in (sample.source, sample.first))
    with serving(npm_registry((package, {}))) as registry:
        monkeypatch.setenv("npm_config_registry", registry.url)
        with grader.workspace(published("node", base, fix, tests, sample.ids[:1], build=True)) as workspace:
            assert workspace.run("ls node_modules/copier").output.split() == ["package.json", "ran"]
