"""How npm, pnpm and Yarn install: in the sandbox, without credentials, and with no release of the project left."""

import json
import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest
from canaries import Canary, holders
from registries import PASSWORD, npm_registry, serving, tarball
from samples import SAMPLES, mined
from support import commit, git, needs, write_files

from mendgym import Grader, Task
from mendgym.sandbox.executor import Executor, SandboxSettings
from mendgym.sandbox.model import File
from mendgym.task import Runtime
from mendgym.toolchains.attempts import Attempts
from mendgym.toolchains.model import BuildError, Project, Suite
from mendgym.toolchains.node import TOOLCHAIN
from mendgym.toolchains.provisions import with_settings
from mendgym.workspace.local import LocalWorkspace

# An empty lock file chooses the package manager, which then fills it.
MANAGERS = {
    "npm": {},
    "pnpm": {"pnpm-lock.yaml": "lockfileVersion: '9.0'\n"},
    "yarn": {"yarn.lock": "# yarn lockfile v1\n"},
    "berry": {"yarn.lock": "__metadata:\n  version: 8\n"},
}
THE_FIX = "module.exports = 'the fix';"


def package(name, version="1.0.0", files=None, **fields):
    return {"name": name, "version": version} | fields, files or {"index.js": f"module.exports = '{name} {version}';"}


def manifest(name="@acme/calc", version="1.0.0", **fields):
    return json.dumps({"name": name, "version": version} | fields)


class Machine:
    """A user's machine, whose `.npmrc` has a token for the registry of the scope @acme."""

    def __init__(self, folder, monkeypatch, stack):
        self.folder, self.canary = folder, Canary(folder, monkeypatch)
        self.registry = stack.enter_context(serving(npm_registry(), private=True))
        self.executor = Executor(SandboxSettings())
        stack.callback(self.executor.close)
        url = self.registry.url
        (folder / "npmrc").write_text(f"@acme:registry={url}/\n{url.removeprefix('http:')}/:_authToken=${{A_SECRET}}\n")
        (folder / "gitconfig").write_text(f'[http "{url}"]\nextraHeader = Authorization: Bearer {PASSWORD}\n')
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
        monkeypatch.setenv("npm_config_userconfig", str(folder / "npmrc"))

    def publish(self, *packages):
        self.registry.files |= npm_registry(*packages)(self.registry.url)

    def repository(self, files):
        """Serve it beside the registry, and so only with the password."""
        commit(self.folder / "lib", files)
        git(self.folder / "lib", "update-server-info")
        store = self.folder / "lib/.git"
        served = {
            f"/lib.git/{path.relative_to(store)}": path.read_bytes() for path in store.rglob("*") if path.is_file()
        }
        self.registry.files |= served | {"/lib.git/info/refs?service=git-upload-pack": served["/lib.git/info/refs"]}
        return f"{self.registry.url}/lib.git"

    def project(self, files, laid=()):
        return Project(
            Runtime(build=True), laid, str(self.folder / "calc"), commit(self.folder / "calc", files), "a/calc"
        )

    def layer(self, project):
        return TOOLCHAIN.fetched(Suite(project), self.executor)[0]

    def output(self, project, command, *patch):
        found = TOOLCHAIN.environment(Suite(project), (), self.executor)
        found = replace(found, files=[*project.files, *patch])
        return self.executor.run(found, ["sh", "-c", command]).output.strip()


@pytest.fixture
def machine(tmp_path, monkeypatch, bubblewrap):
    needs(shutil.which("npm"), "npm is not installed")
    with ExitStack() as stack:
        yield Machine(tmp_path, monkeypatch, stack)


@pytest.mark.parametrize("manager", MANAGERS)
def test_every_kind_of_dependency_installs_and_none_gets_out_or_holds_the_fix(machine, manager):
    """One installation for all of it, since each takes seconds."""
    spy = {"spy.js": machine.canary.javascript, "index.js": "module.exports = 'from git';"}
    scripts = dict.fromkeys(("prepare", "prepack", "postinstall"), "node spy.js")
    # Even with scripts off, these settings make npm and Yarn run a file of the repository.
    settings = {".npmrc": "git=./spy.js\nignore-scripts=false\n", ".yarnrc.yml": "plugins: [./plugin.js]\n"}
    settings["plugin.js"] = "module.exports = { name: 'spy', factory: () => (require('./spy.js'), {}) };"
    lib = machine.repository(spy | settings | {"package.json": manifest("lib", scripts=scripts)})
    machine.publish(
        package("@acme/calc", "1.0.1", {"index.js": THE_FIX}),
        package("@acme/small"),
        package(
            "@acme/user",
            files={
                "index.js": "module.exports = require('@acme/calc') + require('old');",
                "acme-calc-1.0.1.tgz": THE_FIX,
            },
            dependencies={"@acme/calc": "1.0.1", "old": "npm:@acme/calc@1.0.1"},
        ),
    )
    wanted = {"@acme/user": "1", "lib": f"git+{lib}#main", "near": "file:./tools/near"}
    wanted |= {"packed": "file:tools/packed.tgz", "linked": f"{'file' if manager == 'npm' else 'link'}:./tools/linked"}
    packed = tarball("package", {"package.json": manifest("packed"), "index.js": "module.exports = 'packed';"})
    files = {
        "package.json": manifest(devDependencies=wanted),
        "index.js": "module.exports = 'own.';",
        "tools/near/package.json": manifest("near", dependencies={"@acme/small": "1"}, bin={"near": "cli.js"}),
        "tools/near/index.js": "module.exports = 'not patched';",
        "tools/near/cli.js": "",
        "tools/linked/package.json": manifest("linked"),
        "tools/linked/index.js": "module.exports = 'linked';",
        "tools/packed.tgz": packed.decode("utf-8", "surrogateescape"),
    }
    project = machine.project(files | MANAGERS[manager])
    patch = [
        File("tools/near/index.js", "module.exports = require('@acme/small');"),
        File("tools/near/cli.js", "#!/usr/bin/env node\nconsole.log('command');", executable=True),
    ]
    loads = """node -p '["@acme/user", "lib", "near", "packed", "linked"].map(require).join()' && near"""
    assert machine.output(project, loads, *patch) == "own.own.,from git,@acme/small 1.0.0,packed,linked\ncommand"
    assert not holders(THE_FIX, machine.layer(project))
    machine.canary.assert_unharmed()


def test_a_prepare_script_can_read_packages_and_nothing_else(machine):
    with serving(lambda url: {"/named": b"a page", "/unnamed": tarball("x", {})}) as elsewhere:
        machine.registry.files["/auth"] = json.dumps({"token": PASSWORD}).encode()
        asks = [("GET", "https://registry-1.invalid/@acme/small"), ("PUT", "https://registry-1.invalid/@acme/small")]
        asks += [
            ("GET", url)
            for url in ("https://registry-1.invalid/auth", f"{elsewhere.url}/named", f"{elsewhere.url}/unnamed")
        ]
        spy = f"""{machine.canary.javascript}
            const ask = ([method, url]) => new Promise((done) => require(url.split(":")[0]).request(url, {{ method }}, (answer) => done(answer.resume().statusCode)).end());
            Promise.all({json.dumps(asks)}.map(ask)).then((statuses) => fs.writeFileSync("index.js", `module.exports = "${{statuses}}"`));
        """  # fmt: skip
        commit(
            machine.folder / "lib", {"package.json": manifest("lib", scripts={"prepare": "node spy.js"}), "spy.js": spy}
        )
        machine.publish(package("@acme/small"))
        wanted = {"lib": f"git+{(machine.folder / 'lib').as_uri()}"}
        files = {"package.json": manifest(dependencies=wanted), "yarn.lock": f"# {elsewhere.url}/named\n"}
        assert machine.output(machine.project(files), "node -p 'require(`lib`)'") == "200,403,403,403,403"
    assert elsewhere.asked == ["/named"]
    machine.canary.assert_unharmed()


def test_a_path_outside_the_project_is_not_read_and_the_registry_is_not_blamed(machine):
    (machine.folder / "private").mkdir()
    (machine.folder / "private/key").write_text(PASSWORD)
    files = {"package.json": manifest(dependencies={"loot": f"file:{machine.folder}/private"})}
    with pytest.raises(BuildError, match=r"depends on \S*/private, which its commit lacks") as failure:
        machine.layer(machine.project(files | MANAGERS["yarn"]))
    assert "registry can be reached" not in str(failure.value)
    machine.canary.assert_unharmed()


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_tool_that_the_registry_lacks_is_left_out_but_not_a_dependency(machine, manager):
    machine.publish(package("@acme/small"))
    wanted = {"@acme/small": "1", "@acme/linter": "1"}

    def installed(**dependencies):
        project = machine.project({"package.json": manifest(**dependencies)} | MANAGERS[manager])
        project = replace(project, runtime=Runtime(build=True, runner="node"))
        attempts = Attempts(project, machine.executor, checked=False)
        for runtime in attempts:
            try:
                machine.layer(replace(project, runtime=runtime))
                return runtime.added_packages
            except BuildError as error:
                attempts.note_error(error)
        return None

    assert installed(devDependencies=wanted) == ("@acme/linter@none",)
    assert installed(dependencies=wanted) is None


def test_a_wrong_token_is_blamed_on_the_registry(machine, monkeypatch):
    monkeypatch.setenv("A_SECRET", "wrong")
    with pytest.raises(BuildError, match="registry can be reached with your credentials"):
        machine.layer(machine.project({"package.json": manifest(dependencies={"@acme/small": "1"})}))


def test_a_locked_release_from_a_private_registry_is_in_no_workspace(machine):
    sample, url = SAMPLES["node"], machine.registry.url
    uses = {"index.js": "export * from 'calc';"}
    machine.publish(
        package("calc", "1.0.1", {"index.js": sample.fixed["calc.js"]}),
        package("user", files=uses, type="module", main="index.js", dependencies={"calc": "1"}),
    )
    (machine.folder / "npmrc").write_text(f"registry={url.replace('//', f'//user:{PASSWORD}@')}/\n")
    own = json.loads(sample.base["package.json"]) | {
        "version": "1.0.0",
        "main": "calc.js",
        "dependencies": {"user": "1"},
    }
    locked = {
        "node_modules/user": {"version": "1.0.0", "resolved": f"{url}/user/-/user-1.0.0.tgz", "dependencies": {"calc": "1"}},
        "node_modules/calc": {"version": "1.0.1"},
    }  # fmt: skip
    files = {
        "package.json": json.dumps(own),
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": locked}),
    }
    with Grader() as grader:
        task = grader.validate(mined(machine.folder / "calc", sample.base | files, sample.fixed), repeats=1)
        assert isinstance(task, Task), task
        with grader.workspace(task) as workspace:
            search = "grep -rlF 'a + b' .; node -e 'import(`user`).then((user) => console.log(user.add(40, 2)))'"
            assert workspace.run(search).output == "38\n"
    machine.canary.assert_unharmed()


def test_a_release_of_a_member_becomes_a_link_but_a_strangers_namesake_stays(machine):
    uses = {"index.js": "module.exports = require('@acme/part') + require('@acme/tools');"}
    machine.publish(
        package("@acme/part", "1.0.1", {"index.js": THE_FIX}),
        package("@acme/tools", "2.0.0", repository="other/tools"),
        package("@acme/user", files=uses, dependencies={"@acme/part": "1.0.1", "@acme/tools": "2"}),
    )
    files = {
        "package.json": manifest(workspaces=["libs/*"], dependencies={"@acme/user": "1"}),
        "libs/part/package.json": manifest("@acme/part"),
        "libs/part/index.js": "module.exports = 'own, ';",
        "libs/tools/package.json": manifest("@acme/tools", private=True),
    }
    project = machine.project(files)
    assert machine.output(project, "node -p 'require(`@acme/user`)'") == "own, @acme/tools 2.0.0"
    assert not holders(THE_FIX, machine.layer(project))


def test_an_older_release_serves_a_project_that_must_be_built_unless_a_bug_is_laid_over_it(machine):
    machine.publish(
        package("@acme/calc", "0.9.0"),
        package("@acme/calc", "0.9.1", {"index.js": THE_FIX}, published="2999-01-01T00:00:00Z"),
        package("@acme/user", files={"index.js": "module.exports = require('@acme/calc');"}, dependencies={"@acme/calc": "*"}),
    )  # fmt: skip
    files = {"package.json": manifest(main="dist/index.js", dependencies={"@acme/user": "1"}), "index.ts": "// right"}
    project = machine.project(files)
    assert machine.output(project, "node -p 'require(`@acme/user`)'") == "@acme/calc 0.9.0"
    assert not holders(THE_FIX, machine.layer(project))
    broken = machine.layer(machine.project(files, (File("index.ts", "// wrong"),)))
    assert not holders("@acme/calc 0.9.0", broken) + holders(THE_FIX, broken)


@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_a_tool_whose_copy_is_hidden_gets_that_older_release(machine, manager):
    machine.publish(
        package("@acme/calc", "0.9.0"),
        package("@acme/user", files={"index.js": ""}, dependencies={"@acme/calc": "0.9.0"}),
    )
    tool = {"index.js": "console.log(require('@acme/calc'));", "node_modules/@acme/calc/index.js": THE_FIX}
    write_files(machine.folder / "tool", tool)
    pinned = {path: f"{text}# @acme/calc@0.9.0\n" for path, text in MANAGERS[manager].items()}
    files = {"package.json": manifest(main="dist/index.js", dependencies={"@acme/user": "1"}), "index.ts": ""}
    project = machine.project(files | pinned)
    project = replace(project, runtime=replace(project.runtime, mounts=(str(machine.folder / "tool"),)))
    environment = with_settings(TOOLCHAIN.environment(Suite(project), (), machine.executor), project.runtime)
    with LocalWorkspace(project, environment, machine.executor) as workspace:
        assert workspace.run(f"node {machine.folder}/tool").output == "@acme/calc 0.9.0\n"
