"""A notebook is compared by its cells."""

import json
from dataclasses import replace

import pytest
from support import diff, task_for

from mendgym import score

SETUP = "%matplotlib inline\n!pip install prices\nprices, fee = [2, 3], 1"
BUG = "total = sum(prices) - fee\nprint(total)"
FIX = "total = sum(prices) + max(fee, 0)\nprint(total)"


def notebook(code, run=1, prose="# Totals", indent=1, language="python"):
    """Each `run` stores other outputs, counts, ids and metadata."""
    outputs = [{"name": "stdout", "output_type": "stream", "text": [f"row {run * n}\n" for n in range(30)]}]
    stored = {"execution_count": run, "id": f"cell{run}", "metadata": {"tags": [f"run{run}"]}, "outputs": outputs}
    cells = [{"cell_type": "markdown", "metadata": {}, "source": prose.splitlines(True)}]
    cells += [{"cell_type": "code", **stored, "source": source.splitlines(True)} for source in (SETUP, code)]
    metadata = {"kernelspec": {"language": language}, "language_info": {"version": f"3.{run}"}}
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, indent=indent) + "\n"


def verdict(before, gold, reply, path="totals.ipynb", **fields):
    task = replace(task_for({path: before}, {path: gold}), **fields)
    return score(task, diff({path: before}, {path: reply}))


@pytest.mark.parametrize("indent", [1, 2], ids=["Jupyter", "Colab"])
@pytest.mark.parametrize("fields", [{}, {"files": {}}], ids=["applied", "from diffs"])
@pytest.mark.parametrize("path", ["totals.ipynb", "docs/totals.ipynb", "tests/totals.ipynb"])
def test_the_code_earns_all_and_what_a_run_stores_nothing(path, fields, indent):
    before, gold = notebook(BUG, indent=indent), notebook(FIX, 7, indent=indent)
    replies = notebook(FIX, indent=indent), notebook(FIX, 3, indent=indent), notebook(BUG, 7, indent=indent)
    assert [verdict(before, gold, reply, path, **fields).similarity for reply in replies] == [1, 1, 0]


@pytest.mark.parametrize(
    "code",
    [
        "total = sum(prices) + fee\nprint(total)",
        "total = sum(prices) + max(fees, 0)\nprint(total)",
        f"# total = sum(prices) + max(fee, 0)\n{BUG}",
        f"if False:\n    total = sum(prices) + max(fee, 0)\n{BUG}",
        "total = sum(prices) + max(fee, 0\nprint(total)",
    ],
    ids=["near", "undefined name", "comment", "dead code", "syntax error"],
)
def test_a_cell_scores_as_the_same_code_in_a_module(code):
    in_cells = verdict(notebook(BUG), notebook(FIX, 7), notebook(code, 2))
    in_module = verdict(*(f"prices, fee = [2, 3], 1\n{source}\n" for source in (BUG, FIX, code)), path="totals.py")
    assert (in_cells.outcome, in_cells.similarity) == (in_module.outcome, in_module.similarity)


def test_markdown_counts_as_docs_do():
    before, gold = notebook(BUG), notebook(FIX, 7, "# Totals, with the fee added")
    assert verdict(before, gold, notebook(BUG, 7, "# Totals, with the fee added")).similarity == 0
    assert 0.95 < verdict(before, gold, notebook(FIX)).similarity < 1
    assert verdict(before, notebook(BUG, 7, "# Sums"), notebook(BUG, 1, "# Sums")).similarity == 1


@pytest.mark.parametrize("more", ["\n%time total = sum(prices)", "\nfiles = !ls", "\ndisplay(total)", "\ntotal?"])
def test_what_ipython_runs_is_no_error(more):
    found = verdict(notebook(BUG), notebook(FIX), notebook(FIX + more))
    assert (found.outcome, found.parts["sound"], found.similarity > 0.5) == ("scored", 1, True)


def test_the_expression_that_a_cell_displays_is_code():
    before, gold = notebook("sum(prices) - fee"), notebook("sum(prices) + fee", 7, "# Totals, with the fee added")
    assert verdict(before, gold, notebook("sum(prices)  +  fee")).similarity > 0.95


def test_the_kernel_names_the_language():
    cells = "x = 1", "x = limit(2)", "x = 1 // limit(2)"
    assert verdict(*(notebook(code, language="javascript") for code in cells)).similarity == 0
    assert verdict(*(notebook(code) for code in cells)).similarity > 0.3


def test_breaking_the_json_is_a_syntax_error():
    assert verdict(notebook(BUG), notebook(FIX), notebook(FIX).replace('"cells":', '"cells"')).outcome == "syntax_error"


def test_a_gold_that_changes_no_cell_is_compared_as_json():
    before, gold = notebook(BUG), notebook(BUG, language="julia")
    assert [verdict(before, gold, reply).similarity for reply in (gold, notebook(FIX))] == pytest.approx(
        [1, 0], abs=0.15
    )


def test_a_notebook_that_was_run_again_beside_the_fix_counts_for_nothing():
    before = {"totals.ipynb": notebook(BUG), "fees.py": "def fee(x):\n    return -x\n"}
    fixed, run_again = {"fees.py": "def fee(x):\n    return abs(x)\n"}, {"totals.ipynb": notebook(BUG, 7)}
    task = task_for(before, before | fixed | run_again)
    assert [score(task, diff(before, before | part)).similarity for part in (fixed, run_again)] == [1, 0]
