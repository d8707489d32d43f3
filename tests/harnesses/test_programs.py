"""The real programs, installed from their registries and driven by a scripted endpoint."""

import shutil

import pytest
from loopback import model_server
from scripted_tools import calling, in_shell, repairing, tools_of
from support import ROOT, examples_of, needs
from till import FIX, NEW, OLD

from mendgym import Endpoint, run_harness
from mendgym.agents.harness import HARNESSES

pytestmark = pytest.mark.xdist_group("harnesses")

QUICK = {("codex", "landlock"), ("codex", "bubblewrap")}
TOO_LONG = 400, {}, {"error": {"message": "This model's maximum context length is 9 tokens."}}
repair = repairing([("till/prices.py", OLD, NEW)], "python -m pytest -q tests")


@pytest.fixture(autouse=True)
def npm():
    needs(shutil.which("npm"), "npm is not installed")


@pytest.mark.parametrize(
    ("name", "sandbox"),
    [
        pytest.param(name, sandbox, marks=() if (name, sandbox) in QUICK else pytest.mark.long)
        for name in HARNESSES
        for sandbox in ("bubblewrap", "landlock")
    ],
)
def test_it_reads_edits_tests_and_resolves(task, graders, name, sandbox):
    with model_server(repair) as server:
        verdict, trajectory = run_harness(task, name, Endpoint(server.url, "org/model"), grader=graders[sandbox])
    assert (verdict.outcome, trajectory.ending) == ("resolved", "finished"), verdict.detail + trajectory.output
    assert [line for line in verdict.patch.split("\n") if line.startswith("+++")] == ["+++ b/till/prices.py"]
    (conversation,) = trajectory.conversations()
    read, _, tested = (message["content"] for message in conversation.messages if message["role"] == "tool")
    assert ("count + 3" in read, "1 passed" in tested) == (True, True)
    assert task.statement in server.requests[0]["text"]
    assert (len(trajectory.turns), {request["model"] for request in server.requests}) == (4, {"org/model"})


def test_a_tool_that_takes_free_text_works_through_the_chat_api(task, graders):
    with model_server(repair) as server:
        verdict, trajectory = run_harness(task, "codex", Endpoint(server.url, "gpt-5.5"), grader=graders["landlock"])
    assert trajectory.turns[1].reply["tool_calls"][0]["function"]["name"] == "apply_patch"
    assert verdict.outcome == "resolved"


@pytest.mark.long
@pytest.mark.parametrize("name", HARNESSES)
def test_work_is_graded_when_the_context_is_full(task, grader, name):
    def model(request):
        if len(server.requests) > 1:
            return TOO_LONG
        tool, arguments = in_shell(tools_of(request), FIX)
        return calling(tool, **arguments)

    with model_server(model) as server:
        verdict, trajectory = run_harness(task, name, Endpoint(server.url), grader=grader, episode_timeout=60)
    assert (verdict.outcome, trajectory.ending) == ("resolved", "out_of_context"), verdict.detail + trajectory.output


@pytest.mark.long
def test_a_subagent_has_a_conversation_of_its_own(task, grader):
    def model(request):
        tools, has_acted = tools_of(request), request["messages"][-1]["role"] == "tool"
        if has_acted:
            return "Done."
        if "Search and mend." not in request["text"]:
            return calling("task", description="Mend it", prompt="Search and mend.", subagent_type="general")
        searching, (tool, arguments) = calling("grep", 1, pattern="count"), in_shell(tools, FIX)
        searching["message"]["tool_calls"] += calling(tool, 2, **arguments)["message"]["tool_calls"]
        return searching

    with model_server(model) as server:
        verdict, trajectory = run_harness(task, "opencode", Endpoint(server.url), grader=grader)
    assert (verdict.outcome, [turn.parent for turn in trajectory.turns]) == ("resolved", [None, None, 1, 0])
    assert "till/prices.py" in trajectory.turns[2].messages[-2]["content"]


@pytest.mark.long
@pytest.mark.parametrize("name", ["codex", "opencode", "pi"])
def test_a_compaction_starts_another_conversation(task, grader, name):
    def model(request):
        if len(server.requests) > 2:
            return "A summary, or the end."
        tool, arguments = in_shell(tools_of(request), f"{FIX}; seq 30000")
        usage = {"prompt_tokens": 31_000 * len(server.requests), "completion_tokens": 10}
        return 200, {}, {"choices": [calling(tool, len(server.requests), **arguments)], "usage": usage}

    def overflowing_once(request):
        return TOO_LONG if len(server.requests) == 3 and name == "pi" else model(request)

    with model_server(overflowing_once) as server:
        verdict, trajectory = run_harness(task, name, Endpoint(server.url), grader=grader)
    assert verdict.outcome == "resolved"
    assert len(trajectory.conversations()) > 1


def test_the_example_in_the_docs(capsys, monkeypatch):
    (example,) = examples_of("docs/agents/harnesses.md", "py")
    monkeypatch.chdir(ROOT)
    fix = "stats.py", "    return ordered[middle]\n", "    return (ordered[middle] + ordered[~middle]) / 2\n"
    with model_server(repairing([fix], "true")) as server:
        exec(example.replace("http://localhost:8000/v1", server.url), {})
    assert capsys.readouterr().out == "resolved finished 4\n"
