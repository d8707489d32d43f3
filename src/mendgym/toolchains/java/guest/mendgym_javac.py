"""Bring a recorded build's classes up to date with the tree, by compiling as few files as is safe."""

import glob
import hashlib
import os
import re
import shutil
import subprocess
import uuid
import zipfile
from pathlib import Path
from typing import Dict, Iterable, List, Optional, Set, Tuple

import mendgym_buildtools as tools
from mendgym_classfile import read_class
from mendgym_external import read
from mendgym_javaplan import Json, digests, is_under, package_of, plan_of, step_for

_ERROR = re.compile(r"(?ms)^(\S[^\n:]*\.java):\d+: error: .*?(?=^\S[^\n:]*\.java:\d+: |^\d+ errors?$|\Z)")
_TEST_CLASS = re.compile(r"(.*/)?(Test[A-Z_]\w*|\w+(Tests?|TestCase|Spec|IT))\.java")

Interface = Set[Tuple[str, str]]


class Compiler:
    def __init__(self) -> None:
        self._mark = uuid.uuid4().hex
        self._process: Optional[subprocess.Popen[str]] = None

    def compile(self, step: Json, sources: Iterable[str]) -> str:
        """What javac says if it fails, and otherwise nothing."""
        process = self._process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        paths = ["-d", step["output"], "-classpath", os.pathsep.join(step["class_path"]), "-implicit:none"]
        print(*paths, *step["options"], "-nowarn", *sorted(sources), sep="\t", file=process.stdin, flush=True)
        printed = ""
        for line in process.stdout:
            if line.startswith(self._mark):
                return "" if line.split()[1] == "0" else printed.strip() or "The compiler failed."
            printed += line
        self._process = None
        return printed + "The compiler has crashed."

    def close(self) -> None:
        if self._process:
            self._process.kill()

    def _start(self) -> "subprocess.Popen[str]":
        command = ["java", *tools.QUICK_JVM, "-cp", tools.HOME + "/runners/0", "MendgymCompiler", self._mark]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
        )


class Compilation:
    def __init__(self, plan: Json) -> None:
        self.plan = plan
        self.errors: Dict[str, str] = {}
        """By test file, or under "" for the project's own code."""
        self._words: Set[str] = set()  # by which other files would use the declarations that have changed
        self._compiler = Compiler()

    def bring_up_to_date(self, units: Optional[List[str]]) -> None:
        """As far as these test files need. With None, only the project's own code is compiled."""
        old, new = self.plan["digests"], digests(self.plan)
        changed = {path for path in {*old, *new} if old.get(path) != new.get(path)}
        sources = {path for path in changed if path.endswith(".java") and step_for(path, self.plan)}
        sources = {path for path in sources if not path.endswith("module-info.java")}  # all is on the class path
        if not all(map(self._copy_resource, changed - sources)):
            self._build_again()
            return
        for step in self.plan["steps"]:
            is_of_tests = step["output"] in self.plan["test_outputs"]
            if "" not in self.errors and not (is_of_tests and units is None):
                own = {path for path in sources if step_for(path, self.plan) is step}
                self._update(step, own, units if is_of_tests else None)
        self._compiler.close()

    def _copy_resource(self, path: str) -> bool:
        """False if it is none, or if the build does more than copy it."""
        places = [
            os.path.join(to, os.path.relpath(path, at)) for at, to in self.plan["resources"] if is_under(path, at)
        ]
        if path.endswith(("module-info.java", "package-info.java", ".html", ".md")) and not places:
            return True
        if not places or self._was_filtered(path, places[0]):
            return False
        if os.path.exists(places[0]):
            os.remove(places[0])
        if os.path.exists(path):
            os.makedirs(os.path.dirname(places[0]), exist_ok=True)
            shutil.copy(path, places[0])
        return True

    def _was_filtered(self, path: str, copy: str) -> bool:
        return os.path.exists(copy) and hashlib.sha1(Path(copy).read_bytes()).hexdigest() != self.plan["digests"].get(
            path
        )

    def _build_again(self) -> None:
        """Let the build tool do it all, with no network."""
        job = self.plan["job"]
        write_own_jars(self.plan)
        for step in self.plan["steps"]:
            shutil.rmtree(step["output"], ignore_errors=True)
        tools.put_on_path()
        events, printed = tools.build_and_record(job)
        for path in glob.glob("**/module-info.class", recursive=True):
            os.remove(path)
        reached = plan_of(events, job)["test_outputs"]
        if any(tests["class_path"][0] not in reached for tests in self.plan["tests"]):
            self.errors[""] = printed or "The build did not get as far as the tests."

    def _update(self, step: Json, changed: Set[str], units: Optional[List[str]]) -> None:
        """Compile the changed files, and then those that use what has changed in them, until none is left."""
        sources = {*filter(os.path.exists, step["sources"]), *changed}
        if units is not None:  # a test that is not run need not compile
            sources = _needed_by(units, sources)
        due = (changed & sources) | _users_of(self._words, sources)
        while due:
            words = self._compile(step, due, may_fail=units is not None)
            if words is None:
                return
            self._words |= words
            due = _users_of(words, sources - due - set(self.errors))

    def _compile(self, step: Json, sources: Set[str], *, may_fail: bool) -> Optional[Set[str]]:
        """Returns the words for the declarations that have changed, or None if it fails.

        If they are tests, those that do not compile are left out, and the others are tried again.
        """
        before = _interface_of(step, sources, removes=True)
        left = set(filter(os.path.exists, sources))
        while left:
            printed = self._compiler.compile(step, left).replace(os.getcwd() + os.sep, "")
            if not printed:
                break
            print(printed)
            by_file: Dict[str, str] = {}
            for error in _ERROR.finditer(printed):
                by_file[error.group(1)] = by_file.get(error.group(1), "") + error.group(0)
            if not (may_fail and left & set(by_file)):
                self.errors[""] = printed
                return None
            self.errors.update(by_file)
            left -= set(by_file)
        return {word for word, _ in before ^ _interface_of(step, sources, removes=False)}


def _words_in(path: str) -> Set[str]:
    return set(re.findall(r"\w+", read(path)))


def _users_of(words: Set[str], sources: Iterable[str]) -> Set[str]:
    return {path for path in sources if words & _words_in(path)} if words else set()


def _needed_by(units: List[str], sources: Set[str]) -> Set[str]:
    """The helpers among the sources, and the test classes that the units name, themselves or through others."""
    needed, named = set(), set(units)
    while named:
        needed |= named
        words = set().union(*map(_words_in, named))
        named = {path for path in sources - needed if Path(path).stem in words}
    return {path for path in sources if path in needed or not _TEST_CLASS.fullmatch(path)}


def _interface_of(step: Json, sources: Iterable[str], *, removes: bool) -> Interface:
    """Of the classes that were compiled from these files. They may be removed at once, so that none is left stale."""
    found: Interface = set()
    for path in sources:
        root = max((root for root in step["roots"] if is_under(path, root)), key=len)
        package = package_of(read(path)).replace(".", "/") or os.path.relpath(os.path.dirname(path) or ".", root)
        name = os.path.basename(path)
        for file in Path(step["output"], package).glob("*.class"):
            data, is_namesake = file.read_bytes(), file.stem.partition("$")[0] + ".java" == name
            if is_namesake or (name.encode() in data and read_class(data).source == name):
                found |= read_class(data).interface
                if removes:
                    file.unlink()
    return found


def write_own_jars(plan: Json) -> List[str]:
    """Pack the project's classes, for whatever needs a release of it. Returns the paths of the jars."""
    own = [[os.path.abspath(f"{tools.OWN_JARS}/{name}.jar"), classes] for _, name, classes in plan["releases"]]
    jars = [*plan["stand_ins"], *own]
    for jar, classes in jars:
        os.makedirs(os.path.dirname(jar), exist_ok=True)
        with zipfile.ZipFile(jar, "w") as archive:
            for file in sorted(Path(classes).rglob("*.class")):  # with no time, which would show what has changed
                archive.writestr(zipfile.ZipInfo(str(file.relative_to(classes))), file.read_bytes())
    return [jar for jar, _ in jars]
