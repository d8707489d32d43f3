from support import diff, mendgym, read_rows, task_for, write_rows

from mendgym.sources.taskfile import task_to_row

BASE = {"geo.py": "SIDES = 4\n", "geo.go": "package geo\n"}


def task(name, statement, added, tests, path="geo.py"):
    fixed = BASE | {path: BASE[path] + added}
    return task_for(BASE, fixed, id=name, statement=statement, test_patch=diff({}, {"tests/test_geo.py": tests}))


def test_a_task_that_gets_its_interface_is_kept(tmp_path):
    volume = "def box_volume(side, *, unit_size=1):\n    raise ValueError('a side  must be positive')\n"
    calls = "with raises(ValueError, match='a side  must be positive'):\n    geo.box_volume(0, unit_size=2)\n"
    numbers = range(45)
    many = "".join(f"def area_{n}():\n    pass\n" for n in numbers), "".join(f"geo.area_{n}()\n" for n in numbers)
    tasks = [
        task("plain", "Boxes have no volume.", volume, calls),
        task("many", "Areas are missing.", *many),
        task("short", "No squares.", "def square_of(x: int) -> int: return x * x + 0\n", "geo.square_of(2)\n"),
        task("go", "No squares.", "func Square(x int) int { return x * x }\n", "geo.Square(2)\n", "geo.go"),
        task("told", "Use `raise ValueError('a side  must be positive')` for boxes.", volume, calls),
    ]
    source = write_rows(tmp_path / "tasks.jsonl", map(task_to_row, tasks))
    for name in ("once.jsonl", "twice.jsonl"):
        mendgym("statements", source, "--add-interface", "--drop-flagged", "-o", source := tmp_path / name)
        statements = {row["instance_id"]: row["problem_statement"] for row in read_rows(source)}
        assert list(statements) == ["plain", "many", "short", "go"]
    assert statements["short"].endswith("provide:\n- `def square_of(x: int) -> int`, in geo.py")
    assert statements["go"].endswith("provide:\n- `func Square(x int) int`, in geo.go")
