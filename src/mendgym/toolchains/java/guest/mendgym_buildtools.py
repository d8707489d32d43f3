"""Start Maven and Gradle so that they use one repository and none of the user's settings."""

import glob
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List, Tuple

from mendgym_external import without_colours

GUEST = os.path.dirname(os.path.abspath(__file__))
HOME = ".mendgym/java"
REPOSITORY, OWN_JARS = HOME + "/repository", HOME + "/own"
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx2g", "-Xshare:auto"]

_ADVICE = re.compile(
    r"(?m)^(\S*\[.*ERROR.*\]\s*(To see the full|Re-run Maven|For more information|\[Help \d|After correcting|mvn <).*"
    r"|\S*\[.*ERROR.*\]\s*|\* Try:|> (Run with|Get more help).*|\s+at \S+ ?\(.*|\s*)\n"
)
# A build's cache would skip the steps that are to be recorded, and a scan of the build would be uploaded.
_NO_EXTRAS = [f"-D{name}.enabled=false" for name in ("develocity", "gradle.enterprise", "maven.build.cache")]
_EXTENSION = HOME + "/extension"
_COMPONENT = """<component-set><components><component>
<role>org.apache.maven.AbstractMavenLifecycleParticipant</role><role-hint>mendgym</role-hint>
<implementation>MendgymExtension</implementation>
</component></components></component-set>"""
_MIRROR = "<settings><mirrors><mirror><id>mendgym</id><mirrorOf>*</mirrorOf><url>{}</url></mirror></mirrors></settings>"


def own_folders(home: str, temporary: str) -> List[str]:
    """Java's options for them, since it ignores HOME and TMPDIR."""
    return ["-Duser.home=" + home, "-Djava.io.tmpdir=" + temporary]


def uses_maven() -> bool:
    return "MENDGYM_MAVEN" in os.environ


def compile_extension() -> None:
    libraries = os.pathsep.join(glob.glob(os.environ["MENDGYM_MAVEN"] + "/lib/*.jar"))
    os.makedirs(_EXTENSION + "/META-INF/plexus")
    Path(_EXTENSION, "META-INF/plexus/components.xml").write_text(_COMPONENT)
    subprocess.check_call(javac("-cp", libraries, "-d", _EXTENSION, GUEST + "/MendgymExtension.java"))


def javac(*arguments: str) -> List[str]:
    return ["javac", *("-J" + option for option in QUICK_JVM), "-proc:none", "-nowarn", *arguments]


def put_on_path(relay: str = "") -> str:
    """Put `mvn` or `gradle` first on PATH, and return their folder. Without a relay's address, nothing is fetched."""
    folder = os.path.abspath(HOME + "/bin")
    os.makedirs(folder, exist_ok=True)
    name, script = ("mvn", _maven(folder, relay)) if uses_maven() else ("gradle", _gradle(relay))
    write_program(os.path.join(folder, name), script)
    os.environ["PATH"] = folder + os.pathsep + os.environ["PATH"]
    return folder


def write_program(path: str, script: str) -> None:
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    os.chmod(path, 0o755)


def _starting(*command: str) -> str:
    """A script's last line, which passes the script's own arguments on."""
    return f'exec {" ".join(map(shlex.quote, command))} "$@"'


def _maven(folder: str, relay: str) -> str:
    home, repository = os.environ["MENDGYM_MAVEN"], os.path.abspath(REPOSITORY)
    settings = Path(folder, "settings.xml")
    settings.write_text(_MIRROR.format(relay or Path(repository).as_uri()))
    options = f"-Dmaven.repo.local={repository}", f"-Dmaven.ext.class.path={os.path.abspath(_EXTENSION)}"
    command = ["sh", home + "/bin/mvn", "-B", "-s", str(settings), "-gs", str(settings), *options]
    fixed = " ".join([*QUICK_JVM, *_NO_EXTRAS, f"-Dmendgym.own={os.path.abspath(OWN_JARS)}"])
    late = " ".join([*own_folders("$HOME", "$TMPDIR"), "$MAVEN_OPTS"])  # a workspace gets its folders after this
    offline = [] if relay else ["--offline"]
    return f'export MAVEN_OPTS={shlex.quote(fixed)}" {late}"\n' + _starting(*command, *offline)


def _gradle(relay: str) -> str:
    address = relay or Path(REPOSITORY).absolute().as_uri()
    variables = [f"MENDGYM_REPOSITORY={address}", f"GRADLE_USER_HOME={os.path.abspath(HOME)}/gradle"]
    options = ["--init-script", GUEST + "/mendgym_init.gradle", "-Porg.gradle.java.installations.auto-download=false"]
    options += ["-Dorg.gradle.jvmargs=" + " ".join(QUICK_JVM), "-Dorg.gradle.vfs.watch=false"]
    options += ["-Dorg.gradle.configuration-cache=false", "-Dorg.gradle.dependency.verification=off"]
    return _starting("env", *variables, "sh", os.environ["MENDGYM_GRADLE"] + "/bin/gradle", *options)


def gradles_repositories() -> List[List[str]]:
    project = tempfile.mkdtemp()
    asking = 'println "central " + mavenCentral().url; println "portal " + gradlePluginPortal().url'
    Path(project, "settings.gradle").write_text(f"buildscript.repositories.with {{ {asking} }}")
    command = ["sh", os.environ["MENDGYM_GRADLE"] + "/bin/gradle", "--no-daemon", "--offline", "--quiet", "help"]
    printed = subprocess.check_output(
        command, cwd=project, env=dict(os.environ, GRADLE_USER_HOME=project), encoding="utf-8"
    )
    return [line.split() for line in printed.splitlines() if line.startswith(("central ", "portal "))]


def build_and_record(job: Dict[str, Any]) -> Tuple[List[List[str]], str]:
    """Build the job's module and those that it needs, or else all.

    Returns the recorded events, each a list of fields, and what the tool has printed.
    """
    top, module, options, added = job["top"], job["module"], job["options"], job["added"]
    recorder = os.path.join(tempfile.mkdtemp(), "bin")
    os.mkdir(recorder)
    for name in ("java", "javac"):
        script = _starting(sys.executable, "-I", "-S", GUEST + "/mendgym_recorder.py", name)
        write_program(os.path.join(recorder, name), script)
    record = Path(recorder, "record")
    record.touch()
    variables = dict(os.environ, MENDGYM_RECORDER=recorder, MENDGYM_RECORD=str(record), MENDGYM_ADDED=" ".join(added))
    variables["MENDGYM_JDK"] = os.environ["JAVA_HOME"]  # which Surefire sets to the recorder's
    variables["MENDGYM_VARIABLES"] = " ".join(variables)
    if uses_maven():
        chosen = [] if module is None else ["--also-make", "--projects", os.path.relpath(module or ".", top or ".")]
        command = ["mvn", "--quiet", "--fail-at-end", *chosen, *options, "test"]
    else:
        chosen = [] if module is None else ["--project-dir", os.path.abspath(module)]
        command = ["gradle", "--no-daemon", "--quiet", "--continue", "--no-build-cache", *chosen, *options, "test"]
    done = subprocess.run(command, cwd=top or ".", env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    printed = _ADVICE.sub("", without_colours(done.stdout.decode("utf-8", "replace"))).strip()
    print(printed, flush=True)
    return [line.split("\t") for line in record.read_text(encoding="utf-8").splitlines()], printed
