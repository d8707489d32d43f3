"""Confirm real drift by running each pair on the old stack and on the current one."""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

from mendgym.drift.corpus import REAL, Pair
from mendgym.kinds.script.fingerprint import differences
from mendgym.kinds.script.probe import Probe
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.python.uv import run_uv

OLD_STACK = REAL / "old-stack.txt"


class Certificate(NamedTuple):
    pair: str
    kind: str  # loud or silent; empty if the pair is no task
    note: str


def install_old_stack(pins: Path = OLD_STACK) -> str:
    """A folder with the old libraries. It goes ahead of the current environment, and borrows torch from it."""

    def install(build: Build, folder: Path) -> None:
        # dill decides by this folder's name whether a module is a library.
        wanted = "--no-deps", "--no-build", "--compile-bytecode", "--requirement", str(pins.absolute())
        run_uv(build, "pip", "install", "--python", sys.executable, "--target", str(folder / "site-packages"), *wanted)

    digest = hashlib.sha256(pins.read_bytes() + sys.version.encode()).hexdigest()[:12]
    return str(built("environments", f"stack-{digest}", "the old libraries", install) / "site-packages")


def certify(pair: Pair, old_probe: Probe, probe: Probe, *, approximate: bool = False) -> Certificate:
    """The two probes share a seed. With `approximate`, no repair can give the old losses exactly, and none must."""
    then, now, fixed = old_probe.run(pair.old), probe.run(pair.old), [probe.run(script) for script in pair.fixed]
    for label, run in (("the old script on the old stack", then), *(("a fixed script", run) for run in fixed)):
        if run.failure or not run.steps:
            return Certificate(pair.name, "", f"{label} does not train: {run.error or 'it takes no optimizer step'}")
    if not now.failure and not all(any(differences(now, run)) for run in fixed):
        return Certificate(pair.name, "", "the old script already trains like the fixed one")
    gap = next(differences(fixed[0], then, outputs=False), "")
    if gap and not (approximate and len(fixed[0].steps) == len(then.steps)):
        return Certificate(pair.name, "", f"the fixed script does not restore the old training: {gap}")
    note = now.error or next(differences(now, fixed[0]))
    kind = "loud" if now.failure else "silent"
    return Certificate(pair.name, kind, f"{note} (restored only roughly)" if gap else note)
