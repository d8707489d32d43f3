"""Run untrusted code in a fresh tree, with limits.

Callers describe a run with the types in `model.py`, and give it to an `Executor`. That opens one of the `backends/`,
which starts the server in `guest/`, and `client.py` talks to that server. Callers never ask which back end they have,
but read its `Capabilities`.

What to run, and what its output means, belongs to toolchains/. The folders that a tree is made of belong to store/.
"""
