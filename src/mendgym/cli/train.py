"""mendgym train"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from mendgym.cli import display, flags
from mendgym.errors import DataError
from mendgym.runs.output import Event
from mendgym.train.config import load_config
from mendgym.train.run import train

_ROUND_FIGURES = {
    "repair/reward": "reward {:.2f}",
    "repair/applied": "applied {:.0%}",
    "repair/resolved": "resolved {:.0%}",
    "drift/valid": "valid proposals {:.0%}",
}
_HELD_OUT_FIGURES = ("reward", "applied", "resolved", "outcome/cheated", "similarity", "valid", "distinct")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG.toml")
    flags.add_run_folder(parser, "a folder for the adapters, checkpoints and log", required=False)
    flags.add_list(parser, "--set", "KEY=VALUE", "override a setting, as in seed=1")
    flags.add_flag(parser, "--dry-run", "check the settings, the data and the sandbox, and stop")
    flags.add_workers(parser)


def run(options: argparse.Namespace) -> int:
    config = load_config(options.config, options.set)
    if not (options.output or options.dry_run):
        raise DataError("give the run's folder with -o.")
    with ExitStack() as stack:
        folder = options.output or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if train(config, folder, options.workers, _show, dry=options.dry_run):
            print("The run is ready to start." if options.dry_run else f"The adapters are in {folder / 'adapters'}.")
    return 0


def _show(event: Event) -> None:
    metrics = event.get("metrics", {})
    if event["kind"] == "preparing":
        text = "Checking the sandbox and the tasks."
        if event["self_play"]:
            text += " Drift tasks are made once, at about three a second on each core."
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
