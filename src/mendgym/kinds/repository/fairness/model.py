"""What a test needs and is not given."""

from typing import Literal, NamedTuple

Kind = Literal["name", "signature", "result", "text", "exception"]


class Need(NamedTuple):
    kind: Kind
    line: str
    """How a statement tells it."""
    details: str = ""
    """What stands under that line: the gold's own documentation of it."""
