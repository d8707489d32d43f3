"""Write src/mendgym/data/catalogue.json, by comparing the public APIs of the old stack and the current one.

It needs griffe beside the drift extra, and takes about two minutes.
"""

import json
import re
import sysconfig
from collections import Counter
from itertools import chain

import griffe

from mendgym.drift.catalogue import CATALOGUE, words
from mendgym.drift.certify import install_old_stack
from mendgym.drift.corpus import real_index, real_pairs

LIBRARIES = ("transformers", "datasets", "trl", "peft", "accelerate")
LEFT_OUT = re.compile(r"\.models\.(?!auto)|dummy_|\.commands|_(tf|flax)_|\.(tf|flax)_|testing|test_utils|benchmark")
IDENTIFIER = re.compile(r"[A-Za-z_]\w*")


def public_api(library, folder):
    """The modules; the members of each class, and of the library as a whole; and each callable's defaults."""
    modules, members, parameters = set(), {}, {}
    waiting = [griffe.load(library, search_paths=[folder], allow_inspection=False)]
    while waiting:
        holder = waiting.pop()
        scope = holder.name if holder.is_class else library
        if holder.is_module:
            modules.add(holder.path)
        for name, member in holder.members.items():
            if member.is_alias or LEFT_OUT.search(member.path) or (name[0] == "_" and name != "__init__"):
                continue
            if member.is_function:
                named = (p for p in member.parameters if p.name not in ("self", "cls") and "var" not in p.kind.name)
                title = scope if name == "__init__" else f"{scope}.{name}"
                parameters.setdefault(title, {}).update({p.name: str(p.default) for p in named})
            if member.is_module or member.is_class:
                waiting.append(member)
            if member.is_class or (member.is_function and name != "__init__"):
                members.setdefault(scope, set()).add(name)
    return modules, members, parameters


def held_out_names():
    """All on the lines that the fix of a held-out pair changes."""
    found = set()
    for name, old, fixed in real_pairs():
        if real_index()[name]["split"] == "test":
            found.update(IDENTIFIER.findall("\n".join(set(old.split("\n")) - set(fixed[0].split("\n")))))
    return found


def main():
    old_stack, held_out = install_old_stack(), held_out_names()
    modules, names, parameters, vocabulary = set(), set(), {}, Counter()
    for library in LIBRARIES:
        (old_modules, old_members, old_parameters), (new_modules, new_members, new_parameters) = (
            public_api(library, folder) for folder in (old_stack, sysconfig.get_path("purelib"))
        )
        modules |= old_modules - new_modules
        names.update(*(old_members[scope] - new_members[scope] for scope in old_members.keys() & new_members.keys()))
        for title in old_parameters.keys() & new_parameters.keys():
            gone = old_parameters[title].keys() - new_parameters[title].keys() - held_out
            if gone:
                parameters[title] = {name: old_parameters[title][name] for name in sorted(gone)}
        everything = old_modules, new_modules, *old_members.values(), *new_members.values()
        for name in set(chain(*everything, *old_parameters.values(), *new_parameters.values())):
            vocabulary.update(words(name))
    catalogue = {
        "modules": sorted(modules),
        "names": sorted(names - held_out),
        "parameters": dict(sorted(parameters.items())),
        "words": sorted(word for word in vocabulary if word.isalpha()),
    }
    CATALOGUE.write_text("{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in catalogue.items()) + "\n}\n")
    counts = len(modules), len(catalogue["names"]), sum(map(len, parameters.values())), len(catalogue["words"])
    print("Removed: {} modules, {} names and {} parameters. The APIs use {} words.".format(*counts))


if __name__ == "__main__":
    main()
