"""How to compile and test a project without its build tool, worked out from a recorded build."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Optional

from mendgym_buildtools import HOME, REPOSITORY
from mendgym_external import read, source_files
from mendgym_recorder import NOT_FOR_TESTS, as_plain_classes

Json = Dict[str, Any]

_FILE = HOME + "/plan.json"
_WORKSPACE = "{workspace}"  # which is not at the same path in every run
_BUILD_FILE = re.compile(r"(.*/)?(pom\.xml|[^/]*\.gradle(\.kts)?|gradle\.properties)")
# The dependencies that the real fix adds are there in any case.
_NO_MATTER = re.compile(
    r"(?s:<!--.*?-->|<dependencies>.*?</dependencies>)|(?m:^\s*(api|\w*([iI]mplementation|Only))\b[ (].*)|\s"
)
_IN_GRADLES_CACHE = re.compile(re.escape(HOME) + r"/gradle/caches/modules-2/files-2\.1/([^/]+)/([^/]+/[^/]+)/\w+/")
_NOT_SOURCES = r"\..*|target|build|node_modules"


def load() -> Json:
    plan: Json = json.loads(read(_FILE).replace(_WORKSPACE, json.dumps(os.getcwd())[1:-1]))
    return plan


def save(plan: Json) -> None:
    Path(_FILE).write_text(json.dumps(plan).replace(json.dumps(os.getcwd())[1:-1], _WORKSPACE))


def plan_of(events: List[List[str]], job: Json) -> Json:
    """Its `steps` are the runs of the compiler, in order. Its `tests` say how each module's tests start."""
    events = [[_IN_GRADLES_CACHE.sub(_in_the_repository, field) for field in event] for event in events]
    jars = {event[1]: event[2].split(os.pathsep) for event in events if event[0] == "jar"}

    def unpacked(class_path: Iterable[str]) -> List[str]:
        """The jar of another module would not get a patch, so its folders stand in for it."""
        return list(dict.fromkeys(folder for entry in class_path if entry for folder in jars.get(entry, [entry])))

    steps = [_step(event[2:], event[1]) for event in events if event[0] == "javac"]
    tests = [_tests(event) for event in events if event[0] == "java"]
    for part in (*steps, *tests):
        part["class_path"] = unpacked(part["class_path"])
    resources = [[os.path.relpath(event[1]), event[2]] for event in events if event[0] == "resources"]
    # Only a few files are taken from a folder that holds the whole module, and only the build tool knows which.
    above_sources = [os.path.dirname(root) for step in steps for root in step["roots"]]
    resources = [pair for pair in resources if not any(is_under(folder, pair[0]) for folder in above_sources)]
    resources.sort(key=lambda pair: -len(pair[0]))
    releases = [event[1:] for event in events if event[0] == "release"]
    plan = {"job": job, "steps": steps, "tests": tests, "resources": resources, "releases": releases}
    return dict(plan, digests=digests(plan), test_outputs=[one["class_path"][0] for one in tests])


def _in_the_repository(cached: "re.Match[str]") -> str:
    group, module_and_version = cached.groups()
    return "/".join([REPOSITORY, *group.split("."), module_and_version, ""])


def digests(plan: Json) -> Dict[str, str]:
    """Of each file that the build may have read."""
    found = {}
    for path in _inputs(plan):
        data = _NO_MATTER.sub("", read(path)).encode() if _BUILD_FILE.fullmatch(path) else Path(path).read_bytes()
        found[path] = hashlib.sha1(data).hexdigest()
    return found


def _inputs(plan: Json) -> Iterator[str]:
    """The build files, the sources, and whatever else lies under a module's `src`, such as a grammar."""
    roots = {root for step in plan["steps"] for root in step["roots"]}
    folders = roots | {re.sub(r"(^|/)src/(main|test)/.*", r"\1src/\2", root) for root in roots}
    folders |= {os.path.dirname(folder) + "/test" for folder in folders if folder.endswith("src/main")}
    folders |= {folder for folder, _ in plan["resources"] if not any(is_under(root, folder) for root in roots)}
    in_folders = (os.path.join(above, name) for top in folders for above, _, names in os.walk(top) for name in names)
    build_files = (path for path in source_files("", _NOT_SOURCES + "|src") if _BUILD_FILE.fullmatch(path))
    return filter(os.path.isfile, {os.path.normpath(path) for path in (*in_folders, *build_files)})


def is_under(path: str, folder: str) -> bool:
    return folder == "." or (path + "/").startswith(folder + "/")


def package_of(source: str) -> str:
    found = re.search(r"(?m)^\s*package\s+([\w.]+)\s*;", re.sub(r"(?s)/\*.*?\*/", "", source))
    return found.group(1) if found else ""


def step_for(path: str, plan: Json) -> Optional[Json]:
    """The one that compiles this source. A new one goes to the largest step in its folder."""
    holders = [step for step in plan["steps"] if any(is_under(path, root) for root in step["roots"])]
    return max(holders, key=lambda step: (path in step["sources"], len(step["sources"])), default=None)


def _step(words: List[str], folder: str) -> Json:
    """Modules are compiled as plain classes, which needs no file but the changed ones."""
    _, class_path, *others = as_plain_classes(words)
    step: Json = {"folder": folder, "options": [], "class_path": class_path.split(os.pathsep), "sources": []}
    rest = iter(others)
    for word in rest:
        if word == "-d":
            step["output"] = next(rest)
        elif word.endswith(".java"):
            step["sources"].append(os.path.relpath(os.path.join(folder, word)))
        elif word and not NOT_FOR_TESTS.fullmatch(word.split(" ")[0]):
            step["options"].append(word)
    step["class_path"].insert(0, step["output"])
    step["roots"] = sorted({_root_of(path) for path in step["sources"]})
    return step


def _root_of(path: str) -> str:
    folder, package = os.path.dirname(path), package_of(read(path)).replace(".", "/")
    return os.path.normpath(folder[: -len(package)] if package and folder.endswith(package) else folder)


def _tests(event: List[str]) -> Json:
    _, _, folder, class_path, count, *rest = event
    variables = dict(pair.split("=", 1) for pair in rest[: int(count)])
    options = [
        word for word in rest[int(count) :] if word and not re.match(r"[@$]\{|-javaagent:.*jacoco|-Duser\.home=", word)
    ]
    entries = [entry for entry in class_path.split(os.pathsep) if "/org/apache/maven/surefire/" not in entry]
    return {"folder": folder, "class_path": entries, "variables": variables, "options": options}
