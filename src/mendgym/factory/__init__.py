"""Make tasks by writing bugs into a repository whose tests pass. The work goes in this order:

1. `measuring.py` runs the tests, and makes a `Codebase`, which knows which of them reach which lines. `sentinels.py`
   chooses those that every task lists.
2. `mutations.py`, `undoing.py` and `rewriting.py` each propose `Bug`s: by changing the syntax tree, by reversing a
   commit, and by asking a model. `batches.py` deals them into batches.
3. `trials.py` tries a batch on the tests that reach its bugs, and then on the sentinels. `running.py` makes the runs.
   `combining.py` joins some of the bugs that held, and those are tried too.
4. `tasks.py` makes a task of each. `statements.py` writes its report from what `symptoms.py` reads out of a failed
   test, and `hiding.py` can take such tests out of the tree. `polishing.py` has a model reword a statement.
5. `strength.py` drops the tasks that a stub resolves, and counts the damaged fixes that the others' tests reject.

`injector.py` offers the same steps to a generator in self-play.
"""
