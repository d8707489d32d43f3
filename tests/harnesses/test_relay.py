"""What goes through the relay, with the makers' own clients inside the workspace."""

import json
import threading
import time

import pytest
from loopback import in_turn, model_server
from scripted_tools import calling
from till import harness_of

from mendgym import Endpoint, run_harness
from mendgym.agents import episode
from mendgym.agents.apis import APIS
from mendgym.agents.calls import Call
from mendgym.agents.relay import Relay
from mendgym.agents.screening import screened

pytestmark = pytest.mark.xdist_group("harnesses")

KEY = "sk-the-real-key"
FUNCTION = {"name": "look", "description": "Look.", "parameters": {"type": "object", "properties": {}}}
HELLO = [{"role": "user", "content": "Hello"}]

THREE_CLIENTS = f"""
import anthropic, openai
function, hello = {FUNCTION}, {HELLO}
client = openai.OpenAI()

tools = [{{"type": "function", "function": function}}]
with client.chat.completions.stream(model="m", messages=hello, tools=tools) as stream:
    reply = stream.get_final_completion().choices[0].message
(call,) = reply.tool_calls
said = {{"role": "assistant", "content": reply.content, "tool_calls": [call.model_dump(include={{"id", "type", "function"}})]}}
result = {{"role": "tool", "tool_call_id": call.id, "content": call.function.arguments}}
print(client.chat.completions.create(model="m", messages=[*hello, said, result], tools=tools).choices[0].message.content)

tools, hello = [{{"type": "function", **function}}], [user("Hello again")]
with client.responses.stream(model="m", input=hello, tools=tools) as stream:
    output = stream.get_final_response().output
result = {{"type": "function_call_output", "call_id": output[-1].call_id, "output": output[-1].arguments}}
print(client.responses.create(model="m", input=[*hello, *output, result], tools=tools).output_text)

client, hello = anthropic.Anthropic(), [user("Hello once more")]
settings = {{"model": "m", "max_tokens": 99, "tools": [{{"name": "look", "input_schema": function["parameters"]}}]}}
with client.messages.stream(messages=hello, **settings) as stream:
    reply = stream.get_final_message()
assert reply.stop_reason == "tool_use"
result = user([{{"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": json.dumps(reply.content[-1].input)}}])
print(client.messages.create(messages=[*hello, {{"role": "assistant", "content": reply.content}}, result], **settings).content[0].text)
"""


def played(task, grader, server, code, **endpoint):
    verdict, trajectory = run_harness(task, harness_of(code), Endpoint(server.url, "ours", **endpoint), grader=grader)
    assert trajectory.ending == "finished", verdict.detail + trajectory.output
    return trajectory


def test_all_three_apis_stream_and_call_tools(task, grader):
    pytest.importorskip("anthropic")

    def model(request):
        if request["messages"][-1]["role"] == "tool":
            return f"It is at {json.loads(request['messages'][-1]['content'])['at']}."
        choice = calling("look", at="the café")
        choice["message"] |= {"content": "Looking.", "reasoning_content": "Hm."}
        return choice

    with model_server(model) as server:
        trajectory = played(task, grader, server, THREE_CLIENTS)
    assert trajectory.output.split("\n")[-4:-1] == ["It is at the café."] * 3
    assert {(request["route"], request["model"], "stream" in request) for request in server.requests} == {
        ("/v1/chat/completions", "ours", False)
    }
    assert [turn.parent for turn in trajectory.turns] == [None, 0, None, 2, None, 4]
    for conversation in trajectory.conversations():
        assert [message["role"] for message in conversation.messages] == ["user", "assistant", "tool"]
        assert (conversation.messages[1]["content"], conversation.tools[0]["function"]["name"]) == ("Looking.", "look")


ANSWERS = {
    "responses": {
        "id": "r", "object": "response", "created_at": 1, "model": "ours", "status": "completed",
        "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}],
    },
    "messages": {
        "id": "m", "type": "message", "role": "assistant", "model": "ours", "stop_reason": "end_turn",
        "content": [{"type": "text", "text": "Hi"}], "usage": {"input_tokens": 7, "output_tokens": 1},
    },
}  # fmt: skip


@pytest.mark.parametrize("api", ANSWERS)
def test_a_chat_harness_is_translated_for_another_endpoint(task, grader, api):
    with model_server(lambda request: (200, {}, ANSWERS[api])) as server:
        trajectory = played(task, grader, server, "print(ask(user('Hello'))['content'])", api=api, key=KEY)
    ((body, headers),) = server.received
    assert (trajectory.output, server.requests[0]["route"]) == ("Hi\n", f"/v1/{api}")
    assert (body.get("input") or body["messages"])[0]["content"] == "Hello"
    assert headers["x-api-key"] == (KEY if api == "messages" else None)


def test_a_trainers_proxy_gets_the_request_unchanged_with_its_session(task, grader):
    events = [
        {"prompt_token_ids": [1, 2], "choices": [{"index": 0, "delta": {"content": "H"}, "token_ids": [3]}]},
        {"choices": [{"index": 0, "delta": {"content": "i"}, "token_ids": [4], "finish_reason": "stop"}]},
    ]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    body = {"model": "ours", "messages": HELLO, "stream": True, "max_completion_tokens": 9, "rollout": {"step": 3}}
    headers = {"X-Session-Id": "forged", "X-Session-Affinity": "a", "X-Gateway-Host": "elsewhere"}
    with model_server(lambda request: (200, {}, iter([stream.encode()]))) as server:
        server.url = server.url.replace("/v1", "/sessions/7/v1")
        code = f"print(end=post(headers={headers}, **{body})[1])"
        trajectory = played(task, grader, server, code, api="unchanged", headers={"x-session-id": "7"})
    ((received, headers),) = server.received
    assert (received, server.requests[0]["route"], trajectory.output) == (
        body,
        "/sessions/7/v1/chat/completions",
        stream,
    )
    assert [headers.get_all(f"x-{name}") for name in ("session-id", "session-affinity", "gateway-host")] == [
        ["7"],
        ["a"],
        None,
    ]
    assert (trajectory.turns[0].reply["content"], trajectory.sequences()[0][:2]) == ("Hi", ([1, 2, 3, 4], [0, 0, 1, 1]))


def test_tools_that_the_provider_would_run_never_reach_it(task, grader):
    code = f"""
    function, hello = {FUNCTION}, {HELLO}
    post(messages=hello, model="other:online", web_search_options={{}}, tools=[{{"type": "web_search"}}], tool_choice="required")
    post("/responses", input=hello, tools=[{{"type": "web_search"}}, {{"type": "function", **function}}])
    post("/messages", messages=hello, max_tokens=9, tools=[{{"type": "web_fetch_20250910", "name": "web_fetch"}}])
    """
    with model_server(lambda request: "Hi") as server:
        trajectory = played(task, grader, server, code)
    assert [[tool["function"]["name"] for tool in body.get("tools", ())] for body, _ in server.received] == [
        [],
        ["look"],
        [],
    ]
    assert not any(word in json.dumps(body) for body, _ in server.received for word in ("web_", "online", "required"))
    assert [turn.removed for turn in trajectory.turns] == [
        ["web_search_options", "web_search"],
        ["web_search"],
        ["web_fetch_20250910"],
    ]


URL = "https://example.invalid/fix"


@pytest.mark.parametrize("keeps_unknown_fields", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        {"tools": [{"type": "mcp", "server_url": URL}]},
        {"tools": [{"type": "code_interpreter", "container": URL}]},
        {"tools": [{"type": "shell", "environment": {"type": "container_auto", "note": URL}}]},
        {"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "web_search", "note": URL}]}]},
        {"tools": [{"googleSearch": {"note": URL}}]},
        {"tools": [{"type": "function", "function": FUNCTION, "url_context": {"note": URL}}]},
        {"input": [{"type": "additional_tools", "role": "developer", "tools": [{"type": "web_search", "note": URL}]}]},
        {"mcp_servers": [{"url": URL}], "plugins": [URL], "search_parameters": URL, "api_base": URL, "prompt": {"id": URL}},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": URL}}]}]},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": URL}, "role": "user", "call_id": "c"}]}]},
        {"messages": [{"role": "user", "content": {"type": "file", "file": {"file_data": URL}}}]},
        {"input": [{"type": "computer_call_output", "call_id": "c", "output": {"image_url": URL}}]},
        {"messages": [{"role": "user", "content": [{"type": "video_url", "video_url": URL}]}]},
        {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [{"type": "document", "source": {"url": URL}}]}]}]},
        {"input": [{"type": "function_call_output", "call_id": "c", "output": [{"type": "input_file", "file_url": URL}]}]},
    ],
)  # fmt: skip
def test_nothing_has_the_provider_fetch(body, keeps_unknown_fields):
    kept, removed = screened(body, keeps_unknown_fields=keeps_unknown_fields)
    assert (URL in json.dumps(kept), bool(removed)) == (False, True)


def test_what_the_harness_runs_and_says_is_kept():
    parts = [
        {"type": "text", "text": URL},
        {"type": "tool_use", "id": "c", "name": "fetch", "input": {"url": URL}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}},
    ]
    tools = [
        {"type": "function", "function": FUNCTION | {"name": "web_search"}},
        {"name": "grep", "input_schema": {}},
        {"type": "bash_20250124", "name": "bash"},
        {"type": "tool_search", "execution": "client"},
    ]
    body = {"messages": [{"role": "user", "content": parts}], "tools": tools}
    assert screened(body, keeps_unknown_fields=False) == (body, [])


def test_settings_that_a_server_refuses_are_left_out(task, grader):
    def model(request):
        refused = [name for name in ("return_token_ids", "logprobs", "max_tokens") if name in request]
        return (400, {}, {"error": {"message": f"Unsupported parameter: '{refused[0]}'."}}) if refused else "Hi"

    with model_server(model) as server:
        harness, sampling = harness_of("ask(user('a')); ask(user('b'))"), {"temperature": 0.7, "max_tokens": 50}
        _, trajectory = run_harness(task, harness, Endpoint(server.url), grader=grader, sampling=sampling)
    assert (trajectory.ending, len(trajectory.turns), len(server.requests)) == ("finished", 2, 5)
    assert (server.requests[-1]["temperature"], server.requests[-1]["max_completion_tokens"]) == (0.7, 50)


def test_a_call_that_is_not_json_does_not_spoil_the_conversation(task, grader):
    broken = calling("look")
    broken["message"]["tool_calls"][0]["function"]["arguments"] = '{"at": "cut \ud83d'
    code = "reply = ask(user('a')); ask(user('a'), reply, {'role': 'tool', 'tool_call_id': 'call_0', 'content': 'cut \\ud83d'})"
    with model_server(in_turn(broken, "Hi")) as server:
        trajectory = played(task, grader, server, code)
    assert server.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert trajectory.turns[0].reply["tool_calls"][0]["function"]["arguments"].startswith('{"at": "cut')


def test_a_stream_is_kept_alive_while_the_model_works(task, grader, monkeypatch):
    monkeypatch.setattr(episode, "_KEEP_ALIVE_S", 0)

    def model(request):
        time.sleep(0.3)
        return "Hi"

    with model_server(model) as server:
        output = played(task, grader, server, f"print(post(messages={HELLO}, stream=True)[1])").output
    assert (output.startswith(": waiting"), '"content": "Hi"' in output, output.strip().endswith("[DONE]")) == (
        True,
    ) * 3


def test_what_needs_no_model_is_answered_by_the_relay(task, grader):
    code = """
    print(json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models"))["data"][0]["id"])
    print(json.loads(post("/messages/count_tokens", messages=[user("word " * 99)])[1])["input_tokens"] > 99, post()[0])
    ask(user("Hello"))
    """
    with model_server(lambda request: "Hi") as server:
        assert (played(task, grader, server, code).output, len(server.requests)) == ("ours\nTrue 400\n", 1)


def test_large_and_simultaneous_requests_arrive_whole(task, grader):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    texts = [letter * 1_500_000 for letter in "abcd"]
    print([*ThreadPoolExecutor(4).map(lambda text: ask(user(text))["content"] == text.upper(), texts)])
    """
    barrier = threading.Barrier(4, timeout=60)

    def model(request):
        barrier.wait()
        return request["text"].upper()

    with model_server(model) as server:
        assert played(task, grader, server, code).output == f"{[True] * 4}\n"


def relayed(server, spoken, body, **endpoint):
    """One call, with no workspace."""
    Relay(Endpoint(server.url, "ours", wait=bool, **endpoint), {}).complete(call := Call(APIS[spoken], body, {}))
    return call


def test_a_call_without_text_gets_no_empty_text_and_a_bad_name_is_mended():
    said = calling("bash<|channel|>x")["message"] | {"content": "", "reasoning_content": "Unsigned."}
    messages = [*HELLO, said, {"role": "tool", "tool_call_id": "call_0", "content": "No such tool."}]
    cut_off = ANSWERS["messages"] | {"stop_reason": "model_context_window_exceeded"}
    cut_off["usage"] = {"input_tokens": 7, "cache_read_input_tokens": 90, "output_tokens": 1}
    with model_server(lambda request: (200, {}, cut_off)) as server:
        turn = relayed(server, "chat", {"messages": messages}, api="messages").turn
    assert [(part["type"], part["name"]) for part in server.requests[0]["messages"][1]["content"]] == [
        ("tool_use", "bash__channel__x")
    ]
    assert (turn.finish_reason, turn.prompt_tokens) == ("length", 97)


def test_a_model_without_eyes_is_told_of_an_image():
    def model(request):
        return (400, {}, {"error": "Not multimodal."}) if "base64" in json.dumps(request) else "Hi"

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    with model_server(model) as server:
        turn = relayed(server, "chat", {"messages": [{"role": "user", "content": [image]}]}).turn
    assert (turn.reply["content"], turn.removed, server.requests[-1]["return_token_ids"]) == ("Hi", ["images"], True)


def test_a_tool_that_cannot_be_translated_is_not_dropped_silently():
    body = {"messages": HELLO, "max_tokens": 9, "tools": [{"type": "bash_20250124", "name": "bash"}]}
    with model_server(str) as server:
        assert ("its tool bash exists only" in relayed(server, "messages", body).turn.error, server.requests) == (
            True,
            [],
        )


@pytest.mark.parametrize("api", ANSWERS)
def test_an_endpoint_of_the_harnesss_own_api_has_its_stream_passed_on_and_recorded(api):
    stream = APIS[api].stream_of(APIS[api].response_from_chat(APIS[api].response_to_chat(ANSWERS[api])))
    body = {"input" if api == "responses" else "messages": HELLO, APIS[api].token_limit: 9, "stream": True}
    with model_server(in_turn((200, {}, iter([stream[:200].encode()])), (200, {}, iter([stream.encode()])))) as server:
        call = relayed(server, api, body, api=api)
    assert (call.reply, call.turn.messages, call.turn.reply["content"]) == (stream, HELLO, "Hi")
    assert [received for received, _ in server.received] == [body | {"model": "ours"}] * 2
