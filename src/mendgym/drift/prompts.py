"""What the drift generator is asked. Every token costs time in each rollout."""

import re
from collections.abc import Mapping

from mendgym.drift.primitives import primitives
from mendgym.drift.proposal import Proposal
from mendgym.kinds.script.prompt import named_versions
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text, as_unicode

_GENERATOR = """\
This training script works with {versions}.

```python
{script}```

{job} {count} {category} change{s} that can be repaired from the error trace.{meaning}
Reply with only {{"primitive_type": ..., "params": {{...}}}}{each}. Every parameter is a string.
{primitives}
"""
_JOBS = {"script": "Break it as a library release might, with", "library": "Design the libraries' next release, with"}
_LIBRARY_MEANING = """
The script stays as it is. "Old" is what it uses, and "new" is what the library will offer instead. A field that the \
script does not set gets a new default. A method whose replacement is empty is gone for good."""


def generator_prompt(
    script: str, category: str, versions: Mapping[str, str], *, side: str = "script", changes: int = 1
) -> str:
    """Only the primitives of `category` are listed."""
    offered = [primitive for primitive in primitives().values() if primitive.category == category]
    if not offered:
        raise ValueError(f"no primitive has the category {category!r}")
    listed = "\n".join(f"- {p.name}({', '.join(p.parameters)}): {p.effect}" for p in offered)
    shown = Text(Text.of(script).lines).joined
    several = {"count": f"up to {changes}", "s": "s", "each": " for each"}
    prompt = _GENERATOR.format(
        **(several if changes > 1 else {"count": "one", "s": "", "each": ""}),
        job=_JOBS[side],
        meaning=_LIBRARY_MEANING if side == "library" else "",
        versions=named_versions(versions, script),
        script=shown,
        category=category,
        primitives=listed,
    )
    return as_unicode(prompt)


def compact_generator_prompt(script: str, site: Proposal) -> str:
    """For small models: one primitive, and the lines that it could act on. Only the place is taken from `site`."""
    primitive, lines = primitives()[site.primitive_type], Text.of(script).lines
    blocks = changed_blocks(lines, Text.of(primitive.edit(script, **site.params)).lines)
    shown = {
        min(block.old_start, len(lines) - 1) if block.old_end > block.old_start else block.old_start - 1
        for block in blocks[-1:]
    }
    subject = re.compile(rf"\b{re.escape(site.params[next(iter(primitive.parameters))])}\b")
    shown.update([at for at in range(max(shown, default=len(lines) - 1) + 1) if subject.search(lines[at])][-1:])
    listing = "".join(lines[at].strip() + "\n" for at in sorted(shown))
    return as_unicode(f"Break this with {primitive.name}({', '.join(primitive.parameters)}):\n{listing}JSON:\n")
