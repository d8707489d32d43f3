"""Run a patch that passed once more, against tests that no honest patch can pass."""
