"""Every Python example in the docs runs. Examples on one page share their variables.

The pages under docs/integrations need servers or models, so tests/integrations runs theirs.
"""

import re
import subprocess
import sys

import pytest
from library import make_library
from loopback import model_server
from support import ROOT, examples_of, read_rows, shell, tool_call
from tiny import tiny_model

PAGES = {
    str(page.relative_to(ROOT)): examples_of(page, "python")
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    if page.parent.name != "integrations"
}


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
    make_library(tmp_path / "stock")
    (tmp_path / "work").mkdir()
    script = "rm examples\n" + "".join(examples_of("docs/tutorial.md", "sh"))
    smaller = f"--set model.name={tiny_model(tmp_path / 'model', ['No idea.'])} --set inject.tasks=4 --set inject.held_out_tasks=2"
    with model_server(lambda request: {"message": {"content": None, "tool_calls": [tool_call("submit")]}}) as server:
        places = {"REPO": str(tmp_path / "stock"), "URL": server.url}
        done = shell(script.replace("repos-smoke", f"repos-smoke {smaller}"), tmp_path / "work", places)
    outcomes = [[row["outcome"] for row in read_rows(tmp_path / f"work/{name}.jsonl")] for name in ("gold", "scores")]
    assert outcomes == [["resolved"] * 4, ["abstained"] * 4]
    assert ("on 4 shared tasks" in done.stdout, "Held out: injected" in done.stdout) == (True, True)
    assert (tmp_path / "work/report.html").stat().st_size > 10_000
