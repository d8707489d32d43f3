"""Does memory matter? Train with retry prompts on scripts with two faults, then try each memory setting.

The episodes are the solver's own. They are driven from here so that the model can answer all tasks in one batch.
"""

import json
import os

from corpus import print_table
from training import ONE_CORE, REPAIR, arguments, generated, small_warm_start, train, with_interval

import mendgym
from mendgym.drift import repair_prompt
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.rollout import Request, completion_of
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.kinds import problem_of
from mendgym.prompts.memory import MEMORIES, feedback
from mendgym.runs.comparison import sign_test
from mendgym.train.config import load_config

ATTEMPTS = 3
SETTINGS = [
    *("model.prompt_tokens=500", "repair.reply_tokens=128", "repair.reward=tests", "repair.retry_share=0.6"),
    *("repair.groups=10", "rounds=6", "warm_start.repair=480", "shaping.format_penalty=0.25"),
]


def sampler(options, settings):
    from mendgym.train.adapters import load_tokenizer
    from mendgym.train.learner import Learner
    from mendgym.train.template import Template
    from mendgym.train.trl_options import trl_options

    config = load_config(REPAIR, [*settings, *options.set, f"warm_start.adapters={options.output}/retries/adapters"])
    trl = trl_options(config, options.output)
    learner = Learner(config, trl, Template(load_tokenizer(config.model.name), trl.chat_template_kwargs or {}))

    def sample(prompts, seed):
        return [completion_of(turn) for turn in learner.sample("repair", [*map(Request, prompts)], seed)]

    return sample, config.model.prompt_tokens


def try_all(tasks, memory, first_replies, grader, sample, budget):
    """By task: whether the last reply repairs it, the second prompt, and whether each retry was a repeat."""
    rules = EpisodeSettings(compact=True, memory=memory, prompt_tokens=budget)
    episodes = {task: UngradedEpisode(problem_of(task), grader, rules) for task in tasks}
    found, replies = {task.id: {"second": None} for task in tasks}, dict(zip(tasks, first_replies, strict=True))
    while replies:
        going_on = []
        for task, reply in replies.items():
            attempt = episodes[task].try_reply(reply)
            if feedback(attempt) and attempt.number < ATTEMPTS:
                going_on.append(task)
                continue
            found[task.id]["resolved"] = grader.grade(task, reply.text, cut_off=reply.cut_off).outcome == "resolved"
            found[task.id]["repeats"] = [bool(attempt.repeats) for attempt in episodes[task].attempts[1:]]
        prompts = [episodes[task].prompt(budget) for task in going_on]
        for task, prompt in zip(going_on, prompts, strict=True):
            found[task.id]["second"] = found[task.id]["second"] or prompt
        replies = (
            dict(zip(going_on, sample(prompts, seed=f"{len(episodes[going_on[0]].attempts)}"), strict=True))
            if going_on
            else {}
        )
    return found


def compare(options, settings, held_out):
    """The first attempt is greedy, and the same for all. Retries are sampled, or without memory they would repeat."""
    tasks, (sample, budget) = list(mendgym.load_tasks(held_out)), sampler(options, settings)
    first = sample([[{"role": "user", "content": repair_prompt(t, compact=True)}] for t in tasks], seed=None)
    with mendgym.Grader() as grader:
        for memory in MEMORIES:
            if not (path := options.output / f"retries-{memory}.json").exists():
                path.write_text(json.dumps(try_all(tasks, memory, first, grader, sample, budget)))


def print_results(output):
    runs, lines = {memory: json.loads((output / f"retries-{memory}.json").read_text()) for memory in MEMORIES}, []
    solved = {memory: {task for task, found in run.items() if found["resolved"]} for memory, run in runs.items()}
    for memory, run in runs.items():
        wins, losses = len(solved["full"] - solved[memory]), len(solved[memory] - solved["full"])
        repeats = [repeat for found in run.values() for repeat in found["repeats"]]
        differ = [found["second"] != runs["full"][task]["second"] for task, found in run.items() if found["second"]]
        lines.append(
            [
                *(memory, with_interval(len(solved[memory]) / len(run), len(run))),
                f"{wins} to {losses} (p = {sign_test(wins, losses):.1g})",
                *(f"{sum(flags)} of {len(flags)}" for flags in (repeats, differ)),
            ]
        )
    print_table(
        ["Memory", "Repaired (95%)", "Full is better, to worse", "Retries that repeat", "Prompts unlike full's"], lines
    )


if __name__ == "__main__":
    options = arguments(__doc__, ["tasks", "train", "compare"]).parse_args()
    os.environ.update(ONE_CORE)
    if options.runs:
        trained_on = generated(options.output, "two-train", "--changes=2", "-n320")
        held_out = generated(options.output, "two-test", "--changes=2", "--split=test", "--seed=1", "-n100")
        settings = [*SETTINGS, f"repair.tasks=['{trained_on}']"]
    if "train" in options.runs:
        train(options, "retries", REPAIR, *settings, small_warm_start(options))
    if "compare" in options.runs:
        compare(options, settings, held_out)
    if (options.output / "retries-full.json").exists():
        print_results(options.output)
