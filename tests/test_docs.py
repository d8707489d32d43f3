"""Every Python example in the docs runs. Examples on one page share their variables.

The pages under docs/integrations need servers or models, so tests/integrations runs theirs.
"""

import subprocess
import sys

import pytest
from support import ROOT, examples_of

PAGES = {page.name: examples_of(page, "python") for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("page", sorted(name for name, examples in PAGES.items() if examples))
def test_examples(page):
    done = subprocess.run([sys.executable, "-c", "\n".join(PAGES[page])], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
