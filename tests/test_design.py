"""Rules of the design that the import contract cannot express. They are checked on the source's syntax trees."""

import ast
from pathlib import Path

import pytest

import mendgym
from mendgym.sandbox.backends import SANDBOXES

SOURCE = Path(mendgym.__file__).parent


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


def test_only_the_sandbox_package_compares_a_back_ends_name():
    assert offences(compares_a_back_ends_name, outside="sandbox") == [], "read the back end's Capabilities instead"


@pytest.mark.parametrize(
    "code",
    [
        "settings.sandbox in CONTAINERS",
        "name != 'unisolated'",
        "name in ('docker', 'podman')",
        "match name:\n    case 'bubblewrap': pass",
    ],
)
def test_a_comparison_of_a_back_ends_name_is_found(tmp_path, code):
    (tmp_path / "caller.py").write_text(code)
    assert len(offences(compares_a_back_ends_name, outside="sandbox", source=tmp_path)) == 1
