"""A small project with a bug, replies about it, and ways to run the solver on it."""

from support import diff, mendgym, read_rows

SOURCE = "def scale(x):\n    return x\n\n\ndef price(count):\n    return scale(count) + 3\n"
FILES = {
    "shop/__init__.py": "",
    "shop/prices.py": SOURCE,
    "shop/names.py": "def shout(name):\n    return name.upper()\n",
    "tests/test_prices.py": "from shop.prices import scale\n\n\ndef test_scale():\n    assert scale(5) == 5\n",
}
ISSUE = "price adds 3 instead of multiplying by 3\n\nprice(2) gives 5 and should give 6."
FAILING = {"tests/test_bug.py": "from shop.prices import price\n\n\ndef test_price():\n    assert price(2) == 6\n"}


def edit(old, new, source=SOURCE):
    return "```diff\n" + diff({"shop/prices.py": source}, {"shop/prices.py": source.replace(old, new)}) + "```"


def written(before="price(2) == 5", after="price(2) == 6", head="from shop.prices import price"):
    return f"```python\n{head}\n\ndef test_before():\n    assert {before}\n\ndef test_after():\n    assert {after}\n```"


FIX, IDLE = edit("+ 3", "* 3"), edit("+ 3", "+ 3 + 0")


def wants_tests(request):
    return request["text"].startswith("Write tests")


def arguments(repo, server, *flags, run="run"):
    return (
        "solve",
        "--repo",
        repo,
        "--issue",
        repo.parent / "issue.md",
        "-o",
        repo.parent / run,
        "--base-url",
        server.url,
        *flags,
    )


def solve(repo, server, *flags, run="run", status=0, **options):
    mendgym(*arguments(repo, server, *flags, run=run), status=status, **options)
    return read_rows(repo.parent / run / "log.jsonl")


def of_kind(log, kind, field):
    return [event[field] for event in log if event["kind"] == kind]
