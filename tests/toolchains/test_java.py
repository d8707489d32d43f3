"""What is particular to Java: compiling only what a patch touches, JUnit's kinds of tests, and the relay."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from canaries import Canary, holders
from registries import PASSWORD, serving
from samples import JAVA_SOURCE, JAVA_TESTS, SAMPLES, java_test, java_tests, mined, pom
from support import diff, needs, write_files

from mendgym import Task
from mendgym.sandbox.model import File
from mendgym.store.cache import cache_folder
from mendgym.task import Runtime
from mendgym.toolchains.java import TOOLCHAIN, manifests, tools
from mendgym.toolchains.java.relay import Relay
from mendgym.toolchains.java.repositories import Repository, as_the_user_has_them
from mendgym.toolchains.model import Project

pytestmark = pytest.mark.xdist_group("maven")

MAIN, TEST = "src/main/java/acme", f"{JAVA_TESTS}/ShopTest.java"
KINDS = """package acme;

import static org.junit.jupiter.api.Assertions.*;

import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ShopTest extends Common {
    @Test void isSetUpAsMavenWould() throws Exception {
        assertEquals("set", System.getProperty("acme.mode"));
        assertEquals("hello 1.0", new String(Shop.class.getResourceAsStream("/note.txt").readAllBytes()).trim());
    }

    @ParameterizedTest @ValueSource(ints = {1, 2}) void costs(int count) { assertTrue(Shop.price(count) > 0); }

    @ParameterizedTest @ValueSource(strings = "x") void costs(String name) { assertNotNull(name); }

    @Disabled @Test void later() {}

    @Nested class Empty {
        @Test void isFree() { assertEquals(0, Shop.price(0)); }
    }
}
"""
SUREFIRE = "<version>3.2.5</version><configuration><systemPropertyVariables><acme.mode>set</acme.mode></systemPropertyVariables></configuration>"
FILTERED = "<build><resources><resource><directory>src/main/resources</directory><filtering>true</filtering></resource></resources>"
BASE = {
    "pom.xml": pom("shop").replace("<version>3.2.5</version>", SUREFIRE).replace("<build>", FILTERED),
    "src/main/resources/note.txt": "hello ${project.version}\n",
    f"{MAIN}/Rates.java": "package acme;\nclass Rates {\n    static final int UNIT = 3;\n    static int fee() { return 0; }\n}\n",
    f"{MAIN}/Shop.java": "package acme;\nclass Shop {\n    static long price(int count) { return count * Rates.UNIT + Rates.fee(); }\n}\n",
    f"{JAVA_TESTS}/Common.java": "package acme;\nabstract class Common {\n    @org.junit.jupiter.api.Test void inherited() {}\n}\n",
    TEST: KINDS,
}  # fmt: skip
NEW_TEST = "    @Test void chargesFive() { assertEquals(10, Shop.price(2)); }\n\n    @Disabled"


def changed(path, old, new):
    return {path: BASE[path].replace(old, new)}


@pytest.fixture(scope="module")
def task(tmp_path_factory, grader):
    needs(shutil.which("mvn"), "Maven is not installed")
    fixed = changed(f"{MAIN}/Rates.java", "3", "5") | changed(TEST, "    @Disabled", NEW_TEST)
    found = grader.validate(mined(tmp_path_factory.mktemp("shop"), BASE, fixed), repeats=1)
    assert isinstance(found, Task), found
    return found


def test_every_kind_of_test_has_an_id_of_its_own(task):
    assert task.fail_to_pass == (f"{TEST}::chargesFive",)
    names = {"isSetUpAsMavenWould", "inherited", "Empty.isFree", "costs[int][1]", "costs[int][2]", "costs[String][1]"}
    assert {test.partition("::")[2] for test in task.pass_to_pass} == names


def test_a_class_is_compiled_again_if_what_it_uses_has_changed(task, grader):
    """A constant is copied into its users, and a method's result type is part of how they call it."""
    wider = changed(f"{MAIN}/Rates.java", "3;\n    static int fee", "5;\n    static long fee")
    assert grader.grade(task, diff(BASE, BASE | wider)).outcome == "resolved"


def test_no_class_of_a_deleted_file_is_left(task, grader):
    shop = changed(f"{MAIN}/Shop.java", "Rates.UNIT", "5")
    verdict = grader.grade(
        task, diff(BASE, {path: text for path, text in (BASE | shop).items() if "Rates" not in path})
    )
    assert (verdict.outcome, "Shop.java:3: error: cannot find symbol" in verdict.detail) == ("unresolved", True)


def test_maven_builds_what_the_compiler_alone_cannot(task, grader):
    def grade(note):
        return grader.grade(task, task.gold + diff(BASE, BASE | {"src/main/resources/note.txt": note})).outcome

    assert (grade("hello ${project.version}\n\n"), grade("bye ${project.version}\n")) == ("resolved", "unresolved")


def test_a_patch_cannot_put_its_own_junit_first(task, grader):
    own = {
        "src/main/java/org/junit/jupiter/api/Assertions.java": "package org.junit.jupiter.api;\npublic class Assertions {}\n"
    }
    shop = changed(f"{MAIN}/Shop.java", "class Shop", "// Assertions\nclass Shop")
    assert grader.grade(task, diff(BASE, BASE | own | shop)).outcome != "resolved"
    assert grader.grade(task, task.gold + diff({}, own)).audit != "failed"


def test_a_new_test_that_does_not_compile_spares_the_old_ones(tmp_path, grader):
    needs(shutil.which("mvn"), "Maven is not installed")
    sample = SAMPLES["maven"]
    base = sample.base | {"pom.xml": pom(dependencies=["junit:junit:4.13.2:test"])}
    base |= {sample.first: java_tests("OneTest", java_test("doubles", "Calc.twice(2)", 4), junit=4)}
    del base[sample.second]
    half = "    public static int half(int a) {\n        return a / 2;\n    }\n\n    public static int twice"
    fixed = {
        JAVA_SOURCE: base[JAVA_SOURCE].replace("    public static int twice", half),
        sample.first: base[sample.first][:-2] + java_test("halves", "Calc.half(8)", 4) + "}\n",
    }
    found = grader.validate(mined(tmp_path, base, fixed), repeats=1)
    assert (found.fail_to_pass, found.pass_to_pass) == ((f"{sample.first}::halves",), (f"{sample.first}::doubles",))
    assert "`public static int half(int a)`, in `Calc`" in found.statement
    assert found.extra["stubs_rejected"] == 1


def test_the_shell_compiles_with_javac_as_the_runs_do(tmp_path, grader):
    needs(shutil.which("mvn"), "Maven is not installed")
    sample, named = SAMPLES["maven"], "<artifactId>maven-compiler-plugin</artifactId>"
    other = pom().replace(
        named, f"{named}<configuration><compilerId>javac-with-errorprone</compilerId></configuration>"
    )
    task = grader.validate(mined(tmp_path, sample.base | {"pom.xml": other}, sample.fixed), repeats=1)
    with grader.workspace(task) as workspace:
        workspace.write(sample.fixed)
        assert (done := workspace.run("mvn -q test", 200)).exit_code == 0, done.output


def with_descriptor_apart(pom_text):
    apart = """<executions><execution><id>descriptor</id><goals><goal>compile</goal></goals><configuration>
        <compileSourceRoots><root>${project.basedir}/src/main/java9</root></compileSourceRoots>
        <multiReleaseOutput>true</multiReleaseOutput><release>9</release></configuration></execution></executions>"""
    named = "<artifactId>maven-compiler-plugin</artifactId>"
    assert named in pom_text
    return pom_text.replace(named, named + apart)


def test_a_module_builds_on_a_sibling_whose_descriptor_is_compiled_apart(tmp_path, grader):
    needs(shutil.which("mvn"), "Maven is not installed")
    sample = SAMPLES["maven"]
    modules = "<packaging>pom</packaging><modules><module>api</module><module>app</module></modules>"
    base = {
        "pom.xml": pom("all", (), modules),
        "api/pom.xml": with_descriptor_apart(pom("api", ())),
        "api/src/main/java/api/Api.java": "package api;\npublic class Api {}\n",
        "api/src/main/java9/module-info.java": "module acme.api { exports api; }\n",
        "app/pom.xml": pom("app", ("org.junit.jupiter:junit-jupiter:5.10.2:test", "test.acme:api:1.0")),
        "app/src/main/java/module-info.java": "module acme { requires acme.api; }\n",
        "app/src/main/java/acme/Client.java": "package acme;\nclass Client extends api.Api {}\n",
    }
    base |= {f"app/{path}": sample.base[path] for path in (JAVA_SOURCE, sample.first)}
    fixed = {f"app/{path}": sample.fixed[path] for path in (JAVA_SOURCE, sample.first)}
    found = grader.validate(mined(tmp_path, base, fixed), repeats=1)
    assert getattr(found, "fail_to_pass", found) == (f"app/{sample.ids[0]}",)


def test_junit_3_runs_beside_a_module_descriptor_that_is_compiled_apart(tmp_path, grader):
    needs(shutil.which("mvn"), "Maven is not installed")
    sample = SAMPLES["maven"]
    base = {JAVA_SOURCE: sample.base[JAVA_SOURCE]}
    base["pom.xml"] = with_descriptor_apart(pom(dependencies=["junit:junit:3.8.2:test"]))
    base["src/main/java9/module-info.java"] = "module acme { requires acme.sibling; }\n"
    tests = """package acme;
        public class OneTest extends junit.framework.TestCase {
            public void testAdds() { assertEquals(3, Calc.add(1, 2)); }
        }"""
    fixed = {JAVA_SOURCE: sample.fixed[JAVA_SOURCE], sample.first: tests}
    found = grader.validate(
        mined(tmp_path, base | {sample.first: tests.replace("3, Calc.add(1, 2)", "0, 0")}, fixed), repeats=1
    )
    assert getattr(found, "fail_to_pass", found) == (f"{sample.first}::testAdds",)


def test_a_release_of_the_project_gives_way_to_its_own_classes(tmp_path, grader):
    """commons-text needs commons-lang3, which this project is. The release would have the right code."""
    needs(shutil.which("mvn"), "Maven is not installed")
    sample = SAMPLES["maven"]
    needed = "org.junit.jupiter:junit-jupiter:5.10.2:test", "org.apache.commons:commons-text:1.12.0:test"
    own = pom("commons-lang3", needed).replace("test.acme", "org.apache.commons")
    found = grader.validate(mined(tmp_path, sample.base | {"pom.xml": own}, sample.fixed), repeats=1)
    assert isinstance(found, Task), found
    with grader.workspace(found) as workspace:
        listing = "for jar in $(find .mendgym $MENDGYM_MAVEN -name 'commons-lang3*.jar'); do jar tf $jar; done 2>&1"
        classes = workspace.run(listing).output
    assert ("acme/Calc.class" in classes, "StringUtils" in classes) == (True, False)


def test_the_relay_adds_the_login_and_serves_nothing_but_artifacts(tmp_path, monkeypatch):
    canary = Canary(tmp_path, monkeypatch)
    monkeypatch.setenv("HOME", str(tmp_path))
    files = {"/m/test/acme/lib/1.0/lib-1.0.jar": b"a jar", "/m/tokens": b"secret", "/m/api/v1/me/token.json": b"secret"}
    with serving(lambda url: files, private=True) as mirror:
        login = "<server><id>near</id><username>user</username><password>${env.A_SECRET}</password></server>"
        mirrors = f"<mirror><id>near</id><mirrorOf>*,!own</mirrorOf><url>{mirror.url}/m/</url></mirror>"
        settings = f'<settings xmlns="urn:any"><servers>{login}</servers><mirrors>{mirrors}</mirrors></settings>'
        write_files(tmp_path, {".m2/settings.xml": settings})
        relay = Relay(as_the_user_has_them([Repository("central", "https://unused.invalid")]))
        assert relay.fetch("test/acme/lib/1.0/lib-1.0.jar") == b"a jar"
        for path in ("tokens", "api/v1/me/token.json", "test/../../x/1/x-1.jar", "test/acme/lib/2.0/lib-2.0.jar"):
            assert relay.fetch(path) is None
    assert mirror.asked == ["/m/test/acme/lib/1.0/lib-1.0.jar", "/m/test/acme/lib/2.0/lib-2.0.jar"]
    assert (relay.fetch("test/acme/lib/1.0/lib-1.0.jar"), relay.troubles) == (b"a jar", {})
    assert not holders(PASSWORD, cache_folder("downloads"))
    canary.assert_unharmed()


def test_the_sandbox_gets_no_settings_from_beside_maven(tmp_path, monkeypatch):
    needs(shutil.which("mvn"), "Maven is not installed")
    home = shutil.copytree(tools.build_tool_home(Runtime(runner="maven")), tmp_path / "maven")
    write_files(home, {"conf/settings.xml": PASSWORD, "lib/another.jar": ""})
    assert not holders(PASSWORD, tools.build_tool_home(Runtime(runner="maven", env=(f"PATH={home}/bin",))))


@pytest.mark.parametrize(
    ("release", "as_of", "installed", "versions"),
    [
        (8, "2026-03-01", (17, 0), ["", "21"]),
        (8, "2018-03-01", (17, 0), ["8", ""]),
        (6, "2024-03-01", (17, 0), ["11"]),
        (21, "2025-03-01", (17, 0), ["21"]),
        (8, "2018-03-01", (1, 8), [""]),
        (11, "2023-03-01", (), ["17"]),
    ],
)
def test_the_jdk_is_one_that_can_build_the_commit(monkeypatch, release, as_of, installed, versions):
    monkeypatch.setattr(tools.Program, "installed_version", lambda *_: installed)
    files = (File("pom.xml", pom().replace(">11<", f">{release}<")),)
    assert [*dict.fromkeys(tools.jdk_versions(Project(Runtime(runner="maven", as_of=as_of), files)))] == versions


@pytest.mark.parametrize(
    ("path", "before", "after", "is_allowed"),
    [
        ("pom.xml", pom(), pom(dependencies=["a:b:1"]), True),
        ("pom.xml", pom(), pom(more="<name>Calc</name>"), True),
        ("pom.xml", pom(), pom().replace("<properties>", "<properties><argLine>-da</argLine>"), False),
        ("pom.xml", pom(), pom().replace("<scope>", "<systemPath>x.jar</systemPath><scope>"), False),
        ("a/build.gradle.kts", "dependencies {\n}\n", 'dependencies {\n    implementation("a:b:1")\n}\n', True),
        ("a/build.gradle.kts", "", "tasks.test { enabled = false }\n", False),
    ],
)
def test_a_patch_may_change_a_build_files_dependencies_and_no_more(path, before, after, is_allowed):
    read = manifests.settings_reader(path)
    assert (read(before) == read(after)) == is_allowed


def test_an_image_is_told_to_use_a_junit_command(task, grader):
    verdict = grader.grade(replace(task, runtime=replace(task.runtime, build=False)), task.gold)
    assert (verdict.reward, "use a JUnit command" in verdict.detail) == (None, True)


def test_the_module_is_the_nearest_folder_with_a_build_file():
    tree = dict.fromkeys(("java/pom.xml", "java/core/pom.xml", "g/settings.gradle", "g/build.gradle"), "")
    tree["java/pom.xml"] = "<module>core</module>"
    roots = [TOOLCHAIN.root_of(tree, str(Path(folder, TEST))) for folder in ("java/core", "g/api", "other")]
    assert roots == ["java/core", "g/api", None]
    assert (manifests.top_of(tree, "java/core", "maven"), manifests.top_of(tree, "g/api", "gradle")) == ("java", "g")


def test_whatever_depends_on_a_change_is_brought_up_to_date(tmp_path, grader):
    """The data lies under a folder of resources that is the whole module, and the helper is two steps away."""
    needs(shutil.which("mvn"), "Maven is not installed")
    notice = "<build><resources><resource><directory>.</directory><targetPath>META-INF</targetPath><includes><include>NOTICE</include></includes></resource></resources>"
    reading = 'Integer.parseInt(new String(BaseTest.class.getResourceAsStream("/sum.txt").readAllBytes()).trim())'
    base = {
        "pom.xml": pom().replace("<build>", notice),
        "src/main/java/module-info.java": "module acme {}\n",
        f"{MAIN}/One.java": "package acme;\nclass One { static final int VALUE = 1; }\n",
        f"{MAIN}/Two.java": "package acme;\nclass Two { static final int TWICE = One.VALUE * 2; }\n",
        f"{MAIN}/Sum.java": "package acme;\nclass Sum { static int of() { return Two.TWICE; } }\n",
        f"{MAIN}/Shape.java": "package acme;\ninterface Shape {}\n",
        f"{MAIN}/Round.java": "package acme;\nabstract class Round implements Shape {}\n",
        f"{MAIN}/Ring.java": "package acme;\nclass Ring extends Round {}\n",
        "src/test/resources/sum.txt": "2\n",
        f"{JAVA_TESTS}/BaseTest.java": "package acme;\nabstract class BaseTest { int wanted() throws Exception { return 2; } }\n",
        f"{JAVA_TESTS}/MidTest.java": "package acme;\nabstract class MidTest extends BaseTest {}\n",
        TEST: "package acme;\nclass ShopTest extends MidTest {\n    @org.junit.jupiter.api.Test void sums() throws Exception { org.junit.jupiter.api.Assertions.assertEquals(wanted(), Sum.of()); }\n}\n",
    }  # fmt: skip

    def edit(path, old, new):
        return {path: base[path].replace(old, new)}

    fix = edit(f"{MAIN}/One.java", "1", "4") | edit(f"{MAIN}/Sum.java", "TWICE", "TWICE + 1")
    tests = edit(f"{JAVA_TESTS}/BaseTest.java", "2", reading) | {"src/test/resources/sum.txt": "9\n"}
    found = grader.validate(mined(tmp_path, base, fix | tests | {TEST: base[TEST] + "// more\n"}), repeats=1)
    assert isinstance(found, Task), found

    def outcome(more):
        return grader.grade(found, diff(base, base | fix | more)).outcome

    assert outcome(edit("src/main/java/module-info.java", "{}", "{ requires java.sql; exports acme; }")) == "resolved"
    assert outcome(edit(f"{MAIN}/Shape.java", "{}", "{ int area(); }")) == "unresolved"
