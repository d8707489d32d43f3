"""A prompt with the issue, the code that is likeliest to be at fault, and earlier exchanges, within one budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mendgym.policy.model import Message, in_unicode
from mendgym.prompts.excerpts import Span, estimate_tokens, fit_files, fit_text
from mendgym.prompts.locate import traceback_lines
from mendgym.prompts.memory import Exchange, clean, recall

_FRAMES_SHOWN = 4


def literal(text: str) -> str:
    """Escape text for use inside a template."""
    return text.replace("{", "{{").replace("}", "}}")


@dataclass(frozen=True)
class LocatedIssue:
    statement: str
    tree: Mapping[str, str]
    pinned: Sequence[str]
    """Files that are always shown."""
    sources: Sequence[str]
    """Source files, the likeliest to hold the fault first."""

    def prompt(
        self, template: str, chosen: Sequence[str], earlier: Sequence[Exchange], budget: int, wanted: Sequence[Span]
    ) -> list[Message]:
        """Fill in the template's `{issue}` and `{files}`, and follow it with what was said `earlier`.

        The files are the lines that are `wanted`, and then the best passages of the `chosen` files.
        """
        summary, conversation = recall(earlier, budget * 2 // 5)
        issue = fit_text(clean(self.statement), budget // 4, estimate_tokens)
        remembered = summary + "".join(message["content"] for message in conversation)
        room = budget - estimate_tokens(template + issue + remembered)
        # Files that a failure's frames point to are worth showing, wherever they rank.
        frames = traceback_lines(dict.fromkeys([*self.pinned, *self.sources]), issue + remembered)
        marks = [Span(path, line, line) for path, line in frames]
        framed = [span.path for span in marks[-_FRAMES_SHOWN:]]
        paths = dict.fromkeys([*self.pinned, *(span.path for span in wanted), *chosen, *framed])
        weights = {path: rank**-0.5 for rank, path in enumerate(chosen, 1) if path not in self.pinned}
        weights |= {path: 0.5 for path in paths if path not in (*chosen, *self.pinned)}
        texts = {path: self.tree[path] for path in paths}
        files = fit_files(texts, issue, room, estimate_tokens, wanted=wanted, marks=marks, weights=weights)
        first: Message = {"role": "user", "content": template.format(issue=issue, files=files) + summary}
        return in_unicode([first, *conversation])
