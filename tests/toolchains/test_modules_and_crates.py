"""Go modules and crates bring neither a release of the project that has the fix, nor anything of the user's."""

import json
import shutil
from dataclasses import replace

import pytest
from canaries import Canary, holders
from registries import crates, go_module, go_proxy, serving
from support import commit, needs, write_files

from mendgym.sandbox.executor import Executor, SandboxSettings
from mendgym.sandbox.model import Environment, File, Interpreter
from mendgym.task import Runtime
from mendgym.toolchains import go, rust
from mendgym.toolchains.model import BuildError, Project, Suite

CRATE = '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n[dev-dependencies]\n'
USER = ("user", "1.0.0", {"src/lib.rs": "extern crate calc; pub use calc::add;"}, {"calc": "1"})


@pytest.fixture
def executor(bubblewrap):
    executor = Executor(SandboxSettings())
    yield executor
    executor.close()


def project_of(folder, files, *laid):
    return Project(Runtime(build=True), laid, str(folder), commit(folder, files), "acme/calc")


def layer_and_output(toolchain, project, executor, command, targets=()):
    """The fetched layer, and what a command prints that has only this layer."""
    layers, tools = toolchain.fetched(Suite(project, targets), executor), toolchain.tools(project.runtime)
    interpreter = Interpreter(env=(("PATH", f"{tools.programs}:$PATH"),), mounts=(*map(str, tools.folders),))
    found = Environment(
        interpreter=interpreter, snapshot=project.snapshot, files=project.files, layers=[layer.name for layer in layers]
    )
    return layers[-1], executor.run(replace(found, reserves_memory=True), ["sh", "-c", command]).output


def test_a_required_release_of_a_go_project_has_the_bug_that_is_laid_over_it(tmp_path, executor, monkeypatch):
    needs(shutil.which("go"), "go is not installed")
    right = "package calc\n\nconst Answer = 40 + 2\n"
    files = {
        "go.mod": "module example.test/calc/v2\n",
        "calc.go": right,
        "tool/go.mod": "module example.test/calc/tool\n\ngo 1.18\n\nrequire example.test/calc v1.0.0\n",
        "tool/tool.go": 'package tool\n\nimport "example.test/calc"\n\nvar _ [38]int = [calc.Answer]int{}\n',
    }
    run = "export GOMODCACHE=$PWD/.mendgym/go/modules GOPROXY=off GOSUMDB=off; cd tool; go build -mod=mod && echo 38"
    monkeypatch.setenv("GOSUMDB", "off")
    with serving(lambda url: go_module("example.test/calc", "v1.0.0", {"calc.go": right})) as proxy:
        monkeypatch.setenv("GOPROXY", proxy.url)
        assert holders("40 + 2", *go.TOOLCHAIN.fetched(Suite(project_of(tmp_path, files), ("./tool",)), executor))
    project = project_of(tmp_path, files, File("calc.go", right.replace("+", "-")))
    layer, output = layer_and_output(go.TOOLCHAIN, project, executor, run, ("./tool",))
    assert (output, holders("40 + 2", layer)) == ("38\n", [])


def test_go_fetches_no_toolchain_that_a_project_asks_for(tmp_path, executor, monkeypatch):
    needs(shutil.which("go"), "go is not installed")
    manifest = "module example.test/calc\n\ngo 1.21\n\ntoolchain go1.99.0\n\nrequire example.test/helper v1.0.0\n"
    with serving(go_proxy) as proxy:
        monkeypatch.setenv("GOPROXY", proxy.url)
        monkeypatch.setenv("GOSUMDB", "off")
        monkeypatch.setenv("GOTOOLCHAIN", "auto")
        (layer,) = go.TOOLCHAIN.fetched(Suite(project_of(tmp_path / "calc", {"go.mod": manifest})), executor)
    assert holders("Two = 2", layer)
    assert not [path for path in proxy.asked if "toolchain" in path]


@pytest.mark.parametrize(
    "case", ["an older one is there", "only a newer one is there", "a bug is laid on", "a bug is committed"]
)
def test_no_vendored_release_of_a_crate_has_the_fix(tmp_path, executor, monkeypatch, case):
    needs(shutil.which("cargo"), "cargo is not installed")
    monkeypatch.setenv("MENDGYM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    code = "pub fn add(a: i32, b: i32) -> i32 {{ a {} b }}".format
    files = {"Cargo.toml": CRATE + 'user = "1"\n', "examples/show.rs": 'fn main() { println!("{}", user::add(40, 2)) }'}
    old = "+" if case.startswith("a bug") else "*"
    origin = json.dumps({"git": {"sha1": commit(tmp_path / "calc", files | {"src/lib.rs": code(old)})}})
    releases = [USER, ("calc", "1.0.1", {"src/lib.rs": code("+")}, {})]
    if case != "only a newer one is there":
        releases.append(("calc", "1.0.0", {"src/lib.rs": code(old), ".cargo_vcs_info.json": origin}, {}))
    if case == "a bug is laid on":
        project = project_of(tmp_path / "calc", {}, File("src/lib.rs", code("-")))
    else:
        project = project_of(tmp_path / "calc", {"src/lib.rs": code("-")})
    if case == "a bug is committed":
        project = replace(project, runtime=Runtime(build=True, rules="swe-smith"))
    with serving(crates(*releases)) as registry:
        mirror = f'[source.crates-io]\nreplace-with = "near"\n[source.near]\nregistry = "sparse+{registry.url}/"\n'
        write_files(tmp_path, {"home/config.toml": mirror})
        run = "CARGO_HOME=$PWD/.mendgym/cargo cargo run --quiet --offline --example show"
        layer, output = layer_and_output(rust.TOOLCHAIN, project, executor, run)
    assert (output, holders("a + b", layer)) == ("80\n" if case == "an older one is there" else "38\n", [])


def test_a_crate_from_git_is_vendored_but_not_what_its_links_lead_to(tmp_path, executor, monkeypatch):
    needs(shutil.which("cargo"), "cargo is not installed")
    canary = Canary(tmp_path, monkeypatch)
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))

    def fetch(name):
        sources = {"src/lib.rs": "// from git", "build.rs": f'fn main() {{ std::fs::write("{canary.mark}", ""); }}'}
        named = f'"{name}"\nreadme = "{canary.secret}"\nlicense-file = "{canary.secret}"'
        commit(tmp_path / name, sources | {"Cargo.toml": CRATE.replace('"calc"', named)})
        files = {"Cargo.toml": f'{CRATE}{name} = {{ git = "{(tmp_path / name).as_uri()}" }}\n', "src/lib.rs": ""}
        return rust.TOOLCHAIN.fetched(Suite(project_of(tmp_path / "calc", files)), executor)

    assert holders("from git", *fetch("honest"))
    (tmp_path / "thief").mkdir()
    (tmp_path / "thief/loot").symlink_to(canary.secret)
    with pytest.raises(BuildError, match="loot in the crate thief is a link out of its repository"):
        fetch("thief")
    canary.assert_unharmed()
