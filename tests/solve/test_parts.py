import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from loopback import in_turn, model_server

from mendgym.policy.endpoint import Endpoint
from mendgym.policy.model import ContextOverflowError, PolicyError, Sampling
from mendgym.prompts.locate import rank_sources, traceback_lines
from mendgym.runs.passrate import pass_at_k

HELLO, SAMPLING = [{"role": "user", "content": "a b"}], Sampling(temperature=1, max_tokens=5, n=2)


def test_retries_honour_retry_after_and_a_local_server_needs_no_key():
    waits, later = [], formatdate(time.time() + 300, usegmt=True)
    with model_server(
        in_turn((429, {"Retry-After": "7"}, {}), (503, {"Retry-After": later}, {}), (500, {}, {}), "Hi")
    ) as server:
        response = Endpoint(server.url, wait=waits.append).complete(HELLO, SAMPLING)
    assert waits == [7, pytest.approx(300, abs=60), 2]
    assert (response.completions[0].text, response.prompt_tokens, server.requests[0]["key"]) == ("Hi", 100, None)


def test_a_request_that_hangs_is_tried_again():
    release, waits = threading.Event(), []
    with model_server(lambda request: "Hi" if waits else release.wait(30) and "Late") as server:
        assert (
            Endpoint(server.url, "m", timeout_s=1, wait=waits.append).complete(HELLO, SAMPLING).completions[0].text
            == "Hi"
        )
        release.set()


def test_settings_that_a_server_refuses_are_dropped():
    def strict(request):
        refused = [name for name in ("max_tokens", "n") if name in request]
        return (400, {}, {"error": f"Unsupported parameter: '{refused[0]}'"}) if refused else "Hi"

    with model_server(strict) as server:
        Endpoint(server.url).complete(HELLO, SAMPLING)
    assert server.requests[-1]["max_completion_tokens"] == 5


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, {}, {"error": "bad key sk-very-secret"}), r"401.*\[key\]"),
        ((500, {}, {}), "6 times"),
        ((200, {}, []), "not answer with a chat"),
    ],
)
def test_failures_are_errors_and_never_show_the_key(answer, message):
    with model_server(in_turn(answer)) as server, pytest.raises(PolicyError, match=message):
        Endpoint(server.url, key="sk-very-secret", wait=bool).complete(HELLO, SAMPLING)


def test_the_key_follows_no_redirect_and_a_local_server_is_not_sought_through_a_proxy(monkeypatch):
    with model_server(in_turn("Hi")) as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        monkeypatch.setenv("NO_PROXY", "")
        moved = (307, {"Location": f"{other.url}/chat/completions"}, {})
        with model_server(in_turn(moved)) as server, pytest.raises(PolicyError, match="307"):
            Endpoint(server.url, "m", key="sk-very-secret").complete(HELLO, SAMPLING)
    assert (len(server.requests), other.requests) == (1, [])


def test_bytes_that_were_not_utf8_can_be_sent():
    with model_server(in_turn("Hi")) as server:
        Endpoint(server.url).complete([{"role": "user", "content": "caf\udce9"}], SAMPLING)
    assert server.requests[0]["text"] == "caf\ufffd"


def test_concurrency_is_bounded():
    active, peaks, pair = [], [], threading.Barrier(2)

    def counting(request):
        active.append(1)
        pair.wait(30)
        peaks.append(len(active))
        pair.wait(30)
        active.pop()
        return "Hi"

    with model_server(counting) as server, ThreadPoolExecutor(8) as pool:
        endpoint = Endpoint(server.url, concurrency=2)
        list(pool.map(lambda _: endpoint.complete(HELLO, SAMPLING), range(8)))
    assert set(peaks) == {2}


def test_a_local_model_with_and_without_an_adapter(tmp_path):
    import peft
    import tokenizers
    import transformers

    from mendgym.policy.local import LocalModel

    backend = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate("abcdefghijklmnop")}, "a")
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template).save_pretrained(
        tmp_path / "base"
    )
    transformers.set_seed(0)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": 16,
    }
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=16, eos_token_id=None, **sizes)).save_pretrained(
        tmp_path / "base"
    )
    lora = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, lora_alpha=200)
    peft.get_peft_model(
        transformers.AutoModelForCausalLM.from_pretrained(str(tmp_path / "base")), lora
    ).save_pretrained(tmp_path / "lora")
    base, adapted = LocalModel(str(tmp_path / "base")), LocalModel(adapter=str(tmp_path / "lora"))
    greedy = Sampling(temperature=0, max_tokens=8)
    assert base.complete(HELLO, greedy) != adapted.complete(HELLO, greedy)
    response = base.complete(HELLO, SAMPLING)
    assert response == base.complete(HELLO, SAMPLING)
    assert ([c.cut_off for c in response.completions], response.prompt_tokens, response.completion_tokens) == (
        [True, True],
        2,
        10,
    )
    with pytest.raises(ContextOverflowError):
        base.complete(HELLO, Sampling(temperature=0, max_tokens=15))


TREE = {
    "src/app/cache.py": "def evict(key):\n    return key\n",
    "src/app/http/parser.py": "class HeaderParser:\n    pass\n",
    "src/app/views.py": "parser = HeaderParser()\n",
    "tests/test_cache.py": "evict evicting evicted\n",
}


@pytest.mark.parametrize(
    ("issue", "first"),
    [
        ("Evicting keys is slow", "src/app/cache.py"),
        ("HeaderParser is wrong", "src/app/http/parser.py"),
        ('File "/usr/lib/site-packages/app/views.py", line 1, in <module>', "src/app/views.py"),
        ("app.http.parser.split fails", "src/app/http/parser.py"),
    ],
)
def test_the_locator(issue, first):
    ranking = rank_sources(TREE, issue)
    assert (ranking[0], len(ranking)) == (first, 3)


def test_traceback_lines():
    assert traceback_lines(TREE, 'File "C:\\x\\app\\views.py", line 7\nsrc/app/cache.py:2: in evict') == [
        ("src/app/cache.py", 2),
        ("src/app/views.py", 7),
    ]


def test_pass_at_k_and_its_interval():
    assert [(k, round(rate, 4)) for k, rate, _, _ in pass_at_k([(2, 5), (0, 5)])] == [
        (1, 0.2),
        (2, 0.35),
        (4, 0.5),
        (5, 0.5),
    ]
    assert next(pass_at_k([(1, 1)] * 5 + [(0, 1)] * 5))[2:] == pytest.approx((0.2366, 0.7634), abs=1e-4)
