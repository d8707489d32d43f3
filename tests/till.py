"""A small project with a bug, and harnesses of a few lines."""

import shlex
import textwrap

from mendgym import Harness

OLD, NEW = "    return count + 3\n", "    return count * 3  # three apiece\n"
FILES = {
    "till/__init__.py": "",
    "till/prices.py": f"def price(count):\n{OLD}",
    "tests/test_prices.py": "from till.prices import price\n\n\ndef test_is_whole():\n    assert isinstance(price(2), int)\n",
}
FIXED = FILES | {"till/prices.py": f"def price(count):\n{NEW}"}
HIDDEN = {"tests/test_hidden.py": "from till.prices import price\n\n\ndef test_price():\n    assert price(7) == 21\n"}
FIX = "sed -i 's/+ 3/* 3/' till/prices.py"

_CLIENT = """
import json, os, subprocess, sys, time, urllib.error, urllib.request

def post(route="/chat/completions", headers={}, **body):
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + route, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()

def user(text):
    return {"role": "user", "content": text}

def ask(*messages):
    return json.loads(post(model="any", messages=messages)[1])["choices"][0]["message"]

def bash(command):
    return subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

PROMPT = open(os.environ["MENDGYM_PROMPT_FILE"]).read()
"""


def command_of(code):
    """It runs Python code that can `post` to the relay, `ask` the model, and run `bash`."""
    return f"python -c {shlex.quote(_CLIENT + textwrap.dedent(code))}"


def harness_of(code, **fields):
    return Harness(command=command_of(code), **fields)


# Runs each reply as a command, until one is "done".
LOOP = """
messages = [user(PROMPT)]
while (reply := ask(*messages))["content"] != "done":
    messages += [reply, user(bash(reply["content"]) or "(nothing)")]
"""
