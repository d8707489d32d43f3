"""Repository tasks: a patch is judged by hidden tests, and a pass is audited.

Start at `kind.py`. `judge.py` screens a patch with `guard.py`, runs it with `runs.py` and audits it with `audit/`.
`validation.py` finds which tests a gold patch fixes.
"""
