"""Replies as servers and trainers hand them over."""

import json

import pytest

from mendgym import PatchError, apply_reply
from mendgym.sources.completions import reply_text

FILES = {"m.py": "a = 1\nb = 1\n", "n.py": "c = 1\n"}
FIXED = {"m.py": "a = 2\nb = 1\n"}
DIFF = "--- a/m.py\n+++ b/m.py\n@@ -1,2 +1,2 @@\n-a = 1\n+a = 2\n b = 1\n"
DRAFT = DIFF.replace("a = 2", "a = 9")
EDIT = {"path": "m.py", "old_str": "a = 1", "new_str": "a = 2"}


def block(opener, closer, path="m.py", old="a = 1", new="a = 2"):
    return f"{path}\n{opener}\n{old}\n=======\n{new}\n{closer}\n"


def call(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


@pytest.mark.parametrize(
    "token",
    [
        "<|im_end|>",
        "<|eot_id|>",
        "</s>",
        "<end_of_turn>",
        "<｜end▁of▁sentence｜>",
        "<|return|><|pad|>",
        "[|endofturn|]",
    ],
)
@pytest.mark.parametrize(
    "reply", [DIFF, DIFF.rstrip(), f"```diff\n{DIFF}```", block("<<<<<<< SEARCH", ">>>>>>> REPLACE").rstrip()]
)
def test_end_tokens_are_no_part_of_the_patch(reply, token):
    assert apply_reply(FILES, reply + token).changes == FIXED


@pytest.mark.parametrize(
    "reply",
    [
        f"analysisPerhaps:\n```diff\n{DRAFT}```assistantfinal```diff\n{DIFF}```",
        call("str_replace", EDIT),
        call("apply_patch", {"patch": DIFF}),
        call("read_file", {"path": "n.py"}) + "\n" + call("edit", json.dumps(EDIT)),
        "<function=edit>\n" + "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in EDIT.items()) + "</function>",
        block("------- SEARCH", "+++++++ REPLACE"),
        block("<<<<<<< ORIGINAL", ">>>>>>> UPDATED"),
        f"```diff\n{DRAFT}```\nThat number is wrong:\n```diff\n{DIFF}```",
    ],
)  # fmt: skip
def test_the_edit_is_found(reply):
    assert apply_reply(FILES, reply).changes == FIXED


@pytest.mark.parametrize(
    "rest",
    [
        block("<<<<<<< FIND THIS", ">>>>>>> USE THAT", "n.py", "c = 1", "c = 2"),
        call("bash", {"command": "sed -i s/1/2/ n.py"}),
        call("edit_lines", {"path": "n.py", "line": 1}),
        '<tool_call>{"name": "edit", "arguments": {"path": "n.py", "old_',
    ],
)
def test_an_edit_that_cannot_be_read_is_never_dropped(rest):
    with pytest.raises(PatchError):
        apply_reply(FILES, block("<<<<<<< SEARCH", ">>>>>>> REPLACE") + rest)


def test_a_chat_message_gives_its_tool_calls():
    calls = [{"type": "function", "function": {"name": "str_replace", "arguments": json.dumps(EDIT)}}]
    assert (
        apply_reply(FILES, reply_text([{"role": "assistant", "content": None, "tool_calls": calls}])).changes == FIXED
    )


@pytest.mark.parametrize(
    "prompt", ["Fix it.<|im_start|>assistant\n<think>\n", [{"role": "assistant", "content": "<think>"}]]
)
def test_a_draft_in_reasoning_that_the_prompt_opened_earns_nothing(prompt):
    with pytest.raises(PatchError, match="reasoning"):
        apply_reply(FILES, reply_text(f"Perhaps:\n{DRAFT}", prompt))
    assert apply_reply(FILES, reply_text(f"Perhaps:\n{DRAFT}</think>\n{DIFF}", prompt)).changes == FIXED
    assert apply_reply(FILES, reply_text(DIFF, "Fix it.<think>\n\n</think>\n")).changes == FIXED
