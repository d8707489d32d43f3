"""Find the tests that a right fix could fail, and make their task fair.

A test is unfair if it needs something that only the gold patch has. The work goes in this order:

1. `edits.py` reads the gold patch and the test patch as changed files.
2. `definitions.py` and `literals.py` list the names and the texts that the gold writes, and `rewording.py` how
   it changes old texts.
3. `usage.py` lists what each test's new lines use, and `given.py` what the statement and the base tree give.
4. `names.py`, `texts.py` and `ids.py` compare those, and `review.py` gathers their findings by test.
5. `mending.py` appends what is needed to the statement, stops requiring a test, or drops the task.

Nothing is run here. Validation hands in what the tests did before the fix, as further evidence.
"""
