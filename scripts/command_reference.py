"""Make the command reference from the parsers: python scripts/command_reference.py > docs/commands.md"""

import argparse
from collections import Counter
from typing import NamedTuple

from mendgym.cli import COMMANDS, make_parser

SHARED_FROM = 5  # commands, for an option that is in no group
OPENING = """\
# Commands

`scripts/command_reference.py` makes this page from the parsers, so it says what `mendgym COMMAND --help` does.

The exit status is 0 when a command is done, 1 when the work itself failed, and 2 for bad usage or input. Options that
several commands take are [listed once](#shared-options).
"""


def subcommands(parser):
    found = (action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    return next(found, {})


def leaves(name, parser):
    """The command, or each of its actions if it has any."""
    if not subcommands(parser):
        return {name: parser}
    return {f"{name} {action}": own for action, own in subcommands(parser).items()}


class Row(NamedTuple):
    group: str
    name: str
    usage: str
    meaning: str


def rows_of(parser):
    for group in parser._action_groups:
        for action in (action for action in group._group_actions if action.dest != "help"):
            value = action.metavar or ("{" + ",".join(action.choices) + "}" if action.choices else action.dest.upper())
            value = "" if action.nargs == 0 else value + ("..." if action.nargs in ("+", "*") else "")
            usage = f"{', '.join(action.option_strings)} {value}".strip()
            title = "general" if group in (parser._positionals, parser._optionals) else group.title.removesuffix("s")
            yield Row(title, next(iter(action.option_strings), ""), usage, action.help % vars(action))


def table(rows):
    lines = (f"| `{row.usage}` | {row.meaning.replace('|', '&#124;')} |" for row in rows)
    return "\n".join(["| Argument | Meaning |", "|---|---|", *lines])


def also_takes(rows, shared):
    """A whole group by its link, and part of one by the names of its options."""
    parts = []
    for group in dict.fromkeys(row.group for row in rows if row in shared):
        link = f"[{group} options](#{group}-options)"
        taken = [f"`{row.name}`" for row in rows if row in shared and row.group == group]
        lacked = {f"`{row.name}`" for row in shared if row.group == group} - {f"`{row.name}`" for row in rows}
        if group == "general":
            parts.append(", ".join(taken))
        else:
            parts.append(f"the {link} but for {', '.join(sorted(lacked))}" if lacked else f"the {link}")
    return f"It also takes {'; '.join(parts)}." if parts else ""


def reference():
    parsers = subcommands(make_parser([name for group in COMMANDS.values() for name in group]))
    rows = {name: [*rows_of(leaf)] for command in parsers for name, leaf in leaves(command, parsers[command]).items()}
    uses = Counter(row for own in rows.values() for row in own if row.name)
    shared = [row for row, count in uses.items() if count >= (SHARED_FROM if row.group == "general" else 2)]
    parts = [OPENING.rstrip()]
    for goal, group in COMMANDS.items():
        parts.append(f"## {goal}")
        for name, parser in (leaf for command in group for leaf in leaves(command, parsers[command]).items()):
            summary = f"{parser.description[0].upper()}{parser.description[1:].rstrip('.')}."
            own = [row for row in rows[name] if row not in shared]
            parts += [f"### mendgym {name}", summary, parser.epilog, own and table(own), also_takes(rows[name], shared)]
    parts.append("## Shared options")
    for group in dict.fromkeys(row.group for row in shared):
        parts += [f"### {group.capitalize()} options", table(row for row in shared if row.group == group)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
