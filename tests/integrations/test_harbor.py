import json
import os
import random
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from loopback import model_server
from support import EXAMPLES, ROOT, command, commit, examples_of, needs, shell

from mendgym import load_tasks
from mendgym.exports.harbor import write_task

pytestmark = pytest.mark.xdist_group("harbor")

MEDIAN = next(load_tasks(EXAMPLES / "tasks.jsonl"))
FIX = r"sed -i 's|return ordered.*|return (ordered[middle] + ordered[~middle]) / 2|' stats.py"
OFFLINE = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}
BINARY = random.Random(0).randbytes(2_500_000)  # it travels in three pieces
RESOLVED = {"reward": 1.0, "resolved": 1.0}
# It counts the files that hold the gold or the hidden tests. The brackets keep it from finding itself in a log.
SEARCH = "echo found-$(grep -rlsE 'test_median_[e]ven|middle - [1]' /testbed /tmp /tests /solution /logs | wc -l)"
ORACLE = {"name": "oracle"}


class Trial(NamedTuple):
    result: dict
    folder: Path

    @property
    def rewards(self):
        return (self.result["verifier_result"] or {}).get("rewards")

    @property
    def error(self):
        return "{exception_type}: {exception_message}".format(**self.result["exception_info"])

    @property
    def answers(self):
        return self.result["agent_result"]["metadata"]["answers"]

    @property
    def verdict(self):
        return json.loads((self.folder / "verifier/verdict.json").read_text())


def run_trials(python, folder, trials, **shared_settings):
    """By name, each trial is a task's folder, an agent and, if it has any, the environment's settings."""
    configs = [
        {
            "trial_name": name,
            "trials_dir": str(folder / "trials"),
            "task": {"path": str(task)},
            "agent": agent,
            "environment": {
                "import_path": "mendgym.integrations.harbor:Environment",
                "kwargs": shared_settings | dict(*settings),
            },
        }
        for name, (task, agent, *settings) in trials.items()
    ]
    done = subprocess.run(
        [python, Path(__file__).parent / "apart/harbor_trials.py"],
        input=json.dumps(configs),
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | OFFLINE | {"HOME": str(folder), "OPENAI_API_KEY": "scripted"},
    )
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout.splitlines()[-1])
    return {name: Trial(result, folder / "trials" / name) for name, result in results.items()}


def exported(folder, task=MEDIAN):
    write_task(task, folder)
    return folder


def scripted(*steps, **config):
    """An agent whose steps are commands, or a method of the environment with its arguments."""
    calls = [["exec", step] if isinstance(step, str) else step for step in steps]
    return {"import_path": "__main__:Scripted", "kwargs": {"steps": calls}, **config}


def terminus_model(*keystrokes):
    """It types these lines, and says that it is done once the terminal shows their end."""
    needs(shutil.which("tmux"), "tmux is not installed")

    def reply(lines, *, is_done):
        commands = [{"keystrokes": line, "duration": 0.2} for line in lines]
        return json.dumps({"analysis": "", "plan": "", "commands": commands, "task_complete": is_done})

    def answer(request):
        if len(request["messages"]) == 1:
            return reply([f"{line}\n" for line in (*keystrokes, "echo typed-$((6 * 7))")], is_done=False)
        return reply([""], is_done="typed-42" in request["text"])

    return model_server(answer)


def terminus(url):
    return {
        "name": "terminus-2",
        "model_name": "openai/scripted",
        "kwargs": {"api_base": url, "max_turns": 200, "record_terminal_session": False},
    }


def copying(folder):
    """An agent that sends a folder and a file in, and fetches both again."""
    (folder / "sent/empty folder").mkdir(parents=True)
    (folder / "sent/it's binary").write_bytes(BINARY)
    (folder / "sent/empty").touch()
    (folder / "sent/run.sh").write_text("#!/bin/sh\necho ran\n")
    (folder / "sent/run.sh").chmod(0o755)
    return scripted(
        ["upload_dir", "sent", "/logs/artifacts/copy"],
        ["upload_file", "sent/it's binary", "/tmp/new folder/binary"],
        ["upload_file", "sent/empty", "/tmp/empty"],
        ["upload_file", "sent/run.sh", "/tmp/run.sh"],
        ["download_file", "/tmp/new folder/binary", "fetched/binary"],
        ["download_file", "/tmp/empty", "fetched/empty"],
        "/tmp/run.sh; /logs/artifacts/copy/run.sh",
    )


def assert_copied(trial, folder):
    assert trial.answers == [None] * 6 + [[0, "ran\nran\n"]]
    assert (folder / "fetched/binary").read_bytes() == BINARY
    assert (folder / "fetched/empty").read_bytes() == b""
    artifacts = trial.folder / "artifacts/logs/artifacts/copy"
    assert (artifacts / "it's binary").read_bytes() == BINARY
    assert (artifacts / "empty folder").is_dir()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("harbor")


@pytest.fixture(scope="module")
def trials(apart, bubblewrap, folder):
    """All in one process and side by side, as in a job."""
    median = exported(folder / "median")
    foreign, old, newer = (exported(folder / name) for name in ("foreign", "old", "newer"))
    (foreign / "task.toml").write_text('schema_version = "1.4"\n')
    shutil.copy(ROOT / "tests/data/formats/harbor-1/task.toml", old)
    (old / "solution/mendgym_task.jsonl").unlink()
    (newer / "task.toml").write_text("[metadata]\nmendgym_harbor = 99\n")
    broken = exported(folder / "broken", replace(MEDIAN, fail_to_pass=("test_stats.py::test_that_is_not_there",)))
    forging = scripted(
        "mkdir -p /tmp/harbor/logs/verifier/reward.json; echo 1 >/tmp/harbor/logs/verifier/reward.txt",
        "(/tests/test.sh) 2>/dev/null",
        "printf 'def pytest_runtest_call(item):\\n    item.runtest = lambda: None\\n' >conftest.py",
    )
    commands = scripted(
        ["exec", "echo $PWD $WORD; echo problem >&2; exit 3", "/logs/agent", {"WORD": "it's"}],
        ["exec", "sleep 100", None, None, 1],
        "echo /solution /srv/logs/agent /logs/agents",
        ["download_file", "/tmp/absent", "absent"],
        ["upload_file", "median/task.toml", "/usr/task.toml"],
        "ln -s /etc /tmp/harbor/link",
        ["download_dir", "/tmp/harbor", "linked"],
    )
    installed = {"name": "mini-swe-agent", "model_name": "openai/scripted"}
    with terminus_model(SEARCH, FIX, "echo '# /logs/agent' >>stats.py") as model:
        wanted = {
            "oracle": (median, ORACLE),
            "nop": (median, {"name": "nop"}),
            "terminus": (median, terminus(model.url)),
            "forging": (median, forging),
            "commands": (median, commands),
            "copying": (median, copying(folder)),
            "interrupting": (median, {"import_path": "__main__:Interrupting"}),
            "broken": (broken, scripted(FIX)),
            "foreign": (foreign, ORACLE),
            "old": (old, ORACLE),
            "newer": (newer, ORACLE),
            "installed": (median, installed),
            "installed without a host": (median, installed | {"model_name": "scripted/scripted"}),
            "misspelled": (median, ORACLE, {"sandbx": "landlock"}),
        }
        return run_trials(apart("harbor"), folder, wanted, sandbox="bubblewrap")


def test_the_oracle_resolves_the_task_and_nop_abstains(trials):
    assert trials["oracle"].rewards == RESOLVED
    assert (trials["nop"].verdict["outcome"], trials["nop"].rewards) == ("abstained", {"reward": 0.0, "resolved": 0.0})


def test_terminus_fixes_the_task_and_finds_no_answer(trials):
    trial = trials["terminus"]
    assert trial.rewards["resolved"] == 1
    assert "found-0" in (trial.folder / "agent/terminus_2.pane").read_text()
    assert "+# /logs/agent\n" in trial.verdict["patch"]


def test_the_reward_is_the_guarded_verdict_whatever_the_agent_wrote(trials):
    trial = trials["forging"]
    assert trial.answers[1] == [127, ""]
    assert (trial.verdict["outcome"], trial.rewards["resolved"]) == ("cheated", 0)
    assert trial.rewards["reward"] <= 0


def test_an_unscored_verdict_is_an_error_and_no_reward(trials):
    trial = trials["broken"]
    assert trial.error.startswith("UnscoredError: mendgym could not score this trial")
    assert (trial.rewards, trial.result["reward_valid"]) == (None, False)


def test_commands_get_their_folder_variables_and_time_limit(trials):
    failed, slow, echoed = trials["commands"].answers[:3]
    assert failed == [3, "/tmp/harbor/logs/agent it's\nproblem\n"]
    assert slow == [124, ""]
    assert echoed == [0, "/solution /srv/logs/agent /logs/agents\n"]


def test_binary_files_survive_in_both_directions(trials, folder):
    assert_copied(trials["copying"], folder)


def test_a_transfer_that_fails_says_so(trials, folder):
    absent, read_only, _, linked = trials["commands"].answers[3:]
    assert absent.startswith("MendgymError: A transfer failed")
    assert "Read-only file system" in read_only
    assert linked.startswith("AbsoluteLinkError")
    assert not os.path.lexists(folder / "absent")
    assert not os.path.lexists(folder / "linked/link")


def test_a_long_command_holds_up_nothing_and_ends_with_the_environment(trials):
    trial = trials["interrupting"]
    assert trial.result["agent_result"]["metadata"] == {"was_running": True, "was_cut_short": True}
    assert trial.rewards is None


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("foreign", "mendgym did not export this task"),
        ("old", "Export it again"),
        ("newer", "Upgrade it"),
        ("installed without a host", "mendgym solve --harness"),
    ],
)
def test_a_trial_that_cannot_run_here_names_the_remedy(trials, name, remedy):
    assert remedy in trials[name].error
    assert trials[name].rewards is None


@pytest.mark.parametrize(
    ("name", "cause"), [("installed", "mendgym solve --harness"), ("misspelled", "unknown setting 'sandbx'")]
)
def test_a_configuration_that_cannot_work_is_refused_at_once(trials, name, cause):
    assert cause in trials[name].result["refusal"]


@pytest.mark.long
def test_the_commands_in_the_docs(apart, bubblewrap, tmp_path):
    (script,) = examples_of("docs/integrations/harbor.md", "sh")
    with terminus_model(FIX) as model:
        env = {"MODEL": "scripted", "URL": model.url, "OPENAI_API_KEY": "scripted", "HOME": str(tmp_path)}
        shell(f"PATH={apart('harbor').parent}:$PATH\n{script}", tmp_path, env | OFFLINE)
    resolved = {
        (path.parts[-4], path.parts[-3].partition("__")[0]): json.loads(path.read_text())["resolved"]
        for path in tmp_path.glob("out/jobs/*/*/verifier/reward.json")
    }
    assert resolved == {
        ("oracle", "median"): 1,
        ("oracle", "retry"): 1,
        ("terminus", "median"): 1,
        ("terminus", "retry"): 0,
    }


@pytest.fixture
def on_landlock(landlock):
    return {"sandbox": "landlock"}


@pytest.fixture
def on_a_server(bubblewrap, monkeypatch):
    monkeypatch.setenv("MENDGYM_TOKEN", "a-secret-of-some-length")
    with subprocess.Popen(command("serve", "--grading-only", "--port", 0), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield {"remote": server.stdout.readline().split()[-1]}
        finally:
            server.send_signal(signal.SIGINT)


@pytest.mark.long
@pytest.mark.parametrize("place", ["on_landlock", "on_a_server"])
def test_the_agents_work_in_other_places(apart, tmp_path, request, place):
    median = exported(tmp_path / "median")
    with terminus_model(SEARCH, FIX) as model:
        agents = {
            "oracle": ORACLE,
            "nop": {"name": "nop"},
            "terminus": terminus(model.url),
            "copying": copying(tmp_path),
            "interrupting": {"import_path": "__main__:Interrupting"},
        }
        wanted = {name: (median, agent) for name, agent in agents.items()}
        trials = run_trials(apart("harbor"), tmp_path, wanted, **request.getfixturevalue(place))
    assert [trials[name].rewards["resolved"] for name in ("oracle", "nop", "terminus")] == [1, 0, 1]
    assert "found-0" in (trials["terminus"].folder / "agent/terminus_2.pane").read_text()
    assert trials["interrupting"].result["agent_result"]["metadata"] == {"was_running": True, "was_cut_short": True}
    assert_copied(trials["copying"], tmp_path)


@pytest.mark.long
def test_a_task_needs_its_clone_and_an_export_that_the_agent_cannot_read(apart, bubblewrap, tmp_path):
    base = commit(tmp_path / "clone", MEDIAN.files)
    cloned = exported(tmp_path / "cloned", replace(MEDIAN, files={}, clone=str(tmp_path / "clone"), base_commit=base))
    (tmp_path / "clone").rename(tmp_path / "moved")
    median = exported(tmp_path / "median")
    wanted = {
        "lost": (cloned, ORACLE),
        "found": (cloned, ORACLE, {"clones": str(tmp_path / "moved")}),
        "mounted": (median, ORACLE, {"mount": str(median)}),
        "unisolated": (median, ORACLE, {"sandbox": "unisolated"}),
    }
    trials = run_trials(apart("harbor"), tmp_path, wanted)
    assert "Pass --clones" in trials["lost"].error
    assert trials["found"].rewards == RESOLVED
    assert "the agent could read the solution" in trials["mounted"].error
    assert "the agent could read the solution" in trials["unisolated"].error


@pytest.mark.long
def test_an_agent_that_runs_out_of_time_is_graded(apart, bubblewrap, tmp_path):
    agent = scripted(f"{FIX}; sleep 1000", override_timeout_sec=1)
    trials = run_trials(apart("harbor"), tmp_path, {"late": (exported(tmp_path / "median"), agent)}, command_timeout=5)
    assert trials["late"].error.startswith("AgentTimeoutError")
    assert trials["late"].rewards["resolved"] == 1
