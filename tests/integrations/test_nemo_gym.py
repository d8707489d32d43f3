"""The commands in the docs, with NeMo Gym's own servers in front of a scripted vLLM."""

import json
import os
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import pytest
from apart.scripted_policy import FIX, LOOK, in_json, logprob_of, next_command
from loopback import Handler
from support import EXAMPLES, ROOT, examples_of, read_rows, shell, tool_call, wait_until, write_rows

pytestmark = pytest.mark.long

_, START, COLLECT = examples_of("docs/integrations/harnesses.md", "sh")
REPLIES = [in_json(command) for command in (LOOK, FIX, None)]


class Vllm(Handler):
    """Its tokens are bytes. Like a trainer's server, it continues from the tokens that come with a reply.

    The temperature chooses the case: at 0.5 the context is small, and at 0.25 every call after the first is refused.
    """

    def do_POST(self):  # noqa: N802
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = []
        for message in body["messages"]:
            if "generation_token_ids" in message:
                prompt = message["prompt_token_ids"] + message["generation_token_ids"]
            else:
                prompt += json.dumps(message).encode()
        if self.path == "/tokenize":
            return self.send(200, {}, {"tokens": prompt})
        if body["temperature"] == 0.5 and len(prompt) > 3000:
            return self.send(400, {}, {"message": "This model's maximum context length is 3000 tokens."})
        command = next_command(bytes(prompt).decode())
        if body["temperature"] == 0.25 and command != LOOK:
            return self.send(400, {}, {"message": "The weights are gone."})
        tokens = list(in_json(command).encode())
        message = {"content": "Let me see. \n", "tool_calls": [tool_call("bash", command=command)]}
        logprobs = [{"token": f"token_id:{t}", "logprob": logprob_of(t), "top_logprobs": []} for t in tokens]
        choice = {
            "index": 0,
            "message": {"role": "assistant"} | (message if command else {"content": "Done."}),
            "finish_reason": "tool_calls" if command else "stop",
            "logprobs": {"content": logprobs},
        }
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(tokens), "total_tokens": len(prompt + tokens)}
        about = {"id": "reply", "object": "chat.completion", "created": 0, "model": "scripted", "usage": usage}
        return self.send(200, {}, about | {"choices": [choice]})


@pytest.fixture
def vllm():
    with ThreadingHTTPServer(("127.0.0.1", 0), Vllm) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture
def gym(apart, ray_node, vllm, tmp_path, bubblewrap):
    """Starts Gym's servers with a harness, and gives a function that runs further commands."""
    python = apart("nemo-gym")
    for server in ("responses_api_agents/mendgym_harness", "responses_api_models/vllm_model", "environment_servers/legacy_agent"):  # fmt: skip
        (tmp_path / "venvs" / server).mkdir(parents=True)
        (tmp_path / "venvs" / server / ".venv").symlink_to(python.parents[1])
    (tmp_path / "examples").symlink_to(EXAMPLES)
    quiet = {"WANDB_MODE": "disabled", "MLFLOW_DISABLE_TELEMETRY": "true", "HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1"}
    path = os.pathsep.join(map(str, [python.parent, ROOT / ".venv/bin", os.environ["PATH"]]))
    env = ray_node(python, os.environ | quiet | {"PATH": path, "PYTHONUNBUFFERED": "1"})
    env |= {"MODEL": "scripted", "URL": vllm, "KEY": "none"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        head_server = {"host": "127.0.0.1", "port": free.getsockname()[1]}
    local = {"head_server": head_server, "ray_head_node_address": env["RAY_ADDRESS"], "skip_venv_if_present": True}
    local |= {"uv_venv_dir": str(tmp_path / "venvs"), "cache_dir": str(tmp_path / "cache")}
    (tmp_path / "env.yaml").write_text(json.dumps(local))

    @contextmanager
    def serving(harness):
        ours = f"++mendgym_agent.responses_api_agents.mendgym_harness.settings.harness={harness}"
        script = f"{START.rstrip()} {ours}"
        log = tmp_path / "gym.log"
        with log.open("w") as file:
            options = {"cwd": tmp_path, "env": env, "stdout": file, "stderr": file, "start_new_session": True}
            servers = subprocess.Popen(["bash", "-eu", "-c", script], **options)
        try:
            wait_until(lambda: "servers ready!" in log.read_text() or servers.poll() is not None, 300)
            assert servers.poll() is None, log.read_text()[-5000:]
            yield lambda commands: shell(commands, tmp_path, env)
        finally:
            if servers.poll() is None:
                os.killpg(servers.pid, signal.SIGINT)
            servers.wait()

    return serving


def trained_text(rollout):
    """Read a rollout as a trainer does. Each prompt must extend all the tokens before it."""
    seen, replies = [], []
    for item in rollout["response"]["output"]:
        if tokens := item.get("generation_token_ids"):
            assert item["prompt_token_ids"][: len(seen)] == seen
            assert item["generation_log_probs"] == [logprob_of(token) for token in tokens]
            seen = item["prompt_token_ids"] + tokens
            replies.append(bytes(tokens).decode())
    return replies


def test_rollouts_hold_one_chain_of_tokens_and_an_unscored_one_is_masked(gym, small_harness, tmp_path):
    make_rows, collect = COLLECT.split("\ngym ")
    with gym(small_harness) as run:
        run(make_rows)
        median = read_rows(tmp_path / "rows.jsonl")[0]
        rows = [median | {"responses_create_params": {"input": [], "temperature": t}} for t in (1, 0.5, 0.25)]
        write_rows(tmp_path / "rows.jsonl", rows)
        run(f"gym {collect.replace('--temperature 1', '')}")
    rollouts = {
        row["responses_create_params"]["temperature"]: row for row in read_rows(tmp_path / "out/rollouts.jsonl")
    }
    whole, compacted, unscored = rollouts[1], rollouts[0.5], rollouts[0.25]

    assert (whole["reward"], whole["mask_sample"], whole["sequences"], trained_text(whole)) == (1, False, 1, REPLIES)
    assert "42-fixed\n" in [item.get("output") for item in whole["response"]["output"]]
    assert (compacted["reward"], compacted["sequences"], trained_text(compacted)) == (1, 2, REPLIES[1:])
    assert (unscored["mask_sample"], unscored["failure_kind"]) == (True, "agent_run_error")
    assert "The weights are gone" in unscored["failure_reason"]
    (metrics,) = json.loads((tmp_path / "out/rollouts_aggregate_metrics.json").read_text())
    assert metrics["key_metrics"]["mean/reward"] == 1


def test_with_pi(gym, tmp_path):
    with gym("pi") as run:
        run(f"{COLLECT.rstrip()} --limit 1")
    (rollout,) = read_rows(tmp_path / "out/rollouts.jsonl")
    assert (rollout["reward"], trained_text(rollout)) == (1, REPLIES)
