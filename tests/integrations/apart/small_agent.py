"""A harness with one tool. It respells the model's calls, as real ones do, and starts over if the context is full."""

import json
import os
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

PARAMETERS = {"command": {"type": "string"}, "timeout": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object", "properties": PARAMETERS}}}]


def ask(messages):
    body = {
        "model": os.environ["MENDGYM_MODEL"],
        "messages": messages,
        "tools": TOOLS,
        "temperature": 0.123,
        "min_p": 0,
    }
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as response:
        return json.load(response)["choices"][0]["message"]


messages = [
    {"role": "user", "content": [{"type": "text", "text": Path(os.environ["MENDGYM_PROMPT_FILE"]).read_text()}]}
]
while True:
    try:
        reply = ask(messages)
    except HTTPError as error:
        if b"context_length_exceeded" not in error.read() or len(messages) == 1:
            raise
        messages = [{"role": "user", "content": "Carry on."}]
        continue
    if not reply.get("tool_calls"):
        break
    (call,) = reply["tool_calls"]
    arguments = json.loads(call["function"]["arguments"])
    call["function"]["arguments"] = json.dumps(arguments, indent=1)
    printed = subprocess.run(arguments["command"], shell=True, capture_output=True, text=True).stdout
    messages.append({"role": "assistant", "content": (reply["content"] or "").strip() or None, "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": printed})
