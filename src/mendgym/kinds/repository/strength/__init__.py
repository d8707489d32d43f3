"""Check that a task's tests demand its behaviour, by trying patches that should fail them.

1. `changes.py` finds the functions that the gold patch changes or adds.
2. `stubs.py` writes patches that have the gold's interface and none of its behaviour. `declarations.py` gives them the
   gold's new names.
3. `damage.py` makes copies of the gold with one mistake each.
4. `check.py` runs them for `validate`. The factory runs the same patches in its own, quicker way.
"""
