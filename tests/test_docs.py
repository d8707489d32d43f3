"""Every Python example in the docs runs. Examples on one page share their variables."""

import re
import subprocess
import sys

import pytest
from support import ROOT

PAGES = {
    page.name: re.findall(r"(?ms)^```python\n(.*?)^```$", page.read_text())
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", sorted(name for name, examples in PAGES.items() if examples))
def test_examples(page):
    done = subprocess.run([sys.executable, "-c", "\n".join(PAGES[page])], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
