"""Run `relay.cjs` on the host while a package manager works in the sandbox."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mendgym.encoding import decode
from mendgym.forking import spawn
from mendgym.store.cache import entry, staging
from mendgym.toolchains.building import Build
from mendgym.toolchains.installed import Tools
from mendgym.toolchains.model import BuildError
from mendgym.trees.git import git_environment

_PROGRAM = Path(__file__).with_suffix(".cjs")


def find_npm(tools: Tools) -> Path:
    """Its main script."""
    if not (npm := shutil.which("npm", path=tools.programs) or shutil.which("npm")):
        raise BuildError("These tests need `npm`, which is not on PATH. It comes with Node.js.")
    return Path(npm).resolve()


@contextmanager
def relaying(build: Build, tools: Tools, sockets: Path, manifests: Iterable[str]) -> Iterator[dict[str, str]]:
    """Listen in the folder `sockets`, and give npm's settings for the registries. `manifests` may name other URLs."""
    with staging() as scratch, (scratch / "errors").open("w+b") as errors:

        def trouble() -> str:
            return decode((scratch / "errors").read_bytes())

        job = {"npm": find_npm(tools), "cache": entry("downloads", "npm") / "_cacache", "manifests": [*manifests]}
        job |= {"sockets": sockets, "scratch": scratch}
        command, pipe = [str(tools.programs / "node"), str(_PROGRAM)], subprocess.PIPE
        streams = {"stdin": pipe, "stdout": pipe, "stderr": errors}
        with spawn(command, cwd=scratch, env=git_environment(), start_new_session=True, **streams) as relay:
            assert relay.stdin
            assert relay.stdout
            try:
                relay.stdin.write(json.dumps(job, default=str).encode() + b"\n")
                relay.stdin.flush()
                if not (settings := relay.stdout.readline()):
                    raise build.failure(trouble(), "Check your settings for npm")
                yield json.loads(settings)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(relay.pid, signal.SIGKILL)  # with any git that it has started
                build.record(["(what could not be fetched)"], trouble())
