"""What a programmer would look up about a failure. The failing process gathers it, so no gold patch plays a part."""

import json
from typing import Any, NamedTuple

from mendgym.patch.model import clip

_NOTE_CHARS = 2_500


class Evidence(NamedTuple):
    wrong: str = ""
    """The name or value that the library did not take."""
    nearest: tuple[str, ...] = ()
    """Those that it has instead, the likeliest first."""
    notes: tuple[str, ...] = ()
    lines: tuple[int, ...] = ()
    """Where the script has the wrong one."""

    @classmethod
    def read(cls, found: Any) -> "Evidence":
        """From a report or a row, of which neither is taken on trust."""
        try:
            found = json.loads(found) if isinstance(found, str) else found
            nearest, notes = (
                tuple(clip(str(text), _NOTE_CHARS) for text in found[key]) for key in ("nearest", "notes")
            )
            return cls(str(found["wrong"]), nearest, notes, tuple(map(int, found["lines"])))
        except (ValueError, TypeError, KeyError):
            return cls()

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    @property
    def text(self) -> str:
        nearest = [f"The nearest to `{self.wrong}` that exist: {', '.join(self.nearest)}."] if self.nearest else []
        listed = "".join(f"\n- {line}" for line in (*nearest, *self.notes))
        return listed and f"Looked up in the running process:{listed}"

    @property
    def brief(self) -> str:
        """One line, for small models."""
        telling = [note for note in self.notes if "this release" in note or "imported from" in note or not self.nearest]
        if telling:
            return clip(telling[0], 160)
        return f"Try: {', '.join(self.nearest[:3])}" if self.nearest else ""
