"""Wider tests: the existing tests that a task does not list, and that reach the code which a patch changed.

When a task is made, `survey.py` measures which tests reach which functions, `ranking.py` puts each function's tests in
order, and `indexing.py` keeps the best of them in the task's row, as an `Index`. `loading.py` adds the slow files.

When a patch has passed its listed tests, `choice.py` picks from that index as many as the budget allows, and `check.py`
runs them. The index only guides that choice. Whether a test may count against a patch is decided by running it.
"""
