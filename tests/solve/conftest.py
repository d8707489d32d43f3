import pytest
from shop import FILES, ISSUE
from support import commit


@pytest.fixture
def repo(tmp_path):
    commit(tmp_path / "repo", FILES)
    (tmp_path / "issue.md").write_text(ISSUE)
    return tmp_path / "repo"
