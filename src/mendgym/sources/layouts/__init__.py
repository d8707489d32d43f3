"""Other projects' task rows. Each layout has a module, which puts a row of that layout into our columns."""

from collections.abc import Callable
from typing import NamedTuple

from mendgym.formats.versions import TASK
from mendgym.sources.clones import Clones
from mendgym.sources.layouts import (
    multi_swe,
    multilingual,
    nemo_gym,
    prime_rl,
    r2e_gym,
    swe_live,
    swe_pro,
    swe_rebench,
    swe_smith,
    timemachine,
)
from mendgym.sources.layouts.parts import Row, without_doctests
from mendgym.task import Task


class Layout(NamedTuple):
    fits: Callable[[Row], bool]
    in_our_columns: Callable[[Row], Row]
    """Raises `ValueError` with the cause if the row is damaged, or its fix cannot be told."""
    at_its_base: Callable[[Task, Clones], Task] = lambda task, clones: task
    """For a set whose base tree is not simply `base_commit`."""


LAYOUTS = {
    "SWE-smith": Layout(swe_smith.fits, swe_smith.in_our_columns, swe_smith.at_its_branch),
    "TimeMachine-bench": Layout(timemachine.fits, timemachine.in_our_columns, timemachine.set_up),
    "R2E-Gym": Layout(r2e_gym.fits, r2e_gym.in_our_columns),
    "Multi-SWE-bench": Layout(multi_swe.fits, multi_swe.in_our_columns),
    "SWE-bench Pro": Layout(swe_pro.fits, swe_pro.in_our_columns),
    "SWE-rebench V2": Layout(swe_rebench.fits_v2, swe_rebench.in_our_columns),
    "SWE-rebench": Layout(swe_rebench.fits, swe_rebench.in_our_columns),
    "SWE-bench-Live": Layout(swe_live.fits, swe_live.in_our_columns),
    "SWE-bench Multilingual": Layout(multilingual.fits, multilingual.in_our_columns),
    "Nemotron-Cascade": Layout(nemo_gym.fits_cascade, nemo_gym.cascade_in_our_columns),
}


def in_our_columns(row: Row) -> Row:
    """A row of a public set gets its name in `layout`, and is then never converted again."""
    if TASK.has_stamped(row):
        return prime_rl.in_our_columns(row)
    if is_wrapped := nemo_gym.fits(row):
        row = nemo_gym.unwrapped(row)
    name = next((name for name, layout in LAYOUTS.items() if layout.fits(row)), "")
    if name:
        return {**without_doctests(LAYOUTS[name].in_our_columns(row)), "layout": name}
    return {**row, "layout": "NeMo Gym"} if is_wrapped else prime_rl.in_our_columns(row)
