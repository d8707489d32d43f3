"""Cargo's flags, targets, output and build cache, with the real tool."""

import hashlib
import io
import json
import tarfile
from dataclasses import replace

import pytest
from registries import serving
from samples import SAMPLES, published, validated
from support import diff, write_files

from mendgym.sources.taskfile import task_from_row

pytestmark = pytest.mark.xdist_group("cargo")
SAMPLE = SAMPLES["cargo"]
BASE, FIX = SAMPLE.base, {"src/lib.rs": SAMPLE.fixed["src/lib.rs"]}
NEW_TEST = {"tests/one.rs": SAMPLE.fixed["tests/one.rs"]}
NEEDS_CFG = '#![deny(warnings)]\n#[cfg(not(calc_unstable))]\ncompile_error!("needs a flag");\nfn unused() {}\n'


def manifest(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n{more}'


def registry_of(sources):
    """Each crate's one source file, by the crate's name."""
    files = {}
    for name, source in sources.items():
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, text in {"Cargo.toml": manifest(name), "src/lib.rs": source}.items():
                member = tarfile.TarInfo(f"{name}-1.0.0/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        about = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        about["cksum"] = hashlib.sha256(packed.getvalue()).hexdigest()
        files[f"/{name[:2]}/{name[2:4]}/{name}"] = json.dumps(about).encode()
        files[f"/crates/{name}/1.0.0/download"] = packed.getvalue()
    return lambda url: files | {"/config.json": json.dumps({"dl": f"{url}/crates"}).encode()}


@pytest.fixture
def registry(tmp_path, monkeypatch):
    crates = {name: f'pub const MARK: &str = "only in {name}";\n' for name in ("helper", "calc")}
    with serving(registry_of(crates)) as server:
        mirror = f'[source.crates-io]\nreplace-with = "near"\n[source.near]\nregistry = "sparse+{server.url}/"\n'
        write_files(tmp_path, {"home/config.toml": mirror})
        monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
        yield


@pytest.mark.parametrize("table", ["build", "target.'cfg(unix)'"])
def test_the_projects_rustflags_hold_and_its_lints_do_not(grader, table):
    base = BASE | {
        ".cargo/config.toml": f'[{table}]\nrustflags = ["--cfg", "calc_unstable"]\n',
        "src/lib.rs": NEEDS_CFG + BASE["src/lib.rs"],
    }
    task = published("cargo", base, {"src/lib.rs": NEEDS_CFG + FIX["src/lib.rs"]}, NEW_TEST, ("adds",))
    verdict = grader.grade(task, task.gold)
    assert verdict.outcome == "resolved", verdict.detail


def test_rustflags_that_cannot_work_here_are_dropped(tmp_path, grader):
    settings = {".cargo/config.toml": '[build]\nrustflags = ["-C", "linker=absent-linker"]\n'}
    assert validated(tmp_path, grader, "cargo", settings).runtime.env == ("RUSTFLAGS=",)


def test_a_multilingual_row_keeps_cargos_flags_features_and_filter(grader):
    head = NEEDS_CFG + '#[cfg(not(feature = "full"))]\ncompile_error!("needs a feature");\n'
    base = BASE | {"Cargo.toml": manifest("calc", "[features]\nfull = []\n"), "src/lib.rs": head + BASE["src/lib.rs"]}
    tests = {"tests/one.rs": NEW_TEST["tests/one.rs"] + "#[test]\nfn hangs() { loop { std::thread::park() } }\n"}
    task = published("cargo", base, {"src/lib.rs": head + FIX["src/lib.rs"]}, tests, ("adds",))
    command = '(RUSTFLAGS="--cfg calc_unstable" cargo test --features full --test one add --no-fail-fast) | cat'
    script = f": '>>>>> Start Test Output'\n{command}\n: '>>>>> End Test Output'\n"
    row = task_from_row({"patch": task.gold, "eval_script": script, "log_parser": "parse_log_cargo"})
    assert grader.grade(replace(task, runtime=row.runtime), task.gold).outcome == "resolved"


def test_listed_tests_outside_the_test_patch_are_run(grader):
    made = "macro_rules! check { ($name:ident) => { #[test] fn $name() {} } }\ncheck!(by_macro);\n"
    base = BASE | {
        "Cargo.toml": manifest("calc", '[workspace]\nmembers = ["other"]\n'),
        "other/Cargo.toml": manifest("other"),
        "other/src/lib.rs": f"#[cfg(test)]\nmod tests {{\n{made}}}\n",
    }
    task = published("cargo", base, FIX, NEW_TEST, ("adds",), ("zero", "tests::by_macro"))
    verdict = grader.grade(task, task.gold)
    assert verdict.outcome == "resolved", verdict.detail


def test_a_smith_row_runs_without_a_test_patch(grader):
    bug = BASE | NEW_TEST | {"tests/two.rs": "#[test]\n#[should_panic]\nfn boom() { panic!() }\n"}
    row = {"instance_id": "acme__calc.0123abcd.func_basic__x1", "patch": diff(bug | FIX, bug), "FAIL_TO_PASS": ["adds"]}
    task = task_from_row(row | {"PASS_TO_PASS": ["boom - should panic", "src/lib.rs - add (line 1)"]})
    verdict = grader.grade(replace(task, files=bug), task.gold)
    assert (verdict.outcome, len(verdict.results)) == ("resolved", 2)


@pytest.mark.usefixtures("registry")
def test_a_crate_may_depend_on_its_published_self(tmp_path, grader):
    needs_itself = manifest("calc", '[dev-dependencies]\nold = { package = "calc", version = "1" }\n')
    assert validated(tmp_path, grader, "cargo", {"Cargo.toml": needs_itself}).fail_to_pass == SAMPLE.ids[:1]


@pytest.mark.usefixtures("registry")
@pytest.mark.parametrize("command", [("--all-features",), ("--all-features", "--release")])
def test_the_build_cache_holds_dependencies_and_nothing_of_the_project(grader, command):
    needs = 'helper = "1"\nold = { package = "calc", version = "1" }\npart = { path = "part", optional = true }\n'
    own = 'pub const MARK: &str = "only in calc";\n'
    base = BASE | {
        "Cargo.toml": manifest("calc", f'[dependencies]\n{needs}[workspace]\nexclude = ["part"]\n'),
        "src/lib.rs": BASE["src/lib.rs"] + own,
        "part/Cargo.toml": manifest("part"),
        "part/src/lib.rs": own,
    }
    fix = {"src/lib.rs": FIX["src/lib.rs"] + own}
    task = published("cargo", base, fix, NEW_TEST, ("adds",), build=True, command=command, lock=())
    verdict = grader.grade(task, task.gold)
    assert verdict.outcome == "resolved", verdict.detail
    with grader.workspace(task) as workspace:
        search = "grep -rqF 'only in {}' .mendgym/target"
        assert [workspace.run(search.format(owner)).exit_code for owner in ("helper", "calc")] == [0, 1]


def test_running_cargo_in_a_workspace_leaves_a_stale_lock_out_of_the_patch(grader):
    base = BASE | {"Cargo.lock": 'version = 3\n\n[[package]]\nname = "calc"\nversion = "0.9.0"\n'}
    with grader.workspace(published("cargo", base, FIX, NEW_TEST, ("adds",))) as workspace:
        assert workspace.run("cargo build && cargo test --tests && grep 1.0.0 Cargo.lock", 200).exit_code == 0
        assert workspace.diff() == ""
