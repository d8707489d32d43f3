"""Every Python example in the docs runs. Examples on one page share their variables.

The pages under docs/integrations need servers or models, so tests/integrations runs theirs.
"""

import re
import subprocess
import sys

import pytest
from support import ROOT, commit, examples_of, read_rows, shell
from tiny import tiny_model

PAGES = {page.name: examples_of(page, "python") for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("page", sorted(name for name, examples in PAGES.items() if examples))
def test_examples(page):
    done = subprocess.run([sys.executable, "-c", "\n".join(PAGES[page])], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "benchmarks/README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_tutorial(tmp_path, bubblewrap):
    def project(mended):
        code = "".join(f"def times_{n}(x):\n    return x {'*' if n <= mended else '+'} {n}\n\n\n" for n in range(3, 8))
        tests = (f"def test_{n}():\n    assert sums.times_{n}(5) == {5 * n}\n\n\n" for n in range(3, mended + 1))
        return {"sums.py": code, "tests/test_sums.py": "import sums\n\n\n" + "".join(tests)}

    for n in range(2, 7):
        commit(tmp_path / "repo", project(n), f"times_{n}(5) gives {5 + n}, but should give {5 * n}")
    (tmp_path / "work").mkdir()
    script = "rm examples\n" + "".join(examples_of("docs/tutorial.md", "sh"))
    script = re.sub(r"MODEL=.*", f"MODEL={tiny_model(tmp_path / 'model', ['No idea.'])}", script)
    done = shell(script, tmp_path / "work", {"REPO": str(tmp_path / "repo")})
    assert [len(read_rows(tmp_path / f"work/{name}.jsonl")) for name in ("train", "before", "after")] == [2, 2, 2]
    assert "on 2 shared tasks" in done.stdout
    assert (tmp_path / "work/report.html").stat().st_size > 10_000
