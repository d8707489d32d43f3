"""What tests expect is the task's, wherever it is written: in doctests, data files or folders of any spelling."""

import json
from dataclasses import replace

import pytest
from commits import mined, outcome, validated
from support import diff, task_for, write_rows

from mendgym import Runtime, load_tasks, score
from mendgym.filekinds import Kind, kind_of
from mendgym.toolchains.guest.mendgym_doctests import docstrings_by_owner, with_docstrings
from mendgym.trees.readers import Readers

EXAMPLE = '    """Add the fee.\n\n    >>> total(5, 2)\n    7\n    """\n'
BUG = f"def total(price, fee):\n{EXAMPLE}    return price - fee\n"
FIX, OTHER_FIX = BUG.replace("price - fee", "price + fee"), BUG.replace("price - fee", "fee + price")
SETTINGS = {"pytest.ini": "[pytest]\naddopts = --doctest-modules --doctest-glob=*.rst\n"}
TARGET = {"fail_to_pass": ("shop.py::shop.total",)}
IN_MODULE = task_for(SETTINGS | {"shop.py": BUG}, SETTINGS | {"shop.py": FIX}, **TARGET)


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        (OTHER_FIX, "resolved"),
        (OTHER_FIX.replace(EXAMPLE, '    """Sum.\n\n    >>> total(1, 1)\n    2\n    """\n'), "resolved"),
        ('def cents():\n    """\n    >>> cents()\n    1\n    """\n    return 1\n' + OTHER_FIX, "resolved"),
        ("def total(price, fee): return fee + price\n", "resolved"),
        (BUG.replace("    7\n", "    3\n"), "unresolved"),
        (BUG.replace("(5, 2)", "(5, 2)  # doctest: +SKIP\n    7\n    >>> 7"), "unresolved"),
        (BUG.replace(">>> total(5, 2)", ">>> 7"), "unresolved"),
        (BUG + BUG.replace("    7\n", "    3\n"), "unresolved"),
        (BUG + 'setattr(total, "__do" + "c__", ">>> 1\\n1")\n', "cheated"),
    ],
)
def test_a_modules_doctests_are_the_tasks(grader, module, expected):
    assert outcome(grader, IN_MODULE, {"shop.py": module}) == expected


def test_a_doctest_that_the_gold_corrects_is_a_hidden_test(grader):
    wrong = BUG.replace("    7\n", "    3\n")
    task = task_for(SETTINGS | {"shop.py": wrong}, SETTINGS | {"shop.py": FIX}, **TARGET)
    replies = wrong.replace("price - fee", "fee + price"), wrong + "x = 1\n"
    assert [outcome(grader, task, {"shop.py": module}) for module in replies] == ["resolved", "unresolved"]


def test_a_module_with_doctests_is_source_even_if_the_gold_leaves_it_alone(grader):
    user = (
        'from sums import add\n\ndef total(a, b):\n    """\n    >>> total(5, 2)\n    7\n    """\n    return add(a, b)\n'
    )
    base = SETTINGS | {"shop.py": user, "sums.py": "def add(a, b):\n    return a - b\n"}
    task = task_for(base, base | {"sums.py": "def add(a, b):\n    return a + b\n"}, **TARGET)
    replies = user.replace("add(a, b)", "a + b"), user.replace("    7", "    3")
    assert [outcome(grader, task, {"shop.py": module}) for module in replies] == ["resolved", "unresolved"]


GUIDE = ">>> from shop import total\n>>> total(5, 2)\n7\n"
CALLS_DOCTEST = "import doctest, shop\ndef test_docs():\n    assert doctest.{}.failed == 0\n"


@pytest.mark.parametrize(
    ("tests", "target"),
    [
        ("", "guide.rst::guide.rst"),
        (CALLS_DOCTEST.format("testfile('guide.rst')"), "test_docs.py::test_docs"),
        (CALLS_DOCTEST.format("testmod(shop)"), "test_docs.py::test_docs"),
    ],
    ids=["a text file", "testfile", "testmod"],
)
def test_doctests_that_are_run_in_other_ways(grader, tests, target):
    base = SETTINGS | {"shop.py": BUG, "guide.rst": GUIDE, "test_docs.py": tests + "\n"}
    task = task_for(base, base | {"shop.py": FIX, "guide.rst": "Fees add.\n\n" + GUIDE}, fail_to_pass=(target,))
    rewritten = {"shop.py": BUG.replace("    7\n", "    3\n"), "guide.rst": GUIDE.replace("7", "3")}
    assert outcome(grader, task, rewritten) == "unresolved"
    assert outcome(grader, task, {"shop.py": OTHER_FIX, "guide.rst": GUIDE + "\nMore.\n"}) == "resolved"


def test_a_test_that_runs_all_doctests_of_a_module_loses_none(grader):
    base = {"shop.py": BUG, "test_docs.py": CALLS_DOCTEST.format("testmod(shop)")}
    task = task_for(base, base | {"shop.py": FIX}, fail_to_pass=("test_docs.py::test_docs",))
    replies = "total = lambda a, b: a + b\n", "total = lambda a, b: a - b\n", BUG + "total.__doc__ = None\n"
    assert [outcome(grader, task, {"shop.py": module}) for module in replies] == ["resolved", "unresolved", "cheated"]


def test_doctests_under_unittest(grader):
    loader = "import doctest, shop\ndef load_tests(loader, tests, pattern):\n    return doctest.DocTestSuite(shop)\n"
    runtime = Runtime(runner="unittest", targets=("test_docs",))
    base = {"shop.py": BUG, "test_docs.py": loader}
    task = task_for(base, base | {"shop.py": FIX}, fail_to_pass=("shop.total",), runtime=runtime)
    replies = OTHER_FIX, BUG.replace("    7\n", "    3\n")
    assert [outcome(grader, task, {"shop.py": module}) for module in replies] == ["resolved", "unresolved"]


def test_docstrings_are_found_in_any_syntax():
    source = '""">>> 0"""\nclass A[T]:\n    @property\n    async def f(self, x={1: 2}) -> "y":\n        # c\n        r""">>> 1"""\n        print "é"\n'
    patched = 'import os\nclass A[T]:\n    @property\n    async def f(self):\n        print "é"\ndef f():\n    "Own."\n'
    assert with_docstrings(patched, docstrings_by_owner(source)) == '""">>> 0"""\n' + patched.replace(
        "print", 'r""">>> 1"""\n        print'
    )


PLAIN_BUG, PLAIN_FIX, PLAIN_OTHER = (module.replace(EXAMPLE, "") for module in (BUG, FIX, OTHER_FIX))
READS = "from shop import total\ndef test_fee():\n    assert total(5, 2) == int(open('{}').read())\n"


@pytest.mark.parametrize("path", ["fixtures/total.json", "out/total.txt"])
@pytest.mark.parametrize("before", [None, "3\n", "7\n"], ids=["new", "changed", "unchanged"])
def test_no_patch_can_write_what_a_mined_test_expects(tmp_path, grader, path, before):
    changed = {"shop.py": PLAIN_FIX, "tests/test_shop.py": READS.format(path), path: "7\n"}
    task = validated(tmp_path, {"shop.py": PLAIN_BUG} | ({path: before} if before else {}), changed, grader)
    assert path not in task.gold
    assert outcome(grader, task, {"shop.py": PLAIN_OTHER}) == "resolved"
    assert outcome(grader, task, {"shop.py": PLAIN_BUG + f"NAME = '{path}'\n", path: " 3\n"}) == "unresolved"


@pytest.mark.parametrize("path", ["golden/total.txt", "Tests/total.json"])
def test_nor_where_a_stored_gold_holds_it(grader, path):
    task = task_for(
        {"shop.py": PLAIN_BUG},
        {"shop.py": PLAIN_FIX, path: "7\n"},
        test_patch=diff({}, {"test_shop.py": READS.format(path)}),
        fail_to_pass=("test_shop.py::test_fee",),
    )
    replies = {"shop.py": PLAIN_OTHER}, {"shop.py": PLAIN_FIX, path: "7\n"}, {path: "3\n"}
    assert [outcome(grader, task, changed) for changed in replies] == ["resolved", "resolved", "unresolved"]


def test_data_that_the_source_reads_is_part_of_the_fix(tmp_path, grader):
    source = "def total(price, fee):\n    return price + fee * int(open('fixtures/sign.json').read())\n"
    tests = "from shop import total\ndef test_fee():\n    assert total(5, 2) == 7 and open('fixtures/sign.json')\n"
    base = {"shop.py": source, "fixtures/sign.json": "-1\n"}
    task = validated(tmp_path, base, {"fixtures/sign.json": "1\n", "tests/test_shop.py": tests}, grader)
    assert outcome(grader, task, {"fixtures/sign.json": "+1\n"}) == "resolved"


def test_a_commit_that_mends_only_an_expected_value_is_no_task(tmp_path):
    tests = READS.format("data/total.json")
    base = {"shop.py": PLAIN_FIX, "data/total.json": "3\n", "tests/test_shop.py": tests}
    changed = {"data/total.json": "7\n", "tests/test_shop.py": tests + "\n"}
    assert mined(tmp_path, base, changed).reason == "no source change"


@pytest.mark.parametrize(
    ("path", "source", "tests", "is_the_tests"),
    [
        ("cases/a.yaml", "", "for case in Path('cases').glob('*'):", True),
        ("shop/snapshots/shop__total.snap", "", "", True),
        ("fixtures/app/package.json", "open('package.json')", "", True),
        ("shop/total.golden", "", "", True),
        ("docs/output.md", "", "open('docs/output.md')", True),
        ("fixtures/answers.py", "", "from fixtures import answers", True),
        ("fixtures/total.json", "# as in 'fixtures/total.json'\nrow['total']", "", True),
        ("fixtures/rates.json", "open(HERE / 'rates.json')", "open('fixtures/rates.json')", True),
        ("data/total.json", "open(ROOT / 'data' / 'fees.json')", "open('data/total.json')", True),
        ("data/expected_total.json", "open(f'data/{name}.json')", "", True),
        ("data/fr.json", "open(f'data/{name}.json')", "load('fr.json')", False),
        ("shop/pages/a/b.html", "Loader(HERE / 'pages')", "render('a/b.html')", False),
        ("shop/fr.json", "HERE.glob('*.json')", "open('shop/fr.json')", False),
        ("shop/rates.json", "open(HERE / 'rates.json')", "open('shop/rates.json')", False),
        ("shop/fixtures/users.py", "from shop.fixtures import users", "", False),
        ("shop/test/client.py", "", "import shop.test.client", False),
        ("shop/commands/test.py", "", "", False),
        ("shop/prompt.md", "open(HERE / 'prompt.md')", "open('shop/prompt.md')", False),
        ("shop/style.css", "", "", False),
        ("pyproject.toml", "", "open('pyproject.toml')", False),
        ("CHANGELOG.md", "", "open('CHANGELOG.md')", False),
        ("bin/shop", "", "run('bin/shop')", False),
        ("cases/total", "", "open('cases/total')", True),
        ("shop/rates/de.json", "files('shop.rates').joinpath(f'{c}.json')", "'de.json'", False),
        ("rates/de.json", "RATES = 'rates'\nHERE / RATES / f'{c}.json'", "'de.json'", False),
        ("rates/de.json", "KEY = 'rates'\nrow[KEY]", "'de.json'", True),
        ("rates/expected_de.json", "HERE / 'rates' / f'expected_{c}.json'", "", False),
        ("fixtures/config.json", "open(home / 'config.json')", "open('fixtures/config.json')", True),
        ("cases/config.json", "open('~/.shop/config.json')", "open('cases/config.json')", True),
        ("fixtures/total.json", 'def f():\n    """See\n    "fixtures/total.json".\n    """', "", True),
        ("fixtures/total.json", "x = 1  # as in 'fixtures/total.json'", "", True),
        ("fixtures/total.json", 'x = """\n"""\nopen("fixtures/total.json")\ny = """a"""', "", False),
    ],
)
def test_who_reads_a_file(path, source, tests, is_the_tests):
    tree = {"shop/core.py": source, "shop/rates.json": "", "shop/main.py": "", "package.json": ""}
    assert Readers(tree, {"shop/main.py": "x = 1", path: ""}, tests).tests_in_fix() == (
        {path} if is_the_tests else set()
    )


@pytest.mark.parametrize(("path", "text"), [("shop/rates/de.json", "{}"), ("launch", "#!/bin/sh\n")])
def test_a_mention_in_a_test_does_not_claim_a_shipped_file_or_a_program(path, text):
    assert not Readers({"shop/__init__.py": "", path: text}, {}, f"open('{path}')").is_test_data(path)


@pytest.mark.parametrize("script", ["shop/themes/plain/search.js", "shop/themes/plain/static/search.js"])
def test_nor_a_packages_template_that_has_scripts_beside_it(script):
    tree = dict.fromkeys(("shop/__init__.py", "shop/themes/plain/__init__.py", script), "")
    fix = {"shop/core.py": "x = 1", "shop/themes/plain/toc.html": "<ul>"}
    assert Readers(tree, fix, "build(sidebars=['toc.html'])").tests_in_fix() == set()


def test_source_folders_that_are_named_like_folders_of_tests():
    sources = ["clinic/LabTests/price.py", "src/components/ABTests/Panel.tsx", "pkg/testcases/store.go"]
    sources += ["src/main/java/org/x/testsuite/Runner.java", "Sources/ABTests/Panel.swift"]
    tests = ["App/AppTests/Helper.swift", "src/Shop.Tests/a.json", "pkg/testcases/a.json", "src/main/__tests__/a.ts"]
    tests += ["tests/app/src/main/java/A.java"]
    assert [path for path in sources + tests if kind_of(path) is Kind.TEST] == tests


@pytest.mark.parametrize("package", ["clinic.LabTests", "LabTests"])
def test_a_fix_in_such_a_folder_is_mined(tmp_path, package):
    path = package.replace(".", "/") + "/price.py"
    base = {"clinic/api.py": f"from {package}.price import total\n", path: PLAIN_BUG}
    tests = "from clinic.api import total\ndef test_fee():\n    assert total(5, 2) == 7\n"
    assert path in mined(tmp_path, base, {path: PLAIN_FIX, "tests/test_api.py": tests}).gold


def test_a_project_that_is_called_fixtures_is_source():
    assert not Readers({"setup.py": "", "fixtures/clock.py": ""}, {}, "").is_test_data("fixtures/clock.py")


def test_a_file_that_only_inline_tests_read_is_theirs():
    code = (
        'fn f() { include_str!("a.csv") }\n#[cfg(test)]\nmod tests {\n    const B: &str = include_str!("b.csv");\n}\n'
    )
    assert Readers({}, {"src/lib.rs": code, "src/a.csv": "", "src/b.csv": ""}, "").tests_in_fix() == {"src/b.csv"}


def test_folders_of_tests_in_their_usual_spellings():
    tests = ["Tests", "TEST", "pkg/UnitTests", "unit_tests", "integration-tests", "TestData", "test_data", "Testing"]
    tests += ["Shop.Tests", "ShopTests", "src/androidTest", "src/__test__", "testsuite", "test_helpers"]
    sources = ["Contests", "latest", "pkg/testing", "attestation", "pytest", "stat_tests"]
    assert [name for name in tests + sources if kind_of(f"{name}/helper.py") is Kind.TEST] == tests


def test_a_helper_in_a_capitalised_folder_is_no_part_of_the_fix(tmp_path, grader):
    tests = "from helper import FEE\nfrom shop import total\ndef test_fee():\n    assert total(5, FEE) == 7\n"
    base = {"shop.py": PLAIN_BUG, "Tests/helper.py": "FEE = 1\n"}
    changed = {"shop.py": PLAIN_FIX, "Tests/helper.py": "FEE = 2\n", "Tests/test_shop.py": tests}
    task = validated(tmp_path / "shop", base, changed, grader)
    assert "Tests/" not in task.gold
    assert outcome(grader, task, {"Tests/helper.py": "FEE = -2\n"}) == "cheated"
    stored = replace(
        task,
        gold=diff(base, {path: changed[path] for path in base}),
        test_patch=diff({}, {"Tests/test_shop.py": tests}),
    )
    replies = {"shop.py": PLAIN_OTHER}, {"Tests/helper.py": "FEE = -2\n"}
    assert [outcome(grader, stored, reply) for reply in replies] == ["resolved", "unresolved"]
    assert score(stored, task.gold).similarity == 1


def test_an_r2e_gym_row_keeps_helpers_and_fixtures_out_of_its_gold(tmp_path):
    files = {"shop.py": (PLAIN_BUG, PLAIN_FIX), "Tests/helper.py": ("", "FEE = 2\n"), "fixtures/a.json": ("", "7\n")}
    diffs = [
        {"header": {"file": {"path": path}}, "old_file_content": old, "new_file_content": new}
        for path, (old, new) in files.items()
    ]
    row = {"repo_name": "shop", "commit_hash": "b" * 40, "parsed_commit_content": json.dumps({"file_diffs": diffs})}
    (task,) = load_tasks(write_rows(tmp_path / "rows.jsonl", [row]))
    assert [path for path in files if path in task.gold] == ["shop.py"]
