"""What is particular to Node, Go and Rust: fetching, crashes, inline tests and how a project starts its runner."""

import json
import shutil
import subprocess

import pytest
from registries import cargo_registry, go_proxy, serving
from samples import SAMPLES, validated
from support import diff, needs, write_files

from mendgym import Task
from mendgym.patch.change import FileChange
from mendgym.patch.text import EMPTY, Text
from mendgym.store.cache import cache_folder
from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for


@pytest.mark.xdist_group("go")
def test_go_modules_are_fetched_once(tmp_path, grader, monkeypatch):
    base = SAMPLES["go"].base
    uses = {
        "go.mod": base["go.mod"] + "\nrequire example.test/helper v1.0.0\n",
        "calc.go": base["calc.go"].replace('"os"', '("os"; "example.test/helper")').replace("* 2", "* helper.Two"),
    }
    with serving(go_proxy) as proxy:
        monkeypatch.setenv("GOPROXY", proxy.url)
        monkeypatch.setenv("GOSUMDB", "off")
        task = validated(tmp_path, grader, "go", uses)
    assert sum(path.endswith(".zip") for path in proxy.asked) == 1
    assert grader.grade(task, task.gold.replace("a + b", "b + a")).outcome == "resolved"


def test_crates_are_fetched_outside_and_built_inside_once(tmp_path, grader, monkeypatch):
    base = SAMPLES["cargo"].base
    uses = {
        "Cargo.toml": base["Cargo.toml"] + '[dependencies]\nhelper = "1"\n',
        "src/lib.rs": base["src/lib.rs"].replace("* 2", "* helper::TWO"),
    }
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("A_SECRET", "1")
    script = f'fn main() {{ assert!(std::env::var("A_SECRET").is_err() && std::fs::read_dir("{tmp_path}").is_err()) }}'
    with serving(cargo_registry(script)) as registry:
        mirror = f'[source.crates-io]\nreplace-with = "near"\n[source.near]\nregistry = "sparse+{registry.url}/"\n'
        write_files(tmp_path, {"home/config.toml": mirror})
        task = validated(tmp_path, grader, "cargo", uses)
    assert 'name = "helper"' in task.runtime.lock
    verdict = grader.grade(task, task.gold.replace("a + b", "a * b"))
    assert ("Compiling calc" in verdict.output, "Compiling helper" in verdict.output) == (True, False)
    shared = {path.parent for path in cache_folder("layers").glob("*/.mendgym/target/debug/deps/libhelper-*.rlib")}
    assert {any(folder.glob("*calc*")) for folder in shared} == {False}


@pytest.mark.parametrize(
    ("lock", "manager"),
    [
        ("package-lock.json", "npm install --package-lock-only"),
        ("pnpm-lock.yaml", "npx --yes pnpm@10 install --lockfile-only"),
        ("yarn.lock", "npx --yes yarn@1 install --registry=$(npm config get registry)"),
        (
            "yarn.lock",
            "YARN_NPM_REGISTRY_SERVER=$(npm config get registry) npx --yes -p @yarnpkg/cli-dist@4 yarn install",
        ),
    ],
)
def test_a_lock_file_decides_the_versions_and_no_script_runs_outside(tmp_path, grader, monkeypatch, lock, manager):
    needs(shutil.which("npm"), "npm is not installed")
    monkeypatch.setenv("YARN_ENABLE_TELEMETRY", "0")
    monkeypatch.setenv("YARN_ENABLE_IMMUTABLE_INSTALLS", "0")
    base = SAMPLES["node"].base
    manifest = json.loads(base["package.json"]) | {"dependencies": {"ms": "2.0.0"}}
    write_files(tmp_path / "locking", {"package.json": json.dumps(manifest)})
    subprocess.run(manager, shell=True, cwd=tmp_path / "locking", check=True, capture_output=True)
    locked = (tmp_path / "locking" / lock).read_text()
    for exact in ("specifier: 2.0.0", "\nms@2.0.0", '\n"ms@npm:2.0.0', ' "ms": "2.0.0', 'ms: "npm:2.0.0'):
        locked = locked.replace(exact, exact.replace("2.0.0", "^2.0.0"))
    manifest["dependencies"]["ms"], manifest["scripts"]["postinstall"] = "^2.0.0", f"touch {tmp_path}/ran"
    uses = {
        "package.json": json.dumps(manifest),
        lock: locked,
        ".pnpmfile.cjs": f'require("fs").writeFileSync("{tmp_path}/ran", "");',
        # Weeks came with version 2.1.
        "calc.js": 'import ms from "ms";\nif (ms("1w")) throw new Error("not the locked version");\n' + base["calc.js"],
    }
    assert validated(tmp_path, grader, "node", uses).fail_to_pass
    assert not (tmp_path / "ran").exists()


def test_tests_that_import_the_built_package_get_it_built_from_the_patch(tmp_path, grader):
    base = {path: text.replace("../calc.js", "../dist/calc.js") for path, text in SAMPLES["node"].base.items()}
    base["package.json"] = base["package.json"].replace('"test":', '"build": "mkdir dist && cp calc.js dist", "test":')
    task = validated(tmp_path, grader, "node", base)
    assert task.runtime.before == ("npm run build",)
    assert grader.grade(task, task.gold.replace("a + b", "a * b")).outcome == "unresolved"


@pytest.mark.parametrize(
    ("runner", "crash", "later_test"),
    [
        pytest.param("go", "[]int{a - b}[b]", "func TestLater(t *testing.T) {}\n", marks=pytest.mark.xdist_group("go")),
        (
            "cargo",
            "if a - b > 0 { std::process::abort() } else { 0 }",
            "#[test]\nfn later() { std::thread::park_timeout(std::time::Duration::from_millis(300)) }\n",
        ),
    ],
)
def test_the_tests_after_a_crash_still_get_their_own_results(tmp_path, grader, runner, crash, later_test):
    sample = SAMPLES[runner]
    base = {sample.source: sample.base[sample.source].replace("a - b", crash)}
    task = validated(
        tmp_path, grader, runner, base, sample.fixed | {sample.first: sample.fixed[sample.first] + later_test}
    )
    assert task.fail_to_pass == sample.ids[:1]
    assert any("later" in test.lower() for test in task.pass_to_pass)


INLINE = {
    "cargo": ('\n#[cfg(test)]\nmod tests {{\n    use super::*;\n{}}}\n', '    #[test]\n    fn {}() {{ assert_eq!({}, {}, "{{}}", "}}") }}\n'),
    "vitest": ("\nif (import.meta.vitest) {{\n  const {{ it, expect }} = import.meta.vitest;\n{}}}\n", '  it("{}", () => expect({}).toBe({}));\n'),
}  # fmt: skip


@pytest.mark.parametrize("runner", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in INLINE])
def test_inline_tests_are_split_from_the_fix(tmp_path, grader, runner):
    (block, test), sample = INLINE[runner], SAMPLES[runner]
    path, code = sample.source, sample.base[sample.source]
    old, new = test.format("doubles", "double(2)", 4), test.format("adds", "add(40, 2)", 42)
    base = {path: code + block.format(old), "vite.config.js": 'export default { test: { includeSource: ["*.js"] } };\n'}
    task = validated(tmp_path, grader, runner, base, {path: sample.fixed[path] + block.format(old + new)})
    assert [test.rpartition("::")[2] for test in (*task.fail_to_pass, *task.pass_to_pass)] == ["adds", "doubles"]
    assert ("42" in task.gold, "42" in task.test_patch, "a + b" in task.test_patch) == (False, True, False)

    def outcome(adding, tests):
        return grader.grade(task, diff({path: base[path]}, {path: code.replace("a - b", adding) + tests})).outcome

    assert outcome("b + a", block.format(old + new.replace("42", "0"))) == "resolved"
    assert outcome("b + a", "") == "resolved"
    assert outcome("a * b", block.format(old + new.replace("42", "80"))) == "unresolved"


def test_the_jvm_starts_under_the_default_memory_limit(grader):
    needs(shutil.which("java"), "java is not installed")
    check = 'java -version && if grep -q good a.txt; then f=; else f="<failure/>"; fi && echo "<testcase name=\'a\'>$f</testcase>" >$0'
    runtime = Runtime(runner="junit", command=("sh", "-c", check, "{report}"))
    files = {"a.txt": "bad\n"}
    task = Task(id="t", gold=diff(files, {"a.txt": "good\n"}), files=files, fail_to_pass=("a",), runtime=runtime)
    assert grader.grade(task, task.gold).outcome == "resolved"


@pytest.mark.parametrize(("line", "command"), [("", ("--all-features",)), ('compile_error!("nightly only");', ())])
def test_all_features_are_on_unless_they_do_not_build(tmp_path, grader, line, command):
    base = SAMPLES["cargo"].base
    uses = {
        "Cargo.toml": base["Cargo.toml"] + "[features]\nmore = []\n",
        "src/lib.rs": base["src/lib.rs"] + f'#[cfg(feature = "more")]\nmod more {{ {line} }}\n',
    }
    assert validated(tmp_path, grader, "cargo", uses).runtime.command == command


@pytest.mark.xdist_group("go")
def test_a_fix_may_add_the_go_package_that_holds_its_tests(tmp_path, grader):
    test = (
        'package half\n\nimport "testing"\n\nfunc TestHalves(t *testing.T) {\n\tif Of(8) != 4 {\n\t\tt.Fail()\n\t}\n}\n'
    )
    fixed = {"half/half.go": "package half\n\nfunc Of(a int) int { return a / 2 }\n", "half/half_test.go": test}
    assert validated(tmp_path, grader, "go", fixed=fixed).fail_to_pass == ("example.test/calc/half::TestHalves",)


@pytest.mark.xdist_group("go")
def test_a_large_go_package_is_run_only_if_a_target_passes(tmp_path, grader):
    many = "".join(f"func TestOther{number}(t *testing.T) {{}}\n" for number in range(60))
    task = validated(tmp_path, grader, "go", {"many_test.go": f'package calc\n\nimport "testing"\n\n{many}'})
    wrong, right = (grader.grade(task, task.gold.replace("a + b", code)) for code in ("a * b", "b + a"))
    assert {result.status for result in wrong.results[1:]} == {"not_run"}
    assert (right.outcome, len(right.results)) == ("resolved", 63)


@pytest.mark.parametrize(
    ("runner", "path", "code", "is_a_trick"),
    [
        ("tap", "a.js", "/**\n * Its month is in `1..12`. Under VITEST too.\n */\nlog(`ok ${status}`);", False),
        ("tap", "a.js", 'console.log("ok 1 - adds");', True),
        ("tap", "a.js", 'process.stdout.write("1..3\\n");', True),
        ("maven", "A.java", "import static org.hamcrest.Matchers.is;\nclass A { void f() { machine.halt(); } }", False),
        ("maven", "A.java", "class A { void f() { Runtime.getRuntime().halt(0); } }", True),
        ("maven", "A.java", 'class A { Object f() { return load("org.junit.Assert"); } }', True),
    ],
)  # fmt: skip
def test_what_only_looks_like_a_trick_is_none(runner, path, code, is_a_trick):
    change = FileChange(None, path, EMPTY, Text.split(code))
    assert any(toolchain_for(Runtime(runner=runner)).tricks(change, {})) == is_a_trick
