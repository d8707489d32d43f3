"""Repository tasks: a patch is judged by hidden tests, and a pass is looked into.

Start at `kind.py`. `judge.py` screens a patch with `guard.py` and runs it with `runs.py`. If it passes, `scrutiny.py`
asks `audit/` whether it fools the tests, `neighbours/` whether it serves only their inputs, and `wider/` whether it
breaks others.

`validation.py` finds which tests a gold patch fixes. `fairness/` asks whether every right fix could pass them, and
`strength/` whether a wrong one could.
"""
