"""Conversations go back in a form that each provider takes. The servers here refuse as theirs are reported to."""

import json

import pytest
from loopback import in_turn, model_server
from shop import FAILING, FIX, of_kind, solve
from support import bash, mendgym, read_rows, tool_call, write_files

from mendgym.policy.endpoint import Endpoint
from mendgym.policy.model import PromptError, Sampling, user_prompt

pytestmark = pytest.mark.usefixtures("bubblewrap")

LOOK, MEND = tool_call("bash", command="ls"), tool_call("bash", command="sed -i 's/+ 3/* 3/' shop/prices.py; submit")
SIGNATURE = {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
TOOLS, TEXT, REPLIES = ("--agent", "--protocol", "tools"), ("--agent", "--protocol", "text"), ()


def reply(content=None, *calls, ending="stop", **fields):
    return {"message": {"content": content, "tool_calls": [*calls], **fields}, "finish_reason": ending}


def calls_of(replies):
    return [call for message in replies for call in message.get("tool_calls", ())]


def deepseek(replies):
    if not all(message.get("reasoning_content") for message in replies):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    return ""


def gemini(replies):
    if not all(call.get("extra_content") == SIGNATURE["extra_content"] for call in calls_of(replies)):
        return "Function call is missing a thought_signature in functionCall parts. This is required for tools."
    return ""


def takes_no_reasoning(replies):
    if any("reasoning_content" in message for message in replies):
        return "property 'messages.1.assistant.reasoning_content' is unsupported"
    return ""


def vllm(replies):
    try:
        read = [json.loads(call["function"]["arguments"]) for call in calls_of(replies)]
    except ValueError as error:
        return str(error)
    return "" if all(isinstance(arguments, dict) for arguments in read) else "Can only get item pairs from a mapping."


def mistral(replies):
    if not all(message["content"] or message.get("tool_calls") for message in replies):
        return "Assistant message must have either content or tool_calls, but not none."
    return ""


def anthropic(replies):
    if any(message["content"] is not None and not message["content"].strip() for message in replies):
        return "messages: text content blocks must contain non-whitespace text"
    return ""


def replies_in(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


def provider(*answers, rules):
    script = in_turn(*answers)

    def answer(request):
        refusal = " ".join(filter(None, (rule(replies_in(request)) for rule in rules)))
        return (400, {}, {"error": {"message": refusal}}) if refusal else script(request)

    return model_server(answer)


def solved(repo, server, *flags):
    write_files(repo, FAILING)
    return of_kind(solve(repo, server, "--test-command", "pytest", *flags), "result", "reason") == ["solved"]


def test_reasoning_and_signatures_go_back_with_the_calls(repo):
    turns = [reply("", call | SIGNATURE, reasoning_content=f"Step {n}.") for n, call in enumerate((LOOK, LOOK, MEND))]
    with provider(*turns, rules=(deepseek, gemini)) as server:
        assert solved(repo, server, *TOOLS)
    sent = [[message["reasoning_content"] for message in replies_in(request)] for request in server.requests]
    assert sent == [[], ["Step 0."], ["Step 0.", "Step 1."]]
    mendgym("export", repo.parent / "run", "--to", "sft", "-o", repo.parent / "sft.jsonl")
    assert "thought_signature" not in (repo.parent / "sft.jsonl").read_text()


FIXES = {TOOLS: reply(None, MEND), TEXT: bash("sed -i 's/+ 3/* 3/' shop/prices.py; submit"), REPLIES: FIX}


@pytest.mark.parametrize("mode", FIXES, ids=["tools", "text", "retries"])
def test_a_server_that_wants_reasoning_with_every_reply_gets_some(repo, mode):
    with provider(reply("Hm.", reasoning_content="Well."), reply("Ah."), FIXES[mode], rules=[deepseek]) as server:
        assert solved(repo, server, *mode)
    assert len(server.requests) == 4  # it is refused once


def test_a_server_that_takes_no_reasoning_back_gets_none(repo):
    turns = [reply(None, call, reasoning_content="Well.") for call in (LOOK, LOOK, MEND)]
    with provider(*turns, rules=[takes_no_reasoning]) as server:
        assert solved(repo, server, *TOOLS)
    assert len(server.requests) == 4


@pytest.mark.parametrize("mode", FIXES, ids=["tools", "text", "retries"])
def test_a_reply_with_only_reasoning_does_not_end_the_task(repo, mode):
    empty = reply(None, ending="length", reasoning_content="Well"), reply("\n\n", reasoning_content="Well.")
    with provider(*empty, FIXES[mode], rules=(mistral, anthropic)) as server:
        assert solved(repo, server, *mode)
    assert len(server.requests) == 3


def test_arguments_that_are_no_json_object_do_not_end_the_task(repo):
    def calling(arguments, ending="tool_calls"):
        return reply(None, {"id": "1", "function": {"name": "bash", "arguments": arguments}}, ending=ending)

    bad = calling('{"command": "l', "length"), calling('{"command": "ls\npwd"}'), calling("[1]"), calling("")
    with provider(*bad, reply(None, MEND), rules=(vllm, anthropic)) as server:
        assert solved(repo, server, *TOOLS)
    wanted = [{}, {"command": "ls\npwd"}, {}, {}]
    assert [json.loads(call["function"]["arguments"]) for call in calls_of(replies_in(server.requests[-1]))] == wanted
    mendgym("export", repo.parent / "run", "--to", "sft", "-o", repo.parent / "sft.jsonl")
    (row,) = read_rows(repo.parent / "sft.jsonl")
    assert [call["function"]["arguments"] for call in calls_of(row["messages"])][:-1] == wanted


def test_a_server_that_is_never_content_is_given_up_on():
    conversation = [*user_prompt("Hi"), {"role": "assistant", "content": "Yes?"}, *user_prompt("Go on")]
    with provider(rules=[lambda replies: "reasoning_content is wrong"]) as server, pytest.raises(PromptError):
        Endpoint(server.url, "m").complete(conversation, Sampling(temperature=1, max_tokens=5))


def test_another_spelling_of_the_token_limit():
    with model_server(in_turn(reply("Hal", ending="MAX_TOKENS"))) as server:
        response = Endpoint(server.url, "m").complete(user_prompt("Hi"), Sampling(temperature=1, max_tokens=5))
    assert response.completions[0].cut_off
