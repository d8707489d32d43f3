"""How much a proposal looks like something that a release would do."""

import re

from rapidfuzz.distance import DamerauLevenshtein

from mendgym.drift.catalogue import catalogue, removals, words
from mendgym.drift.naming import SYNONYMS, are_synonyms
from mendgym.drift.proposal import Proposal

# For each primitive, the parameters that say what the working script has, and what takes its place.
_SIDES = {
    "RenameApiCall": ("old_name", "new_name"),
    "DeprecateImport": ("old_module", "new_module"),
    "ChangeArgumentSignature": ("removed_arg", "added_arg"),
    "RestructureDatasetSchema": ("old_column", "new_column"),
    "ChangeTokenizerBehavior": ("old_kwarg", "new_kwarg"),
    "RemoveDeprecatedMethod": ("replacement", "method_name"),
    "ChangeReturnType": ("old_access", "new_access"),
    "ModifyConfigField": ("field_name", "new_value"),
}
_REAL, REALLY_REMOVED, _REWORDED, _OF_REAL_WORDS, _RESTYLED, _MISTYPED = 1.0, 0.9, 0.8, 0.6, 0.3, 0.1


def sides_of(proposal: Proposal) -> tuple[str, str]:
    params, values = proposal.params, list(proposal.params.values()) or [""]
    keys = _SIDES.get(proposal.primitive_type)
    old, new = (params[key] for key in keys) if keys else (values[0], values[-1])
    if proposal.primitive_type == "ChangeTokenizerBehavior" and old == new:
        return params["old_value"], params["new_value"]
    return old, new


def is_real(proposal: Proposal) -> bool:
    return any((change.now, change.before) == sides_of(proposal) for change in catalogue())


def plausibility(proposal: Proposal) -> float:
    """1 for a real change, and 0 for a name that is misspelled, or made of words that no library uses."""
    (old, new), removed = sides_of(proposal), removals()
    if is_real(proposal):
        return _REAL
    if proposal.primitive_type == "ModifyConfigField" and _was_removed(old):
        return REALLY_REMOVED
    if (
        re.fullmatch(r"""["'\[(].*\d.*|.*[\[(].*,.*|["'](true|false)["']""", new, re.I)
        and "Return" not in proposal.primitive_type
    ):
        return _MISTYPED
    kept, come = set(words(old)), [word for word in words(new) if word not in words(old)]
    gone = kept - set(words(new))
    known = removed.words | SYNONYMS.keys() | {word for others in SYNONYMS.values() for word in others.split()}
    if any(word not in known or any(_is_slip(word, other) for other in gone) for word in come if word.isalpha()):
        return 0.0
    if not any(map(str.isalpha, come)) and not new[:1].isdigit():
        return _RESTYLED
    if new in removed.modules or (_was_removed(new.rpartition(".")[2]) and kept & set(words(new))):
        return REALLY_REMOVED
    return _REWORDED if any(are_synonyms(word, other) for word in come for other in gone) else _OF_REAL_WORDS


def _was_removed(name: str) -> bool:
    return name in removals().names or any(name in names for names in removals().parameters.values())


def _is_slip(word: str, other: str) -> bool:
    """One letter apart, and neither a plural nor a known synonym."""
    is_plural = word == f"{other}s" or other == f"{word}s"
    return DamerauLevenshtein.distance(word, other) == 1 and not is_plural and not are_synonyms(word, other)
