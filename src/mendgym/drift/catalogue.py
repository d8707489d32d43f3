"""Real API changes, and how much a proposal looks like one."""

from functools import cache
from typing import NamedTuple

from rapidfuzz import fuzz

from mendgym.drift.corpus import real_index
from mendgym.drift.proposal import Proposal

# For each primitive, the parameters that say what the working script has, and what the broken one has.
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


class ApiChange(NamedTuple):
    """`before` worked on the old stack and fails on the current one, as the real pair `pair` shows."""

    pair: str
    primitive: str
    now: str
    before: str


@cache
def catalogue() -> tuple[ApiChange, ...]:
    """Only from the training split, so that no reward or seeded task leaks the held-out real drift."""
    pairs = {name: entry for name, entry in real_index().items() if entry["split"] == "train"}
    return tuple(ApiChange(name, *change) for name, entry in pairs.items() for change in entry.get("changes", ()))


def plausibility(proposal: Proposal) -> float:
    """1 for a real change. Otherwise up to 0.8, for nearness to a real one and for how alike its two sides are."""
    values = list(proposal.params.values())
    keys = _SIDES.get(proposal.primitive_type)
    now, before = (proposal.params[key] for key in keys) if keys else (values or [""])[:1] + (values or [""])[-1:]
    if proposal.primitive_type == "ChangeTokenizerBehavior" and now == before:
        now, before = proposal.params["old_value"], proposal.params["new_value"]
    peers = [change for change in catalogue() if change.primitive == proposal.primitive_type] or catalogue()
    nearest = max(min(fuzz.ratio(now, change.now), fuzz.ratio(before, change.before)) for change in peers) / 100
    return 1.0 if nearest == 1 else round(0.4 * nearest + 0.4 * fuzz.ratio(now, before) / 100, 6)
