"""What is wrong with the whole set-up is said once, before the work starts."""

import os
import shutil

import pytest
from loopback import in_turn, model_server
from support import EXAMPLES, mendgym, read_rows, write_rows

from mendgym import DataError, Task
from mendgym.toolchains.choices import Choices
from mendgym.toolchains.matching import check_names, check_tables

TASKS, REPLIES = EXAMPLES / "tasks.jsonl", EXAMPLES / "replies.jsonl"
KNOWN = [Task(id=f"acme__widgets-{number}", repo="acme/widgets", gold="") for number in (12, 13)]


def settings(tmp_path, *tables):
    (tmp_path / "s.toml").write_text("".join(f"[{table}]\ntimeout_s = 9\n" for table in tables))
    return str(tmp_path / "s.toml")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (["tasks.nothing"], r'matches \[tasks."nothing"\], so the file would have no effect'),
        *((["all", f'repos."{name}"'], 'Did you mean "acme/widgets"') for name in ("Acme/Widgets", "widgets")),
        (["all", 'repos."acme/wigdets"'], 'Did you mean "acme/widgets"'),
        (["tasks.acme__widgets-12", "tasks.acme_widgets-13"], 'Did you mean "acme__widgets-13"'),
    ],
)
def test_a_table_that_is_meant_for_these_tasks_must_match(tmp_path, tables, message):
    with pytest.raises(DataError, match=message):
        check_tables(Choices.read(settings(tmp_path, *tables)), KNOWN)


def test_a_file_may_serve_other_tasks_too_and_their_tables_are_named(tmp_path, caplog):
    choices = Choices.read(settings(tmp_path, 'repos."acme/widgets"', 'repos."acme/gadgets"', "tasks.acme__widgets-14"))
    check_tables(choices, KNOWN)
    check_names(choices, "repos", ["acme/gadgets"])
    assert [message.partition("matches ")[2] for message in caplog.messages] == [
        '[repos."acme/gadgets"], [tasks."acme__widgets-14"].',
        '[repos."acme/widgets"].',
    ]


@pytest.mark.parametrize("command", [["score", TASKS, REPLIES], ["solve", TASKS]], ids=lambda command: command[0])
def test_a_command_checks_the_tables_first(tmp_path, command):
    done = mendgym(*command, "--settings", settings(tmp_path, "tasks.medain"), "-o", tmp_path / "out", status=2)
    assert ('[tasks."medain"]. Did you mean "median"?' in done.stderr, (tmp_path / "out").exists()) == (True, False)


def test_a_taskset_of_verifiers_checks_the_tables(tmp_path):
    from mendgym.integrations.verifiers.repair import RepairConfig, RepairTaskset

    config = RepairConfig(tasks=str(TASKS), task={"settings": settings(tmp_path, "tasks.medain")})
    with pytest.raises(DataError, match="medain"):
        next(iter(RepairTaskset(config).load()))


@pytest.fixture
def broken(tmp_path):
    """The variables under which bubblewrap and docker fail as they do on a host that forbids them."""
    (tmp_path / "bin").mkdir()
    for name in ("bwrap", "docker"):
        (tmp_path / "bin" / name).write_text("#!/bin/sh\necho 'Permission denied here' >&2\nexit 1\n")
        (tmp_path / "bin" / name).chmod(0o755)
    return {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("how", ["forbidden", "absent", "docker"])
def test_score_says_once_that_there_is_no_sandbox(tmp_path, broken, how):
    out = write_rows(tmp_path / "o.jsonl", [{"old": 1}])
    flags = "--run", "-o", out, "--overwrite", "--sandbox", "docker" if how == "docker" else "bubblewrap"
    if how == "absent":
        (tmp_path / "git").symlink_to(shutil.which("git"))
    done = mendgym(
        "score", TASKS, REPLIES, *flags, status=1, env={"PATH": str(tmp_path)} if how == "absent" else broken
    )
    assert done.stderr.count("apt-get install" if how == "absent" else "Permission denied here") == 1
    assert ("--sandbox" in done.stderr, done.stdout, read_rows(out)) == (True, "", [{"old": 1}])


@pytest.mark.parametrize("command", [["solve", "--agent"], ["filter", "--run"], ["validate"]], ids=lambda c: c[0])
def test_the_other_commands_say_it_once_and_ask_no_model(tmp_path, broken, command):
    with model_server(in_turn("")) as server:
        model = ["--base-url", server.url] if command != ["validate"] else []
        done = mendgym(*command, TASKS, *model, "--sandbox", "bubblewrap", "-o", tmp_path / "out", status=1, env=broken)
    assert (done.stderr.count("Permission denied here"), server.requests) == (1, [])
