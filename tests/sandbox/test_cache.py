import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mendgym.store.cache import cache_root, entry
from mendgym.store.pruning import prune

THREADS = 8


@pytest.mark.parametrize("deleted", [False, True])
def test_threads_that_want_an_entry_at_once_all_get_it_and_it_is_held(tmp_path, monkeypatch, deleted):
    monkeypatch.setenv("MENDGYM_CACHE", str(tmp_path / "cache"))
    together, filled = threading.Barrier(THREADS), []

    def want(name):
        together.wait(60)
        return entry("layers", name, filled.append)

    with ThreadPoolExecutor(THREADS) as pool:
        for name in map(str, range(30)):
            if deleted:
                entry("layers", name)
                shutil.rmtree(cache_root())
            (folder,) = set(pool.map(want, [name] * THREADS))
            assert (prune(0), folder.is_dir()) == (0, True)
    assert len(filled) == 30
