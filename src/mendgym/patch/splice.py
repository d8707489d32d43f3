"""Turn a located hunk into splices, with its added lines in the file's own indentation and line endings."""

from collections.abc import Callable
from dataclasses import dataclass

from mendgym.patch.locate import Match
from mendgym.patch.model import Splice


@dataclass(slots=True)
class _Step:
    sign: str
    text: str  # as the reply wrote it
    line: int  # the file's line; for an added line, the one that it goes before


def splices_for(match: Match, lines: list[str], *, strict: bool) -> tuple[list[Splice], list[str]] | None:
    """The hunk's splices and any further repairs; None if its indentation fits the file in no consistent way."""
    if not match.repairs and _quotes_inner_line(match, lines):
        return _verbatim(match), []
    steps = _align(match, lines)
    repairs = []
    convert = _reindenter(steps, lines) if match.repairs else str
    if convert is None:
        return None
    ending = None
    if match.repairs or not (strict or any(step.text.endswith("\r") for step in steps)):
        ending = _line_ending(steps, lines, exact=not match.repairs)
        if ending and not match.repairs:
            repairs.append("line_endings")
    splices: list[Splice] = []
    added: list[str] = []
    start = end = None
    for step in (*steps, _Step(" ", "", 0)):
        sign, text, index = step.sign, step.text, step.line
        if sign != " ":
            start, end = index if start is None else start, index + (sign == "-")
            if sign == "+":
                added.append(convert(text) if ending is None else convert(text).removesuffix("\r") + ending)
        elif start is not None and end is not None:
            splices.append(Splice(start, end, tuple(added)))
            start, added = None, []
    return splices, repairs


def _quotes_inner_line(match: Match, lines: list[str]) -> bool:
    """If so, an exact match shows that the hunk has the file's line endings. The last line may have none."""
    return match.start < len(lines) - 1 and any(sign != "+" for sign, _ in match.hunk.lines)


def _verbatim(match: Match) -> list[Splice]:
    splices = []
    added: list[str] = []
    start = end = match.start
    for sign, text in (*match.hunk.lines, (" ", "")):  # a context line ends a splice, so one is added at the end
        if sign == "+":
            added.append(text)
        elif sign == "-":
            end += 1
        else:
            if added or start < end:
                splices.append(Splice(start, end, tuple(added)))
                added = []
            start = end = end + 1
    return splices


def _align(match: Match, lines: list[str]) -> list[_Step]:
    """Pair the hunk's lines with the file's. Blank lines that only one of them has are left as the file has them."""
    steps: list[_Step] = []
    at = match.start
    loose = "blank_lines" in match.repairs
    if loose:
        for text in match.hunk.old:
            if text.strip() or at == 0 or lines[at - 1].strip():
                break
            at -= 1
    blanks_seen = False
    signs = "".join(sign for sign, _ in match.hunk.lines)
    for number, (sign, text) in enumerate(match.hunk.lines):
        if loose and (text.strip() if sign != "+" else blanks_seen and steps[-1].sign == " " and text.strip()):
            while at < len(lines) and not lines[at].strip() and (sign != "+" or _no_blank_left(match, len(steps))):
                steps.append(_Step(" ", "", at))
                at += 1
        if sign == "+":
            steps.append(_Step(sign, text, at))
        elif not loose or text.strip() or (at < len(lines) and not lines[at].strip()):
            steps.append(_Step(sign, text, at))
            at += 1
            blanks_seen = not text.strip()
        elif sign == " " and steps and steps[-1].sign == "+" and signs.startswith("+", number + 1):
            steps.append(_Step("+", "", at))  # between added lines, it is one that lost its sign
    return steps


def _no_blank_left(match: Match, done: int) -> bool:
    """Whether the next old line after the added ones is text, so that the file's spare blank lines belong above."""
    following = next((text for sign, text in match.hunk.lines[done : done + 200] if sign != "+"), "")
    return bool(following.strip())


def _line_ending(steps: list[_Step], lines: list[str], *, exact: bool) -> str | None:
    """What ends the lines beside the change ("\\r" or ""), or None to leave the added lines as written."""
    first = next((step.line for step in steps if step.sign != " "), 0)
    neighbour = max(0, min(first, len(lines) - 2))  # the last line may have no ending at all
    if lines and lines[neighbour].endswith("\r"):
        return "\r"
    return None if exact else ""


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _reindenter(steps: list[_Step], lines: list[str]) -> Callable[[str], str] | None:
    """The rule that maps the reply's indentation to the file's: a shift, perhaps with another unit."""
    pairs = [(s.sign, _indent(s.text), _indent(lines[s.line])) for s in steps if s.sign != "+" and s.text.strip()]
    added = [_indent(step.text) for step in steps if step.sign == "+" and step.text.strip()]
    if not added or all(written == real for _, written, real in pairs):
        return str
    if steps[0].sign == "-" and pairs[0][1] == "" and all(written == real for _, written, real in pairs[1:]):
        first = next(step.text for step in steps if step.sign == "+" and step.text.strip())
        # Only the quoted text's first line lost its indentation. Its replacement either lost it too, or has it.
        if len(pairs) > 1 and not added[0]:
            return lambda line: pairs[0][2] + line if line is first else line
        if added[0] == pairs[0][2] and first.strip() != steps[0].text.strip():
            return str
    tabs = any("\t" in real for _, _, real in pairs)
    written_unit = min((len(written) for _, written, _ in pairs if written and "\t" not in written), default=4)
    tab_widths = (written_unit, 4, 2, 8) if tabs and written_unit == 2 else (4, 2, 8)
    for tab_width, scale in (*((width, 1.0) for width in tab_widths), (4, 2.0), (4, 0.5)):
        shifts: dict[str, set[float]] = {" ": set(), "-": set()}
        for sign, written, real in pairs:
            shifts[sign].add(len(real.expandtabs(tab_width)) - len(written.expandtabs(tab_width)) * scale)
        shift = _common_shift(shifts[" "], shifts["-"], added, pairs)
        if shift is not None and all(len(indent.expandtabs(tab_width)) * scale + shift >= 0 for indent in added):
            return _shifter(shift, scale, tab_width, tabs=tabs)
    return None


def _common_shift(
    context: set[float], removed: set[float], added: list[str], pairs: list[tuple[str, str, str]]
) -> float | None:
    """One shift for all lines. Context may be one space short besides, from losing its marker."""
    if len(removed) == 1:
        (shift,) = removed
        return shift if context <= {shift, shift + 1} else None
    if removed or not context:
        return None
    if context <= {0, 1} and (len(context) == 2 or len(added[0]) % 2 == len(pairs[0][2]) % 2):
        return 0
    return min(context) if len(context) == 1 else None


def _shifter(shift: float, scale: float, tab_width: int, *, tabs: bool) -> Callable[[str], str]:
    def convert(line: str) -> str:
        if not line.strip():
            return line
        indent = _indent(line)
        width = int(len(indent.expandtabs(tab_width)) * scale + shift)
        return ("\t" * (width // tab_width) + " " * (width % tab_width) if tabs else " " * width) + line[len(indent) :]

    return convert
