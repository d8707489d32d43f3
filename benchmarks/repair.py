"""Do injected tasks teach repair? The recipe repos-cpu, measured on unseen repositories and on bugs that people wrote.

CLONES holds a clone of each repository below, and of jkoppel/QuixBugs, in a folder of its own name. Each run takes one
core. The same command resumes, and once the runs are done it only prints the tables.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import human_bugs
from corpus import print_table
from training import EXAMPLES, arguments, mendgym, on_all_cores, paired, seconds, with_interval

from mendgym.runs.scoring import read_scores
from mendgym.train.adapters import load_tokenizer
from mendgym.train.config import load_config
from mendgym.train.evaluation import scores_path
from mendgym.train.template import Template

RECIPE = EXAMPLES / "repos-cpu.toml"
# Each with the commit that was measured.
TRAIN = {
    "boltons": "967864f", "tomlkit": "d8ed1e3", "sqlparse": "60cdc64", "marshmallow": "341b927", "jinja": "5ef7011",
    "toolz": "568c2b8", "click": "2c8cd3a", "funcy": "70fb6e8", "python-sortedcontainers": "3ac3586",
    "pyrsistent": "0c0b7ae", "furl": "7c23332", "voluptuous": "87825d6",
}  # fmt: skip
VALIDATION = {"cachetools": "28d4506", "prettytable": "190af19"}
TEST = {
    "tinydb": "2283a2b", "humanize": "c3a124c", "python-dotenv": "bca6644", "flask": "2ac8988", "attrs": "c1dc5dc",
    "tenacity": "c650fb4",
}  # fmt: skip
MINED = TEST | {"starlette": "cb8f84f"}
MINING = "--max-files 1 --max-lines 4 --since 2020-01-01 --resume"
STAGES = ("base", "warm", "grpo")
SETS = ("injected", "quixbugs", "mined")


def clones(options, commits):
    for name, commit in commits.items():
        head = subprocess.run(["git", "-C", options.clones / name, "rev-parse", "HEAD"], capture_output=True, text=True)
        if not head.stdout.startswith(commit):
            sys.exit(f"{options.clones / name} must be a clone at {commit}.")
    return [options.clones / name for name in commits]


def train(options, name, held_out, *settings, trained_on=TRAIN, flags=()):
    """Every run starts with the tasks that the run called `shared` has made."""
    folder, shared = options.output / name, options.output / "shared/tasks"
    if name != "shared" and not (folder / "tasks").exists():
        shutil.copytree(shared, folder / "tasks")
    repos = "--repos", *clones(options, trained_on), "--held-out", *clones(options, held_out)
    overrides = (f"--set={one}" for one in (*settings, *options.set))
    mendgym(options.output, name, "train", RECIPE, *repos, "-o", folder, *overrides, *flags)


def make_human_bugs(options):
    output, config = options.output, load_config(RECIPE, ['inject.repos=["any"]'])
    if not (output / "quixbugs.jsonl").exists():
        human_bugs.quixbugs(options.clones / "QuixBugs", output / "quixbugs-repository", output / "quixbugs.jsonl")
    candidates, small = output / "candidates.jsonl", output / "small-candidates.jsonl"
    mendgym(output, "mining", "mine", *clones(options, MINED), *MINING.split(), "-o", candidates)
    if not small.exists():
        count = Template(load_tokenizer(config.model.name), {}).count_tokens
        limits = config.model.prompt_tokens, config.repair.reply_tokens
        human_bugs.small_fixes(candidates, small, count, *limits)
    mendgym(output, "validating", "validate", small, "--build", "--repeats=1", "--resume", "-o", output / "mined.jsonl")


def learn(options):
    """In two runs, so that the warm start's adapter is kept. Only the validation repositories are looked at."""
    quiet = "evaluation.base=false"
    train(options, "warm", VALIDATION, quiet, "rounds=0")
    train(options, "grpo", VALIDATION, quiet, "warm_start.repair_share=0", adapters_of(options, "warm"))


def adapters_of(options, name):
    return f"warm_start.adapters={options.output / name / 'adapters'}"


def measure(options, stage):
    """Nothing is trained, so one repository stands in for those that a recipe must name."""
    human = [str(options.output / f"{name}.jsonl") for name in SETS[1:]]
    start = [] if stage == "base" else [adapters_of(options, stage)]
    settings = "rounds=0", "warm_start.repair_share=0", f"evaluation.tasks={human!r}", *start
    train(options, f"test-{stage}", TEST, *settings, trained_on={"toolz": TRAIN["toolz"]})


def print_results(output):
    def rows(stage, names):
        paths = (scores_path(output / f"test-{stage}", name, "base") for name in names)
        return {score.row["instance_id"]: score.row for path in paths for score in read_scores(path)}

    lines = []
    for names in (*([name] for name in SETS), SETS[1:]):
        base, warm, grpo = found = [rows(stage, names) for stage in STAGES]
        rates = (sum(row["outcome"] == "resolved" for row in stage.values()) / len(stage) for stage in found)
        shares = (with_interval(rate, len(base)) for rate in rates)
        lines.append([" and ".join(names), len(base), *shares, paired(grpo, base), paired(grpo, warm)])
    print_table(
        ["Set", "Tasks", "Base", "Warm start", "GRPO", "GRPO against the base", "against the warm start"], lines
    )
    print(*(f"{name}: {seconds(output / name) / 60:.0f} minutes of training." for name in STAGES[1:]))


if __name__ == "__main__":
    parser = arguments(__doc__, ["learn", *STAGES])
    parser.add_argument("clones", metavar="CLONES", type=lambda name: Path(name).resolve())
    options = parser.parse_args()
    train(options, "shared", VALIDATION | TEST, flags=["--dry-run"])
    make_human_bugs(options)
    if "learn" in options.runs:
        learn(options)
    on_all_cores(lambda stage: measure(options, stage), [stage for stage in STAGES if stage in options.runs])
    if all((options.output / f"test-{stage}.done").exists() for stage in STAGES):
        print_results(options.output)
