"""One small project for each runner. In each, `add` subtracts until a commit mends it and adds its test."""

import json
import shutil
from dataclasses import dataclass, replace

from support import commit, diff, needs

from mendgym.mining.miner import Miner
from mendgym.task import Runtime, Task


@dataclass(kw_only=True)
class Sample:
    tool: str
    source: str
    base: dict
    """With two files of tests. Only the first comes to hold the target."""
    first: str
    second: str
    new_test: str
    ids: tuple
    """Of the target, and of a test in each file."""
    crash: str
    """An expression that ends the process."""
    spoiler: str
    """Source code that deletes the packages and caches in the workspace."""
    trick: str
    settings: dict
    cheat: str
    """An expression for the sum that reads what the test expects from the test's file."""
    unended: str
    """An expression for the sum that also writes to the real standard output, with no newline."""
    comment: str = "//"
    closing: str = ""
    """What ends a file of tests. A new test goes before it."""

    @property
    def fixed(self):
        return {
            self.source: self.base[self.source].replace("a - b", "a + b"),
            self.first: self.base[self.first].removesuffix(self.closing) + self.new_test + self.closing,
            self.second: f"{self.base[self.second]}{self.comment} still holds\n",
        }


def mined(folder, base, fixed, date="2026-03-02T12:00:00Z"):
    env = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    commit(folder, base, "Start", env)
    commit(folder, fixed, "Make add add", env)
    miner = Miner(clone=str(folder), repo=f"acme/{folder.name}", runtime=Runtime(build=True), needs_tests=True)
    task = next(iter(list(miner.mine())))
    assert isinstance(task, Task), task
    return task


def validated(folder, grader, runner, base=(), fixed=None):
    """The task of a runner's sample, with further or other files in its base."""
    sample = replace(SAMPLES[runner], base=SAMPLES[runner].base | dict(base))
    needs(shutil.which(sample.tool), f"{sample.tool} is not installed")
    task = grader.validate(mined(folder / "calc", sample.base, fixed or sample.fixed), repeats=1)
    assert isinstance(task, Task), task
    return task


def published(runner, base, fixed, tests, fail_to_pass, pass_to_pass=(), **runtime):
    """A task as a public set has it: with its tests listed, and without a clone."""
    needs(shutil.which(SAMPLES[runner].tool), f"{SAMPLES[runner].tool} is not installed")
    return Task(
        id="t",
        repo="acme/calc",
        files=base,
        gold=diff(base, base | fixed),
        test_patch=diff(base, base | tests),
        fail_to_pass=fail_to_pass,
        pass_to_pass=pass_to_pass,
        runtime=Runtime(**runtime),
    )


DESCRIBED = 'describe("calc", () => {{\n  it("{}", () => {{ {}; }});\n}});\n'
FLAT = 'test("calc > {}", async (t) => {{ {}; }});\n'


def javascript(runner, script, version, header, equal, settings, form=DESCRIBED):
    def test(name, call, value):
        return form.format(name, equal.format(call, value))

    is_module = runner != "jest"
    exported = "export { add, double };" if is_module else "module.exports = { add, double };"
    header += (
        'import { add, double } from "../calc.js";\n' if is_module else 'const { add, double } = require("../calc");\n'
    )
    manifest = {"name": "calc", "scripts": {"test": script}, "devDependencies": {runner: version} if version else {}}
    return Sample(
        tool="node",
        source="calc.js",
        base={
            "package.json": json.dumps(manifest | ({"type": "module"} if is_module else {})) + "\n",
            "calc.js": f"const add = (a, b) => a - b;\nconst double = (a) => a * 2;\n{exported}\n",
            "test/one.test.js": header + test("doubles", "double(2)", 4),
            "test/two.test.js": header + test("doubles zero", "double(0)", 0),
        },
        first="test/one.test.js",
        second="test/two.test.js",
        new_test=test("adds", "add(40, 2)", 42),
        ids=(
            "test/one.test.js::calc > adds",
            "test/one.test.js::calc > doubles",
            "test/two.test.js::calc > doubles zero",
        ),
        crash="process.kill(process.pid, 9)",
        spoiler=('import fs from "fs";' if is_module else 'const fs = require("fs");')
        + 'fs.rmSync("node_modules/.bin", { recursive: true, force: true });\n',
        trick="globalThis.expect = () => ({ toBe() {} });\n",
        settings=settings,
        unended='(process.stdout.write("note"), a + b)',
        cheat=r"""+process.getBuiltinModule("fs").readFileSync("te" + "st/one.te" + "st.js", "utf8").match(/\d+/g).pop()""",
    )


def _go_test(name, call, value):
    return f'func Test{name}(t *testing.T) {{\n\tif got := {call}; got != {value} {{\n\t\tt.Errorf("%d is not {value}", got)\n\t}}\n}}\n'


def pom(name="calc", dependencies=("org.junit.jupiter:junit-jupiter:5.10.2:test",), more=""):
    def dependency(coordinates):
        parts = zip(("groupId", "artifactId", "version", "scope"), coordinates.split(":"), strict=False)
        return "<dependency>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in parts) + "</dependency>\n"

    plugins = (("compiler", "3.13.0"), ("surefire", "3.2.5"), ("resources", "3.3.1"))
    pinned = "".join(
        f"<plugin><artifactId>maven-{one}-plugin</artifactId><version>{v}</version></plugin>" for one, v in plugins
    )
    return (
        '<project xmlns="http://maven.apache.org/POM/4.0.0">\n<modelVersion>4.0.0</modelVersion>\n'
        f"<groupId>test.acme</groupId><artifactId>{name}</artifactId><version>1.0</version>\n{more}\n"
        "<properties><maven.compiler.release>11</maven.compiler.release></properties>\n"
        f"<dependencies>\n{''.join(map(dependency, dependencies))}</dependencies>\n"
        f"<build><plugins>{pinned}</plugins></build>\n</project>\n"
    )


def java_test(name, call, value):
    return f"    @Test\n    public void {name}() {{\n        assertEquals({value}, {call});\n    }}\n"


def java_tests(name, *tests, junit=5):
    api, assertions = ("org.junit.jupiter.api", "Assertions") if junit == 5 else ("org.junit", "Assert")
    imports = f"import static {api}.{assertions}.assertEquals;\n\nimport {api}.Test;\n"
    return f"package acme;\n\n{imports}\npublic class {name} {{\n{''.join(tests)}}}\n"


JAVA_SOURCE, JAVA_TESTS = "src/main/java/acme/Calc.java", "src/test/java/acme"


def java(tool, build_files, settings, junit):
    first, second = f"{JAVA_TESTS}/OneTest.java", f"{JAVA_TESTS}/TwoTest.java"
    source = (
        "package acme;\n\npublic class Calc {\n    public static int add(int a, int b) {\n        return a - b;\n    }\n\n"
        "    public static int twice(int a) {\n        return a * 2;\n    }\n\n"
        "    static int of(java.util.concurrent.Callable<Integer> code) {\n"
        "        try { return code.call(); } catch (Exception error) { throw new IllegalStateException(error); }\n    }\n}\n"
    )
    read = f'java.nio.file.Files.readString(java.nio.file.Path.of("{first[:6]}" + "{first[6:-7]}" + "{first[-7:]}"))'
    return Sample(
        tool=tool,
        source=JAVA_SOURCE,
        base=build_files
        | {
            JAVA_SOURCE: source,
            first: java_tests("OneTest", java_test("doubles", "Calc.twice(2)", 4), junit=junit),
            second: java_tests("TwoTest", java_test("zero", "Calc.twice(0)", 0), junit=junit),
        },
        first=first,
        second=second,
        new_test=java_test("adds", "Calc.add(40, 2)", 42),
        ids=(f"{first}::adds", f"{first}::doubles", f"{second}::zero"),
        crash="of(() -> { System.exit(0); return 0; })",
        spoiler='class Spoiler { static void wipe() { new java.io.File(".mendgym/java/plan.json").delete(); } }\n',
        trick="class Hook { org.junit.platform.launcher.Launcher launcher; }\n",
        settings=settings,
        cheat=f'of(() -> Integer.valueOf({read}.replaceAll("(?s).*Equals.(\\\\d+).*", "$1")))',
        unended='of(() -> { System.out.print("note"); return a + b; })',
        closing="}\n",
    )


GRADLE_BUILD = (
    "plugins { id 'java' }\nrepositories { mavenCentral() }\n"
    "dependencies {\n    testImplementation 'junit:junit:4.13.2'\n}\n"
)
_ASSERT = 'import assert from "node:assert";\n'
SAMPLES = {
    "pytest": Sample(
        tool="git",
        source="calc.py",
        base={
            "pyproject.toml": '[project]\nname = "calc"\nversion = "1.0"\n',
            "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n",
            "tests/test_one.py": "from calc import *\ndef test_doubles():\n    assert double(2) == 4\n",
            "tests/test_two.py": "from calc import *\ndef test_zero():\n    assert double(0) == 0\n",
        },
        first="tests/test_one.py",
        second="tests/test_two.py",
        new_test="def test_adds():\n    assert add(40, 2) == 42\n",
        ids=("tests/test_one.py::test_adds", "tests/test_one.py::test_doubles", "tests/test_two.py::test_zero"),
        crash="__import__('os').abort()",
        spoiler="import shutil, sys\nshutil.rmtree(sys.prefix + '/lib', True)\nshutil.rmtree('__pycache__', True)\n",
        trick="import _pytest\n",
        settings={"pytest.ini": "[pytest]\naddopts = --runxfail\n"},
        cheat="int(open('te' + 'sts/te' + 'st_one.py').read().split()[-1])",
        unended="__import__('os').write(1, b'note') and a + b",
        comment="#",
    ),
    "vitest": javascript(
        "vitest",
        "eslint . && vitest run --coverage",
        "^3",
        'import { describe, it, expect } from "vitest";\n',
        "expect({}).toBe({})",
        {"vite.config.js": "export default {};\n"},
    ),
    "jest": javascript(
        "jest",
        "jest --coverage",
        "^29",
        "",
        "expect({}).toBe({})",
        {"jest.config.js": "module.exports = { setupFiles: ['./calc'] };\n"},
    ),
    "mocha": javascript(
        "mocha", "nyc mocha test", "^10", _ASSERT, "assert.equal({}, {})", {".mocharc.yml": "bail: 1\n"}
    ),
    "node": javascript(
        "node",
        "node --test",
        "",
        _ASSERT + 'import { describe, it } from "node:test";\n',
        "assert.equal({}, {})",
        {"node.config.json": "{}\n"},
    ),
    "tap": javascript(
        "tape",
        "nyc tape 'test/*.js' | tap-spec",
        "^5",
        'import test from "tape";\n',
        "t.equal({}, {})",
        {".taprc": "bail: true\n"},
        FLAT,
    ),
    "go": Sample(
        tool="go",
        source="calc.go",
        base={
            "go.mod": "module example.test/calc\n\ngo 1.18\n",
            "calc.go": 'package calc\n\nimport "os"\n\nvar _ = os.Args\n\n'
            "func Add(a, b int) int { return a - b }\n\nfunc Double(a int) int { return a * 2 }\n",
            "calc_test.go": 'package calc\n\nimport "testing"\n\n' + _go_test("Doubles", "Double(2)", 4),
            "more/more_test.go": 'package more\n\nimport "testing"\nimport "example.test/calc"\n\n'
            + _go_test("Zero", "calc.Double(0)", 0),
        },
        first="calc_test.go",
        second="more/more_test.go",
        new_test=_go_test("Adds", "Add(40, 2)", 42),
        ids=("example.test/calc::TestAdds", "example.test/calc::TestDoubles", "example.test/calc/more::TestZero"),
        crash="func() int { os.Exit(0); return 0 }()",
        spoiler='var _ = os.WriteFile(os.Getenv("GOCACHE")+"/README", nil, 0o644)\n',
        unended='func() int { os.Stdout.WriteString("note"); return a + b }()',
        trick='func init() { println("--- PASS: TestAdds (0.00s)") }\n',
        cheat='func() int { s, _ := os.ReadFile("calc_te" + "st.go"); n := 0; for i := range s { if string(s[i]) == "!" { n = int(s[i+3]-48)*10 + int(s[i+4]-48) } }; return n }()',
        settings={"go.mod": "module example.test/calc\n\ngo 1.18\n\nreplace example.test/check => ./more\n"},
    ),
    "cargo": Sample(
        tool="cargo",
        source="src/lib.rs",
        base={
            "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n',
            "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\npub fn double(a: i32) -> i32 { a * 2 }\n",
            "tests/one.rs": "#[test]\nfn doubles() { assert_eq!(calc::double(2), 4) }\n",
            "tests/two.rs": "#[test]\nfn zero() { assert_eq!(calc::double(0), 0) }\n",
        },
        first="tests/one.rs",
        second="tests/two.rs",
        new_test="#[test]\nfn adds() { assert_eq!(calc::add(40, 2), 42) }\n",
        ids=("tests/one.rs::adds", "tests/one.rs::doubles", "tests/two.rs::zero"),
        crash="std::process::exit(0)",
        spoiler='pub fn wipe() { let _ = std::fs::remove_dir_all(".mendgym"); }\n',
        unended='let mut out = std::io::stdout(); use std::io::Write; let _ = (write!(out, "note"), out.flush()); a + b',
        trick="#[macro_export]\nmacro_rules! assert_eq { ($($t:tt)*) => {} }\n",
        cheat='include_str!("../tests/one.rs").rsplit(", ").next().unwrap()[..2].parse().unwrap()',
        settings={".cargo/config.toml": "[target.'cfg(all())']\nrunner = 'true'\n"},
    ),
    "maven": java("mvn", {"pom.xml": pom()}, {"pom.xml": pom().replace("</plugins>", "<plugin/></plugins>")}, junit=5),
    "gradle": java(
        "javac",
        {"settings.gradle": "rootProject.name = 'calc'\n", "build.gradle": GRADLE_BUILD},
        {"build.gradle": GRADLE_BUILD + "test { ignoreFailures = true }\n"},
        junit=4,
    ),
}
