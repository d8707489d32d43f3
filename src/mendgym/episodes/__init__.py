"""The rules of each game: what a model is asked, told and paid. An episode never calls a model.

`replies.py` and `shell.py` play a task by whole replies or through a shell. `ungraded.py` plays a `Problem`, which only
its visible tests can judge. `breaking.py` has a generator break a script before it is repaired.
"""
