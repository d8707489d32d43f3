"""Stands in for `javac` and `java` in a Maven build, and notes how Maven starts them. The first argument says which."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Dict, List

# What can only fail a build or slow it down.
NOT_FOR_TESTS = re.compile(
    r"-Werror|-Xlint.*|-Xdoclint.*|-Xplugin:(?i:ErrorProne|Checker).*|-Xep.*|-verbose|-deprecation"
)
_CLASS_PATHS = ("-classpath", "-cp", "--class-path", "--module-path", "-p")
_LEFT_OUT = ("-sourcepath", "--source-path", "--module-version", "--add-reads", "--add-modules")
_BOOTER = "org.apache.maven.surefire.booter.ForkedBooter"
_SET_BY_SHELLS = ("CLASSPATH", "PWD", "OLDPWD", "SHLVL", "_", "LC_CTYPE")


def note(*fields: str) -> None:
    with open(os.environ["MENDGYM_RECORD"], "a", encoding="utf-8") as record:
        record.write("\t".join(field.replace("\t", " ").replace("\n", " ") for field in fields) + "\n")


def compile_with(javac: str, given: List[str]) -> None:
    words = [word for one in given for word in (shlex.split(Path(one[1:]).read_text()) if one[:1] == "@" else [one])]
    words = [word for word in words if not NOT_FOR_TESTS.fullmatch(word.split(" ")[0]) and word[:2] != "-J"]
    sources = {os.path.basename(word) for word in words if word.endswith(".java")}
    if sources == {"module-info.java"}:  # it may need its siblings' jars, and tests run on the class path
        return
    if sources:
        note("javac", os.getcwd(), *words)
    options = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", *(word for word in given if word.startswith("-J"))]
    if "module-info.java" in sources:
        done = subprocess.run([javac, *options, _in_a_file(words)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if b"module not found" not in done.stdout:  # which it says of a sibling whose descriptor was passed over
            sys.stderr.buffer.write(done.stdout)
            sys.exit(done.returncode)
        words = as_plain_classes(words)
    os.execv(javac, [javac, *options, _in_a_file(words)])


def as_plain_classes(words: List[str]) -> List[str]:
    """javac's arguments without modules. They start with "-classpath" and all that it can read."""
    class_path: List[str] = []
    others: List[str] = []
    rest = iter(words)
    for word in rest:
        if word in _CLASS_PATHS:
            class_path += next(rest).split(os.pathsep)
        elif word == "--patch-module":
            class_path += next(rest).partition("=")[2].split(os.pathsep)[:1]
        elif word in _LEFT_OUT:
            next(rest)
        elif not word.endswith("module-info.java"):
            others.append(word)
    return ["-classpath", os.pathsep.join(class_path), *others]


def _in_a_file(words: List[str]) -> str:
    """The argument that has javac read these."""
    listed = Path(os.environ["MENDGYM_RECORDER"], f"arguments-{os.getpid()}")
    listed.write_text("\n".join('"{}"'.format(word.replace("\\", "\\\\").replace('"', '\\"')) for word in words))
    return f"@{listed}"


def run_no_test_with(java: str, given: List[str]) -> None:
    """Surefire's own program still starts, with an empty list of classes, since Maven waits for it to say goodbye."""
    if _BOOTER in given:
        options, rest = given[: given.index(_BOOTER)], given[given.index(_BOOTER) :]
        files = [Path(rest[1], word) for word in rest[1:] if Path(rest[1], word).is_file()]
        files[0].write_bytes(re.sub(rb"(?m)^tc\.\d+=.*\n", b"", files[0].read_bytes()))
        properties = [f"-D{name}={value}" for file in files[1:] for name, value in _properties(file).items()]
        known = set(os.environ["MENDGYM_VARIABLES"].split()).union(_SET_BY_SHELLS)
        variables = [f"{name}={value}" for name, value in os.environ.items() if name not in known]
        variables = [pair for pair in variables if not pair.startswith(("MAVEN_", "MENDGYM_"))]
        note("java", "", os.getcwd(), os.environ["CLASSPATH"], str(len(variables)), *variables, *options, *properties)
        given = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", *rest]
    os.execv(java, [java, *given])


def _properties(path: Path) -> Dict[str, str]:
    def unescaped(text: str) -> str:
        return re.sub(r"\\u(\w{4})|\\(.)", lambda found: found.group(2) or chr(int(found.group(1), 16)), text)

    pairs = re.findall(r"(?m)^((?:\\.|[^#=\\\n])+)=(.*)", path.read_text(encoding="latin-1"))
    return {unescaped(name): unescaped(value) for name, value in pairs if "class.path" not in name}


if __name__ == "__main__":
    program = os.path.join(os.environ["MENDGYM_JDK"], "bin", sys.argv[1])
    (compile_with if sys.argv[1] == "javac" else run_no_test_with)(program, sys.argv[2:])
