"""Do injected tasks teach repair? The recipe repos-cpu, measured on unseen repositories and on bugs that people wrote.

CLONES holds a clone of each repository below, and of jkoppel/QuixBugs, in a folder of its own name. The same command
resumes, and once the run is done it only prints the table. To choose settings, pass --validation.
"""

import subprocess
import sys

import human_bugs
from corpus import print_table
from training import EXAMPLES, absolute, arguments, mendgym, paired, seconds, with_interval

from mendgym.runs.scoring import read_scores
from mendgym.train.adapters import load_tokenizer
from mendgym.train.config import load_config
from mendgym.train.evaluation import stored_scores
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
HUMAN = ("quixbugs", "mined")
CORES = 2


def clones(options, commits):
    for name, commit in commits.items():
        head = subprocess.run(["git", "-C", options.clones / name, "rev-parse", "HEAD"], capture_output=True, text=True)
        if not head.stdout.startswith(commit):
            sys.exit(f"{options.clones / name} must be a clone at {commit}.")
    return [options.clones / name for name in commits]


def train(options, name, held_out, *settings):
    repos = "--repos", *clones(options, TRAIN), "--held-out", *clones(options, held_out)
    overrides = (f"--set={one}" for one in (*settings, *options.set))
    mendgym(options.output, name, "train", RECIPE, *repos, "-o", options.output / name, *overrides, cores=CORES)
    return options.output / name


def make_human_bugs(options):
    output, config = options.output, load_config(RECIPE, ['inject.repos=["any"]'])
    output.mkdir(parents=True, exist_ok=True)
    if not (output / "quixbugs.jsonl").exists():
        human_bugs.quixbugs(options.clones / "QuixBugs", output / "quixbugs-repository", output / "quixbugs.jsonl")
    candidates, small = output / "candidates.jsonl", output / "small-candidates.jsonl"
    mendgym(output, "mining", "mine", *clones(options, MINED), *MINING.split(), "-o", candidates)
    if not small.exists():
        count = Template(load_tokenizer(config.model.name), {}).count_tokens
        limits = config.model.prompt_tokens, config.repair.reply_tokens
        human_bugs.small_fixes(candidates, small, count, *limits)
    mendgym(output, "validating", "validate", small, "--build", "--repeats=1", "--resume", "-o", output / "mined.jsonl")
    return [str(output / f"{name}.jsonl") for name in HUMAN]


def print_results(run):
    lines = []
    for name, paths in stored_scores(run).items():
        stages = [{score.row["instance_id"]: score.row for score in read_scores(path)} for path in paths]
        base, warm, grpo = stages
        rates = (sum(row["outcome"] == "resolved" for row in stage.values()) / len(stage) for stage in stages)
        shares = (with_interval(rate, len(base)) for rate in rates)
        lines.append([name, len(base), *shares, paired(grpo, base), paired(grpo, warm)])
    print_table(
        ["Set", "Tasks", "Base", "Warm start", "GRPO", "GRPO against the base", "against the warm start"], lines
    )
    print(f"{seconds(run) / 60:.0f} minutes of training.")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("clones", metavar="CLONES", type=absolute)
    parser.add_argument("--validation", action="store_true", help="measure on the validation repositories instead")
    options = parser.parse_args()
    if options.validation:
        print_results(train(options, "validation", VALIDATION))
    else:
        print_results(train(options, "test", TEST, f"evaluation.tasks={make_human_bugs(options)!r}"))
