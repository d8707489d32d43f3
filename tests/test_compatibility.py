"""What the user docs show must keep working. A pin goes only with its upgrade step in CHANGELOG.md."""

import inspect
import re
import subprocess
import sys

import pytest
from support import mendgym, user_docs

import mendgym as package
from mendgym import drift
from mendgym.integrations import trl, verl

# Each public name, with the parameters that the docs show. None pins the name alone.
PUBLIC = {
    package: {
        "apply_reply": "files reply strict",
        "connect": "address token arguments",
        "load_tasks": "path clones",
        "run_harness": "task harness endpoint grader sampling turns episode_tokens episode_timeout context_tokens",
        "Endpoint": "base_url model key api headers",
        "Harness": "command name npm pypi as_of needs_node env files own_files",
        "Trajectory": "turns ending exit_code output",
        "Turn": "messages tools reply error finish_reason prompt_tokens completion_tokens seconds prompt_ids reply_ids logprobs parent removed",
        "TokenSequence": "ids mask logprobs turns",
        "score": "task reply shaping",
        "score_baseline": "name task reply",
        "repair_prompt": "task max_tokens count_tokens",
        "Grader": "sandbox python image mounts limits rules shaping strict run baseline all_tests wider_budget build settings",
        "Limits": "timeout_s memory_mb processes disk_mb output_bytes",
        "Shaping": "power exact_bonus format_penalty repair_cost",
        "Runtime": "runner command targets report protected python image workdir as_of packages setup version lock build_lock tools_version before env mounts timeout_s memory_mb disk_mb processes beside",
        "Task": "id statement gold extra",
        "Verdict": "outcome similarity reward detail parts repairs patch from_diffs results violations output audit suspicions listed_outcome reward_version",
        "CommandResult": "exit_code output timed_out",
        "Repair": "kind path detail",
        "Result": "id status message",
        **dict.fromkeys(["Applied", "DataError", "MendgymError", "Outcome", "PatchError", "Workspace"]),
    },
    drift: {
        "Curriculum": "categories",
        "Invalid": "reason detail",
        "Lab": "suffix side changes release_notes",
        "Primitive": "name category parameters effect edit",
        "generator_prompt": "script category versions",
        "generator_rewards": "results solve_rates recent formula",
        "register": "primitive",
        "repair_prompt": "task evidence",
        "scripts": "split",
    },
    trl: {"dataset": "tasks clones max_tokens chat compact evidence agent", "Reward": "workers settings"},
    verl: {"compute_score": "data_source solution_str ground_truth extra_info kwargs"},
}
COMMANDS = "apply bundle cache collect compare doctor drift examples export filter inject mine prompt report score serve solve split statements stats train validate"


def test_the_commands():
    assert {*COMMANDS.split()} <= {*mendgym("--help").stdout.split()}


def test_the_exported_names_are_the_pinned_ones_and_the_docs_show_each():
    shown = set(re.findall(r"(?<=[.`])\w+", user_docs()))
    for module, names in PUBLIC.items():
        assert names.keys() == set(module.__all__)
        assert names.keys() - shown == set()


def still_takes(function, released):
    """Whether every call that the released parameters allowed still works: new ones are optional, and displace none."""
    now = inspect.signature(function).parameters
    by_place = [name for name, p in now.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    old_by_place = [name for name in released if name in by_place]
    new = [p for name, p in now.items() if name not in released]
    return (
        now.keys() >= set(released)
        and by_place[: len(old_by_place)] == old_by_place
        and all(p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in new)
    )


def test_the_public_names_and_their_parameters():
    for module, names in PUBLIC.items():
        for name, parameters in names.items():
            assert parameters is None or still_takes(getattr(module, name), parameters.split()), name


def test_the_public_methods_and_their_parameters():
    methods = {
        package.Grader.grade: "self task reply cut_off",
        package.Grader.workspace: "self task",
        package.Workspace.run: "self command timeout_s",
        package.Workspace.diff: "self",
        package.Workspace.grade: "self",
        package.Trajectory.sequences: "self",
        package.Verdict.from_row: "row",
        drift.Lab.inject: "self script reply category",
        drift.Lab.read: "self path arguments",
        drift.Curriculum.next_category: "self",
        drift.Curriculum.record: "self category solve_rate",
        drift.Curriculum.save: "self path",
        drift.Curriculum.load: "path",
        trl.Reward.shells: "self limits",
    }
    assert [method for method, parameters in methods.items() if not still_takes(method, parameters.split())] == []


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda a, b, c=0, *, d=0: 0, True),
        (lambda a, *, new=0, b: 0, True),
        (lambda a: 0, False),
        (lambda b, a: 0, False),
        (lambda a, new=0, b=0: 0, False),
        (lambda a, b, *, new: 0, False),
    ],
    ids=["more", "a keyword between", "removed", "reordered", "displaced", "required"],
)
def test_what_counts_as_a_break(function, is_compatible):
    assert still_takes(function, ["a", "b"]) is is_compatible


def test_importing_loads_nothing_heavy():
    code = "import sys, mendgym.drift, mendgym.cli.solve, mendgym.cli.export, mendgym.cli.serve, mendgym.cli.report, mendgym.cli.train, mendgym.integrations.trl; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "datasets", "pyarrow", "ray", "openenv", "openai", "httpx", "tenacity"} & set(
        loaded
    )
