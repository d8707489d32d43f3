"""Take what a task needs of this machine to another: its commit, its interpreter, its data and what was built for it.

`commits.py`, `folders.py` and `interpreters.py` each make one such thing movable. `bundle.py` gathers them in a folder.
remote/ sends them to a worker when it asks.
"""
