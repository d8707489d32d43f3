"""Bugs that are one small change to a function's syntax tree. `languages/mutations.py` finds the changes."""

import random
from collections import defaultdict
from collections.abc import Iterator

from mendgym.factory.bugs import Bug, Draft
from mendgym.factory.codebase import Codebase
from mendgym.languages.functions import Function
from mendgym.languages.mutations import mutations_in
from mendgym.turns import in_turns


def mutation_drafts(codebase: Codebase) -> Iterator[Draft]:
    """Those of all the code that tests reach. However many are taken, they spread over files, functions and kinds."""
    by_file: dict[str, list[list[Bug]]] = defaultdict(list)
    for function in codebase.functions:
        by_file[function.path].append(wanted_mutations(function, codebase))
    rng = random.Random(f"{codebase.seed} mutations")
    files = [rng.sample(of_file, len(of_file)) for of_file in by_file.values()]
    bugs = in_turns(in_turns(rng.sample(files, len(files))))
    return (Draft.of(codebase.id_for(bug.key), bug) for bug in bugs)


def wanted_mutations(function: Function, codebase: Codebase) -> list[Bug]:
    """Those of the kinds that the user chose."""
    bugs = mutations_of(function, codebase)
    return [bug for bug in bugs if bug.kinds[0] in codebase.kinds] if codebase.kinds else bugs


def mutations_of(function: Function, codebase: Codebase) -> list[Bug]:
    """Those of its lines that tests reach, in an order that the seed fixes."""
    rng = random.Random(f"{codebase.seed} {function.label} {function.start}")
    found = mutations_in(function, codebase.tree[function.path], codebase.reached[function.path], rng)
    return [Bug("mutation", (kind,), (splice,)) for kind, splice in found]
