"""What a model's special tokens leave in its decoded text, whether they were kept or skipped."""

import re

from mendgym.patch.model import PatchError, Refusal

# Known by their shape, so that a new model family needs no entry.
_TOKEN = re.compile(
    r"(?:<[|｜][^\s<>]{1,40}[|｜]>|\[\|\w{1,40}\|\]|<\w{1,40}\|>|\[e~\[|</s>|\[(?:EOS|PAD)\]|<SPECIAL_\d+>"
    r"|<(?i:(?:\w+:)?(?:eo[sdt]|pad|end_?of_?\w+))>)\Z"
)
_LONGEST_TOKEN = 50
_ANALYSIS = re.compile(r"\s*+analysis(?![ _:./-]|[a-z]{1,3}\b)\S")
_CHANNEL = re.compile(r"assistant(?:final|commentary(?= to=)|(?= to=\w))")
_FINAL = re.compile(r"\s*+final(?=[A-Z`*#<]|--- |diff )")
_SIGNED = re.compile(r"(?!>{4}|\+{4}|\s*+(?:```|~~~))[-+ ]")


def without_special_tokens(reply: str) -> str:
    return _last_channel(_without_ending(reply))


def _without_ending(text: str) -> str:
    """Without the tokens that end a turn, and the padding after them. A finished line of a patch keeps its own."""
    end = len(text)
    while True:
        last = end
        while last and text[last - 1].isspace():
            last -= 1
        if not (token := _TOKEN.search(text, max(0, last - _LONGEST_TOKEN), last)):
            return text[:end]
        if last < end or token[0] == "</s>":
            line = text[max(0, last - 2_000) : token.start()].rpartition("\n")[2]
            if _SIGNED.match(line) and (last < end or "<s>" in line):
                return text[:end]
        end = token.start()


def _last_channel(text: str) -> str:
    """gpt-oss without its special tokens reads "analysis...assistantfinal...", with nothing between the words."""
    reasons = _ANALYSIS.match(text)
    marks = [*_CHANNEL.finditer(text)] if "assistant" in text else []
    if not reasons:  # then such a word in a patch, or between spaces or quotes, is content
        marks = [mark for mark in marks if not _is_content(text, mark)]
    if marks:
        return text[marks[0].end() :]
    if reasons:
        raise PatchError(Refusal.TRUNCATED, "The reply ends inside its reasoning, which is never closed.")
    return text[final.end() :] if (final := _FINAL.match(text)) else text


def _is_content(text: str, mark: re.Match[str]) -> bool:
    before = text[max(0, mark.start() - 2_000) : mark.start()]
    line = before.rpartition("\n")[2]
    is_in_block = before.rfind("SEARCH") > before.rfind("REPLACE")
    return is_in_block or bool(_SIGNED.match(line)) or (line.endswith((*" '\"`",)) and not line.endswith("```"))
