"""The ways to isolate a run, each in a module of its own."""
