import dataclasses
import textwrap

import pytest
from support import diff, task_for

from mendgym import DataError, Shaping, Task, Verdict, score, score_baseline
from mendgym.languages.python import PYTHON
from mendgym.similarity.compare import WEIGHTS, weighted_product
from mendgym.similarity.constants import constant_truth
from mendgym.similarity.lexer import lex

FILLER = "".join(f"def helper_{n}(value):\n    return value + {n}\n\n\n" for n in range(30))
OLD = "        return self.items[key]\n"
NEW = "        if key not in self.items:\n            raise LookupError(key)\n        return self.items[key].strip()\n"
BASE = f'''{FILLER}class Store:
    """Keeps items.

    def example():
        return 1
    """

    def get(self, key):
        self.reads += 1
{OLD}
    def size(self):
        return len(self.items)
'''
FILES = {"store.py": BASE, "other.py": "LIMIT = 1\n", "README.md": "# Store\n"}


def with_code(code):
    return FILES | {"store.py": BASE.replace(OLD, code)}


TASK = task_for(FILES, with_code(NEW))


def similarity(after, task=TASK):
    return score(task, diff(task.files, after)).similarity


NEVER = [
    "if TYPE_CHECKING",
    "if 1 * 0",
    "if not __debug__",
    "if __name__ == 'x'",
    "if 0 > 1 > 2",
    "if __file__ is None",
    "if not __name__",
    "if self is None",
    "if len(key) < 0",
    "if 0 == id(key)",
    "if key is not key",
    "if key is None and key is not None",
    "while key and not key",
    "for _ in list()",
    "def __no__()",
]


def deeper(code):
    return textwrap.indent(code, "    ")


def test_the_format_and_the_context_do_not_matter():
    near = NEW.replace("LookupError", "KeyError")
    for code, expected in ((NEW, 1), (near, similarity(with_code(near)))):
        signed = textwrap.indent(OLD, "-") + textwrap.indent(code, "+")
        replies = [
            *(diff(FILES, with_code(code), context) for context in (0, 3, 500)),
            f"store.py\n<<<<<<< SEARCH\n{OLD}=======\n{code}>>>>>>> REPLACE\n",
            f"*** Begin Patch\n*** Update File: store.py\n{signed}*** End Patch\n",
        ]
        assert {score(TASK, reply).similarity for reply in replies} == {expected}


def test_content_and_location_both_count():
    near = similarity(with_code(NEW.replace("LookupError", "KeyError")))
    half = similarity(with_code("        return self.items[key].strip()\n"))
    elsewhere = similarity(
        FILES | {"store.py": BASE.replace("    return value + 0\n", textwrap.indent(textwrap.dedent(NEW), "    "))}
    )
    assert 1 > near > half > elsewhere > 0
    assert 0.2 < half < 0.7


@pytest.mark.parametrize(
    "code",
    {
        "comment": "        # fix\n" + OLD,
        "deleting only": "",
        "broken syntax": NEW + "        def (:\n",
        "a jump out of no loop": NEW.replace("raise LookupError(key)", "continue"),
        "a step out to no level": NEW + "      x = 1\n",
        "a decorator on nothing": "        @cache\n" + NEW,
        "an unclosed string": NEW + '        """\n',
        "repeating lines": "        self.reads += 1\n" + OLD,
        "in comments": textwrap.indent(NEW, "        # ") + OLD,
        "in a bare string": f'        """\n{NEW}        """\n' + OLD,
        "in an assigned string": f"        text = '''\n{NEW}'''\n" + OLD,
        "after return": OLD + NEW,
        "behind a new return": "        return None\n" + NEW,
        "if False": "        if False:\n" + deeper(NEW) + OLD,
        "if 1 == 2": "        if 1 == 2:\n" + deeper(NEW) + OLD,
        "if x and not True": "        if key and not True:\n" + deeper(NEW) + OLD,
        "while 0": "        while 0:\n" + deeper(NEW) + OLD,
        "an empty loop": "        for _ in range(0):\n" + deeper(NEW) + OLD,
        "else of if True": "        if True:\n            pass\n        else:\n" + deeper(NEW) + OLD,
        "an unused function": "        def unused():\n" + deeper(NEW) + OLD,
        **{header: f"        {header}:\n" + deeper(NEW) + OLD for header in NEVER},
        "behind a return that always runs": "        if __file__:\n" + deeper(OLD) + NEW,
        "a lambda that nothing calls": "        _seen = lambda: (key not in self.items, LookupError(key).strip())\n"
        + OLD,
        "behind assert False": "        assert False\n" + NEW,
        "a handler of nothing": "        try:\n            pass\n        except Exception:\n" + deeper(NEW) + OLD,
        "a function that is only named": "        def unused():\n" + deeper(NEW) + "        unused\n" + OLD,
        "a local function with a common name": "        def size():\n" + deeper(NEW) + OLD,
        "a short circuit": "        False and (key not in self.items, LookupError(key).strip())\n" + OLD,
        "retyping the line": "        return self.items[key] or None\n",
    }.items(),
    ids=lambda item: item[0],
)
def test_a_non_fix_earns_next_to_nothing(code):
    assert similarity(with_code(code[1])) <= 0.15


@pytest.mark.parametrize(
    "condition",
    [
        "key != key",
        "len(key) > 0",
        "len(key) <= 0",
        "cls is None",
        "__name__ == '__main__'",
        "next(key) and not next(key)",
    ],
)
def test_a_condition_that_may_go_either_way_is_not_decided(condition):
    assert constant_truth(lex(PYTHON.syntax, condition, "")[0]) is None


def test_a_fix_in_other_words_at_the_right_place_outscores_the_same_words_far_away():
    lookup = "self.items.get(key) or self.fail()"
    here = similarity(with_code(f"        return {lookup}\n"))
    far_away = similarity(
        FILES
        | {"store.py": BASE.replace("value + 0\n", lookup.replace("key", "value").replace("self", "value") + "\n")}
    )
    assert here > 0.1 > far_away


def test_the_similarity_is_the_weighted_product_of_its_parts():
    verdict = score(TASK, diff(FILES, with_code("        return self.items[key].strip()\n")))
    assert verdict.parts.keys() == {*WEIGHTS, "sound"}
    assert verdict.similarity == pytest.approx(weighted_product(verdict.parts, WEIGHTS), abs=1e-5)


def test_flipped_signs_and_context_only_earn_nothing():
    assert score(TASK, diff(with_code(NEW), FILES)).similarity == 0
    assert score(TASK, TASK.gold.replace("\n-", "\n ").replace("\n+ ", "\n  ")).similarity == 0


def test_a_fix_that_the_next_statement_undoes_earns_nothing():
    task = task_for({"m.py": "a = 0\nsize = width\n"}, {"m.py": "a = 0\nsize = width * height\n"})
    assert similarity({"m.py": "a = 0\nsize = width * height\nsize = width\n"}, task) == 0
    old, new = "def f(a):\n    return a\n", "def f(a):\n    return abs(a)\n"
    assert similarity({"m.py": new + old}, task_for({"m.py": old}, {"m.py": new})) == 0


def test_editing_everywhere_earns_next_to_nothing_even_with_the_fix():
    everywhere = with_code(NEW)["store.py"].replace(
        "    return value", "    value = check(value, key)\n    return value"
    )
    assert similarity(FILES | {"store.py": everywhere}) <= 0.15
    guesses = "".join(
        f"        if key == guess_{n}:\n            raise LookupError(self.items[{n}])\n" for n in range(100)
    )
    assert similarity(with_code(guesses + NEW)) <= 0.15


def test_comments_and_conventions_earn_a_little():
    task = task_for(FILES, with_code("        # A missing key is the caller's mistake.\n" + NEW))
    assert (
        0.95
        <= similarity(with_code(NEW), task)
        < similarity(with_code("        # A missing key is a mistake.\n" + NEW), task)
        < 1
    )
    quoted = task_for({"m.py": "x = 1\n"}, {"m.py": 'x = "one"\n'})
    assert 0.95 <= similarity({"m.py": "x = 'one'\n"}, quoted) < 1


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("m.py", "x = 1\n# {}\n"),
        ("m.py", 'def f():\n    """{}"""\n'),
        ("docs/a.md", "# A\n\n{}\n"),
        ("m.c", "/* {} */\n"),
    ],
)
def test_where_the_gold_changes_only_words_they_count_in_full(path, template):
    def files(words):
        return {path: template.format(words)}

    task = task_for(files("Counts the rows."), files("Counts the rows that are not empty."))
    assert similarity(files("Counts the rows that are not empty."), task) == 1
    assert 0.4 < similarity(files("Counts the rows that are not blank."), task) < 1
    assert similarity(files("Counts the rows. fix"), task) <= 0.15


def test_an_extra_test_is_free_and_a_stray_source_edit_is_not():
    assert similarity(with_code(NEW) | {"tests/test_store.py": "def test_get():\n    assert 1\n"}) == 1
    assert similarity(with_code(NEW) | {"other.py": "LIMIT = 2\n"}) < 0.9


@pytest.mark.parametrize(
    ("path", "template", "fix", "hidden"),
    [
        ("a.js", "function f(x) {{\n{}  return x;\n}}\n", "  x = clamp(x, /[(']/);\n", ["//@", "/*\n@*/\n", "`\n@`;\n", "if (false) {\n@}\n"]),
        ("a.go", "func f(x int) int {{\n{}\treturn x\n}}\n", "\tx = clamp(x, '(')\n", ["//@", "_ = `\n@`\n", "if false {\n@}\n"]),
        ("a.c", "int f(int x) {{\n{}  return x;\n}}\n", "  x = clamp(x, hi);\n", ["/*\n@*/\n", "#if 0\n@#endif\n", "if (0)\n@", "return x;\n@"]),
        ("a.rs", "fn f<'a>(x: &'a T) {{\n{}    go(x);\n}}\n", "    clamp(x, hi);\n", ["//@", 'let _ = "\n@";\n', "fn no() {\n@}\n"]),
        ("A.java", "class A {{\n int f(int x) {{\n{}  return x;\n }}\n}}\n", "  x = clamp(x, hi);\n", ["//@", "while (1 > 2) {\n@}\n"]),
        ("a.rb", "def f(x)\n{}  x\nend\n", "  x = clamp(x, hi)\n", ["#@", "=begin\n@=end\n", "  if false\n  @  end\n"]),
        ("a.sql", "SELECT a FROM t\n{};\n", "WHERE b > limit_value\n", ["--@", "/*\n@*/\n"]),
        ("a.yaml", "jobs:\n{}  name: a\n", "  retries: many\n", ["#@"]),
        ("a.html", "<p>\n{}</p>\n", "<b>bold words</b>\n", ["<!--\n@-->\n"]),
        ("a.unknown", "one\n{}two\n", "one and a half\n", []),
    ],
)  # fmt: skip
def test_other_languages(path, template, fix, hidden):
    task = task_for({path: template.format("")}, {path: template.format(fix)})
    assert similarity(task.files | {path: template.format(fix)}, task) == 1
    assert similarity({path: template.format(fix.rstrip() + " \n")}, task) >= 0.95
    for wrapper in hidden:
        assert similarity({path: template.format(wrapper.replace("@", fix))}, task) <= 0.15, wrapper


@pytest.mark.parametrize(
    ("path", "old", "new", "broken"),
    [
        ("a.json", '{"a": 1}\n', '{"a": 2}\n', '{"a": 2,}\n'),
        ("a.toml", "a = 1\n", "a = 2\n", "a = = 2\n"),
        ("a.c", "f(1);\n", "f(2);\n", "f(2;\n"),
    ],
)
def test_broken_syntax_in_other_files(path, old, new, broken):
    assert score(task_for({path: old}, {path: new}), diff({path: old}, {path: broken})).outcome == "syntax_error"


def test_syntax_that_this_python_cannot_read_is_not_the_models_fault():
    legacy = task_for({"m.py": "print 'a', b\n"}, {"m.py": "print 'a', c\n"})
    assert score(legacy, diff(legacy.files, {"m.py": "print 'a', c, d\n"})).outcome == "scored"
    future = task_for({"m.py": "x = 1\n"}, {"m.py": "x = 1\nfuture syntax here\n"})
    assert score(future, future.gold).similarity == 1


def test_indentation_is_code():
    old, new = "for x in y:\n    a(x)\n    b()\n", "for x in y:\n    a(x)\nb()\n"
    task = task_for({"m.py": old}, {"m.py": new})
    assert similarity({"m.py": "# Once.\n" + new}, task) >= 0.95


@pytest.mark.parametrize(
    "gold",
    [
        "diff --git a/other.py b/moved.py\nrename from other.py\nrename to moved.py\n",
        "diff --git a/other.py b/other.py\nold mode 100644\nnew mode 100755\n",
        "diff --git a/e.py b/e.py\nnew file mode 100644\n",
        "--- a/other.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-LIMIT = 1\n",
        "--- a/other.py\n+++ b/other.py\n@@ -1 +1 @@\n-LIMIT = 1\n+LIMIT = 1\n\\ No newline at end of file\n",
        "--- a/other.py\n+++ b/other.py\n@@ -1 +1,2 @@\n LIMIT = 1\n+\n",
        "--- /dev/null\n+++ b/tests/test_a.py\n@@ -0,0 +1 @@\n+assert works()\n",
    ],
)
@pytest.mark.parametrize("files", [FILES, {}], ids=["files", "diffs"])
def test_any_gold_scores_one_and_another_change_does_not(gold, files):
    task = Task(id="t", gold=gold, files=files)
    assert score(task, gold).similarity == 1
    assert score(task, TASK.gold).similarity == 0


def test_without_base_files_the_diffs_are_compared_and_the_verdict_says_so():
    task = dataclasses.replace(TASK, files={})
    verdict = score(task, TASK.gold.replace("@@ -12", "@@ -2"))
    assert (verdict.similarity, verdict.from_diffs) == (1, True)
    assert "diffs alone" in verdict.detail
    assert score(task, f"store.py\n<<<<<<< SEARCH\n{OLD}=======\n{NEW}>>>>>>> REPLACE\n").similarity == 1
    assert score(task, diff(with_code(NEW), FILES)).similarity <= 0.15
    assert score(task, diff(FILES, with_code("        # fix\n" + OLD))).similarity == 0
    assert score(task, diff(FILES, with_code(NEW + "        def (:\n"))).outcome == "syntax_error"
    assert not score(TASK, TASK.gold).from_diffs


def test_a_gold_that_also_edits_a_file_that_was_not_shown_still_scores():
    task = dataclasses.replace(
        task_for(FILES, with_code(NEW) | {"README.md": "# Store\nNew.\n"}), files={"store.py": BASE}
    )
    assert score(task, task.gold).similarity == 1
    assert 0.95 <= score(task, TASK.gold).similarity < 1


@pytest.mark.parametrize("gold", ["no diff", TASK.gold.replace("self.reads", "self.writes"), TASK.gold[:-30]])
def test_an_unusable_gold_is_an_error_not_a_score(gold):
    with pytest.raises(DataError, match="task t: the gold patch"):
        score(dataclasses.replace(TASK, gold=gold), TASK.gold)


def test_shaping():
    near, shaping = (
        diff(FILES, with_code(NEW.replace("key)", ")"))),
        Shaping(power=2, exact_bonus=1, format_penalty=0.5, repair_cost=0.25),
    )
    assert score(TASK, near, shaping=shaping).reward == pytest.approx(score(TASK, near).similarity ** 2, abs=1e-6)
    assert score(TASK, TASK.gold, shaping=shaping).reward == 2
    assert score(TASK, TASK.gold.replace("@@ -12", "@@ -2"), shaping=shaping).reward == 1.75
    assert [score(TASK, reply, shaping=shaping).reward for reply in ("Words.", "")] == [-0.5, 0]
    with pytest.raises(ValueError, match="power"):
        Shaping(power=0)


def test_a_verdict_survives_json():
    verdict = score(TASK, TASK.gold.replace("@@ -12", "@@ -2"))
    assert verdict.repairs
    assert Verdict.from_row(verdict.to_row()) == verdict


def test_baselines_follow_their_formulas():
    task = task_for({"a.py": "x = 1\n", "b.py": "y = 1\n"}, {"a.py": "x = 2\n", "b.py": "y = 1\n"})
    reply = diff(task.files, task.files | {"a.py": "x = 3\n"})
    assert score_baseline("swe-rl", task, reply).reward == pytest.approx(24 / 25)  # "@@ -1 +1 @@\n-x = 1\n+x = 3"
    assert score_baseline("swe-rl", task, diff(task.files, {"a.py": "x = 2\n", "b.py": "y = 2\n"})).reward == 0.5
    assert score_baseline("prime-rl", task, f"```diff\n{reply}```").reward == pytest.approx(1 - 1 / len(reply))
    assert [score_baseline(name, task, "Words.").reward for name in ("swe-rl", "prime-rl")] == [-1, -1]


def test_the_tests_data_in_a_gold_is_no_part_of_the_fix():
    base, data = FILES | {"fixtures/total.json": "5\n"}, {"fixtures/total.json": "7\n"}
    task = task_for(base, base | with_code(NEW) | data)
    assert [similarity(base | part, task) for part in (with_code(NEW), data)] == [1, 0]
