"""What is kept on disk between runs, and shared between processes.

`cache.py` makes and holds entries, `snapshots.py` and `images.py` write commits and container images into it as
folders, `archives.py` unpacks tar files safely, and `pruning.py` makes it smaller.

Nothing here runs a project's code. Whoever needs an entry fills it, as toolchains/ does with builds, and sandbox/
shows it to a run.
"""
