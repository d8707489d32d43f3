"""From a reply to a verdict.

Callers hold a `Grading` (`model.py`) and read its frozen `Settings`. `Grader` is the one that runs on this machine.
What differs between kinds of task belongs in `kinds/`.
"""
