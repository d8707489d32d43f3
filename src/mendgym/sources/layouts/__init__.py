"""Other projects' task rows. Each layout has a module, which puts a row of that layout into our columns."""

from collections.abc import Callable, Mapping
from typing import Any

from mendgym.sources.layouts import prime_rl

# Each leaves a row of another layout as it is, and raises `ValueError` with the cause if its own is damaged.
LAYOUTS: dict[str, Callable[[Mapping[str, Any]], Mapping[str, Any]]] = {"prime-rl": prime_rl.in_our_columns}
