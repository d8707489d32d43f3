"""Measure which lines a Rust test reaches, with rustc's instrumentation and LLVM's tools."""

import glob
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from typing import Dict, List, Optional


class Profiler:
    def __init__(self, tools: str) -> None:
        """From now on, Cargo instruments the project's own crates. `tools` has `{}` for a tool's name."""
        self._tools, self._folder = tools, tempfile.mkdtemp()
        wrapper = os.path.join(self._folder, "rustc")
        with open(wrapper, "w") as file:
            file.write('#!/bin/sh\nexec "$@" -Cinstrument-coverage\n')
        os.chmod(wrapper, 0o755)
        os.environ.update(RUSTC_WORKSPACE_WRAPPER=wrapper, LLVM_PROFILE_FILE=f"{self._folder}/%p.profraw")

    @classmethod
    def start(cls) -> "Optional[Profiler]":
        """None unless the tools of rustc's own version of LLVM are there: rustup's, or the system's."""
        root, about = (_printed(["rustc", flag]) for flag in ("--print=sysroot", "-vV"))
        folders = glob.glob(f"{glob.escape(root.strip())}/lib/rustlib/*/bin")
        places = [folder + "/{}" for folder in folders]
        places += ["{}-" + major for major in re.findall(r"LLVM version: (\d+)", about)]
        return next((cls(place) for place in places if shutil.which(place.format("llvm-cov"))), None)

    def forget(self) -> None:
        for path in self._profiles():
            os.remove(path)

    def lines_of(self, program: str) -> Optional[Dict[str, List[int]]]:
        """By file, the lines that the program has run since `forget`. None if it left no profile."""
        merged = f"{self._folder}/merged"
        if subprocess.call([self._tools.format("llvm-profdata"), "merge", "-sparse", "-o", merged, *self._profiles()]):
            return None
        options = "-format=lcov", "-skip-functions", f"-instr-profile={merged}"
        lines: Dict[str, List[int]] = defaultdict(list)
        for record in _printed([self._tools.format("llvm-cov"), "export", *options, program]).split("SF:")[1:]:
            lines[record.partition("\n")[0]] += map(int, re.findall(r"(?m)^DA:(\d+),[1-9]", record))
        return lines or None

    def _profiles(self) -> List[str]:
        return glob.glob(f"{self._folder}/*.profraw")


def _printed(argv: List[str]) -> str:
    return os.fsdecode(subprocess.run(argv, stdout=subprocess.PIPE).stdout)
