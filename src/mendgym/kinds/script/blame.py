"""Tell a failure of a script's surroundings, which only its user can mend, from a bug. And how far a script got."""

import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from mendgym.errors import DataError
from mendgym.kinds.script.fingerprint import TrainingRun
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text

_MISSING_PACKAGE = re.compile(r"No module named '(\w+)'|requires the `?([\w-]+)`? library|pip install '?([\w-]+)")
_REMEDIES = {
    r"couldn't connect|Couldn't reach|[Oo]ffline ?[Mm]ode|LocalEntryNotFound|ConnectionError|ConnectError|URLError"
    r"|gaierror|Network is unreachable|nltk\.download": (
        "It needs something from the network, which the sandbox does not have. Fetch the model or data set once, for "
        "example with `hf download NAME`, under the very name that the script uses. If it uploads, switch that off."
    ),
    r"CUDA|NVIDIA driver|support bf16/gpu|requires a GPU|only be used on .* devices|\bmps\b.* (not|device)": (
        "It needs a GPU, and the sandbox has none. Let the script fall back to the CPU when "
        "torch.cuda.is_available() is false, and pass the arguments that switch fp16 and bf16 off."
    ),
    r"MemoryError|[Cc]an(no|')t allocate|not enough memory|bad_alloc|exit code 137": (
        "It ran out of memory. Raise --memory-mb, or pass arguments for a smaller model."
    ),
    r"No space left on device|File too large|exit code 153|file write failed": "It ran out of disk. Raise --disk-mb.",
    r"Read-only file system|PermissionError": (
        "It uses a path outside its own folder, which the sandbox does not allow. Give it a relative path."
    ),
    r"error: the following arguments are required": "It needs arguments. Give them after `--`.",
}
_WORD = re.compile(r"[\w./-]{3,}")


class SurroundingsError(DataError):
    """The script cannot run here, for a reason that no patch should mend."""


def remedy_for(run: TrainingRun, *, packages_are_wanted: bool = True) -> str:
    """Empty if the failure may be a bug."""
    said = run.failure if not run.raised else run.message
    if run.timed_out:
        return "It ran out of time. Raise --timeout, or pass arguments for less data."
    if remedy := next((remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, said)), ""):
        return remedy
    if "FileNotFoundError" in said:
        written = {os.path.dirname(path) for path in run.ending.get("files", ())} - {""}
        if any(os.path.dirname(os.path.normpath(path)) in written for path in re.findall(r"'([^']+)'", said)):
            return ""  # a library may now save under another name
        return "A file that it reads is missing. Put it beside the script, or pass its folder with --mount."
    package = _MISSING_PACKAGE.search(said) if re.search("ImportError|ModuleNotFoundError", said) else None
    name = next(filter(None, package.groups())) if package else ""
    if packages_are_wanted and name and name not in sys.stdlib_module_names:
        return (
            f"It needs {name}, which is not installed. Install it, or name your own environment with --python. "
            "If the script should do without it, say so with --issue."
        )
    return ""


class Patched(NamedTuple):
    """A project's files before a patch, and those that it changes."""

    before: Mapping[str, str]
    after: Mapping[str, str]

    def causes(self, run: TrainingRun) -> bool:
        """Whether the failure names something that only the patch has, or lies on a line that it wrote."""
        old_words = {word for path in self.after for word in _WORD.findall(self.before.get(path, ""))}
        new_words = {word for text in self.after.values() for word in _WORD.findall(text)} - old_words
        if run.timed_out:
            return bool(new_words & {"while", "time.sleep", "sleep"})
        parts = {part for word in new_words for part in (word, *word.split("."))} - old_words
        is_named = any(len(part) > 2 and re.search(rf"(?i)\b{re.escape(part)}\b", run.message) for part in parts)
        return is_named or any(self._place(*frame)[1] for frame in run.frames[-1:] if not run.evidence.wrong)

    def reached(self, run: TrainingRun, today: TrainingRun) -> tuple[int, ...]:
        """More for a run that failed later: by its steps, then by its place in the files as they were."""
        added = self._added_mentions(run.evidence.wrong) if run.evidence.wrong != today.evidence.wrong else 0
        if added < 0 and run.error.startswith("NameError"):  # deleting the failing line only puts the failure off
            return ()
        path, last = run.frames[-1] if run.frames else ("", 0)
        blamed = next((line for line in run.evidence.lines if line >= last), last)
        places = [self._place(*frame)[0] for frame in (*run.frames, (path, blamed))]
        is_another_failure = run.error != today.error and not self.causes(run) and added <= 0
        return len(run.steps), *places, is_another_failure

    def _added_mentions(self, name: str) -> int:
        word = re.compile(rf"\b{re.escape(name)}\b")
        counts = (
            len(word.findall(text)) - len(word.findall(self.before.get(at, ""))) for at, text in self.after.items()
        )
        return sum(counts) if name else 0

    def _place(self, path: str, line: int) -> tuple[int, bool]:
        """Where a line was before the patch, or else the first line that it replaces; and whether it is new."""
        if path not in self.after:
            return line, False
        shift = 0
        for block in changed_blocks(Text.of(self.before.get(path, "")).lines, Text.of(self.after[path]).lines):
            if block.new_start < line <= block.new_end:
                return min(block.old_start + line - block.new_start, max(block.old_end, block.old_start + 1)), True
            if block.new_end < line:
                shift = block.old_end - block.new_end
        return line + shift, False
