"""The process that stands in for namespaces where only Landlock and seccomp are to be had.

Each sandbox server has one warden, which is its parent and traces all its descendants. The warden runs on the host,
under mendgym's own interpreter, and imports nothing but the standard library and `sandbox/seccomp.py`.

Two things are kept apart:

- **What protects the host** is decided by the kernel, or by the warden on its own copy of a call's arguments. Landlock
  (`landlock.py`) says which files can be opened. The filter (`calls.py`) refuses calls, or stops them for the warden.
  The warden itself changes modes and times (`attributes.py`), binds and connects sockets (`network.py`), and checks
  whom a signal is for (`processes.py`).
- **What makes a run feel at home** is `view.py`, `paths.py` and `procfs.py`. They rewrite paths so that a run finds
  the layout that bubblewrap would mount. A run that gets around them only meets Landlock.

Stopping every call that has a path is slow. So a server may be "hurried": its runs use the host's own paths, and only
the calls that protect the host or that make files are stopped.

`tracing.py` has the mechanics of stopping a call, `tree.py` stands in for an overlay, and `disk.py` for a sized tmpfs.
`main.py` starts the server, and opens and closes each `run.py` when `guest/mendgym_warded.py` asks.
"""

CHANNEL = 20
"""The descriptor on which the server talks to the warden."""
