"""Each module here has `record()`, which works in the current folder and keeps what it sees with `harness`.

A part must run against any revision, so it uses only the command line and the names in the user documentation.
"""
