"""Which terms and weights should similarity have, and how well do they rank on a repository that had no say in them?

Each repository is left out in turn. The others choose among all the formulas, and the winner scores the patches of
the one that was left out. A weight of 0 drops its term. The last row of choices, made by all repositories, is the
one that `mendgym.similarity.compare` should hold.
"""

import gzip
import json
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import corpus
import numpy as np
from nonfixes import BLIND_GUESSES, blind_guesses

import mendgym
from mendgym.similarity.compare import FIXED_WEIGHTS, HALF_CREDIT_TOKENS, RANKING_WEIGHTS, WEIGHTS, weighted_product
from mendgym.similarity.gold import prepare_gold

TERMS = (*RANKING_WEIGHTS, "result")
STEPS = (0, 0.25, 0.5, 0.75, 1)
HALF_CREDITS = (30, 60, 120)
# Ranking alone would pay for any edit at the right place, or pay next to nothing for anything but the gold.
BLIND_GUESS_AT_MOST, REAL_FIX_SHOULD_EARN = 0.17, 0.58
LONGEST_DIFF = 30_000  # SWE-RL's formula takes minutes on longer ones
CORPUS, AGENT = "corpus", "shell agent"


class Formula(NamedTuple):
    half_credit: int
    weights: tuple[float, ...]


def measured(task, patch, kind, resolved=False, swe_rl=0.0):
    """One patch's terms. `result`, the share of the gold's new tokens that it has in order, is only a candidate."""
    verdict = mendgym.score(task, patch)
    parts = dict.fromkeys((*WEIGHTS, "sound"), 0.0) | verdict.parts
    length = prepare_gold(task).target.length
    missing = round(HALF_CREDIT_TOKENS / parts["complete"] - HALF_CREDIT_TOKENS) if parts["complete"] else length
    facts = {"kind": kind, "repo": task.repo, "task": task.id, "resolved": resolved, "swe_rl": swe_rl}
    result = 1 - missing / length if length else parts["edit"]
    return parts | facts | {"missing": missing, "result": result, "shipped": verdict.similarity}


def corpus_patches(folder):
    tasks = corpus.tasks(folder)
    for group in corpus.by_task(corpus.rows(folder, "attempts")):
        task = tasks[group[0]["instance_id"]]
        yield from (measured(task, a["model_patch"], CORPUS, a["resolved"], a["swe_rl"]) for a in group)
        yield from (measured(task, reply, name) for name, reply in blind_guesses(task).items())


def agent_patches(folder, clones):
    with gzip.open(folder / "agent-runs.jsonl.gz", "rt", encoding="utf-8") as file:
        runs = {run["instance_id"]: run for run in map(json.loads, file) if len(run["model_patch"]) < LONGEST_DIFF}
    with gzip.open(folder / "tasks.jsonl.gz", "rt", encoding="utf-8") as file, tempfile.TemporaryDirectory() as scratch:
        wanted = Path(scratch, "tasks.jsonl")
        wanted.write_text("".join(line for line in file if json.loads(line)["instance_id"] in runs), encoding="utf-8")
        for task in mendgym.load_tasks(wanted, clones=clones):
            patch, resolved = runs[task.id]["model_patch"], runs[task.id]["resolved"]
            yield measured(task, patch, AGENT, resolved, mendgym.score_baseline("swe-rl", task, patch).reward)


def auc(scores, resolved):
    """The chance that a passing patch outscores a failing one, where a tie counts half."""
    good, bad = scores[resolved], np.sort(scores[~resolved])
    if not (len(good) and len(bad)):
        return float("nan")
    return (np.searchsorted(bad, good, "left") + np.searchsorted(bad, good, "right")).mean() / 2 / len(bad)


class Patches:
    """The measured patches as columns. `among` always marks the patches to be counted."""

    def __init__(self, rows):
        self.columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        self.repo, self.resolved, task = (self.columns[name] for name in ("repo", "resolved", "task"))
        self.of_kind = {kind: self.columns["kind"] == kind for kind in (CORPUS, AGENT, *BLIND_GUESSES)}
        passing, failing = (np.flatnonzero(self.of_kind[CORPUS] & side) for side in (self.resolved, ~self.resolved))
        good, bad = np.nonzero(task[passing, None] == task[failing])
        self._good, self._bad = passing[good], failing[bad]
        in_a_right_file = self.columns["location"] > 0
        self._fixed = weighted_product(self.columns, FIXED_WEIGHTS) * self.columns["sound"] * in_a_right_file

    def scores(self, formula):
        complete = formula.half_credit / (formula.half_credit + self.columns["missing"])
        weights = dict(zip(TERMS, formula.weights, strict=True))
        return self._fixed * weighted_product(self.columns | {"complete": complete}, weights)

    def same_task(self, scores, among):
        return (np.sign(scores[self._good] - scores[self._bad])[among[self._good]].mean() + 1) / 2

    def figures(self, scores, among):
        sets = (among & self.of_kind[kind] for kind in (CORPUS, AGENT))
        in_corpus, by_agent = (auc(scores[some], self.resolved[some]) for some in sets)
        return [in_corpus, self.same_task(scores, among), by_agent]

    def merit(self, scores, among):
        """The sum of the three figures, less what real fixes earn too little. 0 if blind guesses earn too much."""
        if any(scores[among & self.of_kind[name]].mean() > BLIND_GUESS_AT_MOST for name in BLIND_GUESSES):
            return 0.0
        real_fixes = scores[among & self.of_kind[CORPUS] & self.resolved].mean()
        return sum(self.figures(scores, among)) - max(0.0, REAL_FIX_SHOULD_EARN - real_fixes)


def choose(patches, left_out):
    """For each repository, the formula that is best without it."""
    formulas = [Formula(*choice) for choice in product(HALF_CREDITS, product(STEPS, repeat=len(TERMS)))]
    folds = [patches.repo != repo for repo in left_out]
    merits = np.array([[patches.merit(scores, fold) for fold in folds] for scores in map(patches.scores, formulas)])
    return {repo: formulas[best] for repo, best in zip(left_out, merits.argmax(axis=0), strict=True)}


def margin_interval(patches, scores, kind):
    """Of the AUC over SWE-RL's, at 95%, by a bootstrap over tasks."""
    rng, task = np.random.default_rng(0), patches.columns["task"]
    groups = [np.flatnonzero((task == name) & patches.of_kind[kind]) for name in np.unique(task[patches.of_kind[kind]])]
    margins = []
    for _ in range(1_000):
        drawn = np.concatenate([groups[index] for index in rng.integers(len(groups), size=len(groups))])
        ours, theirs = (auc(values[drawn], patches.resolved[drawn]) for values in (scores, patches.columns["swe_rl"]))
        margins.append(ours - theirs)
    return "{:+.3f} to {:+.3f}".format(*np.percentile(margins, [2.5, 97.5]))


def report(patches):
    repos = sorted(set(patches.repo))
    chosen = choose(patches, [*repos, "none"])
    corpus.print_table(
        ["Left out", "Tokens for half of `complete`", *TERMS],
        [[repo, formula.half_credit, *map(str, formula.weights)] for repo, formula in chosen.items()],
    )
    held_out = sum(patches.scores(chosen[repo]) * (patches.repo == repo) for repo in repos)
    swe_rl, everything = patches.columns["swe_rl"], patches.repo != "none"
    rewards = {
        "mendgym, each repository left out": held_out,
        "SWE-RL": swe_rl,
        "as shipped": patches.columns["shipped"],
    }
    lines = [[name, *patches.figures(scores, everything)] for name, scores in rewards.items()]
    intervals = [margin_interval(patches, held_out, kind) for kind in (CORPUS, AGENT)]
    corpus.print_table(
        ["Reward", "Corpus", "Corpus, same task", "Shell agent"],
        [*lines, ["margin (95%)", intervals[0], "", intervals[1]]],
    )
    lines = []
    for repo in repos:
        lines.append([repo])
        for among in (patches.of_kind[kind] & (patches.repo == repo) for kind in (CORPUS, AGENT)):
            lines[-1] += [among.sum(), *(auc(scores[among], patches.resolved[among]) for scores in (held_out, swe_rl))]
    corpus.print_table(["Left out", "Corpus", "mendgym", "SWE-RL", "Shell agent", "mendgym", "SWE-RL"], lines)


def main():
    parser = corpus.arguments(__doc__)
    parser.add_argument("agent", type=Path, help="a folder with tasks.jsonl.gz and agent-runs.jsonl.gz")
    parser.add_argument("clones", nargs="+", help="clones of the repositories of the agent's runs")
    options = parser.parse_args()
    report(Patches([*corpus_patches(options.corpus), *agent_patches(options.agent, options.clones)]))


if __name__ == "__main__":
    main()
