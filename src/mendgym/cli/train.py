"""mendgym train"""

import argparse
import json
import re
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

from mendgym.cli import compare, display, flags
from mendgym.errors import DataError
from mendgym.runs import comparison
from mendgym.runs.output import Event
from mendgym.runs.records import read_records
from mendgym.train.config import load_config
from mendgym.train.evaluation import stored_scores
from mendgym.train.log import started_with
from mendgym.train.run import train

_ROUND_FIGURES = {
    "repair/reward": "reward {:.2f}",
    "repair/applied": "applied {:.0%}",
    "repair/resolved": "resolved {:.0%}",
    "drift/valid": "valid proposals {:.0%}",
}
_HELD_OUT_FIGURES = ("reward", "applied", "resolved", "outcome/cheated", "similarity", "valid", "distinct")


def configure(parser: argparse.ArgumentParser) -> None:
    meaning = "a TOML file, or the name of one of `mendgym examples`, such as repos-cpu or repos-one-gpu"
    parser.add_argument("config", metavar="RECIPE", help=meaning)
    repos = {"--repos": "to inject bugs into and train on", "--held-out": "to measure on, and never train on"}
    for flag, purpose in repos.items():
        meaning = f"clones {purpose}, or files that list them"
        parser.add_argument(flag, type=Path, nargs="+", action="extend", default=[], metavar="REPO", help=meaning)
    flags.add_run_folder(parser, "a folder for the adapters, checkpoints and log", required=False)
    flags.add_list(parser, "--set", "KEY=VALUE", "override a setting, as in seed=1")
    flags.add_flag(parser, "--dry-run", "check the settings, the data and the sandbox, and stop")
    flags.add_workers(parser)


def run(options: argparse.Namespace) -> int:
    overrides = [*options.set, *_naming("inject.repos", options.repos), *_naming("inject.held_out", options.held_out)]
    config = load_config(_recipe(options.config), overrides, options.output and started_with(options.output))
    if not (options.output or options.dry_run):
        raise DataError("give the run's folder with -o.")
    with ExitStack() as stack:
        folder = options.output or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not train(config, folder, options.workers, _show, dry=options.dry_run):
            return 0
    if options.dry_run:
        print("The run is ready to start.")
    else:
        _compare_stages(folder)
        print(f"The adapters are in {folder / 'adapters'}.")
    return 0


def _recipe(name: str) -> Path:
    if Path(name).exists() or not re.fullmatch(r"[\w-]+", name):
        return Path(name)
    bundled = Path(str(files("mendgym_examples") / f"{name}.toml"))
    if not bundled.is_file():
        raise DataError(f"{name} is neither a file nor a bundled recipe. `mendgym examples` copies those out.")
    return bundled


def _naming(key: str, paths: Sequence[Path]) -> list[str]:
    """The override that sets `key` to these paths. Unlike those of a recipe, they start from the current folder."""
    listed = json.dumps([str(path.absolute()) for path in paths], ensure_ascii=False)
    return [f"{key}={listed}"] if paths else []


def _compare_stages(folder: Path) -> None:
    for name, paths in stored_scores(folder).items():
        if len(paths) > 1:
            display.paragraph(f"Held out: {name}, from {paths[0].parent}.")
            compare.show(comparison.compare(*read_records(paths)), by_repository=False)
            print()


def _show(event: Event) -> None:
    metrics = event.get("metrics", {})
    if event["kind"] == "preparing":
        text = "Checking the sandbox and the tasks."
        if event["self_play"]:
            text += " Drift tasks are made once, at about three a second on each core."
    elif event["kind"] == "measuring":
        text = f"{event['repo']}: running its tests, to see which lines they reach."
    elif event["kind"] == "injected":
        text = f"{event['file']} has {display.counted(event['tasks'], 'task')}."
    elif event["kind"] == "checked":
        text = "; ".join(f"{name} {size:,}" for name, size in event["sizes"].items() if size)
        text += "" if event["round"] is None else f". Going on after round {event['round']}."
    elif event["kind"] == "warm_start":
        losses = {name.replace("/", " "): value for name, value in metrics.items() if name.endswith("loss")}
        text = ", ".join(f"{name} {value:.3f}" for name, value in losses.items())
    elif event["kind"] == "round":
        seconds = sum(value for name, value in metrics.items() if name.startswith("seconds/"))
        figures = (form.format(metrics[name]) for name, form in _ROUND_FIGURES.items() if name in metrics)
        text = f"round {event['round']}: {', '.join(figures)} ({seconds:.0f} s)"
    elif event["kind"] == "evaluation":
        shown = (f"{name} {metrics[name]:.2f}" for name in metrics if name.partition("/")[2] in _HELD_OUT_FIGURES)
        text = f"held out, {event['stage']}: {', '.join(shown)}"
    elif event["kind"] == "warning":
        text = f"warning: {event['message']}"
    else:
        return
    display.stderr.print(display.plain(text))
