"""Bugs that a model writes: it is asked for one, or it writes a function again without seeing its body."""

import random
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial

from mendgym.candidates import TRY_AGAIN, Skip
from mendgym.factory.bugs import Bug, Draft
from mendgym.factory.codebase import Codebase
from mendgym.languages import syntax_of
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import Function, functions_in, is_docstring, nodes_in, parse, shapes_of, statements_in
from mendgym.languages.splices import Splice, spliced, splices_between
from mendgym.patch.change import FileChange
from mendgym.patch.extract import after_reasoning
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.model import PatchError
from mendgym.patch.text import Text, as_unicode, depth_of, fenced
from mendgym.policy.model import Policy, PromptError, Sampling, user_prompt
from mendgym.similarity.lexer import lex

MALFORMED = "the reply has no usable function"
UNCHANGED = Skip("the code is the same")

# What each kind of mutation is, in a prompt's words.
MISTAKES = {
    "condition": "a wrong or incomplete condition",
    "boundary": "an off-by-one mistake or a wrong boundary",
    "operator": "a wrong operator or a similar method",
    "argument": "a wrong, swapped or forgotten argument",
    "statement": "a step or a case that is left out",
    "handler": "an error that is not handled",
}
FUNCTION_LINES = range(3, 61)
_CONTEXT_LINES = 60
_BLOCK = re.compile(r"(?ms)^[ \t]*(`{3,})[^\n`]*\n(.*?)^[ \t]*\1`*[ \t\r]*$")
_ASK_FOR_BUG = """\
This code is from {repo}, and its tests pass.

{listings}

Write a bug into it: {mistake}. It should look like an honest mistake, change what the code does for some inputs, and \
still compile. You may change several places. Keep each signature, and add no comment.

Reply with each function that you change, whole, in a fenced code block.
"""
_ASK_FOR_BODY = """\
The body of `{name}` is missing from this part of {path}, in {repo}.

```{fence}
{code}
```

Write it. Reply with the whole function in a fenced code block, with its signature as it is.
"""


def model_drafts(codebase: Codebase, policy: Policy, sampling: Sampling) -> Iterator[Draft]:
    """Two for each function of a fair size: one that is written again, and one that is given a bug."""
    rng = random.Random(f"{codebase.seed} model")
    functions = [function for function in codebase.functions if function.end - function.start in FUNCTION_LINES]
    for function in rng.sample(functions, len(functions)):
        mistake = rng.choice(sorted(MISTAKES))
        prompts = {"rewrite": body_prompt(function, codebase), "asked": bug_prompt([function], mistake, codebase)}
        for kind, prompt in prompts.items():
            make = partial(_ask, policy, sampling, prompt, kind, function, codebase)
            yield Draft(codebase.id_for((function.label, function.start, kind, codebase.seed)), make)


def bug_prompt(functions: Sequence[Function], mistake: str, codebase: Codebase) -> str:
    listings = (f"In {function.label}:\n{listing(function, codebase.tree[function.path])}" for function in functions)
    return _ASK_FOR_BUG.format(repo=codebase.project.repo, listings="\n\n".join(listings), mistake=MISTAKES[mistake])


def listing(function: Function, text: str) -> str:
    code = textwrap.dedent(as_unicode("\n".join(Text.of(text).lines[function.start : function.end])).replace("\r", ""))
    return fenced(code, shapes_of(function.path).fence)


def body_prompt(function: Function, codebase: Codebase) -> str:
    """It shows the function's signature and docstring, and the code around it."""
    lines, shapes = Text.of(codebase.tree[function.path]).lines, shapes_of(function.path)
    code = [found for found in statements_in(function.body, shapes) if not is_docstring(found)] or [function.body]
    start, end = max(function.start + 1, code[0].start_point.row), code[-1].end_point.row + 1
    gap = lines[start][: depth_of(lines[start])] + "..."
    shown = [*lines[max(0, function.start - _CONTEXT_LINES) : start], gap, *lines[end : end + _CONTEXT_LINES // 3]]
    names = {"name": function.name, "path": function.path, "repo": codebase.project.repo, "fence": shapes.fence}
    return _ASK_FOR_BODY.format(code=as_unicode("\n".join(shown)).replace("\r", ""), **names)


def bug_in(reply: str, functions: Sequence[Function], kind: str, codebase: Codebase) -> Bug | Skip:
    """The bug that a reply's new versions of these functions come to.

    Only changes to the code count. A comment could name the bug, and other spacing could show its place.
    """
    try:
        blocks = [code for _, code in _BLOCK.findall(after_reasoning(as_unicode(reply)))]
    except PatchError as error:
        return Skip(MALFORMED, str(error))
    versions = {function: lines for function in functions if (lines := _new_version(function, blocks, codebase))}
    if not versions:
        return Skip(
            MALFORMED,
            "No fenced code block holds one of the functions, whole, with its parameters and without a syntax error.",
        )
    splices = sorted(splice for one, lines in versions.items() for splice in _changes(one, lines, codebase))
    for path, text in spliced(codebase.tree, splices).items():
        change = FileChange(path, path, Text.of(codebase.tree[path]), Text.split(text))
        if parse(path, text).has_error and not parse(path, codebase.tree[path]).has_error:
            return Skip(MALFORMED, f"The new code does not fit into {path}.")
        if trick := next(codebase.toolchain.tricks(change, {}), None):
            return Skip(MALFORMED, f"That is no bug: {trick}.")
    return Bug("model", (kind,), tuple(splices)) if splices else UNCHANGED


def _ask(
    policy: Policy, sampling: Sampling, prompt: str, kind: str, function: Function, codebase: Codebase
) -> Bug | Skip:
    try:
        completion, *_ = policy.complete(user_prompt(prompt), sampling).completions
    except PromptError as error:
        return Skip(TRY_AGAIN, f"{function.label}: {error}")
    if completion.cut_off:
        return Skip(MALFORMED, "The reply hit the token limit.")
    return bug_in(completion.text, [function], kind, codebase)


def _new_version(function: Function, blocks: Sequence[str], codebase: Codebase) -> list[str]:
    """The last version in the blocks, indented as the function is, without comments and with its own docstring."""
    path, old = function.path, Text.of(codebase.tree[function.path]).lines
    for block in reversed(blocks):
        code = textwrap.dedent(block.replace("\r", ""))
        for text in (code, f"class Holder {{\n{code}}}\n"):  # JavaScript's methods cannot stand alone
            namesakes = (found for found in functions_in(path, text) if found.name == function.name)
            if new := next((found for found in namesakes if _can_replace(found, function)), None):
                lines = _indented(_bare_lines(new, text), old[function.start])
                return _with_docstring(lines, new, function, old)
    return []


def _can_replace(new: Function, old: Function) -> bool:
    """A new parameter could tell of the bug, just as a comment could."""
    ours, theirs = (
        re.findall(r"\w+", as_unicode(text_of(one.node.child_by_field_name("parameters")))) for one in (old, new)
    )
    return not new.node.has_error and set(theirs) <= set(ours)


def _bare_lines(function: Function, text: str) -> list[str | None]:
    """Its lines without their comments, or strings that stand alone. A line that held nothing else is None."""
    lines: list[str | None] = [*Text.split(text).lines]
    docstring = statements_in(function.body, shapes_of(function.path))[:1]
    remarks = (n for n in nodes_in(function.node) if "comment" in n.type or (is_docstring(n) and n not in docstring))
    for comment in reversed([*remarks]):
        (first, column), (last, end_column) = comment.start_point, comment.end_point
        before, after = (lines[first] or "").encode()[:column], (lines[last] or "").encode()[end_column:]
        lines[first : last + 1] = [(before + after).decode().rstrip() or None, *[None] * (last - first)]
    return lines[function.start : function.end]


def _indented(lines: list[str | None], first_old_line: str) -> list[str | None]:
    depth, ending = depth_of(lines[0] or ""), "\r" if first_old_line.endswith("\r") else ""
    indentation = first_old_line[: depth_of(first_old_line)]
    if depth != len(indentation):  # otherwise even a string with text at the margin stays as it is
        lines = [line and indentation + line[min(depth, depth_of(line)) :] for line in lines]
    return [None if line is None else line + ending for line in lines]


def _with_docstring(lines: list[str | None], new: Function, function: Function, old: list[str]) -> list[str]:
    shapes = shapes_of(function.path)
    theirs, ours = (statements_in(one.body, shapes)[:1] for one in (new, function))
    for first in theirs:
        start = first.start_point.row - new.start
        end = first.end_point.row + 1 - new.start if is_docstring(first) else start
        docstrings = (old[found.start_point.row : found.end_point.row + 1] for found in ours if is_docstring(found))
        if start:
            lines[start:end] = next(docstrings, [])
    return [line for line in lines if line is not None]


def _changes(function: Function, new: list[str], codebase: Codebase) -> Iterator[Splice]:
    """Where the lines of code differ in their tokens or their depth. Comments and blank lines between them stay."""
    old = Text.of(codebase.tree[function.path]).lines[function.start : function.end]
    old_code, new_code = _code_of(old, function.path), _code_of(new, function.path)
    old_rows, new_rows = [*old_code, len(old)], [*new_code, len(new)]
    for i, j, k, m in changed_blocks([*old_code.values()], [*new_code.values()]):
        start = old_rows[i] if j > i or not i else old_rows[i - 1] + 1
        end = old_rows[j - 1] + 1 if j > i else start
        written = new[new_rows[k] : new_rows[m - 1] + 1] if m > k else []
        yield from splices_between(function.path, old[start:end], written, function.start + start)


def _code_of(lines: Sequence[str], path: str) -> dict[int, tuple[str, ...]]:
    """By row, the tokens of each line that has any."""
    syntax, closer, code = syntax_of(path), "", {}
    for row, line in enumerate(lines):
        tokens, closer, _ = lex(syntax, as_unicode(line), closer)
        if tokens:
            code[row] = (str(depth_of(line)), *tokens) if syntax.blocks == "indent" else tokens
    return code
