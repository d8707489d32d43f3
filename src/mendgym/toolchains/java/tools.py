"""Choose and find the JDK, and Maven or Gradle."""

import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

from mendgym.encoding import decode
from mendgym.store.cache import entry, key_of
from mendgym.task import Runtime
from mendgym.toolchains import conda
from mendgym.toolchains.external import files_like
from mendgym.toolchains.installed import Program, Tools, numbers_in
from mendgym.toolchains.java.manifests import BUILD_FILE, top_of
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.roots import is_inside

JAVAC = Program("javac", "openjdk")
BUILD_TOOLS = {"maven": Program("mvn", "maven"), "gradle": Program("gradle", "gradle")}

# The long-term releases, each with the year by whose end most projects could be built with it.
_JDKS = {8: 0, 11: 2019, 17: 2022, 21: 2024, 25: 2026}
_LEVEL = re.compile(
    r"(?:<(?:maven\.compiler\.)?(?:release|source|target)>|<(?:java|jdk)\.?[vV]ersion>|LanguageVersion\.of\("
    r"|Compatibility\s*=\s*(?:JavaVersion\.VERSION_|[\"'])?)\s*(?:1[._])?(\d+)\b"
)
_NEWEST_JDK_FOR_LEVEL = {5: 8, 6: 11, 7: 17}
_JDKS_FOR_GRADLE = {5: (8, 11), 6: (8, 11), 7: (8, 17), 8: (8, 21)}
_WRAPPERS = {"maven": ".mvn/wrapper/maven-wrapper.properties", "gradle": "gradle/wrapper/gradle-wrapper.properties"}
_WRAPPED_VERSION = re.compile(r"(?m)^distributionUrl=.*(?:maven|gradle)-(\d+\.\d+)")
_GRADLE_SINCE = {5: 2019, 6: 2020, 7: 2021, 8: 2023, 9: 2026}
_MAVEN = "3.9"
# A workspace hides a library of Maven's that is a release of the project. The project's own jar then serves.
_OWN_JARS_LAST = "\noptionally ${mendgym.own}/*.jar\n"


def jdk(runtime: Runtime) -> Tools:
    home = Path(JAVAC.find(runtime)).resolve().parent.parent
    # conda-forge's keeps the libraries that it needs in the prefix around it.
    folders = (home.parent.parent,) if home.parts[-2:] == ("lib", "jvm") else (home,)
    return Tools(JAVAC.ask(runtime, "-version")[-1], home / "bin", folders)


def jdk_versions(project: Project) -> Iterator[str]:
    """The JDK of the commit's day, and this machine's. That one is first unless it is newer than the commit."""
    texts = [text for path, text in files_like(project, BUILD_FILE).items() if _bears_on(path, project)]
    levels = [
        int(level) for text in texts for level in _LEVEL.findall(re.sub(r"(?s)<profiles>.*</profiles>", "", text))
    ]
    least, most = max(levels, default=8), _NEWEST_JDK_FOR_LEVEL.get(min(levels, default=8), max(_JDKS))
    if project.runtime.runner == "gradle":
        oldest, newest = _JDKS_FOR_GRADLE.get(_gradle_major(project), (17, max(_JDKS)))
        least, most = max(least, oldest), min(most, newest)
    fitting = [version for version in _JDKS if least <= version <= max(least, most)] or [least]
    of_its_day = max((version for version in fitting if _JDKS.get(version, 0) < _year_of(project)), default=fitting[0])
    numbers = JAVAC.installed_version("-version")
    installed = numbers[1] if numbers[:1] == (1,) else numbers[0] if numbers else 0
    if least <= installed <= of_its_day:
        yield ""
    yield "" if installed == of_its_day else str(of_its_day)
    if least <= installed <= most:
        yield ""


def with_build_tool(project: Project) -> Project:
    """With conda-forge's Maven or Gradle among its tools, unless this machine's is the one that it asks for."""
    runtime, program = project.runtime, BUILD_TOOLS[project.runtime.runner]
    if program.spec_in(runtime) or project.is_validated:
        return project
    installed = _version_of(Path(path)) if (path := program.on_path(runtime)) else ()
    if runtime.runner == "maven":
        version, fits = _MAVEN, (3, 6) <= installed < (4,) and installed >= min(_wrapped(project), numbers_in(_MAVEN))
    else:
        version, fits = str(_gradle_major(project)), installed[:1] == (_gradle_major(project),)
    spec = f"{program.package}={version}"
    if fits or (installed and not conda.is_available(spec)):
        return project
    return replace(project, runtime=replace(runtime, tools=(*runtime.tools, spec)))


def build_tool_home(runtime: Runtime) -> Path:
    """A copy of its programs and libraries, without the settings beside them, which may hold a password."""
    home = _home_of(Path(BUILD_TOOLS[runtime.runner].find(runtime)))

    def fill(copy: Path) -> None:
        paths = (path for part in ("bin", "boot", "lib", "conf/logging") for path in (home / part).rglob("*"))
        for path in filter(Path.is_file, paths):  # Debian's are links
            (copy / path.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy / path.relative_to(home))
        if (loading := copy / "bin/m2.conf").exists():
            loading.write_text(loading.read_text() + _OWN_JARS_LAST)

    return entry("tools", key_of(runtime.runner, sorted(path.name for path in home.glob("lib/*")), _size(home)), fill)


def _home_of(program: Path) -> Path:
    """conda-forge's program may lie apart from its libraries."""
    above = program.resolve().parent.parent
    for home in (above, *sorted(above.glob("libexec/*")), *sorted(above.glob("opt/*"))):
        if any(home.glob("lib/maven-core-*.jar")) or any(home.glob("lib/gradle-*.jar")):
            return home
    raise BuildError(f"The libraries of {program} were not found beside it. Name `maven` or `gradle` in `tools`.")


def _size(home: Path) -> int:
    return sum(path.stat().st_size for path in home.glob("lib/*.jar") if path.exists())


def _version_of(program: Path) -> tuple[int, ...]:
    """Starting it would take seconds."""
    try:
        home = _home_of(program)
    except BuildError:
        return ()
    jar = next(home.glob("lib/maven-core-*.jar"), None) or next(home.glob("lib/gradle-core-[0-9]*.jar"), home)
    if stated := re.search(r"-(\d+\.\d+[\d.]*)\.jar", jar.name):
        return numbers_in(stated[1])
    with zipfile.ZipFile(jar) as archive:  # Debian's has no version in its name
        return numbers_in(decode(archive.read("org/apache/maven/messages/build.properties")).partition("\nversion=")[2])


def _wrapped(project: Project) -> tuple[int, ...]:
    """The version that the project's wrapper script would download."""
    runtime = project.runtime
    path = posixpath.join(top_of(project.tree, runtime.root, runtime.runner), _WRAPPERS[runtime.runner])
    found = _WRAPPED_VERSION.search(project.tree.get(path, ""))
    return numbers_in(found[1]) if found else ()


def _gradle_major(project: Project) -> int:
    of_its_day = max((major for major, year in _GRADLE_SINCE.items() if year <= _year_of(project)), default=0)
    return max(min(_GRADLE_SINCE), *(_wrapped(project)[:1] or [of_its_day]))


def _year_of(project: Project) -> int:
    return int(project.runtime.as_of[:4]) if project.runtime.as_of else date.today().year


def _bears_on(path: str, project: Project) -> bool:
    return is_inside(project.at_root("file"), posixpath.dirname(path))
