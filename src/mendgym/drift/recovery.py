"""Whether a repair could know, from the broken script and its trace, what a breakage took away."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from rapidfuzz import fuzz

from mendgym.drift.catalogue import catalogue, words
from mendgym.drift.naming import are_synonyms
from mendgym.drift.plausibility import is_real, sides_of
from mendgym.drift.proposal import Proposal
from mendgym.drift.syntax import Script
from mendgym.toolchains.evidence import Evidence

_ALIKE = 70
_FILLER = frozenset({"per", "num", "use", "to", "is", "with"})
_TRUTHS = {
    True: {"true", "yes", "on", "enabled", "always", "1"},
    False: {"false", "no", "off", "disabled", "never", "0"},
}
_NAMED_BY_THE_EDIT = ("RenameApiCall", "RemoveDeprecatedMethod", "RestructureDatasetSchema", "ChangeReturnType")


def undecidable(working: Script, broken: Script, proposal: Proposal, error: str, evidence: Evidence) -> str | None:
    """What a repair would have to guess, if anything."""
    if is_real(proposal):
        return lost_value(working, broken, error, is_real=True)
    old, new = sides_of(proposal)
    if proposal.primitive_type in _NAMED_BY_THE_EDIT and old != "__call__":
        old, shown = old.rpartition(".")[2] if "Return" not in proposal.primitive_type else old, evidence.nearest
        rivals = [name for name in shown if name not in old and words(name) and {*words(name)} <= {*words(new)}]
        is_hedged = "or" in words(new) or any(not {*words(name)} <= {*words(old)} for name in rivals)
        is_readable = _same_setting(" ".join(words(old)).replace(" ", "_"), "_".join(words(new)))
        if is_hedged or not (is_readable or any(name in old for name in shown[:1])):
            return f"the name {old}"
    return lost_value(working, broken, error)


def lost_value(working: Script, broken: Script, error: str, *, is_real: bool = False) -> str | None:
    """The first setting that is gone for good, if any. `error` is the trace's last line."""
    gone, come = Counter(_settings(working)), Counter(_settings(broken))
    gone, come = gone - come, come - gone
    new_names = [name for name, _ in come]
    for name, value in gone:
        if name not in new_names and name not in error and not any(_same_setting(name, other) for other in new_names):
            return f"the argument name {name}"
        if not all(_still_shows(name, value, *new, error, is_real=is_real) for new in come):
            return f"the value {value} of {name}"
    return None


def _settings(script: Script) -> Iterator[tuple[str, str]]:
    """Each keyword argument, with its value. One that holds further code is given only by its kind."""
    for node in script.nodes:
        if isinstance(node, ast.keyword) and node.arg:
            inner = list(ast.walk(node.value))
            reads_columns = re.search("column|field", node.arg)  # the data set still shows its columns
            nested = any(isinstance(other, ast.Call | ast.Subscript | ast.Lambda | ast.Attribute) for other in inner)
            yield node.arg, f"({type(node.value).__name__},)" if reads_columns or nested else ast.unparse(node.value)


def _still_shows(name: str, value: str, new_name: str, new_value: str, error: str, *, is_real: bool) -> bool:
    """Whether the new spelling points to the old value, and to no other."""
    added = [word for word in words(new_name) if word not in words(name)]
    if value == new_value:
        return not any(map(str.isdigit, added))
    if new_name != name and value.startswith("(") and new_value.startswith("("):
        return True
    text = f"{'_'.join(added)} {new_value}".lower()
    numbers = {float(number) for number in re.findall(r"(?<![a-z\d.])\d+\.?\d*(?:e[-+]?\d+)?", text)}
    try:
        old = ast.literal_eval(value)
    except ValueError:  # a variable, or code
        return (value.startswith("(") and new_value.startswith("(")) or {*words(new_value)} == {*words(value)}
    if isinstance(old, bool):
        return is_real or (bool(_TRUTHS[old] & {*words(new_value)}) and not _TRUTHS[not old] & {*words(new_value)})
    if isinstance(old, int | float):
        return numbers == {old} and "-" not in re.sub(r"e-", "", new_value.lstrip("'"))
    items = [old] if isinstance(old, str) else list(old) if isinstance(old, list | tuple) else []
    offered = {
        word
        for choice in re.findall(r"'(\w+)'", error)
        if choice not in new_value[1:-1].split()
        for word in words(choice)
    }
    rivals = (offered & {*words(new_value)}) - {*words(value), *words(name)}
    is_one_of_several = "," in new_value and len(items) == 1
    return all(_can_be_read(str(item), f"{new_name} {new_value}") for item in items) and not (
        rivals or is_one_of_several
    )


def _can_be_read(literal: str, text: str) -> bool:
    wanted, found = literal.lower(), re.findall(r"[\w/-]+", text.lower())
    return any(
        (len(wanted) > 2 and wanted in word) or word.startswith(wanted) or fuzz.ratio(wanted, word) >= _ALIKE
        for word in found
    )


def _same_setting(name: str, other: str) -> bool:
    """The two are a real rename, or share a word or its meaning, or one abbreviates the other."""
    if any({name, other} == {change.now, change.before} for change in catalogue()):
        return True
    ours, theirs = (text.lower().split("_") for text in (name, other))
    initials = {"".join(word[:1] for word in found) for found in (ours, theirs) if len(found) > 1}
    shares_a_word = set(ours) & set(theirs) - _FILLER or any(are_synonyms(a, b) for a in ours for b in theirs)
    return bool(shares_a_word or initials & {name, other}) or fuzz.ratio(name, other) >= _ALIKE
