"""The solver's prompt: the issue, the likeliest code, and memory, within one budget."""

from collections.abc import Sequence

from mendgym.episodes.memory import Exchange, clean, recall
from mendgym.episodes.problem import Problem
from mendgym.policy.model import Message, in_unicode
from mendgym.prompts.excerpts import Span, estimate_tokens, fit_files, fit_text
from mendgym.prompts.locate import traceback_lines

_FRAMES_SHOWN = 4


def literal(text: str) -> str:
    """For use inside a template."""
    return text.replace("{", "{{").replace("}", "}}")


def located_prompt(
    problem: Problem,
    template: str,
    sources: Sequence[str],
    chosen: Sequence[str],
    earlier: Sequence[Exchange],
    budget: int,
    wanted: Sequence[Span] = (),
) -> list[Message]:
    """The issue, what is `wanted`, the best passages of the `chosen` files, and what was said `earlier`."""
    summary, conversation = recall(earlier, budget * 2 // 5)
    issue = fit_text(clean(problem.statement), budget // 4, estimate_tokens)
    remembered = summary + "".join(message["content"] for message in conversation)
    room = budget - estimate_tokens(template + issue + remembered)
    # Files that a failure's frames point to are worth showing, wherever they rank.
    marks = [
        Span(path, line, line)
        for path, line in traceback_lines(dict.fromkeys([*problem.pinned, *sources]), issue + remembered)
    ]
    paths = dict.fromkeys(
        [*problem.pinned, *(span.path for span in wanted), *chosen, *(span.path for span in marks[-_FRAMES_SHOWN:])]
    )
    weights = {path: rank**-0.5 for rank, path in enumerate(chosen, 1) if path not in problem.pinned}
    weights |= {path: 0.5 for path in paths if path not in (*chosen, *problem.pinned)}
    texts = {path: problem.tree[path] for path in paths}
    files = fit_files(texts, issue, room, estimate_tokens, wanted=wanted, marks=marks, weights=weights)
    return in_unicode([{"role": "user", "content": template.format(issue=issue, files=files) + summary}, *conversation])
