"""The parts that the trainers' harness adapters share."""

import asyncio
import threading

import pytest
from support import tool_call

from mendgym import DataError
from mendgym.integrations import harness_runner
from mendgym.integrations.chat_proxy import Call, History
from mendgym.integrations.harness_runner import HarnessRunner

ASKED = [{"role": "user", "content": "Fix it."}]
REPLY = {
    "role": "assistant",
    "content": "<think>Where?</think>Look. \n",
    "tool_calls": [tool_call("bash", command="ls", timeout=5)],
}
RESULT = {"role": "tool", "tool_call_id": "call-bash", "content": "a.py"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "name no harness. Choose from codex"),
        ({"harness": "pie"}, "unknown harness 'pie'"),
        ({"harness": "pi", "turn": 5}, "unknown key turn; turns is nearest"),
        ({"harness": "pi", "command_timeout": 5}, "unknown key command_timeout"),
        ({"harness": "pi", "turns": 0}, "turns must be"),
        ({"harness": "pi", "episodes_at_once": 0}, "episodes_at_once must be"),
        ({"harness": "pi", "sandbox": "box"}, "unknown sandbox"),
    ],
)
def test_a_bad_setting_is_refused(settings, message):
    with pytest.raises(DataError, match=message):
        HarnessRunner(settings)


def test_more_episodes_run_at_once_than_asyncio_has_threads(monkeypatch):
    together = threading.Barrier(33, timeout=120)
    monkeypatch.setattr(harness_runner, "Endpoint", lambda url, *others, **options: url)
    monkeypatch.setattr(harness_runner, "run_harness", lambda *arguments, **options: (together.wait(), options))

    async def play_all():
        runner = HarnessRunner({"harness": "pi", "reply_tokens": 9, "context_tokens": 50}, context_tokens=70)
        return await asyncio.gather(*(runner.play(None, "", sampling={"top_p": 1}) for _ in range(33)))

    _, options = asyncio.run(play_all())[0]
    assert (options["sampling"], options["context_tokens"]) == ({"max_tokens": 9, "top_p": 1}, 50)


@pytest.mark.parametrize(
    ("messages", "tools", "continues"),
    [
        ([*ASKED, REPLY, RESULT], [], True),
        ([*ASKED, REPLY | {"content": [{"type": "text", "text": "Look."}]}, RESULT, *ASKED], [], True),
        (
            [*ASKED, REPLY | {"tool_calls": [tool_call("bash", timeout=5, command="ls") | {"id": "1"}]}, RESULT],
            [],
            True,
        ),
        ([*ASKED, REPLY | {"tool_calls": [tool_call("bash", command="ls -a", timeout=5)]}, RESULT], [], False),
        ([*ASKED, REPLY | {"content": None}, RESULT], [], False),
        ([{"role": "user", "content": "Break it."}, REPLY, RESULT], [], False),
        ([*ASKED, REPLY, RESULT], [{"type": "function"}], False),
        ([*ASKED, REPLY, RESULT, REPLY, RESULT], [], False),
        ([*ASKED, REPLY], [], False),
        (ASKED, [], False),
    ],
)
def test_a_request_continues_a_call_only_if_it_means_the_same(messages, tools, continues):
    history, call = History(), Call(ASKED, [], REPLY, [1], [2])
    history.add(call)
    history.add(call._replace(reply={"role": "assistant", "content": "Another reply to the same prompt."}))
    assert history.continued_by(messages, tools) == (call if continues else None)
