"""Run a script as its task or its user set it up, and report what it did and where it failed.

With arguments, `STEPS SCRIPT...`, it is a workspace's `short-run`, and reports nothing.
"""

import builtins
import os
import random
import sys
import traceback
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, Callable, Dict, List

import mendgym_calls
import mendgym_cutting
import mendgym_evidence
import mendgym_hub
import mendgym_launch
import mendgym_release
import mendgym_report
import mendgym_rewriting

_WATCHED = {
    "transformers": ("Trainer", "TrainingArguments", "PreTrainedTokenizerBase", "PreTrainedModel"),
    "datasets": ("Dataset",),
    "trl": ("SFTTrainer", "SFTConfig"),
    "torch": ("autograd",),
    "torch.nn": ("Module",),
    "mendgym_training": ("Probe",),
}


def _run(argv: List[str], main: ModuleType, on_error: Callable[[str], object] = str) -> int:
    def execute(path: str) -> None:
        vars(main).update(__file__=path, __builtins__=builtins)
        sys.modules["__main__"] = main
        with open(path, "rb") as file:
            code = SourceFileLoader("__main__", path).source_to_code(file.read(), path)
        exec(code, vars(main))

    sys.path[0] = os.path.dirname(os.path.abspath(argv[0]))
    return mendgym_launch.run_script(argv, on_error, execute)


def _watch_training(job: Dict[str, Any], report: mendgym_report.Report) -> Any:
    """None if this interpreter has no torch, which the script will then be the first to say."""
    try:
        import mendgym_training
    except ModuleNotFoundError:
        return None
    probe = mendgym_training.Probe(report, job.pop("seed"))
    probe.install(is_steady=job["steady"], looks_around=job["looks_around"])
    if job["steps"]:
        mendgym_cutting.install(job["steps"], lambda length: report.send(planned=length))
    return probe


def _own_lines(error: Any) -> str:
    """The project's frames, outermost first."""
    frames = [(os.path.relpath(frame.filename), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    return "\n".join(f"{path}:{line}" for path, line in frames if not path.startswith("..") and os.path.isfile(path))


def report_a_run() -> int:
    job, report = mendgym_report.start()
    mendgym_hub.link_caches()
    random.seed(0)  # a script without a seed of its own must still do the same thing twice
    probe = _watch_training(job, report) if job["uses_torch"] else None
    calls = mendgym_calls.install(job["argv"][0]) if job["lists_calls"] else None
    mendgym_release.install(job.pop("release"))  # the script could read it in this frame
    mendgym_rewriting.install()
    for library, names in _WATCHED.items():
        loaded = vars(sys.modules[library]) if library in sys.modules else {}
        report.watch(*(loaded[name] for name in names if name in loaded))
    main, failures = ModuleType("__main__"), []

    def on_error(trace: str) -> None:
        failures.append(sys.exc_info()[1])
        report.send(error=trace, frames=_own_lines(failures[0]))

    status = _run(job["argv"], main, on_error)
    report.check()
    if probe:
        probe.finish()
    if calls is not None:
        report.send(calls=calls)
    report.send(finished=True)
    if job["looks_around"]:
        report.send(evidence=mendgym_evidence.gather(failures[0] if failures else None, job["argv"][0], vars(main)))
    return status


def short_run() -> int:
    mendgym_cutting.install(int(sys.argv[1]), str)
    mendgym_rewriting.install()
    return _run(sys.argv[2:], ModuleType("__main__"))


if __name__ == "__main__":
    sys.exit(short_run() if sys.argv[1:] else report_a_run())
