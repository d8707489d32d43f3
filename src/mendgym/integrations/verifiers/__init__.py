"""Tasksets for verifiers v1 and prime-rl, which find them as the top-level modules `mendgym_*`."""

from importlib.util import find_spec

from mendgym.errors import MissingExtraError

if not find_spec("verifiers"):
    raise MissingExtraError.of("verifiers", "Loading a taskset")
