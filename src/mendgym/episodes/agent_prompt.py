"""What a shell agent is told at the start."""

from mendgym.episodes.model import AgentSettings
from mendgym.episodes.tools import ROOT
from mendgym.kinds.problem import Problem
from mendgym.patch.text import as_unicode

_TEMPLATE = """\
{instruction}

<issue>
{issue}
</issue>
{notes}
The project is in {root}, with its environment active and no network. Each command starts there, in a new bash, and \
may take {timeout:g} seconds. You have {turns} turns.

{advice}

{protocol}
"""
_FOR_A_HARNESS = """\
{instruction}

<issue>
{issue}
</issue>
{notes}
The project is in the current folder, with its environment active and no network. Nobody can answer questions.

{advice}
"""
_ADVICE = """\
Read the code, reproduce the problem, fix its cause, and run the tests that bear on it. An existing test may be \
outdated by the issue. Leave the test runner's settings alone, and keep scratch files in /tmp."""
_PROTOCOLS = {
    "tools": "Work through the tools. Call `submit` when you are done.",
    "text": """\
End each reply with exactly one fenced bash block. You will then see its output. For example:

```bash
grep -rn "def area" .
```

To edit files, you may give a fenced unified diff instead. When you are done, run the command `submit`.""",
}
REMINDERS = {
    "tools": "The reply calls no tool. Call one, or `submit` if you are done.",
    "text": "The reply has no ```bash block. Give one; if you are done, put the command `submit` in it.",
}


def agent_prompt(problem: Problem, settings: AgentSettings, notes: str = "") -> str:
    protocol = _PROTOCOLS[settings.protocol]
    rules = {"root": ROOT, "timeout": settings.command_timeout, "turns": settings.turns, "protocol": protocol}
    return _filled(_TEMPLATE, problem, notes, **rules)


def harness_prompt(problem: Problem, notes: str = "") -> str:
    """A harness explains its own tools."""
    return _filled(_FOR_A_HARNESS, problem, notes)


def _filled(template: str, problem: Problem, notes: str, **rules: object) -> str:
    notes = "\n".join([*problem.notes, notes]).strip()
    prompt = template.format(
        instruction=problem.instruction,
        issue=problem.statement.strip(),
        notes=f"\n{notes}\n" if notes else "",
        advice=_ADVICE,
        **rules,
    )
    return as_unicode(prompt)
