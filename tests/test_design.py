"""Rules of the design that the import contract cannot express. They are checked on the source's syntax trees."""

import ast
import re
from pathlib import Path

import pytest

import mendgym
from mendgym.grade.model import Grading
from mendgym.sandbox.backends import SANDBOXES

SOURCE = Path(mendgym.__file__).parent
SCRIPTS_OWN_FIELDS = ("references", "release", "steps", "beside")
GRADING = {name for name in dir(Grading) if not name.startswith("_")}


def offences(is_offence, *, outside, source=SOURCE):
    """Each place, as "path:line: code", where a node offends in a file that is not in the package `outside`."""
    found = []
    for path in sorted(source.rglob("*.py")):
        name = path.relative_to(source)
        if name.parts[0] not in (outside, "data"):
            nodes = filter(is_offence, ast.walk(ast.parse(path.read_bytes())))
            found += [f"{name}:{node.lineno}: {ast.unparse(node)}" for node in nodes]
    return found


def compares_a_back_ends_name(node):
    if isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
    elif isinstance(node, ast.Match):
        operands = [node.subject, *(case.pattern for case in node.cases)]
    else:
        return False
    reads_the_setting = any(ast.unparse(operand).rpartition(".")[2] == "sandbox" for operand in operands)
    constants = [part.value for operand in operands for part in ast.walk(operand) if isinstance(part, ast.Constant)]
    return reads_the_setting or any(constant in SANDBOXES for constant in constants)


def asks_a_tasks_kind(node):
    if isinstance(node, ast.Attribute):
        is_the_tasks_own = ast.unparse(node) == "self.runtime.release"  # in `Task.has_no_fix`
        return node.attr in SCRIPTS_OWN_FIELDS and ast.unparse(node.value).endswith("runtime") and not is_the_tasks_own
    code = ast.unparse(node) if isinstance(node, ast.Compare) else ""
    return "task_kind(" in code or ("runner" in code and "'training'" in code)


def touches_a_graders_insides(node):
    is_of_a_grader = isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("grader")
    return is_of_a_grader and node.attr not in GRADING


def test_only_the_sandbox_package_compares_a_back_ends_name():
    assert offences(compares_a_back_ends_name, outside="sandbox") == [], "read the back end's Capabilities instead"


def test_only_the_kinds_package_asks_what_kind_a_task_is():
    assert offences(asks_a_tasks_kind, outside="kinds") == [], "ask the TaskKind or the Problem to do it instead"


def test_only_the_grade_package_touches_a_graders_insides():
    assert offences(touches_a_graders_insides, outside="grade") == [], "use a method of Grading instead"


@pytest.mark.parametrize("folder", ["benchmarks", "scripts"])
def test_the_programs_that_no_test_runs_import_names_that_exist(folder):
    paths = (Path(__file__).parents[1] / folder).rglob("*.py")
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_bytes())))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and str(node.module).startswith("mendgym")]
    assert imports
    for node in imports:
        path = SOURCE.parent / node.module.replace(".", "/")
        text = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
        for name in (alias.name for alias in node.names):
            assert re.search(rf"\b{name}\b", text) or any(path.glob(f"{name}*")), f"{node.module} has no {name}"


@pytest.mark.parametrize(
    ("is_offence", "code"),
    [
        (compares_a_back_ends_name, "settings.sandbox in CONTAINERS"),
        (compares_a_back_ends_name, "name != 'unisolated'"),
        (compares_a_back_ends_name, "name in ('docker', 'podman')"),
        (compares_a_back_ends_name, "match name:\n    case 'bubblewrap': pass"),
        (asks_a_tasks_kind, "bool(problem.project.runtime.release)"),
        (asks_a_tasks_kind, 'task.runtime.runner == "training"'),
        (asks_a_tasks_kind, "task_kind(task.runtime) is scripts"),
        (touches_a_graders_insides, "self._grader.executor"),
        (touches_a_graders_insides, "lab.grader._sandboxes"),
    ],
)
def test_an_offence_is_found(tmp_path, is_offence, code):
    (tmp_path / "caller.py").write_text(code)
    assert len(offences(is_offence, outside="elsewhere", source=tmp_path)) == 1
