"""What real services answer when something is wrong, from a server on loopback."""

import itertools
import time

import pytest
from loopback import in_turn, model_server
from support import EXAMPLES, mendgym, read_rows, write_rows

from mendgym.policy.endpoint import Endpoint
from mendgym.policy.model import ContextOverflowError, PolicyError, PromptError, Sampling, user_prompt

HELLO, SAMPLING = user_prompt("a b"), Sampling(temperature=1, max_tokens=5, n=2)
MEDIAN = read_rows(EXAMPLES / "tasks.jsonl")[0]


def error(status, message, **fields):
    return status, {}, {"error": {"message": message, **fields}}


def ask(*answers, prompt=HELLO, **options):
    waits = []
    with model_server(in_turn(*answers)) as server:
        response = Endpoint(server.url, "m", wait=waits.append, **options).complete(prompt, SAMPLING)
    return [completion.text for completion in response.completions], waits, server.requests


PASSING = {
    "a rate limit that speaks of tokens": error(429, "Too many tokens, please wait"),
    "a gateway that speaks of length": error(504, "The upstream took too long"),
    "an error with status 200": error(200, "Provider returned error", code=502),
    "a garbled answer": (200, {}, iter([b'{"choices": [{"mess'])),
    "no choices": (200, {}, {"choices": []}),
    "a failed choice": {"message": {"content": "half"}, "finish_reason": "error"},
    "a filtered choice": {"message": {"content": ""}, "finish_reason": "content_filter"},
    "a refusal": {"message": {"content": None, "refusal": "No."}},
}


@pytest.mark.parametrize("name", PASSING)
def test_a_passing_fault_is_not_the_models_reply(name):
    assert ask(PASSING[name], "Hi")[0] == ["Hi"]


def test_a_rate_limit_is_waited_out_for_over_a_minute():
    texts, waits, _ = ask(*[error(429, "Slow down")] * 8, "Hi")
    assert (texts, sum(waits) > 60) == (["Hi"], True)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (error(429, "No credit", code="insufficient_quota"), PolicyError),
        (
            error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
            ContextOverflowError,
        ),
        (error(400, "The prompt is too long to be allowed", code="content_filter"), PromptError),
    ],
)
def test_what_cannot_pass_is_not_tried_again(answer, kind):
    with pytest.raises(PolicyError) as raised:
        ask(answer, "Hi")
    assert raised.type is kind


@pytest.mark.parametrize(
    "refusal", [error(400, "Multiple candidates is not enabled"), error(500, "Only one completion choice is allowed")]
)
def test_a_server_with_one_choice_is_asked_for_one(refusal):
    assert "n" not in ask(refusal, "Hi")[2][-1]


def test_sampling_is_plain_unless_the_server_takes_no_such_settings():
    first, last = ask(error(400, "Unrecognized request argument supplied: top_k"), "Hi")[2]
    assert [first[name] for name in ("top_p", "top_k", "repetition_penalty")] == [1, -1, 1]
    assert (last["top_p"], "top_k" in last) == (1, False)


def test_the_time_out_covers_an_answer_that_trickles():
    blanks = (time.sleep(0.05) or b" " for _ in itertools.count())
    assert ask((200, {}, blanks), "Hi", timeout_s=1)[0] == ["Hi"]


def test_a_prompt_that_the_server_cut_is_noticed():
    def read_only(tokens):
        return 200, {}, {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": tokens}}

    assert ask(read_only(6_100), prompt=user_prompt("word " * 6_000))[0] == ["Hi"]
    with pytest.raises(ContextOverflowError, match="read only 4,096 tokens"):
        ask(read_only(4_096), prompt=user_prompt("word " * 6_000))


def test_azures_urls():
    route = "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    with model_server(in_turn("Hi")) as server:
        Endpoint(server.url.removesuffix("/v1") + route, key="a-long-key").complete(HELLO, SAMPLING)
    assert [server.requests[0][name] for name in ("route", "model", "azure_key")] == [route, "mine", "a-long-key"]


def test_a_prompt_that_is_always_refused_costs_only_its_task(tmp_path, bubblewrap):
    def model(request):
        return error(400, "Filtered", code="content_filter") if "forbidden" in request["text"] else MEDIAN["patch"]

    rows = [MEDIAN | {"instance_id": "bad", "problem_statement": "A forbidden median"}, MEDIAN]
    tasks = write_rows(tmp_path / "t.jsonl", [*rows, MEDIAN | {"instance_id": "untested", "FAIL_TO_PASS": []}])
    with model_server(model) as server:
        flags = "--base-url", server.url, "--no-test-generation", "--attempts", 1
        mendgym("solve", "-", "-o", tmp_path / "run", *flags, input=tasks.read_text(), status=1)
        mendgym("filter", tasks, "--run", "-k", 1, "--max-rate", 1, "-o", tmp_path / "kept.jsonl", *flags[:2])
    assert [bool(row["model_patch"]) for row in read_rows(tmp_path / "run/predictions.jsonl")] == [False, True, True]
    assert [row["instance_id"] for row in read_rows(tmp_path / "kept.jsonl")] == ["median"]
    assert [row["instance_id"] for row in read_rows(tmp_path / "kept.skipped.jsonl")] == ["untested"]
